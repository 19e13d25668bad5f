"""Principal axes, which for wide rows are found without their d × d covariance matrix."""

import numpy as np

from miscela.arrays import Floats

_SPARE_AXES = 8
_SWEEPS = 3


def principal_axes(
    centred: Floats, weights: Floats, most: int | None = None
) -> tuple[Floats, Floats]:
    """Rising variances, and their axes as columns: no more of them than there are rows.

    With `most`, only so many of the greatest. Those of a large matrix come from a few sweeps of
    subspace iteration (Halko, Martinsson and Tropp, 2011), and so are not exact.
    """
    shares = weights / weights.sum()
    if most is None and len(centred) >= centred.shape[1]:
        return np.linalg.eigh((centred.T * shares) @ centred)
    rows = centred * np.sqrt(shares)[:, None]
    if most and min(rows.shape) > 2 * (width := most + _SPARE_AXES):
        basis = np.random.default_rng(0).standard_normal((len(rows), width))
        for _ in range(_SWEEPS):
            basis = np.linalg.qr(rows @ (rows.T @ basis))[0]
        rows = basis.T @ rows
    _, spreads, axes = np.linalg.svd(rows, full_matrices=False)
    return spreads[:most][::-1] ** 2, axes[:most][::-1].T
