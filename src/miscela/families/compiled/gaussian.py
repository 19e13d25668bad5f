"""Gaussian mixtures in the 14 structures. The pass and the M-step are called by address.

A state holds weights, means, matrices, whiteners, log determinants and any shared axes; and then
the pass's sums, first moments and second moments. A diagonal matrix is a stack's single row.
"""

import math
from itertools import accumulate
from typing import Any, Final

import numpy as np
from numba import types

from miscela.arrays import Floats, Integers
from miscela.covariance import Covariances, Entrywise
from miscela.covariance.estimation import count_sweeps
from miscela.covariance.matrices import NO_AXES, collapse
from miscela.covariance.steps import DIAGONAL_STEP, FULL_STEP, Estimates, oriented_step, plain_step
from miscela.em.compiled.program import Program
from miscela.em.compiled.steps import EXPECT, MAXIMIZE, MOVEMENT, NARROWNESS, SOUND, Data
from miscela.errors import CollapseError
from miscela.families.compiled.degeneracy import Rules, judge, precision
from miscela.families.compiled.weights import log_weights, move_weights, update_weights
from miscela.kernels.gaussian import Moments, fused, job
from miscela.kernels.gaussian.fused import GAPS, job_type
from miscela.kernels.helpers import helper
from miscela.kernels.indirect import address_of, caller, window
from miscela.kernels.jit import jit
from miscela.kernels.linalg import copy, dot

# The program's integers. The sizes come first, and then where each part of a state begins.
_K, _D, _SLOTS, _SIDE = range(4)
_MEANS, _MATRICES, _WHITENERS, _LOG_DETS, _AXES, _SUMS, _FIRST, _SECOND, _END = range(4, 13)
_VOLUME, _SHAPE, _ORIENTATION, _SWEEPS, _HAS_MISSING, _PASS, _UPDATE = range(13, 20)
# Its numbers are the floor that is added, the floor that judges narrowness, and the ridge.
_NEGATIVE: Final = -2

_COMPLETE = types.none(job_type(types.float64))
_INCOMPLETE = types.none(job_type(types.float64), GAPS)
_pass_complete, _pass_incomplete = caller(_COMPLETE), caller(_INCOMPLETE)
_update_diagonal, _update_full = caller(DIAGONAL_STEP), caller(FULL_STEP)


