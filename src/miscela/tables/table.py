"""A table in memory, and where each of its rows came from."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from miscela.arrays import Array, Floats, Integers, Mask
from miscela.censoring import ABOVE, BELOW
from miscela.errors import InputError
from miscela.tables.codebook import CodebookEntry

# The apostrophe with which written text is kept from running as a formula.
DEFUSED = r"^'(\s*[=+\-@])"
MOST_COLUMNS = 65_536
ROW_NAMES = "row_name"
_GREATEST = 1e150


class RowNote(str):
    """A note on rows in the midst of a table, which is shown even where there is no summary."""


class ReadingWarning(RowNote):
    """A note on how a table was read that could change the answer, and so is also a warning."""


class CellError(InputError):
    """A refusal that is due to some cells of one column."""

    column: str
    fault: "Fault"


class Span(NamedTuple):
    """Successive rows of one source, with the numbers by which a user would find them."""

    source: str
    unit: str
    numbers: Integers | range

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[row]}"


class RawRows(NamedTuple):
    """Rows under their column names, before text is read as numbers."""

    cells: pl.DataFrame
    span: Span


class Spelling(NamedTuple):
    """How a column writes its numbers. `doubtful`: nothing says whether 3.750 is 3750."""

    decimal: str = "."
    unit: str | None = None
    doubtful: bool = False


class Fault(NamedTuple):
    """The cells that keep a column from being used, and what is wrong with them."""

    is_bad: Mask
    complaint: str


@dataclass(frozen=True, eq=False)
class Table:
    """One row for each input row.

    Attributes
    ----------
    name : the source, for messages.
    frame : the values. Numbers read from text are Float64, and whatever is missing is null.
    cells : the same columns as they were given, for writing back out.
    notes : sentences on how the source was read.
    index : the columns in which pandas, Dask or R stored the names of the rows.
    spellings : by column, how text is read as numbers. Other text is taken as it is.
    decimal : the mark that numbers in text had.
    needs_mark : whether the source was text that a spreadsheet would not take for UTF-8.
    censored : the columns with cells such as <0.5, for which `frame` has the limits.
    orders : the categories, from the lowest, of the columns of text that are given an order.
    codebook : the labels of an SPSS or Stata file, by column. `frame` has their codes.
    keys : the columns by which the files are partitioned, whose values only their folders give.
    """

    name: str
    frame: pl.DataFrame
    cells: pl.DataFrame
    spans: tuple[Span, ...]
    notes: tuple[str, ...] = ()
    faults: Mapping[str, Fault] = field(default_factory=dict)
    index: frozenset[str] = frozenset()
    spellings: Mapping[str, Spelling] = field(default_factory=dict)
    decimal: str = "."
    needs_mark: bool = False
    censored: frozenset[str] = frozenset()
    orders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    codebook: Mapping[str, CodebookEntry] = field(default_factory=dict)
    keys: frozenset[str] = frozenset()

    @staticmethod
    def of(name: str, pieces: Sequence[RawRows]) -> "Table":
        """The pieces one below the other, with their cells for values."""
        try:
            cells = pl.concat([piece.cells for piece in pieces], how="vertical_relaxed")
        except pl.exceptions.PolarsError as error:
            reason = first_line(error)
            raise InputError(f"The files of {name} differ in a column's type: {reason}.") from error
        return Table(name, cells, cells, tuple(piece.span for piece in pieces))

    def given(self, column: str) -> pl.Series:
        """A column's cells. One that was unpacked from a list has only its values."""
        return self.cells.get_column(column, default=self.frame[column])

    def sides(self, column: str) -> Array:
        """-1 for each cell that is below its limit, 1 for one above, and 0 for any other."""
        if column not in self.censored:
            return np.zeros(self.frame.height, np.int8)
        return sides_of(self.cells[column]) * self.frame[column].is_not_null().to_numpy()

    def place(self, row: int) -> str:
        """Where a row, counted from 0, is in its source: "birds.csv, line 14"."""
        for span in self.spans:
            if row < len(span.numbers):
                return span.place(row)
            row -= len(span.numbers)
        raise IndexError("The row is past the end of the table.")

    def slices(self, size: int) -> Iterator["Table"]:
        """Successive parts of at most `size` rows.

        `check` the whole first: a part knows which columns have faults, but not always where.
        """
        height = self.frame.height
        for start in range(0, height, size):
            part = self.take(np.arange(start, min(start + size, height)))
            yield replace(part, faults=self.faults)

    def take(self, rows: Integers) -> "Table":
        """The rows at these rising positions, which still know where they are."""
        spans, start = [], 0
        for source, unit, numbers in self.spans:
            first, last = rows.searchsorted((start, start + len(numbers)))
            own = rows[first:last] - start
            picked = own + numbers.start if isinstance(numbers, range) else numbers[own]
            spans.append(Span(source, unit, picked))
            start += len(numbers)
        faults = {
            name: Fault(is_bad[rows], complaint)
            for name, (is_bad, complaint) in self.faults.items()
            if is_bad[rows].any()
        }
        is_run = len(rows) and rows[-1] - rows[0] < len(rows)  # which needs no copy
        index = slice(rows[0], rows[-1] + 1) if is_run else rows
        frame, cells = self.frame[index], self.cells[index]
        return replace(self, frame=frame, cells=cells, spans=tuple(spans), faults=faults)

    def typed(self) -> pl.DataFrame:
        """The cells as a program wants them: text as values, wherever that loses nothing."""
        return pl.DataFrame([self.typed_column(name) for name in self.cells.columns])

    def typed_column(self, name: str) -> pl.Series:
        cells, values = self.cells[name], self.frame[name]
        if cells.dtype != pl.String or name in self.faults or name in self.censored:
            return cells
        if not values.dtype.is_numeric():
            return values
        if cells.str.contains(r"^\s*(0[0-9]+|[0-9]{16,})\s*$").any():
            return cells  # 007, or a key that a float would round
        whole = cells.cast(pl.Int64, strict=False)
        return whole if whole.eq_missing(values).all() else values

    def cell(self, row: int, column: str) -> str:
        """Where a cell is and what it holds, as the start of a message."""
        content = self.given(column)[row]
        cell = "an empty cell" if content in (None, "") else excerpt(str(content))
        return f"{self.place(row)}, column {column!r}: {cell}"

    def refuse(self, column: str, is_bad: Mask | pl.Series, complaint: str) -> None:
        """Raise a `CellError` that names the first of these cells, if there are any."""
        if is_bad.any():
            fault = Fault(np.asarray(is_bad), complaint)
            error = CellError(f"{self.cell(int(fault.is_bad.argmax()), column)} {complaint}")
            error.column, error.fault = column, fault
            raise error

    def find(self, names: Iterable[str]) -> list[str]:
        """The columns meant by `names`: exact matches, or else up to case and outer space."""
        columns = self.frame.columns
        exact = set(columns)
        return [name if name in exact else self._loose_match(name, columns) for name in names]

    def check(self, columns: Iterable[str]) -> None:
        """Refuse a cell of these columns that is too large, or is not the number it should be."""
        for column in self.find(columns):
            if fault := self.faults.get(column):
                self.refuse(column, *fault)
            values = self.frame[column]
            if values.dtype.is_float() and exceeds(values, _GREATEST):
                sizes = values.abs().to_numpy()
                complaint = "is infinite. Correct it, or empty it if the value is missing."
                self.refuse(column, np.isinf(sizes), complaint)
                complaint = f"is too large to square. Rescale the column to within {_GREATEST}."
                self.refuse(column, sizes > _GREATEST, complaint)

    def numbers(self, columns: Sequence[str], limits: bool = False) -> Floats:
        """The checked columns as a (rows, columns) array, with NaN for what is missing.

        A censored cell is refused, unless `limits` may stand for such cells.
        """
        found = self.find(columns)
        self.check(found)
        for column in found:
            values = self.frame[column]
            if not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
                complaint = "is not a number, and numbers are needed here."
                self.refuse(column, values.is_not_null(), complaint)
            if column in self.censored and not limits:
                complaint = "is censored, and exact numbers are needed here."
                self.refuse(column, self.sides(column) != 0, complaint)
        return self.frame[found].cast(pl.Float64).to_numpy(order="c", writable=True)

    def _loose_match(self, name: str, columns: list[str]) -> str:
        folded = _folded(name)
        matches = [column for column in columns if _folded(column) == folded]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(
                f"{name!r} could be any of {listing(matches)} in {self.name}. Give the exact name."
            )
        by_folded = {_folded(column): column for column in columns}
        nearest = [by_folded[key] for key in difflib.get_close_matches(folded, by_folded)]
        nearest = nearest or [column for key, column in by_folded.items() if folded in key]
        hint = f"The nearest: {listing(nearest)}." if nearest else f"It has {listing(columns)}."
        raise InputError(f"{self.name} has no column {name!r}. {hint}")


