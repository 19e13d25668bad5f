"""Rows and their nearest centres, for every kind of block.

Distances are Euclidean, over a row's observed cells. A tie goes to the first centre. Centres are
(k, d) NumPy arrays; what is found, sums included, stays on the block's device.
"""

from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels.devices import namespace
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import dense, plain, sparse


class ClusterTotals(NamedTuple):
    """Weighted sums over each cluster's observed cells, taken about its centre in float64."""

    counts: Floats
    """(k,) weight of the rows. A row with nothing observed counts nowhere."""
    observed: Floats
    """(k, d) weight of the observed cells; (k, 1) if no cell is missing."""
    sums: Floats
    """(k, d) Σ w (x − c)."""
    squares: Floats
    """(k, d) Σ w (x − c)²."""

    @property
    def inertia(self) -> Any:
        """The sum of the squares, on their device."""
        return namespace(self.squares).sum(self.squares)

    @property
    def spreads(self) -> Floats:
        """(k, d) root mean square of x − c, and 0 where nothing was observed."""
        variances = self.squares / np.where(self.observed > 0, self.observed, np.inf)
        return np.sqrt(np.maximum(variances, 0))


def nearest(centres: Array, block: Block) -> Array:
    """(n,) int32 index of each row's nearest centre."""
    return _kernels(block).nearest(centres, block)


def totals(centres: Array, block: Block, labels: Array | None = None) -> ClusterTotals:
    """Add up each cluster. By default a row belongs to its nearest centre."""
    labels = nearest(centres, block) if labels is None else labels
    return ClusterTotals(*_kernels(block).totals(centres, block, labels))


def errors(centres: Array, block: Block, labels: Array | None = None) -> Array:
    """(n,) float64 squared distance from each row to its own centre, by default its nearest."""
    labels = nearest(centres, block) if labels is None else labels
    return _kernels(block).errors(centres, block, labels)


def distances(centres: Array, block: Block) -> Array:
    """(n, k) distances, not squared."""
    return _kernels(block).distances(centres, block)


def _kernels(block: Block) -> Any:
    if isinstance(block.rows, np.ndarray):
        return dense
    return sparse if hasattr(block.rows, "indptr") else plain
