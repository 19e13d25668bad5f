"""A mixture over one column: its distribution function, quantiles and cut-offs."""

import sys

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels import memberships
from miscela.kernels.bisection import first_true
from miscela.kernels.mixing import Block
from miscela.models.density import Density

_EPSILON = sys.float_info.epsilon


def cdf(density: Density, points: Floats) -> Floats:
    weights, is_past, log_tails = _nearer_tails(density, points)
    tails = np.exp(log_tails)
    return np.minimum(np.where(is_past, 1 - tails, tails) @ weights, 1.0)


def quantile(density: Density, levels: Floats) -> Floats:
    """The least x with cdf(x) ≥ p.

    The distribution function is flat to rounding between distant groups, and near 1. So compare
    the weight of the groups behind x with p exactly, and the groups' nearer tails as logarithms.
    """
    domain = density.families[0].domain
    # A count must be its own quantile, though its `cdf` was rounded.
    targets = levels * (1 - 64 * _EPSILON) if domain.is_discrete else levels

    def is_reached(points: Floats) -> Array:
        weights, is_past, log_tails = _nearer_tails(density, points)
        behind, ahead = is_past @ weights, ~is_past @ weights
        excess = np.where(targets <= 0.5, behind - targets, (1 - targets) - ahead)
        excess[(abs(excess) <= 2 * _EPSILON * targets) & (behind > 0) & (ahead > 0)] = 0
        terms = log_tails + np.log(weights)
        gained = np.logaddexp.reduce(np.where(is_past, -np.inf, terms), axis=1)
        lacking = np.logaddexp.reduce(np.where(is_past, terms, -np.inf), axis=1)
        surplus, shortfall = np.log(np.maximum(excess, 0)), np.log(np.maximum(-excess, 0))
        return np.logaddexp(gained, surplus) >= np.logaddexp(lacking, shortfall)

    ends = np.full(len(levels), np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = first_true(is_reached, -ends, ends)
    limits = max(domain.lowest, density.forms[0].floor), density.forms[0].ceiling
    return np.select([levels == 0, levels == 1, levels > 0], [*limits, found + 0.0], np.nan)


def _nearer_tails(density: Density, points: Floats) -> tuple[Floats, Array, Floats]:
    """The groups' weights, and their `nearer_tails`. A heap is one more group, of no width."""
    ((family, _), own), weights, form = density.factors[0], density.group_weights, density.forms[0]
    column = points[:, None]
    with np.errstate(all="ignore"):
        is_past, log_tails = family.nearer_tails(own, form.latent(column.clip(*form.limits))[0])
    if form.is_limited:
        is_outside = (column < form.floor) | (column >= form.ceiling)
        is_past = np.where(is_outside, column >= form.ceiling, is_past)
        log_tails = np.where(is_outside, -np.inf, log_tails)
    if form.heap is None:
        return weights, is_past, log_tails
    on = weights * density.forms.chances[0]
    log_tails = np.hstack([log_tails, np.full_like(column, -np.inf)])
    return np.append(weights - on, on.sum()), np.hstack([is_past, column >= form.heap]), log_tails


def cutoffs(density: Density) -> Floats:
    """Of the points where two weighted densities cross, those where the winner changes."""
    (family, _), own = density.factors[0]
    if forms := density.forms:  # A heap's own value is left aside.
        off = density.weights * (1 - forms.chances.get(0, 0.0))
        points = forms[0].shown(cutoffs(density.latent.with_weights(off, None)))
        return points[(forms[0].floor < points) & (points < forms[0].ceiling)]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        points = family.crossings(own, density.mixing)
    points = np.unique(points[np.isfinite(points)])
    if not len(points):
        return points
    reach = np.sqrt(density.variances.max())
    low, high = points[[0, -1]]
    first = max(low - (abs(low) + reach), (family.domain.lowest + low) / 2)
    probes = np.array([first, *(points[:-1] + points[1:]) / 2, high + (abs(high) + reach)])
    block = Block((np.floor(probes) if family.domain.is_discrete else probes)[:, None])
    winners = memberships.assign(
        family.log_densities(own, block), density.mixing, block, False
    ).groups
    changes: Floats = points[winners[:-1] != winners[1:]]
    return changes
