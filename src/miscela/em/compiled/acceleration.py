"""`acceleration.Accelerator` as a record, a history and their functions."""

import math
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.em import acceleration as plain
from miscela.em.compiled import stopping
from miscela.em.compiled.secants import forecast
from miscela.em.compiled.steps import EXPECT, MAXIMIZE, MOVEMENT, SOUND, Data, call
from miscela.em.metrics import FisherMetric
from miscela.kernels.jit import helper
from miscela.kernels.linalg import copy, dot

ACCELERATOR = np.dtype(
    [(name, np.float64) for name in ("horizon", "curvature", "older", "oldest")]
    + [(name, np.int64) for name in ("wait", "pause", "n_added", "n_passes")]
)
History = tuple[Floats, Floats, Floats, Floats, Floats, Floats, Floats]
"""Moves, falls and changes of state; two steps; three states; and room for `forecast`."""

_RADIUS = FisherMetric.radius


@helper
def begin(own: Any) -> None:
    own.horizon, own.curvature, own.older = plain._FIRST_HORIZON, 1.0, 1.0
    own.wait, own.pause, own.n_added = 0, 1, -1


@helper
def extrapolate(
    own: Any,
    rule: Any,
    history: History,
    steps: int,
    data: Data,
    total_weight: float,
    objective: float,
    point: Floats,
    ahead: Floats,
) -> float:
    """Replace `ahead`, the plain step's parameters, by a state above `point`, if there is one.

    Returns its objective, or NaN if the plain step should be taken.
    """
    if own.wait:
        own.wait -= 1
        return math.nan
    moves, falls, changes, recent, states, squares, shares = history
    step, last_step, anchor, trial, landing = recent[0], recent[1], states[0], states[1], states[2]
    (depth, size), width = moves.shape, len(point)
    call(steps, (MOVEMENT, data, point, ahead, step))
    if own.n_added >= 0:
        if math.isnan(rule.gain) and stopping.is_small(rule, total_weight * dot(step, step, size)):
            return math.nan
        slot = own.n_added % depth
        call(steps, (MOVEMENT, data, anchor, point, moves[slot]))
        for at in range(size):
            falls[slot, at] = last_step[at] - step[at]
        for at in range(width):
            changes[slot, at] = point[at] - anchor[at]
    copy(step, last_step, size)
    copy(point, anchor, width)
    own.n_added += 1
    if not own.n_added:
        return math.nan
    length, reach, curvature = forecast(
        moves, falls, own.n_added, step, own.horizon, squares, shares
    )
    if not length > 0:
        own.n_added = -1
        _back_off(own)
        return math.nan
    own.curvature, own.older, own.oldest = curvature, own.curvature, own.older
    reached, part = math.nan, min(1.0, _RADIUS / length)
    for _ in range(len(plain._SHRINKAGES)):
        copy(point, trial, width)
        for slot in range(min(own.n_added, depth)):
            share = part * shares[slot]
            for at in range(width):
                trial[at] += share * changes[slot, at]
        if call(steps, (MAXIMIZE, data, trial, trial, landing)) == SOUND:
            reached = call(steps, (EXPECT, data, landing, landing, landing))
            own.n_passes += 1
            break
        part /= 2
    if not objective <= reached < math.inf:
        own.horizon = max(min(own.horizon, reach) / 4, plain._LEAST_HORIZON)
        _back_off(own)
        return math.nan
    own.horizon, own.pause = min(own.horizon * plain._GROWTH, plain._GREATEST_HORIZON), 1
    slack = 1 - min(min(own.curvature, own.older), min(own.oldest, 1.0))
    stopping.extrapolated(rule, slack * slack)
    copy(landing, ahead, width)
    return reached


@helper
def _back_off(own: Any) -> None:
    own.wait, own.pause = own.pause - 1, min(2 * own.pause, plain._LONGEST_PAUSE)
