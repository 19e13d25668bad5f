"""Gaussian components that are narrower than the data can justify."""

import math

import numpy as np

from miscela import policy
from miscela.arrays import Floats, Integers
from miscela.covariance import Covariances, Structure
from miscela.diagnostics import Status
from miscela.families.base import Degeneracy
from miscela.kernels.helpers import helper

_SPIKE = "is a spike: its rows repeat one value, or are too few to have a spread"
NO_SPREAD = "has next to no spread"
_CHANCE_CLUMP = "that happen to lie close together"


def count_flat_directions(
    structure: Structure, whiteners: Floats, floor: Floats, floored: bool
) -> Integers:
    """For each matrix, the directions in which its rows vary less than rounding alone would."""
    limit = flat_limit(floored)
    if (structure.precision_diagonals(whiteners) * floor).sum(1).max() <= limit:
        return np.zeros(len(whiteners), int)
    return structure.count_narrower(whiteners, floor, limit)


def flat_limit(floored: bool) -> float:
    """The ratio of floor to variance that is flat. A floored variance has the floor added to it."""
    return 0.5 if floored else 1.0


@helper
def is_small(k: int, count: float, span: int) -> bool:
    return k > 1 and count < max(policy.SMALL, policy.SMALL_FOR_EACH_COLUMN * (span + 1))


@helper
def is_spike(k: int, n_flat: int, n_flat_in_all: int, floor_ratio: float) -> bool:
    return n_flat > 0 and ((k > 1 and n_flat > n_flat_in_all) or floor_ratio > policy.SINGULAR)


@helper
def is_suspect(count: float, mean_count: float, span: int, own_shapes: bool, least: float) -> bool:
    """Of a small component, whose least variance is `least` times the largest component's."""
    # Up to 2(d + 1) rows can be cut off by a plane wherever they lie (Cover, 1965).
    fewest = 2.0 * (span + 1) if own_shapes else min(policy.HANDFUL, mean_count / 4)
    return least < policy.FLAT or count < fewest


@helper
def is_apart(distance: float, d: int) -> bool:
    return distance > policy.APART + math.sqrt(d)


def narrow_components(
    structure: Structure,
    means: Floats,
    covariances: Covariances,
    counts: Floats,
    floor: Floats,
    floored: bool,
    n_flat_directions: int,
    own_shapes: bool,
) -> list[Degeneracy]:
    """Components that collapsed on tied or too few rows, or are small and flat by chance."""
    k, d = means.shape
    span = structure.count_dimensions(d)
    flat = count_flat_directions(structure, covariances.whiteners, floor, floored).tolist()
    small = [is_small(k, count, span) for count in counts.tolist()]
    if not any(flat) and not any(small):
        return []
    flat *= k // len(flat)
    ratios = np.broadcast_to(structure.precision_diagonals(covariances.whiteners) * floor, (k, d))
    spreads = np.maximum(structure.relative_variances(covariances, int(counts.argmax())), 1e-300)
    narrowness = np.maximum(-np.log(spreads), 0).sum(1) / 2
    penalties = (counts * np.where(small, narrowness, policy.TIE_PENALTY)).tolist()
    degeneracies, mean_count = [], float(counts.mean())
    for index, least in enumerate(spreads.min(1).tolist()):
        if flat[index]:
            own = ratios[index]
            columns = tuple(np.flatnonzero(own >= min(own.max(), 1) / 10).tolist())
            if is_spike(k, flat[index], n_flat_directions, own.max()):
                degeneracies.append(
                    Degeneracy(index, Status.COLLAPSED, _SPIKE, penalties[index], columns)
                )
                continue
            degeneracies.append(Degeneracy(index, None, NO_SPREAD, 0.0, columns))
        suspect = small[index] and is_suspect(counts[index], mean_count, span, own_shapes, least)
        if suspect and not is_apart(_least_distance(structure, index, means, covariances), d):
            why = _CHANCE_CLUMP if least < policy.FLAT else "and does not stand apart"
            reason = f"has only about {counts[index]:.0f} rows {why}"
            degeneracies.append(Degeneracy(index, Status.SPURIOUS, reason, penalties[index]))
    return degeneracies


def _least_distance(
    structure: Structure, index: int, means: Floats, covariances: Covariances
) -> float:
    whitened = structure.whiten(covariances.whiteners, means[index] - means)
    return float(np.delete(np.linalg.norm(whitened, axis=1), index).min())
