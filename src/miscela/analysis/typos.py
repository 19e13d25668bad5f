"""A few values so far from the rest of their column that they are probably slips.

Left in, one such value takes a group for itself or stretches another. They are found from each
column's extremes, which add across blocks, so a stream or a cluster gives the same answer.
"""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from miscela import censoring
from miscela.arrays import Floats
from miscela.data.rows import Rows
from miscela.kernels.mixing import Block

_MOST_TYPOS = 5  # on each side; more could be a group
_ROWS_FOR_EACH = 30
_MOST_IN_ALL = 0.05
_FEWEST_ROWS = 15
_SPARSE, _BURST = 0.25, 10  # a share of zeros among counts, and a count
_TYPICAL_ROWS = 2_000
_TAIL = 20  # values that show how quickly the column thins out
_KEPT = _MOST_TYPOS + _TAIL + 1
_FALSE_ALARMS = 0.02  # for a whole table, if all its columns have tails like a power law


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
        columns = np.ascontiguousarray(censoring.at_limits(block.rows).T)
        sides = np.stack([columns, -columns])
        count = min(_KEPT, len(block.rows))
        if block.weights is None:
            sides.partition(count - 1)
            return _Extremes(np.sort(sides[..., :count]))
        at = np.argpartition(sides, count - 1)[..., :count]
        repeats = np.maximum(np.rint(block.weights[at] / row_weight), 1)
        is_copy = np.arange(_KEPT) < repeats[..., None]
        copies = np.where(is_copy, np.take_along_axis(sides, at, 2)[..., None], np.nan)
        return _Extremes(np.sort(copies.reshape(*sides.shape[:2], -1))[..., :_KEPT])

    def __add__(self, other: "_Extremes") -> "_Extremes":
        return _Extremes(np.sort(np.concatenate([self.least, other.least], 2))[..., :_KEPT])


def find_fences(data: Rows, is_counted: bool = True) -> tuple[Fence, ...]:
    """A weight stands for so many rows only if `is_counted`."""
    row_weight = data.row_weight if is_counted else math.inf
    n_used = data.census.n_used
    lows, negated = data.sum(partial(_Extremes.of, row_weight)).least
    counts = max(data.total_weight / row_weight, n_used) * (1 - data.census.n_missing / n_used)
    # Every further column is another chance of a false alarm.
    surprise = math.log(len(data.columns) / _FALSE_ALARMS)
    sample = cache(
        lambda: censoring.at_limits(data.sample(_TYPICAL_ROWS, np.random.default_rng(0)).rows)
    )
    fences, n_strays = [], 0
    for at, name in enumerate(data.columns.names):
        low, high = (side[~np.isnan(side)] for side in (lows[at], -negated[at]))
        if data.columns.categories[at] is not None or len(low) < _FEWEST_ROWS:
            continue
        below = _count_strays(-low, -high, counts[at], surprise)
        above = _count_strays(high, low, counts[at], surprise)
        if above and low[below] >= 0 and not _is_far_in_ratio(high, above, sample()[:, at]):
            above = 0
        if below or above:
            fences.append(Fence(name, float(low[below]), float(high[above])))
            n_strays += below + above
    # More than a few are no slips, but the nature of the data.
    return tuple(fences) if n_strays <= max(_MOST_IN_ALL * counts.max(), 3) else ()


def _count_strays(falling: Floats, rising: Floats, n_rows: float, surprise: float) -> int:
    """How many of a column's greatest values lie beyond a gap that is wider than all the rest."""
    most = int(min(max(n_rows // _ROWS_FOR_EACH, 1), _MOST_TYPOS))
    last = min(most + int(min(max(n_rows // 20, 3), _TAIL)), len(falling) - 1)
    floor, ceiling = rising[most], falling[most]
    centre = (rising[last] + falling[last]) / 2
    tails = np.array([falling[: last + 1] - centre, centre - rising[: last + 1]])
    for count in range(most, 0, -1):
        stray, edge = falling[count - 1], falling[count]
        if stray - edge > ceiling - floor > 0 and _breaks_with_tails(tails, count, surprise):
            return count
    return 0


def _breaks_with_tails(tails: Floats, count: int, surprise: float) -> bool:
    """Whether `count` of the first tail are too far out even for a power law (Hill, 1975)."""
    if tails.min() <= 0:
        return False
    logs = np.log(tails / tails[0, -1])
    edge = logs[0, count]
    index = np.minimum(logs, edge).sum() / max(np.sum((logs > 0) & (logs <= edge)), 1)
    # A power law makes a step of t times its index once in eᵗ times.
    return bool(logs[0, count - 1] - edge > surprise * index)


def _is_far_in_ratio(falling: Floats, count: int, sample: Floats) -> bool:
    """Incomes and populations have giants, which are ordinary on a log scale."""
    stray, edge, positive = falling[count - 1], falling[count], sample[sample > 0]
    if (sample == 0).mean() > _SPARSE and not (falling % 1).any():
        edge += _BURST  # A rare word that occurs at all can occur many times.
    return bool(len(positive) and stray / edge > edge / np.median(positive))
