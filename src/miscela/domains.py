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
    lowest: float = -np.inf
    is_ordered: bool = False
    """Whether the order of the categories is part of the model."""


def _is_no_count(values: Floats) -> Array:
    return (values < 0) | (values > np.floor(values))


def _is_not_positive(values: Floats) -> Array:
    return values <= 0


REAL = Domain("measurement", "measurements")
POSITIVE = Domain(
    "positive number", "measurements", rule="numbers above 0", outside=_is_not_positive, lowest=0.0
)
COUNT = Domain(
    "count", "counts", True, rule="whole numbers from 0 up", outside=_is_no_count, lowest=0.0
)
CATEGORY = Domain("category", "categories", is_discrete=True, is_coded=True)
RANK = CATEGORY._replace(is_ordered=True)
