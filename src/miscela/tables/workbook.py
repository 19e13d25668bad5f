"""One sheet of a workbook as a grid."""

from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from miscela.errors import InputError
from miscela.tables.grid import RawTable
from miscela.tables.table import listing


def read_sheet(path: Path, name: str, sheet: str | int | None, notes: list[str]) -> RawTable:
    """The sheet asked for, or else the visible one with the most cells."""
    try:
        book = fastexcel.read_excel(path)
        titles = [_find_sheet(book.sheet_names, sheet, name)] if sheet is not None else None
        sheets = (
            book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            for title in titles or book.sheet_names
        )
        chosen = max(sheets, key=lambda each: (each.visible == "visible", each.height * each.width))
        text = chosen.to_polars()
        numbers = book.load_sheet(
            chosen.name, header_row=None, skip_rows=0, dtypes="float"
        ).to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"Cannot read {name} as a workbook: {str(error).splitlines()[0]}. "
            "If it is protected or is really text, save it again as .xlsx or .csv."
        ) from error
    others = [title for title in book.sheet_names if title != chosen.name]
    notes.append(f"Read sheet {chosen.name!r}" + (f", not {listing(others)}." if others else "."))
    cells = pl.DataFrame([_exact(column, numbers[column.name]) for column in text.iter_columns()])
    lines, fields = np.arange(cells.height) + 1, np.full(cells.height, cells.width)
    return RawTable(cells, lines, fields, f"{name}, sheet {chosen.name!r}", "row")


def _find_sheet(titles: list[str], sheet: str | int, name: str) -> str:
    by_key = {str(position): title for position, title in enumerate(titles, 1)}
    if isinstance(sheet, str):
        by_key |= {title.strip().casefold(): title for title in titles}
    if (key := str(sheet).strip().casefold()) not in by_key:
        raise InputError(f"{name} has no sheet {sheet!r}. Its sheets are {listing(titles)}.")
    return by_key[key]


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Restore the digits that fastexcel drops in writing a number to nine decimals."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, text)
