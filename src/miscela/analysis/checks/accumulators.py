"""What a reader is told about the rows, each thing added up batch by batch.

Those of the parts of a table add up with `+`, which may change the first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np

from miscela import censoring
from miscela.analysis.conditions import place
from miscela.analysis.dataset import strays
from miscela.analysis.predictions import Predictions
from miscela.analysis.typos import Fence
from miscela.arrays import Floats, Mask
from miscela.data.merging import positions_of
from miscela.report.findings import Flagged, Overlap, Row, Typo

_MOST_ROWS_SHOWN = 10
_HANDFUL = 5
_CONFUSED = 0.1  # of a pair's rows: two equal bell curves 2.6 standard deviations apart
_BLENDED = 0.02  # of a group's rows: what one four standard deviations from another loses
_SWAMPED = 0.4  # of the smaller group's rows, lost to the larger


class Accumulator:
    _additive: ClassVar[tuple[str, ...]] = ()
    """The attributes that simply add up: numbers, arrays, lists, and dicts of those."""

    def __add__(self, other: Self) -> Self:
        for name in self._additive:
            setattr(self, name, _sum(getattr(self, name), getattr(other, name)))
        return self


def _sum(first: Any, second: Any) -> Any:
    if not isinstance(first, dict):
        return first + second
    return first | {key: first[key] + own if key in first else own for key, own in second.items()}


class Cells(Accumulator):
    """The number of rows, and of each column's cells that are missing or censored."""

    _additive = "n_rows", "n_empty", "n_missing", "n_censored", "n_above"

    def __init__(self, n_columns: int) -> None:
        self.n_rows = self.n_empty = 0
        self.n_missing, self.n_censored, self.n_above = np.zeros((3, n_columns), int)

    def add(self, predictions: Predictions) -> None:
        values = predictions.batch.values
        self.n_rows += len(values)
        if (is_missing := np.isnan(values)).any():
            self.n_empty += int(is_missing.all(1).sum())
            self.n_missing += is_missing.sum(0)
        if censoring.has_censored(values):
            self.n_censored += (is_censored := censoring.is_censored(values)).sum(0)
            self.n_above += (is_censored & censoring.is_above(values)).sum(0)


class Seen(Accumulator):
    """For each group, how many of its rows have each column, and how many lack it."""

    _additive = "_rows", "_gaps"

    def __init__(self, n_groups: int, n_columns: int) -> None:
        self._rows, self._gaps = np.zeros((n_groups, 1)), np.zeros((n_groups, n_columns))

    def add(self, predictions: Predictions) -> None:
        is_gap, k = np.isnan(predictions.batch.values), len(self._rows)
        counts = np.sign(predictions.batch.weights) * predictions.is_scored
        self._rows[:, 0] += predictions.by_group(counts)[:k]
        for at in np.flatnonzero(is_gap.any(0)):
            self._gaps[:, at] += predictions.by_group(counts * is_gap[:, at])[:k]

    def unseen(self) -> Mask:
        """(k, d) where a group has rows, but no value."""
        return np.asarray((self._gaps == self._rows) & (self._rows > 0))


class Lowest:
    """The rows whose `membership` or `typicality` is below a threshold."""

    def __init__(self, measure: str, threshold: float) -> None:
        self._measure, self.found = attrgetter(measure), Flagged(0, threshold)

    def add(self, predictions: Predictions) -> None:
        values, threshold = self._measure(predictions), self.found.threshold
        # A row with nothing observed is uncertain for a reason that is told on its own.
        below = np.flatnonzero((values < threshold) & predictions.is_scored)
        worst = below[np.argsort(values[below], kind="stable")[:_MOST_ROWS_SHOWN]]
        self._include(Flagged(len(below), threshold, [*map(predictions.row, worst)]))

    def __add__(self, other: Self) -> Self:
        self._include(other.found)
        return self

    def _include(self, more: Flagged) -> None:
        count, threshold, rows = self.found
        rows = sorted([*rows, *more.rows], key=self._measure)
        self.found = Flagged(count + more.n_rows, threshold, rows[:_MOST_ROWS_SHOWN])


