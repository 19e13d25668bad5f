"""Categories by name, so that 1, 1.0 and "1" are the same one in any kind of table."""

import math
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

from miscela.answers import synonyms
from miscela.arrays import Array, Integers
from miscela.errors import FitWarning
from miscela.words import listed

Names = tuple[str, ...]

_TRUTHS = {"false": 0.0, "true": 1.0}
_GLANCE = 256


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def name_of(value: Any) -> str | None:
    """The category that a cell stands for, or None if it is missing."""
    if is_missing(value):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return str(math.floor(value))
    return str(value)


def sort_categories(names: Iterable[str | None], declared: Sequence[str] = ()) -> Names:
    """In the declared order if it has them all, or else numbers by their value and then text."""

    def order(name: str) -> tuple[bool, float, str]:
        number = _number(name)
        return number is None, number or 0.0, name

    used = {name for name in names if name is not None}
    if used.issubset(declared):
        return tuple(filter(used.__contains__, declared))
    return tuple(sorted(used, key=order))


def scores_of(categories: Sequence[str]) -> Array:
    """What ordered answers count for in a mean: their own numbers, or else 1, 2 and so on."""
    numbers = [*map(_number, categories)]
    return np.arange(1.0, len(numbers) + 1) if None in numbers else np.array(numbers)


def find_codes(names: Sequence[str | None], categories: Sequence[str]) -> Array:
    """The code of each name, and NaN for one that is missing or not among the categories."""
    exact = {name: code for code, name in enumerate(categories)}
    # A CSV file spells as "TRUE" or "1.0" what a frame held as True or 1, and reading trims cells.
    by_value = {_value(name): code for name, code in exact.items()}
    codes = {x: None if x is None else exact.get(x, by_value.get(_value(x))) for x in names}
    if unseen := [name for name, code in codes.items() if name and code is None]:
        for alike in synonyms([*exact, *unseen]):
            if len(known := exact.keys() & alike) == 1:
                codes |= dict.fromkeys(alike, exact[known.pop()])
    return np.array([codes[name] for name in names], np.float64)


def numbers_among(names: Iterable[str]) -> list[float]:
    return [number for number in map(_number, names) if number is not None]


def spellings(name: str) -> list[str]:
    """The commonest ways in which a typed column, cast to text, shows this category."""
    value = _value(name)
    if isinstance(value, str):
        return [name.strip(" "), value.lower(), value.upper(), value.title(), value.capitalize()]
    truths = [text for text, truth in _TRUTHS.items() if truth == value]
    wholes = [f"{value:.{places}f}" for places in range(4)] if value.is_integer() else []
    # Java, and so Spark, writes a large or a small double as 2.0E7.
    java = np.format_float_scientific(value, trim="0", exp_digits=1).upper().replace("+", "")
    return [name, repr(value), *wholes, *truths, *[java] * (not 1e-3 <= abs(value or 1) < 1e7)]


def factorize(values: Array) -> tuple[Array, Integers]:
    """The distinct values of a vector in order, and each one's position among them.

    It is `np.unique` with the inverse, without the sort of all the values. Objects that cannot be
    compared come in no particular order.
    """
    if values.dtype.kind == "O":
        items = values.tolist()
        found = [*dict.fromkeys(items)]
        with suppress(TypeError):
            found.sort()
        codes = {value: code for code, value in enumerate(found)}
        distinct = np.fromiter(found, object)
        return distinct, np.fromiter(map(codes.get, items), np.intp, len(items))
    distinct = np.unique(values[:: len(values) // _GLANCE + 1])
    positions: Array = distinct.searchsorted(values)
    if (is_new := distinct.take(positions, mode="clip") != values).any():
        distinct = np.union1d(distinct, values[is_new])
        positions = distinct.searchsorted(values)
    return distinct, positions


def warn_of_unseen(names: Sequence[str], categories: Sequence[str], column: str) -> None:
    unseen = compress(names, np.isnan(find_codes(names, categories)))
    if shown := listed((repr(name[:60]) for name in unseen), 6):
        warnings.warn(
            f"The model has not seen {shown} in {column}, and treats such cells as missing.",
            FitWarning,
            stacklevel=2,
        )


def _number(name: str) -> float | None:
    try:
        number = float(name)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _value(name: str) -> float | str:
    number = _TRUTHS.get(name.strip().lower(), _number(name))
    return name.strip() if number is None or abs(number) >= 2**53 else number
