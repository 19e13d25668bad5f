"""`degeneracy.narrow_components` for the search, which needs its verdict and not its words."""

import math

import numpy as np

from miscela import policy
from miscela.arrays import Array, Floats
from miscela.em.compiled.program import COLLAPSED, NARROW, SPURIOUS, USUAL
from miscela.families.degeneracy import is_apart, is_small, is_spike, is_suspect
from miscela.kernels.helpers import helper, shared
from miscela.kernels.linalg import dot, eigenpairs, products

Rules = tuple[float, int, int, bool]
"""The flat limit, a component's span, the flat directions of all the data, and `own_shapes`."""


@shared
def judge(
    counts: Floats, means: Floats, matrices: Floats, whiteners: Floats, floor: Floats, rules: Rules
) -> tuple[int, float]:
    """The verdict and the total penalty. A diagonal matrix is a stack's single row."""
    limit, span, n_flat_in_all, own_shapes = rules
    (k, d), slots = means.shape, len(matrices)
    largest, mean_count = counts.argmax(), counts.sum() / k
    verdict, penalty, n_flat, ratio = USUAL, 0.0, 0, 0.0
    for component in range(k):
        count, small = counts[component], is_small(k, counts[component], span)
        if component < slots:
            n_flat, ratio = _count_flat(whiteners[component], floor, limit)
        least, narrowness = 1.0, 0.0
        if small and slots > 1:
            for variance in _relative_variances(whiteners[largest], matrices[component]):
                least = min(least, variance)
                narrowness += max(-math.log(max(variance, 1e-300)), 0.0) / 2
        if is_spike(k, n_flat, n_flat_in_all, ratio):
            own = COLLAPSED
        elif (
            small
            and is_suspect(count, mean_count, span, own_shapes, least)
            and not is_apart(_least_distance(component, means, whiteners), d)
        ):
            own = SPURIOUS
        else:
            own = NARROW if n_flat else USUAL
        verdict = max(verdict, own)
        if own >= SPURIOUS:
            penalty += count * (narrowness if small else policy.TIE_PENALTY)
    return verdict, penalty


@helper
def precision(whitener: Floats, column: int) -> float:
    """One over the column's variance, given the others."""
    total = 0.0
    for row in range(column if len(whitener) > 1 else 0, len(whitener)):
        total += whitener[row, column] * whitener[row, column]
    return total


@shared
def _count_flat(whitener: Floats, floor: Floats, limit: float) -> tuple[int, float]:
    """The flat directions, and the most that a column's floor exceeds its variance."""
    ratios, most, n_flat = np.empty(len(floor)), 0.0, 0
    for column in range(len(floor)):
        ratios[column] = precision(whitener, column) * floor[column]
        most = max(most, ratios[column])
    if len(whitener) > 1 and ratios.sum() > limit:
        ratios = eigenpairs(products(whitener * floor, whitener))[0]
    for ratio in ratios:
        n_flat += int(ratio > limit)
    return n_flat, most


@shared
def _relative_variances(whitener: Floats, matrix: Floats) -> Array:
    if len(whitener) == 1:
        return matrix[0] * whitener[0] * whitener[0]
    return eigenpairs(products(whitener, products(whitener, matrix)))[0]


@shared
def _least_distance(component: int, means: Floats, whiteners: Floats) -> float:
    (k, d), least = means.shape, math.inf
    for other in range(k):
        whitener, square = whiteners[min(other, len(whiteners) - 1)], 0.0
        offset = means[component] - means[other]
        for row in range(d):
            z = (
                dot(whitener[row], offset, d)
                if len(whitener) > 1
                else whitener[0, row] * offset[row]
            )
            square += z * z
        least = least if other == component else min(least, square)
    return math.sqrt(least)
