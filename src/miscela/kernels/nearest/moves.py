"""The search of `fitting.kmeans.search` in one call, for data that `lloyd` takes.

Breaths add centres where the error is largest, and take away as many where they matter least.
Shakes are random changes, which find the small gains that breaths pass over.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.kernels.jit import jit
from miscela.kernels.mixing import Block
from miscela.kernels.nearest.layout import Leaders
from miscela.kernels.nearest.lloyd import Pace, Workbench, descend, lay_out
from miscela.kernels.staging import View, either, loop, repeat, staged, when
from miscela.kernels.values import FLOAT64, INT64, Operand, Value, Variable, convert, maximum, where

DEPTH = 5  # centres in a breath, at first
NUDGE = 0.05  # of the way from a centre to a row
WORTHWHILE = 1e-4  # a breath that lowers the inertia by a smaller share has failed
SETTLED = 1e-4  # squared step over the mean squared distance
MOST_STEPS = 30

_NOTABLE = 0.1  # of one cluster's share of the inertia: such a gain renews the search's patience
_SLACK = 0.02  # of the inertia: the way to a better optimum can lead through a worse one
_MOST_SWAPPED = 3
_COLONY_DRAWS = 3  # the farthest of these rows gets the centre, so that small groups are found
_LOOK = Pace(0, SETTLED, False)
_ROUGH, _FINE = Pace(MOST_STEPS, SETTLED, False), Pace(MOST_STEPS, SETTLED, True)
_LAST_ROUGH, _LAST_FINE = Pace(300, 1e-6, False), Pace(300, 1e-6, True)


class Settled(NamedTuple):
    centres: Array
    inertia: float
    labels: Integers


def settle(block: Block, centres: Array, spherical: bool = False) -> Settled:
    """Lloyd's algorithm, for as long as it takes to compare one optimum with another."""
    bench, moved = lay_out(block, spherical), np.array(centres, np.float64, order="C")
    inertia = descend(bench, moved, _ROUGH)
    return Settled(moved.astype(centres.dtype), inertia, bench.labels[: len(block.rows)])


