"""Rows in files, read again for each pass."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from miscela import censoring
from miscela.arrays import Array, Integers
from miscela.data import blocks
from miscela.data.columns import NUMBERS, Coding, Columns
from miscela.data.memory import MemoryRows
from miscela.data.pieces import Piece, Vocabulary
from miscela.data.rows import Census, OfBlock, Rows
from miscela.data.source import Source
from miscela.data.threads import count_threads
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.kernels.mixing import Block
from miscela.tables import ReadOptions, Table, TableStream
from miscela.trees import Tree, add, map_leaves


@dataclass(frozen=True)
class Stream:
    """Some columns of a file, and those that hold its weights and its known classes."""

    file: TableStream
    names: tuple[str, ...]
    weights: str | None = None
    classes: str | None = None

    def __repr__(self) -> str:
        return f"stream({self.file.name!r}, columns={list(self.names)}, weights={self.weights!r})"

    @property
    def wanted(self) -> list[str]:
        return [*self.names, *filter(None, (self.weights, self.classes))]

    def matching(self, columns: Columns | None) -> "Stream":
        """With only a fitted model's columns, in its order."""
        if columns is None:
            return self
        positions = columns.locate(self.names, len(self.names))
        return replace(self, names=tuple(self.names[at] for at in positions))

    def pieces(self) -> Generator[Piece, None, None]:
        """One pass."""
        return (self.piece(table) for table in self.file.batches(self.wanted))

    def piece(self, table: Table) -> Piece:
        """A batch's columns by their jobs. Numbers are float64, as when a file is read whole."""
        table.check(self.wanted)
        narrow = cs.float() - cs.by_dtype(pl.Float64)
        frame = table.frame[list(self.names)].with_columns(narrow.cast(pl.Float64)).rechunk()
        censored = {}
        for at, name in enumerate(self.names):
            if name in table.censored and (sides := table.sides(name)).any():
                censored[at] = table.cell(int(np.argmax(sides != 0)), name)
                cells = censoring.censored(frame[name].to_numpy(), sides)
                frame = frame.with_columns(pl.Series(name, cells))
        for name, order in self.file.head.orders.items():
            if name in self.names and frame[name].drop_nulls().is_in(order).all():
                frame = frame.with_columns(frame[name].cast(pl.Enum(order)))
        weights = None
        if self.weights is not None:
            weights = table.numbers([self.weights])[:, 0]
            advice = "Give a frequency, or 0 for a row that should not count."
            table.refuse(self.weights, ~(weights >= 0), f"cannot be a weight. {advice}")
        classes = None if self.classes is None else table.frame[self.classes]
        return Piece(frame, weights, classes=classes, censored=censored)


def stream(
    path: AnyPath, columns: Sequence[str] | None = None, weights: str | None = None, **options: Any
) -> Stream:
    """A table that is read again for each pass, so that it need not fit in memory.

    Pass it as `X` to an estimator or a fitted model, or as `data` to `miscela.em.fit`, whose
    model then gets float64 arrays of shape (n, d) as its blocks.

    Parameters
    ----------
    path : str or path
        A CSV or Parquet file, or a folder or a pattern of them, which must not change while it is
        in use. Or a Delta table, whose version at this moment is read.
    columns : sequence of str, optional
        The columns to use, in this order. By default all but `weights`, a stored index and
        partition keys.
    weights : str, optional
        A column of frequencies.
    **options
        How to read text, as for `miscela.fit`: `separator`, `decimal`, `missing` and so on.
    """
    file = TableStream(path, ReadOptions(**options))
    head = file.head
    if not isinstance(weights, str | None):
        raise InputError("A stream's `weights` is a column's name. An array is sample_weight.")
    if weights is not None:
        [weights] = head.find([weights])
    if columns is None:
        taken = {weights, *head.index, *head.keys}
        columns = [name for name in head.frame.columns if name not in taken]
    file, names = file.with_vectors(head.find([columns] if isinstance(columns, str) else columns))
    if not names or len({*names}) < len(names):
        raise InputError(f"Name at least one column of {file.name}, and each only once.")
    return Stream(file, tuple(names), weights)


