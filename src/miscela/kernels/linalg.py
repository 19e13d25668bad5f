"""Linear algebra for compiled code, on matrices too small to repay a call to LAPACK.

Python can run the same callers, and then gets NumPy in place of the longest loops.
"""

import math
from typing import Any

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.kernels.helpers import compiled_as, helper, shared, summing

# A pivot over its diagonal entry is the share of a column's variance that earlier columns leave
# unexplained, so this test does not depend on units.
SMALLEST_PIVOT = 1e-13
_TINY = float(np.finfo(np.float64).tiny)
_SMALL_MATRIX = 64
_ROUNDING = 2.0**-53
_MOST_SHIFTS = 60  # for one eigenvalue, which usually takes two


@summing
def _dot(first: Array, second: Array, count: int) -> float:
    total = 0.0
    for at in range(count):
        total += first[at] * second[at]
    return total


@compiled_as(_dot)
def dot(first: Array, second: Array, count: int) -> Any:
    """Of the first `count` entries."""
    return first[:count] @ second[:count]


@helper
def _add_multiple(source: Floats, multiple: float, target: Floats) -> None:
    for at in range(len(target)):
        target[at] += multiple * source[at]


@compiled_as(_add_multiple)
def add_multiple(source: Floats, multiple: float, target: Floats) -> None:
    target += multiple * source


@helper
def rotate(first: Floats, second: Floats, cos: float, sin: float) -> None:
    """Turn two vectors in their plane, in place."""
    for at in range(len(first)):
        x, y = first[at], second[at]
        first[at], second[at] = cos * x + sin * y, cos * y - sin * x


@shared
def _products(first: Floats, second: Floats) -> Floats:
    result = np.empty((len(first), len(second)))
    for row in range(len(first)):
        for column in range(len(second)):
            result[row, column] = dot(first[row], second[column], first.shape[1])
    return result


@compiled_as(_products)
def products(first: Floats, second: Floats) -> Floats:
    """Of each row of one matrix with each row of another."""
    return first @ second.T


@shared
def _sums_by(labels: Integers, values: Floats, count: int) -> Floats:
    sums = np.zeros(count)
    for at in range(len(labels)):
        sums[labels[at]] += values[at]
    return sums


@compiled_as(_sums_by)
def sums_by(labels: Integers, values: Floats, count: int) -> Array:
    """The sum of the values for each label from 0 up to `count`."""
    return np.bincount(labels, values, count)


@shared
def _eigenpairs(matrix: Floats) -> tuple[Floats, Floats]:
    values, axes = np.empty(len(matrix)), np.empty(matrix.shape)
    for row in range(len(matrix)):
        for column in range(row):
            matrix[column, row] = matrix[row, column]
    diagonalize(matrix, values, axes)
    return values, axes


@compiled_as(_eigenpairs)
def eigenpairs(matrix: Floats) -> tuple[Floats, Floats]:
    """The results of `diagonalize`, from the lower triangle. It may overwrite the matrix."""
    values, vectors = np.linalg.eigh(np.where(np.isfinite(matrix), matrix, 0))
    return values, vectors.T


@helper
def _copy(source: Array, target: Array, count: int) -> None:
    for at in range(count):
        target[at] = source[at]


@compiled_as(_copy)
def copy(source: Array, target: Array, count: int) -> None:
    """The first `count` entries. Numba's own assignment of slices takes seconds to compile."""
    target[:count] = source[:count]


@helper
def whiten(matrix: Floats, whitener: Floats) -> float:
    """Write the inverse Cholesky factor and return its log determinant, or NaN if singular.

    Elimination reduces the matrix in the upper triangle while its row operations, which are the
    inverse factor, collect in the lower.
    """
    d = len(matrix)
    for row in range(d):
        copy(matrix[row], whitener[row], d)
    log_det = 0.0
    for step in range(d):
        pivot = whitener[step, step]
        if not max(SMALLEST_PIVOT * matrix[step, step], _TINY) < pivot < math.inf:
            return math.nan
        for row in range(step + 1, d):
            multiple = whitener[step, row] / pivot
            for column in range(step):
                whitener[row, column] -= multiple * whitener[step, column]
            for column in range(row, d):
                whitener[row, column] -= multiple * whitener[step, column]
            whitener[row, step] = -multiple
        scale = 1 / math.sqrt(pivot)
        whitener[step, step] = 1.0
        for column in range(d):
            whitener[step, column] = whitener[step, column] * scale if column <= step else 0.0
        log_det += math.log(scale)
    return log_det


