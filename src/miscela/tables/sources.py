"""Files, folders and Delta tables as successive pieces of one table."""

import copy
import math
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.machine import check_room, claim_polars
from miscela.tables.codebook import CodebookEntry
from miscela.tables.delimited import TextFile
from miscela.tables.delta import Snapshot, delta_errors
from miscela.tables.folders import (
    FOREIGN,
    LABELLED,
    STANDARD_INPUT,
    WORKBOOK,
    ends_in,
    is_parquet,
    list_parts,
    stamps_of,
)
from miscela.tables.frames import any_zone, stored_index, to_polars, with_known_zones
from miscela.tables.layout import cut_table
from miscela.tables.options import ReadOptions
from miscela.tables.table import RawRows, Span, check_width, distinct_names, first_line, listing

BATCH_CELLS = 2_000_000
SHARE_CELLS = 8_000_000


class InputFiles:
    """A file, a folder or a pattern of files, a Delta table, or "-" for standard input."""

    _rows: range | None = None
    """Of a share: which of its file's rows it has, unless it has them all."""
    _columns: Sequence[str] = ()
    """Of a share: those that every part must have."""
    _is_local = True
    """False for a share, which another machine may read."""

    def __init__(self, path: AnyPath, options: ReadOptions) -> None:
        found = list_parts(path := os.fspath(path))
        self.name = str(STANDARD_INPUT) if path == "-" else path
        self.options = options
        self.parts, self._keys = found.parts, found.keys()
        self._stamps = stamps_of(self.parts, is_local=True)
        self._unread = listing(sorted(file.name for file in found.others), 3)
        self._delta = Snapshot.latest(found.parts[0]) if found.is_delta else None
        #: The columns by which the table is partitioned, unless its files hold them too.
        self.keys = {*(self._delta.partition_columns if self._delta else ())}
        self.text_files: dict[Path, TextFile] = {}
        self.index: set[str] = set()
        self.codebook: dict[str, CodebookEntry] = {}
        self._labelled: dict[Path, RawRows] = {}

    @property
    def can_stream(self) -> bool:
        return bool(self._delta) or all(
            part.is_file() and not ends_in(part, (*WORKBOOK, *LABELLED, ".npy"))
            for part in self.parts
        )

    def check_unchanged(self) -> None:
        """A Delta table always passes, since one version of it is read."""
        for part, *_ in sorted(
            self._stamps ^ stamps_of(list_parts(self.name).parts, self._is_local)
        ):
            raise InputError(
                f"{part} changed while it was being read, so the passes would not agree. "
                "Wait until it is complete, or work on a copy."
            )

    def pieces(
        self, notes: list[str], columns: Sequence[str] = (), in_batches: bool = True
    ) -> Iterator[RawRows]:
        """The rows in order, with all their columns or only those named."""
        claim_polars()
        expected, held = self._columns, 0.0
        if len(self.parts) > 1:
            notes.append(f"Read {len(self.parts):,} files, in the order of their names.")
        if self._unread:
            notes.append(f"Did not read the folder's other files: {self._unread}.")
        if self._delta:
            notes.append(f"Read version {self._delta.version:,} of the Delta Lake table.")
        for at, part in enumerate(self.parts):
            with self._reading(part):
                for found, (cells, span) in self._read(part, notes, columns, in_batches):
                    keys = [name for name in self._keys.columns if name not in found]
                    self.keys.update(keys)
                    expected = expected or found + keys
                    _check_columns(part, found + keys, expected)
                    if not in_batches:  # Its values will take about as much as its cells.
                        held += max(16 * math.prod(cells.shape), cells.estimated_size())
                        text = self.text_files.get(part) if len(self.parts) == 1 else None
                        check_room(self.name, held / (text.share_read if text else 1))
                    filled = [self._keys[name].new_from_index(at, cells.height) for name in keys]
                    yield RawRows(cells.hstack(filled)[columns or expected], span)

    def shares(self, columns: list[str]) -> Iterator[Self]:
        """Rows that can be read alone: some of a Parquet or Delta table, or a whole text file."""
        for at, part in enumerate(self.parts):
            cuts: Sequence[range | None] = [None]
            with self._reading(part):
                if (scan := self._scan(part)) is not None:
                    cuts = _cut(_all_rows(scan), SHARE_CELLS, len(columns))
            for cut in cuts:
                share = copy.copy(self)
                share.name, share.parts = str(part.absolute()), [part.absolute()]
                share.text_files, share._is_local = {}, False
                share._stamps = stamps_of(share.parts, is_local=False)
                share._keys, share._rows, share._columns = self._keys.slice(at, 1), cut, columns
                yield share

    def _scan(self, part: Path) -> pl.LazyFrame | None:
        """If Polars reads the part by itself."""
        if self._delta:
            return self._delta.scan()
        return _scan_parquet(part) if is_parquet(part) else None

    @contextmanager
    def _reading(self, part: Path) -> Iterator[None]:
        try:
            with delta_errors(part) if self._delta else nullcontext():
                yield
        except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
            reason = getattr(error, "strerror", None) or first_line(error)
            raise InputError(f"Cannot read {part}: {reason}.") from error

    def _read(
        self, part: Path, notes: list[str], columns: Sequence[str], in_batches: bool
    ) -> Iterator[tuple[list[str], RawRows]]:
        """Each piece of a part, after the names of all the columns that the part has."""
        if (scan := self._scan(part)) is None:
            yield from ((piece.cells.columns, piece) for piece in self._parse(part, notes))
            return
        if not self._delta:
            self.index |= stored_index(pl.read_parquet_metadata(part.absolute()).get("pandas"))
        with any_zone():
            given = scan.collect_schema().names()
        check_width(name := str(part), len(given))
        found = distinct_names(given)
        scan = scan.rename({old: new for old, new in zip(given, found, strict=True) if old != new})
        within = self._rows or _all_rows(scan)
        wanted = [*{*found}.intersection(columns)]
        scan, width = scan.select(wanted or pl.all()), len(wanted or found)
        # Slices, because collect_batches reads ahead of a slow consumer and its memory grows.
        for rows in _cut(within, BATCH_CELLS if in_batches else sys.maxsize, width):
            check_room(name, 16 * len(rows) * width)
            with any_zone():
                cells = with_known_zones(scan.slice(rows.start, len(rows)).collect())
            yield found, RawRows(cells, Span(name, "row", range(rows.start + 1, rows.stop + 1)))

    def _parse(self, part: Path, notes: list[str]) -> Iterable[RawRows]:
        """The pieces of a part that Polars does not read by itself."""
        name, options = str(part), self.options
        if ends_in(part, FOREIGN):
            raise InputError(
                f"{name}: {part.suffix} files cannot be read. "
                "Save the table as CSV, Excel or Parquet."
            )
        if ends_in(part, (".npy",)):
            return [array_piece(_load_array(part), name)]
        if ends_in(part, LABELLED):
            from miscela.tables.labelled import read_labelled

            if part not in self._labelled:  # All at once, since their labels may differ.
                paths = [each for each in self.parts if ends_in(each, LABELLED)]
                self._labelled, self.codebook = read_labelled(paths, options, notes)
            return [self._labelled.pop(part)]
        if ends_in(part, WORKBOOK):
            from miscela.tables.workbook import read_sheet

            return read_sheet(part, options, notes)
        if part not in self.text_files:
            self.text_files[part] = TextFile(part, options)
        notes.append(self.text_files[part].description)
        return cut_table(self.text_files[part].grids(), options, notes)


