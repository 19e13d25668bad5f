"""The components' weights, with which every mixture's state begins."""

import math

import numpy as np

from miscela.arrays import Floats
from miscela.kernels.helpers import helper

_TINY = float(np.finfo(np.float64).tiny)


@helper
def log_weights(state: Floats, out: Floats) -> None:
    for component in range(len(out)):
        out[component] = math.log(state[component] + _TINY)


@helper
def update_weights(counts: Floats, out: Floats) -> bool:
    """False if a count is negative, as after a wild extrapolation."""
    total = counts.sum()
    for component in range(len(counts)):
        if counts[component] < 0:
            return False
        out[component] = counts[component] / total
    return True


@helper
def move_weights(before: Floats, after: Floats, k: int, out: Floats) -> None:
    for component in range(k):
        out[component] = 2 * (math.sqrt(after[component]) - math.sqrt(before[component]))
