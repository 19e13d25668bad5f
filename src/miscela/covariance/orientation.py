"""One set of axes for components of different shapes: EVE and VVE.

The objective is Flury's, of common principal components, and has local maxima. Variances given
the axes and each plane rotation given the variances are exact steps, so neither lowers it.
"""

import math

import numpy as np

from miscela.arrays import Floats
from miscela.covariance.rotations import sweep
from miscela.covariance.sizes import fit_variances
from miscela.kernels.jit import jit
from miscela.kernels.stand_ins import interpreted

_SETTLED = 1e-20  # the square of a correlation


@interpreted
@jit
def fit_shared_axes(
    volume: int, shape: int, seen: Floats, counts: Floats, axes: Floats, sweeps: int
) -> tuple[Floats, int]:
    """Turn `axes`, and the scatter `seen` along them, in place.

    Returns the (k, d) variances along the new axes, and a component that has collapsed or -1.
    """
    k, d, _ = seen.shape
    variances = np.empty((k, d))
    change = math.inf
    while True:
        for component in range(k):
            for axis in range(d):
                variances[component, axis] = seen[component, axis, axis]
        collapsed = fit_variances(volume, shape, variances, counts, counts, sweeps)
        if collapsed >= 0 or sweeps == 0 or not change > _SETTLED:
            return variances, collapsed
        for component in range(k):
            for axis in range(d):
                variances[component, axis] = 1 / variances[component, axis]
        change = sweep(seen, variances, axes)
        sweeps -= 1
