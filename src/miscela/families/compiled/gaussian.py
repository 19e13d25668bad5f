"""Gaussian mixtures in the 14 structures. The pass and the M-step are called by address.

A state holds the weights, then the `_Parts`, and last the log-likelihood.
"""

import math
from itertools import accumulate
from typing import Any, Final, NamedTuple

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
from miscela.families.compiled.degeneracy import judge, precision, whitened
from miscela.families.compiled.weights import log_weights, move_weights, update_weights
from miscela.families.degeneracy import Rules
from miscela.kernels.gaussian import Moments, fused, job
from miscela.kernels.gaussian.fused import GAPS, job_type
from miscela.kernels.helpers import helper
from miscela.kernels.indirect import address_of, caller, window
from miscela.kernels.jit import jit
from miscela.kernels.linalg import add_multiple, copy, dot

# The program's integers. The sizes come first, and then where each of the `_Parts` begins.
_K, _D, _SLOTS, _SIDE, _N_AXES = range(5)
_MEANS, _MATRICES, _WHITENERS, _LOG_DETS, _AXES, _SUMS, _FIRST, _SECOND, _END = range(5, 14)
_VOLUME, _SHAPE, _ORIENTATION, _SWEEPS, _HAS_MISSING, _PASS, _UPDATE = range(14, 21)
# Its numbers are the floor that is added, the floor that judges narrowness, and the ridge.
_NEGATIVE: Final = -2

_COMPLETE = types.none(job_type(types.float64))
_INCOMPLETE = types.none(job_type(types.float64), GAPS)
_pass_complete, _pass_incomplete = caller(_COMPLETE), caller(_INCOMPLETE)
_update_diagonal, _update_full = caller(DIAGONAL_STEP), caller(FULL_STEP)


class _Parts(NamedTuple):
    """Windows on a state. A diagonal matrix is a stack's single row."""

    means: Floats
    matrices: Floats
    whiteners: Floats
    log_dets: Floats
    axes: Floats
    sums: Floats
    first: Floats
    second: Floats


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
        size, n_axes = slots * side * d, d * structure.keeps_axes
        starts = list(accumulate([k, k * d, size, size, k, n_axes**2, 3 * k, k * d, size]))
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
        integers = np.array(
            [k, d, slots, side, n_axes, *starts, *settings, sweep, update], np.int64
        )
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


@helper
def _parts(at: Integers, state: Floats) -> _Parts:
    k, d, form = at[_K], at[_D], (at[_SLOTS], at[_SIDE], at[_D])
    return _Parts(
        window(state, at[_MEANS], (k, d)),
        window(state, at[_MATRICES], form),
        window(state, at[_WHITENERS], form),
        window(state, at[_LOG_DETS], (k,)),
        window(state, at[_AXES], (at[_N_AXES], at[_N_AXES])),
        window(state, at[_SUMS], (3, k)),
        window(state, at[_FIRST], (k, d)),
        window(state, at[_SECOND], form),
    )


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
        room = np.zeros(3 + 2 * k + at[_HAS_MISSING] * (at[_SLOTS] * at[_SIDE] * d + k * (d + 1)))
        if task == EXPECT:
            return _pass(job.EXPECT, data, state, other, room)
        _place(data, state, other)
        _pass(job.MOMENTS, data, state, other, room)
    return _maximize(at, data[4], state, out)


@helper
def _pass(task: int, data: Data, state: Floats, table: Floats, room: Floats) -> float:
    """`room` is zeros, for the totals, the weights, the scales and whatever gaps need."""
    rows, weights, labels, at, floor = data
    own, k, d = _parts(at, state), at[_K], at[_D]
    totals, log_shares, log_scales = room[:3], room[3 : 3 + k], room[3 + k : 3 + 2 * k]
    log_weights(state, log_shares)
    trace = 0.0
    for component in range(k):
        if component < len(own.whiteners):
            trace = 0.0
            for column in range(d):
                trace += floor[column] * precision(own.whiteners[component], column)
        log_scales[component] = own.log_dets[component] - trace / 2
    state[at[_SUMS] :].fill(0.0)
    none = window(room, 0, (0, 0))
    fields = (
        task,
        rows,
        weights,
        labels,
        own.means,
        own.whiteners,
        log_scales,
        room[:0],
        log_shares,
        -math.inf,
        False,
        window(table, 0, (len(rows) * (task == job.MOMENTS), k)),
        totals,
        own.sums,
        own.first,
        own.second,
        at[:0],
        none,
    )
    if at[_HAS_MISSING]:
        zeros = window(room, 3 + 2 * k, (k, d + 1))
        precisions = window(room, 3 + 2 * k + zeros.size, own.whiteners.shape)
        for slot in range(len(precisions)):
            _square(own.whiteners[slot], precisions[slot])
        _pass_incomplete(at[_PASS], (fields, (precisions, zeros, zeros, zeros[0], none)))
    else:
        _pass_complete(at[_PASS], (fields,))
    state[-1] = totals[job.LOG_LIKELIHOOD]
    return float(state[-1])


