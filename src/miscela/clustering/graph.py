"""The nearest-neighbour graph of some points, and its spectrum."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.spatial import KDTree

from miscela.arrays import Array, Floats, Integers
from miscela.clustering.blocks import by_blocks, threads
from miscela.clustering.gaussians import cells, kmeans
from miscela.clustering.partitions import (
    Partition,
    centroids,
    count_groups,
    members,
    renumber,
    rows_by_group,
    squared_distances,
)
from miscela.clustering.space import unit_rows
from miscela.data.threads import for_each

# Beyond this a k-d tree visits most of its leaves.
_TREE_DIMENSIONS = 5
_CELL, _PROBES = 400, 3
_SPARE_VECTORS, _FILTERINGS, _DEGREE = 8, 4, 6


class Neighbours(NamedTuple):
    """(n, k) each point's nearest others, the nearest first, and how far they are."""

    positions: Integers
    distances: Floats


def among(squares: Array, k: int) -> Neighbours:
    """From rows of squared distances, each of which holds the point itself."""
    found = squares.argpartition(k, 1)[:, : k + 1]
    squares = np.take_along_axis(squares, found, 1)
    order = squares.argsort(1, kind="stable")[:, 1:]
    positions, squares = (np.take_along_axis(each, order, 1) for each in (found, squares))
    return Neighbours(positions, np.sqrt(squares, dtype=float) + 1e-9)


def neighbours(points: Floats, k: int) -> Neighbours:
    """For any number of points in random order. In many dimensions some may be missed."""
    n, d = points.shape
    if d <= _TREE_DIMENSIONS:
        distances, positions = KDTree(points).query(points, 2 + np.arange(k))
        return Neighbours(positions, distances + 1e-9)
    # Each point is compared with those that have its cell among their few nearest.
    points = points.astype(np.float32, copy=False)
    homes = kmeans(points, cells(points, points[: n // _CELL + 1]), steps=2)
    centres = centroids(points, homes)
    apart = by_blocks(lambda own: squared_distances(own, centres), points, len(centres))
    apart[np.arange(n), homes] = -1
    few = min(_PROBES, len(centres))
    probes = by_blocks(lambda own: own.argpartition(few - 1, 1)[:, :few], apart)
    found = Neighbours(np.empty((n, k), np.intp), np.empty((n, k)))
    residents, visitors = rows_by_group(homes), rows_by_group(probes.ravel())

    def search(cell: int) -> None:
        own, near = residents[cell], visitors[cell] // few
        if len(near) <= k:
            near = np.union1d(near, apart[:, cell].argpartition(k)[: k + 1])
        origin = points[own[0]]
        others = points[near] - origin
        for rows in np.array_split(own, len(own) // _CELL + 1):
            positions, distances = among(squared_distances(points[rows] - origin, others), k)
            found.positions[rows], found.distances[rows] = near[positions], distances

    for_each(search, len(residents), threads.get())
    return found


def adjacency(near: Integers, weights: Array) -> Any:
    """The undirected graph of (n, k) neighbours, with a weight for each of their n k edges."""
    n, k = near.shape
    directed = sparse.csr_array((weights, near.ravel(), np.arange(n + 1) * k), (n, n))
    return directed + directed.T


class Spectrum:
    """Of the graph that joins each point to its neighbours, with weights that fall with rank."""

    @staticmethod
    def start(n: int, size: int, rng: np.random.Generator) -> Array:
        """Random vectors, from which so many eigenvectors can be found."""
        return rng.standard_normal((n, min(size + _SPARE_VECTORS, n)), np.float32)

    def __init__(self, near: Integers, size: int, start: Array) -> None:
        n, k = near.shape
        weights = np.tile(np.exp(-3 * np.arange(k, dtype=np.float32) / k), n)
        self._adjacency = adjacency(near, weights)
        scale = sparse.diags_array(self._adjacency.sum(1) ** -0.5)
        self.values, self.vectors = _leading(scale @ self._adjacency @ scale, size, start)

    def partition(self, k: int) -> Partition:
        """Spectral clustering, started by pivoted QR (Damle, Minden and Ying, 2019)."""
        vectors = self.vectors[:, :k]
        pivots = linalg.lapack.sgeqp3(vectors.T)[1][:k] - 1
        left, _, right = np.linalg.svd(vectors[pivots].T)
        start = renumber(np.abs(vectors @ (left @ right)).argmax(1))
        return kmeans(unit_rows(vectors), start, steps=3)

    def walks(self, steps: int) -> Array:
        """Unit vectors that lie close where random walks of so many steps end in like places."""
        return unit_rows(self.vectors * self.values.clip(0) ** steps)

    def smooth(self, labels: Partition) -> Partition:
        """Move each point to the group that most of its neighbours are in."""
        flags = members(labels, count_groups(labels), np.float32(1)).toarray()
        return renumber((self._adjacency @ flags.T).argmax(1))


def _leading(matrix: Any, size: int, vectors: Array) -> tuple[Array, Array]:
    """The largest eigenpairs, by subspace iteration with a Chebyshev filter (Zhou and Saad, 2007).

    Lanczos misses repeated eigenvalues, which is just what separate groups give.
    """
    cutoff = 0.0
    for _ in range(_FILTERINGS):
        middle, half = (cutoff - 1) / 2, (cutoff + 1) / 2
        previous, vectors = vectors, (matrix @ vectors - middle * vectors) / half
        for _ in range(_DEGREE - 1):
            previous, vectors = (
                vectors,
                (matrix @ vectors - middle * vectors) * (2 / half) - previous,
            )
        vectors = linalg.qr(vectors, mode="economic", check_finite=False)[0]
        values, turn = np.linalg.eigh(vectors.T @ (matrix @ vectors))
        vectors, cutoff = vectors @ turn, max(float(values[0]), 0.0)
    return values[::-1][:size], np.ascontiguousarray(vectors[:, ::-1][:, :size])
