"""A few iterations from each of many starts, in one call."""

import math

import numpy as np

from miscela.arrays import Floats
from miscela.em.compiled.steps import EXPECT, MAXIMIZE, SOUND, START, Data, call
from miscela.kernels.indirect import window
from miscela.kernels.jit import jit
from miscela.kernels.linalg import copy


@jit
def glance(steps: int, data: Data, starts: Floats, n_iter: int, states: Floats) -> Floats:
    """Fill in a state for each of the (n, k) memberships in `starts`, and return the objectives.

    That of a start that collapses is minus infinity.
    """
    (count, width), size = states.shape, starts[0].size
    objectives, ahead = np.empty(count), np.empty(width)
    for at in range(count):
        state, objective = states[at], -math.inf
        code = call(steps, (START, data, state, window(starts, at * size, (size,)), state))
        for iteration in range(n_iter + 1):
            if code != SOUND:
                break
            objective = call(steps, (EXPECT, data, state, state, state))
            if iteration < n_iter:
                code = call(steps, (MAXIMIZE, data, state, state, ahead))
                copy(ahead, state, width)
        objectives[at] = objective if code == SOUND and math.isfinite(objective) else -math.inf
    return objectives
