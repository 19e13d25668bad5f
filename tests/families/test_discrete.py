import json

import numpy as np
import pytest
from scipy import stats

from miscela import Mixture, em
from miscela.data.inputs import as_rows
from miscela.errors import CollapseError, InputError
from miscela.families.categorical import CategoricalFamily, Categoricals
from miscela.families.poisson import PoissonFamily, Poissons
from miscela.kernels.mixing import Block
from miscela.objectives.mixture import MixtureEM
from miscela.trees import map_leaves

CATEGORICAL = CategoricalFamily((2, 3))
CATEGORICALS = Categoricals(np.array([[0.9, 0.1, 0.2, 0.3, 0.5], [0.25, 0.75, 0.6, 0.4, 0.0]]))
POISSON = PoissonFamily(2)
POISSONS = Poissons(np.array([[0.5, 300.0], [4.0, 0.0]]))
both = pytest.mark.parametrize(
    ("family", "components"), [(CATEGORICAL, CATEGORICALS), (POISSON, POISSONS)]
)


def gappy(rows):
    return Block(np.array(rows, float), has_missing=True)


def test_categorical_densities_multiply_the_cells_that_are_there():
    block = gappy([[0, 1], [1, np.nan], [np.nan, np.nan]])
    densities = np.exp(CATEGORICAL.log_densities(CATEGORICALS, block))
    np.testing.assert_allclose(densities, [[0.9 * 0.3, 0.25 * 0.4], [0.1, 0.75], [1, 1]])


def test_poisson_densities_are_scipys():
    rates = np.array([[0.5, 300.0], [4.0, 1e5]])
    block = gappy([[0, 255], [7, 256], [np.nan, 100_100], [2, np.nan]])
    expected = np.nansum(stats.poisson.logpmf(block.rows[:, None], rates), axis=2)
    np.testing.assert_allclose(POISSON.log_densities(Poissons(rates), block), expected, rtol=1e-9)


@both
def test_an_impossible_cell_is_very_unlikely_but_finite(family, components):
    log_densities = family.log_densities(components, gappy([[0, 2]]))
    assert -100 < log_densities[0, 1] < -25


@both
def test_an_update_from_draws_with_gaps_recovers_the_components(family, components):
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=40_000)
    rows = family.draw(components, groups, rng)
    rows[rng.random(rows.shape) < 0.3] = np.nan
    shares = np.eye(2)[groups]
    sums = family.statistics(components, gappy(rows), shares)
    fitted = family.update(family.select(components, np.array([1, 0])), sums, shares.sum(0))
    np.testing.assert_allclose(fitted[0], components[0], rtol=0.01, atol=0.01)
    assert np.abs(family.movement(components, fitted)).max() < 0.03


@both
def test_an_empty_component_is_kept_and_negative_counts_are_refused(family, components):
    shares = np.array([[0.0, 1.0], [0.0, 1.0]])
    sums = family.statistics(components, gappy([[0, 1], [1, 2]]), shares)
    assert (family.update(components, sums, shares.sum(0))[0][0] == components[0][0]).all()
    with pytest.raises(CollapseError):
        family.update(components, map_leaves(lambda leaf: leaf - 0.01, sums), shares.sum(0))


@both
def test_a_start_from_a_hard_partition_is_off_the_boundary(family, components):
    start = family.start(gappy([[0, 0], [1, 2]]), np.eye(3)[:2])
    assert start[0].min() > 1e-4


@pytest.mark.parametrize("value", [-1, 2.5])
def test_what_is_no_count_is_refused_by_column(value):
    with pytest.raises(InputError, match=f"{value}.* in column 'visits'"):
        Mixture(families="poisson").fit({"eggs": [1, 3], "visits": [2, value]})


def test_the_floor_maximises_its_own_penalty():
    family = CategoricalFamily((3,), pseudo_count=0.5)
    counts = np.array([[4.0], [0.0], [1.5]])
    best = family.update(Categoricals(np.full((1, 3), 1 / 3)), counts, counts.sum(0))

    def objective(probabilities):
        return counts[:, 0] @ np.log(probabilities[0]) + family.penalty(Categoricals(probabilities))

    nearby = np.random.default_rng(0).dirichlet(1000 * best.probabilities[0], (50, 1))
    assert objective(best.probabilities) > max(map(objective, nearby))
    assert family.without_floor().penalty(best) == 0


def test_embeddings():
    block = gappy([[1, 2], [np.nan, 0]])
    np.testing.assert_equal(CATEGORICAL.embed(block), [[0, 0, 0, 1], [np.nan, 1, 0, 0]])
    counts = np.random.default_rng(0).poisson([5, 5000], (5000, 2))
    np.testing.assert_allclose(POISSON.embed(gappy(counts)).std(0), 1, atol=0.03)


@pytest.mark.parametrize("k", [2, 3])
def test_hard_starts_reach_the_latent_classes_of_polca(shared, k):
    entry = json.loads((shared / "reference/latent_class.json").read_text())["carcinoma"]
    expected = next(fit for fit in entry["fits"] if fit["k"] == k)
    codes = np.loadtxt(shared / "reference" / entry["file"], delimiter=",", skiprows=1) - 1
    model = MixtureEM(CategoricalFamily((2,) * 7))
    start = model.start(Block(codes), np.eye(k)[(codes.sum(1) * k // 8).astype(int)])
    result = em.fit(model, as_rows(codes), start, gap=1e-4)
    assert result.log_likelihood == pytest.approx(expected["loglik"], abs=1e-3)
    assert model.count_parameters(k) == expected["n_params"]
