"""From sums about the old means to scatter matrices about the new ones."""

import math

import numpy as np

from miscela.arrays import Floats
from miscela.kernels.jit import jit
from miscela.kernels.linalg import add_multiple
from miscela.kernels.stand_ins import interpreted

_NEGLIGIBLE = 1e-20  # a share of the count whose sums may have underflowed
_ROUNDING = 1e-12  # more than cancellation can take from a sum of squares

Sums = tuple[Floats, Floats, Floats, Floats, Floats, float]
"""The arguments of `estimation.update` from `means` to `ridge`, but for `second`.

That goes apart, since Numba compiles only the branches for an argument's own number of axes.
"""


@interpreted
@jit
def gather(second: Floats, sums: Sums) -> tuple[Floats, Floats, Floats]:
    """New means, floored scatter in the form of `second`, and counts that are all positive.

    An empty component keeps its mean, and has a token count whose scatter is the floor alone.
    """
    means, first, scaled_counts, counts, floor, ridge = sums
    (k, d), slots = means.shape, len(second)
    means, scatter, counts, root = means.copy(), second.copy(), counts.copy(), np.empty(d)
    least, margin = _NEGLIGIBLE * abs(counts.sum()), _ROUNDING * (floor.sum() > 0)
    for component in range(k):
        slot, scale = min(component, slots - 1), 0.0
        if counts[component] <= least or scaled_counts[component] <= 0:
            counts[component] = least
            if slots == k:
                scatter[slot].fill(0.0)
        else:
            scale = 1 / math.sqrt(scaled_counts[component])
        for row in range(d):
            root[row] = scale * first[component, row]
            means[component, row] += scale * root[row]
        for row in range(d):
            added = counts[component] * (floor[row] + ridge)
            if second.ndim == 2:
                square = scatter[slot, row]
                scatter[slot, row] = square - root[row] * root[row] + added + margin * square
            else:
                added += margin * scatter[slot, row, row] * (component < slots)
                add_multiple(root, -root[row], scatter[slot, row])
                scatter[slot, row, row] += added
    return means, scatter, counts
