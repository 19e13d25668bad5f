"""One batch of a file or one partition of a cluster's table, on its way to becoming rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from miscela.data.blocks import per_row
from miscela.data.categories import Names, sort_categories
from miscela.data.columns import NUMBERS, Coding, Columns, censored_refusal
from miscela.data.frames import Codes, Column, Frame
from miscela.data.memory import MemoryRows, in_memory


@dataclass(frozen=True)
class Vocabulary:
    """What the codes stand for. Those of the pieces add up to that of the whole."""

    columns: Columns
    classes: Names | None = None
    """The names of the labels 0, 1, ..., where a column holds them."""

    def __add__(self, other: "Vocabulary") -> "Vocabulary":
        first, second = self.columns, other.columns
        merged = [*map(_union, first.categories, second.categories)]
        for at, order in first.orders:
            merged[at] = sort_categories(merged[at] or (), order)
        columns = replace(
            second if second.censored else first,
            categories=tuple(merged),
            censored=first.censored | second.censored,
        )
        return Vocabulary(columns, _union(self.classes, other.classes))

    def is_open(self, fitted: Columns | None) -> bool:
        """Whether other pieces could add to it. A fitted model's columns are settled."""
        may_grow = fitted is None and bool(self.columns.has_categories or self.columns.censored)
        return may_grow or self.classes is not None


class Piece(NamedTuple):
    """Some consecutive rows as they were read."""

    table: Any
    weights: Any = None
    labels: Any = None
    first_row: int | None = None
    classes: Any = None
    """In place of `labels`: a vector of names, with a gap or -1 where the class is unknown."""
    censored: Mapping[int, str] = {}
    """For each column of `table` that holds censored cells, where a user finds the first."""

    def survey(self, columns: Columns | None, coding: Coding) -> Vocabulary:
        """The categories and classes that occur here. A fitted model's `columns` stand."""
        weights, _ = per_row(self.weights, None, len(self.table))
        if columns is None:
            columns = Frame.of(self.table).describe(coding, weights)
            columns = replace(columns, censored=columns.censored.union(self.censored))
            if self.censored and coding.censored is not None:
                columns = columns.with_censored()
        if self.classes is None:
            return Vocabulary(columns)
        names = Column.of(self.classes).categories(weights)
        return Vocabulary(columns, tuple(name for name in names if name != "-1"))

    def rows(self, vocabulary: Vocabulary, n_jobs: int | None) -> MemoryRows:
        if self.censored and not vocabulary.columns.takes_censored:
            raise censored_refusal(next(iter(self.censored.values())))
        labels = self.labels
        if vocabulary.classes is not None:
            codes = Codes(Column.of(self.classes), vocabulary.classes)[:]
            labels = np.nan_to_num(codes, nan=-1).astype(np.int64)
        return in_memory(
            self.table, self.weights, labels, vocabulary.columns, NUMBERS, n_jobs, self.first_row
        )


def _union(first: Names | None, second: Names | None) -> Names | None:
    return first if second is None else sort_categories([*(first or ()), *second])
