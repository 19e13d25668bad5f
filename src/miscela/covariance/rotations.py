"""Axes found by plane rotations, which stay accurate when columns differ greatly in scale.

Axes are the rows of an orthogonal matrix D, and a scatter matrix seen along them is D W Dᵀ.
"""

import math

import numpy as np

from miscela.arrays import Floats
from miscela.kernels.helpers import compiled_as, helper, shared
from miscela.kernels.jit import jit
from miscela.kernels.linalg import add_multiple, copy, diagonalize, dot, products, rotate
from miscela.kernels.stand_ins import interpreted

_GRADED = 1e-8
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
            _turn(seen, axes, p, q, cos / length, sin / length)
        # Column p is only read as row p in the meantime, so it is written once.
        for c in range(k):
            for j in range(d):
                seen[c, j, p] = seen[c, p, j]
    return largest


@helper
def _turn_by_loops(seen: Floats, axes: Floats, p: int, q: int, cos: float, sin: float) -> None:
    rotate(axes[p], axes[q], cos, sin)
    for c in range(len(seen)):
        first, second = seen[c, p], seen[c, q]
        second[p] = first[q]
        rotate(first, second, cos, sin)
        second[q] = cos * second[q] - sin * second[p]
        first[p], second[p] = cos * first[p] + sin * first[q], cos * first[q] - sin * first[p]
        for j in range(len(second)):
            seen[c, j, q] = second[j]


@compiled_as(_turn_by_loops)
def _turn(seen: Floats, axes: Floats, p: int, q: int, cos: float, sin: float) -> None:
    """Turn axes p and q, and the matrices with them, whose column p may be left unwritten."""
    turn, pair = np.array(((cos, sin), (-sin, cos))), slice(p, q + 1, q - p)
    for rows in axes[pair], seen[:, pair], seen.mT[:, pair]:
        rows[:] = turn @ rows


@jit
def _decompose(matrices: Floats) -> tuple[Floats, Floats]:
    k, d, _ = matrices.shape
    values, axes, negated = np.empty((k, d)), np.empty((k, d, d)), -matrices
    for component in range(k):
        diagonalize(negated[component], values[component], axes[component])
        for row in range(d):
            values[component, row] *= -1
        if not values[component, d - 1] > _GRADED * values[component, 0]:
            _by_jacobi(matrices[component], values[component], axes[component])
    return values, axes


@compiled_as(_decompose)
def decompose(matrices: Floats) -> tuple[Floats, Floats]:
    """Falling eigenvalues (k, d), and eigenvectors as rows (k, d, d).

    QR steps lose an eigenvalue that is tiny beside the largest, and Jacobi's method takes over.
    """
    is_finite, diagonals = np.isfinite(matrices), matrices.diagonal(0, 1, 2)
    rising, vectors = np.linalg.eigh(np.where(is_finite, matrices, 0))
    values, axes = rising[:, ::-1].copy(), vectors.mT[:, ::-1].copy()
    is_even = is_finite.all((1, 2)) & (diagonals.min(1) > _GRADED * diagonals.max(1))
    for component in np.flatnonzero(~is_even):
        _by_jacobi(matrices[component], values[component], axes[component])
    return values, axes


@interpreted
@jit
def _by_jacobi(matrix: Floats, values: Floats, axes: Floats) -> None:
    """With one matrix and rising precisions, a sweep both diagonalises and sorts."""
    d = len(values)
    seen, rising = matrix.copy().reshape(1, d, d), np.arange(float(d)).reshape(1, d)
    copy(np.eye(d).ravel(), axes.ravel(), d * d)
    for _ in range(_MOST_SWEEPS):
        if not sweep(seen, rising, axes) > _UNCORRELATED:
            break
    for row in range(d):
        values[row] = seen[0, row, row]


@interpreted
@jit
def orthonormalize(rough: Floats) -> Floats:
    """Axes near the given ones, by Gram and Schmidt; the identity if those are far from any."""
    axes, d = rough.copy(), len(rough)
    for row in range(d):
        axis = axes[row]
        for other in range(row):
            add_multiple(axes[other], -dot(axis, axes[other], d), axis)
        square = dot(axis, axis, d)
        if not 0.25 < square < 4:
            return np.eye(d)
        axis /= math.sqrt(square)
    return axes


@shared
def project(matrices: Floats, axes: Floats) -> Floats:
    """D W_k Dᵀ for each of (k, d, d) matrices."""
    seen = np.empty(matrices.shape)
    for component in range(len(seen)):
        turned = products(axes, products(axes, matrices[component]))
        copy(turned.ravel(), seen[component].ravel(), turned.size)
    return seen


@shared
def assemble(variances: Floats, axes: Floats, matrices: Floats) -> None:
    """Write each D_kᵀ diag(variances_k) D_k into `matrices`, given k sets of axes or one."""
    for component in range(len(matrices)):
        root = (axes[component % len(axes)].T * np.sqrt(variances[component])).copy()
        copy(products(root, root).ravel(), matrices[component].ravel(), root.size)
