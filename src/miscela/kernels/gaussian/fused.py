"""The compiled Gaussian pass, for rows in a NumPy array.

Model selection calls `expect` some hundred thousand times on tiny tables, so the path for
complete rows does next to nothing in Python.
"""

import math
from typing import Any

import numpy as np
from numba import types

from miscela.arrays import Array, Floats
from miscela.kernels.gaussian import job as tasks
from miscela.kernels.gaussian.job import Job
from miscela.kernels.gaussian.missing import IncompletePanel, MissingInputs
from miscela.kernels.gaussian.panel import Panel
from miscela.kernels.gaussian.shapes import Moments, Shapes, student_excess, student_log_scale
from miscela.kernels.gaussian.sweep import sweep
from miscela.kernels.indirect import INDICES, MATRIX, STACK, VECTOR
from miscela.kernels.jit import jit
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals, fixed
from miscela.kernels.staging import staged

Fields = tuple[Any, ...]

_NO_LINE, _NO_TABLE, _NO_STACK = np.empty(0), np.empty((0, 0)), np.empty((0, 0, 0))
_NO_GROUPS = np.empty(0, np.int64)
GAPS = types.Tuple([STACK, MATRIX, MATRIX, VECTOR, MATRIX])
"""Numba's type for the fields of `MissingInputs`."""


def job_type(kind: Any) -> Any:
    """Numba's type for the fields of a `Job` on rows of this precision."""
    block = (each.copy(readonly=True) for each in (MATRIX.copy(kind), VECTOR, INDICES))
    model = MATRIX, STACK, VECTOR, VECTOR, VECTOR, types.float64, types.boolean
    results = MATRIX, VECTOR, MATRIX, MATRIX, STACK, INDICES, MATRIX
    return types.Tuple([types.int64, *block, *model, *results])


def expect(shapes: Shapes, mixing: Mixing, block: Block) -> tuple[Totals, Moments]:
    job = _run(tasks.EXPECT, shapes, mixing, block)
    log_likelihood, noise_count, _ = job.totals.tolist()
    return Totals(log_likelihood, job.sums[tasks.COUNT], noise_count), _moments_of(job, shapes)


def assign(shapes: Shapes, mixing: Mixing, block: Block, with_memberships: bool) -> Assignment:
    shape = len(block.rows), len(shapes.means) + (mixing.log_noise > -math.inf)
    table = np.empty(shape) if with_memberships else _NO_TABLE
    job = _run(tasks.ASSIGN, shapes, mixing, block._replace(weights=None), table)
    memberships = table if with_memberships else None
    return Assignment(job.groups, job.scores[0], job.scores[1], memberships)


def log_densities(shapes: Shapes, block: Block) -> Array:
    table = np.empty((len(block.rows), len(shapes.means)))
    return _run_unmixed(tasks.LOG_DENSITIES, shapes, block, table).table


def distances(shapes: Shapes, block: Block) -> Array:
    table = np.empty((len(block.rows), len(shapes.means)))
    return _run_unmixed(tasks.DISTANCES, shapes, block, table).table


def moments(shapes: Shapes, block: Block, responsibilities: Floats) -> Moments:
    return _moments_of(_run_unmixed(tasks.MOMENTS, shapes, block, responsibilities), shapes)


def impute(shapes: Shapes, block: Block, memberships: Floats) -> Floats:
    imputed: Floats = np.nan_to_num(block.rows.astype(np.float64), copy=False)
    if block.has_missing:
        _run_unmixed(tasks.IMPUTE, shapes, block, memberships, imputed)
    return imputed


def _moments_of(job: Job, shapes: Shapes) -> Moments:
    second = job.second if shapes.whiteners.ndim == 3 else job.second[:, 0]
    return Moments(job.sums[tasks.SCALED_COUNT], job.first, second, job.sums[tasks.LOG_SCALE])


def _run_unmixed(
    task: int, shapes: Shapes, block: Block, table: Floats, imputed: Floats = _NO_TABLE
) -> Job:
    if table.shape != (len(block.rows), len(shapes.means)):
        raise ValueError(f"Expected a share for each row and component, not {table.shape}.")
    plain = Block(block.rows.astype(np.float64, copy=False), has_missing=block.has_missing)
    mixing = Mixing(np.zeros(len(shapes.means)))
    return _run(task, shapes, mixing, plain, np.require(table, np.float64, ["C", "W"]), imputed)


def _run(
    task: int,
    shapes: Shapes,
    mixing: Mixing,
    block: Block,
    table: Floats = _NO_TABLE,
    imputed: Floats = _NO_TABLE,
) -> Job:
    means, whiteners, log_scales, dofs = shapes
    rows, _, _, has_missing = block
    if has_missing:
        block = block._replace(rows=rows.astype(np.float64, copy=False))
    (n_rows, n_columns), n_components = rows.shape, len(means)
    if not 0 < n_columns == means.shape[1] or not 0 < n_components == len(mixing.log_weights):
        raise ValueError("The rows, the components and their weights disagree in shape.")
    if whiteners.ndim == 2:
        whiteners = whiteners[:, None]
    if dofs is not None and not has_missing:
        log_scales = log_scales + student_excess(dofs, n_columns)
    is_summing, is_assigning = task in (tasks.EXPECT, tasks.MOMENTS), task == tasks.ASSIGN
    job = Job(
        task,
        *fixed(block),
        means,
        whiteners,
        log_scales,
        _NO_LINE if dofs is None else dofs,
        mixing.log_weights,
        mixing.log_noise,
        mixing.hard,
        table,
        np.zeros(3),
        np.zeros((3, n_components)) if is_summing else _NO_TABLE,
        np.zeros(means.shape) if is_summing else _NO_TABLE,
        np.zeros(whiteners.shape) if is_summing else _NO_STACK,
        np.empty(n_rows, np.int64) if is_assigning else _NO_GROUPS,
        np.empty((2, n_rows)) if is_assigning else _NO_TABLE,
    )
    if has_missing:
        sweep_incomplete_rows(tuple(job), tuple(_missing_inputs(job, mixing, imputed)))
        return job
    sweep_complete_rows(tuple(job))
    if job.totals[tasks.NEEDS_FLOAT64]:
        return _run(task, shapes, mixing, block._replace(rows=rows.astype(np.float64)), table)
    if dofs is not None and is_summing:
        job.sums[tasks.LOG_SCALE] += job.sums[tasks.COUNT] * student_log_scale(dofs, n_columns)
    return job


def _missing_inputs(job: Job, mixing: Mixing, imputed: Floats) -> MissingInputs:
    (n_components, n_columns), whiteners = job.means.shape, job.whiteners
    excesses = log_scales = np.zeros((n_components, n_columns + 1))
    if len(job.dofs):
        students = job.dofs[:, None], np.arange(n_columns + 1.0)
        excesses, log_scales = student_excess(*students), student_log_scale(*students)
    return MissingInputs(
        whiteners if whiteners.shape[1] == 1 else whiteners.mT @ whiteners,
        excesses,
        log_scales,
        mixing.ranges_for_missing() if mixing.log_noise > -math.inf else np.zeros(n_columns),
        imputed,
    )


# Numba recognises a plain tuple in half the time of a named one.
@staged
def _sweep(job: Fields, missing: Fields | None) -> None:
    sweep(
        Panel(Job(*job)) if missing is None else IncompletePanel(Job(*job), MissingInputs(*missing))
    )


@jit
def sweep_complete_rows(job: Fields) -> None:
    _sweep(job, None)


@jit
def sweep_incomplete_rows(job: Fields, missing: Fields) -> None:
    _sweep(job, missing)
