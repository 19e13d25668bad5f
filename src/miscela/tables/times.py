"""Dates and times in their usual spellings."""

from itertools import product

import numpy as np
import polars as pl

from miscela.arrays import Integers
from miscela.errors import InputError
from miscela.tables.table import Table

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[ap]m)?"
_DATE = (
    r"[0-9]{4}[-/.][0-9]{1,2}(?:[-/.][0-9]{1,2})?|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}"
    rf"|(?:[0-9]{{1,2}}[- /])?{_MONTH}[- /](?:[0-9]{{1,2}},? )?[0-9]{{2,4}}|[0-9]{{4}}[- ]?q[1-4]"
)
_MOMENT = rf"(?i)^(?:(?:{_DATE})(?:[t ,]+{_CLOCK}.{{0,7}})?|{_CLOCK})$"

# Written for text whose dates have "-" between their parts. %y comes first as %Y accepts "24".
_DAY_FIRST = ("%d-%m-%y", "%d-%m-%Y")
_MONTH_FIRST = ("%m-%d-%y", "%m-%d-%Y")
_PLAIN = ("%Y-%m-%d", "%d-%B-%y", "%d-%B-%Y", "%B-%d-%Y")
_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z")


def looks_like_times(text: pl.Series) -> bool:
    """Whether nearly all of some text is dates or times of day."""
    sample = text.drop_nulls().head(500)
    return sample.str.contains(_MOMENT).sum() >= 0.9 * len(sample)


def time_order(table: Table, column: str, day_first: bool | None = None) -> Integers:
    """The rows from earliest to latest by a column of dates, times or numbers; ties keep order.

    `day_first` says whether 01/02/2024 is in February, where no value in the column shows it.
    """
    [column] = table.find([column])
    table.check([column])
    values = table.frame[column]
    if values.has_nulls():
        place = table.place(values.is_null().arg_true()[0])
        raise InputError(f"{place} has no {column!r}, so it has no place in time. Fill it in.")
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        return _order(values)

    text = _standardise(values.cast(pl.String))
    conventions = {True: [_DAY_FIRST], False: [_MONTH_FIRST], None: [_DAY_FIRST, _MONTH_FIRST]}
    readings = [_parse(text, dates) for dates in conventions[day_first]]
    best = min(readings, key=pl.Series.null_count)
    complaint = "is not a date or time like the others. Write it as 2024-01-31 or 14:30."
    table.refuse(column, best.is_null(), complaint)
    orders = [_order(reading) for reading in readings if not reading.has_nulls()]
    if not np.array_equal(orders[0], orders[-1]):
        complaint = "may have the day or the month first. Pass --day-first or --month-first."
        table.refuse(column, readings[0] != readings[1], complaint)
    return orders[0]


def _order(values: pl.Series) -> Integers:
    return np.argsort(values.to_physical().to_numpy(), kind="stable")


def _standardise(text: pl.Series) -> pl.Series:
    """Bring the many spellings to few: a whole date with dashes, then a space and the time."""
    return (
        text.str.replace(r"^(\w+)[-/., ]+(\w+)[-/., ]+([0-9]{1,4})(?:[T, ]+|$)", "$1-$2-$3 ")
        .str.replace(r"^([0-9]{4})[-/]([0-9]{1,2})$", "$1-$2-01")
        .str.replace(r"^([A-Za-z]+)[- ]([0-9]{2,4})$", "01-$1-$2")
        .str.replace(r"^([0-9]{1,2}:)", "2000-01-01 $1")
        .str.replace(r" ?(?:Z|UTC)$", "+00:00")
        .str.strip_chars()
    )


def _parse(text: pl.Series, convention: tuple[str, ...]) -> pl.Series:
    """Each value by the first format that fits it, or null."""
    times = pl.Series(dtype=pl.Int64).clear(len(text))
    for clock, date in product(_CLOCKS, (*convention, *_PLAIN)):
        if (rest := times.is_null().arg_true()).is_empty():
            break
        parsed = text[rest].str.to_datetime(date + clock, time_unit="us", strict=False)
        fits = parsed.dt.year() >= 1000
        times.scatter(rest.filter(fits), parsed.filter(fits).to_physical())
    return times
