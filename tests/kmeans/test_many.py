"""The search among many clusters, and its kernels."""

import dask.array as da
import numpy as np
import pytest
from kmeans.groups import overlapping, squared_distances
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from miscela import FitWarning, KMeans
from miscela.fitting.kmeans import search
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import dense
from miscela.kernels.nearest.layout import TILE
from miscela.kernels.nearest.transfers import Listed, sweep


def far_groups(n, d, k, dtype=np.float64):
    rng, truth = np.random.default_rng(0), np.arange(n) % k
    return (5 * rng.normal(size=(k, d))[truth] + rng.normal(size=(n, d))).astype(dtype), truth


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 1e3])
def test_a_shortlist_has_the_nearest_centre_of_each_of_the_nearest_tiles(dtype, offset):
    centres, rows = np.split((overlapping(431, 9, 30) + offset).astype(dtype), [130])
    squared = squared_distances(rows, centres)
    tiles = np.minimum.reduceat(squared, np.arange(0, 130, TILE), 1)
    found = dense.shortlists(centres, Block(rows), 8).astype(int)
    assert_allclose(np.take_along_axis(squared, found, 1), np.sort(tiles)[:, :8], 1e-3)


@pytest.mark.parametrize("length", [3, 8])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_sweep_makes_each_transfer_that_lowers_the_inertia_most(length, is_weighted):
    rng, rows = np.random.default_rng(0), overlapping(60, 11, 4)
    weights = rng.exponential(size=60) if is_weighted else np.ones(60)
    labels, lists = np.arange(60, dtype=np.int32) % 9, rng.integers(9, size=(60, length))

    def means_of(labels):
        return np.array([np.average(rows, 0, weights * (labels == each)) for each in range(9)])

    def inertia(labels):
        return weights @ ((rows - means_of(labels)[labels]) ** 2).sum(1)

    expected = labels.copy()
    for row, others in enumerate(lists):
        if (expected == expected[row]).sum() > 1:
            options = (np.where(np.arange(60) == row, each, expected) for each in others)
            expected = min(expected, *options, key=inertia)
    means, counts, before = means_of(labels), np.bincount(labels, weights), labels.copy()
    listed = Listed(labels, lists.astype(np.uint16), np.zeros(60, np.float32))
    n_moved = sweep(Block(rows, weights if is_weighted else None), listed, means, counts)
    assert_array_equal(labels, expected)
    assert n_moved == (before != expected).sum() > 0
    assert_allclose(means, means_of(expected), atol=1e-12)
    assert_allclose(counts, np.bincount(expected, weights))


def test_seeds_in_batches_cover_nearly_every_group(monkeypatch):
    rows, truth = far_groups(4000, 16, 200)
    monkeypatch.setattr(search, "_SEEDING_WORK", 0)
    seeds = search.seed_centres(rows, None, 200, np.random.default_rng(0))
    assert len(np.unique(seeds, axis=0)) == 200
    assert len(set(truth[squared_distances(rows, seeds).argmin(0)])) > 180


@pytest.mark.parametrize("n", [6000, 40_000])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_every_one_of_many_groups_is_found(n, init):
    rows, truth = far_groups(n, 16, 130, np.float32)
    fit = KMeans(130, init=init, random_state=0).fit(rows)
    assert adjusted_rand_score(truth, fit.labels_) == 1
    assert fit.converged_


def test_without_groups_it_ends_below_scikit_learn_at_a_fixed_point_whatever_the_threads():
    rows = np.random.default_rng(0).normal(size=(10_000, 16))
    fit, other = (KMeans(128, random_state=0, n_jobs=n).fit(rows) for n in (1, 3))
    assert fit.inertia_ < cluster.KMeans(128, random_state=0).fit(rows).inertia_
    assert_array_equal(fit.labels_, squared_distances(rows, fit.cluster_centers_).argmin(1))
    means = [rows[fit.labels_ == each].mean(0) for each in range(128)]
    assert_allclose(fit.cluster_centers_, means, atol=1e-10)
    assert_array_equal(other.cluster_centers_, fit.cluster_centers_)


def test_rows_that_are_not_in_memory_are_searched_on_a_sample():
    rows, truth = far_groups(40_000, 16, 128)
    fit = KMeans(128, random_state=0).fit(da.from_array(rows, (10_000, -1)))
    assert adjusted_rand_score(truth, fit.predict(rows)) == 1


@pytest.mark.parametrize("n", [6000, 40_000])
def test_rows_count_by_their_weights(n):
    rows, truth = far_groups(n, 16, 160)
    weights = np.where(truth < 130, np.arange(n) % 3 + 0.5, np.arange(n) % 7 * 1e-9)
    labels = KMeans(130, random_state=0).fit_predict(rows, sample_weight=weights)
    assert adjusted_rand_score(truth[truth < 130], labels[truth < 130]) == 1


def test_fewer_distinct_rows_than_clusters():
    rows = np.tile(far_groups(100, 8, 100)[0], (400, 1))
    with pytest.warns(FitWarning, match=r"distinct clusters \(100\)"):
        assert KMeans(128, random_state=0).fit(rows).inertia_ < 1e-18


@pytest.mark.parametrize("scale", [1e-25, 1e20])
def test_single_precision_rows_whose_squares_are_out_of_range(scale):
    rows, truth = far_groups(6000, 16, 130, np.float32)
    labels = KMeans(130, random_state=0).fit_predict(rows * np.float32(scale))
    assert adjusted_rand_score(truth, labels) == 1


def test_a_far_row_hides_no_group():
    rows, truth = far_groups(40_000, 16, 130, np.float32)
    rows[20_000], truth[20_000] = 1e7, 130
    assert adjusted_rand_score(truth, KMeans(131, random_state=0).fit_predict(rows)) == 1
