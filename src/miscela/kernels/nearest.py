"""Rows and their nearest centres, for every kind of block.

Distances are squared Euclidean ones over a row's observed cells. A tie goes to the first centre.
"""

from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels import nearest_dense, nearest_plain, nearest_sparse
from miscela.kernels.mixing import Block


class Tally(NamedTuple):
    """Weighted sums over each cluster's observed cells, taken about its centre in float64."""

    mass: Floats
    """(k,) weight of the rows. A row with nothing observed counts nowhere."""
    observed: Floats
    """(k, d) weight of the observed cells; (k, 1) if no cell is missing."""
    sums: Floats
    """(k, d) Σ w (x − c)."""
    squares: Floats
    """(k, d) Σ w (x − c)²."""


class Sweep(NamedTuple):
    """What one pass finds. Arrays with an entry for each row stay on the block's device."""

    labels: Array
    """(n,) int32."""
    squared: Array
    """(n,) float64 squared distance to the nearest centre."""
    tally: Tally


def nearest(centres: Array, block: Block) -> Array:
    """(n,) int32 index of the nearest of the (k, d) centres."""
    if isinstance(block.rows, np.ndarray):
        return nearest_dense.nearest(centres, block)[0]
    if is_sparse(block.rows):
        return nearest_sparse.sweep(centres, block)[0]
    return nearest_plain.nearest(centres, block)


def sweep(centres: Array, block: Block) -> Sweep:
    """Assign the rows and add up each cluster."""
    if isinstance(block.rows, np.ndarray):
        labels, squared, *sums = nearest_dense.sweep(centres, block)
    elif is_sparse(block.rows):
        labels, squared, *sums = nearest_sparse.sweep(centres, block)
    else:
        labels, squared, *sums = nearest_plain.sweep(centres, block)
    return Sweep(labels, squared, Tally(*sums))


def distances(centres: Array, block: Block) -> Array:
    """(n, k) Euclidean distances, not squared."""
    if isinstance(block.rows, np.ndarray):
        return nearest_dense.distances(centres, block)
    if is_sparse(block.rows):
        return nearest_sparse.distances(centres, block)
    return nearest_plain.distances(centres, block)


def is_sparse(rows: Array) -> bool:
    return hasattr(rows, "indptr")
