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


def members(labels: Integers, k: int, dtype: Any = float) -> Any:
    """Sparse indicators: (k, n) for one partition, and (m k, n) for the m rows of a matrix."""
    m, n = np.atleast_2d(labels).shape
    groups = (labels + k * np.arange(m)[:, None]).T.ravel()
    return sparse.csc_array((np.ones(m * n, dtype), groups, m * np.arange(n + 1)), (m * k, n))


def centroids(points: Array, labels: Partition) -> Array:
    sums = members(labels, count_groups(labels), points.dtype) @ points
    return sums / np.bincount(labels).astype(points.dtype)[:, None]


def rows_by_group(labels: Partition) -> list[Integers]:
    return np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])


def squared_distances(points: Array, others: Array) -> Array:
    squares = points @ (-2 * others.T)
    squares += (others**2).sum(1)
    squares += (points**2).sum(1)[:, None]
    return np.maximum(squares, 0, out=squares)


def best_jaccard(labels: Partition, other: Partition) -> Floats:
    """For each group, its Jaccard index with the group of another partition that matches best."""
    k = count_groups(other)
    cells, shared = np.unique(labels * k + other, return_counts=True)
    own, match = np.divmod(cells, k)
    best = np.zeros(count_groups(labels))
    np.maximum.at(
        best, own, shared / (np.bincount(labels)[own] + np.bincount(other)[match] - shared)
    )
    return best


def agreements(partitions: Integers, n_known: int = 0) -> Floats:
    """(m, m) the adjusted Rand indices of (m, n) partitions of rows that are in random order.

    Every row is paired with the next few, so the cost does not grow with the groups. The first
    `n_known` rows of the result are left out.
    """
    n, twice = partitions.shape[1], np.tile(partitions, 2)
    steps = range(1, max(1, min(n // 2, _MOST_PAIRS // n)) + 1)
    pairs = np.hstack([partitions == twice[:, at : at + n] for at in steps], dtype=np.float32)
    both, own = (pairs[n_known:] @ pairs.T).astype(float), pairs.sum(1).astype(float)
    return adjusted_for_chance(both, own[n_known:, None], own, pairs.shape[1])