@dataclass
class Typos(Accumulator):
    _additive = ("found",)

    fences: tuple[Fence, ...]
    left_out: tuple[Fence, ...]
    """Those beyond which a row was kept from the fit."""
    found: list[Typo] = field(default_factory=list)

    def add(self, predictions: Predictions) -> None:
        table = predictions.batch.table
        for fence in self.fences:
            column, low, high = fence
            for row in np.flatnonzero(strays(table, fence))[:_MOST_ROWS_SHOWN].tolist():
                cell = place(table, row), column, float(table.frame[row, column])
                self.found.append(Typo(*cell, low, high, fence in self.left_out))


class Exemplars:
    """Where some rows of the fitted sample are among the input rows."""

    def __init__(self, groups: Sequence[Floats]) -> None:
        self._wanted = np.array([row for rows in groups for row in rows])
        self._found: dict[int, tuple[int, Row]] = {}

    def add(self, predictions: Predictions) -> None:
        if len(self._found) == len(self._wanted):
            return
        batch = predictions.batch
        fitted = np.flatnonzero(batch.weights > 0).tolist()
        for at, own in enumerate(positions_of(self._wanted, batch.values[fitted])):
            if own >= 0 and at not in self._found:
                self._found[at] = batch.rows[fitted[own]], predictions.row(fitted[own])

    def __add__(self, other: Self) -> Self:
        self._found = other._found | self._found
        return self

    def result(self) -> list[tuple[int, Row]]:
        return [self._found[at] for at in sorted(self._found)]


class Sizes(Accumulator):
    """The groups that are given only a handful of rows, and where those are."""

    _additive = "_weights", "_places"

    def __init__(self, n_groups: int) -> None:
        self._weights = np.zeros(n_groups)
        self._places: dict[int, list[str]] = {group: [] for group in range(n_groups)}

    def add(self, predictions: Predictions) -> None:
        batch = predictions.batch
        is_fitted = (batch.weights > 0) & ~batch.held & ~predictions.is_blank
        self._weights += predictions.by_group(np.maximum(batch.weights, 1) * is_fitted)[:-1]
        for group in np.flatnonzero(self._weights <= _HANDFUL).tolist():
            rows = np.flatnonzero(is_fitted & (predictions.groups == group)).tolist()
            self._places[group] += [place(batch.table, row) for row in rows]

    def warnings(self) -> Iterator[str]:
        """Small groups among large ones, which are often slips."""
        limit = min(_HANDFUL, self._weights.mean() / 10)
        for group in np.flatnonzero((self._weights > 0) & (self._weights <= limit))[:_HANDFUL]:
            yield f"Group {group} is only {'; '.join(self._places[group])}. Check for slips there."


class Overlaps(Accumulator):
    """What each group loses to another: the memberships of rows that are given elsewhere."""

    _additive = "_lost", "_total"

    def __init__(self, weights: Floats) -> None:
        self._shares = weights
        self._lost = np.zeros((len(weights), len(weights)))
        self._total = 0.0

    def add(self, predictions: Predictions) -> None:
        weights = predictions.unit_weights * ~predictions.batch.held * predictions.is_scored
        self._total += weights.sum()
        for lost, memberships in zip(self._lost, predictions.memberships.T, strict=False):
            lost += predictions.by_group(weights * memberships)[:-1]

    @property
    def blends(self) -> bool:
        lost = self._lost.sum(1) - self._lost.diagonal()
        return bool(len(lost) > 2 and np.mean(lost > _BLENDED * self._shares * self._total) > 0.5)

    def result(self) -> list[Overlap]:
        sizes = np.maximum(self._shares * self._total, 1e-300)
        confusion = (self._lost + self._lost.T) / np.add.outer(sizes, sizes)
        is_swamped = self._lost > _SWAMPED * sizes[:, None]
        pairs = np.argwhere(np.triu((confusion > _CONFUSED) | is_swamped | is_swamped.T, 1))
        found = [Overlap(a, b, float(confusion[a, b])) for a, b in pairs.tolist()]
        return sorted(found, key=lambda overlap: -overlap.confusion)
