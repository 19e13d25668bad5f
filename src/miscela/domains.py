"""The values that a column may hold, which decide how it is checked, shown and drawn."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats


class Domain(NamedTuple):
    noun: str
    plural: str
    is_discrete: bool = False
    is_coded: bool = False
    """Whether the values are codes that stand for categories."""
    rule: str = ""
    """Completes the sentence "Values must be ...", if not every number will do."""
    outside: Callable[[Floats], Array] = np.isinf
    """Which values break the rule. NaN breaks none."""


def _is_no_count(values: Floats) -> Array:
    return (values < 0) | (values > np.floor(values))


REAL = Domain("measurement", "measurements")
COUNT = Domain("count", "counts", True, rule="whole numbers from 0 up", outside=_is_no_count)
CATEGORY = Domain("category", "categories", is_discrete=True, is_coded=True)
