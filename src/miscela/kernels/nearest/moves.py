"""The search for a better optimum of k-means, by breathing (Fritzke, 2020) and shaking.

Lloyd's algorithm cannot carry a centre from one group to another. A breath does: it adds centres
where the error is largest, lets them settle, and takes away as many where they matter least.
Shakes are random changes, which find the small gains that breaths pass over.

On small data the search is one compiled call. On large data Python runs the same code.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.kernels.directions import on_sphere
from miscela.kernels.helpers import compiled_as, helper
from miscela.kernels.jit import jit
from miscela.kernels.linalg import copy, sums_by
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import lloyd, stepwise
from miscela.kernels.nearest.bench import Pace, Workbench, lay_out
from miscela.kernels.stand_ins import in_python, interpreted, stand_in

_DEPTH = 5  # centres in a breath, at first
_NUDGE = 0.05  # of the way from a centre to a row
_WORTHWHILE = 1e-4  # a breath that lowers the inertia by a smaller share has failed
_NOTABLE = 0.1  # of one cluster's share of the inertia: such a gain renews the search's patience
_SLACK = 0.02  # of the inertia: the way to a better optimum can lead through a worse one
_ROUNDING = 1e-10  # of the inertia: the same optimum, found again
_MOST_SWAPPED = 3
_COLONY_DRAWS = 3  # the farthest of these rows gets the centre, so that small groups are found
_LOOK = Pace(0, 0.0, False)
_ROUGH, _FINE = Pace(30, 1e-4, False), Pace(30, 1e-4, True)
_LAST_ROUGH, _LAST_FINE = Pace(300, 1e-6, False), Pace(300, 1e-6, True)


class Settled(NamedTuple):
    centres: Array
    inertia: float
    labels: Integers


def settle(block: Block, centres: Array, spherical: bool = False) -> Settled:
    """Run Lloyd's algorithm for as long as it takes to compare one optimum with another."""
    bench, moved = _begin(block, centres, spherical)
    inertia = descend(bench, moved, _ROUGH)
    return Settled(moved.astype(centres.dtype), inertia, bench.labels[: len(block.rows)])


