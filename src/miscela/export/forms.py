"""The log densities of columns that have forms, as formulas.

They take the steps of `families.forms` and `kernels.gaussian.censored`, with flags of 0 and 1 in
the place of branches.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.export.formulas import Formula, apply, where
from miscela.export.rules import BayesRule, GaussianTerm
from miscela.families.forms import PLAIN, Warp
from miscela.kernels.categorical import LEAST_PROBABILITY
from miscela.kernels.gaussian.censored import LEAST_VARIANCE, SWEEPS
from miscela.kernels.gaussian.job import LOG_ROOT_TWO_PI

_HUGE, _FAINT = 1e300, -60.0  # beyond any cell; the logarithm of a chance that is as good as 0
_DEGREE = 18  # of the polynomial for a normal tail, which is then good to 11 digits


class Latent(NamedTuple):
    """A cell as its Gaussian sees it."""

    value: Any
    """That of its limit if it is censored, and any number for a gap."""
    is_exact: Any
    side: Any
    log_term: Any
    """The log Jacobian, and the log chance of being at the heap or off it."""


def behind_forms(
    rule: BayesRule, term: GaussianTerm, cells: Sequence[Formula], may_be_missing: bool
) -> tuple[list[Any], Any]:
    """The values that the Gaussians see, and what to add to their log densities.

    With a floor, a ceiling or a heap there are no such values, and it is the whole log density.
    """
    if not rule.forms:
        return [cells[at] for at in term.positions], 0.0
    latent = [_latent(rule, at, cells[at], may_be_missing) for at in term.positions]
    extra = sum(each.log_term for each in latent)
    if rule.has_inexact_cells:
        return [], extra + _log_densities(latent, term.means, term.covariances)
    return [each.value for each in latent], extra


def _latent(rule: BayesRule, position: int, value: Any, may_be_missing: bool) -> Latent:
    form = rule.forms.get(position, PLAIN)
    is_exact: Any = 1.0
    if may_be_missing:
        is_exact = where(is_seen := abs(value) < _HUGE, 1.0, 0.0)
        value = where(is_seen, value, 0.0)
    side: Any = 0.0
    term: Any = 0.0
    if form.heap is not None:
        chances = rule.heap_chances[position]
        on, off = np.log(np.maximum([chances, 1 - chances], LEAST_PROBABILITY))
        is_off = where(abs(value - form.heap) > form.step / 2, 1.0, 0.0)
        term, is_exact = is_exact * (on + is_off * (off - on)), is_exact * is_off
    for sign, limit in zip((-1.0, 1.0), form.limits, strict=True):
        if math.isfinite(limit):
            is_beyond = where(is_past := sign * (value - limit) > 0, is_exact, 0.0)
            side, is_exact = side + sign * is_beyond, is_exact - is_beyond
            value = where(is_past, limit, value)
    if form.warp:
        value, log_slope = _warped(form.warp, value)
        term = term + is_exact * log_slope
    return Latent(value, is_exact, side, term)


def _warped(warp: Warp, value: Any) -> tuple[Any, Any]:
    origin, softness, power, scale = warp
    offset = value - origin
    radius, sign = apply("Sqrt", offset * offset + softness**2), where(offset < 0, -scale, scale)
    size = apply("Log", (abs(offset) + radius) / softness)
    if not power:
        return sign * size, apply("Log", scale / radius)
    rising = apply("Exp", power * size)
    falling = 1 / rising
    slope = scale / 2 * (rising + falling) / radius
    return sign * (rising - falling) / (2 * power), apply("Log", slope)


def _log_densities(cells: list[Latent], means: Floats, covariances: Floats) -> Any:
    """Of Gaussians, conditioned on one cell after another, and with plain columns first."""
    order = sorted(range(len(cells)), key=lambda at: not np.isscalar(cells[at].is_exact))
    limited = [at for at in order if not np.isscalar(cells[at].side)]
    gaussian, total = _Gaussian(means, covariances), 0.0
    for place, at in enumerate(order):
        offset, variance = cells[at].value - gaussian.means[at], gaussian.matrix[at, at]
        weight = cells[at].is_exact / variance
        own = cells[at].is_exact * (LOG_ROOT_TWO_PI + apply("Log", variance) / 2)
        total = total - own - weight * offset * offset / 2
        gaussian.move(at, {*order[place + 1 :], *limited}, weight * offset, weight)
        gaussian.matrix[at, at] = variance  # It is no longer correlated, and must not be 0.
    sites = dict.fromkeys(limited, (0.0, 0.0, 0.0))
    for at in limited * (SWEEPS if limited[1:] else 1):
        (g, nu, tau), variance = sites[at], gaussian.matrix[at, at]
        mean, cavity = gaussian.means[at] - cells[at].value, variance / (1 - variance * tau)
        centre = cavity * (mean / variance - nu)
        chance, new_mean, new_variance = _truncated(centre, cavity, cells[at].side)
        whole = chance + centre * centre / cavity / 2
        total = total + whole - g + (apply("Log", cavity / variance) - mean * mean / variance) / 2
        g = whole + (apply("Log", cavity / new_variance) - new_mean * new_mean / new_variance) / 2
        sites[at] = g, new_mean / new_variance - centre / cavity, 1 / new_variance - 1 / cavity
        shrink = (variance - new_variance) / (variance * variance)
        gaussian.move(at, limited, (new_mean - mean) / variance, shrink)
    return total


class _Gaussian:
    def __init__(self, means: Floats, covariances: Floats) -> None:
        self.means: list[Any] = [*means.T]
        self.matrix: dict[Any, Any] = {
            x: covariances[:, *x] for x in np.ndindex(covariances.shape[1:])
        }

    def move(self, pivot: int, others: Iterable[int], pull: Any, shrink: Any) -> None:
        """Each of the others follows a change in one column, by its covariance with that."""
        column = {at: self.matrix[at, pivot] for at in sorted(others)}
        shrunk = {at: own * shrink for at, own in column.items()}
        for at, own in column.items():
            self.means[at] = self.means[at] + own * pull
        for a, b in combinations_with_replacement(column, 2):
            self.matrix[a, b] = self.matrix[b, a] = self.matrix[a, b] - shrunk[a] * column[b]


def _truncated(mean: Any, variance: Any, side: Any) -> tuple[Any, Any, Any]:
    """At a limit of 0. No target has the error function in double precision."""
    spread, is_censored = apply("Sqrt", variance), side * side
    short = -1 * side * mean / spread
    near = 1 / (1 + abs(short) / 8**0.5)
    point, log_ratio = 2 * near - 1, 0.0
    for coefficient in _tail_polynomial()[::-1]:
        log_ratio = log_ratio * point + coefficient
    log_ratio, log_height = log_ratio + apply("Log", near), -0.5 * short * short - LOG_ROOT_TWO_PI
    log_tail = log_height + log_ratio
    chance = where(short > 0, log_tail, apply("Log", 1 - _exponential(log_tail)))
    hazard = is_censored * _exponential(where(short > 0, -1 * log_ratio, log_height - chance))
    left = 1 - hazard * (hazard - short)
    left = where(left < LEAST_VARIANCE, LEAST_VARIANCE, left)
    return is_censored * chance, mean + side * spread * hazard, variance * left


def _exponential(value: Any) -> Any:
    """PostgreSQL raises an error where a product underflows."""
    return apply("Exp", where(value < _FAINT, _FAINT, value))


@cache
def _tail_polynomial() -> Floats:
    """Of log(Mills's ratio / t) in 2t − 1, where t = 1 / (1 + z / √8)."""
    from scipy.special import erfcx

    def log_ratios(points: Floats) -> Floats:
        near = (points + 1) / 2
        return np.asarray(np.log(erfcx(2 / near - 2) * (math.pi / 2) ** 0.5 / near))

    chebyshev: Any = np.polynomial.chebyshev
    return np.asarray(chebyshev.cheb2poly(chebyshev.chebinterpolate(log_ratios, _DEGREE)))
