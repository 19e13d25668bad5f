"""A table from any source, whole or in batches."""

import copy
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.tables.frames import to_polars
from miscela.tables.options import ReadOptions
from miscela.tables.sources import InputFiles, Share, array_piece, list_parts, stamp_of
from miscela.tables.table import RawRows, Table
from miscela.tables.values import Spelling, find_spellings, read_values


def read_table(source: Any, options: ReadOptions | None = None) -> Table:
    """Read a path, "-" for standard input, a pandas, Polars or Arrow table, or an array."""
    if isinstance(source, Table):
        return source
    options = options or ReadOptions()
    notes: list[str] = []
    if isinstance(source, str | os.PathLike):
        files = InputFiles(os.fspath(source), options)
        pieces = list(files.pieces(notes, in_batches=False))
        name, is_comma_separated = files.name, files.is_comma_separated
    else:
        name, is_comma_separated = "the data", False
        pieces = [array_piece(to_polars(source), name)]
    cells = _join(name, pieces)
    spellings = find_spellings(cells, options, is_comma_separated, notes)
    return _typed(name, cells, pieces, spellings, options, notes)


class TableStream:
    """CSV or Parquet, in a file or a folder, read again for each pass in bounded memory.

    `head` is the first batch. It settles which columns are numbers, and how they are spelled.
    """

    def __init__(self, path: AnyPath, options: ReadOptions | None = None) -> None:
        self._options = options or ReadOptions()
        self._source = InputFiles(os.fspath(path), self._options)
        self.name = self._source.name
        if not self._source.can_stream:
            raise InputError(
                f"{self.name} cannot be streamed: only CSV and Parquet files, and folders of them, "
                "can be read again in pieces. Leave out --stream, or save it as Parquet."
            )
        self._stamps = self._read_stamps()
        notes: list[str] = []
        pieces = []
        for piece in self._source.pieces(notes):
            pieces.append(piece)
            # A folder may start with a part that is too small to judge the columns by.
            if sum(each.cells.height * each.cells.width for each in pieces) >= 100_000:
                break
        cells = _join(self.name, pieces)
        spellings = find_spellings(cells, self._options, self._source.is_comma_separated, notes)
        self.head = _typed(self.name, cells, pieces, spellings, self._options, notes)
        numeric = [name for name, dtype in self.head.frame.schema.items() if dtype.is_numeric()]
        self._spellings = dict.fromkeys(numeric, Spelling()) | spellings
        #: How the source was read. A full pass adds what only the end shows, such as a footer.
        self.notes = self.head.notes

    def batches(self, columns: Sequence[str] | None = None, check: bool = True) -> Iterator[Table]:
        """One pass, in file order. Named columns come alone; with `check`, a bad cell raises."""
        names = None if columns is None else list(dict.fromkeys(self.head.find(columns)))
        notes = list(self.notes)
        self._check_unchanged()
        try:
            for piece in self._source.pieces(notes, names):
                batch = _typed(self.name, piece.cells, [piece], self._spellings, self._options, [])
                if check:
                    batch.check(names or ())
                yield batch
        except InputError:
            self._check_unchanged()  # A file that is being rewritten looks damaged.
            raise
        self._check_unchanged()
        self.notes = tuple(dict.fromkeys(notes))

    def with_text(self, columns: Collection[str]) -> "TableStream":
        """A copy that takes the text in these columns as it is, however much looks like numbers."""
        names = [name for name in columns if self.head.cells[name].dtype == pl.String]
        if not names:
            return self
        text, _ = read_values(self.head.cells[names], {}, self._options)
        faults = {name: fault for name, fault in self.head.faults.items() if name not in names}
        other = copy.copy(self)
        other.head = replace(self.head, frame=self.head.frame.with_columns(text), faults=faults)
        other._spellings = {name: s for name, s in self._spellings.items() if name not in names}
        return other

    def shares(self) -> list[Share]:
        """The table in pieces that other processes can read, each on its own."""
        self._check_unchanged()
        return list(self._source.shares(self.head.frame.columns))

    def read_share(self, share: Share, columns: Sequence[str]) -> Table:
        if stamp_of(share.part) != share.stamp:
            raise _changed(str(share.part))
        names = list(dict.fromkeys(columns))
        pieces = list(self._source.pieces([], names, in_batches=False, share=share))
        cells = (
            _join(self.name, pieces)
            if any(p.cells.height for p in pieces)
            else self.head.cells[names].clear()
        )
        return _typed(self.name, cells, pieces, self._spellings, self._options, [])

    def without_rows(self) -> "TableStream":
        """A copy that is small enough to send to another process, to read shares there."""
        light = copy.copy(self)
        light.head = Table(self.name, self.head.frame.clear(), self.head.cells.clear(), ())
        light._source, light._stamps = copy.copy(self._source), {}
        light._source.forget_parts()
        return light

    def _read_stamps(self) -> dict[str, tuple[int, int, int]]:
        parts, _ = list_parts(self.name)
        statuses = {str(part): part.stat() for part in parts}
        return {name: (s.st_ino, s.st_size, s.st_mtime_ns) for name, s in statuses.items()}

    def _check_unchanged(self) -> None:
        if changed := self._stamps.items() ^ self._read_stamps().items():
            raise _changed(min(changed)[0])


class HeldTable(TableStream):
    """A table in memory, for code that takes a stream. Its `head` is all of it."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.name, self.head, self.notes = table.name, table, table.notes
        self._options, self._spellings = options, {}

    def batches(self, columns: Sequence[str] | None = None, check: bool = True) -> Iterator[Table]:
        yield self.head


def can_stream(path: AnyPath) -> bool:
    return InputFiles(os.fspath(path), ReadOptions()).can_stream


def _changed(name: str) -> InputError:
    return InputError(
        f"{name} changed while it was being read, so the passes would not agree. "
        "Wait until it is complete, or work on a copy."
    )


def _join(name: str, pieces: list[RawRows]) -> pl.DataFrame:
    if not pieces or pieces[0].cells.is_empty():
        raise InputError(f"There are no rows of data in {name}.")
    try:
        return pl.concat([piece.cells for piece in pieces], how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"The files of {name} differ in a column's type: {reason}.") from error


def _typed(
    name: str,
    cells: pl.DataFrame,
    pieces: list[RawRows],
    spellings: Mapping[str, Spelling],
    options: ReadOptions,
    notes: list[str],
) -> Table:
    frame, faults = read_values(cells, spellings, options)
    spans = tuple(piece.span for piece in pieces)
    return Table(name, frame, cells, spans, tuple(dict.fromkeys(notes)), faults)
