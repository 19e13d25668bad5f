"""Passes over a block of rows for Gaussian and Student-t components.

Rows in a NumPy array go to the compiled pass. Any other array stays on its device, where the plain
pass works on it. Parameters are NumPy arrays either way, and what is found stays with the rows.
"""

import numpy as np

from miscela.arrays import Array
from miscela.kernels.gaussian import fused, plain
from miscela.kernels.gaussian.shapes import Moments as Moments
from miscela.kernels.gaussian.shapes import Shapes as Shapes
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals


def expect(shapes: Shapes, mixing: Mixing, block: Block) -> tuple[Totals, Moments]:
    """The E-step, with no (n, k) matrix."""
    if isinstance(block.rows, np.ndarray):
        return fused.expect(shapes, mixing, block)
    return plain.expect(shapes, mixing, block)


def assign(shapes: Shapes, mixing: Mixing, block: Block, with_memberships: bool) -> Assignment:
    """What the mixture says of each row. The rows' weights play no part."""
    if isinstance(block.rows, np.ndarray):
        return fused.assign(shapes, mixing, block, with_memberships)
    return plain.assign(shapes, mixing, block, with_memberships)


def log_densities(shapes: Shapes, block: Block) -> Array:
    """(n, k) float64 log densities of the observed cells; zero for a row that has none."""
    if isinstance(block.rows, np.ndarray):
        return fused.log_densities(shapes, block)
    return plain.log_densities(shapes, block)


def distances(shapes: Shapes, block: Block) -> Array:
    """(n, k) float64 squared Mahalanobis distances over the observed cells."""
    if isinstance(block.rows, np.ndarray):
        return fused.distances(shapes, block)
    return plain.distances(shapes, block)


def moments(shapes: Shapes, block: Block, responsibilities: Array) -> Moments:
    """The sums for (n, k) memberships that are already multiplied by the rows' weights."""
    if isinstance(block.rows, np.ndarray):
        return fused.moments(shapes, block, responsibilities)
    return plain.moments(shapes, block, responsibilities)


def impute(shapes: Shapes, block: Block, memberships: Array) -> Array:
    """(n, d) rows whose gaps hold conditional means, averaged by the (n, k) memberships."""
    if isinstance(block.rows, np.ndarray):
        return fused.impute(shapes, block, memberships)
    plain.refuse_missing(block)
    return block.rows