def _scan_parquet(part: Path) -> pl.LazyFrame:
    """Polars would read Spark's INT96 timestamps in nanoseconds, which end in the year 2262."""
    scan = partial(pl.scan_parquet, part.absolute(), glob=False)
    with any_zone(), suppress(pl.exceptions.SchemaError):  # Only INT96 can be read in another unit.
        schema = (plain := scan()).collect_schema()
        if (coarse := {name: _in_microseconds(kind) for name, kind in schema.items()}) != schema:
            scan(schema=coarse).head(1).collect()
            return scan(schema=coarse)
    return plain


def _in_microseconds(kind: Any) -> Any:
    if isinstance(kind, pl.List):
        return pl.List(_in_microseconds(kind.inner))
    if isinstance(kind, pl.Struct):
        return pl.Struct({name: _in_microseconds(inner) for name, inner in kind})
    return pl.Datetime("us") if kind == pl.Datetime("ns") else kind


def array_piece(cells: pl.DataFrame, name: str) -> RawRows:
    """Rows in memory are counted from 0, as their owner would index them."""
    return RawRows(cells, Span(name, "row", range(cells.height)))


def _check_columns(part: Path, found: list[str], expected: Sequence[str]) -> None:
    odd = {"lacks": {*expected} - {*found}, "adds": {*found} - {*expected}}
    if differences := [f"{verb} {listing(sorted(names))}" for verb, names in odd.items() if names]:
        raise InputError(
            f"{part} has other columns than the files before it: it {' and '.join(differences)}. "
            "Move it out of the folder, or give it the same columns."
        )


def _all_rows(scan: pl.LazyFrame) -> range:
    with any_zone():
        return range(scan.select(pl.len()).collect().item())


def _cut(rows: range, n_cells: int, width: int) -> list[range]:
    step = max(n_cells // max(width, 8), 100)
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def _load_array(path: Path) -> pl.DataFrame:
    try:
        array = np.load(path, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{path} is not a whole .npy file of numbers. Save it again.") from error
    return to_polars(array)
