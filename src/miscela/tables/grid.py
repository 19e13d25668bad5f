"""The rows of a text file or a sheet, before we know which of them are the table."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from miscela.arrays import Integers, Mask
from miscela.censoring import SIGN
from miscela.tables.table import Span
from miscela.tables.values import MISSING_NUMBER, PADDING

# Loose on purpose: an amount in any spelling, a date or a time. Column names seldom look so.
_FIGURE = (
    rf"^(?:{SIGN})?[-+−]?[$€£¥₹]?\s?[.,]?[0-9][-+0-9.,:/'’\seET]*"
    r"(?:\s\S{1,4}|[%€Z]|°.?|[mck]?[mg])?$"
)


@dataclass(frozen=True, eq=False)
class RawTable:
    """Cells as text. Each row has its line in the source, and the number of fields it had."""

    cells: pl.DataFrame
    lines: Integers
    fields: Integers
    source: str
    unit: str
    is_last: bool = True

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | Mask) -> "RawTable":
        cells = self.cells[rows] if isinstance(rows, slice) else self.cells.filter(rows)
        return replace(self, cells=cells, lines=self.lines[rows], fields=self.fields[rows])

    @property
    def span(self) -> Span:
        return Span(self.source, self.unit, self.lines)

    @cached_property
    def _stripped(self) -> pl.Series:
        return pl.concat(self.cells.get_columns()).str.strip_chars(PADDING).fill_null("")

    def _by_row(self, stacked: pl.Series) -> NDArray[Any]:
        return stacked.to_numpy().reshape(self.cells.width, len(self)).T

    @cached_property
    def filled(self) -> Mask:
        return self._by_row(self._stripped != "")

    @cached_property
    def figures(self) -> Mask:
        return self._by_row(self._stripped.str.contains(_FIGURE))

    @cached_property
    def words(self) -> Mask:
        missing: Mask = self._by_row(self._stripped.str.to_lowercase().is_in(MISSING_NUMBER))
        return ~missing & ~self.figures

    def row(self, index: int) -> list[str]:
        return [(cell or "").strip(PADDING) for cell in self.cells.row(index)]

    def first_is(self, pattern: str) -> Mask:
        return self.cells.to_series().str.contains(pattern).fill_null(False).to_numpy(writable=True)

    def quoted(self, index: int) -> str:
        return " ".join(filter(None, self.row(index)))

    def recurring(self, index: int) -> Mask:
        """Which cells of a row appear again in their column."""
        table = self._by_row(self._stripped)
        again: Mask = ((table == table[index]).sum(axis=0) > 1) & self.filled[index]
        return again

    def blank_in(self, positions: Iterable[int]) -> Mask:
        """Which rows have nothing in these columns. Each looks only at the rows still in doubt."""
        blank = np.ones(len(self), bool)
        for at in positions:
            if not blank.any():
                break
            cells = self.cells.to_series(at).filter(blank).str.strip_chars(PADDING)
            blank[blank] = (cells == "").fill_null(True).to_numpy()
        return blank
