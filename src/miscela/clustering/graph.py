"""The nearest-neighbour graph of a sample, and the necks between groups in it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.spatial import KDTree

from miscela.arrays import Floats
from miscela.clustering.gaussians import kmeans
from miscela.clustering.partitions import (
    Partition,
    Singles,
    count_groups,
    group_sums,
    indicators,
    renumber,
)

# The neighbours that measure the density at a point.
_NEAR = 15
# The chance that a random walk ends at each step: it lasts long enough to cross a group.
_RESTART = 0.01
_FEWEST_EIGENVECTORS = 40


class NeighbourGraph:
    """Joins each point to about √n neighbours, with weights that fall with their rank."""

    def __init__(self, points: Floats) -> None:
        """No two points are the same, so the nearest to each is itself."""
        n = len(points)
        k = min(max(10, int(0.8 * np.sqrt(n))), max(4, n // 6), n - 1)
        near = max(1, min(_NEAR, n // 3))
        distances, nearest = KDTree(points).query(points, 2 + np.arange(max(k, near)))
        self._radii = distances[:, :near].mean(1)
        weights = np.tile(np.exp(-3 * np.arange(k) / k), n)
        directed = sparse.csr_array((weights, nearest[:, :k].ravel(), np.arange(n + 1) * k), (n, n))
        self._adjacency = directed + directed.T
        self._degrees: Floats = self._adjacency.sum(1)
        self._eigenvectors = np.empty((n, 0))

    def spectral(self, k: int) -> Partition:
        """Spectral clustering, started by pivoted QR (Damle, Minden and Ying, 2019)."""
        n = len(self._degrees)
        if self._eigenvectors.shape[1] < k:
            # Lanczos misses repeated eigenvalues, which is just what separate groups give.
            scale = self._degrees**-0.5
            matrix = (self._adjacency * scale * scale[:, None]).astype(np.float32).toarray()
            wanted = [max(0, n - max(k, _FEWEST_EIGENVECTORS)), n - 1]
            vectors = linalg.eigh(matrix, subset_by_index=wanted, overwrite_a=True)[1]
            self._eigenvectors = vectors[:, ::-1].astype(float)
        vectors = self._eigenvectors[:, :k]
        pivots = linalg.qr(vectors.T, pivoting=True, mode="r")[1][:k]
        left, _, right = linalg.svd(vectors[pivots].T)
        directions = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
        return kmeans(directions, renumber(np.abs(vectors @ left @ right).argmax(1)))

    def smooth(self, labels: Partition) -> Partition:
        """Move each point to the group that most of its neighbours are in, twice."""
        for _ in range(2):
            labels = renumber((self._adjacency @ indicators(labels)).argmax(1))
        return labels

    def necks(self, partitions: Sequence[Partition]) -> list[Floats]:
        """For each group, the width of its neck to its closest group.

        The width is the weight of the edges between the two, over the weight that would be cut if
        the boundary were swept on into the group (the upper quartile). So 0 is a clear gap, and 1
        a boundary that could as well lie anywhere, whatever the group's shape.
        """
        visits = group_sums(self._visits, partitions)
        return [self._sweep(*each)[0] for each in zip(partitions, visits, strict=True)]

    def _sweep(self, labels: Partition, visits: Singles) -> tuple[Floats, Partition]:
        """Each group's neck, and its closest group, in order of whose visits it is swept."""
        n, k = len(labels), count_groups(labels)
        head, tail, weights = self._edges
        home, away = labels[head], labels[tail]
        between = np.bincount(home * k + away, weights, k * k).reshape(k, k)
        np.fill_diagonal(between, 0)
        closest = between.argmax(1)

        pull = visits[np.arange(n), closest[labels]]
        place = np.lexsort((-pull, labels)).argsort()
        starts = np.sort(labels).searchsorted(range(k))
        # An edge is cut from when the sweep passes its tail until it passes its head.
        first = np.where(home == away, place[tail], starts[home])
        cut = weights * np.where(home == away, first < place[head], closest[home] == away)
        profile = np.cumsum(np.bincount(first, cut, n) - np.bincount(place[head], cut, n))
        inside = [np.sort(own)[3 * (len(own) - 1) // 4] for own in np.split(profile, starts[1:])]
        return between.max(1) / np.maximum(inside, 1e-9 * weights.min()), closest

    def merge_widest(self, labels: Partition) -> list[Partition]:
        """The partitions met while merging across the widest neck, until none is left."""
        path = []
        while count_groups(labels) > 1:
            path.append(labels)
            widths, closest = self._sweep(labels, group_sums(self._visits, [labels])[0])
            widest = widths.argmax()
            if widths[widest] == 0:
                break
            labels = self.smooth(renumber(np.where(labels == widest, closest[widest], labels)))
        return path

    @cached_property
    def _edges(self) -> tuple[Partition, Partition, Floats]:
        """Each edge both ways, weighted by the density at its sparser end.

        Ranks alone would hide a valley, because neighbourhoods stretch to cross it.
        """
        radius = self._adjacency @ (self._radii + 0.05 * self._radii.mean() + 1e-12) / self._degrees
        edges = self._adjacency.tocoo()
        head, tail = np.array(edges.coords, np.intp)
        return head, tail, edges.data / np.maximum(radius[head], radius[tail]) ** 2

    @cached_property
    def _visits(self) -> Singles:
        """(n, n) how often a random walk from each point visits each other."""
        matrix = np.diag(self._degrees * (1 + _RESTART)) - self._adjacency.toarray()
        factor = linalg.lapack.dpotrf(matrix.T, overwrite_a=True)[0]
        upper = linalg.lapack.dpotri(factor, overwrite_c=True)[0]
        # Without a floor, far points would be subnormal, and slow, in single precision.
        visits = np.maximum((upper + np.triu(upper, 1).T) * self._degrees, 1e-25)
        return np.asarray(visits, np.float32)
