"""Nearest centres for CSR rows, at a cost of k for each stored value. They hold no NaN.

|x − c|² = Σ_j c_j² + Σ_stored ((x_j − c_j)² − c_j²). A column that every row stores is left out of
both sums of c_j², so that an offset in it, as in a timestamp, does not cancel.
"""

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels.jit import helper, jit
from miscela.kernels.mixing import Block


def sweep(centres: Array, block: Block) -> tuple[Array, Array, Floats, Floats, Floats, Floats]:
    n_rows, (k, d) = block.rows.shape[0], centres.shape
    weights = np.ones(n_rows) if block.weights is None else block.weights
    labels, squared = np.empty(n_rows, np.int32), np.empty(n_rows)
    mass, moments = np.zeros(k), np.zeros((3, k, d))
    _sweep(*_operands(centres, block.rows), weights, np.empty(k), labels, squared, mass, moments)
    stored, sums, squares = moments
    zeros = (mass[:, None] - stored) * centres
    return labels, squared, mass, mass[:, None], sums - zeros, squares + zeros * centres


def distances(centres: Array, block: Block) -> Array:
    squared = np.empty((block.rows.shape[0], len(centres)))
    _measure_all(*_operands(centres, block.rows), squared)
    return np.sqrt(np.maximum(squared, 0)).astype(np.result_type(block.rows.dtype, centres))


def _operands(centres: Array, rows: Array) -> tuple[Array, Array, Array, Floats, Floats, Floats]:
    by_column = np.ascontiguousarray(centres.T, np.float64)
    has_zeros = 1.0 * (np.bincount(rows.indices, minlength=rows.shape[1]) < rows.shape[0])
    norms = np.einsum("j,jk,jk->k", has_zeros, by_column, by_column)
    return rows.data, rows.indices, rows.indptr, by_column, has_zeros, norms


@helper
def _measure(
    values: Array, columns: Array, by_column: Floats, has_zeros: Floats, norms: Floats, out: Floats
) -> None:
    for cluster in range(len(out)):
        out[cluster] = norms[cluster]
    for at in range(len(values)):
        value, centres, counted = values[at], by_column[columns[at]], has_zeros[columns[at]]
        for cluster in range(len(out)):
            offset = value - centres[cluster]
            out[cluster] += offset * offset - counted * centres[cluster] * centres[cluster]


@jit
def _measure_all(
    values: Array,
    columns: Array,
    starts: Array,
    by_column: Floats,
    has_zeros: Floats,
    norms: Floats,
    out: Floats,
) -> None:
    for row in range(len(out)):
        at = slice(starts[row], starts[row + 1])
        _measure(values[at], columns[at], by_column, has_zeros, norms, out[row])


@jit
def _sweep(
    values: Array,
    columns: Array,
    starts: Array,
    by_column: Floats,
    has_zeros: Floats,
    norms: Floats,
    weights: Floats,
    to_each: Floats,
    labels: Array,
    squared: Floats,
    mass: Floats,
    moments: Floats,
) -> None:
    for row in range(len(labels)):
        at = slice(starts[row], starts[row + 1])
        _measure(values[at], columns[at], by_column, has_zeros, norms, to_each)
        label, weight = 0, weights[row]
        for cluster in range(len(to_each)):
            if to_each[cluster] < to_each[label]:
                label = cluster
        for cell in range(starts[row], starts[row + 1]):
            j = columns[cell]
            offset = values[cell] - by_column[j, label]
            moments[0, label, j] += weight
            moments[1, label, j] += weight * offset
            moments[2, label, j] += weight * offset * offset
        labels[row], squared[row] = label, max(to_each[label], 0.0)
        mass[label] += weight
