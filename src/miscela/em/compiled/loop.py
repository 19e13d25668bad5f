"""`loop.fit`, with the two callbacks that the search and the finish need."""

import math
from typing import Final

import numpy as np

from miscela.arrays import Floats
from miscela.em import acceleration, stopping
from miscela.em.change import _ROUNDING
from miscela.em.compiled.acceleration import ACCELERATOR, extrapolate
from miscela.em.compiled.steps import EXPECT, MAXIMIZE, MOVEMENT, NARROWNESS, SOUND, Data, call
from miscela.em.model import _GREATEST_ERROR, _RESOLUTION
from miscela.em.result import Stop
from miscela.kernels.helpers import helper
from miscela.kernels.jit import jit
from miscela.kernels.linalg import copy, dot

STOPS = tuple(Stop)
_CONVERGED, _LIMIT, _FELL, _NOT_FINITE, _ABANDONED = range(5)
FAILED: Final = 5
TOO_NARROW: Final = 6
_RUNNING: Final = -1

LOOKAHEAD: Final = 4
"""Iterations for which a run is trusted to keep up its pace."""
WATCH_EVERY: Final = 4
"""Iterations between looks at how narrow the components are."""

_FIELDS = "gap small gain rate earlier_rate slowest_rate remaining least_gain highest n_idle"
_RULE = np.dtype([(name, np.float64) for name in _FIELDS.split()])
_RECORDS = np.dtype([("rule", _RULE), ("accelerator", ACCELERATOR)])
_FINEST, _COARSEST = _RESOLUTION[False], _GREATEST_ERROR[False]


@jit
def run(
    steps: int,
    data: Data,
    point: Floats,
    sizes: tuple[int, int, int],
    monotone: bool,
    total_weight: float,
    unit: float,
    gap: float,
    max_iter: int,
    warm_up: int,
    slow_rate: float,
    threshold: float,
    narrowest: float,
) -> tuple[Floats, int, int, int]:
    """Move `point` from the start to the end. `sizes` are of parameters, movement and history.

    A run ends early with no hope of reaching `threshold`, or with a component beyond `narrowest`.
    Returns the trace, the stop, the number of passes, and after `FAILED` the model's code.
    """
    (n_params, n_moves, depth), width = sizes, len(point)
    records = np.empty(1, _RECORDS)  # used last of all, since a record does not keep it alive
    rule, accelerator = records[0].rule, records[0].accelerator
    ahead, last_plain = np.empty(width), np.empty(width)
    history = (
        np.empty((depth, n_moves)),
        np.empty((depth, n_moves)),
        np.empty((depth, width)),
        np.empty((2, n_moves)),
        np.empty((3, width)),
        np.empty((2, depth, depth)),
    )
    trace, move = np.empty(max_iter + 1), np.empty(n_moves)
    trace[0] = call(steps, (EXPECT, data, point, point, point))
    stopping.begin(rule, gap, total_weight, unit)
    acceleration.begin(accelerator)
    accelerator.n_passes, accelerator.n_added = 1, -1
    n_iter, n_plain, is_accelerating, latest, code = 0, -1, False, -math.inf, SOUND
    stop = _RUNNING if math.isfinite(trace[0]) else _NOT_FINITE
    while stop == _RUNNING and n_iter < max_iter:
        before, after = trace[n_iter], math.nan
        is_accelerating |= n_iter >= warm_up and rule.rate > slow_rate
        code = int(call(steps, (MAXIMIZE, data, point, point, ahead)))
        if code != SOUND:
            stop = FAILED
            break
        if stopping.may_be_fixed(rule) and _is_unmoved(point, ahead, n_params):
            after, stop = before, _CONVERGED
            copy(point, ahead, width)
        elif is_accelerating:
            after = extrapolate(
                accelerator, rule, history, steps, data, total_weight, before, point, ahead
            )
            if n_plain < 0 and not math.isnan(after):
                n_plain = n_iter
                copy(point, last_plain, width)
        if math.isnan(after):
            after = call(steps, (EXPECT, data, ahead, ahead, ahead))
            accelerator.n_passes += 1
            if not math.isfinite(after):
                stop = _NOT_FINITE
            elif monotone and before - after > _COARSEST * (abs(before) + total_weight):
                stop = _FELL
            if stop != _RUNNING and n_plain >= 0:  # extrapolation led somewhere invalid
                copy(last_plain, point, width)
                stopping.begin(rule, gap, total_weight, unit)
                n_iter, n_plain, warm_up = n_plain, -1, max_iter
                stop, is_accelerating = _RUNNING, False
                continue
            gain, resolution = after - before, _FINEST * (abs(after) + total_weight)
            if stopping.is_hidden(rule, gain, resolution, monotone):
                call(steps, (MOVEMENT, data, point, ahead, move))
                gain = total_weight * dot(move, move, n_moves)
                gain = 0.0 if stopping.is_idle(rule, gain, after, resolution) else gain
            if stop == _RUNNING and stopping.has_converged(rule, gain):
                stop = _CONVERGED
        n_iter += 1
        trace[n_iter] = after
        copy(ahead, point, width)
        if stop == _RUNNING and after + LOOKAHEAD * (after - latest) < threshold:
            stop = _ABANDONED
        latest = after
        is_watched = narrowest < math.inf and n_iter % WATCH_EVERY == 0
        if is_watched and call(steps, (NARROWNESS, data, point, point, point)) > narrowest:
            stop = TOO_NARROW
    taken = np.empty(n_iter + 1)
    copy(trace, taken, n_iter + 1)
    return taken, _LIMIT if stop == _RUNNING else stop, records[0].accelerator.n_passes, code


@helper
def _is_unmoved(before: Floats, after: Floats, count: int) -> bool:
    for at in range(count):  # noqa: SIM110 (Numba has no generators in `all`)
        if not abs(after[at] - before[at]) <= _ROUNDING * abs(after[at]):
            return False
    return True
