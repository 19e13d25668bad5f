"""Cells that are known only to lie beyond a limit, such as <0.5 and >200.

Among rows, such a cell is one double between 4.5e307 and 9e307, whose lower bits hold its side and
its limit, much as Stata keeps its missing codes. No measurement can be that large, since its square
would overflow. So censored cells pass through every source, sample and merger of equal rows as
they are, and only what interprets a cell has to know of them. A limit keeps 11 digits.
"""

import numpy as np

from miscela.arrays import Array, Floats

BELOW, ABOVE = "[<≤⩽≦＜]=?|=<", "[>≥⩾≧＞]=?|=>"
SIGN = rf"(?:{BELOW}|{ABOVE})\s*"
"""Patterns for what stands before a limit."""

_LEAST, _BEYOND = 2.0**1022, 2.0**1023
LEAST_ABOVE = 1.5 * _LEAST
"""Censored cells from here on lie above their limits."""
_MARK = np.float64(_LEAST).view(np.uint64)
_IS_ABOVE = np.uint64(1 << 51)
_DROPPED = np.uint64(13)  # bits of a limit, to make room for the mark and the side


def censored(values: Floats, sides: Array) -> Floats:
    """Cells from values, which are limits where the side is -1 (below) or 1 (above)."""
    bits = np.asarray(values, np.float64).view(np.uint64) >> _DROPPED
    cells = (_MARK | bits | _IS_ABOVE * (sides > 0)).view(np.float64)
    return np.where(sides == 0, values, cells)


def has_censored(cells: Array) -> bool:
    """Quick where there is none."""
    if not (isinstance(cells, np.ndarray) and cells.dtype == np.float64 and cells.size):
        return False
    return bool(np.fmax.reduce(cells, axis=None) >= _LEAST and is_censored(cells).any())


def is_censored(cells: Floats) -> Array:
    return (cells >= np.float64(_LEAST)) & (cells < np.float64(_BEYOND))


def is_above(cells: Floats) -> Array:
    """Of censored cells, those that lie above their limit."""
    return cells >= np.float64(LEAST_ABOVE)


def sides(cells: Floats) -> Array:
    """-1 for each cell that is below its limit, 1 for one above, and 0 for any other."""
    return is_censored(cells) * np.where(is_above(cells), 1, -1)


def at_limits(cells: Floats) -> Floats:
    """With its limit in the place of each censored cell."""
    if not has_censored(cells):
        return cells
    limits = (cells.view(np.uint64) << _DROPPED).view(np.float64)
    return np.where(is_censored(cells), limits, cells)


def exact_only(cells: Floats) -> Floats:
    """With a gap in the place of each censored cell."""
    return np.where(is_censored(cells), np.nan, cells) if has_censored(cells) else cells


def exact_range(cells: Floats) -> tuple[Floats, Floats]:
    """For each column, the innermost limits. Clipped to these, every cell is known exactly."""
    limits, beyond, above = at_limits(cells), is_censored(cells), is_above(cells)
    low = np.max(limits, 0, where=beyond & ~above, initial=-np.inf)
    return low, np.min(limits, 0, where=beyond & above, initial=np.inf)


def within(values: Floats, limits: tuple[Floats, Floats] | None) -> Floats:
    """The values, with those beyond the limits censored."""
    if limits is None:
        return values
    sides = (values > limits[1]).astype(int) - (values < limits[0])
    return censored(values.clip(*limits), sides)
