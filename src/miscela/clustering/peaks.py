"""The peaks of the density, and how far each stands above the pass to a higher one.

This is ToMATo (Chazal, Guibas, Oudot and Skraba, 2013). It gives every number of groups at once,
in time that grows with the rows alone.
"""

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.clustering.graph import Neighbours
from miscela.clustering.partitions import Partition, renumber


def dimension(near: Neighbours) -> float:
    """The number of dimensions that the points fill locally (Levina and Bickel, 2004)."""
    ratios = np.log(near.distances[:, -1:] / near.distances[:, :-1])
    return float(1 / max(np.median(ratios.mean(1)), 0.01)) if ratios.size else 1.0


def log_densities(near: Neighbours, k: int | None = None) -> Floats:
    """Up to a constant, from the distances to each point's k neighbours and to theirs."""
    radii = np.log((near.distances[:, :k] ** 2).mean(1)) / 2
    return np.asarray(-dimension(near) * (radii + radii[near.positions[:, :k]].mean(1)) / 2)


def roots(parents: Integers) -> Integers:
    """Where following each item's parents ends."""
    while not np.array_equal(ancestors := parents[parents], parents):
        parents = ancestors
    return parents


class Peaks:
    """Each point climbs to a peak. One with fewer than `fewest` points is never a group.

    Attributes
    ----------
    prominences : of the peaks that could be groups, falling, in units of log density.
    heights : their logarithms as a tree would have them, so that the first parts two groups.
    """

    def __init__(self, near: Neighbours, k: int, fewest: int) -> None:
        positions, distances = near.positions[:, :k], near.distances[:, :k]
        n, own = len(positions), np.arange(len(positions))
        heights = log_densities(near, k)
        ranks = heights.argsort(kind="stable").argsort()
        # To the nearest that is higher, since the highest may lie across a valley.
        is_higher = ranks[positions] > ranks[:, None]
        tops = roots(np.where(is_higher.any(1), positions[own, is_higher.argmax(1)], own))
        tops, self._basins = np.unique(tops, return_inverse=True)

        heads, at = np.nonzero(self._basins[positions] != self._basins[:, None])
        tails = positions[heads, at]
        # A long edge crosses empty space, however dense its ends are.
        spans = -dimension(near) * np.log(distances[heads, at])
        levels = np.minimum(np.minimum(heights[heads], heights[tails]), spans)
        pairs = np.sort(self._basins[[heads, tails]], 0)
        order = np.argsort(-levels, kind="stable")
        order = order[np.sort(np.unique((pairs[0] * n + pairs[1])[order], return_index=True)[1])]
        self._join(heights[tops], pairs[:, order], levels[order], fewest)

    def cut(self, count: int) -> Partition:
        """The groups of the most prominent peaks. Those that no edge joins always stay apart."""
        parents = self._parents.copy()
        parents[self._ranked[:count]] = self._ranked[:count]
        return renumber(roots(parents)[self._basins])

    def _join(self, heights: Floats, pairs: Integers, levels: Floats, fewest: int) -> None:
        """From the highest pass down, the lower of two peaks joins the higher."""
        m, sizes, tall = len(heights), np.bincount(self._basins).tolist(), heights.tolist()
        leaders, self._parents = list(range(m)), np.arange(m)
        prominences = np.full(m, np.inf)

        def leader(basin: int) -> int:
            while leaders[basin] != basin:
                leaders[basin] = leaders[leaders[basin]]
                basin = leaders[basin]
            return basin

        for first, second, level in zip(*pairs.tolist(), levels.tolist(), strict=True):
            low, high = leader(first), leader(second)
            if low == high:
                continue
            if (sizes[low] >= fewest, tall[low]) > (sizes[high] >= fewest, tall[high]):
                low, high, second = high, low, first
            prominences[low] = tall[low] - level if sizes[low] >= fewest else -np.inf
            # It goes with the basin across the pass, which may outlast its own leader.
            leaders[low], self._parents[low] = high, second
            sizes[high] += sizes[low]
        self._ranked = np.argsort(-prominences, kind="stable")[: (prominences > -np.inf).sum()]
        self.prominences: Floats = prominences[self._ranked]
        self.heights: Floats = np.log(np.append(self.prominences[1:], 0).clip(0.3, 30))
