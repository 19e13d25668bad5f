"""Whitening matrices and determinants. Each function also returns a singular component, or -1."""

import math

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels.jit import compiled_as, helper, jit
from miscela.kernels.stand_ins import stand_in

WIDE = 96
"""From this many columns on, LAPACK is worth its import and its calls."""

# A pivot over its diagonal entry is the share of a column's variance that earlier columns leave
# unexplained, so this test does not depend on units.
_SMALLEST_PIVOT = 1e-13
_TINY = float(np.finfo(np.float64).tiny)


@helper
def _whiten(matrix: Floats, whitener: Floats) -> float:
    """Write the inverse Cholesky factor and return its log determinant, or NaN if singular.

    Elimination reduces the matrix in the upper triangle while its row operations, which are the
    inverse factor, collect in the lower.
    """
    d = len(matrix)
    for row in range(d):
        for column in range(d):
            whitener[row, column] = matrix[row, column]
    log_det = 0.0
    for step in range(d):
        pivot = whitener[step, step]
        if not max(_SMALLEST_PIVOT * matrix[step, step], _TINY) < pivot < math.inf:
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


def _by_lapack(matrices: Floats, n_components: int) -> tuple[Floats, Floats, int]:
    if matrices.ndim == 2:
        roots, least = np.sqrt(matrices), np.zeros(1)
    else:
        factors = _upper_factors(matrices)
        roots, least = factors.diagonal(0, 1, 2), _SMALLEST_PIVOT * matrices.diagonal(0, 1, 2)
    log_dets = -np.log(roots).sum(1)
    is_sound = np.isfinite(log_dets) & (roots * roots > least).all(1)
    log_dets = log_dets.repeat(n_components // len(matrices))
    if not is_sound.all():
        return matrices, log_dets, int(is_sound.argmin())
    return 1 / roots if matrices.ndim == 2 else _inverses(factors).mT.copy(), log_dets, -1


def _upper_factors(matrices: Floats) -> Array:
    """NaN for a matrix that has none."""
    try:
        return np.linalg.cholesky(matrices).mT
    except np.linalg.LinAlgError:
        is_stack = matrices.ndim == 3
        return np.array([*map(_upper_factors, matrices)]) if is_stack else matrices * np.nan


def _inverses(factors: Floats) -> Array:
    if factors.shape[-1] < WIDE:
        return np.linalg.inv(factors)  # An upper triangle needs no pivoting, so it stays one.
    from scipy.linalg import lapack

    return np.array([lapack.dtrtri(each)[0] for each in factors])


@stand_in(_by_lapack)
@jit
def _factor(matrices: Floats, n_components: int) -> tuple[Floats, Floats, int]:
    whiteners = np.empty(matrices.shape)
    log_dets = np.empty(n_components)
    log_det = 0.0
    for component in range(n_components):
        if matrices.ndim == 2:
            log_det = 0.0
            for column in range(matrices.shape[1]):
                whiteners[component, column] = 1 / math.sqrt(matrices[component, column])
                log_det += math.log(whiteners[component, column])
        elif component < len(matrices):
            log_det = _whiten(matrices[component], whiteners[component])
        if not math.isfinite(log_det):
            return whiteners, log_dets, component
        log_dets[component] = log_det
    return whiteners, log_dets, -1


@compiled_as(_factor)
def factor(matrices: Floats, n_components: int) -> tuple[Floats, Floats, int]:
    """Whiteners and (k,) log determinants for any compact form."""
    return (_by_lapack if is_wide(matrices) else _factor)(matrices, n_components)


def is_wide(matrices: Floats) -> bool:
    return matrices.ndim == 3 and matrices.shape[-1] >= WIDE
