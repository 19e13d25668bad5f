"""Files and folders as successive pieces of one table."""

import math
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from miscela.errors import InputError
from miscela.files import AnyPath, local_path
from miscela.machine import check_room, claim_polars
from miscela.tables.codebook import CodebookEntry
from miscela.tables.delimited import TextFile
from miscela.tables.frames import any_zone, stored_index, to_polars, with_known_zones
from miscela.tables.layout import cut_table
from miscela.tables.options import ReadOptions
from miscela.tables.table import RawRows, Span, check_width, distinct_names, excerpt, listing

BATCH_CELLS = 2_000_000
SHARE_CELLS = 8_000_000

_PARQUET = (".parquet", ".pq", ".parq")
_WORKBOOK = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LABELLED = (".sav", ".zsav", ".dta")
_TEXT = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_FOREIGN = (
    *(".json", ".jsonl", ".xml", ".html", ".pdf", ".docx", ".png", ".jpg", ".numbers"),
    *(".zip", ".bz2", ".xz", ".zst", ".npz", ".pkl", ".feather", ".arrow", ".h5", ".mat"),
    *(".por", ".rds", ".rdata", ".sas7bdat", ".db", ".sqlite"),
)
# Their folders keep the files of deleted and replaced rows, which only a log tells from the rest.
_LOGS = {"_delta_log": "Delta Lake", "metadata/*.metadata.json": "Iceberg", ".hoodie": "Hudi"}


@dataclass(frozen=True)
class Share:
    """Rows that can be read on their own: some of a Parquet file, or all of a text file."""

    part: Path
    rows: range | None
    columns: list[str]
    """Those that every part must have."""
    stamp: tuple[int, int]
    """The file's size and time of change, which are the same from every machine."""


class InputFiles:
    """A file, a folder of files, or "-" for standard input."""

    def __init__(self, path: str, options: ReadOptions) -> None:
        self.name = "standard input" if path == "-" else path
        self.options = options
        parts, others = ([], set()) if path == "-" else list_parts(path)
        self.parts: list[Path | None] = [None] if path == "-" else [*parts]
        self._unread = listing(sorted(file.name for file in others), 3) if others else None
        self.text_files: dict[Path | None, TextFile] = {}
        self.index: set[str] = set()
        self.codebook: dict[str, CodebookEntry] = {}

    @property
    def can_stream(self) -> bool:
        return all(
            part and part.is_file() and not _is(part, (*_WORKBOOK, *_LABELLED, ".npy"))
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
        for part in [share.part] if share else self.parts:
            name = str(part or self.name)
            with _reading(name):
                rows = share.rows if share else None
                for found, piece in self._read(part, name, notes, columns, in_batches, rows):
                    expected = expected or found
                    _check_columns(name, found, expected)
                    if not in_batches:  # Its values will take about as much as its cells.
                        held += max(16 * math.prod(piece.cells.shape), piece.cells.estimated_size())
                        text = self.text_files.get(part) if len(self.parts) == 1 else None
                        check_room(self.name, held / (text.share_read if text else 1))
                    yield RawRows(piece.cells[columns or expected], piece.span)

    def forget_parts(self) -> None:
        self.parts, self.text_files = [], {}

    def shares(self, columns: list[str]) -> Iterator[Share]:
        step = max(SHARE_CELLS // max(len(columns), 8), 100)
        for part in filter(None, self.parts):
            cuts: list[range | None] = [None]
            if _is(part, _PARQUET):
                with _reading(str(part)):
                    rows = range(_count_parquet_rows(part))
                cuts = [rows[start : start + step] for start in rows[::step]]
            yield from (Share(part.absolute(), cut, columns, stamp_of(part)) for cut in cuts)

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
        if part and _is(part, _PARQUET):
            self.index |= stored_index(pl.read_parquet_metadata(part.absolute()).get("pandas"))
            yield from _read_parquet(part, columns, in_batches, rows)
            return
        if part and _is(part, (".npy",)):
            pieces = iter([array_piece(_load_array(part), name)])
        elif part and _is(part, _LABELLED):
            from miscela.tables.labelled import read_labelled

            piece, self.codebook = read_labelled(part, name, self.options, notes)
            pieces = iter([piece])
        elif part and _is(part, _WORKBOOK):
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
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {name}: {reason}.") from error


def stamp_of(part: Path) -> tuple[int, int]:
    with _reading(str(part)):
        status = part.stat()
    return status.st_size, status.st_mtime_ns


def array_piece(cells: pl.DataFrame, name: str) -> RawRows:
    """Rows in memory are counted from 0, as their owner would index them."""
    return RawRows(cells, Span(name, "row", range(cells.height)))


def find_input(name: AnyPath) -> Path | None:
    """Where an input is, if anywhere. Path's own method raises on a long name."""
    path = local_path(name)
    return path if name and os.path.exists(path) else None  # noqa: PTH110


def is_table_name(path: Path) -> bool:
    return _is(path, (*_TEXT, *_PARQUET, *_WORKBOOK, *_LABELLED, ".npy"))


def list_parts(name: str) -> tuple[list[Path], set[Path]]:
    """The files to read, and a folder's others.

    Those of a folder are its Parquet or else its CSV files, with part-2 before part-10.
    """
    if (path := find_input(name)) is None:
        raise InputError(f"There is no file or folder {excerpt(name, 300)}.")
    if not path.is_dir():
        if _is(path, _FOREIGN):
            raise InputError(
                f"{name}: {path.suffix} files cannot be read. "
                "Save the table as CSV, Excel or Parquet."
            )
        return [path], set()
    entries = list(path.rglob("*"))
    root = path.resolve()
    while "=" in root.name or root.name == "data":  # a partition of a table
        root = root.parent
    for log, kind in _LOGS.items():
        if any(entry.match(log) for entry in entries) or any(root.glob(log)):
            raise InputError(
                f"{name} holds files of a {kind} table, deleted rows among them. Export the table "
                "as Parquet, or fit a frame of it, such as polars.read_delta or scan_iceberg gives."
            )
    files = [
        file
        for file in entries
        if file.is_file() and not any(step[0] in "._" for step in file.relative_to(path).parts)
    ]
    parts = [file for file in files if _is(file, _PARQUET)]
    parts = parts or [file for file in files if _is(file, _TEXT)]
    if not parts:
        raise InputError(f"The folder {name} holds no Parquet or CSV files.")
    for copy in {part.with_name(f"{part.name}.gz") for part in parts}.intersection(parts):
        raise InputError(
            f"{copy} would repeat the rows of {copy.stem}. Move one out of the folder."
        )
    parts.sort(key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), str(part)))
    return parts, {*files}.difference(parts)


def _is(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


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


def _read_parquet(
    path: Path, columns: list[str] | None, in_batches: bool, within: range | None
) -> Iterator[tuple[list[str], RawRows]]:
    scan = pl.scan_parquet(path.absolute(), glob=False)
    with any_zone():
        given = scan.collect_schema().names()
    check_width(str(path), len(given))
    found = distinct_names(given)
    scan = scan.rename({old: new for old, new in zip(given, found, strict=True) if old != new})
    within = within or range(_count_parquet_rows(path))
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


def _count_parquet_rows(path: Path) -> int:
    with any_zone():
        return int(pl.scan_parquet(path.absolute(), glob=False).select(pl.len()).collect().item())


def _load_array(path: Path) -> pl.DataFrame:
    try:
        array = np.load(path, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{path} is not a whole .npy file of numbers. Save it again.") from error
    return to_polars(array)
