"""Whether the data says in what order a column's categories come. The alphabet is no such order."""

import re
from itertools import pairwise

from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.words import listed

_LEADING_NUMBER = re.compile(r"\s*(-?[0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]+)?)")


def check_ordered(columns: Columns, at: int) -> None:
    """Pass numbers, text that starts with its code, a declared order, and two of anything."""
    categories = columns.categories[at] or ()
    declared = dict(columns.orders).get(at, ())
    if len(categories) <= 2 or {*categories} <= {*declared}:
        return
    codes = [float(found[1]) for found in map(_LEADING_NUMBER.match, categories) if found]
    if len(codes) == len(categories) and all(low < high for low, high in pairwise(codes)):
        return
    shown = listed(repr(name[:40]) for name in categories)
    raise InputError(
        f"The ordinal family needs the order of the answers in {columns.describe(at)}: {shown}. "
        "Name them all from the lowest, as in "
        "--order never,sometimes,often. Or give numbers or an ordered categorical, or fit the "
        "column as categorical."
    )
