"""Rows in the midst of a table that are not data: comments, the header again, and subtotals."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from miscela.arrays import Mask
from miscela.tables.grid import RawTable
from miscela.tables.table import ReadingWarning, RowNote, excerpt
from miscela.tables.values import PADDING

_TOTAL = r"(?:grand |sub-? ?)?totals?|totale|totaal|sum|summe|gesamt|mean|median|合计|合計"
# These can be answers or names too, like "Average" among ratings and "SD" among states.
_OTHER = (
    r"average|sd|std|st(?:d|andard)?\W*(?:dev|deviation|err|error)|variance|m(?:in|ax)imum|count"
)
SUMMARY = re.compile(rf"(?i)({_TOTAL}|{_OTHER})\s*(\(.*\))?\W*")
# These could be a row's own name, so they count only in the company of other statistics.
BRIEF_SUMMARY = re.compile(r"(?i)(min|max|n|avg|var|se|sem|cv|range|mode)\W*")

_HASHED = r"^\s*#"
_CELL_ERROR = r"(?i)^\s*#(n/?a|name\?|[a-z/0]+!|##+)\s*$"
_COMMENTS = RowNote("Skipped {}, marked as a comment: {}.")
_HEADERS = RowNote("Skipped {}, the header again: {}.")
_SUBTOTALS = ReadingWarning(
    "Skipped {}, taken for statistics of other rows: {}. If it is data, pass --skip-footer 0."
)
_KEPT_COMMENTS = ReadingWarning(
    "Kept {}, despite a # in front: {}. If that marks a comment, delete it."
)
_KEPT_SUBTOTALS = ReadingWarning(
    "Kept {}, which may hold statistics of other rows: {}. If so, delete it."
)


class Asides:
    """Takes them out of successive grids, and then says what it did."""

    def __init__(self, skips_totals: bool) -> None:
        self._skips_totals = skips_totals
        self._counts: Counter[str] = Counter()
        self._firsts: dict[str, tuple[str, str]] = {}

    def removed(self, rows: RawTable, header: list[str], numeric: Collection[int]) -> RawTable:
        rows = self._without(rows, _is_header(rows, header), _HEADERS)
        if rows.unit == "line" and (is_hashed := rows.first_is(_HASHED)).any():
            is_comment, may_be = _find_comments(rows, is_hashed & ~rows.first_is(_CELL_ERROR))
            self._note(rows, may_be, _KEPT_COMMENTS)
            rows = self._without(rows, is_comment, _COMMENTS)
        if numeric and self._skips_totals:
            for at in [at for at in range(rows.cells.width) if not at or at not in numeric][:3]:
                is_total, may_be = _find_totals(rows, at)
                self._note(rows, may_be, _KEPT_SUBTOTALS)
                rows = self._without(rows, is_total, _SUBTOTALS)
        return rows

    def notes(self) -> Iterator[str]:
        for form, (place, text) in self._firsts.items():
            more = self._counts[form] - 1
            yield type(form)(form.format(place + f" and {more:,} more" * (more > 0), text))

    def _note(self, rows: RawTable, which: Mask, form: str) -> None:
        if which.any():
            first = int(which.argmax())
            self._firsts.setdefault(form, (rows.span.place(first), excerpt(rows.quoted(first))))
            self._counts[form] += int(which.sum())

    def _without(self, rows: RawTable, which: Mask, form: str) -> RawTable:
        self._note(rows, which, form)
        return rows[~which] if which.any() else rows


def _is_header(rows: RawTable, header: list[str]) -> Mask:
    same = np.full(len(rows), bool(header))
    for cells, name in zip(rows.cells, header, strict=False):
        if same.any():
            same &= (cells.str.strip_chars(PADDING + '"').fill_null("") == name).to_numpy()
    return same


def _find_comments(rows: RawTable, is_hashed: Mask) -> tuple[Mask, Mask]:
    """The rows behind a # that cannot be data, and those that could, as "#1 Main St" could."""
    others = rows[~is_hashed][:100]
    n_words, n_figures = others.words[:, 0].sum(), others.figures[:, 0].sum()
    if not n_words + n_figures:  # The column holds colours, or tags.
        return rows.first_is(r"^#+\s") & (rows.fields < rows.fields.max()), np.zeros_like(is_hashed)
    is_comment = rows.first_is(r'^\s*#+([\s"]|$)') | (rows.fields != np.median(others.fields))
    is_comment |= n_figures > n_words and 2 * is_hashed.sum() < len(rows)
    return is_hashed & is_comment, is_hashed & ~is_comment


def _find_totals(rows: RawTable, position: int) -> tuple[Mask, Mask]:
    """The rows that this column shows to be statistics, and others that it makes suspect."""
    cells = rows.cells.to_series(position).fill_null("")

    def named(words: str) -> Mask:
        """By the word alone, or beside a name from the same column, as in "north Total"."""
        word = rf"(?i)^\s*(?:{words})\b(?:\s*\(.*\)|\s+(?:for|of)\b)?\W*|\W*\b(?:{words})\W*$"
        found = cells.str.contains(f"(?i){words}").to_numpy(writable=True)
        if found.any():
            rest = (some := cells.filter(found)).str.replace(word, "")
            is_known = rest.is_in(pl.concat([cells, pl.Series([""])]).implode())
            found[found] = ((rest != some) & is_known).to_numpy()
        return found

    is_any = named(f"{_TOTAL}|{_OTHER}")
    if not 0 < is_any.sum() < 0.4 * len(rows):  # More are a table of statistics.
        return np.zeros_like(is_any), np.zeros_like(is_any)
    is_alone = is_any.copy()
    is_alone[is_any] = rows[is_any].words.sum(axis=1) == 1
    is_total = is_alone & named(_TOTAL)
    may_follow = is_alone | cells.str.contains(f"^(?:{BRIEF_SUMMARY.pattern})$").to_numpy()
    for _ in range(6):  # as SD and N stand below Mean
        is_total[1:] |= is_total[:-1] & may_follow[1:]
    is_suspect = is_any & ~is_total & (cells.str.len_chars() > 2).to_numpy()
    return is_total, is_suspect & (10 * is_suspect.sum() < len(rows))
