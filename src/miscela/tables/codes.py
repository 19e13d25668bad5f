"""Numbers that stand for no answer, such as -9999, or 99 on a scale to 5.

Looking like a code is not enough, since a score can be 99. It must also lie where the column's
other values leave no room for it.
"""

import math
import re

import numpy as np

from miscela.arrays import Floats, Integers

_CODE = re.compile(
    r"-?(9+[78]?|99+\.9+|77+|88+)|-999\.25|-3276[78]|32767|65535|-?214748364[78]|4294967295"
    r"|-?1e\+(20|30)|9\.96921e\+36|-?3\.4\d*e\+38|-?1\.797\d*e\+308|-?9\.22337\d*e\+18"
)
_MOST_CODES = 3  # refused, don't know, not asked
_MOST_STEPS = 11  # of a rating scale
_HEAP = 5  # rows at one value: more than the end of a tail would have
_TAIL = 10  # values that show how quickly the column thins out
_SURPRISE = 8.0  # minus the log chance that a tail like a power law reaches so far


def may_be_code(value: float) -> bool:
    return value == -1 or bool(_CODE.fullmatch(spelt(value)))


def spelt(value: float) -> str:
    """As it was typed: in single precision, -999.9 has gained digits."""
    with np.errstate(over="ignore"):
        is_single = np.float32(value) == np.float64(value) and (value % 1 or abs(value) > 1e10)
    return f"{value:.{7 if is_single else 15}g}"


def find_codes(distinct: Floats, counts: Integers) -> list[float]:
    """Among a column's rising values, each in so many rows."""
    is_code = np.zeros(len(distinct), bool)
    for sign in -1, 1, -1:  # A far code at one end can hide one at the other.
        kept = np.flatnonzero(~is_code)[::sign]
        is_code[kept[len(kept) - _at_top(sign * distinct[kept], counts[kept], sign) :]] = True
    return list(distinct[is_code].tolist())


def _at_top(values: Floats, counts: Integers, sign: int) -> int:
    """How many of the greatest values are codes. With a sign of -1, all have been negated."""
    for size in range(min(_MOST_CODES, len(values) - 2), 0, -1):
        codes = values[-size:].tolist()
        is_run = codes[-1] == 9 and codes[0] >= 7
        are_codes = is_run or all(may_be_code(sign * x) and (x > 1 or size == 1) for x in codes)
        if are_codes and codes[0] > 0 and _lie_apart(values, counts, size, sign):
            return size
    return 0


def _lie_apart(values: Floats, counts: Integers, size: int, sign: int) -> bool:
    others, code, n_rows = values[:-size], values.item(-size), counts[-size:].sum()
    gap, steps, width = code - others[-1], np.diff(others), others[-1] - others[0]
    is_few = len(others) <= _MOST_STEPS
    if is_few and (steps != 1).any():  # Prices of 19, 29, 49 and 99 are all far apart.
        return bool(gap > 10 * width)
    if sign < 0 and others[-1] <= 0 and (code > 9 or (code > 1 and n_rows > 1)):
        return True  # Nothing else is below zero.
    before = counts[-size - 3 : -size]
    is_abrupt = n_rows >= _HEAP * before.max() or (is_few and before[-1] >= _HEAP)
    if n_rows >= _HEAP and gap > 1.5 * steps[-_TAIL:].mean() and is_abrupt:
        return True
    rows = others.repeat(counts[:-size])
    tail = rows[-_TAIL - 1 :] - rows[len(rows) // 2] + np.median(steps)
    if gap < width or tail[0] <= 0:
        return bool(gap > 10 * width)
    # Hill's (1975) index. Rows that agree on one far value are each further evidence.
    index = np.log(tail / tail[0]).mean()
    return bool(n_rows * math.log1p(gap / tail[-1]) > _SURPRISE * index)
