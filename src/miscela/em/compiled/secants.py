"""`secants.Secants` on plain arrays. The history is a ring, whose products are kept."""

import numpy as np

from miscela.arrays import Floats
from miscela.em.secants import follow_flow
from miscela.kernels.helpers import shared
from miscela.kernels.linalg import dot


@shared
def forecast(
    moves: Floats, falls: Floats, kept: Floats, n_added: int, step: Floats, horizon: float
) -> tuple[Floats, float, float, float]:
    """The results of `follow_flow`, once the newest secant's products are added to those kept."""
    depth, size = moves.shape
    count, newest = min(n_added, depth), (n_added - 1) % depth
    for other in range(count):
        kept[0, newest, other] = kept[0, other, newest] = dot(moves[newest], moves[other], size)
        kept[1, newest, other] = dot(moves[newest], falls[other], size)
        kept[1, other, newest] = dot(moves[other], falls[newest], size)
    gram, cross, pulls = np.empty((count, count)), np.empty((count, count)), np.empty((1, count))
    for row in range(count):
        own = (newest - row) % depth
        pulls[0, row] = dot(moves[own], step, size)
        for column in range(count):
            other = (newest - column) % depth
            gram[row, column], cross[row, column] = kept[0, own, other], kept[1, own, other]
    return follow_flow(gram, cross, pulls, horizon)
