"""Quasi-Newton steps for large data, most of them in single precision.

EM steps along the gradient as if the groups were known. Where they overlap, hundreds of
directions hold a small share of that information, which is more than a few secants can learn.
Here limited-memory BFGS (Liu and Nocedal, 1989) starts from the model's own Fisher information,
as in Fisher's scoring, so that the secants need only learn how the data differs from the model.
"""

import math
from collections import deque
from typing import Any, NamedTuple, Protocol

import numpy as np

from miscela.arrays import Floats
from miscela.data.rounded import RoundedRows
from miscela.data.rows import Rows
from miscela.data.threads import serial_blas
from miscela.em.acceleration import Accelerator
from miscela.em.model import Point, Problem
from miscela.em.stopping import NearOptimum, Rule, extrapolated
from miscela.errors import CollapseError
from miscela.kernels.linalg import whitener_of

_FEWEST_ROWS = 10_000
_LEAST_WORK = 2e7  # multiplications in a pass: below this, planning a step takes as long
_AMPLE_ITERATIONS = 1_000  # a lower limit is meant to bound the passes, and a leap makes several
_WATCHED, _SLOW_FALL = 4, 0.02  # a fit is slow unless, in so many steps, gains fall to this share
_DEAREST_INFORMATION = 40  # passes
_LIFETIME, _LEAST_LIFETIME = 5, 6  # steps for each pass that the information costs, and at least
_DEPTH = 10  # secants; older ones mislead, as the curvature changes
_RADIUS = 0.3  # in spreads of a component; a step may always be as long as EM's
_SHORTEST_LEAP, _LONGEST_LEAP = 3, 12  # steps, of which only the last is in double precision
_LEAP_WORK = 1e10  # multiplications: progress, checkpoints and a time limit wait for a leap
_TRIALS = 8
_MOST_FAILURES = 3


class Chart(Protocol):
    """Coordinates about any parameters, in which one complete row's information is the identity.

    So the EM step is the gradient of the objective for each row.
    """

    row_cost: int
    """About the multiplications that a pass spends on one row."""
    information_cost: float
    """The same for `information`."""

    def step(self, before: Any, after: Any) -> Floats:
        """Where `after` lies, seen from `before`."""

    def moved(self, params: Any, step: Floats) -> Any:
        """The inverse of `step`. Raises `CollapseError` where there are no such parameters."""

    def information(self, params: Any, data: Rows) -> Floats:
        """A positive definite guess at minus the Hessian for each row, made without a pass."""

    def single_precision_error(self, params: Any, n_rows: int) -> float:
        """About how far the EM step moves if a pass is in float32."""


class _Slope(NamedTuple):
    point: Point
    gradient: Floats
    is_exact: bool


