"""The values that options take. A check gets a flag and a value, and returns the value to keep."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any

from miscela.errors import InputError, check_choice
from miscela.words import short

_MOST_COUNTS = 200


def one_of(*choices: str) -> Callable[[str, Any], str]:
    return partial(check_choice, choices=choices)


def check_share(flag: str, share: Any) -> Any:
    if not (isinstance(share, Real) and 0 < float(share) < 1):
        raise InputError(f"{flag} must be a number between 0 and 1, such as 0.1, not {share!r}.")
    return share


def check_column(flag: str, name: Any) -> str:
    if not isinstance(name, str):
        raise InputError(f"{flag} must be the name of a column of the table.")
    return name


def check_names(flag: str, names: Any) -> str | list[Any]:
    if not isinstance(names, Iterable):
        raise InputError(f"{flag} must be a name or a list, not {names!r}.")
    return names if isinstance(names, str) else list(names)


def check_any_names(flag: str, names: Any) -> str | list[Any] | None:
    """An empty list is the same as leaving the option out."""
    return check_names(flag, names) or None


def check_effects(flag: str, names: Any) -> str | list[Any]:
    return check_names(flag, names) or "none"


def as_texts(flag: str, texts: Any) -> tuple[str, ...]:
    return tuple(map(str, [texts] if isinstance(texts, str | Real) else texts))


def check_counts(flag: str, counts: Any) -> Any:
    if isinstance(counts, Iterable) and not isinstance(counts, str | range):
        counts = list(counts)
    counts_in(flag, counts)
    return counts


def counts_in(flag: str, k: Any) -> list[int] | None:
    """The numbers that such as 3, [2, 4] or "2-6" stand for, rising. "auto" gives None."""
    if isinstance(k, str) and k.strip().lower() == "auto":
        return None
    spans: list[Any] = [k] if not isinstance(k, list) else k
    if isinstance(k, str):
        found = [re.fullmatch(r" *(\d{1,18}) *(?:- *(\d{1,18}) *)?", x) for x in k.split(",")]
        spans = [span and range(int(span[1]), int(span[2] or span[1]) + 1) for span in found]
    spans = [range(int(x), int(x) + 1) if isinstance(x, Integral) else x for x in spans]
    if not spans or not all(isinstance(x, range) and x and min(x[0], x[-1]) > 0 for x in spans):
        raise InputError(
            f"{flag} must be a whole number from 1, a range such as 2-6, or auto, not {k!r}."
        )
    if sum(map(len, spans)) > _MOST_COUNTS:
        raise InputError(
            f"{flag} can name at most {_MOST_COUNTS} numbers to choose among. Narrow the range, "
            f"or list a few, as in {flag} 50,100,200."
        )
    return sorted({count for span in spans for count in span})


def check_families(flag: str, family: Any) -> Any:
    from miscela.families.registry import FAMILIES  # It loads the kernels, which help must not.

    for column, name in families_in(family).items():
        choices = [*FAMILIES] if column != "" else ["auto", *FAMILIES]
        one_of(*choices)(flag, name)
    return family


def families_in(family: Any) -> dict[str, str]:
    """Each named column's family. That of columns in general is under the empty name."""
    if isinstance(family, Mapping):
        return dict(family)
    pairs = (each.rpartition("=") for each in str(family).split(","))
    return {column.strip(): name.strip().lower() for column, _, name in pairs}


def check_numbers(example: str, flag: str, numbers: Any) -> Any:
    try:
        numbers_in(numbers)
    except (TypeError, ValueError):
        raise InputError(f"{flag} must give each column {example}, not {numbers!r}.") from None
    return numbers


def numbers_in(numbers: Any) -> dict[str, float]:
    """By column, from a mapping or from such as "hour=24,heading=360"."""
    if not isinstance(numbers, Mapping):
        numbers = dict(each.rsplit("=", 1) for each in str(numbers).split(",")) if numbers else {}
    return {str(column).strip(): float(number) for column, number in numbers.items()}


def check_pairs(flag: str, pairs: Any) -> tuple[str, ...]:
    """In the form that the command line takes."""
    try:
        found = pairs_in(pairs)
    except (TypeError, ValueError):
        raise InputError(
            f"{flag} must be pairs of rows, by their positions from 0: 3,17 on the command line, "
            f"or [(3, 17)] in Python. It is {short(repr(pairs), 60)}."
        ) from None
    for row, _ in (pair for pair in found if pair[0] == pair[1]):
        raise InputError(f"{flag} pairs row {row} with itself. Name two rows.")
    return tuple(dict.fromkeys(f"{min(pair)},{max(pair)}" for pair in found))


def pairs_in(pairs: Any) -> list[tuple[int, int]]:
    """From pairs of numbers, or from such as "3,17" or "3:17,4:9"."""
    pairs = [pairs] if isinstance(pairs, str) else list(pairs)
    found: list[Any] = []
    for each in [pairs] if pairs and isinstance(pairs[0], Integral) else pairs:
        if isinstance(each, str):
            rows = [*map(int, re.split("[,:; ]+|(?<=[0-9])-", each.strip()))]
            found += zip(rows[::2], rows[1::2], strict=True)
        else:
            found.append(each)
    found = [(operator.index(first), operator.index(second)) for first, second in found]
    if not all(0 <= row < 2**62 for pair in found for row in pair):
        raise ValueError(found)
    return found


def check_whole(flag: str, number: Any) -> Any:
    if not isinstance(number, Integral) or int(number) < 0:
        raise InputError(f"{flag} must be a whole number from 0, not {number!r}.")
    return number