def search(
    block: Block, centres: Array, seed: int, n_shakes: int, patience: float, spherical: bool = False
) -> Settled:
    """Breathe until two breaths of each depth have failed, shake, and converge.

    The shakes end early after `patience` passes without a notable gain.
    """
    bench, best = lay_out(block, spherical), np.array(centres, np.float64, order="C")
    k, d = best.shape
    spare = np.empty((k, d)), np.empty((k + DEPTH, d)), np.empty(k + DEPTH), np.array([seed])
    deepest = min(DEPTH, k // 2, len(block.rows) - k)
    inertia = _search(bench, best, *spare, deepest, n_shakes, float(patience))
    return Settled(best.astype(centres.dtype), inertia, bench.labels[: len(block.rows)])


@jit
def _search(
    bench: Workbench,
    best: Floats,
    current: Floats,
    spare: Floats,
    sums: Floats,
    state: Integers,
    deepest: int,
    n_shakes: int,
    patience: float,
) -> float:
    k = len(best)
    trial = spare[:k]
    descend(bench, best, _ROUGH)
    least = descend(bench, best, _FINE)
    _copy(best, current)
    deadline, n_failures, turn = bench.tally[1] + patience, 0, 0
    while k > 1 and 0 < least < math.inf:
        depth = deepest - n_failures // 2
        if depth <= 0 and (n_shakes <= 0 or bench.tally[1] >= deadline):
            break
        _copy(current, trial)
        descend(bench, trial, _LOOK)
        if depth > 0:
            grown = spare[: k + depth]
            _breathe_in(bench, grown, k, turn % 2 == 0, sums, state)
            descend(bench, grown, _ROUGH)
            _breathe_out(bench, grown, k, sums)
        else:
            _shake(bench, current, trial, turn % 2 == 0, state)
            n_shakes -= 1
        inertia = descend(bench, trial, _ROUGH)
        if inertia < least * (1 + _SLACK):
            inertia = descend(bench, trial, _FINE)
        if depth > 0 or inertia < least * (1 - _NOTABLE / k):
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
    descend(bench, best, _LAST_ROUGH)
    return descend(bench, best, _LAST_FINE)


@staged
def _breathe_in(
    bench: Workbench, centres: View, k: Value, splits: Value, losses: View, state: View
) -> None:
    """Fill `centres[k:]`: beside the centres of largest error, or else on rows far from any."""
    _add_up(bench, bench.errors, losses)
    for new in loop(k, centres.shape[0]):
        worst = _least(k, lambda cluster: -losses[cluster])
        losses[worst] = -1
        row = Variable(-1)
        for _ in loop(where(splits, 1, _COLONY_DRAWS)):
            drawn = _draw(bench, where(splits, worst, -1), state)
            is_better = (row < 0) | (bench.errors[drawn] > bench.errors[maximum(row, 0)])
            row.set(where(is_better, drawn, row))
        _place(bench, centres[bench.labels[row]], row, where(splits, NUDGE, 1.0), centres[new])


@staged
def _breathe_out(bench: Workbench, centres: View, k: Value, utility: View) -> None:
    """Leave in `centres[:k]` those whose rows would lose most, and a neighbour of each other."""
    _add_up(bench, bench.leads, utility)
    idlest = Variable(0)

    def from_idlest(cluster: Value) -> Value:
        squared = Variable(0.0)
        for j in loop(centres.shape[1]):
            offset = centres[cluster, j] - centres[idlest, j]
            squared.add_product(offset, offset)
        return where(cluster.equals(idlest), math.inf, squared)

    for n_gone in loop(centres.shape[0] - k):
        n_left = centres.shape[0] - n_gone
        idlest.set(_least(n_left, lambda cluster: utility[cluster]))
        utility[_least(n_left, from_idlest)] = math.inf
        utility[idlest] = utility[n_left - 1]
        for j in loop(centres.shape[1]):
            centres[idlest, j] = centres[n_left - 1, j]


@staged
def _shake(bench: Workbench, old: View, new: View, jitters: Value, state: View) -> None:
    """Move every centre to a row of its own, or a few to any rows drawn by their errors."""
    k, n = old.shape[0], bench.rows.shape[0]
    with either(jitters) as (then, otherwise):
        with then:
            for cluster in loop(k):
                row = _next_member(bench, cluster, _below(n, state))
                _place(bench, old[bench.labels[row]], row, 1.0, new[cluster])
        with otherwise:
            for _ in loop(1 + _below(convert(_MOST_SWAPPED, INT64), state)):
                row = _draw(bench, convert(-1, INT64), state)
                _place(bench, old[bench.labels[row]], row, 1.0, new[_below(k, state)])


@staged
def _copy(source: View, target: View) -> None:
    for cluster in loop(source.shape[0]):
        for j in loop(source.shape[1]):
            target[cluster, j] = source[cluster, j]


def _place(bench: Workbench, centre: View, row: Value, share: Operand, out: View) -> None:
    """A share of the way from a centre to a row."""
    for j in loop(centre.shape[0]):
        offset = bench.rows[row, j] - centre[j]
        out[j] = centre[j] + where(offset.equals(offset), offset * share, 0)


def _draw(bench: Workbench, cluster: Value, state: View) -> Value:
    """A row of this cluster, or of any if it is -1, with a chance in proportion to its loss."""

    def loss(row: Value) -> Value:
        is_eligible = (cluster < 0) | bench.labels[row].equals(cluster)
        return where(is_eligible, bench.errors[row] * bench.weights[row], 0)

    n, left, drawn = bench.rows.shape[0], Variable(bench.tally[0]), Variable(0)
    with when(cluster >= 0):
        left.set(0)
        for row in loop(n):
            left += loss(row)
    left.set(left * _uniform(state) - loss(drawn))
    with repeat(lambda: (left >= 0) & (drawn < n - 1)):
        drawn += 1
        left += -loss(drawn)
    return drawn


def _next_member(bench: Workbench, cluster: Value, first: Value) -> Value:
    """The cluster's first row from this one on, going round."""
    n, row = bench.rows.shape[0], Variable(first)
    n_left = Variable(n)
    with repeat(lambda: (n_left > 0) & ~bench.labels[row].equals(cluster)):
        row.set(where(row + 1 < n, row + 1, 0))
        n_left += -1
    return row


def _least(count: Value, key: Callable[[Value], Value]) -> Value:
    """The first of 0, ..., count - 1 whose key is least."""
    leaders = Leaders(math.inf, FLOAT64)
    for index in loop(count):
        leaders.offer(index, key(index))
    return leaders.label


def _add_up(bench: Workbench, values: View, sums: View) -> None:
    for cluster in loop(sums.shape[0]):
        sums[cluster] = 0
    for row in loop(bench.rows.shape[0]):
        sums.add(bench.labels[row], values[row] * bench.weights[row])


def _below(count: Value, state: View) -> Value:
    return (_uniform(state) * count.to(FLOAT64)).to(INT64)


def _uniform(state: View) -> Value:
    """On [0, 1), from the high bits of Knuth's MMIX generator. NumPy's is slow to hand over."""
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return (state[0] >> 24 & 2**40 - 1).to(FLOAT64) * 2.0**-40  # type: ignore[no-any-return]
