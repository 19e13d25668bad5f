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
    ((family, _), own), weights = density.factors[0], density.group_weights
    is_past, log_tails = family.nearer_tails(own, points[:, None])
    tails = np.exp(log_tails)
    return np.minimum(np.where(is_past, 1 - tails, tails) @ weights, 1.0)


def quantile(density: Density, levels: Floats) -> Floats:
    """The least x with cdf(x) ≥ p.

    The distribution function is flat to rounding between distant groups, and near 1. So compare
    the weight of the groups behind x with p exactly, and the groups' nearer tails as logarithms.
    """
    ((family, _), own), weights = density.factors[0], density.group_weights
    # A count must be its own quantile, though its `cdf` was rounded.
    targets = levels * (1 - 64 * _EPSILON) if family.domain.is_discrete else levels

    def is_reached(points: Floats) -> Array:
        is_past, log_tails = family.nearer_tails(own, points[:, None])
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
    lowest = family.domain.lowest
    return np.select([levels == 0, levels == 1, levels > 0], [lowest, np.inf, found + 0.0], np.nan)


def cutoffs(density: Density) -> Floats:
    """Of the points where two weighted densities cross, those where the winner changes."""
    (family, _), own = density.factors[0]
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
