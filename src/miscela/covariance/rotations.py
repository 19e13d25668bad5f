"""Axes found by plane rotations, which stay accurate when columns differ greatly in scale.

Axes are the rows of an orthogonal matrix D, and a scatter matrix seen along them is D W Dᵀ.
"""

import math

import numpy as np

from miscela.arrays import Floats
from miscela.kernels.jit import helper, jit
from miscela.kernels.linalg import diagonalize, dot

GRADED = 1e-8
"""QR steps give eigenvalues that are exact only to rounding errors in the largest."""
_UNCORRELATED = 1e-13
_MOST_SWEEPS = 40  # convergence is quadratic, and takes about seven


@helper
def sweep(seen: Floats, precisions: Floats, axes: Floats) -> float:
    """Lower Σ_k tr(P_k D W_k Dᵀ) by turning each pair of axes once, in place.

    `seen` holds the (k, d, d) matrices D W_k Dᵀ and `precisions` the (k, d) diagonals of P_k. For
    a pair turned by θ the sum is a cos 2θ + b sin 2θ and a constant, so the best θ is explicit.
    Returns the square of the largest correlation that a turn was to remove.
    """
    k, d, _ = seen.shape
    largest = 0.0
    for p in range(d):
        for q in range(p + 1, d):
            a = b = scale = 0.0
            for c in range(k):
                contrast = precisions[c, p] - precisions[c, q]
                a += contrast * (seen[c, p, p] - seen[c, q, q]) / 2
                b += contrast * seen[c, p, q]
                scale += abs(contrast * seen[c, p, p] * contrast * seen[c, q, q])
            if a <= 0 and b * b <= _UNCORRELATED**2 * scale:
                continue
            largest = max(largest, 1.0 if a > 0 else b * b / scale)
            radius = math.sqrt(a * a + b * b)
            # Of the two half-angle formulas, the one without cancellation.
            cos, sin = (radius - a, -b) if a <= 0 else (-b, radius + a)
            length = math.sqrt(cos * cos + sin * sin)
            cos, sin = cos / length, sin / length
            for j in range(d):
                x, y = axes[p, j], axes[q, j]
                axes[p, j], axes[q, j] = cos * x + sin * y, cos * y - sin * x
            for c in range(k):
                pp, pq, qq = seen[c, p, p], seen[c, p, q], seen[c, q, q]
                for j in range(d):
                    x, y = seen[c, p, j], seen[c, q, j]
                    seen[c, p, j] = cos * x + sin * y
                    seen[c, q, j] = seen[c, j, q] = cos * y - sin * x
                seen[c, p, p] = cos * cos * pp + 2 * cos * sin * pq + sin * sin * qq
                seen[c, q, q] = sin * sin * pp - 2 * cos * sin * pq + cos * cos * qq
                seen[c, p, q] = seen[c, q, p] = cos * sin * (qq - pp) + (cos * cos - sin * sin) * pq
        # Column p is only read as row p in the meantime, so it is written once.
        for c in range(k):
            for j in range(d):
                seen[c, j, p] = seen[c, p, j]
    return largest


@jit
def decompose(matrices: Floats) -> tuple[Floats, Floats]:
    """Falling eigenvalues (k, d), and eigenvectors as rows (k, d, d).

    QR steps lose an eigenvalue that is tiny beside the largest, and Jacobi's slower method then
    takes over: with one matrix and rising precisions, a sweep both diagonalises and sorts.
    """
    k, d, _ = matrices.shape
    values, axes = np.empty((k, d)), np.empty((k, d, d))
    seen, rising = np.empty((1, d, d)), np.empty((1, d))
    for component in range(k):
        for row in range(d):
            for column in range(d):
                seen[0, row, column] = -matrices[component, row, column]
        diagonalize(seen[0], rising[0], axes[component])
        for row in range(d):
            values[component, row] = -rising[0, row]
        if values[component, d - 1] > GRADED * values[component, 0]:
            continue
        for row in range(d):
            rising[0, row] = row
            for column in range(d):
                seen[0, row, column] = matrices[component, row, column]
                axes[component, row, column] = row == column
        for _ in range(_MOST_SWEEPS):
            if not sweep(seen, rising, axes[component]) > _UNCORRELATED:
                break
        for row in range(d):
            values[component, row] = seen[0, row, row]
    return values, axes


@jit
def orthonormalize(rough: Floats) -> Floats:
    """Axes near the given ones, by Gram and Schmidt; the identity if those are far from any."""
    d = len(rough)
    axes = np.empty((d, d))
    usable = True
    for row in range(d):
        for j in range(d):
            axes[row, j] = rough[row, j]
        for other in range(row):
            overlap = 0.0
            for j in range(d):
                overlap += axes[row, j] * axes[other, j]
            for j in range(d):
                axes[row, j] -= overlap * axes[other, j]
        square = 0.0
        for j in range(d):
            square += axes[row, j] * axes[row, j]
        usable &= 0.25 < square < 4
        for j in range(d):
            axes[row, j] /= math.sqrt(square)
    if not usable:
        for row in range(d):
            for j in range(d):
                axes[row, j] = row == j
    return axes


@jit
def project(matrices: Floats, axes: Floats) -> Floats:
    """D W_k Dᵀ for each of (k, d, d) matrices."""
    k, d, _ = matrices.shape
    seen, half = np.empty((k, d, d)), np.empty(d)
    for component in range(k):
        for row in range(d):
            for j in range(d):
                half[j] = 0.0
            for i in range(d):
                weight = axes[row, i]
                for j in range(d):
                    half[j] += weight * matrices[component, i, j]
            for column in range(row + 1):
                total = dot(half, axes[column], d)
                seen[component, row, column] = seen[component, column, row] = total
    return seen


@helper
def assemble(variances: Floats, axes: Floats, matrix: Floats) -> None:
    """Write Dᵀ diag(variances) D into `matrix`."""
    d = len(variances)
    for row in range(d):
        for column in range(row + 1):
            matrix[row, column] = 0.0
        for axis in range(d):
            weight = variances[axis] * axes[axis, row]
            for column in range(row + 1):
                matrix[row, column] += weight * axes[axis, column]
        for column in range(row):
            matrix[column, row] = matrix[row, column]
