"""The whole M-step. Compiled, it is one call; run by Python, its heavy stages go to LAPACK.

There are two entries, so that the common structures do not wait for the rest to compile. Each
takes the arguments of `gather`, a structure's `sharing`, and the last step's log determinants and
axes. It returns new means, the fields of `Covariances`, and a component that has collapsed or -1.
"""

from typing import Any

from numba import types

from miscela.arrays import Floats
from miscela.covariance.cholesky import factor
from miscela.covariance.decomposition import EQUAL, VARYING
from miscela.covariance.orientation import fit_shared_axes
from miscela.covariance.rotations import assemble, decompose, orthonormalize, project
from miscela.covariance.scatter import Sums, gather
from miscela.covariance.sizes import (
    divide_by_counts,
    equalize_volumes,
    fit_proportional,
    fit_variances,
)
from miscela.kernels.indirect import MATRIX, STACK, VECTOR
from miscela.kernels.jit import jit
from miscela.kernels.stand_ins import interpreted

Sharing = tuple[int, int, int]
Estimates = tuple[Floats, Floats, Floats, Floats, Floats, int]


def _signature(form: Any) -> Any:
    sums = types.Tuple([MATRIX, MATRIX, VECTOR, VECTOR, VECTOR, types.float64])
    estimates = types.Tuple([MATRIX, form, form, VECTOR, MATRIX, types.int64])
    return estimates(form, sums, types.UniTuple(types.int64, 3), VECTOR, MATRIX, types.int64)


DIAGONAL_STEP, FULL_STEP = _signature(MATRIX), _signature(STACK)


@interpreted
@jit
def plain_step(
    second: Floats, sums: Sums, sharing: Sharing, log_dets: Floats, axes: Floats, sweeps: int
) -> Estimates:
    """The six axis-aligned structures, EEE, EVV and VVV."""
    (means, matrices, counts), (volume, shape, _) = gather(second, sums), sharing
    collapsed = -1
    if second.ndim == 2:
        collapsed = fit_variances(volume, shape, matrices, counts, log_dets, sweeps)
    else:
        divide_by_counts(matrices, counts)
    whiteners, log_dets, singular = factor(matrices, len(counts))
    if second.ndim == 3:  # noqa: SIM102 (alone, the test is decided when compiling)
        if volume == EQUAL and shape == VARYING:
            equalize_volumes(matrices, whiteners, log_dets, counts)
    return means, matrices, whiteners, log_dets, axes, collapsed if collapsed >= 0 else singular


@interpreted
@jit
def oriented_step(
    second: Floats, sums: Sums, sharing: Sharing, log_dets: Floats, axes: Floats, sweeps: int
) -> Estimates:
    """VEE, EVE, VVE, EEV and VEV."""
    (means, matrices, counts), (volume, shape, orientation) = gather(second, sums), sharing
    if orientation == VARYING:
        variances, own_axes = decompose(matrices)
        collapsed = fit_variances(volume, shape, variances, counts, log_dets, sweeps)
        assemble(variances, own_axes, matrices)
    elif shape == VARYING:
        axes = orthonormalize(axes)
        seen = project(matrices, axes)
        variances, collapsed = fit_shared_axes(volume, shape, seen, counts, axes, sweeps)
        assemble(variances, axes[None], matrices)
    else:
        collapsed = fit_proportional(matrices, counts, log_dets, sweeps)
    whiteners, log_dets, singular = factor(matrices, len(counts))
    return means, matrices, whiteners, log_dets, axes, collapsed if collapsed >= 0 else singular
