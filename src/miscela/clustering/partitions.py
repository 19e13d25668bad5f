"""Arithmetic on partitions. A partition labels each row 0 to k - 1, and uses every label."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from miscela.agreement import adjusted_for_chance
from miscela.arrays import Array, Floats, Integers

Partition: TypeAlias = NDArray[np.intp]

# The index of two partitions into 100 groups then has a standard error of about 0.03.
_MOST_PAIRS = 24_000


def renumber(labels: Integers) -> Partition:
    """Close up the labels that no row has."""
    return np.asarray((np.cumsum(np.bincount(labels) > 0) - 1)[labels], np.intp)


def in_order_met(labels: Integers) -> Partition:
    """The one spelling that equal partitions share."""
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.asarray(first.argsort().argsort()[codes], np.intp)


def count_groups(labels: Integers) -> int:
    return int(labels.max()) + 1


def members(labels: Integers, k: int, weights: Array | float = 1.0) -> Any:
    """(k, n) sparse indicators, or the rows' weights. Each row of (m, n) labels has its own."""
    m, n = np.atleast_2d(labels).shape
    return sparse.csc_array(
        (np.full(m * n, weights), labels.T.ravel(), m * np.arange(n + 1)), (k, n)
    )


def centroids(points: Array, labels: Partition) -> Array:
    sums = members(labels, count_groups(labels), points.dtype.type(1)) @ points
    return sums / np.bincount(labels).astype(points.dtype)[:, None]


def group_means(labels: Integers, values: Array) -> Floats:
    """Of one value for each row. An empty group gets 0."""
    return np.bincount(labels, values) / np.maximum(np.bincount(labels), 1)


def rows_by_group(labels: Partition) -> list[Integers]:
    return np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])


def squared_distances(points: Array, others: Array) -> Array:
    squares = -2 * points @ others.T
    squares += (others**2).sum(1)
    squares += (points**2).sum(1)[:, None]
    return np.maximum(squares, 0, out=squares)


def numbered_on(partitions: Integers) -> tuple[Integers, Integers]:
    """(m, n) partitions whose groups are numbered on from each other's, and (m,) their first."""
    counts = partitions.max(1).astype(np.intp) + 1
    starts = counts.cumsum() - counts
    return partitions + starts[:, None], starts


def best_jaccard(labels: Partition, other: Integers) -> Floats:
    """For each group, its Jaccard index with the group of another partition that matches best."""
    k = count_groups(other)
    shared = np.bincount(labels * k + other, minlength=count_groups(labels) * k).reshape(-1, k)
    return np.asarray((shared / (shared.sum(1, keepdims=True) + shared.sum(0) - shared)).max(1))


def agreements(partitions: Integers) -> Floats:
    """(m, m) the adjusted Rand indices of (m, n) partitions of rows that are in random order.

    Every row is paired with the next few, so the cost does not grow with the groups.
    """
    n, twice = partitions.shape[1], np.tile(partitions, 2)
    steps = range(1, max(1, min(n // 2, _MOST_PAIRS // n)) + 1)
    pairs = np.hstack([partitions == twice[:, at : at + n] for at in steps], dtype=np.float32)
    both, own = (pairs @ pairs.T).astype(float), pairs.sum(1).astype(float)
    return adjusted_for_chance(both, own[:, None], own, pairs.shape[1])
