"""The arithmetic under the search, against SciPy, scikit-learn and closed forms."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.mixture import GaussianMixture

from miscela.agreement import adjusted_rand
from miscela.clustering import chooser
from miscela.clustering.axes import independent_axes, principal_axes
from miscela.clustering.gaussians import fit_mixtures
from miscela.clustering.graph import Spectrum, neighbours
from miscela.clustering.measures import MEASURES, Gauges
from miscela.clustering.model import Ellipsoids
from miscela.clustering.partitions import agreements
from miscela.clustering.peaks import Peaks, dimension
from miscela.clustering.sampling import Draw, tie_widths
from miscela.clustering.valleys import valley_excess

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(81, 3))
PARTITIONS = np.array(
    [RNG.integers(4, size=81), *(np.digitize(POINTS[:, 0], c) for c in ([0], [-1, 0.3]))]
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_adjusted_rand_matches_scikit_learn():
    expected = np.array([[adjusted_rand_score(a, b) for b in PARTITIONS] for a in PARTITIONS])
    assert agreements(PARTITIONS) == pytest.approx(expected)
    found = [[adjusted_rand(contingency_matrix(a, b)) for b in PARTITIONS] for a in PARTITIONS]
    assert np.array(found) == pytest.approx(expected)


def test_measures_match_their_definitions():
    near = neighbours(POINTS, 8)
    whole = Gauges([(POINTS, near)]).measure(PARTITIONS).whole[:, 0]
    for labels, values in zip(PARTITIONS, whole, strict=True):
        measured = dict(zip(MEASURES, values, strict=True))
        within = sum(POINTS[labels == g].var(0).sum() * np.mean(labels == g) for g in set(labels))
        kept, chance = (labels == labels[near.positions].T).mean(), np.bincount(labels) / 81
        assert measured["silhouette"] == pytest.approx(silhouette_score(POINTS, labels), abs=1e-6)
        assert measured["explained variance"] == pytest.approx(1 - within / POINTS.var(0).sum())
        assert measured["modularity"] == pytest.approx(kept - chance @ chance, abs=1e-6)


@pytest.mark.parametrize("covariances", [np.array([0.5, 3]), np.eye(3) + np.c_[[0.5, 2]][:, None]])
def test_densities_match_scipy(covariances):
    mixture = Ellipsoids(np.array([0.3, 0.7]), POINTS[:2], covariances)
    expected = [
        np.log(weight) + stats.multivariate_normal(mean, covariance).logpdf(POINTS)
        for weight, mean, covariance in zip(*mixture, strict=True)
    ]
    assert mixture.coefficients() @ mixture.terms(POINTS) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("structure", ["tied", "full"])
def test_rough_mixtures_come_near_scikit_learns(structure, rng):
    truth = np.arange(900) % 3
    points = rng.normal(4 * np.eye(3)[truth], 1 + truth[:, None] / 3)
    starts = [truth, np.digitize(points[:, 0], [2])]
    for start, (_, total) in zip(
        starts, fit_mixtures(points, starts, structure == "tied"), strict=True
    ):
        means = [points[start == g].mean(0) for g in range(start.max() + 1)]
        peer = GaussianMixture(
            len(means), covariance_type=structure, means_init=means, random_state=0
        )
        assert total / 900 == pytest.approx(peer.fit(points).score(points), abs=0.01)


def test_neighbours_in_many_dimensions_are_nearly_all_the_true_ones(rng):
    points = rng.normal(3 * rng.normal(size=(40, 12))[rng.integers(40, size=3000)])
    true = np.sort(cdist(points, points))[:, 1:11]
    assert np.isclose(neighbours(points, 10).distances, true, 1e-3).mean() > 0.99


def test_the_spectrum_has_an_eigenvalue_of_one_for_each_separate_group(rng):
    truth = np.arange(600) % 12
    near = neighbours(rng.normal(30 * truth[:, None], 1, (600, 4)), 10)
    spectrum = Spectrum(near.positions, 20, Spectrum.start(600, 20, rng))
    assert spectrum.values[:12] == pytest.approx(1, abs=1e-4)
    assert spectrum.values[12] < 0.95
    assert adjusted_rand_score(truth, spectrum.partition(12)) == 1


def test_a_peaks_prominence_is_the_log_of_its_density_over_the_pass(rng):
    truth = np.arange(20_000) % 2
    near = neighbours(rng.normal(np.c_[5 * truth, 0 * truth]), 60)
    peaks = Peaks(near, 60, 50)
    assert dimension(near) == pytest.approx(2, abs=0.1)
    assert peaks.prominences[1] == pytest.approx(2.5**2 / 2 - np.log(2), abs=0.4)
    assert peaks.prominences[2] < 0.5
    assert adjusted_rand_score(truth, peaks.cut(2)) > 0.95


@pytest.mark.parametrize("shape", [(200, 6), (30, 400), (500, 300)])
def test_principal_axes_match_the_singular_vectors(shape, rng):
    centred = rng.normal(size=shape) * 0.7 ** np.arange(shape[1])
    overlaps = np.linalg.svd(centred, full_matrices=False)[2][:4] @ principal_axes(centred, 4)
    assert abs(overlaps) == pytest.approx(np.eye(4), abs=1e-6)


def test_the_first_independent_axis_is_the_bimodal_one_however_thin(rng):
    truth = np.arange(400) % 2
    rows = np.c_[rng.normal(6 * truth) / 100, rng.normal(size=(400, 4))] @ stats.ortho_group.rvs(
        5, random_state=0
    )
    first = rows @ independent_axes(rows - rows.mean(0), 5)[:, 0]
    assert abs(np.corrcoef(first, truth)[0, 1]) > 0.9


def test_only_two_modes_make_a_valley(rng):
    two = rng.normal(5 * (np.arange(500) % 2))
    columns = np.column_stack([two, rng.random(500), rng.lognormal(size=500)])
    assert (valley_excess(columns) > 0).tolist() == [True, False, False]


def test_a_tied_value_stands_for_its_step_and_a_heap_for_more():
    column = np.array([[0, 0, 0, 0, 0, 0, 2, 2, 4, 4, 9.5]]).T
    assert tie_widths(column).ravel().tolist() == [6] * 6 + [2] * 4 + [0]


def test_a_draw_is_the_same_in_any_blocks_and_stands_for_all_the_weight(rng):
    rows, weights = rng.normal(size=(20_000, 2)), rng.lognormal(0, 1.5, 20_000)
    whole = Draw.gathered(Draw.lottery(rows, weights, 2000, 0))
    first, *others = (
        Draw.lottery(rows[own], weights[own], 2000, 0)
        for own in np.split(rng.permutation(20_000), 25)
    )
    assert np.array_equal(Draw.gathered(sum(others, first)).rows, whole.rows)
    assert whole.worth.sum() == pytest.approx(weights.sum(), rel=0.05)


def test_the_answer_has_the_highest_expected_agreement_and_the_others_differ_from_it():
    agreement = np.array([[1, 0, 0, 0], [0, 1, 0.9, 0.7], [0, 0.9, 1, 0.9], [0, 0.7, 0.9, 1]])
    case = chooser.Case({}, {}, {}, np.arange(4), agreement)
    assert [*chooser.ranked(case, np.array([0.4, 0.25, 0.1, 0.25]), np.ones(4, bool))] == [2, 0]
