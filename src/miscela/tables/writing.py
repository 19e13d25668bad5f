"""Writing tables so that text stays text, and no input is overwritten."""

import codecs
import datetime as dt
import io
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
import polars.selectors as cs

from miscela.errors import InputError
from miscela.files import AnyPath, local_path, replacing
from miscela.tables.folders import entries_below, find_inputs, is_table_name, would_match
from miscela.tables.table import Table, first_line

_TEXT = (".csv", ".tsv")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
NAME_BYTES = 230  # of the usual 255, since the names of drafts are longer
_FORMULA = r"^\s*[=+\-@]"
# A signed number in any spelling, or a dash for a missing one, has nothing in it to run.
_HARMLESS = r"^\s*(?:[-+][$€£]?[0-9.,][0-9.,'’\s]*(?:[eE][-+]?[0-9]+)?[%€]?|-+|\+)\s*$"
# Text that a number gives back digit for digit, unlike 007, 1.50 or a 16-digit key.
_EXACT_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?$"
_EXACT_DATE = r"^(?:19[1-9]|20[0-9])[0-9]-[0-9]{2}-[0-9]{2}$"
_OWN_STARTS = {
    "model": rb'.{0,3}\{.*"format":\s*"miscela model"',
    "report": rb"<!DOCTYPE html>.*<title>Groups in ",
    "onnx export": rb"\x08.\x12\x07miscela",
    "sql export": rb"SELECT\s+miscela_rows\.",
    "checkpoint": rb"",  # One that exists is read, and refused then if it is anything else.
}
_PERIOD_UNITS = {"Y-DEC": "Y", "A-DEC": "Y", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}
_TIME_FORMATS = {dt.date: "yyyy-mm-dd", dt.time: "hh:mm:ss"}


def check_output(path: AnyPath, inputs: Iterable[object] = (), kind: str = "report") -> None:
    """For a file that is no table, which may replace only an earlier one of its `kind`."""
    _check_path(path, inputs)
    if not (target := local_path(path)).exists():
        return
    if is_table_name(target):
        raise InputError(f"Writing {path} would replace a table of data. Choose another name.")
    start = b"?"
    with suppress(OSError), target.open("rb") as file:
        start = file.read(2000).strip()
    if start and not re.match(_OWN_STARTS[kind], start, re.DOTALL):
        raise InputError(
            f"Writing {path} would replace a file that is not a miscela {kind}. "
            "Choose another name, or delete it first."
        )


def check_table_output(path: AnyPath, inputs: Iterable[object] = (), n_rows: int = 0) -> None:
    """The format must be one that is written and that holds `n_rows`."""
    _check_path(path, inputs)
    if _format(path) == ".xlsx":
        _check_sheet_size(n_rows, 0)


def _check_path(path: AnyPath, inputs: Iterable[object]) -> None:
    """Refuse, before the work starts, a path that cannot be written or would alter an input.

    Inputs that are not paths, such as data frames, are passed over.
    """
    if os.fspath(path) == "-":
        return
    target = Path(os.path.realpath(local_path(path)))
    if max(len(os.fsencode(step)) for step in target.parts) > NAME_BYTES:
        raise InputError(f"Cannot write {path}: a name can have at most {NAME_BYTES} bytes.")
    for given in inputs:
        if isinstance(given, str) and given == "-" and _is_standard_input(target):
            raise InputError(f"{path} is also the standard input. Choose another name to write.")
        if isinstance(given, str | os.PathLike):
            _check_apart(path, target, given)
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {Path(path).parent}.")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise InputError(f"Cannot write {path}: permission denied.")


def _check_apart(path: AnyPath, target: Path, given: AnyPath) -> None:
    for source in find_inputs(given):
        files = [source, *entries_below([source])]
        if any(each.is_dir() and target.is_relative_to(each.resolve()) for each in files):
            raise InputError(f"{path} is inside the input folder {given}. Write it elsewhere.")
        if target.exists() and any(file.exists() and target.samefile(file) for file in files):
            raise InputError(f"{path} is also an input ({given}). Choose another name to write.")
    if is_table_name(target) and would_match(given, target):
        raise InputError(f"{path} would be among the input files {given}. Write it elsewhere.")


