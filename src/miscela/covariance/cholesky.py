"""Whitening matrices and determinants. Each function also returns a singular component, or -1."""

import math

import numpy as np

from miscela.arrays import Floats
from miscela.kernels.jit import helper, jit

WIDE = 96
"""From this many columns on, LAPACK is worth its import and its calls."""

# A pivot over its diagonal entry is the share of a column's variance that earlier columns leave
# unexplained, so this test does not depend on units.
_SMALLEST_PIVOT = 1e-13
_TINY = float(np.finfo(np.float64).tiny)


@helper
def whiten(matrix: Floats, whitener: Floats) -> float:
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


@jit
def factor(matrices: Floats, n_components: int) -> tuple[Floats, Floats, int]:
    """Whiteners and (k,) log determinants for any compact form."""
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
            log_det = whiten(matrices[component], whiteners[component])
        if not math.isfinite(log_det):
            return whiteners, log_dets, component
        log_dets[component] = log_det
    return whiteners, log_dets, -1


def factor_wide(matrices: Floats, n_components: int) -> tuple[Floats, Floats, int]:
    """As `factor`, through LAPACK, for matrices that are not diagonal."""
    from scipy.linalg import lapack

    whiteners = np.empty(matrices.shape)
    log_dets = np.empty(len(matrices))
    for component, matrix in enumerate(matrices):
        # LAPACK orders by columns, so its upper triangle is the lower one here.
        root, failed = lapack.dpotrf(matrix.T)
        roots = root.diagonal()
        if failed or not (roots**2 > _SMALLEST_PIVOT * matrix.diagonal()).all():
            return whiteners, log_dets, component
        log_dets[component] = -np.log(roots).sum()
        whiteners[component] = lapack.dtrtri(root, overwrite_c=True)[0].T
    return whiteners, np.resize(log_dets, n_components), -1
