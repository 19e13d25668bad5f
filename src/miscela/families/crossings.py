"""Where the likeliest component changes along one column, for families with no closed form."""

from collections.abc import Callable

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels.bisection import first_true
from miscela.kernels.mixing import Block, Mixing


def changes_of_winner(
    log_densities: Callable[[Block], Array], mixing: Mixing, grid: Floats
) -> Floats:
    """The first point of each new winner, given a rising grid that is fine enough to meet all."""

    def winners(points: Floats) -> Array:
        return (log_densities(Block(points[:, None])) + mixing.log_weights).argmax(1)

    found = winners(grid)
    at = np.flatnonzero(found[:-1] != found[1:])
    return first_true(lambda points: winners(points) != found[at], grid[at], grid[at + 1])