class Scoring:
    """Stands in for `Accelerator`, and hands the fit over to it if these steps keep failing.

    Far from the optimum, one extrapolation is a leap of several steps in single precision, which
    is twice as fast. The loop sees only where it lands, and that is evaluated exactly.
    """

    def __init__(self, problem: Problem, rule: Rule, chart: Chart, data: Rows) -> None:
        self._problem, self._rule, self._chart, self._data = problem, rule, chart, data
        self._usual = Accelerator(problem, rule)
        self._rounded = RoundedRows(data)
        # Rows with gaps are always summed in double precision.
        self._may_round = not (problem.is_single or data.census.n_missing.any())
        self._n_failures = 0
        self._gains: deque[float] = deque(maxlen=_WATCHED + 1)
        self._age: int | None = None
        """Of the information, in steps."""
        self._curvature = LimitedBFGS()
        work = data.census.n_used * chart.row_cost
        self._leap_length = min(max(int(_LEAP_WORK / work), _SHORTEST_LEAP), _LONGEST_LEAP)
        cost = chart.information_cost / work
        self._is_affordable = cost <= _DEAREST_INFORMATION
        self._lifetime = max(round(_LIFETIME * cost), _LEAST_LIFETIME)

    @classmethod
    def of(cls, problem: Problem, rule: Rule, params: Any, max_iter: int) -> "Scoring | None":
        """None unless the data is large, the model has a chart, and the fit is to converge."""
        data = problem.source
        if (
            max_iter >= _AMPLE_ITERATIONS
            and isinstance(rule, NearOptimum)
            and isinstance(data, Rows)
            and data.census.n_used >= _FEWEST_ROWS
            and hasattr(problem.model, "chart")
            and (chart := problem.model.chart(params))
            and data.census.n_used * chart.row_cost >= _LEAST_WORK
        ):
            return cls(problem, rule, chart, data)
        return None

    def extrapolate(self, point: Point, updated: Any) -> Point | None:
        """A point above `point`, or None if the plain step to `updated` should be taken."""
        if self._n_failures >= _MOST_FAILURES:
            return self._usual.extrapolate(point, updated)
        here = _Slope(point, self._chart.step(point.params, updated), is_exact=True)
        if math.isnan(self._rule.gain) and self._rule.is_small(self._gain(here)):
            return None
        with serial_blas, np.errstate(all="ignore"):
            landing = self._leap(here)
        slack = self._problem.resolution(point.objective)
        if landing is here or not point.objective - slack <= landing.point.objective < math.inf:
            self._n_failures += 1
            self._may_round = False
            self._curvature.forget()
            return None
        self._n_failures = 0
        extrapolated(self._rule, self._gain(landing), (1 - min(self._curvature.least, 1.0)) ** 2)
        return landing.point

    def _leap(self, here: _Slope) -> _Slope:
        error = self._chart.single_precision_error(here.point.params, self._data.census.n_used)
        for n_left in reversed(range(self._leap_length)):
            is_steep = np.linalg.norm(here.gradient) > error
            ahead = self._climb(here, exactly=not (n_left and self._may_round and is_steep))
            if ahead is None:
                break
            if (here := ahead).is_exact:
                return here
        return here if here.is_exact else self._evaluate(here.point.params, exactly=True)

    def _climb(self, here: _Slope, exactly: bool) -> _Slope | None:
        """One step, shortened until it goes up."""
        params, total = here.point.params, self._problem.total_weight
        if self._wants_information(here):
            self._curvature.start_from(self._chart.information(params, self._data))
            self._age = 0
        step = self._curvature.solve(here.gradient)
        radius = max(_RADIUS, float(np.linalg.norm(here.gradient)))
        step *= min(1.0, float(radius / np.linalg.norm(step)))
        for _ in range(_TRIALS):
            try:
                ahead = self._evaluate(self._chart.moved(params, step), exactly)
            except CollapseError:
                step /= 2
                continue
            slope = total * float(step @ here.gradient)
            rise = ahead.point.objective - here.point.objective
            is_rough = not (here.is_exact and exactly)
            if abs(rise) <= self._problem.resolution(here.point.objective, is_rough):
                # The slopes at both ends tell the rise long after the objective cannot.
                rise = (slope + total * float(step @ ahead.gradient)) / 2
            if 0 <= rise < math.inf:
                self._curvature.learn(step, here.gradient - ahead.gradient)
                return ahead
            # To the top of the parabola, if there is one.
            step *= max(0.1, slope / (2 * (slope - rise))) if rise < 0 < slope else 0.1
        return None

    def _wants_information(self, here: _Slope) -> bool:
        """Asked before each step. A fit that is quick without it never pays for it."""
        if self._age is not None:
            self._age += 1
            return self._age >= self._lifetime
        gains = self._gains
        gains.append(self._gain(here))
        return self._is_affordable and len(gains) > _WATCHED and gains[-1] > _SLOW_FALL * gains[0]

    def _evaluate(self, params: Any, exactly: bool) -> _Slope:
        problem = self._problem
        point = problem.evaluate(params, None if exactly else self._rounded)
        gradient = self._chart.step(params, problem.maximize(params, point.stats))
        return _Slope(point, gradient, exactly)

    def _gain(self, at: _Slope) -> float:
        """About that of the plain step."""
        return self._problem.total_weight * float(at.gradient @ at.gradient)


class LimitedBFGS:
    """Minus the Hessian: a first guess, amended to agree with the last few secants."""

    def __init__(self) -> None:
        self._secants: deque[tuple[Floats, Floats, float]] = deque(maxlen=_DEPTH)
        self._whitener: Floats | None = None

    def start_from(self, information: Floats) -> None:
        self._whitener = whitener_of(information)

    def learn(self, step: Floats, fall: Floats) -> None:
        """Note how the gradient fell along a step, unless the objective curved upwards there."""
        if (product := float(step @ fall)) > 0:
            self._secants.append((step, fall, product))

    def forget(self) -> None:
        self._secants.clear()

    @property
    def least(self) -> float:
        """Along any of the secants, or zero if there is none."""
        return min((each / float(step @ step) for step, _, each in self._secants), default=0.0)

    def solve(self, gradient: Floats) -> Floats:
        """Newton's step, by the two-loop recursion."""
        rest, shares = gradient.copy(), []
        for step, fall, product in reversed(self._secants):
            shares.append(step @ rest / product)
            rest -= shares[-1] * fall
        result = self._solve_by_guess(rest)
        if self._secants:
            _, fall, product = self._secants[-1]
            result *= product / (fall @ self._solve_by_guess(fall))
        for (step, fall, product), share in zip(self._secants, reversed(shares), strict=True):
            result += (share - fall @ result / product) * step
        return result

    def _solve_by_guess(self, vector: Floats) -> Floats:
        if (whitener := self._whitener) is None:
            return vector
        return (whitener @ vector.astype(whitener.dtype) @ whitener).astype(np.float64)
