"""Bisection that is exact to the last bit at any scale."""

from collections.abc import Callable

import numpy as np

from miscela.arrays import Array, Floats

_MAGNITUDE = np.iinfo(np.int64).max


def first_true(test: Callable[[Floats], Array], low: Floats, high: Floats) -> Floats:
    """For each interval, the least number above `low` that passes a test which `high` passes.

    Each step halves the count of doubles in the interval, so 64 steps always suffice.
    """
    below, above = _ordered(low.view(np.int64)), _ordered(high.view(np.int64))
    for _ in range(64):
        middle = (below >> 1) + (above >> 1) + ((below | above) & 1)
        passes = test(_ordered(middle).view(np.float64))
        below, above = np.where(passes, below, middle), np.where(passes, middle, above)
    found: Floats = _ordered(above).view(np.float64)
    return found


def _ordered(bits: Array) -> Array:
    """From the bits of doubles to integers in the same order, and back."""
    return np.where(bits < 0, bits ^ _MAGNITUDE, bits)
