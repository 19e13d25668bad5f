"""SPSS and Stata files, with their labels. The codes that they declare as missing become gaps."""

import datetime as dt
import os
import re
from functools import partial
from pathlib import Path
from typing import Any, cast

import polars as pl
import pyreadstat

from miscela.errors import InputError
from miscela.machine import check_room
from miscela.tables.codebook import CodebookEntry
from miscela.tables.options import ReadOptions
from miscela.tables.table import RawRows, Span, check_width

_CELL_BYTES = 48  # while a cell is a Python object
_SPSS_EPOCH, _STATA_EPOCH, _DAY = dt.datetime(1582, 10, 14), dt.datetime(1960, 1, 1), 86_400
_PERIODS_IN_A_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2, "y": 1}


def read_labelled(
    paths: list[Path], options: ReadOptions, notes: list[str]
) -> tuple[dict[Path, RawRows], dict[str, CodebookEntry]]:
    """Each file's rows with their numeric codes, and what the files say of each column.

    A column has its labels in place of codes that are text, or on which the files disagree.
    """
    files = {path: _read(path, options, notes) for path in paths}
    codebook = {}
    for name in dict.fromkeys(name for _, book in files.values() for name in book):
        having = [(cells, book[name]) for (cells, _), book in files.values() if name in book]
        codebook[name] = _reconciled(name, having, notes)
    return {path: piece for path, (piece, _) in files.items()}, codebook


def _reconciled(
    name: str, files: list[tuple[pl.DataFrame, CodebookEntry]], notes: list[str]
) -> CodebookEntry:
    """One entry for a column of all these files. Where it has no codes, their cells are changed."""
    pairs = [pair for _, entry in files for pair in entry.values.items()]
    meanings, values = {(code, text.casefold()) for code, text in pairs}, dict(pairs)
    is_alike = len(meanings) == len(values) and len({*values.values()}) == len(values)
    label, is_text = files[-1][1].label, any(isinstance(code, str) for code in values)
    if is_alike and not is_text:
        return CodebookEntry(label, values)
    texts = [entry.as_text(cells[name]) for cells, entry in files]
    kind: Any = pl.String  # Among numbers, a label is then a bad cell if the column is used.
    if is_text or all(x.is_nominal(cells[name]) for cells, x in files if cells[name].count()):
        order = [text for _, text in pairs if not is_alike]
        order += [x for text in texts for x in cast(pl.Enum, text.dtype).categories]
        kind = pl.Enum([*dict.fromkeys(order)])
    for (cells, _), text in zip(files, texts, strict=True):
        cells.replace_column(cells.get_column_index(name), text.cast(pl.String).cast(kind))
    if not is_alike:
        notes.append(f"The files label column {name!r} differently, and each keeps its own labels.")
    return CodebookEntry(label, {})


def _read(
    path: Path, options: ReadOptions, notes: list[str]
) -> tuple[RawRows, dict[str, CodebookEntry]]:
    name, is_stata = str(path), path.suffix.lower() == ".dta"
    kind = "a Stata" if is_stata else "an SPSS"
    reader = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    read = partial(reader, path.absolute(), encoding=options.encoding, output_format="polars")
    try:
        _, meta = read(metadataonly=True)
        check_width(name, len(meta.column_names))
        check_room(name, _CELL_BYTES * len(meta.column_names) * (meta.number_rows or 0))
        cells, meta = read(disable_datetime_conversion=True)  # It knows too few of the formats.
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
        if not is_text and (times := _times(meta.original_variable_types[column])) is not None:
            codes = codes.cast(pl.Float64).to_frame().select(times.alias(column)).to_series()
            if (
                codes.dtype != pl.Duration
                and codes.dt.year().is_between(1, 9999).sum() < codes.count()
            ):
                raise InputError(
                    f"Column {column!r} of {name} has a date out of range. Correct it."
                )
            variable = variable._replace(values={})
        cells, codebook[column] = cells.with_columns(_whole(codes)), variable
    return RawRows(cells, Span(name, "row", range(1, cells.height + 1))), codebook


def _times(display: str | None) -> pl.Expr | None:
    """What a column's numbers stand for, if its display format is for dates or times."""
    count, display = pl.first(), display or ""
    if re.match("[DM]?TIME", display):
        return _seconds(count)
    if re.match("DATETIME|YMDHMS", display):
        return _SPSS_EPOCH + _seconds(count)
    if re.match("[AEJS]?DATE|(Q|MO|WK)YR", display):
        return (_SPSS_EPOCH + _seconds(count)).dt.date()
    if not (found := re.match("%-?t?([cCdwmqhy])", display)):
        return None
    if (unit := found[1]) in "cC":
        return _STATA_EPOCH + _seconds(count / 1000)
    if unit == "d":
        return (_STATA_EPOCH + _seconds(count * _DAY)).dt.date()
    # A period is its first day.
    n, count = _PERIODS_IN_A_YEAR[unit], count.floor()
    year = count if unit == "y" else _STATA_EPOCH.year + count // n
    if unit == "w":
        return pl.date(year, 1, 1) + _seconds(count % n * 7 * _DAY)
    return pl.date(year, 1 + count % n * 12 // n, 1)


def _seconds(count: pl.Expr) -> pl.Expr:
    return (count * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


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
