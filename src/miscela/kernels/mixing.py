"""What every kernel takes and gives."""

import math
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.errors import InputError


def read_only(array: Array) -> Array:
    """A view, since Numba would compile again for each mix of writable and read-only arrays."""
    view = array.view()
    view.setflags(False)
    return view


_NO_WEIGHTS, _NO_LABELS = read_only(np.empty(0)), read_only(np.empty(0, np.int64))


class Block(NamedTuple):
    """Some consecutive rows, with what is known about each."""

    rows: Array
    """(n, d), C-ordered, float32 or float64. NaN is a missing value."""
    weights: Array | None = None
    """(n,) float64 frequencies."""
    labels: Array | None = None
    """(n,) int64: the known component of a row, or -1."""
    has_missing: bool = False
    """False promises that `rows` holds no NaN."""


def fixed(block: Block) -> tuple[Array, Floats, Integers]:
    """As kernels take them: the rows, and their weights and labels or else empty arrays."""
    rows, weights, labels, _ = block
    return (
        read_only(rows),
        _NO_WEIGHTS if weights is None else read_only(weights),
        _NO_LABELS if labels is None else read_only(labels),
    )


class Mixing(NamedTuple):
    """How components share the rows."""

    log_weights: Floats
    """(k,), and -inf for a component of weight zero."""
    log_noise: float = -math.inf
    """Log of the noise component's weight times its density."""
    hard: bool = False
    """Give each row wholly to its likeliest component."""
    log_ranges: Floats | None = None
    """(d,) log sides of the box over which the noise is uniform; needed only if rows have gaps.

    Each missing cell adds its column's entry to `log_noise`, which gives the marginal density.
    """

    def ranges_for_missing(self) -> Floats:
        if self.log_ranges is None:
            raise InputError("A noise component needs each column's range if values are missing.")
        return self.log_ranges


class Totals(NamedTuple):
    """What any mixture adds up in a pass. On a device, they stay there until its end."""

    log_likelihood: float
    """Weighted. A labelled or hard-assigned row counts its own component only."""
    counts: Floats
    """(k,) weighted memberships."""
    noise_count: float


class Assignment(NamedTuple):
    """What a mixture says of each row."""

    groups: Array
    """(n,) int64: the likeliest component, or -1 for noise."""
    log_density: Array
    """(n,) float64."""
    certainty: Array
    """(n,) float64: the membership of the likeliest component."""
    memberships: Array | None
    """(n, k), with a last column for noise if there is any. Only on request."""
