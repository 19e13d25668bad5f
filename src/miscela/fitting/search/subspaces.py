"""A start for groups that each lie near a few directions of their own, however near their means.

In wide data EM hardly moves a row from the component that was fitted to it, and k-means cuts such
groups along their factors. But take each row's whitened scores v on the leading axes, with a
constant beside them. Rows of independent subspaces then have v·v′ = 0 (Costeira and Kanade, 1998),
so the groups come from spectral clustering with (v·v′)² as the affinity.
"""

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.covariance.axes import principal_axes
from miscela.fitting.kmeans import partition
from miscela.kernels.directions import on_sphere

_MOST_AXES = 100  # a sweep costs their square for each row
_SPARE_VECTORS, _SWEEPS = 4, 8
_TINY = 1e-300


def subspace_partition(centred: Floats, weights: Floats, k: int, n_factors: int) -> Integers:
    variances, axes = principal_axes(centred, weights, min(k * (n_factors + 1) - 1, _MOST_AXES))
    scores = centred @ axes / np.sqrt(np.maximum(variances, 1e-12 * variances[-1] + _TINY))
    scores = on_sphere(np.column_stack((np.ones(len(scores)), scores)))

    def affinity_times(vector: Floats) -> Floats:
        """Without the n × n matrix."""
        product: Floats = np.vecdot(scores @ ((scores.T * vector) @ scores), scores)
        return product

    scales = np.sqrt(weights / affinity_times(weights))
    rng = np.random.default_rng(0)
    basis = rng.standard_normal((len(scores), k + _SPARE_VECTORS))
    for _ in range(_SWEEPS):
        basis = np.linalg.qr(basis)[0]
        basis = np.column_stack([scales * affinity_times(scales * each) for each in basis.T])
    vectors = np.linalg.svd(basis, full_matrices=False)[0][:, :k]
    return partition(on_sphere(vectors), weights, k, rng, search=True)
