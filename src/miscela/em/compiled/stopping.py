"""`stopping.NearOptimum` as a record and its functions."""

import math
from typing import Any

import numpy as np

from miscela.em.stopping import _MARGIN, _NEGLIGIBLE, _PATIENCE
from miscela.kernels.jit import helper

_FIELDS = "gap small gain rate earlier_rate slowest_rate least_gain highest n_idle"
RULE = np.dtype([(name, np.float64) for name in _FIELDS.split()])


@helper
def begin(rule: Any, gap: float, total_weight: float, unit: float) -> None:
    rule.gap, rule.small = _MARGIN * gap * unit, gap * unit * min(0.01, 10 * unit / total_weight)
    rule.least_gain, rule.highest, rule.n_idle = math.inf, -math.inf, 0
    extrapolated(rule, math.nan)


@helper
def extrapolated(rule: Any, slowest_rate: float) -> None:
    rule.gain, rule.rate, rule.earlier_rate = math.nan, math.inf, math.inf
    rule.slowest_rate = slowest_rate


@helper
def is_small(rule: Any, gain: float) -> bool:
    rate = 0.0 if math.isnan(rule.slowest_rate) else rule.slowest_rate
    return bool(
        gain <= rule.small * _NEGLIGIBLE or (gain <= rule.small and _tail(gain, rate) <= rule.gap)
    )


@helper
def is_hidden(rule: Any, gain: float, resolution: float, monotone: bool) -> bool:
    """Whether a gain is better told from the length of the step."""
    return bool(
        (gain < 8 * resolution or not monotone)
        and abs(gain) + resolution > rule.small * _NEGLIGIBLE
    )


@helper
def is_idle(rule: Any, gain: float, objective: float, resolution: float) -> bool:
    if gain < rule.least_gain or abs(objective - rule.highest) > resolution:
        rule.least_gain, rule.highest, rule.n_idle = gain, objective, 0
    else:
        rule.n_idle += 1
    return bool(rule.n_idle >= _PATIENCE)


@helper
def stepped(rule: Any, gain: float) -> bool:
    """Note the size of a plain step's gain, and say whether the fit has converged."""
    rule.earlier_rate = rule.rate
    rule.rate = gain / rule.gain if rule.gain > 0 else math.inf
    rule.gain, rate = gain, rule.slowest_rate
    if math.isnan(rate):
        rate = max(rule.rate, rule.earlier_rate)
    elif rate < rule.rate < math.inf:
        rate = rule.rate
    return bool(
        gain <= rule.small * _NEGLIGIBLE or (gain <= rule.small and _tail(gain, rate) <= rule.gap)
    )


@helper
def _tail(gain: float, rate: float) -> float:
    return gain * rate / (1 - rate) if rate < 1 else math.inf
