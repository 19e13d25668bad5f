"""Where the table starts and ends among titles, units, totals and notes."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from miscela.arrays import Floats, Mask
from miscela.errors import InputError
from miscela.tables.asides import BRIEF_SUMMARY, SUMMARY, Asides
from miscela.tables.grid import RawTable
from miscela.tables.options import ReadOptions
from miscela.tables.table import ROW_NAMES, RawRows, distinct_names, excerpt
from miscela.words import counted

_MARGIN_CELLS = 100_000
_REMARK = re.compile(r"(?i)[#*†©(`]|.*:|sep=|(sources?|notes?|quelle|exported|generated|end of)\b")
_NOTE = r"^\s*(//|[;!*]|(--|%+|\w+:)\s)"
_PLAIN = re.compile(r"[-+−]?[0-9.,'’\s]+(?:[eE][-+]?[0-9]+)?")
_IMPORT_ID = r"^\{\W*ImportId"
_YEAR = re.compile(r"(?:18|19|20)[0-9]{2}")
_UNIT = re.compile(r"[(\[].*[)\]]|[kcmµn]?[gmlLs]|%|°.?|units?|\w{1,3}/\w{1,3}")


class Layout(NamedTuple):
    """The table's first line, its columns by position in the grid, and which hold figures."""

    first_line: int
    columns: dict[int, str]
    numeric: frozenset[int]
    header: list[str]


def cut_table(
    grids: Iterable[RawTable], options: ReadOptions, notes: list[str]
) -> Iterator[RawRows]:
    """The rows of the table in successive grids of one source."""
    layout, empty_rows, asides = None, 0, Asides(options.skip_footer != 0)
    for grid in grids:
        if options.skip_rows:
            grid = grid[grid.lines > options.skip_rows]
        is_blank = grid.blank_in(range(grid.cells.width))
        if is_blank.all():
            continue
        layout = layout or _find_layout(grid[~is_blank], options, notes)
        is_within = grid.lines >= layout.first_line
        rows = grid[is_within & ~is_blank]
        if grid.is_last and (footer := _count_footer(rows, layout, options)):
            notes.append(_skipped(rows[-footer:], "below the table"))
            rows = rows[:-footer]
        if len(rows):
            is_within &= (grid.lines <= rows.lines[-1]) | (not grid.is_last)
            is_spacer = is_within & is_blank & ~_is_all_missing(grid, layout)
            empty_rows += int(is_spacer.sum())
            rows = asides.removed(grid[is_within & ~is_spacer], layout.header, layout.numeric)
            yield _piece(rows, layout, options)
    notes.extend(asides.notes())
    if empty_rows:
        notes.append(f"Skipped {counted(empty_rows, 'empty row')}.")


def _is_all_missing(grid: RawTable, layout: Layout) -> Mask:
    """Which rows, if blank, are rows of missing values rather than space.

    With no text to tell a row by, its position is all that ties it to the user's own data.
    """
    if grid.unit != "line" or not layout.numeric.issuperset(layout.columns):
        return np.zeros(len(grid), bool)
    if len(layout.columns) == 1:
        return grid.cells.to_series().eq_missing("").to_numpy()  # spelt out as ""
    return grid.fields > max(layout.columns)


