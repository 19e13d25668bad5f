"""Passes over a block of rows for Gaussian and Student-t components.

Rows in a NumPy array go to the compiled pass. Any other array stays on its device, where the plain
pass works on it: parameters and sums are NumPy arrays either way, and what is said of each row
stays with the rows.
"""

import numpy as np

from miscela.arrays import Array
from miscela.kernels import gaussian_fused, gaussian_plain
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals
from miscela.kernels.shapes import Moments, Shapes

__all__ = [
    "Moments",
    "Shapes",
    "assign",
    "distances",
    "expect",
    "impute",
    "log_densities",
    "moments",
]


def expect(shapes: Shapes, mixing: Mixing, block: Block) -> tuple[Totals, Moments]:
    """The E-step, with no (n, k) matrix."""
    if isinstance(block.rows, np.ndarray):
        return gaussian_fused.expect(shapes, mixing, block)
    return gaussian_plain.expect(shapes, mixing, block)


def assign(shapes: Shapes, mixing: Mixing, block: Block, with_memberships: bool) -> Assignment:
    """What the mixture says of each row. The rows' weights play no part."""
    if isinstance(block.rows, np.ndarray):
        return gaussian_fused.assign(shapes, mixing, block, with_memberships)
    return gaussian_plain.assign(shapes, mixing, block, with_memberships)


def log_densities(shapes: Shapes, block: Block) -> Array:
    """(n, k) float64 log densities of the observed cells; zero for a row that has none."""
    if isinstance(block.rows, np.ndarray):
        return gaussian_fused.log_densities(shapes, block)
    return gaussian_plain.log_densities(shapes, block)


def distances(shapes: Shapes, block: Block) -> Array:
    """(n, k) float64 squared Mahalanobis distances over the observed cells."""
    if isinstance(block.rows, np.ndarray):
        return gaussian_fused.distances(shapes, block)
    return gaussian_plain.distances(shapes, block)


def moments(shapes: Shapes, block: Block, shares: Array) -> Moments:
    """The sums for (n, k) memberships that are already multiplied by the rows' weights."""
    if isinstance(block.rows, np.ndarray):
        return gaussian_fused.moments(shapes, block, shares)
    return gaussian_plain.moments(shapes, block, shares)


def impute(shapes: Shapes, block: Block, memberships: Array) -> Array:
    """(n, d) rows whose gaps hold conditional means, averaged by the (n, k) memberships."""
    if isinstance(block.rows, np.ndarray):
        return gaussian_fused.impute(shapes, block, memberships)
    gaussian_plain.refuse_gaps(block)
    return block.rows
