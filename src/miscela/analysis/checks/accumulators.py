"""What a reader is told about the rows, each thing added up batch by batch."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from miscela.analysis.conditions import place
from miscela.analysis.dataset import strays
from miscela.analysis.predictions import Predictions
from miscela.analysis.typos import Fence
from miscela.arrays import Floats, Integers
from miscela.report.findings import Flagged, Overlap, Row, Typo

_MOST_ROWS_SHOWN = 10
_HANDFUL = 5
_CONFUSED = 0.1  # of a pair's rows: two equal bell curves 2.6 standard deviations apart
_BLENDED = 0.02  # of a group's rows: what one four standard deviations from another loses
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
        # A row with nothing observed is uncertain for a reason that is told on its own.
        below = below[predictions.is_scored[below]]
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


class Exemplars:
    """Where some rows of the fitted sample are among the input rows."""

    def __init__(self, groups: Sequence[Floats]) -> None:
        self._wanted = [row for rows in groups for row in rows]
        self._found: dict[int, tuple[int, Row]] = {}
        self._n_seen = 0

    def add(self, predictions: Predictions) -> None:
        values, is_free = predictions.batch.values, predictions.batch.weights > 0
        for at, wanted in enumerate(self._wanted):
            if at not in self._found:
                column = np.isnan(wanted).argmin()
                near = np.flatnonzero(is_free & (values[:, column] == wanted[column]))
                same = (values[near] == wanted) | (np.isnan(values[near]) & np.isnan(wanted))
                for row in near[same.all(1)][:1].tolist():
                    self._found[at], is_free[row] = (
                        (self._n_seen + row, _describe(predictions, row)),
                        False,
                    )
        self._n_seen += len(values)

    def result(self) -> list[tuple[int, Row]]:
        return [self._found[at] for at in sorted(self._found)]


class Sizes:
    """The groups that are given only a handful of rows, and where those are."""

    def __init__(self, n_groups: int) -> None:
        self._weights = np.zeros(n_groups)
        self._places: list[list[str]] = [[] for _ in range(n_groups)]

    def add(self, predictions: Predictions) -> None:
        batch, k = predictions.batch, len(self._weights)
        groups = np.where(
            (batch.weights > 0) & ~batch.held & ~predictions.is_blank,
            predictions.groups % (k + 1),
            k,
        )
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
        weights = predictions.unit_weights * ~batch.held * predictions.is_scored
        self._total += weights.sum()
        for lost, memberships in zip(self._lost, predictions.memberships.T, strict=False):
            lost += np.bincount(predictions.groups % (k + 1), weights * memberships, k + 1)[:k]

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
