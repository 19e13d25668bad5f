"""From weighted, repeated, rounded and gappy rows to an even sample of distinct points."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.clustering.axes import relevance
from miscela.clustering.blocks import by_blocks
from miscela.clustering.partitions import squared_distances
from miscela.clustering.space import partial_distances, standard_scores

# Columns with fewer steps than this are coarse enough for many rows to be truly alike.
_COARSE = 200
# With fewer different rows, their counts may share a factor by design.
_FEWEST_FOR_FACTOR = 20
# More rounded columns than this have so many cells that the cells hardly show.
_FEW_ROUNDED = 4
# One row counts for at most this part of the others: a twentieth.
_HEAVIEST = 20
_DONORS, _FILLINGS, _MOST_LEVELS = 5, 6, 30


class _Keyed(NamedTuple):
    rows: Floats
    weights: Floats
    #: Equal rows have equal keys.
    keys: Floats


@dataclass(frozen=True, eq=False)
class Lowest:
    """The distinct rows with the lowest keys, or keys over weights. A `sum` can gather them."""

    parts: tuple[_Keyed, ...]
    size: int
    by_weight: bool

    @staticmethod
    def of(rows: Floats, weights: Floats, keys: Floats, size: int, by_weight: bool) -> "Lowest":
        return Lowest((), size, by_weight) + Lowest((_Keyed(rows, weights, keys),), size, by_weight)

    def __add__(self, other: "Lowest") -> "Lowest":
        both = replace(self, parts=self.parts + other.parts)
        # To sort after every block would cost as much as the whole size each time.
        is_full = sum(len(part.keys) for part in both.parts) > 1.5 * self.size
        return replace(self, parts=(both.settled(),)) if is_full else both

    def settled(self) -> _Keyed:
        """From the lowest, with the weights of equal rows added up."""
        rows, weights, keys = map(np.concatenate, zip(*self.parts, strict=True))
        keys, first, same = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.bincount(same, weights).astype(float)
        kept = (keys / weights if self.by_weight else keys).argsort(kind="stable")[: self.size]
        return _Keyed(rows.take(first[kept], 0), weights[kept], keys[kept])


class Draw(NamedTuple):
    """A priority sample of distinct rows (Duffield, Lund and Thorup, 2007).

    A row's luck is a hash of its values, so neither the order of the rows matters, nor whether
    weights stand in the place of repeats.
    """

    rows: Floats
    weights: Floats
    #: (n + 1,) luck over weight, rising. The last is of the first row that was left out.
    priorities: Floats

    @staticmethod
    def lottery(rows: Floats, weights: Floats, size: int, seed: int) -> Lowest:
        return Lowest.of(rows, weights, luck_of(rows, seed), size + 1, by_weight=True)

    @staticmethod
    def gathered(lottery: Lowest) -> "Draw":
        rows, weights, luck = lottery.settled()
        return Draw(rows, weights, np.append(luck / weights, np.inf)).first(lottery.size - 1)

    def first(self, size: int) -> "Draw":
        return Draw(self.rows[:size], self.weights[:size], self.priorities[: size + 1])

    @property
    def worth(self) -> Floats:
        """(n,) the weight of the whole table that each row stands for."""
        return np.asarray(np.maximum(self.weights, 1 / self.priorities[-1]))

    @property
    def n_rows(self) -> int:
        """About how many distinct rows the whole table has."""
        return round(float((self.worth / self.weights).sum()))


def luck_of(rows: Floats, seed: int) -> Floats:
    salts: Array = (
        np.random.default_rng(seed).integers(2**64, size=rows.shape[1], dtype=np.uint64) | 1
    )
    bits = (np.fmin(rows, np.inf, dtype=float) + 0.0).view(np.uint64)  # One NaN, and one zero.
    mixed: Array = (bits ^ (bits >> 32)) * salts
    mixed = (mixed ^ (mixed >> 29)) @ salts
    mixed = (mixed ^ (mixed >> 32)) * salts[0]
    return np.asarray(((mixed >> 11) + 1) * 2.0**-53)


@dataclass(frozen=True, eq=False)
class Sample:
    """Equally weighted rows in random order. A heavy row is there more than once."""

    #: (m, d) the distinct rows.
    distinct: Floats
    #: (n,) which of them each row is.
    positions: Integers
    #: Whether the values are so coarse that equal rows are different observations.
    is_coarse: bool

    @staticmethod
    def of(draw: Draw, size: int, rng: np.random.Generator) -> "Sample":
        draw = draw.first(size)
        # Sorted by value, since the hashes depend on the columns' units.
        order = np.lexsort(draw.rows.T[::-1])[rng.permutation(len(draw.rows))]
        rows, worth = draw.rows[order], draw.worth[order]
        is_coarse = not (draw.weights % 1).any() and _is_coarse(rows)
        if is_coarse:
            has_factor = len(rows) >= _FEWEST_FOR_FACTOR
            count = worth.sum() / (
                np.gcd.reduce(draw.weights.astype(np.int64)) if has_factor else 1
            )
        else:
            # Copies of a finely measured row add weight, but no more evidence. Nor may one row
            # crowd out the others, whose groups would then not show.
            worth = np.minimum(worth, np.median(worth) * max(len(rows) / _HEAVIEST, 3))
            count = min(worth.sum() / np.median(worth), 2 * len(rows))
        count = max(round(min(size, count)), 1)
        marks = (np.arange(count) + 0.5) / count * worth.sum()
        used, positions = np.unique(np.cumsum(worth).searchsorted(marks), return_inverse=True)
        return Sample(rows[used], rng.permutation(positions), is_coarse)

    @property
    def firsts(self) -> Integers:
        """(m,) where each distinct row first comes."""
        return np.unique(self.positions, return_index=True)[1]

    def spread_copies(self, points: Floats, exact: Floats, rng: np.random.Generator) -> Floats:
        """Scatter each row's copies towards its neighbours, lest they look like a group.

        `exact` holds the distinct rows' own points.
        """
        repeated = np.flatnonzero(np.bincount(self.positions) > 1)
        rank = min(1 if self.is_coarse else 5, len(exact) - 1)
        reach = np.zeros(len(exact))
        reach[repeated] = np.partition(squared_distances(exact[repeated], exact), rank)[:, rank]
        spread = np.sqrt(reach[self.positions, None] / points.shape[1]) / 2
        # The floor settles ties, which rounding errors would otherwise settle by a column's unit.
        return rng.normal(points, spread + 1e-5)


def _is_coarse(rows: Floats) -> bool:
    values = np.sort(rows, 0)
    steps = np.diff(values, axis=0)
    least = steps.min(0, where=steps > 0, initial=np.inf)
    return bool((np.fmax.reduce(values) - values[0] <= _COARSE * least).all())


def tie_widths(columns: Floats) -> Floats:
    """For each value that its column holds more than once, the interval that it stands for.

    That is the step to the next value, and wider for a heap that stands above its neighbours.
    """
    return by_blocks(_widths_along_rows, columns.T).T


def _widths_along_rows(series: Floats) -> Floats:
    (d, n), values = series.shape, np.sort(np.ascontiguousarray(series))
    gaps = np.diff(values, prepend=-np.inf).ravel()
    starts = np.flatnonzero(gaps > 0)
    if len(starts) == n * d:
        return np.zeros((d, n))
    counts, below = np.diff(starts, append=n * d), gaps[starts]
    above = np.roll(below, -1)
    beside = np.maximum(
        np.roll(counts, 1) * (below < np.inf), np.roll(counts, -1) * (above < np.inf)
    )
    widths = np.minimum(below, above) * np.maximum(counts / np.maximum(beside, 1), 1)
    widths = np.where((counts > 1) & (counts < n), widths, 0)
    np.put_along_axis(values, series.argsort(1), np.repeat(widths, counts).reshape(d, n), 1)
    return values


def unround(columns: Floats, rng: np.random.Generator) -> Floats:
    """Spread equal values over their interval, lest each look like a group."""
    return _spread(columns, np.minimum(4 * columns.std(0), tie_widths(columns)), rng)


def blur(columns: Floats, rng: np.random.Generator) -> Floats:
    """As `unround`, but with at most half a column's deviation, which would drown sparse ones."""
    spreads = columns.std(0)
    widths = np.minimum(tie_widths(columns), np.sqrt(3) * spreads)
    n_rounded = int((widths.mean(0) > spreads / 4).sum())
    return _spread(columns, widths * min(1, _FEW_ROUNDED / max(n_rounded, 1)), rng)


