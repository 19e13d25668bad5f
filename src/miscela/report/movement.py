"""How the groups of a refit moved from those that it started with."""

import math
from collections.abc import Iterator

from miscela.layout import TextTable
from miscela.report.estimates import Exhibit
from miscela.report.findings import Findings, Shift
from miscela.words import percent, rounding_for, short

_MOST_GROUPS, _MOST_SHIFTS = 50, 3
_NOTABLE = 0.2  # Cohen's small effect


def exhibits(findings: Findings) -> Iterator[Exhibit]:
    """Each group's largest shift, and a few more if they are notable."""
    if not findings.movement:
        return
    (moves, rows_kept, _), rows = findings.movement, []
    for move in moves[:_MOST_GROUPS]:
        shifts = sorted(move.shifts, key=lambda shift: -abs(shift.size))[:_MOST_SHIFTS]
        notable = [shift for shift in shifts if abs(shift.size) >= _NOTABLE] or shifts[:1]
        first, *others = [*map(_worded, notable)] or ["vanished"]
        shares = f"{percent(move.share_before, 1)} to {percent(move.share_after, 1)}"
        kept = "" if move.vanished or math.isnan(move.rows_kept) else percent(move.rows_kept)
        rows.append([findings.label(move.group), shares, kept, first])
        rows += [["", "", "", words] for words in others]
    note = f"The first {_MOST_GROUPS} of {len(moves):,} groups." * (len(moves) > _MOST_GROUPS)
    caption = (
        "The groups have the numbers that they had in the model that the fit started from, "
        f"and {percent(rows_kept)} of these rows are in the same group under both."
    )
    header = ["Group", "Share", "Rows kept", "Moved most in"]
    yield Exhibit("Moved", caption, TextTable(header, rows, note, (0, 3)))


def _worded(shift: Shift) -> str:
    column, category, before, after, size, *spreads = shift
    if category is not None:
        change = f"{percent(round(before, 4))} to {percent(round(after, 4))}"
        return f"{short(column, 24)} = {short(category, 16)}: {change}"
    show = rounding_for(spreads)
    return f"{short(column, 24)}: {show(before)} to {show(after)} ({size:+z.1f} sd)"
