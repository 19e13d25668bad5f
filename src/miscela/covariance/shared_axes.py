"""Where the search for the axes that EVE and VVE share begins, and how long it may go on."""

import numpy as np

from miscela.arrays import Floats
from miscela.covariance.decomposition import Decomposition
from miscela.covariance.matrices import Covariances, expand
from miscela.covariance.orientation import fit_shared_axes
from miscela.covariance.rotations import decompose, project

_TRIAL_SWEEPS = 12
_MOST_STARTS = 10
_MOST_WORK = 2**27  # k d³ for each sweep; about a quarter of a second in all


def affordable_sweeps(n_components: int, n_columns: int) -> int:
    """How often shared axes may be swept in one step. On wide data, EM has to finish the job."""
    return max(1, _MOST_WORK // (n_components * n_columns**3))


def recover_axes(previous: Covariances, n_components: int) -> Floats:
    """The axes that these matrices share, if they do, and otherwise a compromise."""
    # Uneven weights, so that no symmetry between components makes the blend's eigenvalues tie.
    weights = np.sqrt(np.arange(2, n_components + 2))
    blend = np.tensordot(weights, expand(previous.matrices, n_components), 1)
    axes: Floats = decompose(np.nan_to_num(blend)[None])[1][0]
    return axes


def search_axes(structure: Decomposition, scatter: Floats, counts: Floats) -> Floats:
    """The best, after a few sweeps, of the pooled scatter's axes and the largest components'."""
    volume, shape, _ = structure.sharing
    largest = np.argsort(-counts, kind="stable")[: _MOST_STARTS - 1]
    starts = decompose(np.concatenate([scatter.sum(0, keepdims=True), scatter[largest]]))[1]
    sweeps = min(_TRIAL_SWEEPS, affordable_sweeps(*scatter.shape[:2]) // len(starts))
    losses = np.full(len(starts), np.inf)
    for index, axes in enumerate(starts):
        seen = project(scatter, axes)
        variances, collapsed = fit_shared_axes(volume, shape, seen, counts, axes, sweeps)
        if collapsed < 0:
            # With fitted variances the trace term of the objective is the constant n d.
            losses[index] = counts @ np.log(variances).sum(1)
    best: Floats = starts[losses.argmin()]
    return best
