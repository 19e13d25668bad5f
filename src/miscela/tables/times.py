"""Dates and times in their usual spellings."""

from itertools import product

import numpy as np
import polars as pl

from miscela.arrays import Floats, Integers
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

    orders = [_order(reading) for reading in _readings(table, column, day_first).values()]
    if not np.array_equal(orders[0], orders[-1]):
        moments_of(table, column, day_first)  # which refuses them
    return orders[0]


def holds_times(values: pl.Series) -> bool:
    return values.dtype in (pl.Date, pl.Datetime) or (
        values.dtype == pl.String and looks_like_times(values)
    )


def moments_of(table: Table, column: str, day_first: bool | None) -> tuple[Floats, bool | None]:
    """Microseconds since 1970 with NaN for a gap, and whether the day is first, if that shows."""
    if (values := table.frame[column]).dtype != pl.String:
        return values.cast(pl.Datetime("us")).to_physical().cast(pl.Float64).to_numpy(), day_first
    (shown, first), *others = _readings(table, column, day_first).items()
    for _, other in others:
        complaint = "may have the day or the month first. Pass --day-first or --month-first."
        table.refuse(column, first.ne_missing(other), complaint)
    return first.cast(pl.Float64).to_numpy(), None if others else shown


def _readings(table: Table, column: str, day_first: bool | None) -> dict[bool, pl.Series]:
    """Of text, by whether the day is first: those that leave no cell unread."""
    text = _standardise(table.frame[column].cast(pl.String))
    allowed = (True, False) if day_first is None else (day_first,)
    readings = {x: _parse(text, _DAY_FIRST if x else _MONTH_FIRST) for x in allowed}
    best = min(readings.values(), key=pl.Series.null_count)
    complaint = "is not a date or time like the others. Write it as 2024-01-31 or 14:30."
    table.refuse(column, best.is_null() & text.is_not_null(), complaint)
    return {x: own for x, own in readings.items() if own.null_count() == best.null_count()}


def _order(values: pl.Series) -> Integers:
    return np.argsort(values.to_physical().to_numpy(), kind="stable")


def _standardise(text: pl.Series) -> pl.Series:
    """Bring the many spellings to few: a whole date with dashes, then a space and the time."""
    return (
        text.str.replace(r"(?i)^([0-9]{4})[- ]?q([1-4])$", "$1-Q$2")
        .str.replace_many({f"-Q{quarter + 1}": f"-{3 * quarter + 1}" for quarter in range(4)})
        .str.replace(r"^(\w+)[-/., ]+(\w+)[-/., ]+([0-9]{1,4})(?:[T, ]+|$)", "$1-$2-$3 ")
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
