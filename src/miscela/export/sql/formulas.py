"""The formulas that only SQL needs. Their operands may also be nodes of SQL, and None is null.

PostgreSQL raises an error where a product overflows or underflows, so what is negligible becomes 0.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.export.formulas import Formula, apply, is_zero, where

NEGLIGIBLE = 1e-25  # in a column's units
_UNDERFLOW = -700.0  # PostgreSQL's EXP raises an error a little below this


def stored(value: Any) -> Formula:
    """In a column, so that it is worked out once for all the components."""
    return Formula("Stored", value)


def apart(value: Any, count: int) -> list[Formula]:
    """A formula for each of its components."""
    whole = stored(value)
    return [Formula("Part", whole, at) for at in range(count)]


def first_of(branches: Iterable[tuple[Any, Any]], otherwise: Any = None, of: Any = None) -> Any:
    """Each branch is a condition, or a value that `of` may have, and the result."""
    pairs = [*chain(*branches)]
    return Formula("Case", otherwise, of, *pairs) if pairs else otherwise


def picked(position: Formula, values: Iterable[Any]) -> Any:
    return first_of(enumerate(values), of=position)


def is_gap(value: Any) -> Formula:
    return Formula("IsNull", value)


def filled(value: Any, otherwise: Any = 0) -> Formula:
    return Formula("Coalesce", value, otherwise)


def total(terms: Iterable[Any]) -> Any:
    """Unlike `sum`, it does not grow deeper with each term."""
    kept = [term for term in terms if not is_zero(term)]
    return Formula("Add", *kept) if kept else 0.0


def greatest(values: Iterable[Any]) -> Formula:
    """Written within a CASE, DuckDB would work it out again for each branch."""
    return stored(Formula("Max", *values))


def winner(scores: Sequence[Any], labels: Iterable[Any]) -> Any:
    """The label of the first greatest score."""
    return first_of(zip(scores, labels, strict=False), of=greatest(scores))


def odds_of(
    scores: Sequence[Any], best: Formula, owners: Iterable[int], n_groups: int
) -> list[Any]:
    """Each group's weighted density over that of the best component. Noise, or -1, is last."""
    members: list[list[Any]] = [[] for _ in range(n_groups)]
    for owner, score in zip(owners, scores, strict=True):
        members[owner].append(where(score - best <= _UNDERFLOW, 0, apply("Exp", score - best)))
    return [*map(total, members)]


def offsets(values: Sequence[Any], origins: Floats, units: Floats | float = 1.0) -> list[Any]:
    """From one origin, or from one for each component."""
    return [value - own for value, own in zip(values, flushed(origins, units).T, strict=True)]


def products(matrix: Floats, vector: Sequence[Any]) -> list[Any]:
    """With one matrix, or with one for each component."""
    return [total(map(Formula.__mul__, vector, row.T)) for row in matrix.swapaxes(0, -2)]


def squared_length(values: Iterable[Any]) -> Any:
    """Gaps drop out."""
    return total(filled(value**2) for value in values)


def directions(values: Sequence[Any]) -> list[Any]:
    """At unit length, unless they have none."""
    radius = apply("Sqrt", squared_length(values))
    divisor = stored(where(radius > 0, radius, 1))
    return [value / divisor for value in values]


def flushed(values: Floats, units: Floats | float = 1.0) -> Floats:
    return np.where(abs(values) > NEGLIGIBLE * units, values, 0.0)