def _margin(grid: RawTable) -> int:
    """How many rows to study at either end."""
    return min(max(_MARGIN_CELLS // grid.cells.width, 12), 200)


def _skipped(rows: RawTable, where: str) -> str:
    first, last = rows.lines[[0, -1]]
    which = f"{rows.unit} {first}" if first == last else f"{rows.unit}s {first} to {last}"
    return f"Skipped {which}, {where}: {excerpt(rows.quoted(0))}."


def _find_layout(grid: RawTable, options: ReadOptions, notes: list[str]) -> Layout:
    # Of a block of comments only the last can be the header, as NumPy writes it.
    lead = max(int(np.argmin(grid.first_is(r"^#+(\s|$)"))) - 1, 0) * (options.skip_rows is None)
    top = grid[lead : lead + _margin(grid)]
    lower = slice(len(top) // 2, None)
    numeric = top.figures[lower].sum(axis=0) > top.words[lower].sum(axis=0)
    width = int(np.median(top.fields[lower]))

    start, has_header = _header_below_notes(top, numeric, width) or _find_start(top, numeric, width)
    if options.skip_rows is not None:
        start, has_header = 0, has_header or start > 0
    has_header = has_header if options.header is None else options.header
    if lead + start:
        notes.append(_skipped(grid[: lead + start], "above the table"))

    grid, body = grid[lead:], start + has_header
    if has_header and (ids := np.flatnonzero(top[body : body + 2].first_is(_IMPORT_ID))).size:
        notes.append(_skipped(top[body : body + ids[0] + 1], "Qualtrics' questions and their IDs"))
        body += int(ids[0]) + 1
    elif has_header and options.header is None and _is_units(top, body, numeric):
        notes.append(_skipped(top[body : body + 1], "units or a rule under the header"))
        body += 1
    rows = grid[body:]

    def is_empty(position: int) -> bool:
        return bool(rows.blank_in([position]).all())

    names = [""] * width
    if has_header:
        names = [_tidy(name) for name in top.row(start)[: top.fields[start]]]
        names[0] = names[0].removeprefix("# ")
        is_short = len(names) == width - 1 and not is_empty(width - 1)
        if is_short and rows.cells.to_series().is_unique().all():
            names.insert(0, "")
            notes.append("The header is one name short, so the first column is R's row names.")
        if not names[0] and all(names[1:2]) and not is_empty(0):
            names[0] = ROW_NAMES
    else:
        notes.append("There is no header, so the columns are called x0, x1 and so on.")
    kept = {at: name for at, name in enumerate(names) if name or not is_empty(at)}
    columns = dict(zip(kept, distinct_names(kept.values()), strict=True))
    notes.extend(
        f"A second column {kept[at]!r} is called {name!r}."
        for at, name in columns.items()
        if kept[at] not in ("", name)
    )
    first_line = int(grid.lines[body - 1] + 1 if has_header else grid.lines[start])
    positions = frozenset(np.flatnonzero(numeric).tolist())
    # A row of data could equal a header of figures, or a lone word above text.
    is_plain = has_header and (top.words[start, numeric].any() if positions else width > 1)
    return Layout(first_line, columns, positions, top.row(start)[:width] * bool(is_plain))


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def _header_below_notes(top: RawTable, numeric: Mask, width: int) -> tuple[int, bool] | None:
    """A note may hold the separator, but has a mark in front or a space after it, as prose does."""
    is_spaced = top.cells.select(pl.any_horizontal(pl.all().str.starts_with(" "))).to_series()
    is_note = top.first_is(_NOTE) | is_spaced.fill_null(False).to_numpy()
    n_notes = int(np.argmin(is_note | (top.fields != width)))
    if not is_note[:n_notes].any():
        return None
    start, has_header = _find_start(rest := top[n_notes:], numeric, width)
    names = rest.row(start)[:width]
    is_units = 2 * sum(bool(_UNIT.fullmatch(name)) for name in names) >= sum(map(bool, names))
    # Among words, only answers that repeat show that the first row is not one of them.
    is_plain = numeric.any() or rest.recurring(len(rest) - 1).any()
    return (n_notes + start, True) if has_header and is_plain and not is_units else None


def _heads_words(top: RawTable, row: int) -> bool:
    """A header's words are not found below, unless all together, as in joined exports."""
    names, rows = top.row(row), [*map(top.row, range(row + 1, len(top)))]
    others = {tuple(each) for each in rows if each != names}
    columns = [{*cells} for cells in zip(*others, strict=True)]
    # Where each column follows from the others, any row recurs only as a whole.
    is_free = len(others) > min(map(len, columns), default=0)
    if is_free and len({*names}) == len(names) and not any(map(set.__contains__, columns, names)):
        return True
    return bool(2 * top.recurring(row).sum() <= top.filled[row].sum())


def _find_start(top: RawTable, numeric: Mask, width: int) -> tuple[int, bool]:
    """The first row of the table, and whether it is a header."""
    filled = top.filled.sum(axis=1)
    usual = np.median(filled[len(top) // 2 :])
    is_wide = top.fields >= width - 1
    is_full = is_wide & (2 * filled > usual)
    is_hashed = top.first_is("^#")
    if not numeric.any():
        is_full &= ~top.first_is(r"^#+\s")
        start = int(np.argmax(is_full & (filled >= min(usual, 2))))
        return start, _heads_words(top, start)

    figures, words = top.figures[:, numeric].sum(axis=1), top.words[:, numeric].sum(axis=1)
    is_labels = is_wide & (words >= np.maximum(figures, 1))
    is_data = is_full & (figures > words) & (top.fields >= width)
    is_data &= ~is_hashed | is_hashed[-2:].all()
    follows_gap = np.diff(top.lines, prepend=top.lines[0]) > 1
    first = int(np.argmax(is_data)) if is_data.any() else len(top)
    # Export details such as "Rows,344" pass for data, but a gap and a full header follow them.
    restarts = np.flatnonzero((follows_gap & is_labels & (figures == 0) & (filled >= usual))[:20])
    if width > 1 and len(restarts) and 2 * is_data[: restarts[0]].sum() <= min(restarts[0] + 2, 8):
        first = max(first, int(restarts[0]) + 1)

    if first < len(top) and _is_numbered_header(top, first, numeric):
        return first, True
    labelled = np.flatnonzero(is_labels[:first]).tolist()
    full = [row for row in labelled if is_full[row]]
    if candidates := full or [row for row in labelled if filled[row] > 1]:
        # The header has the most different names: group names repeat, and units leave gaps.
        # Among equals take the first after the last gap, so that a doubt ends in a bad cell.
        blocks = np.cumsum(follows_gap)
        return max(
            candidates,
            key=lambda row: (
                not is_hashed[row] or top.fields[row] == width,
                len(set(top.row(row)[:width]) - {""}) + (not top.filled[row, 0]),
                blocks[row],
                row if is_hashed[row] else len(top),
                -row if width > 1 or not _REMARK.match(top.quoted(row)) else -len(top),
            ),
        ), True
    is_title = (figures == 0) & ((top.fields < width) | ((filled == 1) & (words == 1)))
    start = int(np.argmin(is_title))
    if start and filled[start - 1] > 1 and not (follows_gap[start] or is_hashed[start - 1]):
        return start - 1, True  # A header with too few names, which the rows will then show up.
    return start, False


def _is_numbered_header(top: RawTable, row: int, numeric: Mask) -> bool:
    """Names that pass for data, such as 0, 1, 2 or 1990, 2005 or 5mg, 10mg, found nowhere below."""
    names, values = ([*compress(top.row(at), top.figures[at])] for at in (row, -1))
    is_named_above = row > 0 and 2 * top.words[row - 1, numeric].sum() > numeric.sum()
    if len(names) < 2 or is_named_above or top.recurring(row).any():
        return False
    if not any(map(_PLAIN.fullmatch, names)):
        return len(values) == len(names) and all(map(_PLAIN.fullmatch, values))
    is_long = len(names) > 2 and top.filled[row].sum() > 3
    is_scale = is_long and _is_even(names) and not _is_even(values) and "." in "".join(values)
    return is_scale or _are_counted_off(names) or _are_years(names, top, row)


def _are_counted_off(names: list[str]) -> bool:
    """One by one, from 0 or from a year."""
    is_run = all(map(str.isdecimal, names)) and all(_steps(names) == 1)
    return is_run and (names[0] == "0" or len(names[0]) == 4)


def _are_years(names: list[str], top: RawTable, row: int) -> bool:
    """In rising or falling order, above figures that are mostly not years."""
    if len(names) < 3 or not all(map(_YEAR.fullmatch, names)):
        return False
    below = top.cells[row + 1 :].to_numpy()[top.figures[row + 1 :]]
    n_years = sum(bool(_YEAR.fullmatch(cell.strip())) for cell in below)
    return bool(abs(np.sign(_steps(names)).mean()) == 1 and 2 * n_years < len(below))


def _steps(cells: list[str]) -> Floats:
    return np.diff(pl.Series(cells, dtype=pl.String).cast(pl.Float64, strict=False).to_numpy())


def _is_even(cells: list[str]) -> bool:
    steps = _steps(cells)
    return bool(len(steps) and steps[0] > 0 and np.allclose(steps, steps[0], atol=0))


def _is_units(top: RawTable, row: int, numeric: Mask) -> bool:
    if row + 1 >= len(top) or top.figures[row].any():
        return False
    if re.fullmatch("[-=:+ ]+", top.quoted(row)):
        return True  # A rule, or the units of columns that have none.
    labels = {*compress(top.row(row), top.words[row] & numeric)}
    is_alone = len(labels) > 1 and not top.filled[row, ~numeric].any()
    return is_alone or any(map(_UNIT.fullmatch, labels))


def _count_footer(grid: RawTable, layout: Layout, options: ReadOptions) -> int:
    if options.skip_footer is not None:
        return min(options.skip_footer, len(grid))
    end = grid[-_margin(grid) :]
    count = 0
    while count < len(end) - 1 and _is_footer(end, len(end) - 1 - count, layout):
        count += 1
    return count


def _is_footer(end: RawTable, row: int, layout: Layout) -> bool:
    filled = np.flatnonzero(end.filled[row])
    position = int(filled[0])
    label = end.row(row)[position]
    if not end.words[row, position]:
        return False
    if SUMMARY.fullmatch(label) or _is_brief_summary(end, row, position):
        return bool(end.words[row].sum() == 1 and not end.recurring(row)[position])
    is_remark = bool(_REMARK.match(label))
    if len(layout.columns) == 1:
        return is_remark and position in layout.numeric and not label.startswith("#")
    if end.recurring(row)[position]:
        return False
    is_apart = end.lines[row] > end.lines[row - 1] + 1
    is_prose = is_apart or " " in label
    if end.fields[row] <= max(layout.columns):
        is_data = end.figures[row, list(layout.numeric & set(filled))].any()
        return is_remark or (is_prose and not is_data)
    return len(filled) == 1 and (is_remark or is_apart or (is_prose and position in layout.numeric))


def _is_brief_summary(end: RawTable, row: int, position: int) -> bool:
    """As "Max" is below "Mean" or beside "Min", but not as the last of some dogs above a total."""
    above, label = (end.row(at)[position] for at in (row - 1, row))
    below = end.row(row + 1)[position] if row + 1 < len(end) else ""
    company = SUMMARY.fullmatch(above) or any(map(BRIEF_SUMMARY.fullmatch, (above, below)))
    return bool(company and BRIEF_SUMMARY.fullmatch(label))


def _piece(grid: RawTable, layout: Layout, options: ReadOptions) -> RawRows:
    width = max(layout.columns, default=0) + 1
    columns = dict(enumerate(grid.cells))
    advice = "Text that holds the separator needs quotation marks around it."
    _refuse_ragged(grid, ~grid.blank_in(columns.keys() - layout.columns), width, advice)
    if not options.pad_rows:
        advice = "Complete it, or pass --pad-rows if only values at the end are missing."
        _refuse_ragged(grid, grid.fields < width, width, advice)
    absent = columns[0].clear(len(grid))
    cells = {name: columns.get(position, absent) for position, name in layout.columns.items()}
    return RawRows(pl.DataFrame(cells), grid.span)


def _refuse_ragged(grid: RawTable, is_ragged: Mask, width: int, advice: str) -> None:
    if not is_ragged.any():
        return
    count = grid.fields[row := int(is_ragged.argmax())]
    fault = f"has {counted(count, 'field')} where the table has {width}"
    if count == width:
        fault = "has a value in a column that has no name and was empty until there"
    raise InputError(
        f"{grid.span.place(row)} {fault}: {excerpt(grid.quoted(row))}. {advice} "
        "If the table was misjudged, see --separator, --skip-rows and --skip-footer."
    )
