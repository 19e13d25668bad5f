"""The files that a name stands for: one, those of a folder or a pattern, or a Delta table."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from miscela.errors import InputError
from miscela.files import AnyPath, local_path
from miscela.tables.table import distinct_names, excerpt

PARQUET = (".parquet", ".pq", ".parq")
WORKBOOK = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LABELLED = (".sav", ".zsav", ".dta")
_TEXT = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
FOREIGN = (
    *(".json", ".jsonl", ".xml", ".html", ".pdf", ".docx", ".png", ".jpg", ".numbers"),
    *(".zip", ".bz2", ".xz", ".zst", ".npz", ".pkl", ".feather", ".arrow", ".h5", ".mat"),
    *(".por", ".rds", ".rdata", ".sas7bdat", ".db", ".sqlite"),
)
STANDARD_INPUT = Path("standard input")
"""Stands for it among parts, and is told from a file of that name by its identity."""
_DELTA_LOG = "_delta_log"
_EXPORT = "Export the table as Parquet, or fit a Polars frame of it."
_LOCAL_ONLY = " Only local paths are read. Copy it here, or in Python give a Polars scan of it."
# Their folders keep the files of deleted and replaced rows, which only a log tells from the rest.
_LOGS = {
    _DELTA_LOG: ("Delta Lake", f"Name the table's own folder, which holds {_DELTA_LOG}."),
    "metadata/*.metadata.json": ("Iceberg", _EXPORT),
    ".hoodie": ("Hudi", _EXPORT),
}
_WILDCARD = re.compile(r"[*?[]")
_NO_KEY = ("", "__HIVE_DEFAULT_PARTITION__")


class Listing(NamedTuple):
    parts: list[Path]
    """In the order of reading."""
    others: set[Path]
    """The files beside them that are not read."""
    root: Path
    """The folders below this may be Hive partitions."""
    is_delta: bool = False
    """Whether the only part is the folder of a Delta table."""

    def keys(self) -> pl.DataFrame:
        """A row for each part, with a column for each name in folders such as year=2024."""
        found = [keys_of(part.relative_to(self.root)) for part in self.parts]
        names = dict.fromkeys(chain(*found))
        return pl.DataFrame(
            _typed(pl.Series(shown, [own.get(name) for own in found], pl.String))
            for name, shown in zip(names, distinct_names(names), strict=True)
        )


def stamps_of(parts: Iterable[Path], is_local: bool) -> set[tuple[Path, int, int, int]]:
    """Each file with its size, its time of change, and its inode if one machine does the asking."""
    statuses = ((part, part.stat()) for part in parts if part.is_file())
    return {(part, x.st_size, x.st_mtime_ns, x.st_ino * is_local) for part, x in statuses}


def keys_of(part: Path) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in part.parent.parts)
    return {
        unquote(name): None if value in _NO_KEY else unquote(value)
        for name, sign, value in pairs
        if name and sign
    }


def _typed(text: pl.Series) -> pl.Series:
    """Whole numbers, if that loses nothing in any part: 007 stays text."""
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).eq_missing(text).all() else text


def find_input(name: AnyPath) -> Path | None:
    """Where an input is, if anywhere. Path's own method raises on a long name."""
    path = local_path(name)
    return path if name and os.path.exists(path) else None  # noqa: PTH110


def find_inputs(name: AnyPath) -> list[Path]:
    """The file or folder of this name, or if there is none, those that it matches as a pattern."""
    if path := find_input(name):
        return [path]
    return [*map(Path, glob.glob(os.fspath(local_path(name)), recursive=True))] if name else []  # noqa: PTH207


def would_match(pattern: AnyPath, target: Path) -> bool:
    """Whether a file that is yet to be written would be among a pattern's."""
    path = local_path(pattern)
    if find_input(pattern) or not (_WILDCARD.search(str(path)) and fnmatch(target.name, path.name)):
        return False
    folders = glob.glob(f"{path.parent}{os.sep}", recursive=True)  # noqa: PTH207
    is_anywhere = path.parent == Path("**")  # which glob does not take to match "."
    return target.parent in {Path(each).resolve() for each in [*folders, *["."] * is_anywhere]}


def is_table_name(path: Path) -> bool:
    return ends_in(path, (*_TEXT, *PARQUET, *WORKBOOK, *LABELLED, ".npy"))


def ends_in(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


def is_parquet(path: Path) -> bool:
    """Hive and Trino give their parts no ending, and Spark may give them only a number."""
    if re.fullmatch(r"(\.c\d+)?", path.suffix) and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return file.read(4) == b"PAR1"
    return ends_in(path, PARQUET)


def entries_below(tops: Iterable[Path]) -> Iterator[Path]:
    """Links are followed, but to no folder twice and to none that holds these."""
    queue = sorted(filter(Path.is_dir, tops), key=lambda top: (top.is_symlink(), top))
    seen = {above for top in queue for above in top.resolve().parents} - {*map(Path.resolve, queue)}
    for top in queue:
        for folder, inner, names in os.walk(top):
            if (real := Path(folder).resolve()) in seen:
                inner.clear()
                continue
            seen.add(real)
            yield from (Path(folder, name) for name in inner + names)
            inner[:] = sorted(name for name in inner if name[0] not in "._")
            # Links wait, so that a folder goes by its own name, which may hold a key.
            queue += filter(Path.is_symlink, (Path(folder, name) for name in inner))


def list_parts(name: str) -> Listing:
    """Of a folder, its Parquet or else its CSV files, with part-2 before part-10."""
    if name == "-":
        return Listing([STANDARD_INPUT], set(), Path())
    if not (found := find_inputs(name)):
        how = "that matches " * bool(_WILDCARD.search(name))
        advice = _LOCAL_ONLY * ("://" in name)
        raise InputError(f"There is no file or folder {how}{excerpt(name, 300)}.{advice}")
    root = find_input(name)
    if root and (not root.is_dir() or (root / _DELTA_LOG).is_dir()):
        return Listing([root], set(), root.parent, root.is_dir())
    root = root or next(x for x in local_path(name).parents if not _WILDCARD.search(str(x)))
    entries = {*found, *entries_below(found)}
    _refuse_logs(name, root, entries)
    files = {
        file
        for file in entries
        if file.is_file() and not any(step[0] in "._" for step in file.relative_to(root).parts)
    }
    parts = [*filter(is_parquet, files)] or [file for file in files if ends_in(file, _TEXT)]
    if not parts and files <= {*found}:  # A pattern may ask for any kind of file by name.
        parts = [*files]
    if not parts:
        raise InputError(f"The folder {name} holds no Parquet or CSV files.")
    for copy in {part.with_name(f"{part.name}.gz") for part in parts}.intersection(parts):
        raise InputError(
            f"{copy} would repeat the rows of {copy.stem}. Move one out of the folder."
        )
    parts.sort(key=lambda part: (re.sub(r"\d+", lambda n: n[0].zfill(20), str(part)), part))
    return Listing(parts, files.difference(parts), root)


def _refuse_logs(name: str, root: Path, entries: set[Path]) -> None:
    folders = {entry.parent for entry in entries - {root}} | {root}
    tables = folders | {*map(_above_partitions, folders)}
    for log, (kind, advice) in _LOGS.items():
        if any(any(folder.glob(log)) for folder in tables):
            raise InputError(
                f"{name} holds files of a {kind} table, deleted rows among them. {advice}"
            )


def _above_partitions(folder: Path) -> Path:
    folder = folder.resolve()
    while "=" in folder.name or folder.name == "data":
        folder = folder.parent
    return folder
