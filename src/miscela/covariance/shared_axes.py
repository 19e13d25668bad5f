"""Where the search for the axes that EVE and VVE share begins, and how long it may go on."""

import numpy as np

from miscela.arrays import Floats
from miscela.covariance.matrices import expand
from miscela.covariance.rotations import decompose

_MOST_WORK = 2**27  # k d³ for each sweep; about a quarter of a second in all


def affordable_sweeps(n_components: int, n_columns: int) -> int:
    """How often shared axes may be swept in one step. On wide data, EM has to finish the job."""
    return max(1, _MOST_WORK // (n_components * n_columns**3))


def recover_axes(matrices: Floats, n_components: int) -> Floats:
    """The axes that these matrices share, if they do, and otherwise a compromise."""
    # Uneven weights, so that no symmetry between components makes the blend's eigenvalues tie.
    weights = np.sqrt(np.arange(2, n_components + 2))
    blend = np.tensordot(weights, expand(matrices, n_components), 1)
    axes: Floats = decompose(np.nan_to_num(blend)[None])[1][0]
    return axes
