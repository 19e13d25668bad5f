"""Where each group of rows is best cut in two.

It works on whole arrays, so that Python runs it quickly enough until it is compiled.
"""

import math
from typing import Final

import numpy as np

from miscela.arrays import Floats, Integers, Mask
from miscela.kernels.jit import jit
from miscela.kernels.linalg import dot, eigenpairs, products, sums_by
from miscela.kernels.stand_ins import interpreted

MOST_AXES: Final = 12
_FEWEST_ROWS: Final = 4
_BINS: Final = 256


@interpreted
@jit
def group_means(view: Floats, weights: Floats, groups: Integers, k: int) -> tuple[Floats, Floats]:
    """(k, d) means and (k,) weights. Rows of group -1 belong to none."""
    places = groups + 1
    means, totals = np.empty((k, view.shape[1])), sums_by(places, weights, k + 1)[1:]
    for column in range(view.shape[1]):
        sums = sums_by(places, weights * view[:, column], k + 1)
        for group in range(k):
            means[group, column] = sums[group + 1] / (totals[group] + 1e-300)
    return means, totals


@interpreted
@jit
def best_cuts(view: Floats, weights: Floats, groups: Integers, k: int) -> tuple[Floats, Mask]:
    """Cut each group across the principal axis along which its rows look least Gaussian.

    Returns each cut's statistic, or zero if there is none, and which rows lie beyond their cut.
    """
    n, d = view.shape
    means, totals = group_means(view, weights, groups, k)
    statistics, leaves = np.zeros(k), np.zeros(n, np.bool_)
    for group in range(k):
        members = np.flatnonzero(groups == group)
        if len(members) < 2 or totals[group] < _FEWEST_ROWS:
            continue
        shares, centred = weights[members] / totals[group], view[members] - means[group]
        columns = centred.T.copy()
        variances, axes = eigenpairs(products(columns * shares, columns))
        scores = products(axes[max(d - MOST_AXES, 0) :], centred)
        best, highest, chosen, is_peaked = shares, -1.0, 0.0, False
        for axis in range(-len(scores), 0):
            # The spread breaks near-ties, and keeps axes without any from counting.
            spread = math.sqrt(max(variances[axis], 1e-12 * variances[-1] + 1e-300))
            z = scores[axis] / spread
            cubes = shares * z * z * z
            skew, excess = cubes.sum(), dot(cubes, z, len(z)) - 3
            # Jarque and Bera's statistic estimates twice the log-likelihood that is left unused.
            statistic = totals[group] * (skew * skew / 6 + excess * excess / 24) + 1
            if statistic * spread > highest:
                # The longer tail leaves, whichever way the axis happens to point.
                best, highest, chosen = z * np.sign(skew + 1e-9), statistic * spread, statistic
                is_peaked = excess > 2 * skew * skew + 1
        # That statistic stops growing as two halves move apart, but the gain of a cut does not.
        # The few rows that settle two means and two spreads are no evidence.
        threshold, gain = _two_means(best, shares)
        chosen = max(chosen, 2 * (totals[group] - _FEWEST_ROWS) * gain)
        # Heavy tails on both sides call for a core and a rim.
        beyond = np.abs(best) > 1 if is_peaked else best > threshold
        leaves[members] = beyond
        statistics[group] = chosen if 0 < beyond.sum() < len(members) else 0.0
    return statistics, leaves


@interpreted
@jit
def _two_means(scores: Floats, shares: Floats) -> tuple[float, float]:
    """The threshold that best splits standard scores in two, among evenly spaced ones.

    With it comes the least log-likelihood for each row that two Gaussians would gain there.
    """
    low: float = scores.min()
    width: float = (scores.max() - low) / _BINS
    if not 0 < width < math.inf:
        return math.inf, 0.0
    places = ((scores - low) / width).astype(np.int64)
    below = sums_by(places, shares, _BINS + 1)[: _BINS - 1].cumsum()
    totals = sums_by(places, shares * scores, _BINS + 1)[: _BINS - 1].cumsum()
    between = totals * totals / np.maximum(below * (1 - below), 1e-300)
    at = int(between.argmax())
    share = min(max(below[at], 1e-12), 1 - 1e-12)
    entropy = -share * math.log(share) - (1 - share) * math.log(1 - share)
    return low + (at + 1) * width, -math.log(max(1 - between[at], 1e-12)) / 2 - entropy
