import os

import numpy as np
import pytest

from miscela.kernels import strips
from miscela.kernels.jit import jit
from miscela.kernels.staging import loop, scratch, staged
from miscela.kernels.values import convert, count_ones

DTYPES = [np.float64, np.float32]


@staged
def _exp_and_log(values, out):
    lanes = strips.strip_lanes(values.kind)
    for at in loop(0, values.shape[1], lanes):
        out[0, at] = strips.exp(values.load((0, at), lanes))
        out[1, at] = strips.log(values.load((1, at), lanes))


@staged
def _sum_rows(rows, sums, positives):
    lanes = strips.strip_lanes(rows.kind)
    columns = scratch(rows.kind, rows.shape[1], lanes)
    strips.transpose([rows[i] for i in range(lanes)], columns, 0)
    for first, length in strips.tiles(rows.shape[1], 5):
        tile = [columns[first + j].load(0, lanes) for j in range(length)]
        sums.add(first, strips.totals(tile))
        for j, column in enumerate(tile):
            positives[first + j] = count_ones(strips.lane_bits(column > 0))
    positives[rows.shape[1]] = convert(lanes, positives.kind)


@jit
def exp_and_log(values, out):
    _exp_and_log(values, out)


@jit
def sum_rows(rows, sums, positives):
    _sum_rows(rows, sums, positives)


@pytest.mark.parametrize("dtype", DTYPES)
def test_exp_and_log_are_accurate_to_rounding(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    cutoff = -500 if dtype == np.float64 else -50
    powers = cutoff * rng.random(6400) ** 4
    numbers = np.exp(np.log(info.tiny) * rng.uniform(-1, 1, 6400) ** 5)
    values = np.array([powers, numbers], dtype)
    values[0, :4] = 0, cutoff - 1, -np.inf, info.min
    out = np.empty_like(values)
    exp_and_log(values, out)
    exact = values.astype(np.longdouble)
    assert out[0, :4].tolist() == [1, 0, 0, 0]
    np.testing.assert_allclose(out[0, 4:], np.exp(exact[0, 4:]), rtol=2 * info.eps)
    np.testing.assert_allclose(out[1], np.log(exact[1]), rtol=3 * info.eps)


@pytest.mark.parametrize("n_columns", range(1, 12))
def test_tiles_visit_each_column_once(n_columns):
    rows = np.random.default_rng(0).integers(-9, 9, (64, n_columns)).astype(float)
    sums, positives = np.zeros(n_columns), np.zeros(n_columns + 1, np.int64)
    sum_rows(rows, sums, positives)
    strip = rows[: positives[-1]]
    assert sums.tolist() == strip.sum(0).tolist()
    assert positives[:-1].tolist() == (strip > 0).sum(0).tolist()


if "MISCELA_TEST_BITS" in os.environ:

    def test_this_run_has_its_register_width_and_checks_bounds():
        assert int(os.environ["MISCELA_TEST_BITS"]) == strips.REGISTER_BITS
        with pytest.raises(IndexError):
            exp_and_log(np.ones((2, 65)), np.ones((2, 65)))