class GaussianProgram(Program):
    def __init__(
        self,
        kind: Any,
        structure: Entrywise,
        k: int,
        added_floor: Floats,
        floor: Floats,
        ridge: float,
        has_missing: bool,
        rules: Rules,
    ) -> None:
        """`kind` makes components from means and covariances, and `rules` are for `judge`."""
        d = len(floor)
        slots, side = structure.count_matrices(k) or k, 1 if structure.is_diagonal else d
        size, n_axes = slots * side * d, d * d * structure.keeps_axes
        starts = list(accumulate([k, k * d, size, size, k, n_axes, 3 * k, k * d, size]))
        sweep = (
            address_of(fused.sweep_incomplete_rows, _INCOMPLETE)
            if has_missing
            else address_of(fused.sweep_complete_rows, _COMPLETE)
        )
        update = address_of(
            plain_step if structure.plain else oriented_step,
            DIAGONAL_STEP if structure.is_diagonal else FULL_STEP,
        )
        settings = *structure.sharing, count_sweeps(structure, k, d), has_missing
        integers = np.array([k, d, slots, side, *starts, *settings, sweep, update], np.int64)
        n_params = starts[_SUMS - _MEANS]
        n_moves = k * (1 + d + (d if structure.is_diagonal else d * (d + 1) // 2))
        sizes = n_params, starts[-1] - n_params, n_moves, k * (1 + d + side * d) + 1
        super().__init__(_steps, integers, np.concatenate((added_floor, floor, [ridge])), *sizes)
        self.monotone, self.can_start = ridge == 0, not has_missing
        self._kind, self._k, self._d, self._starts = kind, k, d, starts
        self._rules = rules
        self._form = slots, *structure.shape(d)

    def arrays(self, components: Any) -> tuple[Floats, ...]:
        return components.means, *components.covariances

    def components(self, state: Floats) -> Any:
        means, matrices, whiteners, log_dets, axes, end = self._starts[:6]
        covariances = Covariances(
            state[matrices:whiteners].reshape(self._form),
            state[whiteners:log_dets].reshape(self._form),
            state[log_dets:axes],
            state[axes:end].reshape(self._d, -1) if end > axes else NO_AXES,
        )
        return self._kind(state[means:matrices].reshape(self._k, -1), covariances)

    def statistics(self, state: Floats) -> Moments:
        (sums, first, second, end), k = self._starts[5:], self._k
        return Moments(
            state[sums + k : first - k],
            state[first:second].reshape(k, -1),
            state[second:end].reshape(self._form),
            state[first - k : first],
        )

    def judge(self, state: Floats, unit: float) -> tuple[int, float]:
        return _judge(self._integers, self._numbers, state, unit, self._rules)

    def collapse(self, code: int) -> CollapseError:
        if code == _NEGATIVE:
            return CollapseError("A component has a negative weight.")
        return collapse(code if self._form[0] == self._k else None)


@jit
def _steps(task: int, data: Data, state: Floats, other: Floats, out: Floats) -> float:
    at = data[3]
    if task == MOVEMENT:
        _move(at, state, other, out, np.empty(at[_D]))
        return 0.0
    if task == NARROWNESS:
        return _narrowness(at, data[4], state)
    if task != MAXIMIZE:  # a pass, for EXPECT or for START
        k, d = at[_K], at[_D]
        gaps = at[_SLOTS] * at[_SIDE] * d + 2 * k * (d + 1) + d
        room = np.zeros(3 + 2 * k + at[_HAS_MISSING] * gaps)
        if task == EXPECT:
            return _pass(job.EXPECT, data, state, other, room)
        _place(data, state, other)
        _pass(job.MOMENTS, data, state, other, room)
    return _maximize(at, data[4], state, out)


@helper
def _pass(task: int, data: Data, state: Floats, table: Floats, room: Floats) -> float:
    rows, weights, labels, at, floor = data
    k, d, slots, side = at[_K], at[_D], at[_SLOTS], at[_SIDE]
    whiteners = window(state, at[_WHITENERS], (slots, side, d))
    log_shares, log_scales = window(room, 3, (k,)), window(room, 3 + k, (k,))
    log_weights(state, k, log_shares)
    trace = 0.0
    for component in range(k):
        if component < slots:
            trace = 0.0
            for column in range(d):
                trace += floor[column] * precision(whiteners[component], column)
        log_scales[component] = state[at[_LOG_DETS] + component] - trace / 2
    for place in range(at[_SUMS], at[_END]):
        state[place] = 0.0
    none, n_given = window(room, 0, (0, 0)), len(rows) * (task == job.MOMENTS)
    fields = (
        task,
        rows,
        weights,
        window(labels, 0, (len(labels) - min(n_given, len(labels)),)),
        window(state, at[_MEANS], (k, d)),
        whiteners,
        log_scales,
        window(room, 0, (0,)),
        log_shares,
        -math.inf,
        False,
        window(table, 0, (n_given, k)),
        window(room, 0, (3,)),
        window(state, at[_SUMS], (3, k)),
        window(state, at[_FIRST], (k, d)),
        window(state, at[_SECOND], (slots, side, d)),
        window(at, 0, (0,)),
        none,
    )
    if at[_HAS_MISSING]:
        precisions, start = window(room, 3 + 2 * k, (slots, side, d)), 3 + 2 * k + whiteners.size
        for slot in range(slots if side > 1 else 0):
            for axis in range(d):
                for row in range(axis + 1):
                    entry = whiteners[slot, axis, row]
                    for column in range(axis + 1):
                        precisions[slot, row, column] += entry * whiteners[slot, axis, column]
        missing = (
            precisions if side > 1 else whiteners,
            window(room, start, (k, d + 1)),
            window(room, start + 2 * k * (d + 1), (d,)),
            window(room, start + k * (d + 1), (k, d + 1)),
            none,
        )
        _pass_incomplete(at[_PASS], (fields, missing))
    else:
        _pass_complete(at[_PASS], (fields,))
    state[at[_END]] = room[job.LOG_LIKELIHOOD]
    return float(room[job.LOG_LIKELIHOOD])


@jit
def _maximize(at: Integers, numbers: Floats, state: Floats, out: Floats) -> float:
    k, d = at[_K], at[_D]
    counts, side = window(state, at[_SUMS], (k,)), (at[_SUMS] - at[_AXES]) // d
    if not update_weights(counts, k, out):
        return _NEGATIVE
    means, first = window(state, at[_MEANS], (k, d)), window(state, at[_FIRST], (k, d))
    rest = (
        (means, first, counts, counts, window(numbers, 0, (d,)), numbers[2 * d]),
        (at[_VOLUME], at[_SHAPE], at[_ORIENTATION]),
        window(state, at[_LOG_DETS], (k,)),
        window(state, at[_AXES], (side, side)),
        at[_SWEEPS],
    )
    if at[_SIDE] == 1:
        squares = window(state, at[_SECOND], (k, d))
        return _keep(_update_diagonal(at[_UPDATE], (squares, *rest)), at, out)
    second = window(state, at[_SECOND], (at[_SLOTS], d, d))
    return _keep(_update_full(at[_UPDATE], (second, *rest)), at, out)


@helper
def _keep(estimates: Estimates, at: Integers, state: Floats) -> float:
    means, matrices, whiteners, log_dets, axes, code = estimates
    _store(means, state, at[_MEANS])
    _store(matrices, state, at[_MATRICES])
    _store(whiteners, state, at[_WHITENERS])
    _store(log_dets, state, at[_LOG_DETS])
    _store(axes, state, at[_AXES])
    return float(code) if code >= 0 else SOUND


@jit
def _judge(
    at: Integers, numbers: Floats, state: Floats, unit: float, rules: Rules
) -> tuple[int, float]:
    k, d, form = at[_K], at[_D], (at[_SLOTS], at[_SIDE], at[_D])
    counts, means = np.empty(k), window(state, at[_MEANS], (k, d))
    for component in range(k):
        counts[component] = state[at[_SUMS] + component] / unit
    stacks = window(state, at[_MATRICES], form), window(state, at[_WHITENERS], form)
    return judge(*(counts, means, *stacks, window(numbers, d, (d,)), rules))


@helper
def _store(array: Floats, state: Floats, start: int) -> None:
    copy(window(array, 0, (array.size,)), state[start:], array.size)


@helper
def _place(data: Data, state: Floats, memberships: Floats) -> None:
    """Components at the members' means, with unit matrices, about which to take moments."""
    rows, weights, _, at, _ = data
    k, d, side = at[_K], at[_D], at[_SIDE]
    for place in range(at[_SUMS]):
        state[place] = 0.0
    means = window(state, at[_MEANS], (k, d))
    for row in range(len(rows)):
        for component in range(k):
            share = memberships[row * k + component] * (weights[row] if len(weights) else 1.0)
            if share > 1e-12:  # the moments make up for what this leaves out
                state[component] += share
                for column in range(d):
                    means[component, column] += share * rows[row, column]
    for component in range(k):
        for column in range(d):
            means[component, column] /= state[component] + 1e-300
    for column in range(d):
        for slot in range(at[_SLOTS]):
            state[at[_WHITENERS] + (slot * side + column % side) * d + column] = 1.0
        if at[_SUMS] > at[_AXES]:
            state[at[_AXES] + column * (d + 1)] = 1.0


@helper
def _move(at: Integers, before: Floats, after: Floats, out: Floats, shift: Floats) -> None:
    """As `Structure.movement`, with one triangle standing for each symmetric matrix."""
    k, d, slots, side = at[_K], at[_D], at[_SLOTS], at[_SIDE]
    move_weights(before, after, k, out)
    place = k
    for component in range(k):
        root, slot = math.sqrt(before[component]), min(component, slots - 1) * side * d
        whitener = window(before, at[_WHITENERS] + slot, (side, d))
        old = window(before, at[_MATRICES] + slot, (side, d))
        new = window(after, at[_MATRICES] + slot, (side, d))
        means = at[_MEANS] + component * d
        for column in range(d):
            shift[column] = after[means + column] - before[means + column]
        for row in range(d):
            moved = (
                dot(whitener[row], shift, row + 1) if side > 1 else whitener[0, row] * shift[row]
            )
            out[place + row] = root * moved
        place += d
        if side == 1:
            for column in range(d):
                change = (new[0, column] - old[0, column]) * whitener[0, column]
                out[place + column] = root * 0.5**0.5 * change * whitener[0, column]
            place += d
            continue
        for row in range(d):
            for column in range(row + 1):
                shift[column] = 0.0
            for inner in range(row + 1):
                entry = whitener[row, inner]
                for column in range(row + 1):
                    shift[column] += entry * (new[inner, column] - old[inner, column])
            for column in range(row + 1):
                out[place + column] = root * dot(shift, whitener[column], column + 1)
            out[place + row] *= 0.5**0.5
            place += row + 1


@helper
def _narrowness(at: Integers, numbers: Floats, state: Floats) -> float:
    d, most = at[_D], 0.0
    whiteners = window(state, at[_WHITENERS], (at[_SLOTS], at[_SIDE], d))
    for slot in range(len(whiteners)):
        for column in range(d):
            most = max(most, numbers[d + column] * precision(whiteners[slot], column))
    return most
