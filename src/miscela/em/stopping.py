"""When to stop. A rule passes judgement on plain EM steps only, never on an extrapolation."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from miscela.em.change import is_unmoved, relative_change
from miscela.em.model import Point, Problem

_MARGIN = 0.25  # of the gap: estimates of the remaining gain err on the low side
_NEGLIGIBLE = 1e-4  # of a small gain: this is the end, whatever the rate
_PATIENCE = 10  # steps that rounding hides, with no sign of progress
_NO_CHANGE = 1e-20


class Rule:
    """Never stops, and is the base of the rules that do.

    Every rule follows the rate of convergence: near an optimum each gain is a share `rate` of
    the one before, so gain · rate / (1 − rate) remains (Aitken's extrapolation).
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.gain = math.nan
        """Of the last plain step, or NaN if an extrapolation has come since."""
        self.rate = math.inf
        """The ratio of the last two gains of consecutive plain steps."""
        self.remaining = math.inf
        self.is_ending = False
        """The next plain step is the last."""
        self._earlier_rate = math.inf
        self._slowest_rate: float | None = None

    def is_fixed_point(self, before: Any, after: Any) -> bool:
        """Whether an M-step changed nothing, so that no further pass is needed."""
        return False

    def is_small(self, gain: float) -> bool:
        """Whether a plain step with this gain could end the fit."""
        return False

    def stepped(self, before: Point, after: Point) -> bool:
        """Note a plain step, and say whether the fit has converged."""
        self._follow(after.objective - before.objective)
        return self.is_ending

    def extrapolated(self, gain: float, slowest_rate: float) -> None:
        """Note an extrapolation, with the accelerator's estimates for plain steps from there."""
        self.gain, self.rate, self._earlier_rate = math.nan, math.inf, math.inf
        self._slowest_rate = slowest_rate
        self.remaining = _tail(gain, slowest_rate)

    def _follow(self, gain: float) -> None:
        gain = abs(gain)
        self._earlier_rate = self.rate
        self.rate = gain / self.gain if self.gain > 0 else math.inf
        self.gain = gain
        if self._slowest_rate is None:
            rate = self.rate if self.rate > self._earlier_rate else self._earlier_rate
        else:
            rate = self._slowest_rate
            if rate < self.rate < math.inf:
                rate = self.rate
        self.remaining = _tail(gain, rate)


class NearOptimum(Rule):
    """`tol="auto"`: stop when less than `gap` remains to be gained.

    A slow direction can hide behind a fast one, and on a plateau the gains shrink before they
    grow. So the gain itself must be small too: small enough for a direction with 1 − rate of
    10 / n, since the more rows there are, the flatter a likelihood can be.
    """

    def __init__(self, problem: Problem, gap: float) -> None:
        super().__init__(problem)
        self._gap = _MARGIN * gap * problem.unit
        n_observations = problem.total_weight / problem.unit
        self._small = gap * problem.unit * min(0.01, 10 / n_observations)
        self._least_gain = math.inf
        self._highest = -math.inf
        self._n_idle = 0

    def is_fixed_point(self, before: Any, after: Any) -> bool:
        # While gains shrink gradually there is no need to look.
        return not 1e-3 < self.rate < math.inf and is_unmoved(before, after)

    def is_small(self, gain: float) -> bool:
        return gain <= self._small * _NEGLIGIBLE or (
            gain <= self._small and _tail(gain, self._slowest_rate or 0.0) <= self._gap
        )

    def stepped(self, before: Point, after: Point) -> bool:
        problem = self._problem
        gain = after.objective - before.objective
        resolution = problem.resolution(after.objective)
        negligible = self._small * _NEGLIGIBLE
        if (gain < 8 * resolution or not problem.monotone) and abs(gain) + resolution > negligible:
            if problem.movement:
                # The length of the step tells the gain long after the objective cannot.
                step = problem.movement(before.params, after.params)
                gain = problem.total_weight * float(step @ step)
                if self._is_idle(gain, after.objective, resolution):
                    gain = 0.0
            elif abs(gain) <= resolution or (gain < 0 and problem.monotone):
                gain = 0.0
        self._follow(gain)
        if self.gain <= negligible:
            self.remaining = min(self.remaining, self._gap)
            return True
        return self.gain <= self._small and self.remaining <= self._gap

    def _is_idle(self, gain: float, objective: float, resolution: float) -> bool:
        """Whether the steps have been rounding error for some time."""
        if gain < self._least_gain or abs(objective - self._highest) > resolution:
            self._least_gain, self._highest, self._n_idle = gain, objective, 0
        else:
            self._n_idle += 1
        return self._n_idle >= _PATIENCE


class SmallGain(Rule):
    """A numeric `tol`, as in scikit-learn: one more step after a gain below `tol` for each row."""

    def __init__(self, problem: Problem, tol: float) -> None:
        super().__init__(problem)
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
        super().__init__(problem)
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


def _tail(gain: float, rate: float) -> float:
    """The sum of all later gains, if each is `rate` times the one before."""
    return gain * rate / (1 - rate) if rate < 1 else math.inf
