"""Nearest centres for CSR rows, at a cost of k for each stored value. They hold no NaN.

|x − c|² = (Σ_j c_j² − Σ_stored c_j²) + Σ_stored (x_j − c_j)². The difference is taken first, so
that a short distance is not lost in it. A column that every row stores is left out of both its
sums, so that an offset in that column, as in a timestamp, does not cancel.
"""

from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels.helpers import helper
from miscela.kernels.jit import jit
from miscela.kernels.mixing import Block, read_only

_ROUNDING = 1e-13  # of a centre's squared norm


class _Operands(NamedTuple):
    values: Array
    columns: Array
    starts: Array
    centres: Floats
    """(d, k)."""
    has_zeros: Floats
    """(d,) 1 for a column that some row does not store, and otherwise 0."""
    norms: Floats
    """(k,) Σ c_j² over those columns."""

    @classmethod
    def of(cls, centres: Array, rows: Array) -> "_Operands":
        by_column = np.ascontiguousarray(centres.T, np.float64)
        has_zeros = 1.0 * (np.bincount(rows.indices, minlength=rows.shape[1]) < rows.shape[0])
        norms = has_zeros @ np.square(by_column)
        return cls(*_stored(rows), read_only(by_column), has_zeros, norms)


def _stored(rows: Array) -> tuple[Array, Array, Array]:
    return read_only(rows.data), read_only(rows.indices), read_only(rows.indptr)


def nearest(centres: Array, block: Block) -> Array:
    labels = np.empty(block.rows.shape[0], np.int32)
    _label(_Operands.of(centres, block.rows), np.empty(len(centres)), labels)
    return labels


def totals(centres: Array, block: Block, labels: Array) -> tuple[Floats, Floats, Floats, Floats]:
    rows, weights = block.rows, np.ones(len(labels)) if block.weights is None else block.weights
    counts = np.bincount(labels, weights, len(centres)).astype(np.float64)
    moments = np.zeros((3, *centres.shape))
    _add_stored(*_stored(rows), centres.astype(np.float64), labels, read_only(weights), moments)
    stored, sums, squares = moments
    zeros = (counts[:, None] - stored) * centres
    return counts, counts[:, None], sums - zeros, squares + zeros * centres


def errors(centres: Array, block: Block, labels: Array) -> Array:
    values, columns, starts, by_column, has_zeros, norms = _Operands.of(centres, block.rows)
    rows = np.repeat(np.arange(len(labels)), np.diff(starts))
    own = by_column[columns, labels[rows]]
    unstored = norms[labels] - np.bincount(rows, has_zeros[columns] * own**2, len(labels))
    squared = np.bincount(rows, (values - own) ** 2, len(labels))
    return squared + np.where(unstored > _ROUNDING * norms[labels], unstored, 0)


def distances(centres: Array, block: Block) -> Array:
    squared = np.empty((block.rows.shape[0], len(centres)))
    _measure_all(_Operands.of(centres, block.rows), squared)
    return np.sqrt(squared).astype(np.result_type(block.rows.dtype, centres))


@helper
def _measure(operands: _Operands, row: int, out: Floats) -> None:
    values, columns, starts, by_column, has_zeros, norms = operands
    for cluster in range(len(out)):
        out[cluster] = norms[cluster]
    for cell in range(starts[row], starts[row + 1]):
        centres, counted = by_column[columns[cell]], has_zeros[columns[cell]]
        for cluster in range(len(out)):
            out[cluster] -= counted * centres[cluster] * centres[cluster]
    for cluster in range(len(out)):
        out[cluster] = out[cluster] if out[cluster] > _ROUNDING * norms[cluster] else 0.0
    for cell in range(starts[row], starts[row + 1]):
        value, centres = values[cell], by_column[columns[cell]]
        for cluster in range(len(out)):
            offset = value - centres[cluster]
            out[cluster] += offset * offset


@jit
def _measure_all(operands: _Operands, out: Floats) -> None:
    for row in range(len(out)):
        _measure(operands, row, out[row])


@jit
def _label(operands: _Operands, squared: Floats, labels: Array) -> None:
    for row in range(len(labels)):
        _measure(operands, row, squared)
        labels[row] = squared.argmin()


@jit
def _add_stored(
    values: Array,
    columns: Array,
    starts: Array,
    centres: Array,
    labels: Array,
    weights: Floats,
    moments: Floats,
) -> None:
    for row in range(len(labels)):
        label, weight = labels[row], weights[row]
        for cell in range(starts[row], starts[row + 1]):
            j = columns[cell]
            offset = np.float64(values[cell]) - centres[label, j]
            moments[0, label, j] += weight
            moments[1, label, j] += weight * offset
            moments[2, label, j] += weight * offset * offset
