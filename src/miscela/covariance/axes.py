"""The leading principal axes of wide rows, without their d × d covariance matrix."""

import numpy as np

from miscela.arrays import Floats

_SPARE_AXES = 8
_SWEEPS = 3


def principal_axes(
    centred: Floats, weights: Floats, most: int | None = None
) -> tuple[Floats, Floats]:
    """Rising variances, and their axes as columns: no more of them than there are rows."""
    if most is not None:
        variances, axes = leading_axes(centred * np.sqrt(weights / weights.sum())[:, None], most)
        return variances[::-1], axes[::-1].T
    if len(centred) >= centred.shape[1]:
        return np.linalg.eigh((centred.T * weights) @ centred / weights.sum())
    roots = np.sqrt(weights / weights.sum())
    _, spreads, axes = np.linalg.svd(centred * roots[:, None], full_matrices=False)
    return spreads[::-1] ** 2, axes[::-1].T


def leading_axes(rows: Floats, count: int) -> tuple[Floats, Floats]:
    """Up to `count` falling eigenvalues of rowsᵀ rows, and their axes as rows.

    They are exact for few rows or columns, and otherwise come from a few sweeps of subspace
    iteration (Halko, Martinsson and Tropp, 2011), which is enough for a start.
    """
    if min(rows.shape) > 2 * (width := count + _SPARE_AXES):
        basis = np.random.default_rng(0).standard_normal((len(rows), width))
        for _ in range(_SWEEPS):
            basis = np.linalg.qr(rows @ (rows.T @ basis))[0]
        rows = basis.T @ rows
    _, spreads, axes = np.linalg.svd(rows, full_matrices=False)
    return spreads[:count] ** 2, axes[:count]
