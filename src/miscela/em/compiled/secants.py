"""`secants.Secants` on plain arrays. The history is a ring, whose products are kept."""

import math

from miscela.arrays import Floats
from miscela.em.secants import _RIDGE
from miscela.kernels.indirect import window
from miscela.kernels.jit import helper
from miscela.kernels.linalg import diagonalize, dot

N_SQUARES = 6
"""The depth × depth matrices that `forecast` works in."""


@helper
def forecast(
    moves: Floats,
    falls: Floats,
    n_added: int,
    step: Floats,
    horizon: float,
    squares: Floats,
    shares: Floats,
) -> tuple[float, float, float]:
    """Write each secant's share in the move, and return its length, reach and curvature.

    The length is NaN if the moves span nothing. The newest secant's products are added first.
    """
    depth, size = moves.shape
    count, newest = min(n_added, depth), (n_added - 1) % depth
    gram, cross = squares[0], squares[1]
    for other in range(count):
        gram[newest, other] = gram[other, newest] = dot(moves[newest], moves[other], size)
        cross[newest, other] = dot(moves[newest], falls[other], size)
        cross[other, newest] = dot(moves[other], falls[newest], size)
    basis = window(squares[2, 0], 0, (count, count))
    half = window(squares[3, 0], 0, (count, count))
    matrix = window(squares[4, 0], 0, (count, count))
    # Gram and Schmidt, from the newest move to the oldest, give the inverse Cholesky factor.
    for row in range(count):
        own = (newest - row) % depth
        for column in range(count):
            other = (newest - column) % depth
            ridge = _RIDGE * gram[own, own] * (row == column)
            shares[column], basis[row, column] = gram[own, other] + ridge, row == column
            matrix[row, column] = cross[own, other] + 0.5 * ridge
        pivot = shares[row]
        for earlier in range(row):
            overlap = dot(basis[earlier], shares, earlier + 1)
            pivot -= overlap * overlap
            for column in range(earlier + 1):
                basis[row, column] -= overlap * basis[earlier, column]
        if not pivot > 0:
            return math.nan, math.nan, math.nan
        for column in range(row + 1):
            basis[row, column] /= math.sqrt(pivot)
    for row in range(count):
        for column in range(count):
            half[row, column] = dot(matrix[column], basis[row], row + 1)
    for row in range(count):
        for column in range(row + 1):
            matrix[row, column] = matrix[column, row] = dot(basis[row], half[column], row + 1)
    axes, curvatures = half, window(squares[5, 0], 0, (count,))
    pulls, move = squares[5, 1], squares[5, 2]
    diagonalize(matrix, curvatures, axes)
    for row in range(count):
        shares[row] = dot(moves[(newest - row) % depth], step, size)
        pulls[row], move[row] = dot(basis[row], shares, row + 1), 0.0
    squared = steepness = 0.0
    for axis in range(count):
        slope, decay = dot(axes[axis], pulls, count), -abs(curvatures[axis])
        distance = slope * math.expm1(horizon * decay) / decay
        squared += distance * distance
        steepness += slope * slope
        for row in range(count):
            move[row] += distance * axes[axis, row]
    for column in range(count):
        share = 0.0
        for row in range(column, count):
            share += move[row] * basis[row, column]
        shares[(newest - column) % depth] = share
    return math.sqrt(squared), math.sqrt(squared / steepness), curvatures[0]
