"""Extrapolations along EM's path, kept only when they raise the objective.

Each moves parameters and statistics together and then takes the model's own M-step, so it
keeps whatever constraints that step imposes and costs one pass.
"""

import math
import warnings
from collections import deque
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from miscela.em.metrics import FisherMetric, LearnedMetric
from miscela.em.model import Point, Problem
from miscela.em.packing import Packing
from miscela.em.secants import Forecast, Secants
from miscela.em.stopping import Rule

_SMALL_TABLE, _MODEST_TABLE = 1000, 5000  # rows
_BRIEF_RUN = 20  # iterations
_FIRST_HORIZON = 4.0  # the plain steps that one extrapolation stands for
_GROWTH = 1.5  # of the horizon, after each success
_LEAST_HORIZON = 2.0
_GREATEST_HORIZON = 1e9
_SHRINKAGES = (1.0, 0.5, 0.25, 0.125)
_LONGEST_PAUSE = 64
_CURVATURES_KEPT = 3


def when_to_extrapolate(n_rows: float, max_iter: int) -> tuple[int, float]:
    """After how many plain steps, and above what ratio of successive gains."""
    # On a small table, planning one takes as long as several compiled passes.
    if max_iter <= _BRIEF_RUN and n_rows < _MODEST_TABLE:
        return max_iter, 1.0
    return (3, 0.6) if n_rows < _SMALL_TABLE else (2, 0.1)


class Accelerator:
    """Offers an extrapolation in place of a plain step, and learns from the outcome."""

    def __init__(self, problem: Problem, rule: Rule) -> None:
        self._problem, self._rule = problem, rule
        self._horizon = _FIRST_HORIZON
        self._secants: Secants | None = None
        self._curvatures: deque[float] = deque(maxlen=_CURVATURES_KEPT)
        self._wait = 0
        self._pause = 1
        self._last_gain = math.inf

    def extrapolate(self, point: Point, updated: Any) -> Point | None:
        """A point above `point`, or None if the plain step to `updated` should be taken."""
        if self._wait:
            self._wait -= 1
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
                self._back_off()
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
        forecast = secants.forecast(self._horizon, metric.scales)
        self._curvatures.append(forecast.curvature)
        landing = self._land(secants, forecast, point)
        slack = problem.resolution(point.objective) if problem.is_single else 0.0
        if landing is None or not point.objective - slack <= landing.objective < math.inf:
            self._horizon = max(min(self._horizon, forecast.reach) / 4, _LEAST_HORIZON)
            self._back_off()
            return None
        self._horizon = min(self._horizon * _GROWTH, _GREATEST_HORIZON)
        self._pause = 1
        self._last_gain = landing.objective - point.objective
        slowest_rate = (1 - min(*self._curvatures, 1.0)) ** 2
        self._rule.extrapolated(min(gain, abs(self._last_gain)), slowest_rate)
        return landing

    def _land(self, secants: Secants, forecast: Forecast, point: Point) -> Point | None:
        """Evaluate the longest part of the extrapolation that gives valid parameters."""
        longest = min(1.0, self._metric.radius / forecast.length)
        for share in _SHRINKAGES:
            state = secants.state + longest * share * forecast.shift
            try:
                params = self._problem.maximize(*self._packing.unpack(state, point[:2]))
            except Exception:
                continue
            if self._metric.admits(params):
                with suppress(Exception):
                    return self._problem.evaluate(params)
                break
        return None

    def _back_off(self) -> None:
        """Try less often while extrapolations keep failing."""
        self._wait = self._pause - 1
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
