"""What Lloyd's algorithm and the search for a better optimum work on."""

from typing import Any, NamedTuple

import numpy as np

from miscela.kernels.mixing import Block, read_only
from miscela.kernels.strips import strip_lanes
from miscela.kernels.values import FLOAT64

OVERSHOOT = 1.9
STEADY = 1e-6
"""The share of a step that the last must have gone the same way, so that it was not rounding."""
LANES = strip_lanes(FLOAT64)
SMALL_WORK, _SMALL_VALUES = 2**23, 2**20  # rows × columns × clusters, and rows × columns


class Workbench(NamedTuple):
    """Rows, and what the last pass found. All that is for each row is padded to whole strips.

    The members are arrays and flags, for which staged code sees stand-ins.
    """

    rows: Any
    columns: Any
    """(strips, d, lanes), or None if the data is large."""
    weights: Any
    is_small: Any
    """Whether Python's part in a pass would outlast the pass, so that the descent is compiled."""
    has_missing: Any
    spherical: Any
    labels: Any
    errors: Any
    """The squared distance to the nearest centre."""
    leads: Any
    """How much greater it is to the runner-up."""
    tally: Any
    """The inertia, and the passes made since the rows were laid out."""


class Pace(NamedTuple):
    most_steps: int
    tolerance: float
    """It ends when no squared step is above this share of the mean error."""
    is_fine: bool
    """Steps go to the means, and Hartigan's transfers follow where they apply. It ends only when
    no row moves. Otherwise steps overshoot."""


def is_small(block: Block, k: int) -> bool:
    return bool(block.rows.size <= _SMALL_VALUES and block.rows.size * k <= SMALL_WORK)


def lay_out(block: Block, k: int, spherical: bool = False) -> Workbench:
    rows, columns, (n, d) = block.rows, None, block.rows.shape
    length = -(-n // LANES) * LANES
    if is_small(block, k):
        rows, padded = read_only(np.ascontiguousarray(rows, np.float64)), np.empty((length, d))
        padded[:n], padded[n:] = rows, rows[0]
        columns = padded.reshape(-1, LANES, d).transpose(0, 2, 1).copy()
    cells, labels = np.zeros((3, length)), np.zeros(length, np.int64)
    cells[0, :n] = 1 if block.weights is None else block.weights
    flags = columns is not None, bool(block.has_missing), bool(spherical)
    return Workbench(rows, columns, cells[0], *flags, labels, cells[1], cells[2], np.zeros(2))
