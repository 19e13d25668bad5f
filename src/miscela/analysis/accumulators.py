"""What a reader is told about the rows, each thing added up batch by batch."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from miscela.analysis.dataset import strays
from miscela.analysis.predictions import Predictions
from miscela.analysis.typos import Fence
from miscela.arrays import Floats, Integers
from miscela.data.categories import name_of, sort_categories
from miscela.report.findings import Comparison, Flagged, Overlap, Row, Typo
from miscela.tables import Table
from miscela.tables.roles import MOST_CATEGORIES

_MOST_ROWS_SHOWN = 10
_HANDFUL = 5
_CONFUSED = 0.1  # of a pair's rows: two equal bell curves 2.6 standard deviations apart
_SWAMPED = 0.4  # of the smaller group's rows, lost to the larger


@dataclass
class MissingCounts:
    """Rows and missing cells."""

    names: tuple[str, ...]
    n_rows: int = 0
    n_empty: int = 0
    n_missing: Counter[str] = field(default_factory=Counter)

    def add(self, predictions: Predictions) -> None:
        is_missing = np.isnan(predictions.batch.values)
        self.n_rows += len(is_missing)
        if is_missing.any():
            self.n_empty += int(is_missing.all(1).sum())
            counts = zip(self.names, is_missing.sum(0).tolist(), strict=True)
            self.n_missing += Counter(dict(counts))


@dataclass
class Lowest:
    """The rows whose `certainty` or `typicality` is below a threshold."""

    measure: str
    threshold: float
    _count: int = 0
    _rows: list[tuple[float, Row]] = field(default_factory=list)

    def add(self, predictions: Predictions) -> None:
        values = getattr(predictions, self.measure)
        below = np.flatnonzero(values < self.threshold)
        # A row with nothing observed is in doubt for a reason that is told on its own.
        below = below[~np.isnan(predictions.batch.values[below]).all(1)]
        self._count += len(below)
        worst = below[np.argsort(values[below], kind="stable")[:_MOST_ROWS_SHOWN]].tolist()
        found = self._rows + [(values[row], _describe(predictions, row)) for row in worst]
        self._rows = sorted(found, key=lambda pair: pair[0])[:_MOST_ROWS_SHOWN]

    def result(self) -> Flagged:
        return Flagged(self._count, self.threshold, [row for _, row in self._rows])


@dataclass
class Typos:
    fences: tuple[Fence, ...]
    left_out: bool
    found: list[Typo] = field(default_factory=list)

    def add(self, predictions: Predictions) -> None:
        table = predictions.batch.table
        for fence in self.fences:
            for row in np.flatnonzero(strays(table, fence))[:_MOST_ROWS_SHOWN].tolist():
                value = float(table.frame[row, fence.column])
                typo = Typo(place(table, row), fence.column, value, *fence[1:], self.left_out)
                self.found.append(typo)


class Sizes:
    """The groups that are given only a handful of rows, and where those are."""

    def __init__(self, n_groups: int) -> None:
        self._weights = np.zeros(n_groups)
        self._places: list[list[str]] = [[] for _ in range(n_groups)]

    def add(self, predictions: Predictions) -> None:
        batch, k = predictions.batch, len(self._weights)
        groups = np.where((batch.weights > 0) & ~batch.held, predictions.groups % (k + 1), k)
        self._weights += np.bincount(groups, np.maximum(batch.weights, 1), k + 1)[:k]
        for group in np.flatnonzero(self._weights <= _HANDFUL).tolist():
            rows = np.flatnonzero(groups == group).tolist()
            self._places[group] += [place(batch.table, row) for row in rows]

    def warnings(self) -> Iterator[str]:
        """Small groups among large ones, which are often slips."""
        limit = min(_HANDFUL, self._weights.mean() / 10)
        for group in np.flatnonzero((self._weights > 0) & (self._weights <= limit))[:_HANDFUL]:
            yield f"Group {group} is only {'; '.join(self._places[group])}. Check for slips there."


class Overlaps:
    """What each group loses to another: the memberships of rows that are given elsewhere."""

    def __init__(self, weights: Floats) -> None:
        self._shares = weights
        self._lost = np.zeros((len(weights), len(weights)))
        self._total = 0.0

    def add(self, predictions: Predictions) -> None:
        batch, k = predictions.batch, len(self._shares)
        weights = batch.weights * ~batch.held * ~batch.is_empty
        self._total += weights.sum()
        for lost, memberships in zip(self._lost, predictions.memberships.T, strict=False):
            lost += np.bincount(predictions.groups % (k + 1), weights * memberships, k + 1)[:k]

    def result(self) -> list[Overlap]:
        sizes = np.maximum(self._shares * self._total, 1e-300)
        confusion = (self._lost + self._lost.T) / np.add.outer(sizes, sizes)
        is_swamped = self._lost > _SWAMPED * sizes[:, None]
        pairs = np.argwhere(np.triu((confusion > _CONFUSED) | is_swamped | is_swamped.T, 1))
        found = [Overlap(a, b, float(confusion[a, b])) for a, b in pairs.tolist()]
        return sorted(found, key=lambda overlap: -overlap.confusion)


class Crosstab:
    """The groups against the categories of a column that was not fitted."""

    def __init__(self, column: str, n_groups: int) -> None:
        self._column, self._n_groups = column, n_groups
        self._counts: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(n_groups))

    def add(self, predictions: Predictions) -> None:
        values, k = predictions.batch.table.frame[self._column], self._n_groups
        if len(self._counts) > MOST_CATEGORIES:
            return  # A stream has shown further down that this is no column of categories.
        for level in values.drop_nulls().unique().head(MOST_CATEGORIES + 1).to_list():
            rows = (values == level).fill_null(False).to_numpy()
            counts = np.bincount(predictions.groups[rows] % k, predictions.batch.weights[rows], k)
            self._counts[str(name_of(level))] += counts

    def result(self, row_weight: float) -> Comparison | None:
        """`row_weight` counts as one row: less than one if weights were scaled down."""
        if not 1 < len(self._counts) <= MOST_CATEGORIES:
            return None
        levels = sort_categories(self._counts)
        counts = np.column_stack([self._counts[level] for level in levels])
        return Comparison(self._column, levels, counts, adjusted_rand(counts / row_weight))


def adjusted_rand(counts: Floats) -> float:
    """Hubert and Arabie's (1985) index, from a table of two partitions."""

    def pairs(sizes: Floats) -> float:
        return float((sizes * (sizes - 1)).sum() / 2)

    first, second = pairs(counts.sum(1)), pairs(counts.sum(0))
    chance = first * second / max(pairs(counts.sum(keepdims=True)), 1)
    room = (first + second) / 2 - chance
    return (pairs(counts) - chance) / room if room > 0 else 0.0


def place(table: Table, row: int) -> str:
    """Where a row is, without the name of the file unless there are several."""
    return table.place(row).removeprefix(f"{table.name}, ")


def _describe(predictions: Predictions, row: int) -> Row:
    k, categories = len(predictions.model.means), predictions.model._schema.categories
    cells = predictions.model._as_modelled(predictions.batch.values[row, None])[0]
    values = [
        None if np.isnan(value) else value if names is None else names[int(value)]
        for value, names in zip(cells.tolist(), categories, strict=True)
    ]
    order: Integers = np.argsort(-predictions.memberships[row], kind="stable")
    return Row(
        place(predictions.batch.table, row),
        values,
        int(predictions.groups[row]),
        float(predictions.certainty[row]),
        next((-1 if group == k else group for group in order[1:].tolist()), None),
        None if predictions.typicality is None else float(predictions.typicality[row]),
    )
