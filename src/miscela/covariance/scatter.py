"""From sums about the old means to scatter matrices about the new ones."""

import numpy as np

from miscela.arrays import Floats
from miscela.kernels.jit import jit
from miscela.kernels.stand_ins import stand_in

_NEGLIGIBLE = 1e-20  # a share of the count whose sums may have underflowed
_ROUNDING = 1e-12  # more than cancellation can take from a sum of squares

Sums = tuple[Floats, Floats, Floats, Floats, Floats, float]
"""The arguments of `estimation.update` from `means` to `ridge`, but for `second`.

That goes apart, since Numba compiles only the branches for an argument's own number of axes.
"""


def _plain_gather(second: Floats, sums: Sums) -> tuple[Floats, Floats, Floats]:
    means, first, scaled_counts, counts, floor, ridge = sums
    least = _NEGLIGIBLE * abs(counts).sum()
    is_empty = (counts <= least) | (scaled_counts <= 0)
    held = np.where(is_empty, least, counts)
    shifts = first / np.where(is_empty, np.inf, scaled_counts)[:, None]
    added, margin = held[:, None] * (floor + ridge), _ROUNDING * floor.any()
    is_tied = len(second) < len(means)
    second = second if is_tied else (second.T * ~is_empty).T
    if second.ndim == 2:
        return means + shifts, second - shifts * first + added + margin * second, held
    identity = np.eye(len(floor))
    change = added[:, None] * identity - shifts[:, :, None] * first[:, None]
    scatter = second + (change.sum(0) if is_tied else change) + margin * identity * second
    return means + shifts, (scatter + scatter.mT) / 2, held


@stand_in(_plain_gather)
@jit
def gather(second: Floats, sums: Sums) -> tuple[Floats, Floats, Floats]:
    """New means, floored scatter in the form of `second`, and counts that are all positive.

    An empty component keeps its mean, and has a token count whose scatter is the floor alone.
    """
    means, first, scaled_counts, counts, floor, ridge = sums
    k, d = means.shape
    new_means, scatter, new_counts = np.empty((k, d)), np.empty(second.shape), np.empty(k)
    least = margin = 0.0
    for component in range(k):
        least += _NEGLIGIBLE * abs(counts[component])
    for column in range(d):
        if floor[column] > 0:
            margin = _ROUNDING
    tied = len(second) < k
    for component in range(k):
        empty = counts[component] <= least or scaled_counts[component] <= 0
        held = new_counts[component] = least if empty else counts[component]
        inverse = 0.0 if empty else 1 / scaled_counts[component]
        keep = 0.0 if empty and not tied else 1.0
        slot = 0 if tied else component
        for row in range(d):
            own = first[component, row]
            new_means[component, row] = means[component, row] + own * inverse
            added = held * (floor[row] + ridge)
            if second.ndim == 2:
                square = keep * second[slot, row]
                scatter[slot, row] = square - own * inverse * own + added + margin * square
            else:
                if slot == component:
                    for column in range(row + 1):
                        scatter[slot, row, column] = keep * second[slot, row, column]
                    added += margin * scatter[slot, row, row]
                for column in range(row + 1):
                    scatter[slot, row, column] -= own * inverse * first[component, column]
                    scatter[slot, column, row] = scatter[slot, row, column]
                scatter[slot, row, row] += added
    return new_means, scatter, new_counts
