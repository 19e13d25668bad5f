"""When to stop. A rule passes judgement on plain EM steps only, never on an extrapolation."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from miscela.em.change import is_unmoved, relative_change
from miscela.em.model import Point, Problem
from miscela.kernels.helpers import helper

_MARGIN = 0.25  # of the gap: estimates of the remaining gain err on the low side
_NEGLIGIBLE = 1e-4  # of a small gain: this is the end, whatever the rate
_PATIENCE = 10  # steps that rounding hides, with no sign of progress
_NO_CHANGE = 1e-20


# These functions work on a `Rule`, or on the compiled loop's record with the same fields.


@helper
def extrapolated(rule: Any, gain: float, slowest_rate: float) -> None:
    """Note an extrapolation, with the accelerator's estimates for plain steps from there."""
    rule.gain, rule.rate, rule.earlier_rate = math.nan, math.inf, math.inf
    rule.slowest_rate, rule.remaining = slowest_rate, _tail(gain, slowest_rate)


@helper
def _follow(rule: Any, gain: float) -> None:
    rule.earlier_rate = rule.rate
    rule.rate = abs(gain) / rule.gain if rule.gain > 0 else math.inf
    rule.gain, rate = abs(gain), rule.slowest_rate
    if math.isnan(rate):
        rate = max(rule.earlier_rate, rule.rate)
    elif rate < rule.rate < math.inf:
        rate = rule.rate
    rule.remaining = _tail(rule.gain, rate)


@helper
def _tail(gain: float, rate: float) -> float:
    """The sum of all later gains, if each is `rate` times the one before."""
    return gain * rate / (1 - rate) if rate < 1 else math.inf


@helper
def begin(rule: Any, gap: float, total_weight: float, unit: float) -> None:
    """Set up `NearOptimum`, whose own tests follow."""
    rule.gap, rule.small = _MARGIN * gap * unit, gap * unit * min(0.01, 10 * unit / total_weight)
    rule.least_gain, rule.highest, rule.n_idle = math.inf, -math.inf, 0
    extrapolated(rule, math.nan, math.nan)


@helper
def may_be_fixed(rule: Any) -> bool:
    """While gains shrink gradually, there is no need to look for a fixed point."""
    return not 1e-3 < rule.rate < math.inf


@helper
def is_small(rule: Any, gain: float) -> bool:
    rate = 0.0 if math.isnan(rule.slowest_rate) else rule.slowest_rate
    return _is_near(rule, gain, _tail(gain, rate))


@helper
def is_hidden(rule: Any, gain: float, resolution: float, monotone: bool) -> bool:
    """Whether a gain is better told from the length of the step than from the objective."""
    is_unclear = gain < 8 * resolution or not monotone
    return is_unclear and abs(gain) + resolution > rule.small * _NEGLIGIBLE


@helper
def is_idle(rule: Any, gain: float, objective: float, resolution: float) -> bool:
    """Whether the steps have been rounding error for some time."""
    if gain < rule.least_gain or abs(objective - rule.highest) > resolution:
        rule.least_gain, rule.highest, rule.n_idle = gain, objective, 0
    else:
        rule.n_idle += 1
    return bool(rule.n_idle >= _PATIENCE)


@helper
def has_converged(rule: Any, gain: float) -> bool:
    """Note a plain step's gain, and say whether it ends the fit."""
    _follow(rule, gain)
    if not _is_near(rule, rule.gain, rule.remaining):
        return False
    rule.remaining = min(rule.remaining, rule.gap)
    return True


@helper
def _is_near(rule: Any, gain: float, remaining: float) -> bool:
    return bool(gain <= rule.small * _NEGLIGIBLE or (gain <= rule.small and remaining <= rule.gap))


class Rule:
    """Never stops, and is the base of the rules that do.

    Every rule follows the rate of convergence: near an optimum each gain is a share `rate` of
    the one before, so gain · rate / (1 − rate) remains (Aitken's extrapolation).
    """

    gain: float
    """Of the last plain step, or NaN if an extrapolation has come since."""
    rate: float
    """The ratio of the last two gains of consecutive plain steps."""
    remaining: float
    is_ending = False
    """The next plain step is the last."""

    def __init__(self) -> None:
        extrapolated(self, math.nan, math.nan)

    def is_fixed_point(self, before: Any, after: Any) -> bool:
        """Whether an M-step changed nothing, so that no further pass is needed."""
        return False

    def is_small(self, gain: float) -> bool:
        """Whether a plain step with this gain could end the fit."""
        return False

    def stepped(self, before: Point, after: Point) -> bool:
        """Note a plain step, and say whether the fit has converged."""
        _follow(self, after.objective - before.objective)
        return self.is_ending


class NearOptimum(Rule):
    """`tol="auto"`: stop when less than `gap` remains to be gained.

    A slow direction can hide behind a fast one, and on a plateau the gains shrink before they
    grow. So the gain itself must be small too: small enough for a direction with 1 − rate of
    10 / n, since the more rows there are, the flatter a likelihood can be.
    """

    def __init__(self, problem: Problem, gap: float) -> None:
        self._problem = problem
        begin(self, gap, problem.total_weight, problem.unit)

    def is_fixed_point(self, before: Any, after: Any) -> bool:
        return may_be_fixed(self) and is_unmoved(before, after)

    def is_small(self, gain: float) -> bool:
        return is_small(self, gain)

    def stepped(self, before: Point, after: Point) -> bool:
        problem = self._problem
        gain, resolution = after.objective - before.objective, problem.resolution(after.objective)
        if is_hidden(self, gain, resolution, problem.monotone):
            if problem.movement:
                step = problem.movement(before.params, after.params)
                gain = problem.total_weight * float(step @ step)
                gain = 0.0 if is_idle(self, gain, after.objective, resolution) else gain
            elif abs(gain) <= resolution or (gain < 0 and problem.monotone):
                gain = 0.0
        return has_converged(self, gain)


class SmallGain(Rule):
    """A numeric `tol`, as in scikit-learn: one more step after a gain below `tol` for each row."""

    def __init__(self, problem: Problem, tol: float) -> None:
        super().__init__()
        self._small = tol * problem.total_weight

    def is_small(self, gain: float) -> bool:
        return gain < self._small

    def stepped(self, before: Point, after: Point) -> bool:
        is_last = super().stepped(before, after)
        self.is_ending = self.gain < self._small
        return is_last


class SmallChange(Rule):
    """`param_tol`: stop after a step that moves no parameter by more than this."""

    def __init__(self, problem: Problem, param_tol: float, start: Any) -> None:
        super().__init__()
        self._param_tol = param_tol
        self._measure: Callable[[Any, Any], Any] = (
            getattr(problem.model, "relative_change", None)
            or problem.movement
            or partial(relative_change, start)
        )

    def is_fixed_point(self, before: Any, after: Any) -> bool:
        change = np.abs(self._measure(before, after)).max()
        self.is_ending = change <= self._param_tol
        return bool(self.is_ending and change <= _NO_CHANGE)


def choose_rule(
    problem: Problem, start: Any, tol: float | Literal["auto"], param_tol: float | None, gap: float
) -> Rule | None:
    """None stands for `tol=0`, which runs every iteration."""
    if param_tol is not None:
        return SmallChange(problem, param_tol, start)
    if tol == "auto":
        return NearOptimum(problem, gap)
    return SmallGain(problem, tol) if tol else None
