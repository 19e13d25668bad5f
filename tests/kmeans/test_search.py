"""Starts, the search for the best optimum, and the choice of k."""

import json

import numpy as np
import polars as pl
import pytest
from kmeans.groups import blobs, overlapping, with_gaps
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import random_array
from sklearn.metrics import adjusted_rand_score

from miscela import FitWarning, KMeans
from miscela.data.inputs import as_rows
from miscela.fitting.kmeans import partition
from miscela.fitting.kmeans.sample import draw_sample


def grid(seed):
    """49 groups, of which one start usually misses a few."""
    centres = np.indices((7, 7)).reshape(2, -1).T * 6.0
    truth = np.arange(49).repeat(40)
    return centres[truth] + np.random.default_rng(seed).normal(size=(len(truth), 2)), truth


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_every_group_where_a_plain_start_does_not(seed):
    X, truth = grid(seed)
    plain = KMeans(49, init="random", n_init=1, search=False, random_state=seed).fit(X)
    searched = KMeans(49, init="random", random_state=seed).fit(X)
    labels = partition(X, None, 49, np.random.default_rng(seed), search=True)
    assert adjusted_rand_score(truth, plain.labels_) < 0.95
    assert adjusted_rand_score(truth, searched.labels_) > 0.98
    assert adjusted_rand_score(truth, labels) > 0.98


def test_more_starts_keep_the_best():
    X, _ = grid(0)
    inertias = np.array(
        [
            [
                KMeans(49, n_init=n, search=False, random_state=seed).fit(X).inertia_
                for n in (1, 4, 12)
            ]
            for seed in range(4)
        ]
    )
    assert (np.diff(inertias) <= 0).all()
    assert np.median(inertias[:, 0] - inertias[:, 2]) > 0


def test_one_column_reaches_the_exact_optimum():
    x = np.sort(np.random.default_rng(0).lognormal(size=80))
    # In one column clusters are intervals, so dynamic programming finds the best.
    cost = [[np.var(x[a:b]) * (b - a) for a in range(b)] for b in range(1, 81)]
    best = [0] + [np.inf] * 80
    for k in range(1, 8):
        best = [0] + [min(map(sum, zip(best, ending, strict=False))) for ending in cost]
        assert_allclose(KMeans(k, random_state=0).fit(x[:, None]).inertia_, best[-1])


def test_real_data_reaches_the_best_known_inertia(shared):
    for entry in json.loads((shared / "reference/kmeans.json").read_text()).values():
        X = pl.read_csv(shared / "reference" / entry["file"], infer_schema_length=None)
        for known in entry["fits"][::2]:
            fits = [KMeans(known["k"], random_state=s).fit(X[entry["columns"]]) for s in range(3)]
            assert np.median([fit.inertia_ for fit in fits]) <= 1.001 * known["inertia"]


@pytest.mark.parametrize("gaps", [0, 0.02])
def test_a_few_far_rows_in_large_data_get_their_centre(gaps):
    X, truth = blobs((40_000, 40_000), d=6)
    X[-3:], truth[-3:] = X[-3:] + 1e4, 2
    labels = KMeans(3, random_state=0).fit_predict(with_gaps(X, gaps))
    assert adjusted_rand_score(truth, labels) > 0.999
    assert np.flatnonzero(labels == 2).tolist() == [79_997, 79_998, 79_999]


def test_a_sample_gives_repeated_values_their_weight():
    X = np.array([0.0, 1, 3, 9]).repeat([40_000, 30_000, 20_000, 10_000])[:, None]
    rows, weights, _, _ = draw_sample(as_rows(X), 2, np.random.default_rng(0)).block
    assert_allclose(weights[rows[:, 0].argsort()], [40_000, 30_000, 20_000, 10_000], 0.1)


def test_wide_sparse_rows_are_grouped_by_topic():
    truth = np.arange(5).repeat(60)
    words = random_array((300, 2000), density=0.1, rng=np.random.default_rng(0))
    X = words.multiply(np.arange(2000) % 5 == truth[:, None]).tocsr()
    assert adjusted_rand_score(truth, KMeans(5, random_state=0).fit_predict(X)) == 1


def test_seeded_fits_repeat_with_any_number_of_threads():
    X = overlapping(60_000, 4, 5)
    first, *others = (KMeans(5, random_state=3, n_jobs=n).fit(X) for n in (1, 1, 2, 5))
    for other in others:
        assert_array_equal(other.cluster_centers_, first.cluster_centers_)
        assert_array_equal(other.labels_, first.labels_)
        assert other.inertia_ == first.inertia_


def test_clusters_come_largest_first_unless_the_start_is_given():
    X, truth = blobs((100, 300, 200))
    assert_array_equal(KMeans(3, random_state=0).fit_predict(X), np.array([2, 0, 1])[truth])
    assert_array_equal(KMeans(3, init=X[[0, 100, 400]]).fit_predict(X), truth)
    chosen = KMeans(3, init=lambda rows, k, random_state: rows[[0, 100, 400]])
    assert_array_equal(chosen.fit_predict(X), truth)


@pytest.mark.parametrize("sizes", [(300,), (100, 200), (60, 90, 120, 150), (7000,) * 3])
def test_a_range_gives_the_distortion_curve_and_the_number_of_groups(sizes):
    X, _ = blobs(sizes, d=4, separation=6)
    fit = KMeans(range(1, 7), random_state=0).fit(X)
    curve = [entry["inertia"] for entry in fit.selection_]
    assert [entry["n_clusters"] for entry in fit.selection_] == [1, 2, 3, 4, 5, 6]
    assert_allclose(curve[0], X.var(0).sum() * len(X))
    assert (np.diff(curve) < 0).all()
    assert fit.n_clusters_ == len(fit.cluster_centers_) == len(sizes)
    assert fit.inertia_ == curve[len(sizes) - 1]


def test_a_range_that_ends_too_soon_says_so():
    with pytest.warns(FitWarning, match="most clusters tried, 3"):
        KMeans([2, 3], random_state=0).fit(blobs()[0])


@pytest.mark.parametrize("n_distinct", [1, 3])
def test_a_range_stops_at_the_number_of_distinct_rows(n_distinct):
    X = np.array([[0.0, 1], [5, 2], [9, 9]])[:n_distinct].repeat(20, 0)
    assert KMeans(range(1, 6), random_state=0).fit(X).n_clusters_ == n_distinct
