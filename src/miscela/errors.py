"""What miscela raises and warns."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the cause and a way forward."""

    __module__ = "miscela"


class FitWarning(UserWarning):
    """The fit finished, but something about it deserves a look."""

    __module__ = "miscela"


class CollapseError(InputError):
    """An update has no finite answer, as when a covariance matrix becomes singular."""

    def __init__(self, message: str, component: int | None = None) -> None:
        super().__init__(message)
        self.component = component


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """The value of an argument or an option that must be one of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value


def check_number(name: str, value: Any, *keywords: Any, positive: bool = False) -> None:
    """An argument that is a finite number from 0, or else one of the keywords."""
    if any(type(value) is type(keyword) and value == keyword for keyword in keywords):
        return
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf) or (positive and value == 0):
        wanted = [*map(repr, keywords), "a number above 0" if positive else "a number from 0"]
        raise InputError(f"{name} must be {' or '.join(wanted)}, not {value!r}.")


def check_whole(name: str, value: Any, least: int, otherwise: str = "") -> int:
    """An argument that counts something. `otherwise` tells what else it may be."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least}{otherwise}, not {value!r}.")
    return int(value)


def check_counts(name: str, value: Any, otherwise: str) -> tuple[int, ...]:
    """One count or several to choose among, rising."""
    value = value.tolist() if hasattr(value, "tolist") else value
    several = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else []
    return tuple(sorted({check_whole(name, each, 1, otherwise) for each in several or [value]}))