class StreamRows(Rows):
    """Holds a few batches at a time: one is read while the threads work on another.

    `weights` and `labels` are vectors in memory, for a stream that has no such column.
    """

    def __init__(
        self,
        source: Stream,
        weights: Any = None,
        labels: Any = None,
        columns: Columns | None = None,
        coding: Coding = NUMBERS,
        n_jobs: int | None = None,
    ) -> None:
        if (weights is not None and source.weights) or (labels is not None and source.classes):
            raise InputError("The stream already takes its weights or labels from a column.")
        self.threads = count_threads(n_jobs)
        self._source = source = source.matching(columns)
        self._weights = self._labels = None
        if weights is not None or labels is not None:
            n_rows = sum(batch.frame.height for batch in source.file.batches(source.names[:1]))
            self._weights, self._labels = blocks.per_row(weights, labels, n_rows)
        vocabulary = source.piece(source.file.head).survey(columns, coding)
        if vocabulary.is_open(columns):
            vocabulary = reduce(add, (piece.survey(columns, coding) for piece in self._pieces()))
        self.columns, self.classes = vocabulary.columns, vocabulary.classes
        self._finds_censored = columns is None and coding.censored is not None

    @cached_property
    def census(self) -> Census:
        return reduce(Census.merge, (rows.census for rows in self._batches()))

    @property
    def is_single(self) -> bool:
        return False

    def sum(self, function: OfBlock[Tree]) -> Tree:
        self._check_used()
        terms = (rows.sum_once(function) for rows in self._batches())
        return reduce(add, (term for term in terms if term is not None))

    def map(self, function: OfBlock[Tree]) -> Tree:
        outputs = (rows.map(function) for rows in self._batches())
        whole = map_leaves(partial(np.array, order="C"), next(outputs))
        for output in outputs:
            map_leaves(_extend, whole, output)
        return whole

    def take(self, indices: Integers) -> Block:
        taken, start = [], 0
        for rows in self._batches():
            stop = start + rows.census.n_used
            first, last = np.searchsorted(indices, [start, stop])
            taken.append(rows.take(indices[first:last] - start))
            start = stop
            if last == len(indices):
                break
        return blocks.join(taken)

    def _batches(self) -> Iterator[MemoryRows]:
        """The first pass also finds the columns whose first censored cell lies far down."""
        for piece in self._pieces():
            if piece.censored and self._finds_censored:
                self.columns = self.columns.with_censored(piece.censored)
            yield piece.rows(Vocabulary(self.columns, self.classes), self.threads)

    def _pieces(self) -> Iterator[Piece]:
        start = 0
        for piece in _read_ahead(self._source.pieces()):
            at = slice(start, start + len(piece.table))
            weights = piece.weights if self._weights is None else self._weights[at]
            labels = piece.labels if self._labels is None else self._labels[at]
            yield piece._replace(weights=weights, labels=labels, first_row=start)
            start = at.stop


class StreamArrays(Source[Array]):
    """A stream for a user's own model, whose blocks are plain arrays."""

    def __init__(self, source: Stream, n_jobs: int | None) -> None:
        if source.weights is not None:
            raise InputError(
                f"Your own model gets plain arrays. Name {source.weights!r} among the stream's "
                "columns instead of as its weights, and apply it in `expect`."
            )
        self._rows = StreamRows(source, n_jobs=n_jobs)

    def sum(self, function: Callable[[Array], Tree]) -> Tree:
        return self._rows.sum(lambda block: function(block.rows))

    @property
    def total_weight(self) -> float:
        return self._rows.total_weight


def _read_ahead(pieces: Generator[Piece, None, None]) -> Iterator[Piece]:
    with closing(pieces), ThreadPoolExecutor(1, "miscela-reader") as reader:
        following = reader.submit(next, pieces, None)
        while (piece := following.result()) is not None:
            following = reader.submit(next, pieces, None)
            yield piece


def _extend(array: Array, more: Array) -> None:
    """Grow in place, where joining the pieces at the end would hold every value twice."""
    length = len(array)
    array.resize((length + len(more), *array.shape[1:]), refcheck=False)
    array[length:] = more
