"""The M-step in stages called from Python: for wide matrices, and to find a first set of axes."""

import numpy as np

from miscela.arrays import Floats
from miscela.covariance import rotations
from miscela.covariance.cholesky import WIDE
from miscela.covariance.decomposition import EQUAL, VARYING, Decomposition
from miscela.covariance.matrices import NO_AXES, Covariances, collapse, expand, factorize
from miscela.covariance.orientation import fit_shared_axes
from miscela.covariance.sizes import (
    divide_by_counts,
    equalize_volumes,
    fit_proportional,
    fit_variances,
)

_TRIAL_SWEEPS = 12
_MOST_STARTS = 10
_MOST_WORK = 2**27  # k d³ for each sweep; about a quarter of a second in all


def solve_wide(
    structure: Decomposition,
    scatter: Floats,
    counts: Floats,
    log_dets: Floats,
    axes: Floats,
    sweeps: int,
) -> Covariances:
    """What `steps` does after gathering, with LAPACK and BLAS. Overwrites `scatter`."""
    volume, shape, orientation = structure.sharing
    collapsed = -1
    if structure.plain:
        divide_by_counts(scatter, counts)
    elif orientation == VARYING:
        variances, own_axes = _decompose(scatter)
        collapsed = fit_variances(volume, shape, variances, counts, log_dets, sweeps)
        scatter = _assemble(variances, own_axes)
    elif shape == VARYING:
        axes = rotations.orthonormalize(axes)
        seen = _project(scatter, axes)
        variances, collapsed = fit_shared_axes(volume, shape, seen, counts, axes, sweeps)
        scatter = _assemble(variances, axes)
    else:
        collapsed = fit_proportional(scatter, counts, log_dets, sweeps)
    if collapsed >= 0:
        raise collapse(collapsed)
    covariances = factorize(scatter, len(counts))
    if structure.plain and (volume, shape) == (EQUAL, VARYING):
        equalize_volumes(*covariances[:3], counts)
    return covariances._replace(axes=axes if structure.keeps_axes else NO_AXES)


def affordable_sweeps(n_components: int, n_columns: int) -> int:
    """How often shared axes may be swept in one step. On wide data, EM has to finish the job."""
    return max(1, _MOST_WORK // (n_components * n_columns**3))


def recover_axes(previous: Covariances, n_components: int) -> Floats:
    """The axes that these matrices share, if they do, and otherwise a compromise."""
    # Uneven weights, so that no symmetry between components makes the blend's eigenvalues tie.
    weights = np.sqrt(np.arange(2, n_components + 2))
    blend = np.tensordot(weights, expand(previous.matrices, n_components), 1)
    axes: Floats = _decompose(np.nan_to_num(blend)[None])[1][0]
    return axes


def search_axes(structure: Decomposition, scatter: Floats, counts: Floats) -> Floats:
    """The best, after a few sweeps, of the pooled scatter's axes and the largest components'."""
    volume, shape, _ = structure.sharing
    largest = np.argsort(-counts, kind="stable")[: _MOST_STARTS - 1]
    starts = _decompose(np.concatenate([scatter.sum(0, keepdims=True), scatter[largest]]))[1]
    sweeps = min(_TRIAL_SWEEPS, affordable_sweeps(*scatter.shape[:2]) // len(starts))
    losses = np.full(len(starts), np.inf)
    for index, axes in enumerate(starts):
        seen = _project(scatter, axes)
        variances, collapsed = fit_shared_axes(volume, shape, seen, counts, axes, sweeps)
        if collapsed < 0:
            # With fitted variances the trace term of the objective is the constant n d.
            losses[index] = counts @ np.log(variances).sum(1)
    best: Floats = starts[losses.argmin()]
    return best


def _decompose(matrices: Floats) -> tuple[Floats, Floats]:
    if matrices.shape[-1] < WIDE or not np.isfinite(matrices).all():
        return rotations.decompose(matrices)
    rising, vectors = np.linalg.eigh(matrices)
    values, axes = rising[:, ::-1].copy(), vectors.mT[:, ::-1].copy()
    diagonals = np.diagonal(matrices, axis1=1, axis2=2)
    graded = diagonals.min(1) < rotations.GRADED * diagonals.max(1)
    if graded.any():
        values[graded], axes[graded] = rotations.decompose(matrices[graded])
    return values, axes


def _project(matrices: Floats, axes: Floats) -> Floats:
    if len(axes) < WIDE:
        return rotations.project(matrices, axes)
    return axes @ matrices @ axes.T


def _assemble(variances: Floats, axes: Floats) -> Floats:
    matrices = (axes.mT * variances[:, None, :]) @ axes
    return (matrices + matrices.mT) / 2