def _spread(columns: Floats, widths: Floats, rng: np.random.Generator) -> Floats:
    return rng.uniform(-0.5, 0.5, columns.shape) * widths + columns


def fill_gaps(rows: Floats, categorical: list[int], rng: np.random.Generator) -> Floats:
    """Complete each row from one that is near it in the columns that it has (a hot deck).

    Filling from means or from a few typical rows would make heaps, which pass for groups.
    """
    missing = np.isnan(rows)
    partial = np.flatnonzero(missing.any(1))
    if not len(partial):
        return rows
    present = np.maximum((~missing).sum(0), 1)
    drawn = (rng.random(rows.shape) * present).astype(np.intp)
    filled = np.nan_to_num(np.where(missing, np.take_along_axis(np.sort(rows, 0), drawn, 0), rows))
    lacks = missing[partial].astype(np.float32) @ missing.T.astype(np.float32)
    for _ in range(_FILLINGS):
        scores, sources = _scores(filled, categorical)
        apart = partial_distances(np.where(missing[:, sources], np.nan, scores)[partial], scores)
        # A donor that lacks a wanted value counts as a little further.
        apart += lacks * (scores.var(0).mean() / 2)
        apart[np.arange(len(partial)), partial] = np.inf
        few = min(_DONORS, max(len(rows) - 1, 1))
        nearest = np.sort(apart.argpartition(few - 1, 1)[:, :few], 1)
        donors = nearest[np.arange(len(partial)), rng.integers(few, size=len(partial))]
        filled[partial] = np.where(missing[partial], filled[donors], filled[partial])
    return filled


def _scores(rows: Floats, categorical: list[int]) -> tuple[Floats, Integers]:
    """Standard scores, or a category's indicators, and the column that each comes from.

    A column that is unrelated to the others says little of their values, and so counts little.
    """
    parts = []
    for at, column in enumerate(rows.T):
        if at in categorical:
            codes, counts = np.unique(column, return_counts=True)
            parts.append(
                column[:, None] == codes[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
            )
        else:
            parts.append(standard_scores(column).clip(-4, 4)[:, None])
    sources = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    scores = np.hstack(parts, dtype=float)
    return scores * relevance(scores - scores.mean(0), sources) ** 2, sources
