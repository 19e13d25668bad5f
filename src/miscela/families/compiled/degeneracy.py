"""`degeneracy.narrow_components` for the search, which needs its verdict and not its words."""

import math

from miscela import policy
from miscela.arrays import Floats
from miscela.em.compiled.program import COLLAPSED, NARROW, SPURIOUS, USUAL
from miscela.families.degeneracy import is_apart, is_small, is_spike, is_suspect
from miscela.kernels.jit import helper
from miscela.kernels.linalg import diagonalize, dot


@helper
def judge(
    counts: Floats,
    means: Floats,
    matrices: Floats,
    whiteners: Floats,
    floor: Floats,
    limit: float,
    span: int,
    n_flat_in_all: int,
    own_shapes: bool,
    room: Floats,
    values: Floats,
) -> tuple[int, float]:
    """The verdict and the total penalty. A diagonal matrix is a stack's single row.

    `room` for two matrices and for d `values` is overwritten.
    """
    (k, d), slots = means.shape, len(matrices)
    largest, mean_count = 0, 0.0
    for component in range(k):
        largest = component if counts[component] > counts[largest] else largest
        mean_count += counts[component] / k
    verdict, penalty, n_flat, ratio = USUAL, 0.0, 0, 0.0
    for component in range(k):
        count, small = counts[component], is_small(k, counts[component], span)
        if component < slots:
            n_flat, ratio = _count_flat(whiteners[component], floor, limit, room, values)
        least, narrowness = 1.0, 0.0
        if small and slots > 1:
            _relative_variances(whiteners[largest], matrices[component], room, values)
            least = math.inf
            for axis in range(d):
                least = min(least, values[axis])
                narrowness += max(-math.log(max(values[axis], 1e-300)), 0.0) / 2
        if is_spike(k, n_flat, n_flat_in_all, ratio):
            own = COLLAPSED
        elif (
            small
            and is_suspect(count, mean_count, span, own_shapes, least)
            and not is_apart(_least_distance(component, means, whiteners, values), d)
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


@helper
def _count_flat(
    whitener: Floats, floor: Floats, limit: float, room: Floats, values: Floats
) -> tuple[int, float]:
    """The flat directions, and the most that a column's floor exceeds its variance."""
    d, trace, most, n_flat = len(floor), 0.0, 0.0, 0
    for column in range(d):
        values[column] = precision(whitener, column) * floor[column]
        trace, most = trace + values[column], max(most, values[column])
    if trace <= limit:
        return 0, most
    if len(whitener) > 1:
        for row in range(d):
            for column in range(d):
                values[column] = whitener[row, column] * floor[column]
            for column in range(row + 1):
                room[0, row, column] = room[0, column, row] = dot(values, whitener[column], d)
        diagonalize(room[0], values, room[1])
    for axis in range(d):
        n_flat += values[axis] > limit
    return n_flat, most


@helper
def _relative_variances(whitener: Floats, matrix: Floats, room: Floats, values: Floats) -> None:
    d = len(values)
    if len(whitener) == 1:
        for column in range(d):
            values[column] = matrix[0, column] * whitener[0, column] * whitener[0, column]
        return
    for row in range(d):
        for column in range(row + 1):
            values[column] = dot(whitener[row], matrix[column], row + 1)
        for column in range(row + 1):
            room[0, row, column] = room[0, column, row] = dot(values, whitener[column], column + 1)
    diagonalize(room[0], values, room[1])


@helper
def _least_distance(component: int, means: Floats, whiteners: Floats, offset: Floats) -> float:
    (k, d), least = means.shape, math.inf
    for other in range(k):
        whitener, square = whiteners[min(other, len(whiteners) - 1)], 0.0
        for row in range(d):
            offset[row] = means[component, row] - means[other, row]
            is_full = len(whitener) > 1
            z = dot(whitener[row], offset, row + 1) if is_full else whitener[0, row] * offset[row]
            square += z * z
        least = least if other == component else min(least, square)
    return math.sqrt(least)