@shared
def _whitener_of(matrix: Floats) -> Floats:
    whitener = np.empty(matrix.shape)
    if math.isnan(whiten(matrix, whitener)):
        whitener.fill(math.nan)
    return whitener


@compiled_as(_whitener_of)
def whitener_of(matrix: Floats) -> Floats:
    """W with W M Wᵀ = I. If there is none, Python raises an error and compiled code gives NaN.

    By halves it is nearly all products, and far quicker than `inv`.
    """
    if len(matrix) <= _SMALL_MATRIX:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    half, whitener = len(matrix) // 2, np.zeros_like(matrix)
    whitener[:half, :half] = upper = whitener_of(matrix[:half, :half])
    between = matrix[half:, :half] @ upper.T
    whitener[half:, half:] = lower = whitener_of(matrix[half:, half:] - between @ between.T)
    whitener[half:, :half] = -lower @ (between @ upper)
    return whitener


@helper
def diagonalize(matrix: Floats, values: Floats, axes: Floats) -> None:
    """Rising eigenvalues of a symmetric matrix, which is overwritten, and eigenvectors as rows.

    Householder's reflections make it tridiagonal, and QR steps with Wilkinson's shift do the rest
    (Golub and Van Loan, section 8.3). As in LAPACK, errors are relative to the largest eigenvalue.
    """
    d = len(values)
    scale = 0.0
    for row in range(d):
        for column in range(d):
            scale = max(scale, abs(matrix[row, column]))
            axes[row, column] = row == column
    scale = scale if scale > 0 else 1.0
    for row in range(d):
        for column in range(d):
            matrix[row, column] *= 1 / scale  # so that no square overflows
    for last in range(d - 1, 1, -1):
        _reflect(matrix, last, values, axes)
    beside = matrix[0]  # beside[i] joins i - 1 and i
    for row in range(d):
        values[row] = matrix[row, row]
        beside[row] = matrix[row, row - 1] if row else 0.0
    for last in range(d - 1, 0, -1):
        for _ in range(_MOST_SHIFTS):
            first = last
            while first and abs(beside[first]) > _ROUNDING * (
                abs(values[first - 1]) + abs(values[first])
            ):
                first -= 1
            if first == last:
                break
            _chase(values, beside, axes, first, last)
    for row in range(d):
        least = row
        for other in range(row + 1, d):
            if values[other] < values[least]:
                least = other
        values[row], values[least] = values[least], values[row]
        values[row] *= scale
        for column in range(d):
            axes[row, column], axes[least, column] = axes[least, column], axes[row, column]


@helper
def _reflect(matrix: Floats, last: int, spare: Floats, axes: Floats) -> None:
    """Clear row `last` but for its entries on and beside the diagonal, by H = I - v vᵀ."""
    v = matrix[last]
    rest = dot(v, v, last - 1)
    if not rest > 1e-290:
        return
    length = math.copysign(math.sqrt(rest + v[last - 1] * v[last - 1]), v[last - 1])
    v[last - 1] += length
    unit = 1 / math.sqrt(length * v[last - 1])
    for row in range(last):
        v[row] *= unit
    for row in range(last):
        spare[row] = dot(matrix[row], v, last)
    half = dot(spare, v, last) / 2
    add_multiple(v, -half, spare[:last])
    for row in range(last):
        own, its = v[row], spare[row]
        for column in range(last):
            matrix[row, column] -= own * spare[column] + its * v[column]
    spare.fill(0.0)
    for row in range(last):
        add_multiple(axes[row], v[row], spare)
    for row in range(last):
        add_multiple(spare, -v[row], axes[row])
    v[last - 1] = -length


@helper
def _chase(values: Floats, beside: Floats, axes: Floats, first: int, last: int) -> None:
    """One implicit QR step on the tridiagonal block from `first` to `last`."""
    half, square = (values[last - 1] - values[last]) / 2, beside[last] * beside[last]
    shift = values[last] - square / (half + math.copysign(math.sqrt(half * half + square), half))
    kept, bulge = values[first] - shift, beside[first + 1]
    for p in range(first, last):
        q, radius = p + 1, math.sqrt(kept * kept + bulge * bulge)
        if not radius > 0:
            return
        cos, sin = kept / radius, bulge / radius
        if p > first:
            beside[p] = radius
        turned = sin * (values[q] - values[p]) + 2 * cos * beside[q]
        values[p] += sin * turned
        values[q] -= sin * turned
        kept = beside[q] = cos * turned - beside[q]
        if q < last:
            bulge = sin * beside[q + 1]
            beside[q + 1] *= cos
        rotate(axes[p], axes[q], cos, sin)
