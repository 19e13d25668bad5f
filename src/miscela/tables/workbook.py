"""The table on one sheet of a workbook."""

import datetime as dt
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
from python_calamine import CalamineError, SheetTypeEnum, SheetVisibleEnum, load_workbook

from miscela.errors import InputError
from miscela.machine import check_room
from miscela.tables.grid import RawTable
from miscela.tables.layout import cut_table
from miscela.tables.options import ReadOptions
from miscela.tables.table import RawRows, first_line, listing
from miscela.tables.writing import as_clock

_CELL_BYTES = 60  # while a cell is both a Python object and text
_STRAY = (
    "A stray cell far from the table does this, since a sheet runs to XFD1048576. "
    "Ctrl+End leads to it: clear it, or choose another sheet with --sheet."
)


def read_sheet(path: Path, options: ReadOptions, notes: list[str]) -> Iterator[RawRows]:
    """The table on the sheet asked for, or else on the visible one with the most cells."""
    try:
        with path.open("rb") as file, load_workbook(file) as book:
            titles = [
                each.name
                for each in book.sheets_metadata
                if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible
            ]
            if options.sheet is not None:
                titles = [_find_sheet(book.sheet_names, options.sheet, path)]
            sheets = map(book.get_sheet_by_name, titles or book.sheet_names)
            chosen = max(sheets, key=lambda each: each.height * each.width)
    except CalamineError as error:
        advice = "If it is protected or is really text, save it again as .xlsx or .csv."
        raise InputError(
            f"Cannot read {path} as a workbook: {first_line(error)}. "
            + (_STRAY if "limit" in str(error) else advice)
        ) from error
    others = [title for title in book.sheet_names if title != chosen.name]
    notes.append(f"Read sheet {chosen.name!r}" + (f", not {listing(others)}." if others else "."))
    source = f"{path}, sheet {chosen.name!r}"
    if (n_cells := chosen.height * chosen.width) > 10_000_000 + 10 * path.stat().st_size:
        shape = f"{chosen.height:,} rows of {chosen.width:,} columns"
        raise InputError(f"{source} spans {shape}, nearly all empty. {_STRAY}")
    check_room(source, _CELL_BYTES * n_cells)
    columns = enumerate(zip(*chosen.to_python(), strict=True))
    cells = pl.DataFrame([pl.Series(str(at), map(_text, x), pl.String) for at, x in columns])
    lines = np.arange(cells.height) + 1 + (chosen.start or (0,))[0]
    grid = RawTable(cells, lines, np.full(cells.height, cells.width), source, "row")
    for text, span in cut_table([grid], options, notes):
        yield RawRows(pl.DataFrame([*map(_as_times, text)]), span)


def _as_times(text: pl.Series) -> pl.Series:
    """A column of nothing but dates or times gets its type back, once the table is cut out."""
    if text.count() and text.str.contains(r"^([0-9]{4}-[0-9]{2}-|[0-9]{2}:[0-9]{2}:)").all():
        for kind in (dt.date, dt.datetime, dt.time):
            with suppress(ValueError):
                times = [cell and kind.fromisoformat(cell) for cell in text]
                return text if text.str.contains("[TZ+]").any() else pl.Series(text.name, times)
    return text


def _text(value: object) -> str | None:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, dt.timedelta):
        return as_clock(value)
    return str(value).lower() if isinstance(value, bool) else str(value) or None


def _find_sheet(titles: list[str], sheet: str | int, path: Path) -> str:
    by_key = {str(position): title for position, title in enumerate(titles, 1)}
    if isinstance(sheet, str):
        by_key |= {title.strip().casefold(): title for title in titles}
    if (key := str(sheet).strip().casefold()) not in by_key:
        raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are {listing(titles)}.")
    return by_key[key]
