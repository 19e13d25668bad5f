"""A second look inside each group.

The scores of whole partitions favour the widest gap, beside which a valley within a group hardly
counts. Seen on its own, the group shows it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats, Mask
from miscela.budget import SEARCHING, Budget
from miscela.clustering.gaussians import MixtureFitter
from miscela.clustering.partitions import (
    Partition,
    agreements,
    centroids,
    count_groups,
    indicators,
)
from miscela.clustering.proposals import FEWEST_ROWS, Proposal, Proposer

# With fewer, some direction always seems to part a group.
_ROWS_PER_DIMENSION = 20
# In standard deviations. The halves of a uniform group lie √12 = 3.46 apart.
_APART = 3.75
# In standard errors. Shapes in the plane are often flat on top, where chance digs deeper.
_DEPTH, _DEPTH_IN_SHAPES = 2.0, 3.0
# A curved group projects to two modes, but has no neck between them.
_WIDEST_NECK = 0.5
_AGREEMENT = 0.5
# These need no graph, so most groups are passed over quickly.
_QUICK = ("k-means", "tied mixture", "mixture")


class Division(NamedTuple):
    """Which rows were divided in two, and by which method."""

    rows: Mask
    method: str


def subdivide(
    points: Floats, labels: Partition, by_necks: bool, budget: Budget
) -> tuple[Partition, list[Division]]:
    """Divide each group in which several methods find the same two parts, with a valley between."""
    labels, divisions = labels.copy(), []
    for group in range(count_groups(labels)):
        rows = labels == group
        if rows.sum() < _ROWS_PER_DIMENSION * points.shape[1]:
            continue
        if not budget.allows("a look inside each group", SEARCHING):
            break
        if found := _bisect(_standardise(points[rows]), by_necks):
            labels[rows] = np.where(found.labels, count_groups(labels), group)
            divisions.append(Division(rows, found.method))
    return labels, divisions


def divide_again(points: Floats, labels: Partition, divisions: Sequence[Division]) -> Partition:
    """Repeat each division, on the group that holds most of its rows."""
    labels = labels.copy()
    for members, method in divisions:
        rows = labels == np.bincount(labels, members).argmax()
        if members.any() and rows.sum() >= 2 * FEWEST_ROWS:
            halves = Proposer(_standardise(points[rows])).repeat(method, 2)
            labels[rows] = np.where(halves, count_groups(labels), labels[rows])
    return labels


def _bisect(points: Floats, by_necks: bool) -> Proposal | None:
    proposer, least = Proposer(points), _DEPTH_IN_SHAPES if by_necks else _DEPTH
    if not any(_depth(points, proposer.repeat(method, 2)) > least / 2 for method in _QUICK):
        return None
    proposals = [each for each in proposer.propose(2) if count_groups(each.labels) == 2]
    partitions = [each.labels for each in proposals]
    agreement = (agreements(partitions).sum(1) - 1) / max(len(partitions) - 1, 1)
    depths = np.array([_depth(points, labels) for labels in partitions]) * (agreement > _AGREEMENT)
    if by_necks:
        depths *= np.mean(proposer.graph.necks(partitions), 1) < _WIDEST_NECK
    return proposals[depths.argmax()] if depths.max() > least else None


def _depth(points: Floats, halves: Partition) -> float:
    """Of the valley between two parts, along Fisher's discriminant; 0 if they lie too close."""
    if np.bincount(halves, minlength=2).min() < FEWEST_ROWS:
        return 0.0
    first, second = centroids(points, halves)
    pooled = MixtureFitter(points).estimate(indicators(halves).T, tied=True).covariances[0]
    axis = np.linalg.solve(pooled, second - first)
    places = (points - first) @ axis / ((second - first) @ axis)  # The means are at 0 and 1.
    if np.std(places - halves) > 1 / _APART:
        return 0.0
    counts = (np.abs(places[:, None] - np.linspace(0, 1, 11)) < 0.2).sum(0)
    roots = np.sqrt(counts + 3 / 8)  # Anscombe: the variance is 1/4.
    return float(np.sqrt(2) * (min(roots[:3].max(), roots[-3:].max()) - roots[2:-2].min()))


def _standardise(points: Floats) -> Floats:
    centred = points - points.mean(0)
    return np.asarray(centred / centred.std())
