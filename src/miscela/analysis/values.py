"""The values that options take. A check gets a flag and a value, and returns the value to keep."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any

from miscela.errors import InputError, check_choice

_MOST_COUNTS = 200


def one_of(*choices: str) -> Callable[[str, Any], str]:
    return partial(check_choice, choices=choices)


def check_share(flag: str, share: Any) -> Any:
    if not (isinstance(share, Real) and 0 < float(share) < 1):
        raise InputError(f"{flag} must be a number between 0 and 1, such as 0.1, not {share!r}.")
    return share


def check_seed(flag: str, seed: Any) -> Any:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"{flag} must be a whole number from 0, not {seed!r}.")
    return seed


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


def check_periods(flag: str, periods: Any) -> Any:
    try:
        periods_in(periods)
    except (TypeError, ValueError):
        raise InputError(
            f"{flag} must give each column its period, as in hour=24, not {periods!r}."
        ) from None
    return periods


def periods_in(periods: Any) -> dict[str, float]:
    """By column, from a mapping or from such as "hour=24,heading=360"."""
    if not isinstance(periods, Mapping):
        periods = dict(each.rsplit("=", 1) for each in str(periods).split(",")) if periods else {}
    return {str(column).strip(): float(period) for column, period in periods.items()}
