"""SPSS and Stata files, with their labels. The codes that they declare as missing become gaps."""

import os
from functools import partial
from pathlib import Path

import polars as pl
import pyreadstat

from miscela.errors import InputError
from miscela.machine import check_room
from miscela.tables.codebook import CodebookEntry
from miscela.tables.options import ReadOptions
from miscela.tables.table import RawRows, Span, check_width

_CELL_BYTES = 48  # while a cell is a Python object


def read_labelled(
    path: Path, options: ReadOptions, notes: list[str]
) -> tuple[RawRows, dict[str, CodebookEntry]]:
    """The rows with their numeric codes, and what the file says of each column."""
    name, is_stata = str(path), path.suffix.lower() == ".dta"
    kind = "a Stata" if is_stata else "an SPSS"
    reader = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    read = partial(reader, path.absolute(), encoding=options.encoding, output_format="polars")
    try:
        _, meta = read(metadataonly=True)
        check_width(name, len(meta.column_names))
        check_room(name, _CELL_BYTES * len(meta.column_names) * (meta.number_rows or 0))
        cells, meta = read()
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as e:
        raise InputError(
            f"Cannot read {name} as {kind} file: {str(e).rstrip('.')}. If it is whole and has no "
            "password, give its --encoding, or save it again."
        ) from e
    if is_stata and _is_cut_short(path):
        raise InputError(f"Cannot read {name} as {kind} file: it is cut short. Copy it again.")
    assert isinstance(cells, pl.DataFrame)
    notes.append(f"Read {kind} file, with the codes that it declares as missing for gaps.")
    codebook = {}
    for column, label in meta.column_names_to_labels.items():
        codes = cells[column]
        is_text = codes.dtype == pl.String
        # Among numbers, Stata's labels for .a to .z have letters for their codes.
        labels = meta.variable_value_labels.get(column, {}).items()
        own = {code: text for code, text in labels if isinstance(code, str) == is_text}
        variable = CodebookEntry.of(label, own if is_text or codes.dtype.is_numeric() else {})
        if missing := [code for code, text in variable.values.items() if text in options.missing]:
            codes = codes.replace(missing, None)
        if is_text and variable.values:  # Such codes are of no use as numbers.
            codes, variable = variable.as_text(codes), variable._replace(values={})
        cells, codebook[column] = cells.with_columns(_whole(codes)), variable
    return RawRows(cells, Span(name, "row", range(1, cells.height + 1))), codebook


def _whole(values: pl.Series) -> pl.Series:
    """SPSS has no integers, and a case that is written out as 1001.0 no longer matches 1001."""
    is_whole = values.dtype.is_float() and ((values % 1 == 0) & (values.abs() < 2**53)).all()
    return values.cast(pl.Int64) if is_whole and values.count() else values


def _is_cut_short(path: Path) -> bool:
    """Stata keeps its value labels last, and pyreadstat does not miss those that are lost."""
    with path.open("rb") as file:
        is_tagged = file.read(11) == b"<stata_dta>"
        file.seek(-min(64, path.stat().st_size), os.SEEK_END)
        return is_tagged and b"</stata_dta>" not in file.read()