def sides_of(cells: pl.Series) -> Array:
    below, above = (
        cells.str.contains(f"^[^0-9]*(?:{sign})").fill_null(False).cast(pl.Int8)
        for sign in (BELOW, ABOVE)
    )
    return (above - below).to_numpy()


def check_width(place: str, n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise InputError(
            f"{place} has {n_columns:,} columns, and a table may have {MOST_COLUMNS:,}. "
            "Transpose it if those are its rows, or give an array to an estimator."
        )


def exceeds(values: pl.Series, limit: float) -> bool:
    """Whether a value is farther than this from zero."""
    return any(abs(cast(float, end or 0.0)) > limit for end in (values.min(), values.max()))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", re.sub(DEFUSED, r"\1", str(name))).strip().casefold()


def first_line(error: Exception) -> str:
    """Of a library's message, whose other lines are for programmers."""
    return str(error).partition("\n")[0]


def excerpt(text: str, length: int = 60) -> str:
    """Users' text for a message: quoted, short, and with control characters made visible."""
    return repr(text if len(text) <= length else text[:length] + "…")


def listing(names: Sequence[str], limit: int = 12) -> str:
    shown = ", ".join(map(excerpt, names[:limit]))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def distinct_names(names: Iterable[str | None]) -> list[str]:
    """Call a blank name x0, x1… by its position, and number the repeats: mass, mass_2."""
    given = [name or f"x{position}" for position, name in enumerate(names)]
    # Polars would take these for patterns that select other columns.
    given = [f"({name})" if re.fullmatch(r"\*|\^.*\$", name) else name for name in given]
    taken = set(given)
    uses: Counter[str] = Counter()
    distinct = []
    for name in given:
        uses[name] += 1
        if uses[name] > 1:
            while f"{name}_{uses[name]}" in taken:
                uses[name] += 1
            name = f"{name}_{uses[name]}"
            taken.add(name)
        distinct.append(name)
    return distinct
