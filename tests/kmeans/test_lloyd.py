"""Lloyd's algorithm from a given start, and what holds for every fit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kmeans.groups import blobs, overlapping, squared_distances, with_gaps
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning

from miscela import FitWarning, KMeans, em
from miscela.data.inputs import as_rows
from miscela.objectives.kmeans import KMeansEM, KMeansParams

X = overlapping()
WEIGHTS = np.random.default_rng(1).integers(4, size=len(X)).astype(float)


def assert_same_fit(ours, theirs, tolerance=1e-8):
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=0, atol=tolerance)
    assert_allclose(ours.inertia_, theirs.inertia_, tolerance)
    assert ours.n_iter_ == theirs.n_iter_


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("weights", [None, WEIGHTS + 0.5], ids=["plain", "weighted"])
@pytest.mark.parametrize("max_iter", [1, 7, 300])
def test_iterations_agree_with_scikit_learn(form, weights, max_iter):
    rows = form(np.where(abs(X) < 0.5, 0, X))
    ours, theirs = (
        kind(6, init=X[:6], tol=0, max_iter=max_iter).fit(rows, sample_weight=weights)
        for kind in (KMeans, cluster.KMeans)
    )
    assert_same_fit(ours, theirs)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.transform(rows), theirs.transform(rows), 1e-8)
    assert_allclose(ours.score(rows[:99]), theirs.score(rows[:99]), 1e-8)
    assert ours.converged_ == (max_iter == 300)


@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-4])
def test_a_numeric_tolerance_stops_where_scikit_learn_does(tol):
    assert_same_fit(*(kind(6, init=X[:6], tol=tol).fit(X) for kind in (KMeans, cluster.KMeans)))


def test_an_empty_cluster_is_refilled_as_in_scikit_learn():
    start = np.vstack([X[:5], np.full(4, 99)])
    fits = [kind(6, init=start, tol=0, max_iter=3).fit(X) for kind in (KMeans, cluster.KMeans)]
    assert_same_fit(*fits)


@pytest.mark.parametrize("rows", [X, with_gaps(X, 0.3), csr_array(X)], ids=["dense", "gaps", "csr"])
def test_no_cluster_stays_empty(rows):
    assert np.bincount(KMeans(9, init=np.full((9, 4), 99)).fit(rows).labels_, minlength=9).all()


@given(st.booleans(), st.booleans(), st.sampled_from([0, 0.3]), st.integers(0, 999))
def test_the_inertia_never_rises(overshoot, is_coarse, gaps, seed):
    rows = with_gaps(overlapping(500, 3, 4, seed), gaps)
    # At this offset, float32 rounds a centre by more than it moves.
    rows = (rows + 1e6).astype(np.float32) if is_coarse else rows
    start = np.nanmean(rows, 0) + 3 * np.random.default_rng(seed).normal(size=(9, 3))
    data, start = as_rows(rows, WEIGHTS[:500]), KMeansParams.at(start.astype(rows.dtype))
    result = em.fit(KMeansEM(overshoot), data, start, accelerate=False, param_tol=1e-12)
    assert result.converged
    assert (np.diff(result.trace) >= 1e-13 * result.trace[1:]).all()


@pytest.mark.parametrize("max_iter", [1, 300])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_labels_and_inertia_belong_to_the_returned_centres(max_iter, dtype):
    rows = with_gaps(X, 0.1).astype(dtype)
    fit = KMeans(6, init="random", n_init=1, search=False, tol=0, max_iter=max_iter, random_state=0)
    squared = squared_distances(rows, fit.fit(rows, sample_weight=WEIGHTS).cluster_centers_)
    assert fit.cluster_centers_.dtype == dtype
    assert_array_equal(fit.labels_, squared.argmin(1))
    assert_array_equal(fit.labels_, fit.predict(rows))
    assert_allclose(fit.inertia_, WEIGHTS @ squared.min(1), 1e-12)


def test_centres_and_spreads_are_those_of_the_observed_cells():
    rows = with_gaps(blobs((100, 300, 200))[0], 0.1)
    fit = KMeans(3, random_state=0).fit(rows)
    members = [rows[fit.labels_ == label] for label in range(3)]
    assert_allclose(fit.cluster_centers_, [np.nanmean(own, 0) for own in members])
    assert_allclose(fit.model_.spreads, [np.nanstd(own, 0) for own in members])
    assert_allclose(fit.model_.weights, [1 / 2, 1 / 3, 1 / 6], atol=0.03)


@pytest.mark.parametrize(
    "settings",
    [{}, {"init": X[:6], "tol": 1e-3}, {"init": "random", "search": False}],
    ids=["default", "given", "random"],
)
def test_whole_weights_equal_repeated_rows(settings):
    wild = np.where(WEIGHTS[:, None] > 0, X, 1e12)
    weighted = KMeans(6, random_state=0, **settings).fit(wild, sample_weight=WEIGHTS)
    repeated = KMeans(6, random_state=0, **settings).fit(X.repeat(WEIGHTS.astype(int), 0))
    assert_same_fit(weighted, repeated, 1e-10)


def test_reaching_max_iter_is_not_convergence():
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        fit = KMeans(6, init=X[:6], max_iter=2).fit(X)
    assert issubclass(caught[0].category, FitWarning)
    assert (fit.converged_, fit.n_iter_) == (False, 2)
    assert fit.selection_[0]["status"] == "iteration limit"
