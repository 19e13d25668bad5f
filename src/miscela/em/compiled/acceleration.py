"""`acceleration.Accelerator` on a record and flat states."""

import math
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.em import stopping
from miscela.em.acceleration import HALVINGS, back_off, learn
from miscela.em.compiled.secants import forecast
from miscela.em.compiled.steps import EXPECT, MAXIMIZE, MOVEMENT, SOUND, Data, call
from miscela.em.metrics import FisherMetric
from miscela.kernels.helpers import shared
from miscela.kernels.linalg import add_multiple, copy, dot

ACCELERATOR = np.dtype(
    [(name, np.float64) for name in ("horizon", "curvature", "older")]
    + [(name, np.int64) for name in ("wait", "pause", "n_added", "n_passes")]
)
History = tuple[Floats, Floats, Floats, Floats, Floats, Floats]
"""Moves, falls and changes of state; two steps; three states; and the secants' products."""

_RADIUS = FisherMetric.radius


@shared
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
    moves, falls, changes, recent, states, kept = history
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
    shares, length, reach, curvature = forecast(moves, falls, kept, own.n_added, step, own.horizon)
    if not length > 0:
        own.n_added = -1
        back_off(own)
        return math.nan
    reached, part = math.nan, min(1.0, _RADIUS / length)
    for _ in range(HALVINGS):
        copy(point, trial, width)
        for age in range(len(shares)):
            add_multiple(changes[(own.n_added - 1 - age) % depth], part * shares[age], trial)
        if call(steps, (MAXIMIZE, data, trial, trial, landing)) == SOUND:
            reached = call(steps, (EXPECT, data, landing, landing, landing))
            own.n_passes += 1
            break
        part /= 2
    has_risen = objective <= reached < math.inf
    slowest_rate = learn(own, has_risen, reach, curvature)
    if not has_risen:
        return math.nan
    stopping.extrapolated(rule, reached - objective, slowest_rate)
    copy(landing, ahead, width)
    return reached
