"""The M-step for means and covariance matrices."""

import numpy as np

from miscela.arrays import Floats
from miscela.covariance.cholesky import is_wide
from miscela.covariance.decomposition import Decomposition
from miscela.covariance.matrices import NO_AXES, Covariances, collapse
from miscela.covariance.scatter import gather
from miscela.covariance.shared_axes import affordable_sweeps, recover_axes
from miscela.covariance.steps import oriented_step, plain_step
from miscela.kernels.stand_ins import in_python

_UNKNOWN = np.empty(0)
_RESUMED_SWEEPS = 2  # the next E-step moves the target anyway
_MOST_SWEEPS = 2000


def update(
    structure: Decomposition,
    means: Floats,
    first: Floats,
    second: Floats,
    scaled_counts: Floats,
    counts: Floats,
    floor: Floats,
    ridge: float,
    previous: Covariances | None,
) -> tuple[Floats, Covariances]:
    """New means and covariances, from sums about `means`.

    `first` (k, d) is Σ u (x - μ), `second` is Σ u (x - μ)(x - μ)ᵀ in the structure's form, and
    `scaled_counts` is Σ u, where u is a responsibility, times the row's scale in a Student
    mixture. The scatter about the new means gains counts · diag(floor + ridge), as in `estimate`.
    """
    sums = (means, first, scaled_counts, counts, floor, float(ridge))
    log_dets = _UNKNOWN if previous is None else previous.log_dets
    n_components, n_columns = means.shape
    most = _MOST_SWEEPS if previous is None else _RESUMED_SWEEPS
    sweeps, axes = count_sweeps(structure, n_components, n_columns, most), NO_AXES
    if structure.keeps_axes:
        if previous is None:
            axes = recover_axes(gather(second, sums)[1], n_components)
        elif len(previous.axes) == n_columns:
            axes = previous.axes
        else:
            axes = recover_axes(previous.matrices, n_components)
    step = plain_step if structure.plain else oriented_step
    step = in_python(step) if is_wide(second) else step
    means, matrices, whiteners, log_dets, axes, collapsed = step(
        second, sums, structure.sharing, log_dets, axes, sweeps
    )
    if collapsed >= 0:
        raise collapse(collapsed if len(matrices) == n_components else None)
    return means, Covariances(matrices, whiteners, log_dets, axes)


def count_sweeps(structure: Decomposition, k: int, d: int, most: int = _RESUMED_SWEEPS) -> int:
    """How often one M-step may alternate, where it has no closed form."""
    return min(most, affordable_sweeps(k, d)) if structure.keeps_axes else most


def estimate(
    structure: Decomposition, scatter: Floats, counts: Floats, previous: Covariances | None
) -> Covariances:
    """Maximise -½ Σ_k (n_k log|Σ_k| + tr(Σ_k⁻¹ scatter_k)) within the structure.

    VEI, VEE, VEV, EVE and VVE have no closed form. They take a few steps from `previous`, which
    they never do worse than if it has the structure, or run to convergence without it. Whatever
    `previous` is, the result has the structure. Raises `CollapseError` if it is singular.
    """
    zeros = np.zeros((len(counts), scatter.shape[-1]))
    scatter, counts = np.ascontiguousarray(scatter, float), np.ascontiguousarray(counts, float)
    return update(structure, zeros, zeros, scatter, counts, counts, zeros[0], 0.0, previous)[1]


def centre(
    means: Floats, first: Floats, second: Floats, scaled_counts: Floats
) -> tuple[Floats, Floats]:
    """The first half of `update`: new means, and the scatter about them, with no floor."""
    floor = np.zeros(means.shape[1])
    return gather(second, (means, first, scaled_counts, scaled_counts, floor, 0.0))[:2]
