"""Arithmetic on partitions. A partition labels each row 0 to k - 1, and uses every label."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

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
    return np.asarray(indicators(labels).T @ points / np.bincount(labels)[:, None])


def contingency(first: Partition, second: Partition) -> Integers:
    """(k₁, k₂) the number of rows in each pair of groups."""
    height, width = count_groups(first), count_groups(second)
    return np.bincount(first * width + second, minlength=height * width).reshape(height, width)


def agreements(partitions: Sequence[Partition]) -> Floats:
    """(m, m) the adjusted Rand index of each pair, from all their tables at once."""
    n, m = len(partitions[0]), len(partitions)
    starts = np.cumsum([0, *map(count_groups, partitions)])[:-1]
    columns = (np.column_stack(partitions) + starts).ravel()
    members = sparse.csr_array((np.ones(n * m), columns, np.arange(n + 1) * m))
    shared = pairs_within((members.T @ members).toarray())
    both = np.add.reduceat(np.add.reduceat(shared, starts, 0), starts, 1)
    own = np.diag(both)
    return adjusted_for_chance(both, own[:, None], own, n * (n - 1) / 2)


def best_jaccard(first: Partition, second: Partition) -> Floats:
    """For each group of `first`, its Jaccard index with its best match in `second`."""
    shared = contingency(first, second)
    return np.asarray((shared / (shared.sum(1)[:, None] + shared.sum(0) - shared)).max(1))


def group_sums(matrix: Singles, partitions: Sequence[Partition]) -> list[Singles]:
    """For each partition, (n, k) the sums of an (n, n) matrix's columns by group."""
    members = np.hstack([indicators(labels) for labels in partitions], dtype=np.float32)
    return np.split(matrix @ members, np.cumsum([*map(count_groups, partitions)])[:-1], axis=1)


def silhouettes(distances: Floats, partitions: Sequence[Partition]) -> Floats:
    """Each one's mean silhouette width (Rousseeuw, 1987). A row alone in its group counts 0."""
    rows, means = np.arange(len(distances)), []
    sums = group_sums(distances.astype(np.float32), partitions)
    for labels, totals in zip(partitions, sums, strict=True):
        sizes = np.bincount(labels)
        own = totals[rows, labels] / np.maximum(sizes[labels] - 1, 1)
        totals[rows, labels] = np.inf
        other = (totals / sizes).min(1)
        widths = (other - own) / np.maximum(np.maximum(own, other), np.finfo(float).tiny)
        means.append(np.mean(widths * (sizes[labels] > 1)))
    return np.array(means)
