"""Writing tables so that text stays text, and no input is overwritten."""

import os
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import polars as pl

from miscela.errors import InputError
from miscela.files import AnyPath, local_path, replacing
from miscela.tables.sources import find_input, is_table_name
from miscela.tables.table import Table

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
_NAME_BYTES = 230  # of the usual 255, since the names of drafts are longer
_FORMULA = r"^\s*[=+\-@]"
# A signed number in any spelling, or a dash for a missing one, has nothing in it to run.
_HARMLESS = r"^\s*(?:[-+][$€£]?[0-9.,][0-9.,'’\s]*(?:[eE][-+]?[0-9]+)?[%€]?|-+|\+)\s*$"
# Text that a number gives back digit for digit, unlike 007, 1.50 or a 16-digit key.
_EXACT_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?$"


def check_output(path: AnyPath, inputs: Iterable[object] = ()) -> None:
    """For a report, model or checkpoint. A table by that name was surely meant as an input."""
    _check_path(path, inputs)
    if is_table_name(target := local_path(path)) and target.exists():
        raise InputError(f"Writing {path} would replace a table of data. Choose another name.")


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
    if max(len(os.fsencode(step)) for step in target.parts) > _NAME_BYTES:
        raise InputError(f"Cannot write {path}: a name can have at most {_NAME_BYTES} bytes.")
    for given in inputs:
        if not isinstance(given, str | os.PathLike) or not (source := find_input(given)):
            continue
        if source.is_dir() and target.is_relative_to(source.resolve()):
            raise InputError(f"{path} is inside the input folder {given}. Write it elsewhere.")
        files = source.rglob("*") if source.is_dir() else [source]
        if target.exists() and any(file.exists() and target.samefile(file) for file in files):
            raise InputError(f"{path} is also an input ({given}). Choose another name to write.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {Path(path).parent}.")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise InputError(f"Cannot write {path}: permission denied.")


def cells_to_write(table: Table, path: AnyPath, used: Sequence[str]) -> pl.DataFrame:
    """The input's cells as they were. In formats that have types, `used` columns are values."""
    if _format(path) in _SEPARATORS:
        return table.cells
    return table.cells.with_columns(
        table.frame[name] for name in table.find(used) if table.cells[name].dtype == pl.String
    )


def write_table(batches: pl.DataFrame | Iterable[pl.DataFrame], path: AnyPath) -> None:
    """Write frames, one after another, as .csv, .tsv, .parquet or .xlsx, or as CSV to "-"."""
    batches = [batches] if isinstance(batches, pl.DataFrame) else batches
    suffix = _format(path)
    if os.fspath(path) == "-":
        try:
            sys.stdout.flush()
            _write_text(batches, sys.stdout.buffer, ",")
        except BrokenPipeError:
            raise  # The reader has had enough, as `head` does.
        except OSError as error:
            raise InputError(f"Cannot write to standard output: {error.strerror}.") from error
        return
    with replacing(path) as draft:
        if suffix in _SEPARATORS:
            with draft.open("wb") as stream:
                _write_text(batches, stream, _SEPARATORS[suffix])
            return
        with tempfile.TemporaryDirectory(dir=draft.parent, prefix=draft.name) as scratch:
            write = _write_parquet if suffix == ".parquet" else _write_workbook
            write(batches, draft, Path(scratch))


def _format(path: AnyPath) -> str:
    suffix = ".csv" if os.fspath(path) == "-" else Path(path).suffix.lower()
    if suffix not in (*_SEPARATORS, ".parquet", ".xlsx"):
        raise InputError(f"Cannot write {path}: end its name with .csv, .tsv, .parquet or .xlsx.")
    return suffix


def _flat(values: pl.Series) -> pl.Series:
    """The column as numbers, times or text, which is all that a cell holds."""
    if values.dtype in (pl.Categorical, pl.Enum):
        return values.cast(pl.String)
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Duration, pl.Object):
        text = [None if value is None else str(value) for value in values.to_list()]
        return pl.Series(values.name, text, dtype=pl.String)
    return values


def _defused(values: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if values.dtype != pl.String or not (is_formula := values.str.contains(_FORMULA)).any():
        return values
    is_formula &= ~values.str.contains(_HARMLESS)
    return values.zip_with(~is_formula.fill_null(False), "'" + values)


def _write_text(batches: Iterable[pl.DataFrame], stream: IO[bytes], separator: str) -> None:
    for index, batch in enumerate(batches):
        if index == 0:
            names = _defused(pl.Series(batch.columns, dtype=pl.String))
            header = names.to_frame().transpose()
            stream.write(header.write_csv(include_header=False, separator=separator).encode())
        cells = pl.DataFrame([_defused(_flat(values)) for values in batch.iter_columns()])
        for rows in cells.iter_slices(100_000):
            stream.write(rows.write_csv(include_header=False, separator=separator).encode())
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
    with draft.open("wb") as stream, xlsxwriter.Workbook(stream, settings) as book:
        sheet = book.add_worksheet()
        # Left to itself the library makes formulas and links of some text.
        sheet.add_write_handler(str, type(sheet).write_string)
        sheet.freeze_panes(1, 0)
        written = 0
        for batch in batches:
            _check_sheet_size(written + batch.height, batch.width)
            if not written:
                sheet.write_row(0, 0, batch.columns, book.add_format({"bold": True}))
            for rows in batch.iter_slices(10_000):
                for row in zip(*map(_sheet_cells, rows.iter_columns()), strict=True):
                    written += 1
                    sheet.write_row(written, 0, row)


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
    return [float(cell) if exact else cell for cell, exact in zip(values, is_number, strict=True)]
