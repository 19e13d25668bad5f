"""Rows as directions: scaled to length one, on any device and dense or sparse."""

import math

import numpy as np

from miscela.arrays import Array
from miscela.errors import InputError
from miscela.kernels.devices import namespace, rarely
from miscela.kernels.mixing import Block


def unit_rows(block: Block) -> tuple[Array, Array]:
    """The rows over their lengths, in their own precision, and (n,) which have a direction.

    A row of zeros has none, nor has a row with nothing observed. Both come back as zeros.
    """
    if hasattr(block.rows, "indptr"):
        return _unit_sparse_rows(block.rows)
    rows, scales = with_scales(block)
    return rows * scales[:, None], scales > 0


def with_scales(block: Block) -> tuple[Array, Array]:
    """Dense rows, seldom copied, and (n,) one over their lengths: 0 for one with no direction."""
    rows, xp = block.rows, namespace(block.rows)
    if block.has_missing:
        missing = xp.isnan(rows)
        if rarely(xp.any(missing, axis=1) & ~xp.all(missing, axis=1)):
            raise InputError(
                "A row with missing values (NaN) has no direction, which the vmf family and the "
                "cosine metric need. Fill the gaps, or leave such rows out."
            )
        rows = xp.where(missing, xp.zeros_like(rows), rows)
    with np.errstate(over="ignore"):
        squares = xp.vecdot(rows, rows)
    least = math.sqrt(xp.finfo(rows.dtype).smallest_normal)
    if rarely(~((squares > least) & (squares < math.inf))):
        # The squares may have left the range of floating point.
        peaks = xp.max(xp.abs(rows), axis=1, keepdims=True)
        rows = rows / xp.where(peaks > 0, peaks, xp.ones_like(peaks))
        squares = xp.vecdot(rows, rows)
    return rows, 1 / xp.sqrt(xp.where(squares > 0, squares, xp.full_like(squares, math.inf)))


def with_direction(block: Block) -> Block:
    """Those rows that have a direction, at length one. There may be none."""
    rows, kept = unit_rows(block)
    if not rarely(~kept):
        return Block(rows, block.weights)
    return Block(rows[kept], None if block.weights is None else block.weights[kept])


def directions_of(rows: Array) -> Array:
    """NumPy rows at length one, with NaN for those that have no direction."""
    unit, has_direction = unit_rows(Block(rows, has_missing=True))
    unit[~has_direction] = np.nan
    return unit


def on_sphere(centres: Array, fallback: Array | None = None) -> Array:
    """At length one. One that has no direction takes that of `fallback`, or the first axis."""
    unit, has_direction = unit_rows(Block(centres))
    fallback = np.eye(1, centres.shape[1]) if fallback is None else fallback
    return np.where(has_direction[:, None], unit, fallback).astype(centres.dtype, copy=False)


def _unit_sparse_rows(rows: Array) -> tuple[Array, Array]:
    sizes = np.diff(rows.indptr)
    lengths = np.zeros(len(sizes))
    if rows.nnz:
        lengths[sizes > 0] = np.hypot.reduceat(
            np.abs(rows.data, dtype=np.float64), rows.indptr[:-1][sizes > 0]
        )
    values = rows.data / np.repeat(np.where(lengths > 0, lengths, 1), sizes)
    unit = type(rows)((values.astype(rows.dtype), rows.indices, rows.indptr), shape=rows.shape)
    return unit, lengths > 0