def _is_standard_input(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat())
    return False


def cells_to_write(table: Table, path: AnyPath, used: Sequence[str]) -> pl.DataFrame:
    """The input's cells as they were. In formats that have types, `used` columns are values."""
    if _format(path) in _TEXT:
        return table.cells
    exact = (name for name in table.find(used) if name not in table.censored)
    values = (table.frame[name] for name in exact if table.given(name).dtype == pl.String)
    return table.cells.with_columns(each for each in values if not each.dtype.is_integer())


def write_table(
    batches: pl.DataFrame | Iterable[pl.DataFrame], path: AnyPath, like: Table | None = None
) -> None:
    """Write frames, one after another, as .csv, .tsv, .parquet or .xlsx, or as CSV to "-".

    Text follows the table that it is `like`, so that it opens where that one does.
    """
    has_commas = like is not None and like.decimal == ","
    batches = [batches] if isinstance(batches, pl.DataFrame) else batches
    suffix = _format(path)
    separator = "\t" if suffix == ".tsv" else ";" if has_commas else ","
    if os.fspath(path) == "-":
        try:
            sys.stdout.flush()
            _write_text(batches, sys.stdout.buffer, separator, has_commas)
        except BrokenPipeError:
            raise  # The reader has had enough, as `head` does.
        except OSError as error:
            raise InputError(f"Cannot write to standard output: {error.strerror}.") from error
        return
    with replacing(path) as draft:
        if suffix in _TEXT:
            with draft.open("wb") as stream:
                stream.write(codecs.BOM_UTF8 * bool(like and like.needs_mark))
                _write_text(batches, stream, separator, has_commas)
            return
        with tempfile.TemporaryDirectory(dir=draft.parent, prefix=draft.name) as scratch:
            write = _write_parquet if suffix == ".parquet" else _write_workbook
            try:
                write(batches, draft, Path(scratch))
            except pl.exceptions.PolarsError as error:  # as which a full disk is reported
                raise OSError(first_line(error)) from error


def _format(path: AnyPath) -> str:
    suffix = ".csv" if os.fspath(path) == "-" else Path(path).suffix.lower()
    if suffix not in (*_TEXT, ".parquet", ".xlsx"):
        raise InputError(f"Cannot write {path}: end its name with .csv, .tsv, .parquet or .xlsx.")
    return suffix


def _flat(values: pl.Series) -> pl.Series:
    """The column as numbers, times or text, which is all that a cell holds."""
    if isinstance(values.dtype, pl.Extension):
        values = _stored(values, values.dtype)
    if values.dtype in (pl.Categorical, pl.Enum):
        return values.cast(pl.String)
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Duration, pl.Object):
        spell = as_clock if values.dtype == pl.Duration else str
        text = [None if value is None else spell(value) for value in values.to_list()]
        return pl.Series(values.name, text, dtype=pl.String)
    return values


def as_clock(span: dt.timedelta) -> str:
    """As a spreadsheet spells a duration: 30:00:00."""
    minutes, seconds = divmod(abs(span.total_seconds()), 60)
    clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return "-" * (span.days < 0) + clock.removesuffix("000").removesuffix(".000")


