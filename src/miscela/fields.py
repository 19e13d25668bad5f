"""The members of a model file, checked as they are read."""

import sys
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np

from miscela.arrays import Floats
from miscela.errors import InputError

Value = TypeVar("Value")

SUM_TOLERANCE = 1e-6
_TYPE_NAMES: dict[type, str] = {str: "text", list: "a list"}
_LARGEST = sys.float_info.max


class Fields:
    """A JSON object whose members are checked as they are taken."""

    def __init__(self, members: Any, place: str = "") -> None:
        if not isinstance(members, dict):
            raise InputError(f"{place.rstrip('.')} must be an object.")
        self._left: dict[str, Any] = dict(members)
        self._place = place
        self._children: list[Fields] = []

    def complaint(self, key: str, fault: str) -> InputError:
        return InputError(f"{self._place}{key} {fault}.")

    def take(self, key: str) -> Any:
        if key not in self._left:
            raise self.complaint(key, "is missing")
        return self._left.pop(key)

    def __contains__(self, key: str) -> bool:
        return key in self._left

    def is_null(self, key: str) -> bool:
        """Take the member if it is null, and otherwise leave it to be read."""
        return self._left.get(key, ...) is None and self.take(key) is None

    def typed(self, key: str, kind: type[Value]) -> Value:
        value = self.take(key)
        value = list(value) if isinstance(value, tuple) else value
        if not isinstance(value, kind):
            raise self.complaint(key, f"must be {_TYPE_NAMES[kind]}")
        return value

    def choice(self, key: str, options: Collection[str]) -> str:
        value = self.typed(key, str)
        if value not in options:
            raise self.complaint(key, f"is {value[:60]!r}, not one of {', '.join(options)}")
        return value

    def distinct(self, key: str, *kinds: type) -> list[Any]:
        """A list of different values of the given types, with at least one."""
        values = self.typed(key, list)
        if not values or any(type(value) not in kinds for value in values):
            names = " or ".join(kind.__name__ for kind in kinds)
            raise self.complaint(key, f"must be a list of one or more values of type {names}")
        if len(set(values)) < len(values):
            raise self.complaint(key, "holds the same value twice")
        return values

    def numbers(self, key: str, *shape: int | None) -> Floats:
        """An array of finite numbers. None in the shape stands for any length but zero."""
        given = self.take(key)
        is_array = isinstance(given, np.ndarray)  # as in a pickle
        cells = np.asarray(given, np.float64 if is_array else object)
        if len(shape) != cells.ndim or any(
            found != (wanted or max(found, 1))
            for found, wanted in zip(cells.shape, shape, strict=True)
        ):
            lengths = " by ".join(str(length or "one or more") for length in shape)
            wanted = f"an array of {lengths} numbers" if shape else "a number"
            raise self.complaint(key, f"must be {wanted}")
        are_finite = (type(cell) in (int, float) and abs(cell) <= _LARGEST for cell in cells.flat)
        if not (np.isfinite(cells).all() if is_array else all(are_finite)):
            raise self.complaint(key, "must hold finite numbers only")
        return cells.astype(np.float64)

    def positive(self, key: str, *shape: int | None, or_zero: bool = False) -> Floats:
        values = self.numbers(key, *shape)
        if np.any(values < 0 if or_zero else values <= 0):
            raise self.complaint(key, "must not be negative" if or_zero else "must be positive")
        return values

    def whole(self, key: str, allowed: range) -> int:
        if (value := float(self.numbers(key))) % 1 or int(value) not in allowed:
            raise self.complaint(key, f"must be a whole number from {allowed[0]} to {allowed[-1]}")
        return int(value)

    def shares(self, key: str, *shape: int | None, others: float = 0.0) -> Floats:
        """Probabilities that sum to one along the last axis, together with `others`."""
        values = self.positive(key, *shape, or_zero=True)
        if values.max() > 1 + SUM_TOLERANCE or np.any(
            abs(values.sum(-1) + others - 1) > SUM_TOLERANCE
        ):
            raise self.complaint(key, "must sum to 1")
        return values

    def record(self, key: str) -> "Fields":
        return self._child(self.take(key), key)

    def records(self, key: str) -> list["Fields"]:
        if not (items := self.typed(key, list)):
            raise self.complaint(key, "is empty")
        return [self._child(item, f"{key}[{index}]") for index, item in enumerate(items)]

    def entries(self, key: str, count: int) -> "Fields":
        """A list of this length, whose members are called "[0]", "[1]" and so on."""
        if len(items := self.typed(key, list)) != count:
            raise self.complaint(key, f"must have {count} entries")
        return Fields({f"[{index}]": item for index, item in enumerate(items)}, self._place + key)

    def check_all_taken(self, version: int) -> None:
        for key in self._left:
            raise self.complaint(repr(key[:60]), f"is not a key of format {version}")
        for child in self._children:
            child.check_all_taken(version)

    def _child(self, members: Any, key: str) -> "Fields":
        self._children.append(Fields(members, f"{self._place}{key}."))
        return self._children[-1]
