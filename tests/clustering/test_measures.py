import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.metrics.cluster import contingency_matrix

from miscela.agreement import adjusted_rand
from miscela.clustering.gaussians import MixtureFitter, quadratic_terms
from miscela.clustering.graph import NeighbourGraph
from miscela.clustering.partitions import agreements, indicators, silhouettes
from miscela.clustering.valleys import find_valleys

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(80, 3))
PARTITIONS = [RNG.integers(4, size=80), *(np.digitize(POINTS[:, 0], c) for c in ([0], [-1, 0.3]))]


def test_adjusted_rand_matches_scikit_learn():
    expected = [[adjusted_rand_score(a, b) for b in PARTITIONS] for a in PARTITIONS]
    assert agreements(PARTITIONS) == pytest.approx(np.array(expected))
    found = [[adjusted_rand(contingency_matrix(a, b)) for b in PARTITIONS] for a in PARTITIONS]
    assert np.array(found) == pytest.approx(np.array(expected))


def test_silhouettes_match_scikit_learn():
    expected = [silhouette_score(POINTS, labels) for labels in PARTITIONS]
    assert silhouettes(cdist(POINTS, POINTS), PARTITIONS) == pytest.approx(expected, abs=1e-5)


def test_densities_match_scipy():
    mixture = MixtureFitter(POINTS).estimate(indicators(PARTITIONS[2]).T)
    expected = [
        np.log(weight) + stats.multivariate_normal(mean, covariance).logpdf(POINTS)
        for weight, mean, covariance in zip(*mixture, strict=True)
    ]
    assert mixture.coefficients() @ quadratic_terms(POINTS) == pytest.approx(np.array(expected))


def test_a_neck_is_wide_through_a_ring_and_nothing_between_rings():
    rng = np.random.default_rng(0)
    angles, outer = rng.uniform(0, 2 * np.pi, 600), np.arange(600) % 2
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * (1 + 2 * outer[:, None])
    points += rng.normal(0, 0.08, points.shape)
    halves = (angles > np.pi).astype(int)
    between, through = NeighbourGraph(points).necks([outer, halves])
    assert between.max() < 0.01
    assert through.min() > 0.3


def test_only_two_modes_make_a_valley():
    rng = np.random.default_rng(0)
    two = rng.normal(5 * (np.arange(500) % 2))
    columns = np.column_stack([two, rng.random(500), rng.lognormal(size=500)])
    assert find_valleys(columns).tolist() == [True, False, False]
