"""The search of `fitting.kmeans.search` in one call, for data that `lloyd` takes.

Breaths add centres where the error is largest, and take away as many where they matter least.
Shakes are random changes, which find the small gains that breaths pass over.
"""

import math
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.kernels.jit import helper, jit
from miscela.kernels.mixing import Block
from miscela.kernels.nearest.layout import frozen
from miscela.kernels.nearest.lloyd import Workbench, descend, lay_out

DEPTH = 5  # centres in a breath, at first
NUDGE = 0.05  # of the way from a centre to a row
WORTHWHILE = 1e-4  # a breath that lowers the inertia by a smaller share has failed
SETTLED = 1e-4  # squared step over the mean squared distance
MOST_STEPS = 30

_NOTABLE = 0.1  # of one cluster's share of the inertia: such a gain renews the search's patience
_SLACK = 0.02  # of the inertia: the way to a better optimum can lead through a worse one
_MOST_SWAPPED = 3
_CONVERGED, _LAST_STEPS = 1e-6, 300


class Settled(NamedTuple):
    centres: Array
    inertia: float
    labels: Integers


def settle(block: Block, centres: Array, spherical: bool = False) -> Settled:
    """Lloyd's algorithm, for as long as it takes to compare one optimum with another."""
    moved = np.array(centres, np.float64, order="C")
    inertia, labels = _settle(*_operands(block), spherical, moved)
    return Settled(moved.astype(centres.dtype, copy=False), inertia, labels)


def search(
    block: Block,
    centres: Array,
    seed: int,
    patience: float,
    retries: float,
    n_shakes: int,
    spherical: bool = False,
) -> Settled:
    """Breathe, shake, and converge.

    It gives up after `patience` passes without a notable gain, and `retries` times as many as the
    first descent took.
    """
    moved = np.array(centres, np.float64, order="C")
    limits = float(patience), float(retries), int(n_shakes)
    inertia, labels = _search(*_operands(block), spherical, moved, seed, *limits)
    return Settled(moved.astype(centres.dtype, copy=False), inertia, labels)


def _operands(block: Block) -> tuple[Floats, Floats, bool]:
    weights = np.ones(len(block.rows)) if block.weights is None else block.weights
    rows, weights = (np.ascontiguousarray(each, np.float64) for each in (block.rows, weights))
    return frozen(rows), frozen(weights), bool(block.has_missing)


@jit
def _settle(
    rows: Floats, weights: Floats, has_missing: bool, spherical: bool, centres: Floats
) -> tuple[float, Integers]:
    bench = lay_out(rows, weights, has_missing, spherical)
    return descend(bench, centres, MOST_STEPS, SETTLED, False), bench.labels[: len(rows)]