def _stored(values: pl.Series, kind: pl.Extension) -> pl.Series:
    """What an extension type holds. A pandas Period is a count of its units since 1970."""
    values = values.ext.storage()
    if kind.ext_name() != "pandas.period":
        return values
    frequency = json.loads(kind.ext_metadata() or "{}").get("freq")
    if frequency == "Q-DEC":
        return (values // 4 + 1970).cast(pl.String) + "Q" + (values % 4 + 1).cast(pl.String)
    if frequency not in _PERIOD_UNITS:
        return values
    moments = values.fill_null(0).to_numpy().astype(f"M8[{_PERIOD_UNITS[frequency]}]")
    return pl.Series(values.name, np.datetime_as_string(moments)).set(values.is_null(), None)


def _defused(values: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if values.dtype != pl.String or not (is_formula := values.str.contains(_FORMULA)).any():
        return values
    is_formula &= ~values.str.contains(_HARMLESS)
    return values.zip_with(~is_formula.fill_null(False), "'" + values)


def _write_text(
    batches: Iterable[pl.DataFrame], stream: IO[bytes], separator: str, has_commas: bool
) -> None:
    for index, batch in enumerate(batches):
        if index == 0:
            names = _defused(pl.Series(batch.columns))
            header = names.to_frame().transpose()
            stream.write(header.write_csv(include_header=False, separator=separator).encode())
        cells = pl.DataFrame([_defused(_flat(values)) for values in batch])
        # As a spreadsheet spells them, unless they have a zone.
        cells = cells.with_columns(cs.datetime(time_zone=None).dt.to_string("%F %T%.f"))
        for rows in cells.iter_slices(100_000):
            text = rows.write_csv(
                include_header=False,
                separator=separator,
                decimal_comma=has_commas,
                time_format="%T%.f",
            )
            stream.write(text.encode())
    stream.flush()


def _write_parquet(batches: Iterable[pl.DataFrame], draft: Path, scratch: Path) -> None:
    # Polars cannot append to a Parquet file, but it can join files in bounded memory.
    parts = []
    for index, batch in enumerate(batches):
        batch.write_parquet(part := scratch / f"{index}.parquet", compression="lz4")
        parts.append(pl.scan_parquet(part, glob=False))
    pl.concat(parts or [pl.LazyFrame()], how="vertical_relaxed", parallel=False).sink_parquet(draft)


def _check_sheet_size(n_rows: int, n_columns: int) -> None:
    if n_rows > _SHEET_ROWS or n_columns > _SHEET_COLUMNS:
        raise InputError(
            f"A sheet holds at most {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns. "
            "Write .csv or .parquet instead."
        )


def _write_workbook(batches: Iterable[pl.DataFrame], draft: Path, scratch: Path) -> None:
    import xlsxwriter

    settings = {
        "constant_memory": True,
        "tmpdir": str(scratch),
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    # In memory, since the library leaves its archive open if a write to the disk fails.
    archive = io.BytesIO()
    try:
        with xlsxwriter.Workbook(archive, settings) as book:
            _fill_sheet(book, batches)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise OSError(str(error)) from error
    draft.write_bytes(archive.getbuffer())


def _fill_sheet(book: Any, batches: Iterable[pl.DataFrame]) -> None:
    sheet = book.add_worksheet()
    for kind, code in _TIME_FORMATS.items():
        sheet.add_write_handler(kind, partial(_write_time, book.add_format({"num_format": code})))
    # Left to itself the library makes formulas and links of some text.
    sheet.add_write_handler(str, type(sheet).write_string)
    sheet.freeze_panes(1, 0)
    written = 0
    for batch in batches:
        _check_sheet_size(written + batch.height, batch.width)
        if not written:
            sheet.write_row(0, 0, batch.columns, book.add_format({"bold": True}))
        for rows in batch.iter_slices(10_000):
            for row in zip(*map(_sheet_cells, rows), strict=True):
                written += 1
                sheet.write_row(written, 0, row)


def _write_time(style: Any, sheet: Any, row: int, column: int, value: Any, *_: Any) -> Any:
    return sheet.write_datetime(row, column, value, style)


def _sheet_cells(values: pl.Series) -> list[Any]:
    values = _flat(values)
    if values.dtype.is_integer():
        values = values.cast(pl.String)  # A sheet would round those past 15 digits.
    if values.dtype != pl.String:
        return (values.fill_nan(None) if values.dtype.is_float() else values).to_list()
    lengths = values.str.len_chars()
    if (lengths > _CELL_CHARACTERS).any():
        raise InputError(
            f"Column {values.name!r} has text past a sheet's limit of {_CELL_CHARACTERS:,} "
            "characters in a cell. Write .csv or .parquet instead."
        )
    is_number = values.str.contains(_EXACT_NUMBER) & (lengths <= 15)
    days = values.str.extract(_EXACT_DATE, 0).str.to_date("%F", strict=False)
    cells = zip(values, is_number, days, strict=True)
    return [float(cell) if exact else day or cell for cell, exact, day in cells]
