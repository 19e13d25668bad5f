"""The loop's settings: their checks, and the stopping rule that they select."""

import math
from typing import Any, Literal

import numpy as np

from miscela.em.model import Problem
from miscela.em.stopping import NearOptimum, Rule, SmallChange, SmallGain
from miscela.errors import InputError

_NUMBERS = (float, int, np.floating, np.integer)


def check_max_iter(max_iter: int) -> None:
    if not isinstance(max_iter, (int, np.integer)) or max_iter < 0:
        raise InputError(f"max_iter must be a whole number, 0 or more, not {max_iter!r}.")


def choose_rule(
    problem: Problem, start: Any, tol: float | Literal["auto"], param_tol: float | None, gap: float
) -> Rule | None:
    """None stands for `tol=0`, which runs every iteration."""
    if tol != "auto":
        _check_tolerance(tol, 'tol must be "auto" or')
    if param_tol is not None:
        _check_tolerance(param_tol, "param_tol must be None or")
        return SmallChange(problem, param_tol, start)
    if tol == "auto":
        _check_tolerance(gap, "gap must be")
        return NearOptimum(problem, gap)
    return SmallGain(problem, tol) if tol else None


def _check_tolerance(value: Any, demand: str) -> None:
    if not (isinstance(value, _NUMBERS) and 0 <= value < math.inf):
        raise InputError(f"{demand} a number, 0 or more, not {value!r}.")
