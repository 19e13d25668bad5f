"""Extrapolations along EM's path, kept only when they raise the objective.

Each moves parameters and statistics together and then takes the model's own M-step, so it
keeps whatever constraints that step imposes and costs one pass.
"""

import math
import warnings
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.em.metrics import FisherMetric, LearnedMetric
from miscela.em.model import Point, Problem
from miscela.em.packing import Packing
from miscela.em.secants import Secants
from miscela.em.stopping import Rule, extrapolated
from miscela.kernels.helpers import helper

_SMALL_TABLE, _MODEST_TABLE = 1000, 5000  # rows
_BRIEF_RUN = 20  # iterations
_FIRST_HORIZON = 4.0  # the plain steps that one extrapolation stands for
_GROWTH = 1.5  # of the horizon, after each success
_LEAST_HORIZON = 2.0
_GREATEST_HORIZON = 1e9
HALVINGS = 4
"""The lengths at which an extrapolation is tried, until one gives valid parameters."""
_LONGEST_PAUSE = 64


def when_to_extrapolate(n_rows: float, max_iter: int) -> tuple[int, float]:
    """After how many plain steps, and above what ratio of successive gains."""
    # On a small table, planning one takes as long as several compiled passes.
    if max_iter <= _BRIEF_RUN and n_rows < _MODEST_TABLE:
        return max_iter, 1.0
    return (3, 0.6) if n_rows < _SMALL_TABLE else (2, 0.1)


# These rules work on an `Accelerator`, or on the compiled loop's record with the same fields.


@helper
def begin(own: Any) -> None:
    own.horizon, own.curvature, own.older, own.wait, own.pause = _FIRST_HORIZON, 1.0, 1.0, 0, 1


@helper
def learn(own: Any, has_risen: bool, reach: float, curvature: float) -> float:
    """Set the horizon by an outcome. Returns the slowest rate that the last three have shown."""
    least = min(min(curvature, own.curvature), min(own.older, 1.0))
    own.curvature, own.older = curvature, own.curvature
    if has_risen:
        own.horizon, own.pause = min(own.horizon * _GROWTH, _GREATEST_HORIZON), 1
    else:
        own.horizon = max(min(own.horizon, reach) / 4, _LEAST_HORIZON)
        back_off(own)
    return float((1 - least) ** 2)


@helper
def back_off(own: Any) -> None:
    """Try less often while extrapolations keep failing."""
    own.wait, own.pause = own.pause - 1, min(2 * own.pause, _LONGEST_PAUSE)


class Accelerator:
    """Offers an extrapolation in place of a plain step, and learns from the outcome."""

    horizon: float
    wait: int

    def __init__(self, problem: Problem, rule: Rule) -> None:
        self._problem, self._rule = problem, rule
        self._secants: Secants | None = None
        self._last_gain = math.inf
        begin(self)

    def extrapolate(self, point: Point, updated: Any) -> Point | None:
        """A point above `point`, or None if the plain step to `updated` should be taken."""
        if self.wait:
            self.wait -= 1
            return None
        # Anything can happen outside the valid region, and none of it is the user's concern.
        quiet = (
            nullcontext() if self._problem.movement else warnings.catch_warnings(action="ignore")
        )
        with quiet, np.errstate(all="ignore"):
            try:
                if self._secants is None:
                    self._begin(point, updated)
                    return None
                return self._advance(self._secants, point, updated)
            except Exception:
                self._secants = None
                back_off(self)
                return None

    def _begin(self, point: Point, updated: Any) -> None:
        movement = self._problem.movement
        self._metric = FisherMetric(movement) if movement else LearnedMetric(point.params)
        self._packing = Packing(point[:2])
        step = self._metric.step(point.params, updated)
        self._secants = Secants(step, self._packing.pack(point[:2]))
        self._anchor = point.params

    def _advance(self, secants: Secants, point: Point, updated: Any) -> Point | None:
        problem, metric = self._problem, self._metric
        step = metric.step(point.params, updated)
        gain = problem.total_weight * float(step @ step) if problem.movement else self._last_gain
        if math.isnan(self._rule.gain) and self._rule.is_small(gain):
            return None
        secants.add(metric.move(self._anchor, point.params), step, self._packing.pack(point[:2]))
        self._anchor = point.params
        shift, length, reach, curvature = secants.forecast(self.horizon, metric.scales)
        if not length > 0:
            raise ArithmeticError("The moves span nothing.")
        landing = self._land(secants, min(1.0, metric.radius / length) * shift, point)
        slack = problem.resolution(point.objective) if problem.is_single else 0.0
        if landing and not point.objective - slack <= landing.objective < math.inf:
            landing = None
        slowest_rate = learn(self, bool(landing), reach, curvature)
        if landing:
            self._last_gain = landing.objective - point.objective
            extrapolated(self._rule, min(gain, abs(self._last_gain)), slowest_rate)
        return landing

    def _land(self, secants: Secants, shift: Floats, point: Point) -> Point | None:
        """Evaluate the longest part of the extrapolation that gives valid parameters."""
        for n_halved in range(HALVINGS):
            state = secants.state + shift / 2**n_halved
            try:
                params = self._problem.maximize(*self._packing.unpack(state, point[:2]))
            except Exception:
                continue
            if self._metric.admits(params):
                with suppress(Exception):
                    return self._problem.evaluate(params)
                break
        return None
