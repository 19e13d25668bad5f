"""The partitions that methods with different ideas of a group propose in one space."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from miscela.arrays import Array, Floats, Integers
from miscela.clustering.gaussians import fit_mixtures, kmeans, nearest
from miscela.clustering.graph import Neighbours, Spectrum, among
from miscela.clustering.partitions import (
    Partition,
    count_groups,
    in_order_met,
    renumber,
    squared_distances,
)
from miscela.clustering.peaks import Peaks, roots

METHODS = ("k-means", "tied mixture", "mixture", "spectral", "walks", "linkage", "density peaks")

_LADDER = (*range(2, 9), 10, 12, 15, 20, 26, 34, 44, 56, 70, 90)
_ROWS_PER_GROUP = 8
_MOST_MIXED, _MIXED_DIMENSIONS = 15, 12
_MOST_VECTORS = 90
# The numbers of groups that a tree or a spectrum offers for their gaps, and those it always offers.
_GAPS, FEW = 2, (2, 3, 4, 5)
_NEAR, _CLOSE = 15, 6
_WALK = 4


class Proposal(NamedTuple):
    method: str
    labels: Partition


class Tree:
    """A hierarchy whose leaves are sets of at least `fewest` points, so that strays make none."""

    def __init__(self, merges: Floats, fewest: int) -> None:
        n = len(merges) + 1
        self._children, self._n = merges[:, :2].astype(np.intp), n
        is_large = np.concatenate([np.ones(n), merges[:, 3]])[self._children] >= fewest
        self._joins = np.flatnonzero(is_large.all(1))[::-1]
        # Below the last join lies whatever was merged just before it.
        last = self._joins[-1:] - 1 if len(self._joins) else [0]
        self.heights: Floats = merges[np.append(self._joins, last).clip(0), 2]

    def cut(self, k: int) -> Integers:
        """At most k groups, with -1 for the points that joined above them."""
        joins, n = self._joins[: k - 1], self._n
        parents = np.arange(2 * n - 1)
        parents[self._children] = parents[n:, None]
        is_core = np.zeros(2 * n - 1, bool)
        is_core[self._children[joins]] = True
        parents[is_core] = np.flatnonzero(is_core)
        tops = roots(parents)
        is_core[tops[n + joins]] = False
        return np.where(is_core[tops[:n]], tops[:n], -1)


class Proposer:
    """Runs each method on the points, sharing the work between methods and numbers of groups.

    Attributes
    ----------
    near : each point's nearest others.
    """

    def __init__(
        self, points: Floats, fewest: int, most: int | None, rng: np.random.Generator
    ) -> None:
        n = len(points)
        self.points, self._fewest, self._single = points, fewest, points.astype(np.float32)
        self._most = min(max(n // _ROWS_PER_GROUP, min(n // 2, 6)), most or n)
        squares = squared_distances(points, points)
        linked = min(max(10, int(0.6 * np.sqrt(n))), max(3, n // 6), n - 1)
        wide = among(squares, max(linked, near := min(_NEAR, max(2, n // 4))))
        self.near = Neighbours(wide.positions[:, :near], wide.distances[:, :near])
        size = min(self._most + 1, _MOST_VECTORS)
        self._spectrum = Spectrum(wide.positions[:, :linked], size, rng)

        distances = np.sqrt(squareform(squares, checks=False))
        self._ward = Tree(hierarchy.linkage(distances, "ward"), 1)
        self._linked = [
            Tree(hierarchy.linkage(distances, x), fewest) for x in ("average", "single")
        ]
        ends = self._spectrum.walks(_WALK)
        apart = squareform(squared_distances(ends, ends), checks=False)
        self._walked = Tree(hierarchy.linkage(apart, "average"), fewest)
        self._peaks = [Peaks(self.near, k, fewest) for k in (_CLOSE, _NEAR)]
        self._surveyed: set[int] = set()

    def survey(self) -> list[Proposal]:
        """Proposals for a ladder of numbers of groups, and for those at which a gap shows."""
        ladder = [k for k in _LADDER if k <= self._most]
        trees = self._ward, self._linked[0], self._walked
        gaps = {k for tree in trees for k in _at_gaps(np.log(tree.heights + 1e-9), 1)}
        gaps |= {*_at_gaps(self._spectrum.values[1:], 1)}
        self._surveyed = {*ladder, *gaps}
        return self._tidied(self._centred(sorted(self._surveyed)) + self._cuts(FEW, _GAPS))

    def propose(self, counts: Sequence[int]) -> list[Proposal]:
        """What each method gives when asked for these numbers of groups, which may be fewer."""
        new = [k for k in counts if k not in self._surveyed]
        return self._tidied(self._centred(new) + self._cuts(counts, 0))

    def _centred(self, counts: Sequence[int]) -> list[Proposal]:
        """From the methods that are told the number of groups."""
        by_means = [kmeans(self._single, renumber(self._ward.cut(k))) for k in counts]
        spectral = [self._spectrum.partition(k) for k in counts if k <= len(self._spectrum.values)]
        walks = [self._spectrum.smooth(self._completed(self._walked.cut(k))) for k in counts]
        starts = [labels for labels in by_means if count_groups(labels) <= _MOST_MIXED]
        points = self.points[:, :_MIXED_DIMENSIONS]
        tied = [labels for labels, _ in fit_mixtures(points, starts, tied=True)]
        # Groups may also differ in shape, or share a centre and differ in spread.
        ranks = self.near.distances[:, -1].argsort().argsort()
        starts += [labels for labels in spectral if count_groups(labels) in FEW]
        starts += [renumber(ranks * k // len(ranks)) for k in counts if k in FEW[:2]]
        free = [labels for labels, _ in fit_mixtures(points, starts, tied=False)]
        found = zip(METHODS, (by_means, tied, free, spectral, walks), strict=False)
        return [Proposal(method, labels) for method, each in found for labels in each]

    def _cuts(self, counts: Sequence[int], n_gaps: int) -> list[Proposal]:
        """From the methods that give every number of groups at once."""
        found = []
        for tree in self._linked:
            for k in sorted({*counts, *_at_gaps(np.log(tree.heights + 1e-9), n_gaps)}):
                found.append(Proposal("linkage", self._completed(tree.cut(k))))
        for peaks in self._peaks:
            heights = np.log(np.append(peaks.prominences[1:], 0).clip(0.3, 30))
            for k in sorted({*counts, *_at_gaps(heights, n_gaps)}):
                found.append(Proposal("density peaks", peaks.cut(k)))
        return found

    def _tidied(self, proposals: list[Proposal]) -> list[Proposal]:
        """Without groups that are too small, partitions of one group, or a method's repeats."""
        kept = {}
        for method, labels in proposals:
            is_small = np.bincount(labels)[labels] < self._fewest
            tidy = in_order_met(self._completed(np.where(is_small, -1, labels)))
            if tidy.any():
                kept[method, tidy.tobytes()] = Proposal(method, tidy)
        return [*kept.values()]

    def _completed(self, labels: Integers) -> Partition:
        """Each point that has -1 joins the group of the nearest that has one."""
        is_stray: Array = labels < 0
        if is_stray.all():
            return np.zeros(len(labels), np.intp)
        if is_stray.any():
            near = nearest(self._single[is_stray], self._single[~is_stray])
            labels[is_stray] = labels[~is_stray][near]
        return renumber(labels)


def _at_gaps(heights: Floats, most: int) -> list[int]:
    """The numbers of groups at the widest steps down, where `heights[0]` parts two groups.

    The widest is often near the top, so the widest beyond the ladder's even steps is added.
    """
    steps = -np.diff(heights)
    widest = np.argsort(-steps, kind="stable")[:most]
    late = 7 + np.argsort(-steps[7:], kind="stable")[: min(most, 1)]
    return [*map(int, np.union1d(widest, late) + 2)]
