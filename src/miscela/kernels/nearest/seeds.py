"""Choosing rows by their distance from the centres."""

import math

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.kernels.jit import jit
from miscela.kernels.mixing import read_only
from miscela.kernels.nearest.layout import OVERHANG, TILE, Strips, transpose, whole_tiles
from miscela.kernels.staging import View, loop, repeat, scratch, staged, when
from miscela.kernels.stand_ins import stand_in
from miscela.kernels.strips import strip_lanes, total
from miscela.kernels.values import FLOAT64, INT64, Value, Variable, convert, minimum, where

_LANES = strip_lanes(FLOAT64)


def _plain_spread(rows: Array, weights: Floats, draws: Floats) -> Integers:
    columns, closest, chosen = np.array(rows.T, np.float64, order="C"), math.inf, list[int]()
    for own in draws:
        running = np.cumsum(weights * closest if chosen else weights)
        candidates = running[:-1].searchsorted(running[-1] * (own if chosen else own[:1]), "right")
        outcomes = np.minimum(np.square(columns - rows[candidates, :, None]).sum(1), closest)
        best = (outcomes * weights).sum(1).argmin()
        closest, chosen = outcomes[best], [*chosen, candidates[best]]
    return np.array(chosen)


@stand_in(_plain_spread)
def spread_rows(rows: Array, weights: Floats, draws: Floats) -> Integers:
    """Indices of k rows by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    `draws` is (k, trials), uniform on [0, 1). Each step draws candidates with probability
    proportional to weight times squared distance, and keeps the one that leaves least inertia.
    """
    chosen, padded = np.empty(len(draws), np.int64), np.zeros(-(-len(rows) // _LANES) * _LANES)
    padded[: len(rows)] = weights
    _spread(read_only(np.ascontiguousarray(rows)), padded, draws, chosen)
    return chosen


@jit
def _spread(rows: Array, weights: Floats, draws: Floats, chosen: Integers) -> None:
    _emit_spread(rows, weights, draws, chosen)


@staged
def _emit_spread(rows: View, weights: View, draws: View, chosen: View) -> None:
    (k, n_trials), (n, d), length = draws.shape, rows.shape, weights.shape[0]
    columns = scratch(rows.kind, length // _LANES, d + OVERHANG, _LANES)
    closest, running = scratch(FLOAT64, length), scratch(FLOAT64, n)
    candidates = scratch(INT64, whole_tiles(n_trials))
    # For each candidate: the rows' squared distances if it were chosen, and their weighted sum.
    outcomes = scratch(FLOAT64, whole_tiles(n_trials), length)
    inertias = scratch(FLOAT64, whole_tiles(n_trials), _LANES)
    for start, _, strip in Strips(rows, _LANES):
        transpose(strip, d, columns[start // _LANES])
        closest[start] = convert(math.inf, FLOAT64, _LANES)

    for step in loop(k):
        so_far = Variable(0.0)
        for row in loop(n):
            so_far += weights[row] * where(step > 0, closest[row], 1)
            running[row] = so_far
        for trial in loop(candidates.shape[0]):
            # The best of several first centres would lie between the groups.
            draw = draws[step, where(step > 0, minimum(trial, n_trials - 1), 0)]
            candidates[trial] = _first_above(running, so_far * draw)
            inertias[trial, 0] = convert(0, FLOAT64, _LANES)
        for start in loop(0, length, _LANES):
            for first in loop(0, n_trials, TILE):
                points = [rows[candidates[first + i]] for i in range(TILE)]
                for i, squared in enumerate(_measure(columns[start // _LANES], points)):
                    outcome = minimum(squared, closest.load(start, _LANES))
                    outcomes[first + i, start] = outcome
                    inertias.add((first + i, 0), outcome * weights.load(start, _LANES))
        best = _least_total(inertias)
        chosen[step] = candidates[best]
        for start in loop(0, length, _LANES):
            closest[start] = outcomes.load((best, start), _LANES)


def _measure(columns: View, points: list[View]) -> list[Variable]:
    """Squared distances from a strip of rows to each of a few points."""
    sums = [Variable(0, FLOAT64, _LANES) for _ in points]
    for j in loop(points[0].shape[0]):
        column = columns[j].load(0, _LANES).to(FLOAT64)
        for squared, point in zip(sums, points, strict=True):
            offset = column - point[j]
            squared.add_product(offset, offset)
    return sums


def _first_above(rising: View, value: Value) -> Value:
    low, high = Variable(0), Variable(rising.shape[0] - 1)
    with repeat(lambda: low < high):
        middle = (low + high) // 2
        is_above = rising[middle] > value
        low.set(where(is_above, low, middle + 1))
        high.set(where(is_above, middle, high))
    return low


def _least_total(parts: View) -> Value:
    """The first of several rows of parts whose total is least."""
    best, least = Variable(0), Variable(math.inf)
    for index in loop(parts.shape[0]):
        whole = total(parts[index].load(0, _LANES))
        with when(whole < least):
            best.set(index)
            least.set(whole)
    return best


def largest(values: Floats, count: int, above: float = 0.0) -> Integers:
    """Indices of at most `count` largest values that are `above`: largest first, ties in order."""
    least = np.partition(values, -count)[-count] if 0 < count < len(values) else above
    at = np.flatnonzero(~((values < least) | (values <= above)))
    return at[np.argsort(-values[at], kind="stable")[:count]]
