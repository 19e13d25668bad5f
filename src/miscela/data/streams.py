"""Rows in files, read again for each pass."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

import numpy as np
import polars as pl

from miscela import censoring
from miscela.arrays import Array, Integers
from miscela.data import blocks
from miscela.data.columns import Categorical, Coding, Columns
from miscela.data.memory import MemoryRows
from miscela.data.pieces import Piece, Vocabulary
from miscela.data.rows import Census, Rows
from miscela.data.source import Source
from miscela.data.threads import count_threads
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.kernels.mixing import Block
from miscela.tables import ReadOptions, Table, TableStream
from miscela.trees import Tree, add, map_leaves

Item = TypeVar("Item")


@dataclass(frozen=True)
class Stream:
    """Some columns of a file, and those that hold its weights and its known classes."""

    file: TableStream
    names: tuple[str, ...]
    weights: str | None = None
    classes: str | None = None

    @staticmethod
    def of(
        file: TableStream,
        names: Sequence[str] | None = None,
        weights: str | None = None,
        classes: str | None = None,
    ) -> "Stream":
        """Find the columns in the file. By default all are taken that have no other job."""
        find = file.head.find
        if not isinstance(weights, str | None):
            raise InputError("A stream's `weights` is a column's name. An array is sample_weight.")
        weights, classes = (
            None if name is None else find([name])[0] for name in (weights, classes)
        )
        if names is None:
            taken = {weights, classes, *file.head.index, *file.head.keys}
            names = [name for name in file.head.frame.columns if name not in taken]
        file, found = file.with_vectors(find([names] if isinstance(names, str) else names))
        if not found or len({*found}) < len(found):
            raise InputError(f"Name at least one column of {file.name}, and each only once.")
        return Stream(file, tuple(found), weights, classes)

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

    def without_rows(self) -> "Stream":
        return replace(self, file=self.file.without_rows())

    def piece(self, table: Table) -> Piece:
        """A batch's columns by their jobs. Numbers are float64, as when a file is read whole."""
        table.check(self.wanted)
        frame = table.frame[list(self.names)].rechunk()
        narrow = [n for n, kind in frame.schema.items() if kind.is_float() and kind != pl.Float64]
        frame = frame.cast(dict.fromkeys(narrow, pl.Float64)) if narrow else frame
        sides = {name: table.sides(name) for name in self.names if name in table.censored}
        censored = {
            self.names.index(name): table.cell(int(np.argmax(own != 0)), name)
            for name, own in sides.items()
            if own.any()
        }
        if sides:
            frame = frame.with_columns(
                pl.Series(name, censoring.censored(frame[name].to_numpy(), own))
                for name, own in sides.items()
            )
        for name, order in self.file.head.orders.items():
            if name in self.names and frame[name].drop_nulls().is_in(order).all():
                frame = frame.with_columns(frame[name].cast(pl.Enum(order)))
        weights = None if self.weights is None else table.numbers([self.weights])[:, 0]
        if weights is not None and not (weights >= 0).all():
            complaint = (
                "cannot be a weight. Give a frequency, or 0 for a row that should not count."
            )
            raise table.cell_error(int(np.argmin(weights >= 0)), str(self.weights), complaint)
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
    return Stream.of(TableStream(path, ReadOptions(**options)), columns, weights)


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
        categorical: Categorical = (),
        n_jobs: int | None = None,
    ) -> None:
        if (weights is not None and source.weights) or (labels is not None and source.classes):
            raise InputError("The stream already takes its weights or labels from a column.")
        self.threads = count_threads(n_jobs)
        self._source = source = source.matching(columns)
        self._weights, self._labels = None, None
        if weights is not None or labels is not None:
            n_rows = sum(batch.frame.height for batch in source.file.batches(source.names[:1]))
            self._weights, self._labels = blocks.per_row(weights, labels, n_rows)
        head = source.piece(source.file.head)
        vocabulary = head.survey(columns, categorical)
        if vocabulary.classes is not None or (columns is None and vocabulary.is_open):
            surveys = (piece.survey(columns, categorical) for _, piece in self._pieces())
            vocabulary = reduce(operator.add, surveys)
        self._vocabulary = vocabulary
        self.columns, self.classes = vocabulary.columns, vocabulary.classes
        self._finds_censored = columns is None and Coding.of(categorical).censored is not None

    @cached_property
    def census(self) -> Census:
        """This pass also finds the columns whose first censored cell lies far down the file."""
        counts = []
        for _, piece in self._pieces():
            if piece.censored and self._finds_censored:
                self.columns = self.columns.with_censored(piece.censored)
                self._vocabulary = Vocabulary(self.columns, self.classes)
            counts.append(piece.rows(self._vocabulary, self.threads).census)
        return reduce(Census.merge, counts)

    @property
    def is_single(self) -> bool:
        return False

    def sum(self, function: Callable[[Block], Tree]) -> Tree:
        self._check_used()
        terms = (rows.sum_once(function) for _, rows in self.batches())
        return reduce(add, (term for term in terms if term is not None))

    def map(self, function: Callable[[Block], Tree]) -> Tree:
        outputs = (rows.map(function) for _, rows in self.batches())
        whole = map_leaves(partial(np.array, order="C"), next(outputs))
        for output in outputs:
            map_leaves(_extend, whole, output)
        return whole

    def take(self, indices: Integers) -> Block:
        taken, start = [], 0
        for _, rows in self.batches():
            stop = start + rows.census.n_used
            first, last = np.searchsorted(indices, [start, stop])
            taken.append(rows.take(indices[first:last] - start))
            start = stop
            if last == len(indices):
                break
        return blocks.join(taken)

    def batches(self, all_columns: bool = False) -> Iterator[tuple[Table, MemoryRows]]:
        """One pass. With `all_columns` each table is fit to be written beside its predictions."""
        for table, piece in self._pieces(all_columns):
            yield table, piece.rows(self._vocabulary, self.threads)

    def _pieces(self, all_columns: bool = False) -> Iterator[tuple[Table, Piece]]:
        start = 0
        source = self._source
        tables = source.file.batches(None if all_columns else source.wanted)
        for table, piece in _read_ahead((table, source.piece(table)) for table in tables):
            at = slice(start, start + table.frame.height)
            weights = piece.weights if self._weights is None else self._weights[at]
            labels = piece.labels if self._labels is None else self._labels[at]
            yield table, piece._replace(weights=weights, labels=labels, first_row=start)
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


def _read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    iterator: Any = iter(items)
    with closing(iterator), ThreadPoolExecutor(1, "miscela-reader") as reader:
        following = reader.submit(next, iterator, None)
        while (item := following.result()) is not None:
            following = reader.submit(next, iterator, None)
            yield item


def _extend(array: Array, more: Array) -> None:
    """Grow in place, where joining the pieces at the end would hold every value twice."""
    length = len(array)
    array.resize((length + len(more), *array.shape[1:]), refcheck=False)
    array[length:] = more
