"""Files and folders as successive pieces of one table."""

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
from miscela.tables.delimited import TextFile
from miscela.tables.frames import to_polars
from miscela.tables.layout import cut_table
from miscela.tables.options import ReadOptions
from miscela.tables.table import RawRows, Span, distinct_names, excerpt, listing

BATCH_CELLS = 2_000_000
SHARE_CELLS = 8_000_000

_PARQUET = (".parquet", ".pq", ".parq")
_WORKBOOK = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TEXT = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_FOREIGN = (
    *(".json", ".jsonl", ".xml", ".html", ".pdf", ".docx", ".png", ".jpg", ".numbers"),
    *(".zip", ".bz2", ".xz", ".zst", ".npz", ".pkl", ".feather", ".arrow", ".h5", ".mat"),
    *(".sav", ".dta", ".rds", ".rdata", ".sas7bdat", ".db", ".sqlite"),
)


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
        self._text_files: dict[Path | None, TextFile] = {}

    @property
    def can_stream(self) -> bool:
        return all(
            part and part.is_file() and not _is(part, (*_WORKBOOK, ".npy")) for part in self.parts
        )

    @property
    def is_comma_separated(self) -> bool:
        return any(file.dialect.separator == "," for file in self._text_files.values())

    def pieces(
        self,
        notes: list[str],
        columns: list[str] | None = None,
        in_batches: bool = True,
        share: Share | None = None,
    ) -> Iterator[RawRows]:
        """The rows in order, or one share of them, with all their columns or only those named."""
        expected = share.columns if share else []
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
                    yield RawRows(piece.cells[columns or expected], piece.span)

    def forget_parts(self) -> None:
        self.parts, self._text_files = [], {}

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
            yield from _read_parquet(part, columns, in_batches, rows)
            return
        if part and _is(part, (".npy",)):
            pieces = iter([array_piece(_load_array(part), name)])
        elif part and _is(part, _WORKBOOK):
            from miscela.tables.workbook import read_sheet

            grid = read_sheet(part, name, self.options.sheet, notes)
            pieces = cut_table([grid], self.options, notes)
        else:
            if part not in self._text_files:
                self._text_files[part] = TextFile(part, name, self.options)
            notes.append(self._text_files[part].description)
            pieces = cut_table(self._text_files[part].grids(), self.options, notes)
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
    return _is(path, (*_TEXT, *_PARQUET, *_WORKBOOK, ".npy"))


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
    files = [
        file
        for file in path.rglob("*")
        if file.is_file() and not any(step[0] in "._" for step in file.relative_to(path).parts)
    ]
    parts = [file for file in files if _is(file, _PARQUET)]
    parts = parts or [file for file in files if _is(file, _TEXT)]
    if not parts:
        raise InputError(f"The folder {name} holds no Parquet or CSV files.")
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
    given = scan.collect_schema().names()
    found = distinct_names(given)
    scan = scan.rename({old: new for old, new in zip(given, found, strict=True) if old != new})
    within = within or range(_count_parquet_rows(path))
    wanted = [*{*found}.intersection(columns or ())]
    scan = scan.select(wanted) if wanted else scan
    # Slices, because collect_batches reads ahead of a slow consumer and its memory grows.
    step = max(BATCH_CELLS // max(len(wanted or found), 8), 100) if in_batches else len(within) + 1
    for start in within[::step]:
        cells = scan.slice(start, min(step, within.stop - start)).collect()
        rows = range(start + 1, start + 1 + cells.height)
        yield found, RawRows(cells, Span(str(path), "row", rows))


def _count_parquet_rows(path: Path) -> int:
    return int(pl.scan_parquet(path.absolute(), glob=False).select(pl.len()).collect().item())


def _load_array(path: Path) -> pl.DataFrame:
    try:
        array = np.load(path, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{path} is not a whole .npy file of numbers. Save it again.") from error
    return to_polars(array)
