"""The measurements for `degeneracy.verdict` in compiled code, for a search that needs no words."""

import math
from typing import Any

import numpy as np

from miscela.arrays import Array, Floats
from miscela.em.compiled.program import USUAL
from miscela.families.degeneracy import Rules, is_small, verdict
from miscela.kernels.helpers import helper, shared
from miscela.kernels.linalg import dot, eigenpairs, products


@shared
def judge(
    counts: Floats, means: Floats, matrices: Floats, whiteners: Floats, floor: Floats, rules: Rules
) -> tuple[int, float]:
    """The verdict and the total penalty. A diagonal matrix is a stack's single row."""
    (limit, span, _, _), worst, total, n_flat, ratio = rules, USUAL, 0.0, 0, 0.0
    spreads, distance = np.ones(len(floor)), 0.0
    for index in range(len(counts)):
        if index < len(matrices):
            n_flat, ratio = _count_flat(whiteners[index], floor, limit)
        if is_small(len(counts), counts[index], span):
            distance = _least_distance(index, means, whiteners)
            if len(matrices) > 1:
                spreads = _relative_variances(whiteners[counts.argmax()], matrices[index])
        code, penalty = verdict(counts, index, n_flat, ratio, spreads, distance, rules)
        worst, total = max(worst, code), total + penalty
    return worst, total


@helper
def precision(whitener: Floats, column: int) -> float:
    """One over the column's variance, given the others."""
    total = 0.0
    for row in range(column if len(whitener) > 1 else 0, len(whitener)):
        total += whitener[row, column] * whitener[row, column]
    return total


@helper
def whitened(whitener: Floats, offset: Floats, row: int) -> Any:
    """One entry of W x."""
    return (
        dot(whitener[row], offset, row + 1) if len(whitener) > 1 else whitener[0, row] * offset[row]
    )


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
            square += whitened(whitener, offset, row) ** 2
        least = least if other == component else min(least, square)
    return math.sqrt(least)
