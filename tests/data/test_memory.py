import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from miscela.data import memory
from miscela.data.inputs import as_rows
from miscela.errors import InputError


@pytest.fixture(autouse=True)
def few_kept_blocks(monkeypatch, small_pieces):
    monkeypatch.setattr(memory, "_KEPT_BYTES", 100_000)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    X[rng.integers(5000, size=100), 1] = np.nan
    weights = rng.integers(3, size=len(X))
    weights[6000:9000] = 0
    return X, weights, rng.integers(-1, 4, size=len(X))


def moments(block):
    assert len(block.rows)
    assert block.rows.flags.c_contiguous
    assert block.has_missing == np.isnan(block.rows).any()
    assert (block.weights.dtype, block.labels.dtype) == (np.float64, np.int64)
    return block.weights @ np.nan_to_num(block.rows), np.bincount(block.labels + 1, minlength=5)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_passes_leave_out_weightless_rows_however_wild(data, layout):
    X, weights, labels = data
    used = weights > 0
    X[~used] = [np.inf, 1e300, np.nan]
    rows = as_rows(layout(X), weights, labels)
    sums, counts = rows.sum(moments)
    assert_allclose(sums, weights[used] @ np.nan_to_num(X[used]), rtol=1e-12)
    assert_array_equal(counts, np.bincount(labels[used] + 1))
    assert_array_equal(sums, as_rows(X, weights, labels, n_jobs=1).sum(moments)[0])
    assert_array_equal(sums, as_rows(X, weights, labels, n_jobs=5).sum(moments)[0])

    census = rows.census
    assert census[:3] == (len(X), used.sum(), weights.sum())
    assert census[4:] == ((labels[used] >= 0).sum(), 3)
    assert_array_equal(census.n_missing, np.isnan(X[used]).sum(0))
    assert_array_equal(rows.ranges, [np.nanmin(X[used], 0), np.nanmax(X[used], 0)])
    at = np.arange(0, used.sum(), 7)
    for found, whole in zip(rows.take(at), (X, weights, labels), strict=False):
        assert_array_equal(found, whole[used][at])
    second, nothing = rows.map(lambda block: (block.rows[:, 1], None))
    assert nothing is None
    assert_array_equal(second, X[:, 1])


def test_the_first_bad_row_is_named(data):
    X = data[0]
    X[[12_345, 19_000], [2, 0]] = np.inf
    for use in (lambda rows: rows.census, lambda rows: rows.map(lambda block: block.rows)):
        with pytest.raises(InputError, match="column 2, row 12345"):
            use(as_rows(X))


def test_a_sample_holds_the_rare_labels():
    X = np.arange(20_000.0)[:, None]
    labels = np.where(X[:, 0] < 10_000, 0, -1)
    labels[[3, 15_000, 19_999]] = [1, 2, 1]
    sample = as_rows(X, labels=labels).sample(400, np.random.default_rng(0))
    positions = sample.rows[:, 0]
    assert len(set(positions)) == len(positions) == 400
    assert {3, 15_000, 19_999} <= set(positions)
    assert_array_equal(sample.labels, labels[positions.astype(int)])
    assert np.histogram(positions, 4)[0].min() > 70


def test_sparse_rows_stay_sparse(data):
    X = sparse.random_array((20_000, 30), density=0.1, rng=0, format="coo")
    weights, dense = data[1], X.toarray()
    rows = as_rows(X, weights, sparse=True)
    total, n_blocks = rows.sum(lambda block: (block.weights @ block.rows, 1))
    assert n_blocks > 1
    assert_allclose(total, weights @ dense)
    assert_array_equal(rows.take(np.array([0, 9])).rows.toarray(), dense[weights > 0][[0, 9]])
    assert_array_equal(rows.ranges[1], dense[weights > 0].max(0))


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f8", "F"), ("i8", "C")])
def test_a_memory_map_is_never_loaded(dtype, order, tmp_path):
    X = np.memmap(tmp_path / "X", dtype, "w+", shape=(200_000, 8), order=order)
    X[:] = 1
    tracemalloc.start()
    try:
        rows = as_rows(X, n_jobs=2)
        assert rows.sum(lambda block: block.rows.sum()) == X.size
        rows.sample(100, np.random.default_rng(0))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 4
