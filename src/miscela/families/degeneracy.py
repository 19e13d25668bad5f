"""Gaussian components that are narrower than the data can justify."""

import math

import numpy as np

from miscela import policy
from miscela.arrays import Floats, Integers
from miscela.covariance import Covariances, Structure
from miscela.diagnostics import Status
from miscela.em.compiled.program import COLLAPSED, NARROW, SPURIOUS, USUAL
from miscela.families.base import Degeneracy
from miscela.kernels.helpers import helper, shared

_SPIKE = "is a spike: its rows repeat one value, or are too few to have a spread"
NO_SPREAD = "has next to no spread"
_CHANCE_CLUMP = "that happen to lie close together"

Rules = tuple[float, int, int, bool]
"""The flat limit, the dimensions that a component must span, the directions in which all the data
is flat, and whether components have shapes of their own."""


def count_flat_directions(
    structure: Structure, whiteners: Floats, floor: Floats, limit: float
) -> Integers:
    """For each matrix, the directions in which its rows vary less than rounding alone would."""
    if (structure.precision_diagonals(whiteners) * floor).sum(1).max() <= limit:
        return np.zeros(len(whiteners), int)
    return structure.count_narrower(whiteners, floor, limit)


def flat_limit(floored: bool) -> float:
    """The ratio of floor to variance that is flat. A floored variance has the floor added to it."""
    return 0.5 if floored else 1.0


@helper
def is_small(k: int, count: float, span: int) -> bool:
    return k > 1 and count < max(policy.SMALL, policy.SMALL_FOR_EACH_COLUMN * (span + 1))


@shared
def verdict(
    counts: Floats,
    index: int,
    n_flat: int,
    ratio: float,
    spreads: Floats,
    distance: float,
    rules: Rules,
) -> tuple[int, float]:
    """The worst that is true of one component, and its penalty.

    `ratio` is the most that a column's floor exceeds its variance. Only a small component needs
    `spreads`, its principal variances over the largest one's, and its `distance` to the nearest.
    """
    (_, span, n_flat_in_all, own_shapes), k, count = rules, len(counts), counts[index]
    is_spike = n_flat > 0 and ((k > 1 and n_flat > n_flat_in_all) or ratio > policy.SINGULAR)
    is_spurious, gain = False, policy.TIE_PENALTY
    if is_small(k, count, span):
        # Up to 2(d + 1) rows can be cut off by a plane wherever they lie (Cover, 1965).
        fewest = 2.0 * (span + 1) if own_shapes else min(policy.HANDFUL, counts.sum() / k / 4)
        is_suspect = count < fewest or spreads.min() < policy.FLAT
        gain = -np.log(np.minimum(np.maximum(spreads, 1e-300), 1.0)).sum() / 2
        is_spurious = is_suspect and not distance > policy.APART + math.sqrt(len(spreads))
    if is_spike or is_spurious:
        return COLLAPSED if is_spike else SPURIOUS, float(count * gain)
    return NARROW if n_flat else USUAL, 0.0


def narrow_components(
    structure: Structure,
    means: Floats,
    covariances: Covariances,
    counts: Floats,
    floor: Floats,
    rules: Rules,
) -> list[Degeneracy]:
    """Components that collapsed on tied or too few rows, or are small and flat by chance."""
    k, (limit, span, _, _) = len(means), rules
    flat = count_flat_directions(structure, covariances.whiteners, floor, limit).tolist()
    small = [is_small(k, count, span) for count in counts.tolist()]
    if not any(flat) and not any(small):
        return []
    flat *= k // len(flat)
    ratios = np.broadcast_to(
        structure.precision_diagonals(covariances.whiteners) * floor, means.shape
    )
    spreads = structure.relative_variances(covariances, int(counts.argmax()))
    degeneracies = []
    for index in np.flatnonzero(np.logical_or(flat, small)).tolist():
        distance = _least_distance(structure, index, means, covariances) if small[index] else 0.0
        most = ratios[index].max()
        code, penalty = verdict(counts, index, flat[index], most, spreads[index], distance, rules)
        columns = tuple(np.flatnonzero(ratios[index] >= min(most, 1) / 10).tolist())
        if code == COLLAPSED:
            degeneracies.append(Degeneracy(index, Status.COLLAPSED, _SPIKE, penalty, columns))
        elif flat[index]:
            degeneracies.append(Degeneracy(index, None, NO_SPREAD, 0.0, columns))
        if code == SPURIOUS:
            why = (
                _CHANCE_CLUMP if spreads[index].min() < policy.FLAT else "and does not stand apart"
            )
            reason = f"has only about {counts[index]:.0f} rows {why}"
            degeneracies.append(Degeneracy(index, Status.SPURIOUS, reason, penalty))
    return degeneracies


def _least_distance(
    structure: Structure, index: int, means: Floats, covariances: Covariances
) -> float:
    whitened = structure.whiten(covariances.whiteners, means[index] - means)
    return float(np.delete(np.linalg.norm(whitened, axis=1), index).min())
