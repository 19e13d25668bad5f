import numpy as np
import pytest
from scipy import stats

from miscela import em
from miscela.covariance import STRUCTURES
from miscela.data.inputs import as_rows
from miscela.families.categorical import CategoricalFamily, Categoricals
from miscela.families.gaussian import GaussianFamily
from miscela.families.poisson import PoissonFamily, Poissons
from miscela.families.product import Part, ProductFamily
from miscela.kernels.mixing import Block
from miscela.objectives.mixture import MixtureEM

MEANS = np.array([[0.0, 10.0], [3.0, 12.0]])
COVARIANCES = np.array([[[1.0, 0.5], [0.5, 2.0]], [[2.0, -1.0], [-1.0, 1.0]]])
PROBABILITIES = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
RATES = np.array([[1.0], [6.0]])


def product(**added):
    gaussian = GaussianFamily(STRUCTURES["VVV"], 2, **added)
    return ProductFamily(
        (
            Part(gaussian, (1, 3)),
            Part(CategoricalFamily((3,)), (2,)),
            Part(PoissonFamily(1), (0,)),
        )
    )


@pytest.fixture(scope="module")
def truth():
    gaussians = product().parts[0].family.from_arrays(MEANS, COVARIANCES, np.ones(2))
    return gaussians, Categoricals(PROBABILITIES), Poissons(RATES)


@pytest.fixture
def sample(truth):
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=5000)
    return product().draw(truth, groups, rng), groups


def test_the_density_is_the_product_of_scipys(truth, sample):
    rows = sample[0][:20]
    expected = [
        stats.multivariate_normal.logpdf(rows[:, [1, 3]], MEANS[k], COVARIANCES[k])
        + np.log(PROBABILITIES[k, rows[:, 2].astype(int)])
        + stats.poisson.logpmf(rows[:, 0], RATES[k])
        for k in range(2)
    ]
    np.testing.assert_allclose(product().log_densities(truth, Block(rows)).T, expected)


def test_em_recovers_every_part_despite_gaps(truth, sample):
    rows, _ = sample
    partition = np.eye(2)[(rows[:, 1] > 1).astype(int)]
    rows[np.random.default_rng(1).random(rows.shape) < 0.1] = np.nan
    model = MixtureEM(product())
    result = em.fit(model, as_rows(rows), model.start(Block(rows, has_missing=True), partition))
    assert np.diff(result.trace).min() > -1e-8
    assert np.abs(product().movement(truth, result.params.components)).max() < 0.1
    assert model.count_parameters(2) == 1 + 2 * (5 + 2 + 1)


def test_expectations_follow_the_columns_and_the_order(truth):
    swapped = product().select(truth, np.array([1, 0]))
    assert product().expectations(swapped).tolist() == [[6, 3, 2, 12], [1, 0, 0, 10]]


def test_the_floor_and_its_degeneracies_pass_through(sample):
    rows, groups = sample
    rows[groups == 1, 3] = 12
    family = product(floor=np.full(2, 1e-4), floored=True)
    shares = np.eye(2)[groups]
    (degeneracy,) = family.degeneracies(family.start(Block(rows), shares), shares.sum(0))
    assert (degeneracy.component, degeneracy.columns) == (1, (3,))
    exact = family.without_floor()
    assert not exact.parts[0].family.floored
    assert exact.without_floor() is exact


def test_the_embedding_is_free_of_units(sample):
    rows, _ = sample
    rescaled = product().embed(Block(rows * [1, 1e6, 1, 1e-6]))
    np.testing.assert_allclose(rescaled, product().embed(Block(rows)))
