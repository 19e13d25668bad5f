"""Groups that are too many for a sample to show. Only plain ones are taken.

An *island* is a peak of the density whose rows have nearly all their neighbours on it.
"""

from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.clustering.graph import neighbours
from miscela.clustering.modelling import Labelled
from miscela.clustering.partitions import Partition, centroids, rows_by_group
from miscela.clustering.peaks import Peaks, log_densities
from miscela.clustering.sampling import Draw, unround
from miscela.clustering.space import Space

MOST_GROUPS = 2000
FEWEST_ROWS = 8
NEAR = 10

# In log density: the peak is 7 times as dense as the pass, which chance seldom gives.
_PROMINENT = 2.0
# Of the edges from an island's denser half.
_MOST_CUT = 0.05
# A sample shows a group of this share well.
_SEEN = 0.02
# There must be so many small islands, with such a share of the rows.
_MANY, _COVERED = 10, 0.25
# A row with more gaps is filled with too much of a mean, and such rows would make heaps.
_MOST_GAPS = 0.2


class Islands(NamedTuple):
    labels: Partition
    #: For each, the share of the edges from its denser half that stay on it.
    closedness: Floats

    @staticmethod
    def among(points: Floats, fewest: int) -> "Islands":
        near = neighbours(points, NEAR)
        peaks = Peaks(near, NEAR, fewest)
        labels = peaks.cut(int((peaks.prominences > _PROMINENT).sum()))
        kept, heights = (labels[near.positions] == labels[:, None]).mean(1), log_densities(near)
        halves = (own[heights[own].argsort()[len(own) // 2 :]] for own in rows_by_group(labels))
        return Islands(labels, np.array([kept[rows].mean() for rows in halves]))


def archipelago(
    space: Space, draw: Draw, fewest: int, rng: np.random.Generator
) -> tuple[Labelled, Floats] | None:
    """The rows by island, and how closed each is, if many lie on small ones."""
    coded = space.code_unclipped(draw.rows)
    known = np.flatnonzero(np.isnan(coded).mean(1) <= _MOST_GAPS)
    if len(known) < _MANY * fewest:
        return None
    coded = space.fill(coded[known])
    labels, closedness = Islands.among(space.project(unround(coded, rng)), fewest)
    sizes = np.bincount(labels)
    is_kept = (sizes >= fewest) & ((-sizes).argsort().argsort() < MOST_GROUPS)
    is_small = is_kept & (sizes < _SEEN * len(labels)) & (closedness > 1 - _MOST_CUT)
    if is_small.sum() < _MANY or sizes[is_small].sum() < _COVERED * len(labels):
        return None
    own = is_kept[labels]
    labels, known = (is_kept.cumsum() - 1)[labels[own]], known[own]
    space = space.reaching(centroids(coded[own], labels))
    return Labelled(space, draw.rows[known], labels, draw.worth[known]), closedness[is_kept]
