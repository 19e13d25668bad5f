"""The partitions that methods with different ideas of a group propose in one space."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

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


Proposal: TypeAlias = tuple[str, Partition]
"""One of METHODS, and what it found."""


class Tree:
    """A hierarchy whose leaves are sets of at least `fewest` points, so that strays make none."""

    def __init__(self, distances: Array, method: str, fewest: int) -> None:
        merges = hierarchy.linkage(distances, method)
        n = len(merges) + 1
        self._children, self._n = merges[:, :2].astype(np.intp), n
        is_large = np.concatenate([np.ones(n), merges[:, 3]])[self._children] >= fewest
        self._joins = np.flatnonzero(is_large.all(1))[::-1]
        # Below the last join lies whatever was merged just before it.
        last = self._joins[-1:] - 1 if len(self._joins) else [0]
        #: In logarithms.
        self.heights: Floats = np.log(merges[np.append(self._joins, last).clip(0), 2] + 1e-9)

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


class Shape(NamedTuple):
    """What the methods find out about the points before they are told a number of groups."""

    near: Neighbours
    spectrum: Spectrum
    ward: Tree
    walked: Tree
    linked: list[Tree]
    peaks: list[Peaks]


class Proposer:
    """Runs each method on the points, sharing the work between methods and numbers of groups.

    No work is done until a proposal is asked for.
    """

    def __init__(
        self, points: Floats, fewest: int, most: int | None, rng: np.random.Generator
    ) -> None:
        n = len(points)
        self.points, self._fewest, self._single = points, fewest, points.astype(np.float32)
        self._most = min(max(n // _ROWS_PER_GROUP, min(n // 2, 6)), most or n)
        self._n_vectors = min(self._most + 1, _MOST_VECTORS)
        self._start = Spectrum.start(n, self._n_vectors, rng)

    @cached_property
    def shape(self) -> Shape:
        n, squares = len(self.points), squared_distances(self.points, self.points)
        linked = min(max(10, int(0.6 * np.sqrt(n))), max(3, n // 6), n - 1)
        wide = among(squares, max(linked, n_near := min(_NEAR, max(2, n // 4))))
        near = Neighbours(wide.positions[:, :n_near], wide.distances[:, :n_near])
        spectrum = Spectrum(wide.positions[:, :linked], self._n_vectors, self._start)
        distances, ends = np.sqrt(squareform(squares, checks=False)), spectrum.walks(_WALK)
        apart = squareform(squared_distances(ends, ends), checks=False)
        return Shape(
            near,
            spectrum,
            ward=Tree(distances, "ward", 1),
            walked=Tree(apart, "average", self._fewest),
            linked=[Tree(distances, how, self._fewest) for how in ("average", "single")],
            peaks=[Peaks(near, k, self._fewest) for k in (_CLOSE, _NEAR)],
        )

    @cached_property
    def unasked(self) -> list[Proposal]:
        return self._tidied(self._centred(self._counts) + self._cuts(FEW, _GAPS))

    def propose(self, counts: Sequence[int]) -> list[Proposal]:
        """What each method gives when asked for these numbers of groups, which may be fewer."""
        new = [k for k in counts if k not in self._counts]
        return self._tidied(self._centred(new) + self._cuts(counts, 0))

    @cached_property
    def _counts(self) -> list[int]:
        """A ladder of numbers of groups, and those at which a gap shows."""
        shape, ladder = self.shape, (k for k in _LADDER if k <= self._most)
        heights = shape.ward.heights, shape.linked[0].heights, shape.walked.heights
        gaps = (k for each in (*heights, shape.spectrum.values[1:]) for k in _at_gaps(each, 1))
        return sorted({*ladder, *gaps})

    def _centred(self, counts: Sequence[int]) -> list[Proposal]:
        """From the methods that are told the number of groups."""
        near, spectrum, ward, walked, *_ = self.shape
        by_means = [kmeans(self._single, renumber(ward.cut(k))) for k in counts]
        spectral = [spectrum.partition(k) for k in counts if k <= len(spectrum.values)]
        walks = [spectrum.smooth(self._completed(walked.cut(k))) for k in counts]
        starts = [labels for labels in by_means if count_groups(labels) <= _MOST_MIXED]
        points = self.points[:, :_MIXED_DIMENSIONS]
        tied = [labels for labels, _ in fit_mixtures(points, starts, tied=True)]
        # Groups may also differ in shape, or share a centre and differ in spread.
        ranks = near.distances[:, -1].argsort().argsort()
        starts += [labels for labels in spectral if count_groups(labels) in FEW]
        starts += [renumber(ranks * k // len(ranks)) for k in counts if k in FEW[:2]]
        free = [labels for labels, _ in fit_mixtures(points, starts, tied=False)]
        found = zip(METHODS, (by_means, tied, free, spectral, walks), strict=False)
        return [(method, labels) for method, each in found for labels in each]

    def _cuts(self, counts: Sequence[int], n_gaps: int) -> list[Proposal]:
        """From the methods that give every number of groups at once."""
        found = []
        for method, family in ("linkage", self.shape.linked), ("density peaks", self.shape.peaks):
            for each in family:
                for k in sorted({*counts, *_at_gaps(each.heights, n_gaps)}):
                    found.append((method, self._completed(each.cut(k))))
        return found

    def _tidied(self, proposals: list[Proposal]) -> list[Proposal]:
        """Without groups that are too small, partitions of one group, or a method's repeats."""
        kept = {}
        for method, labels in proposals:
            is_small = np.bincount(labels)[labels] < self._fewest
            tidy = in_order_met(self._completed(np.where(is_small, -1, labels)))
            if tidy.any():
                kept[method, tidy.tobytes()] = method, tidy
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
