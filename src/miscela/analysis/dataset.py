"""A table whose columns have their jobs, as rows to fit and as batches to describe."""

import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np

from miscela.analysis.matrices import MatrixTable
from miscela.analysis.options import Options
from miscela.analysis.typos import Fence
from miscela.arrays import Floats, Integers, Mask
from miscela.data.categories import Names, numbers_among
from miscela.data.columns import NUMBERS, Coding, Columns
from miscela.data.matrices import Annotated
from miscela.data.memory import MemoryRows
from miscela.data.pieces import Piece, Vocabulary
from miscela.data.rows import Rows
from miscela.data.source import library_of
from miscela.data.spark import SparkRows, SparkTable
from miscela.data.streams import Stream, StreamRows
from miscela.errors import InputError
from miscela.models.model import FittedModel
from miscela.tables import HeldTable, ReadOptions, Table, TableStream, read_table
from miscela.tables.reading import PartitionedTable


def open_table(
    source: Any, options: Options, stream: bool, model: FittedModel | None = None
) -> TableStream:
    """With the words that stood for a gap in the table that a model was fitted to."""
    reading = ReadOptions(**{x.name: getattr(options, x.name) for x in fields(ReadOptions)})
    known = {text for _, own in (model._schema.missing if model else ()) for text in own}
    reading.missing += tuple(text for text in sorted(known) if not numbers_among([text]))
    if library_of(source) == "pyspark":
        return SparkTable(source, reading)
    if options.verb == "cluster" and (matrix := Annotated.of(source)):
        return MatrixTable(matrix, options.columns, reading)
    if not stream:
        return HeldTable(read_table(source, reading), reading)
    if hasattr(source, "map_partitions"):
        return PartitionedTable(source, reading)
    if not isinstance(source, str | os.PathLike):
        raise InputError("Only a file, a folder or a Dask frame can be streamed. Give its path.")
    return TableStream(source, reading)


def strays(table: Table, fence: Fence) -> Mask:
    values = table.numbers([fence.column], limits=True)[:, 0]
    is_exact: Mask = table.sides(fence.column) == 0
    return ((values < fence.low) | (values > fence.high)) & is_exact


class Batch(NamedTuple):
    """Consecutive input rows, few enough to hold a membership for each group."""

    table: Table
    rows: range
    """Their positions among all the input rows."""
    values: Floats
    """(n, d) the model's columns, with categories as their codes."""
    weights: Floats
    labels: Integers | None
    held: Mask


@dataclass(frozen=True, eq=False)
class Dataset(Stream):
    """A stream in which rows that are fenced off or held out have no weight."""

    categorical: Coding = NUMBERS
    numbered: bool = False
    """Whether the column of classes holds the groups' own numbers, rather than names."""
    on_cluster: bool = False
    fences: tuple[Fence, ...] = ()
    held: Mask | None = None
    """The rows that are kept from the fit, to test it."""
    weight_unit: float = 1.0
    """What the table's weights are divided by."""
    size_of_sample: float | None = None
    """With sampling weights, the independent rows that the weighted ones are worth."""
    numbers: MemoryRows | None = None
    """What `rows` gives, if it is at hand."""

    def take(self, rows: Integers) -> "Dataset":
        """Some rows of a table that is held in memory."""
        file = cast(HeldTable, self.file).take(rows)
        return replace(self, file=file, numbers=self.numbers and self.numbers.subset(rows))

    def piece(self, table: Table) -> Piece:
        piece = super().piece(table)
        if self.weight_unit != 1:
            piece = piece._replace(weights=piece.weights / self.weight_unit)
        if self.numbered:
            piece = piece._replace(labels=piece.classes.fill_null(-1).to_numpy(), classes=None)
        for fence in self.fences:
            piece = _without(piece, strays(table, fence))
        return piece

    def pieces(self) -> Generator[Piece, None, None]:
        stop = 0
        for piece in super().pieces():
            start, stop = stop, stop + len(piece.table)
            yield piece if self.held is None else _without(piece, self.held[start:stop])

    def rows(self) -> Rows:
        """What is fitted."""
        if self.numbers:
            return self.numbers
        if isinstance(file := self.file, SparkTable):
            names, pieces = file._stored(self.wanted), partial(file.with_rows, self.pieces)
            example = self.piece(file.head)
            return SparkRows(file.spark, names, pieces, example, None, self.categorical)
        if self.on_cluster:
            from miscela.data.dask.scheduler import read_on_workers

            return read_on_workers(self, coding=self.categorical)
        if not isinstance(file, HeldTable):
            return StreamRows(self, coding=self.categorical)
        piece = next(self.pieces())._replace(first_row=0)
        numbers = Columns(self.names, (None,) * len(self.names))
        is_plain = not (self.categorical or piece.censored)
        vocabulary = piece.survey(numbers if is_plain else None, self.categorical)
        rows = _coded(piece, vocabulary)
        rows.classes = vocabulary.classes
        return rows

    def batches(
        self, columns: Columns, classes: Names | None, size: int, whole: bool = False
    ) -> Iterator[Batch]:
        """Every input row, in order. `whole` tables have the columns that are not fitted too."""
        vocabulary = Vocabulary(replace(columns, names=self.names, named=True), classes)
        stop = self.file.first_row
        for read in self.file.batches(() if whole else self.wanted):
            read.check(self.wanted)
            for table in read.slices(size):
                piece, count = self.piece(table), table.frame.height
                start, stop = stop, stop + count
                values, labels = _coded(piece, vocabulary).map(attrgetter("rows", "labels"))
                weights = np.ones(count) if piece.weights is None else piece.weights.astype(float)
                held = np.zeros(count, bool) if self.held is None else self.held[start:stop]
                yield Batch(table, range(start, stop), values, weights, labels, held)


def _without(piece: Piece, rows: Mask) -> Piece:
    return piece._replace(weights=~rows if piece.weights is None else ~rows * piece.weights)


def _coded(piece: Piece, vocabulary: Vocabulary) -> MemoryRows:
    """As one matrix, where a frame would be converted column by column in every pass."""
    if vocabulary.columns.has_categories or not all(x.is_numeric() for x in piece.table.dtypes):
        return piece.rows(vocabulary, None).converted()
    matrix = piece.table.to_numpy(order="c", writable=True).astype(np.float64, copy=False)
    return piece._replace(table=matrix).rows(vocabulary, None)
