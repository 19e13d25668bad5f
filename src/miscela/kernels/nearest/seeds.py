"""Choosing rows by their distance from the centres."""

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.kernels.jit import helper, jit

_TILE = 256


def spread_rows(rows: Floats, weights: Floats, draws: Floats) -> Integers:
    """Indices of k rows by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    `draws` is (k, trials), uniform on [0, 1). Each step draws candidates with probability
    proportional to weight times squared distance, and keeps the one that leaves least inertia.
    """
    (k, n_trials), n_rows = draws.shape, len(rows)
    chosen = np.empty(k + n_trials, np.int64)
    columns = np.array(rows.T, np.float64, order="C")
    _spread(columns, weights, draws, np.empty((n_trials + 2, n_rows)), chosen)
    return chosen[:k]


@jit
def _spread(
    columns: Floats, weights: Floats, draws: Floats, work: Floats, chosen: Integers
) -> None:
    (k, n_trials), n_rows = draws.shape, len(weights)
    closest, running, candidates = work[n_trials], work[n_trials + 1], chosen[k:]
    for step in range(k):
        total = 0.0
        for row in range(n_rows):
            total += weights[row] * closest[row] if step else weights[row]
            running[row] = total
        # The best of several first centres would lie between the groups.
        for trial in range(n_trials):
            candidates[trial] = _first_above(running, total * draws[step, trial if step else 0])
        for start in range(0, n_rows, _TILE):
            for trial in range(n_trials):
                _measure(columns, candidates[trial], start, work[trial, start : start + _TILE])
        best, least = 0, np.inf
        for trial in range(n_trials if step else 0):
            inertia = 0.0
            for row in range(n_rows):
                inertia += weights[row] * _lesser(work[trial, row], closest[row])
            if inertia < least:
                best, least = trial, inertia
        chosen[step] = candidates[best]
        for row in range(n_rows):
            closest[row] = _lesser(work[best, row], closest[row]) if step else work[best, row]


@helper
def _measure(columns: Floats, candidate: int, start: int, out: Floats) -> None:
    for row in range(len(out)):
        out[row] = 0.0
    for j in range(len(columns)):
        centre, values = columns[j, candidate], columns[j, start:]
        for row in range(len(out)):
            offset = values[row] - centre
            out[row] += offset * offset


@helper
def _first_above(rising: Floats, value: float) -> int:
    low, high = 0, len(rising) - 1
    while low < high:
        middle = (low + high) // 2
        if rising[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


@helper
def _lesser(a: float, b: float) -> float:
    return a if a < b else b


def largest(values: Floats, count: int) -> Integers:
    """Indices of at most `count` largest positive values: largest first, and ties in order."""
    indices = np.empty(count, np.int64)
    return indices[: _largest(values, indices)]


@jit
def _largest(values: Floats, indices: Integers) -> int:
    n_held, threshold = 0, 0.0
    for index in range(len(values)):
        if values[index] > threshold:
            n_held += n_held < len(indices)
            place = n_held - 1
            while place > 0 and values[indices[place - 1]] < values[index]:
                indices[place] = indices[place - 1]
                place -= 1
            indices[place] = index
            if n_held == len(indices):
                threshold = values[indices[n_held - 1]]
    return n_held
