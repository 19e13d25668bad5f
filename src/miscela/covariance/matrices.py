"""Covariance matrices in compact form, with their factors."""

from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.covariance.cholesky import factor
from miscela.diagnostics import either, worded
from miscela.errors import CollapseError

NO_AXES = np.empty((0, 0))


class Covariances(NamedTuple):
    matrices: Floats
    """(k, d, d), (1, d, d) when tied, or (k, d) when diagonal."""
    whiteners: Floats
    """Of the same shape: W with W Σ Wᵀ = I, the lower-triangular inverse of a Cholesky factor."""
    log_dets: Floats
    """(k,) log|W| = -½ log|Σ|, one for each component even when tied."""
    axes: Floats = NO_AXES
    """(d, d) shared axes as rows, where EVE and VVE resume; (0, 0) if unused or unknown."""


def factorize(matrices: Floats, n_components: int) -> Covariances:
    """Factor compact matrices. Raises `CollapseError` unless they are positive definite."""
    matrices = np.array(matrices, np.float64, order="C")
    whiteners, log_dets, singular = factor(matrices, n_components)
    if singular >= 0:
        raise collapse(singular if len(matrices) == n_components else None)
    return Covariances(matrices, whiteners, log_dets)


def is_positive_definite(matrices: Floats) -> bool:
    """Whether all of (k, d, d) matrices are symmetric and positive definite, in any units."""
    try:
        factorize(matrices, len(matrices))
    except CollapseError:
        return False
    spreads = np.sqrt(np.einsum("kii->ki", matrices))
    asymmetry = np.abs(matrices - matrices.mT) / (spreads[:, :, None] * spreads[:, None, :])
    return bool(asymmetry.max() < 1e-5)


def collapse(component: int | None) -> CollapseError:
    owner = "shared by the {component}s" if component is None else "of {component} {index}"
    message = worded(
        "The covariance matrix " + owner + " is not positive definite: its rows are too few, or a "
        "column is constant or redundant among them. {sought}Use {floor}fewer {component}s or a "
        "simpler {covariance_type}.",
        # Programs written for scikit-learn know the error by these words.
        sought=either("That gives an ill-defined empirical covariance. ", ""),
        index=component,
        floor=either("reg_covar='auto', ", ""),
    )
    return CollapseError(message, component)


def expand(matrices: Floats, n_components: int) -> Floats:
    """(k, d, d) matrices from any compact form."""
    n_columns = matrices.shape[-1]
    if matrices.ndim == 2:
        matrices = matrices[:, :, None] * np.eye(n_columns)
    return matrices.repeat(n_components // len(matrices), axis=0)
