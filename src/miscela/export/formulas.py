"""Arithmetic on a row's cells, recorded once so that each target can write it out.

A constant is a number, or has one for each component, and so has whatever is worked out from it.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np


class Formula:
    """An operation, by ONNX's name for it if it has one, and its operands."""

    __array_ufunc__ = None  # so that NumPy leaves a sum or a product to this class

    def __init__(self, operation: str, *operands: Any) -> None:
        self.operation, self.operands = operation, operands

    def __add__(self, other: Any) -> "Formula":
        return self if is_zero(other) else Formula("Add", self, other)

    def __mul__(self, other: Any) -> Any:
        return 0.0 if is_zero(other) else Formula("Mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> "Formula":
        return self if is_zero(other) else Formula("Sub", self, other)

    def __rsub__(self, other: Any) -> "Formula":
        return Formula("Sub", other, self)

    def __truediv__(self, other: Any) -> "Formula":
        return Formula("Div", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return 0.0 if is_zero(other) else Formula("Div", other, self)

    def __pow__(self, other: Any) -> "Formula":
        return Formula("Pow", self, other)

    def __abs__(self) -> "Formula":
        return Formula("Abs", self)

    def __lt__(self, other: Any) -> "Formula":
        return Formula("Less", self, other)

    def __gt__(self, other: Any) -> "Formula":
        return Formula("Less", other, self)

    def __le__(self, other: Any) -> "Formula":
        return Formula("LessOrEqual", self, other)


def where(test: Any, then: Any, otherwise: Any) -> Formula:
    """No gap is less than a number. Both results may be worked out, so neither may fail."""
    return Formula("Where", test, then, otherwise)


def apply(function: str, value: Any) -> Any:
    """Exp, Log, Sqrt, Cos or Sin."""
    if isinstance(value, Formula):
        return Formula(function, value)
    return getattr(np, function.lower())(value)


def in_order(results: Iterable[Any]) -> dict[Formula, int]:
    """All that these need, each after its operands, with how often it is used."""
    uses: dict[Formula, int] = {}
    waiting = [(each, False) for each in results]
    while waiting:
        formula, is_ready = waiting.pop()
        if is_ready or formula in (uses if isinstance(formula, Formula) else ()):
            uses[formula] = uses.get(formula, 0) + 1
        elif isinstance(formula, Formula):
            waiting += [(formula, True), *((each, False) for each in formula.operands)]
    return uses


def is_zero(value: Any) -> bool:
    return not (isinstance(value, Formula) or np.any(value))
