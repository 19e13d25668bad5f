"""A few values so far from the rest of their column that they are probably slips.

Left in, one such value takes a group for itself or stretches another. They are found from each
column's extremes, which add across blocks, so a stream or a cluster gives the same answer.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.data.rows import Rows
from miscela.kernels.mixing import Block

_MOST_TYPOS = 5  # on each side; more could be a group
_ROWS_FOR_EACH = 30
_FEWEST_ROWS = 15
_TAIL = 20  # values that show how quickly the column thins out
_KEPT = _MOST_TYPOS + _TAIL + 1
_TAIL_GAPS = 8.0  # an exponential tail leaves such a gap once in e⁸ times


class Fence(NamedTuple):
    """The range of a column's ordinary values, where it has others."""

    column: str
    low: float
    high: float


@dataclass(frozen=True)
class _Extremes:
    least: Floats
    """(2, d, n) rising: each column's least values, and those of its negative. NaN comes last."""

    @staticmethod
    def of(row_weight: float, block: Block) -> "_Extremes":
        columns = np.ascontiguousarray(block.rows.T)
        sides = np.stack([columns, -columns])
        count = min(_KEPT, len(block.rows))
        if block.weights is None:
            return _Extremes(np.sort(np.partition(sides, count - 1)[..., :count]))
        at = np.argpartition(sides, count - 1)[..., :count]
        repeats = np.maximum(np.rint(block.weights[at] / row_weight), 1)
        is_copy = np.arange(_KEPT) < repeats[..., None]
        copies = np.where(is_copy, np.take_along_axis(sides, at, 2)[..., None], np.nan)
        return _Extremes(np.sort(copies.reshape(*sides.shape[:2], -1))[..., :_KEPT])

    def __add__(self, other: "_Extremes") -> "_Extremes":
        return _Extremes(np.sort(np.concatenate([self.least, other.least], 2))[..., :_KEPT])


def find_fences(data: Rows) -> tuple[Fence, ...]:
    row_weight = min(data.mean_weight, 1.0)
    lows, negated = data.sum(partial(_Extremes.of, row_weight)).least
    counts = data.total_weight / row_weight * (1 - data.census.n_missing / data.census.n_used)
    fences = []
    for at, name in enumerate(data.columns.names):
        low, high = (side[~np.isnan(side)] for side in (lows[at], -negated[at]))
        if data.columns.categories[at] is not None or len(low) < _FEWEST_ROWS:
            continue
        most = int(np.clip(counts[at] // _ROWS_FOR_EACH, 1, _MOST_TYPOS))
        tail = int(np.clip(counts[at] // 5, 5, min(_TAIL, len(low) - most - 1)))
        with np.errstate(over="ignore", invalid="ignore"):
            below = _count_strays(-low, -high[most], most, tail)
            above = _count_strays(high, low[most], most, tail)
        if below or above:
            fences.append(Fence(name, float(low[below]), float(high[above])))
    return tuple(fences)


def _count_strays(falling: Floats, floor: float, most: int, tail: int) -> int:
    """How many of the greatest values lie beyond a gap wider than the bulk, from `floor` up."""
    ceiling = falling[most]
    for count in range(most, 0, -1):
        stray, edge = falling[count - 1], falling[count]
        thinning = falling[count : count + tail].mean() - falling[count + tail]
        if (
            stray - edge > ceiling - floor > 0
            and stray - edge > _TAIL_GAPS * thinning
            and _is_far_in_ratio(stray, edge, floor, ceiling)
        ):
            return count
    return 0


def _is_far_in_ratio(stray: float, edge: float, floor: float, ceiling: float) -> bool:
    """Incomes and populations have giants, which are ordinary on a log scale."""
    if floor < 0:
        return True
    shift = 0.0 if floor > 0 else ceiling / 20
    return (stray + shift) / (edge + shift) > math.sqrt((ceiling + shift) / (floor + shift))
