"""Whitening matrices and determinants. Each function also returns a singular component, or -1."""

import math

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels.helpers import compiled_as
from miscela.kernels.jit import jit
from miscela.kernels.linalg import SMALLEST_PIVOT, whiten
from miscela.kernels.stand_ins import stand_in

WIDE = 96
"""From this many columns on, LAPACK is worth its import and its calls."""


def _by_lapack(matrices: Floats, n_components: int) -> tuple[Floats, Floats, int]:
    if matrices.ndim == 2:
        roots, least = np.sqrt(matrices), np.zeros(1)
    else:
        factors = _upper_factors(matrices)
        roots, least = factors.diagonal(0, 1, 2), SMALLEST_PIVOT * matrices.diagonal(0, 1, 2)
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
            log_det = whiten(matrices[component], whiteners[component])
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
