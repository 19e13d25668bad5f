"""Files, folders and Delta tables as successive pieces of one table."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from miscela.errors import InputError
from miscela.machine import check_room, claim_polars
from miscela.tables.codebook import CodebookEntry
from miscela.tables.delimited import TextFile
from miscela.tables.delta import Snapshot, delta_errors
from miscela.tables.folders import LABELLED, PARQUET, WORKBOOK, ends_in, list_parts
from miscela.tables.frames import any_zone, stored_index, to_polars, with_known_zones
from miscela.tables.layout import cut_table
from miscela.tables.options import ReadOptions
from miscela.tables.table import RawRows, Span, check_width, distinct_names, listing

BATCH_CELLS = 2_000_000
SHARE_CELLS = 8_000_000


@dataclass(frozen=True)
class Share:
    """Rows that can be read alone: some of a Parquet or Delta table, or a whole text file."""

    part: Path
    rows: range | None
    columns: list[str]
    """Those that every part must have."""
    stamp: tuple[int, int]
    """The file's size and time of change, which are the same from every machine."""
    keys: pl.DataFrame
    """One row: the values that the names of its folders give."""


class InputFiles:
    """A file, a folder or a pattern of files, a Delta table, or "-" for standard input."""

    def __init__(self, path: str, options: ReadOptions) -> None:
        self.name = "standard input" if path == "-" else path
        self.options = options
        found = None if path == "-" else list_parts(path)
        self.parts: list[Path | None] = [*found.parts] if found else [None]
        self._keys, others = (found.keys(), found.others) if found else (pl.DataFrame(), set())
        self._delta = Snapshot.latest(found.parts[0]) if found and found.parts[0].is_dir() else None
        #: The columns by which the table is partitioned, unless its files hold them too.
        self.keys = {*(self._delta.partition_columns if self._delta else ())}
        self._unread = listing(sorted(file.name for file in others), 3) if others else None
        self.text_files: dict[Path | None, TextFile] = {}
        self.index: set[str] = set()
        self.codebook: dict[str, CodebookEntry] = {}

    @property
    def can_stream(self) -> bool:
        return bool(self._delta) or all(
            part and part.is_file() and not ends_in(part, (*WORKBOOK, *LABELLED, ".npy"))
            for part in self.parts
        )

    def pieces(
        self,
        notes: list[str],
        columns: list[str] | None = None,
        in_batches: bool = True,
        share: Share | None = None,
    ) -> Iterator[RawRows]:
        """The rows in order, or one share of them, with all their columns or only those named."""
        claim_polars()
        expected, held = share.columns if share else [], 0.0
        if len(self.parts) > 1:
            notes.append(f"Read {len(self.parts):,} files, in the order of their names.")
        if self._unread:
            notes.append(f"Did not read the folder's other files: {self._unread}.")
        if self._delta:
            notes.append(f"Read version {self._delta.version:,} of the Delta Lake table.")
        for at, part in enumerate([share.part] if share else self.parts):
            name, keys = str(part or self.name), share.keys if share else self._keys.slice(at, 1)
            with self._reading(part):
                rows = share.rows if share else None
                for found, piece in self._read(part, name, notes, columns, in_batches, rows):
                    added = [key for key in keys if key.name not in found]
                    self.keys.update(key.name for key in added)
                    found = [*found, *(key.name for key in added)]
                    expected = expected or found
                    _check_columns(name, found, expected)
                    if not in_batches:  # Its values will take about as much as its cells.
                        held += max(16 * math.prod(piece.cells.shape), piece.cells.estimated_size())
                        text = self.text_files.get(part) if len(self.parts) == 1 else None
                        check_room(self.name, held / (text.share_read if text else 1))
                    filled = (key.new_from_index(0, piece.cells.height) for key in added)
                    yield RawRows(piece.cells.hstack([*filled])[columns or expected], piece.span)

    def forget_parts(self) -> None:
        self.parts, self.text_files, self._keys = [], {}, pl.DataFrame()

    def shares(self, columns: list[str]) -> Iterator[Share]:
        step = max(SHARE_CELLS // max(len(columns), 8), 100)
        for at, part in enumerate(filter(None, self.parts)):
            cuts: list[range | None] = [None]
            with self._reading(part):
                if (scan := self._scan(part)) is not None:
                    rows = range(_count_rows(scan))
                    cuts = [rows[start : start + step] for start in rows[::step]]
            stamp, keys = stamp_of(part), self._keys.slice(at, 1)
            yield from (Share(part.absolute(), cut, columns, stamp, keys) for cut in cuts)

    def _scan(self, part: Path) -> pl.LazyFrame | None:
        """If Polars reads the part by itself."""
        if self._delta:
            return self._delta.scan()
        return pl.scan_parquet(part.absolute(), glob=False) if ends_in(part, PARQUET) else None

    @contextmanager
    def _reading(self, part: Path | None) -> Iterator[None]:
        of_log = delta_errors(part) if part and self._delta else nullcontext()
        with _file_errors(str(part or self.name)), of_log:
            yield

    def _read(
        self,
        part: Path | None,
        name: str,
        notes: list[str],
        columns: list[str] | None,
        in_batches: bool,
        rows: range | None,
    ) -> Iterator[tuple[list[str], RawRows]]:
        """Each piece of a part, after the names of all the columns that the part has."""
        if part and (scan := self._scan(part)) is not None:
            if not self._delta:
                self.index |= stored_index(pl.read_parquet_metadata(part.absolute()).get("pandas"))
            yield from _read_scan(scan, part, columns, in_batches, rows)
            return
        if part and ends_in(part, (".npy",)):
            pieces = iter([array_piece(_load_array(part), name)])
        elif part and ends_in(part, LABELLED):
            from miscela.tables.labelled import read_labelled

            piece, self.codebook = read_labelled(part, name, self.options, notes)
            pieces = iter([piece])
        elif part and ends_in(part, WORKBOOK):
            from miscela.tables.workbook import read_sheet, with_times

            grid = read_sheet(part, name, self.options.sheet, notes)
            cut = cut_table([grid] if len(grid) else [], self.options, notes)
            pieces = (RawRows(with_times(cells), span) for cells, span in cut)
        else:
            if part not in self.text_files:
                self.text_files[part] = TextFile(part, name, self.options)
            notes.append(self.text_files[part].description)
            pieces = cut_table(self.text_files[part].grids(), self.options, notes)
        yield from ((piece.cells.columns, piece) for piece in pieces)


@contextmanager
def _file_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {name}: {reason}.") from error


def stamp_of(part: Path) -> tuple[int, int]:
    """A Delta table's never changes, since one version of it is read."""
    with _file_errors(str(part)):
        status = part.stat()
    return (0, 0) if part.is_dir() else (status.st_size, status.st_mtime_ns)


def array_piece(cells: pl.DataFrame, name: str) -> RawRows:
    """Rows in memory are counted from 0, as their owner would index them."""
    return RawRows(cells, Span(name, "row", range(cells.height)))


def _check_columns(name: str, found: list[str], expected: list[str]) -> None:
    lacking, extra = sorted({*expected} - {*found}), sorted({*found} - {*expected})
    differences = [
        f"{verb} {listing(names)}" for verb, names in (("lacks", lacking), ("adds", extra)) if names
    ]
    if differences:
        raise InputError(
            f"{name} has other columns than the files before it: it {' and '.join(differences)}. "
            "Move it out of the folder, or give it the same columns."
        )


def _read_scan(
    scan: pl.LazyFrame,
    path: Path,
    columns: list[str] | None,
    in_batches: bool,
    within: range | None,
) -> Iterator[tuple[list[str], RawRows]]:
    with any_zone():
        given = scan.collect_schema().names()
    check_width(str(path), len(given))
    found = distinct_names(given)
    scan = scan.rename({old: new for old, new in zip(given, found, strict=True) if old != new})
    within = within or range(_count_rows(scan))
    wanted = [*{*found}.intersection(columns or ())]
    scan = scan.select(wanted) if wanted else scan
    # Slices, because collect_batches reads ahead of a slow consumer and its memory grows.
    step = max(BATCH_CELLS // max(len(wanted or found), 8), 100) if in_batches else len(within) + 1
    for start in within[::step]:
        length = min(step, within.stop - start)
        check_room(str(path), 16 * length * len(wanted or found))
        with any_zone():
            cells = with_known_zones(scan.slice(start, length).collect())
        rows = range(start + 1, start + 1 + cells.height)
        yield found, RawRows(cells, Span(str(path), "row", rows))


def _count_rows(scan: pl.LazyFrame) -> int:
    with any_zone():
        return int(scan.select(pl.len()).collect().item())


def _load_array(path: Path) -> pl.DataFrame:
    try:
        array = np.load(path, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{path} is not a whole .npy file of numbers. Save it again.") from error
    return to_polars(array)
