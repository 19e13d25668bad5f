"""Passes over columns of counts with mean m and variance m + m²/r. NaN is a missing cell.

Differences of log Γ lose every digit as r grows and the counts become Poisson. So they are written
with the remainder of Stirling's formula, which is small.
"""

import math

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels.helpers import helper
from miscela.kernels.jit import jit
from miscela.kernels.linalg import add_multiple
from miscela.kernels.poisson import LEAST_RATE

_TABULATED = 256  # Counts below this are worked out once for each column of a block.
_SERIES_FROM = 16.0


@jit
def log_densities(means: Floats, sizes: Floats, rows: Array) -> Floats:
    """(n, k) sums of the log probabilities of each row's counts."""
    k, d = means.shape
    result, table = np.zeros((len(rows), k)), np.empty((_TABULATED + 1, k))
    for column in range(d):
        known = np.zeros(_TABULATED + 1)
        for row in range(len(rows)):
            count = float(rows[row, column])
            if math.isnan(count):
                continue
            slot = int(count) if 0 <= count < _TABULATED else _TABULATED
            if slot == _TABULATED or not known[slot]:
                known[slot], factorial = 1.0, math.lgamma(count + 1)
                for group in range(k):
                    mean, size = max(means[group, column], LEAST_RATE), sizes[group, column]
                    term = (count + size - 0.5) * math.log1p(count / size) - count - factorial
                    term += _remainders(count + size)[0] - _remainders(size)[0]
                    term += count * math.log(mean) - (count + size) * math.log1p(mean / size)
                    table[slot, group] = term
            add_multiple(table[slot], 1.0, result[row])
    return result


@jit
def totals(means: Floats, sizes: Floats, rows: Array, responsibilities: Floats) -> Floats:
    """(4, k, d) weighted sums of 1, the count, and two derivatives of its log density in log r."""
    k, d = means.shape
    sums, table = np.zeros((4, k, d)), np.empty((_TABULATED + 1, k, 2))
    for column in range(d):
        known = np.zeros(_TABULATED + 1)
        for row in range(len(rows)):
            count = float(rows[row, column])
            if math.isnan(count):
                continue
            slot = int(count) if 0 <= count < _TABULATED else _TABULATED
            if slot == _TABULATED or not known[slot]:
                known[slot] = 1.0
                for group in range(k):
                    mean, size = means[group, column], sizes[group, column]
                    excess = (count - mean) / (size + mean)
                    after, before = _remainders(count + size), _remainders(size)
                    first = math.log1p(excess) - excess + (after[1] - before[1])
                    second = excess * excess / (count + size) + (after[2] - before[2])
                    table[slot, group, 0] = size * first
                    table[slot, group, 1] = size * (first + size * second)
            for group in range(k):
                share = responsibilities[row, group]
                sums[0, group, column] += share
                sums[1, group, column] += share * count
                sums[2, group, column] += share * table[slot, group, 0]
                sums[3, group, column] += share * table[slot, group, 1]
    return sums


@helper
def _remainders(x: float) -> tuple[float, float, float]:
    """log Γ(x) less Stirling's formula, ψ(x) - log x, and ψ'(x) - 1/x."""
    far, product, first, second = x, 1.0, 0.0, 0.0
    while 0 < far < _SERIES_FROM:
        product *= far
        first -= 1 / far
        second += 1 / (far * far)
        far += 1
    u = 1 / far
    v = u * u
    value = u * (1 / 12 - v * (1 / 360 - v * (1 / 1260 - v * (1 / 1680 - v / 1188))))
    first -= u / 2 + v * (1 / 12 - v * (1 / 120 - v * (1 / 252 - v * (1 / 240 - v / 132))))
    second += v / 2 + u * v * (1 / 6 - v * (1 / 30 - v * (1 / 42 - v / 30)))
    if far > x:
        log_far, log_x = math.log(far), math.log(x)
        value += (far - 0.5) * log_far - (x - 0.5) * log_x - (far - x) - math.log(product)
        first += log_far - log_x
        second += u - 1 / x
    return value, first, second