def search(
    block: Block,
    centres: Array,
    rng: np.random.Generator,
    spherical: bool = False,
    may_go_on: Callable[[int, float], bool] | None = None,
    n_shakes: int = 0,
    patience: float = 0.0,
) -> Settled:
    """Breathe until two breaths of each depth have failed, and then shake.

    The shakes end early after `patience` passes without a notable gain. On large data, `may_go_on`
    is told the number of moves and of passes so far. Small data ends at an exact optimum.
    """
    (k, d), n = centres.shape, len(block.rows)
    bench, best = _begin(block, centres, spherical)
    state = np.array([int(rng.random() * 2**53)])
    spare = np.empty((k, d)), np.empty((k + _DEPTH, d)), state
    arguments = bench, best, *spare, min(_DEPTH, k // 2, n - k), n_shakes, float(patience)
    run, watch = (_search, None) if bench.is_small else (in_python(_search), may_go_on)
    inertia = run(*arguments, watch)
    return Settled(best.astype(centres.dtype), inertia, bench.labels[:n])


def _begin(block: Block, centres: Array, spherical: bool) -> tuple[Workbench, Floats]:
    start = np.array(on_sphere(centres) if spherical else centres, np.float64, order="C")
    return lay_out(block, len(centres), spherical), start


_descend = stand_in(stepwise.descend)(lloyd.descend)


@compiled_as(lloyd.descend)
def descend(bench: Workbench, centres: Floats, pace: Pace) -> float:
    """Move the centres by Lloyd's algorithm, and return the inertia."""
    return (_descend if bench.is_small else stepwise.descend)(bench, centres, pace)


@interpreted
@jit
def _search(
    bench: Workbench,
    best: Floats,
    current: Floats,
    spare: Floats,
    state: Integers,
    deepest: int,
    n_shakes: int,
    patience: float,
    may_go_on: Any,
) -> float:
    k, labels, weights = len(best), bench.labels, bench.weights
    trial, least = spare[:k], descend(bench, best, _ROUGH)
    if bench.is_small:
        least = descend(bench, best, _FINE)
    _copy(best, current)
    deadline, n_failures, turn = bench.tally[1] + patience, 0, 0
    while k > 1 and 0 < least < math.inf:
        depth = deepest - n_failures // 2
        if depth <= 0 and (n_shakes <= 0 or bench.tally[1] >= deadline):
            break
        if may_go_on is not None:  # noqa: SIM102 (alone, the test is decided when compiling)
            if not may_go_on(turn, bench.tally[1]):
                break
        _copy(current, trial)
        if depth > 0:
            grown, losses = spare[: k + depth], sums_by(labels, bench.errors * weights, k)
            _breathe_in(bench, grown, k, turn % 2 == 0, losses, state)
            descend(bench, grown, _ROUGH)
            _breathe_out(bench, grown, k, sums_by(labels, bench.leads * weights, k + depth))
        else:
            descend(bench, trial, _LOOK)
            _shake(bench, current, trial, turn % 2 == 0, state)
            n_shakes -= 1
        inertia = descend(bench, trial, _ROUGH)
        if bench.is_small and inertia < least * (1 + _SLACK):
            inertia = descend(bench, trial, _FINE)
        if depth > 0 or inertia < least * (1 - _NOTABLE / k):
            deadline = bench.tally[1] + patience
        n_failures += depth > 0 and not inertia < least * (1 - _WORTHWHILE)
        if inertia < least * (1 - _ROUNDING):
            least = inertia
            _copy(trial, best)
        if depth > 0 and deepest <= n_failures // 2:
            _copy(best, current)
        elif depth > 0 or inertia < least * (1 + _SLACK):
            _copy(trial, current)
        turn += 1
    if bench.is_small:
        descend(bench, best, _LAST_ROUGH)
    return descend(bench, best, _LAST_FINE if bench.is_small else _LOOK)


@helper
def _breathe_in(
    bench: Workbench, centres: Floats, k: int, splits: bool, losses: Floats, state: Integers
) -> None:
    """Fill `centres[k:]`: beside the centres of largest error, or else on rows far from any.

    In many dimensions a centre on the row itself would win that row and no other.
    """
    for new in range(k, len(centres)):
        worst = 0
        for cluster in range(k):
            worst = cluster if losses[cluster] > losses[worst] else worst
        losses[worst] = -1
        row = _draw(bench, worst if splits else -1, _uniform(state))
        for _ in range(0 if splits else _COLONY_DRAWS - 1):
            drawn = _draw(bench, -1, _uniform(state))
            row = drawn if bench.errors[drawn] > bench.errors[row] else row
        _place(bench, centres, row, _NUDGE if splits else 1.0, centres[new])


@helper
def _breathe_out(bench: Workbench, centres: Floats, k: int, utility: Floats) -> None:
    """Leave in `centres[:k]` those whose rows would lose most, and a neighbour of each other."""
    for last in range(len(centres) - 1, k - 1, -1):
        idlest = 0
        for cluster in range(last + 1):
            idlest = cluster if utility[cluster] < utility[idlest] else idlest
        utility[_neighbour(centres[: last + 1], idlest)] = math.inf
        utility[idlest] = utility[last]
        copy(centres[last], centres[idlest], centres.shape[1])


@helper
def _shake(bench: Workbench, old: Floats, new: Floats, jitters: bool, state: Integers) -> None:
    """Move every centre to a row of its own, or a few to any rows drawn by their errors."""
    k, n = len(old), len(bench.rows)
    if jitters:
        for cluster in range(k):
            row = int(n * _uniform(state))
            for _ in range(n):
                if bench.labels[row] == cluster:
                    break
                row = row + 1 if row + 1 < n else 0
            _place(bench, old, row, 1.0, new[cluster])
        return
    for _ in range(1 + int(_MOST_SWAPPED * _uniform(state))):
        row = _draw(bench, -1, _uniform(state))
        _place(bench, old, row, 1.0, new[int(k * _uniform(state))])


@helper
def _place(bench: Workbench, centres: Floats, row: int, share: float, out: Floats) -> None:
    """Write the point that lies a share of the way to a row from its centre."""
    centre = centres[bench.labels[row]]
    for j in range(len(out)):
        offset = bench.rows[row, j] - centre[j]
        out[j] = centre[j] + (0.0 if math.isnan(offset) else offset * share)


@helper
def _copy(source: Floats, target: Floats) -> None:
    for cluster in range(len(source)):
        copy(source[cluster], target[cluster], source.shape[1])


@helper
def _uniform(state: Integers) -> Any:
    """On [0, 1), from the high bits of Knuth's MMIX generator. NumPy's is slow to hand over."""
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return (state[0] >> 24 & 0xFF_FFFF_FFFF) * 2.0**-40


@helper
def _draw_by_loop(bench: Workbench, cluster: int, uniform: float) -> int:
    n, labels, errors, weights = len(bench.rows), bench.labels, bench.errors, bench.weights
    left = bench.tally[0] if cluster < 0 else 0.0
    for row in range(0 if cluster < 0 else n):
        left += errors[row] * weights[row] * (labels[row] == cluster)
    left *= uniform
    for row in range(n):
        left -= errors[row] * weights[row] * ((cluster < 0) | (labels[row] == cluster))
        if left < 0:
            return row
    return n - 1


@compiled_as(_draw_by_loop)
def _draw(bench: Workbench, cluster: int, uniform: float) -> int:
    """A row of this cluster, or of any if it is -1, with a chance in proportion to its loss."""
    sums = np.cumsum(bench.errors * bench.weights * ((cluster < 0) | (bench.labels == cluster)))
    return int(np.searchsorted(sums[: len(bench.rows) - 1], sums[-1] * uniform, "right"))


@helper
def _neighbour_by_loop(centres: Floats, own: int) -> int:
    nearest, least = 0, math.inf
    for other in range(len(centres)):
        squared = 0.0
        for j in range(centres.shape[1]):
            squared += (centres[other, j] - centres[own, j]) ** 2
        if other != own and squared < least:
            nearest, least = other, squared
    return nearest


@compiled_as(_neighbour_by_loop)
def _neighbour(centres: Floats, own: int) -> int:
    """The nearest other centre."""
    squared = np.square(centres - centres[own]).sum(1)
    squared[own] = math.inf
    return int(squared.argmin())
