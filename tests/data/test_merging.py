import numpy as np
import pytest
from numpy.testing import assert_array_equal

from miscela.data.merging import merge_equal_rows
from miscela.kernels.mixing import Block


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("has_labels", [False, True])
def test_equal_rows_merge_as_numpy_finds_them(dtype, has_labels):
    rng = np.random.default_rng(0)
    rows = rng.choice([-2.5, -1e-30, -0.0, 0.0, 1.0, 300.0, np.nan], (2000, 3)).astype(dtype)
    rows[:50, 0] = rng.normal(size=50)
    weights, labels = rng.integers(1, 4, 2000).astype(float), rng.integers(-1, 2, 2000)
    merged = merge_equal_rows(Block(rows, weights, labels if has_labels else None, True))

    cells = np.column_stack([np.fmin(rows, np.inf) + 0, labels * has_labels])
    expected, owners = np.unique(cells, axis=0, return_inverse=True)
    assert merged.rows.dtype == dtype
    assert_array_equal(np.fmin(merged.rows, np.inf), expected[:, :3])
    assert_array_equal(merged.weights, np.bincount(owners, weights))
    if has_labels:
        assert_array_equal(merged.labels, expected[:, 3])
