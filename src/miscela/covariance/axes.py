"""The leading principal axes of wide rows, without their d × d covariance matrix."""

import numpy as np

from miscela.arrays import Floats

_SPARE_AXES = 8
_SWEEPS = 3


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