@jit
def _search(
    rows: Floats,
    weights: Floats,
    has_missing: bool,
    spherical: bool,
    best: Floats,
    seed: int,
    patience: float,
    retries: float,
    n_shakes: int,
) -> tuple[float, Integers]:
    (k, d), bench = best.shape, lay_out(rows, weights, has_missing, spherical)
    deepest = min(DEPTH, min(k // 2, len(rows) - k))
    spare = np.empty((2, k + DEPTH, d))
    current, trial = spare[0][:k], spare[1][:k]
    sums, state = np.empty(k + DEPTH), np.empty(1, np.int64)
    state[0] = seed
    descend(bench, best, MOST_STEPS, SETTLED, False)
    least = descend(bench, best, MOST_STEPS, SETTLED, True)
    _copy(best, current)
    patience += retries * bench.tally[1]
    deadline, n_failures, turn = bench.tally[1] + patience, 0, 0
    while k > 1 and 0 < least < math.inf and bench.tally[1] < deadline:
        depth = deepest - n_failures // 2
        if depth <= 0 and n_shakes <= 0:
            break
        _copy(current, trial)
        descend(bench, trial, 0, SETTLED, False)
        if depth > 0:
            grown = spare[1][: k + depth]
            _breathe_in(bench, grown, k, turn % 2 == 0, sums, state)
            descend(bench, grown, MOST_STEPS, SETTLED, False)
            _breathe_out(bench, grown, k, sums)
        else:
            _shake(bench, current, trial, turn % 2 == 0, state)
            n_shakes -= 1
        inertia = descend(bench, trial, MOST_STEPS, SETTLED, False)
        if inertia < least * (1 + _SLACK):
            inertia = descend(bench, trial, MOST_STEPS, SETTLED, True)
        if inertia < least * (1 - _NOTABLE / k):
            deadline = bench.tally[1] + patience
        n_failures += depth > 0 and not inertia < least * (1 - WORTHWHILE)
        if inertia < least:
            least = inertia
            _copy(trial, best)
        if depth > 0 and deepest <= n_failures // 2:
            _copy(best, current)
        elif depth > 0 or inertia < least * (1 + _SLACK):
            _copy(trial, current)
        turn += 1
    descend(bench, best, _LAST_STEPS, _CONVERGED, False)
    return descend(bench, best, _LAST_STEPS, _CONVERGED, True), bench.labels[: len(rows)]


@helper
def _breathe_in(
    bench: Workbench, centres: Floats, k: int, splits: bool, losses: Floats, state: Integers
) -> None:
    """Fill `centres[k:]`: beside the centres of largest error, or else on rows drawn by theirs."""
    _add_up(bench, bench.errors, losses)
    for new in range(k, len(centres)):
        worst = 0
        for cluster in range(k):
            worst = cluster if losses[cluster] > losses[worst] else worst
        losses[worst] = -1
        row = _draw(bench, worst if splits else -1, state)
        _place(bench, centres[bench.labels[row]], row, NUDGE if splits else 1.0, centres[new])


@helper
def _breathe_out(bench: Workbench, centres: Floats, k: int, utility: Floats) -> None:
    """Leave in `centres[:k]` those whose rows would lose most, and a neighbour of each other."""
    _add_up(bench, bench.leads, utility)
    for last in range(len(centres) - 1, k - 1, -1):
        idlest = 0
        for cluster in range(last + 1):
            idlest = cluster if utility[cluster] < utility[idlest] else idlest
        neighbour, least = 0, math.inf
        for cluster in range(last + 1):
            squared = 0.0
            for j in range(centres.shape[1]):
                offset = centres[cluster, j] - centres[idlest, j]
                squared += offset * offset
            if cluster != idlest and squared < least:
                neighbour, least = cluster, squared
        utility[neighbour] = math.inf
        utility[idlest] = utility[last]
        for j in range(centres.shape[1]):
            centres[idlest, j] = centres[last, j]


@helper
def _shake(bench: Workbench, old: Floats, new: Floats, jitters: bool, state: Integers) -> None:
    """Move every centre to a row of its own, or a few to any rows drawn by their errors."""
    k, n = len(old), len(bench.rows)
    for turn in range(k if jitters else 1 + int(_uniform(state) * _MOST_SWAPPED)):
        if jitters:
            cluster, row, n_left = turn, int(_uniform(state) * n), n
            while n_left > 0 and bench.labels[row] != cluster:
                row, n_left = row + 1 if row + 1 < n else 0, n_left - 1
        else:
            cluster, row = int(_uniform(state) * k), _draw(bench, -1, state)
        _place(bench, old[bench.labels[row]], row, 1.0, new[cluster])


@helper
def _place(bench: Workbench, centre: Floats, row: int, share: float, out: Floats) -> None:
    """A share of the way from a centre to a row."""
    for j in range(len(centre)):
        offset = bench.rows[row, j] - centre[j]
        out[j] = centre[j] + (share * offset if offset == offset else 0.0)


@helper
def _draw(bench: Workbench, cluster: int, state: Integers) -> int:
    """A row of this cluster, or of any if it is -1, with a chance in proportion to its loss."""
    left = bench.tally[0]
    if cluster >= 0:
        left = 0.0
        for row in range(len(bench.rows)):
            left += bench.errors[row] * bench.weights[row] * (bench.labels[row] == cluster)
    left *= _uniform(state)
    for row in range(len(bench.rows)):
        is_eligible = (cluster < 0) | (bench.labels[row] == cluster)
        left -= bench.errors[row] * bench.weights[row] * is_eligible
        if left < 0:
            return row
    return 0


@helper
def _add_up(bench: Workbench, values: Floats, sums: Floats) -> None:
    for cluster in range(len(sums)):
        sums[cluster] = 0
    for row in range(len(bench.rows)):
        sums[bench.labels[row]] += values[row] * bench.weights[row]


@helper
def _copy(source: Floats, target: Floats) -> None:
    for cluster in range(len(source)):
        for j in range(source.shape[1]):
            target[cluster, j] = source[cluster, j]


@helper
def _uniform(state: Integers) -> float:
    """On [0, 1), from the high bits of Knuth's MMIX generator. NumPy's is slow to hand over."""
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return float((state[0] >> 11) & (2**53 - 1)) / 2**53
