"""How the groups of a refit moved from those that it started with."""

import math
from collections.abc import Iterator
from typing import Any

from miscela.layout import TextTable
from miscela.report.findings import Findings, Shift
from miscela.words import group_label, percent, rounding_for, short

_MOST_GROUPS, _MOST_SHIFTS = 50, 3
_NOTABLE = 0.2  # Cohen's small effect


def members(findings: Findings) -> dict[str, Any]:
    """Those of the record."""
    if not (moved := findings.movement):
        return {}
    return {"movement": moved.groups, "rows_kept": moved.rows_kept}


def sentences(findings: Findings) -> Iterator[str]:
    if moved := findings.movement:
        yield (
            "The groups have the numbers that they had in the model that the fit started from, "
            f"and {percent(moved.rows_kept)} of these rows are in the same group under both."
        )


def table(findings: Findings) -> TextTable:
    """Each group's largest shift, and a few more if they are notable."""
    moves = findings.movement.groups if findings.movement else ()
    rows = []
    for move in moves[:_MOST_GROUPS]:
        shifts = sorted(move.shifts, key=lambda shift: -abs(shift.size))[:_MOST_SHIFTS]
        shifts = shifts[:1] + [shift for shift in shifts[1:] if abs(shift.size) >= _NOTABLE]
        first, *others = [*map(_worded, shifts)] or ["vanished"]
        shares = f"{percent(move.share_before, 1)} to {percent(move.share_after, 1)}"
        kept = "" if move.vanished or math.isnan(move.rows_kept) else percent(move.rows_kept)
        rows.append([group_label(move.group, findings.group_names), shares, kept, first])
        rows += [["", "", "", words] for words in others]
    note = f"The first {_MOST_GROUPS} of {len(moves):,} groups." * (len(moves) > _MOST_GROUPS)
    return TextTable(["Group", "Share", "Rows kept", "Moved most in"], rows, note, (0, 3))


def _worded(shift: Shift) -> str:
    if shift.category is not None:
        name = f"{short(shift.column, 24)} = {short(shift.category, 16)}"
        return f"{name}: {percent(round(shift.before, 4))} to {percent(round(shift.after, 4))}"
    show = rounding_for([shift.spread_before, shift.spread_after])
    change = f"{show(shift.before)} to {show(shift.after)} ({shift.size:+z.1f} sd)"
    return f"{short(shift.column, 24)}: {change}"
