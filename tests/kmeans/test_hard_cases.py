"""Ordinary inputs that break other libraries, and bad ones that must be refused by name."""

import numpy as np
import pandas as pd
import pytest
from kmeans.groups import blobs
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from miscela import FitWarning, InputError, KMeans

X, TRUTH = blobs()
RNG = np.random.default_rng(1)


def poked(index, value):
    changed = X.copy()
    changed[index] = value
    return changed


def read_only(array):
    array.flags.writeable = False
    return array


CASES = {
    "tiny units": (X * 1e-6, TRUTH),
    "tiny units in float32": ((X * 1e-30).astype(np.float32), TRUTH),
    "huge units in float32": ((X * 1e30).astype(np.float32), TRUTH),
    "timestamps": (X + 1.7e9, TRUTH),
    "sparse timestamps": (csr_array(X + 1.7e9), TRUTH),
    "offset in float32": ((X + 1e5).astype(np.float32), TRUTH),
    "degrees": (blobs(d=2, separation=2000)[0] * 5e-5 + [48.85, 2.35], TRUTH),
    "constant column": (np.column_stack([X, np.full(600, 7.0)]), TRUTH),
    "column of totals": (np.column_stack([X, X.sum(1)]) * 1e6, TRUTH),
    "one-hot nuisance": (np.column_stack([X, np.eye(3)[RNG.integers(3, size=600)]]), TRUTH),
    "rounded": (np.round(X / 2.5).astype(np.int64), TRUTH),
    "more columns than rows": blobs((15, 15), d=60),
    "one column": blobs((200, 200), d=1),
    "sentinel": (poked((0, 0), 999_999_999), np.append(3, TRUTH[1:])),
    "booleans": ((np.arange(30) % 3 == TRUTH[:, None]) ^ (RNG.random((600, 30)) < 0.03), TRUTH),
    "strided": (read_only(np.asfortranarray(X.repeat(2, 0))[::2, ::-1]), TRUTH),
    "a cluster for each row": (X[:7], np.arange(7)),
    "one row": (X[:1], TRUTH[:1]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("seed", range(2))
def test_the_groups_and_their_means_are_found(name, seed):
    rows, truth = CASES[name]
    fit = KMeans(truth.max() + 1, random_state=seed).fit(rows)
    assert adjusted_rand_score(truth, fit.labels_) == 1
    values = rows.toarray() if hasattr(rows, "toarray") else rows.astype(float)
    for label, centre in enumerate(fit.cluster_centers_):
        own = values[fit.labels_ == label]
        assert (abs(centre - own.mean(0)) <= 0.01 * own.std(0) + 1e-15).all()


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_fewer_distinct_rows_than_clusters_is_a_warning(form):
    rows = np.array([[0.0, 0.1], [5.3, 2], [9, 9.7]])[TRUTH]
    with pytest.warns(FitWarning, match=r"distinct clusters \(3\)"):
        fit = KMeans(5, random_state=0).fit(form(rows))
    assert adjusted_rand_score(TRUTH, fit.labels_) == 1
    assert fit.converged_


def test_a_row_with_nothing_observed_is_labelled_and_counts_nowhere():
    fit = KMeans(3, random_state=0).fit(poked(5, np.nan))
    without = KMeans(3, random_state=0).fit(np.delete(X, 5, 0))
    assert fit.labels_[5] == 0
    assert_allclose(fit.cluster_centers_, without.cluster_centers_)
    assert_allclose(fit.model_.weights, without.model_.weights)


@pytest.mark.parametrize(
    ("rows", "weights", "message"),
    [
        (np.empty((0, 3)), None, "empty"),
        (X[:2], None, "more clusters than rows"),
        (X[:, 0], None, "Reshape"),
        (poked((7, 2), np.inf), None, "infinity in column 2, row 7"),
        (poked((slice(None), 2), np.nan), None, "column 2 is missing"),
        (csr_array(poked((7, 2), np.nan)), None, "NaN in column 2"),
        (X * 1e200, None, "overflow"),
        (pd.DataFrame({"size": ["1", "2", "tall", "4"]}), None, "size"),
        (X, TRUTH - 1, "Negative"),
        (X, 0 * TRUTH, "zero"),
        (X, TRUTH[1:], "one number for each row"),
    ],
)
def test_bad_data_is_refused(rows, weights, message):
    with pytest.raises(InputError, match=message):
        KMeans(3).fit(rows, sample_weight=weights)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"n_clusters": k}, "number of clusters") for k in (0, 2.5, "3", [], [2, -1], None)),
        ({"init": "best"}, "init must be"),
        ({"init": None}, "init must be"),
        ({"init": [["a"] * 3] * 3}, "init must be"),
        ({"init": X[:2]}, "number of clusters 3"),
        ({"init": X[:3, :2]}, "features of the data 3"),
        ({"init": X[:3] * np.nan}, "NaN"),
        ({"init": X[:3], "n_clusters": [3, 4]}, "only one number"),
        ({"n_init": 0}, "n_init"),
        ({"max_iter": 0}, "max_iter"),
        ({"tol": -1}, "tol"),
        ({"search": "no"}, "search"),
        ({"algorithm": "fast"}, "algorithm"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": "seed"}, "random_state"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        KMeans(**{"n_clusters": 3} | settings).fit(X)
