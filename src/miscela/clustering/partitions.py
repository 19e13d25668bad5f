"""Arithmetic on partitions. A partition labels each row 0 to k - 1, and uses every label."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from miscela.agreement import adjusted_for_chance, pairs_within
from miscela.arrays import Floats, Integers

Partition: TypeAlias = NDArray[np.intp]
Singles: TypeAlias = NDArray[np.float32]


def renumber(labels: Integers) -> Partition:
    """Close up the labels that no row has."""
    return np.asarray((np.cumsum(np.bincount(labels) > 0) - 1)[labels], np.intp)


def count_groups(labels: Partition) -> int:
    return int(labels.max()) + 1


def indicators(labels: Partition) -> Floats:
    """(n, k) ones and zeros."""
    return np.eye(count_groups(labels))[labels]


def centroids(points: Floats, labels: Partition) -> Floats:
    return indicators(labels).T @ points / np.bincount(labels)[:, None]


def agreements(partitions: Sequence[Partition]) -> Floats:
    """(m, m) the adjusted Rand index of each pair, from all their tables at once."""
    members, starts = _side_by_side(partitions)
    shared = pairs_within((members.T @ members).astype(float))
    both = np.add.reduceat(np.add.reduceat(shared, starts, 0), starts, 1)
    own = np.diag(both)
    return adjusted_for_chance(both, own[:, None], own, math.comb(len(members), 2))


def best_jaccard(members: Floats, labels: Partition) -> Floats:
    """For each column of indicators, its Jaccard index with the group that matches it best."""
    shared = members.T @ indicators(labels)
    return np.asarray((shared / (shared.sum(1)[:, None] + shared.sum(0) - shared)).max(1))


def group_sums(matrix: Singles, partitions: Sequence[Partition]) -> list[Singles]:
    """For each partition, (n, k) the sums of an (n, n) matrix's columns by group."""
    members, starts = _side_by_side(partitions)
    return np.split(matrix @ members, starts[1:], axis=1)


def silhouettes(distances: Floats, partitions: Sequence[Partition]) -> Floats:
    """Each one's mean silhouette width (Rousseeuw, 1987). A row alone in its group counts 0."""
    rows, means = np.arange(len(distances)), []
    sums = group_sums(distances.astype(np.float32), partitions)
    for labels, totals in zip(partitions, sums, strict=True):
        sizes = np.bincount(labels)
        own = totals[rows, labels] / np.maximum(sizes[labels] - 1, 1)
        totals[rows, labels] = np.inf
        other = (totals / sizes).min(1)
        widths = (other - own) / np.maximum(own, other).clip(np.finfo(float).tiny)
        means.append(np.mean(widths * (sizes[labels] > 1)))
    return np.array(means)


def _side_by_side(partitions: Sequence[Partition]) -> tuple[Singles, Integers]:
    """The indicators of all their groups, and the column at which each partition's start."""
    members = np.hstack([*map(indicators, partitions)], dtype=np.float32)
    return members, np.cumsum([0, *map(count_groups, partitions[:-1])])
