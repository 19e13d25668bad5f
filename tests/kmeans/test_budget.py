"""Effort and the time limit, in k-means and in `cluster`."""

import itertools
import json
from types import SimpleNamespace

import numpy as np
import pytest
from kmeans.groups import blobs, overlapping
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import miscela
from miscela import budget

X, TRUTH = blobs((120, 100, 80, 60), d=4)
SIZES = {"small": (400, 3, 6), "large": (9000, 32, 40), "many": (8000, 12, 128)}


@pytest.fixture
def ticks(monkeypatch):
    """A clock that moves on a second whenever it is read."""
    seconds = itertools.count()
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    return seconds


def kmeans(rows, **options):
    return miscela.fit(rows, method="kmeans", **options)


def untried(analysis):
    notes = (each for each in analysis.to_dict()["warnings"] if "time limit" in each)
    return "".join(note.partition("Not tried: ")[2] for note in notes)


@pytest.mark.parametrize("effort", budget.EFFORTS)
@pytest.mark.parametrize("find", [kmeans, miscela.cluster])
def test_a_seeded_run_finds_the_groups_and_repeats_whatever_the_clock_says(find, effort, ticks):
    first = find(X, effort=effort, seed=3)
    again = find(X, effort=effort, seed=3, time_limit=1e9)
    assert adjusted_rand_score(TRUTH, first.model.predict(X)) == 1
    records = [each.to_dict() | {"command": ""} for each in (first, again)]
    assert json.dumps(records[0]) == json.dumps(records[1])


@pytest.mark.parametrize(
    ("shape", "k", "more"), [((300, 10), 12, "thorough"), ((6000, 12), 128, "normal")]
)
def test_more_effort_finds_a_lower_inertia(shape, k, more):
    rows = np.random.default_rng(0).normal(size=shape)
    quick, longer = (kmeans(rows, k=k, effort=each).model for each in ("quick", more))
    assert longer.inertia(rows) < quick.inertia(rows)


@pytest.mark.parametrize("size", SIZES)
def test_with_no_time_k_means_gives_its_start_and_says_so(size, ticks):
    n, d, k = SIZES[size]
    rows = overlapping(n, d, 3)
    cut, whole = kmeans(rows, k=k, time_limit=0.5), kmeans(rows, k=k)
    assert "search for better centres" in untried(cut)
    assert "iterating to convergence" in untried(cut)
    assert not cut.to_dict()["converged"]
    assert not untried(whole)
    assert_allclose(cut.to_dict()["inertia"], cut.model.inertia(rows))
    assert whole.model.inertia(rows) < cut.model.inertia(rows) < 1.3 * whole.model.inertia(rows)


@pytest.mark.parametrize("time_limit", [0.5, 6, 12, 20])
def test_k_means_chooses_among_the_numbers_that_it_had_time_for(time_limit, ticks):
    found = kmeans(X, k="2-9", time_limit=time_limit)
    tried = [each["n_clusters"] for each in found.to_dict()["selection"]]
    assert f"{tried[-1] + 1} or more clusters" in untried(found)
    assert len(found.model.weights) == min(tried[-1], 4)
    assert "time limit" in str(found)


@pytest.mark.parametrize("time_limit", [0.5, 5])
@pytest.mark.parametrize("k", [None, 4])
def test_cluster_judges_the_spaces_that_it_had_time_for(time_limit, k, ticks):
    found = miscela.cluster(X, k=k, time_limit=time_limit)
    assert "more ways to compare the rows" in untried(found)
    assert_array_equal(found.model.predict(X), TRUTH)
    assert min(found.to_dict()["stability"]) > 0.9


def test_another_level_has_all_the_time_it_needs_and_keeps_the_warning(ticks):
    whole, limited = miscela.cluster(X), miscela.cluster(X, time_limit=100)
    next(itertools.islice(ticks, 1000, None))
    assert limited.regroup(6).to_dict()["stability"] == whole.regroup(6).to_dict()["stability"]
    assert "more ways to compare" in untried(miscela.cluster(X, time_limit=0.5).regroup(2))


def test_a_quick_cluster_looks_at_fewer_rows():
    assert "1,000" in str(miscela.cluster(blobs((600, 600), d=2)[0], effort="quick"))
