"""Where each group of rows is best cut in two."""

import math
from typing import Final

import numpy as np
from numpy.typing import NDArray

from miscela.arrays import Floats, Integers
from miscela.kernels.jit import helper, jit
from miscela.kernels.linalg import diagonalize, dot

MOST_AXES: Final = 12
_FEWEST_ROWS: Final = 4
_BINS: Final = 256


@jit
def group_means(view: Floats, weights: Floats, groups: Integers, k: int) -> tuple[Floats, Floats]:
    """(k, d) means and (k,) weights. Rows of group -1 belong to none."""
    n, d = view.shape
    means, totals = np.zeros((k, d)), np.zeros(k)
    for row in range(n):
        group = groups[row]
        if group >= 0:
            totals[group] += weights[row]
            for column in range(d):
                means[group, column] += weights[row] * view[row, column]
    for group in range(k):
        for column in range(d):
            means[group, column] /= totals[group] + 1e-300
    return means, totals


@jit
def best_cuts(
    view: Floats, weights: Floats, groups: Integers, k: int
) -> tuple[Floats, NDArray[np.bool_]]:
    """Cut each group across the principal axis along which its rows look least Gaussian.

    Returns each cut's promise, or zero if there is none, and which rows lie beyond their cut.
    """
    n, d = view.shape
    means, totals = group_means(view, weights, groups, k)
    promises, leaves = np.empty(k), np.empty(n, np.bool_)
    centred, members, scores = np.empty((n, d)), np.empty(n, np.int64), np.empty((2, n))
    scatter, axes, variances = np.empty((d, d)), np.empty((d, d)), np.empty(d)
    bins = np.empty((2, _BINS + 1))
    for group in range(k):
        count, promises[group] = 0, 0.0
        for row in range(n):
            if groups[row] == group:
                members[count], scores[1, count] = row, weights[row] / totals[group]
                for column in range(d):
                    centred[count, column] = view[row, column] - means[group, column]
                count += 1
        if count < 2 or totals[group] < _FEWEST_ROWS:
            continue
        own, shares = scores[0], scores[1]
        _scatter(centred, shares, count, scatter)
        diagonalize(scatter, variances, axes)
        best, highest, promise, is_peaked = 0, -1.0, 0.0, False
        for axis in range(max(d - MOST_AXES, 0), d):
            # The spread breaks near-ties, and keeps axes without any from counting.
            spread = math.sqrt(max(variances[axis], 1e-12 * variances[d - 1] + 1e-300))
            skew, excess = 0.0, -3.0
            for row in range(count):
                z = dot(centred[row], axes[axis], d) / spread
                skew += shares[row] * z * z * z
                excess += shares[row] * z * z * z * z
            # Jarque and Bera's statistic estimates twice the log-likelihood that is left unused.
            statistic = totals[group] * (skew * skew / 6 + excess * excess / 24) + 1
            if statistic * spread > highest:
                best, highest, promise = axis, statistic * spread, statistic
                is_peaked = excess > 2 * skew * skew + 1
        for row in range(count):
            own[row] = dot(centred[row], axes[best], d) * promise / highest
        # Heavy tails on both sides call for a core and a rim.
        threshold, n_leaving = 1.0 if is_peaked else _two_means(own, shares, count, bins), 0
        for row in range(count):
            leaves[members[row]] = (abs(own[row]) if is_peaked else own[row]) > threshold
            n_leaving += leaves[members[row]]
        promises[group] = promise if 0 < n_leaving < count else 0.0
    return promises, leaves


@helper
def _scatter(centred: Floats, shares: Floats, count: int, scatter: Floats) -> None:
    d = len(scatter)
    for first in range(d):
        for second in range(d):
            scatter[first, second] = 0.0
    for row in range(count):
        for first in range(d):
            weighted = shares[row] * centred[row, first]
            for second in range(d):
                scatter[first, second] += weighted * centred[row, second]


@helper
def _two_means(scores: Floats, shares: Floats, count: int, bins: Floats) -> float:
    """The threshold that best splits centred numbers in two, among evenly spaced ones."""
    low = high = 0.0
    for row in range(count):
        low, high = min(low, scores[row]), max(high, scores[row])
    width = (high - low) / _BINS
    if not 0 < width < math.inf:
        return math.inf
    for place in range(_BINS + 1):
        bins[0, place] = bins[1, place] = 0.0
    for row in range(count):
        place = min(int((scores[row] - low) / width), _BINS - 1)
        bins[0, place] += shares[row]
        bins[1, place] += shares[row] * scores[row]
    below = total = highest = 0.0
    threshold = math.inf
    for place in range(_BINS - 1):
        below, total = below + bins[0, place], total + bins[1, place]
        between = total * total / max(below * (1 - below), 1e-300)
        if between > highest:
            highest, threshold = between, low + (place + 1) * width
    return threshold
