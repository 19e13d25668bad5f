"""Groups that are too many for a sample to show. Only plain ones are taken.

An *island* is a peak of the density whose rows have nearly all their neighbours on it. In a
table too wide for its space, it is a community that lies far from every other.
"""

import numpy as np

from miscela.arrays import Floats, Mask
from miscela.clustering.axes import axes_between
from miscela.clustering.blocks import by_blocks
from miscela.clustering.communities import communities, separations
from miscela.clustering.graph import neighbours
from miscela.clustering.modelling import MOST_KEPT, Labelled
from miscela.clustering.offers import Offer
from miscela.clustering.partitions import Partition, centroids, group_means, renumber, rows_by_group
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
# Tiles of one population lie about four standard deviations apart, and hold most of their edges.
_APART, _HELD, _COVERED_IF_WIDE = 6.0, 0.4, 0.6
_WIDE, _MORE = 64, 1.1


def islands_among(points: Floats, fewest: int) -> tuple[Partition, Floats]:
    """With, for each, the share of the edges from its denser half that stay on it."""
    near = neighbours(points, NEAR)
    peaks = Peaks(near, NEAR, fewest)
    labels = peaks.cut(int((peaks.prominences > _PROMINENT).sum()))
    kept, heights = (labels[near.positions] == labels[:, None]).mean(1), log_densities(near)
    halves = (own[heights[own].argsort()[len(own) // 2 :]] for own in rows_by_group(labels))
    return labels, np.array([kept[rows].mean() for rows in halves])


def archipelago(
    space: Space, draw: Draw, fewest: int, rng: np.random.Generator, in_all_columns: bool
) -> Offer | None:
    """The rows by island, if many lie on small ones."""
    coded = by_blocks(space.code_unclipped, draw.rows)
    known = np.flatnonzero(np.isnan(coded).mean(1) <= _MOST_GAPS)
    if len(known) < _MANY * fewest:
        return None
    coded = space.fill(coded[known])
    points = unround(coded, rng)
    labels, sureness = islands_among(space.project(points), fewest)
    is_kept = _kept(labels, sureness > 1 - _MOST_CUT, fewest, _COVERED)
    if in_all_columns and coded.shape[1] >= _WIDE:
        points = by_blocks(lambda own: (own - space.centre).astype(np.float32), points)
        others, theirs, is_plain = _as_communities(points, rng)
        # Peaks are the less misled by strays, so they stand unless they have missed many groups.
        more = _kept(others, is_plain, fewest, _COVERED_IF_WIDE)
        if more.sum() > _MORE * is_kept.sum():
            labels, sureness, is_kept, space = others, theirs, more, _spanning(space, coded, others)
    if not is_kept.any():
        return None
    space, own = space.reaching(centroids(coded, labels)[is_kept]), is_kept[labels]
    labelled = Labelled(space, draw.rows[known[own]], renumber(labels[own]), draw.worth[known[own]])
    return Offer(labelled, float(sureness[labels[own]].mean() ** 2), sureness[is_kept])


def _kept(labels: Partition, is_plain: Mask, fewest: int, covered: float) -> Mask:
    """The islands that are large enough, if enough of the rows lie on small and plain ones."""
    sizes = np.bincount(labels)
    is_kept = (sizes >= fewest) & ((-sizes).argsort().argsort() < MOST_GROUPS)
    is_small = is_kept & is_plain & (sizes < _SEEN * len(labels))
    is_many = is_small.sum() >= _MANY and sizes[is_small].sum() >= _COVERED * len(labels)
    return np.asarray(is_kept & is_many & (sizes[is_plain].sum() >= covered * len(labels)))


def _as_communities(points: Floats, rng: np.random.Generator) -> tuple[Partition, Floats, Mask]:
    """With how sure each is, and which are plain."""
    near = neighbours(points, NEAR).positions
    labels = communities(points, near, rng)
    held = group_means(labels, (labels[near] == labels[:, None]).mean(1))
    apart = separations(points, labels)
    return labels, 1 - np.exp(-((apart / 4) ** 2)), (apart > _APART) & (held > _HELD)


def _spanning(space: Space, coded: Floats, labels: Partition) -> Space:
    """With the axes along which the groups' means differ, unless those are nearly all."""
    means, width = centroids(coded, labels), coded.shape[1]
    axes = np.eye(width) if len(means) > MOST_KEPT * width else axes_between(means)
    return space.along(axes, coded)
