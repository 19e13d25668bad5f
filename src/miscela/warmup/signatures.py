"""The argument types with which Python calls each kernel.

Any test that makes a call not listed here fails, and prints the entry to add. A kernel that only
other kernels call needs none, since it is compiled with them.
"""

from itertools import product
from typing import Any

from numba import types
from numba.types import boolean, float32, float64, int32, int64, none, uint16

from miscela.covariance.steps import DIAGONAL_STEP, FULL_STEP
from miscela.em.compiled.steps import SIGNATURE
from miscela.kernels.gaussian.fused import GAPS, job_type
from miscela.kernels.indirect import INDICES, MATRIX, STACK, VECTOR
from miscela.kernels.nearest.bench import Pace, Workbench
from miscela.kernels.nearest.sparse import _Operands


def array(kind: Any, ndim: int) -> Any:
    return types.Array(kind, ndim, "C")


def const(writable: Any) -> Any:
    return writable.copy(readonly=True)


def _mixtures(kind: Any) -> list[tuple[Any, ...]]:
    """The passes over rows of this precision."""
    rows = {array(kind, 2), const(array(kind, 2))}
    labelled = MATRIX, const(array(kind, 2)), const(VECTOR), const(INDICES)
    return [
        ("kernels.classes:_diagonal_sums", *labelled),
        ("kernels.classes:_offsets_by_class", *labelled),
        ("kernels.gaussian.fused:sweep_complete_rows", job_type(kind)),
        ("kernels.categorical:log_densities", MATRIX, INDICES, rows),
        ("kernels.categorical:count", INDICES, rows, MATRIX),
        ("kernels.poisson:log_densities", MATRIX, rows),
        ("kernels.negative_binomial:log_densities", MATRIX, MATRIX, rows),
        ("kernels.negative_binomial:totals", MATRIX, MATRIX, rows, MATRIX),
    ]


def _kmeans(kind: Any) -> list[tuple[Any, ...]]:
    rows, weights, lists = const(array(kind, 2)), const(VECTOR), array(uint16, 2)
    listed = _LABELS, lists, array(float32, 1)
    return [
        ("kernels.nearest.dense:_screen", rows, rows, _LABELS),
        ("kernels.nearest.dense:_rank", rows, rows, boolean, _LABELS, VECTOR),
        ("kernels.nearest.dense:_shortlists", rows, rows, int64, lists),
        ("kernels.nearest.dense:_totals", rows, rows, _LABELS, weights, VECTOR, STACK),
        ("kernels.nearest.dense:_errors", rows, rows, _LABELS, VECTOR),
        ("kernels.nearest.dense:_distances", rows, rows, array(kind, 2)),
        ("kernels.nearest.seeds:_spread", rows, VECTOR, MATRIX, INDICES),
        (
            "kernels.nearest.transfers:_sweep",
            rows,
            weights,
            *listed,
            MATRIX,
            VECTOR,
            float64,
            boolean,
        ),
    ]


def _sparse(kind: Any, index: Any) -> list[tuple[Any, ...]]:
    stored = const(array(kind, 1)), const(array(index, 1)), const(array(index, 1))
    operands = _Operands._make([*stored, const(MATRIX), VECTOR, VECTOR])
    return [
        ("kernels.nearest.sparse:_measure_all", operands, MATRIX),
        ("kernels.nearest.sparse:_label", operands, VECTOR, _LABELS),
        ("kernels.nearest.sparse:_add_stored", *stored, MATRIX, _LABELS, const(VECTOR), STACK),
    ]


_LABELS, _FORMS = array(int32, 1), {MATRIX, STACK}
_DATA, _SUMS = SIGNATURE.args[1], FULL_STEP.args[1]
_LOOP = boolean, *[float64] * 3, int64, int64, *[float64] * 3
_RULES = float64, (float64, int64, int64, boolean)
_BENCH = Workbench._make([const(MATRIX), STACK, VECTOR, *[boolean] * 3, INDICES, *[VECTOR] * 3])

# Each is a kernel and its arguments. A set stands for any of its members.
_CALLS: list[tuple[Any, ...]] = [
    *_mixtures(float64),
    *_mixtures(float32),
    ("kernels.gaussian.fused:sweep_incomplete_rows", job_type(float64), GAPS),
    (
        "kernels.gaussian.censored:sweep_censored_rows",
        *[const(MATRIX)] * 2,
        MATRIX,
        STACK,
        VECTOR,
        MATRIX,
        MATRIX,
    ),
    ("kernels.categorical:normalize", MATRIX, INDICES, float64, MATRIX),
    ("kernels.chains:forward_backward", MATRIX, array(boolean, 1), MATRIX, VECTOR),
    ("kernels.chains:viterbi", MATRIX, array(boolean, 1), MATRIX),
    ("kernels.chains:walk", VECTOR, array(boolean, 1), MATRIX),
    ("kernels.e_step:normalize_rows", MATRIX, VECTOR, const(VECTOR)),
    ("covariance.cholesky:_factor", _FORMS, int64),
    ("covariance.orientation:fit_shared_axes", int64, int64, STACK, VECTOR, MATRIX, int64),
    ("covariance.rotations:_by_jacobi", MATRIX, VECTOR, MATRIX),
    ("covariance.rotations:orthonormalize", MATRIX),
    ("covariance.scatter:gather", _FORMS, _SUMS),
    ("covariance.sizes:divide_by_counts", STACK, VECTOR),
    ("covariance.sizes:equalize_volumes", STACK, STACK, VECTOR, VECTOR),
    ("covariance.sizes:fit_proportional", STACK, VECTOR, VECTOR, int64),
    ("covariance.sizes:fit_variances", int64, int64, MATRIX, VECTOR, VECTOR, int64),
    ("covariance.steps:plain_step", *DIAGONAL_STEP.args),
    ("covariance.steps:plain_step", *FULL_STEP.args),
    ("covariance.steps:oriented_step", *FULL_STEP.args),
    ("em.compiled.loop:run", int64, _DATA, VECTOR, (int64,) * 3, *_LOOP),
    ("families.compiled.categorical:_steps", int64, _DATA, VECTOR, VECTOR, VECTOR),
    ("families.compiled.gaussian:_steps", int64, _DATA, VECTOR, VECTOR, VECTOR),
    ("families.compiled.gaussian:_judge", INDICES, VECTOR, VECTOR, *_RULES),
    ("fitting.search.cuts:group_means", MATRIX, VECTOR, INDICES, int64),
    ("fitting.search.cuts:best_cuts", MATRIX, VECTOR, INDICES, int64),
    *_kmeans(float64),
    *_kmeans(float32),
    ("kernels.nearest.lloyd:descend", _BENCH, MATRIX, Pace._make([int64, float64, boolean])),
    ("kernels.nearest.moves:_search", _BENCH, *[MATRIX] * 3, INDICES, int64, int64, float64, none),
    *(call for kinds in product([float64, float32], [int32, int64]) for call in _sparse(*kinds)),
]


def signatures() -> list[tuple[str, tuple[Any, ...]]]:
    """Each kernel's full name, with each tuple of argument types that it is given."""
    return [
        (f"miscela.{name}", chosen)
        for name, *arguments in _CALLS
        for chosen in product(*map(_alternatives, arguments))
    ]


def _alternatives(argument: Any) -> list[Any]:
    if isinstance(argument, tuple):
        return [types.BaseTuple.from_types(argument, type(argument))]
    return sorted(argument, key=str) if isinstance(argument, set) else [argument]