@helper
def _square(whitener: Floats, precision: Floats) -> None:
    """Add WᵀW, or as `MissingInputs` has it, a diagonal W itself."""
    for axis in range(len(whitener)):
        for row in range(axis + 1):
            multiple = whitener[axis, row] if len(whitener) > 1 else 1.0
            add_multiple(whitener[axis], multiple, precision[row])


@jit
def _maximize(at: Integers, numbers: Floats, state: Floats, out: Floats) -> float:
    own = _parts(at, state)
    counts = own.sums[job.COUNT]
    if not update_weights(counts, out):
        return _NEGATIVE
    sums = own.means, own.first, counts, counts, window(numbers, 0, (at[_D],)), numbers[-1]
    rest = sums, (at[_VOLUME], at[_SHAPE], at[_ORIENTATION]), own.log_dets, own.axes, at[_SWEEPS]
    if at[_SIDE] == 1:
        squares = window(own.second, 0, own.means.shape)
        return _keep(_update_diagonal(at[_UPDATE], (squares, *rest)), at, out)
    return _keep(_update_full(at[_UPDATE], (own.second, *rest)), at, out)


@helper
def _keep(estimates: Estimates, at: Integers, state: Floats) -> float:
    means, matrices, whiteners, log_dets, axes, code = estimates
    _store(means, state, at[_MEANS])
    _store(matrices, state, at[_MATRICES])
    _store(whiteners, state, at[_WHITENERS])
    _store(log_dets, state, at[_LOG_DETS])
    _store(axes, state, at[_AXES])
    return float(code) if code >= 0 else SOUND


@helper
def _store(array: Floats, state: Floats, start: int) -> None:
    copy(window(array, 0, (array.size,)), state[start:], array.size)


@jit
def _judge(
    at: Integers, numbers: Floats, state: Floats, unit: float, rules: Rules
) -> tuple[int, float]:
    own = _parts(at, state)
    counts, floor = own.sums[job.COUNT] / unit, numbers[at[_D] : -1]
    return judge(counts, own.means, own.matrices, own.whiteners, floor, rules)


@helper
def _place(data: Data, state: Floats, memberships: Floats) -> None:
    """Components at the members' means, with unit matrices, about which to take moments."""
    rows, weights, _, at, _ = data
    own, k, d = _parts(at, state), at[_K], at[_D]
    state.fill(0.0)
    for row in range(len(rows)):
        for component in range(k):
            share = memberships[row * k + component] * (weights[row] if len(weights) else 1.0)
            if share > 1e-12:  # the moments make up for what this leaves out
                state[component] += share
                add_multiple(rows[row], share, own.means[component])
    for column in range(d):
        for component in range(k):
            own.means[component, column] /= state[component] + 1e-300
        for whitener in own.whiteners:
            whitener[column % len(whitener), column] = 1.0
    for axis in range(len(own.axes)):
        own.axes[axis, axis] = 1.0


@helper
def _move(at: Integers, state: Floats, other: Floats, out: Floats, shift: Floats) -> None:
    """As `Structure.movement`, with one triangle standing for each symmetric matrix."""
    before, after, k, d = _parts(at, state), _parts(at, other), at[_K], at[_D]
    move_weights(state, other, k, out)
    place = k
    for component in range(k):
        root, slot = math.sqrt(state[component]), min(component, len(before.matrices) - 1)
        whitener, old, new = before.whiteners[slot], before.matrices[slot], after.matrices[slot]
        for column in range(d):
            shift[column] = after.means[component, column] - before.means[component, column]
        for row in range(d):
            out[place + row] = root * whitened(whitener, shift, row)
        place += d
        for row in range(d):
            if len(whitener) == 1:
                out[place] = (
                    root * (new[0, row] - old[0, row]) * whitener[0, row] * whitener[0, row]
                )
                place += 1
            else:
                for column in range(row + 1):
                    shift[column] = 0.0
                for inner in range(row + 1):
                    entry = whitener[row, inner]
                    for column in range(row + 1):
                        shift[column] += entry * (new[inner, column] - old[inner, column])
                for column in range(row + 1):
                    out[place] = root * dot(shift, whitener[column], column + 1)
                    place += 1
            out[place - 1] *= 0.5**0.5  # on the diagonal


@helper
def _narrowness(at: Integers, numbers: Floats, state: Floats) -> float:
    d, most = at[_D], 0.0
    for whitener in _parts(at, state).whiteners:
        for column in range(d):
            most = max(most, numbers[d + column] * precision(whitener, column))
    return most
