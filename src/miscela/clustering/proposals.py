"""The partitions that methods with different ideas of a group propose for one sample."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist

from miscela.arrays import Floats, Integers, Mask
from miscela.budget import Budget
from miscela.clustering.gaussians import MixtureFitter, kmeans
from miscela.clustering.graph import NeighbourGraph
from miscela.clustering.partitions import Partition, count_groups, indicators, renumber

FEWEST_ROWS = 5
_COUNTS = (*range(2, 13), 14, 16, 20, 25, 32)
_MOST_PIECES = 40
_MOST_LINKED = 12
# Single linkage has nothing to say once it leaves more of the rows than this in no group.
_MOST_STRAYS = 0.2
_RARE = 0.2
# Under a time limit, k-means always runs, and these follow while this share of it lasts.
_BY_URGENCY = ("single linkage", "tied mixture", "spectral", "mixture", "necks", "spectral mixture")
_SURVEYING = 0.5


class Proposal(NamedTuple):
    method: str
    #: The number of groups that the method was asked for.
    k: int
    labels: Partition


class Proposer:
    """Runs each method on the points, sharing the work between methods and numbers of groups."""

    def __init__(self, points: Floats) -> None:
        self.points = points
        fitter = MixtureFitter(points)
        by_kmeans = cache(lambda k: kmeans(points, self.ward(k)))
        by_spectrum = cache(lambda k: self.graph.spectral(k))
        self._methods: dict[str, Callable[[int], Partition | None]] = {
            "k-means": by_kmeans,
            "tied mixture": cache(lambda k: fitter.fit(by_kmeans(k), tied=True)[0]),
            "mixture": cache(lambda k: fitter.fit(by_kmeans(k))[0]),
            "spectral": by_spectrum,
            "spectral mixture": cache(lambda k: fitter.fit(by_spectrum(k))[0]),
            "necks": lambda k: self._merged.get(k),
            "single linkage": lambda k: self._linked.get(k),
        }

    def __reduce__(self) -> tuple[type, tuple[Floats]]:
        """Without the distances and partitions, which are large and can be found again."""
        return Proposer, (self.points,)

    @cached_property
    def distances(self) -> Floats:
        return np.asarray(cdist(self.points, self.points))

    @cached_property
    def graph(self) -> NeighbourGraph:
        return NeighbourGraph(self.points)

    def survey(self, budget: Budget) -> list[Proposal]:
        """Every method's proposals, over the numbers of groups that the rows can support.

        A method that there is no time for is dropped whole, or it would favour some numbers.
        """
        n = len(self.points)
        counts = [k for k in _COUNTS if k <= min(n, max(3, n / 6))]
        for name in "k-means", *_BY_URGENCY:
            if name in _BY_URGENCY and not budget.allows(f"the {name} method", _SURVEYING):
                del self._methods[name]
                continue
            for k in counts:
                self._methods[name](k)
        proposals = [proposal for k in counts for proposal in self.propose(k)]
        merged = self._merged if "necks" in self._methods else {}
        proposals += [Proposal("necks", k, p) for k, p in merged.items() if k not in counts]
        return [proposal for proposal in proposals if count_groups(proposal.labels) > 1]

    def propose(self, k: int) -> Iterator[Proposal]:
        """What each method gives when asked for k groups, which may be fewer."""
        for name, method in self._methods.items():
            if (labels := method(k)) is not None:
                yield Proposal(name, k, labels)

    def repeat(self, method: str, k: int) -> Partition:
        """One method's proposal, or the nearest thing to it."""
        k = min(k, len(self.points))
        labels = self._methods[method](k) if method in self._methods else self.ward(k)
        return self.graph.spectral(k) if labels is None else labels

    def detach(self, labels: Partition) -> Partition:
        """Make a group of each rare clump that lies far from the rest of its own.

        Far means further than two rows of either typically lie apart. Measures that average over
        the rows are blind to so few of them.
        """
        tree = self._single_tree
        for join in self._joins(FEWEST_ROWS)[:_MOST_LINKED]:
            clump = min(_cut(tree, join) == tree[join, :2, None], key=np.count_nonzero)
            rest = (labels == np.bincount(labels[clump]).argmax()) & ~clump
            if clump.sum() > _RARE * rest.sum():
                continue
            if all(tree[join, 2] > _typical_distance(self.points[rows]) for rows in (clump, rest)):
                labels = renumber(np.where(clump, count_groups(labels), labels))
        return labels

    def isolated(self, labels: Partition) -> Mask:
        """Which groups lie twice as far from all others as the longest step needed within them.

        This sees a gap between thin or small groups, which neighbourhoods reach across.
        """
        groups = (np.flatnonzero(column).tolist() for column in indicators(labels).T)
        return np.array([frozenset(rows) in self._islands for rows in groups])

    def ward(self, k: int) -> Partition:
        """Exactly k groups."""
        return renumber(_cut(self._ward_tree, len(self.points) - k))

    @cached_property
    def _ward_tree(self) -> Floats:
        return np.asarray(hierarchy.ward(self.points))

    @cached_property
    def _single_tree(self) -> Floats:
        return np.asarray(hierarchy.single(self.points))

    @cached_property
    def _islands(self) -> set[frozenset[int]]:
        """The rows of each piece that single linkage merges at over twice its own height."""
        merges = hierarchy.to_tree(self._single_tree, rd=True)[1][len(self.points) :]
        return {
            frozenset(piece.pre_order())
            for merge in merges
            for piece in (merge.left, merge.right)
            if merge.dist > 2 * piece.dist
        }

    def _joins(self, fewest: int) -> Partition:
        """Single linkage's merges of two pieces with at least so many rows, widest gap first."""
        tree = self._single_tree
        sizes = np.concatenate([np.ones(len(self.points)), tree[:, 3]])
        return np.flatnonzero(sizes[tree[:, :2].astype(int)].min(1) >= fewest)[::-1]

    @cached_property
    def _merged(self) -> dict[int, Partition]:
        n = len(self.points)
        pieces = self.graph.spectral(min(n, max(3, min(_MOST_PIECES, n // 10))))
        return {count_groups(p): p for p in self.graph.merge_widest(self.graph.smooth(pieces))}

    @cached_property
    def _linked(self) -> dict[int, Partition]:
        """Single linkage, in which strays join the nearest group instead of making their own."""
        fewest = max(FEWEST_ROWS, len(self.points) // 100)
        found: dict[int, Partition] = {}
        for join in self._joins(fewest)[: _MOST_LINKED - 1]:
            labels = _cut(self._single_tree, join)
            stray = np.bincount(labels)[labels] < fewest
            if stray.mean() > _MOST_STRAYS:
                break
            labels[stray] = labels[~stray][self.distances[stray][:, ~stray].argmin(1)]
            labels = renumber(labels)
            found.setdefault(count_groups(labels), labels)
        return found


def _typical_distance(points: Floats) -> float:
    """The median between two of about a hundred of the points."""
    return float(np.median(pdist(points[:: len(points) // 100 + 1])))


def _cut(tree: Floats, n_merges: int) -> Integers:
    """The node that holds each row after so many merges of a linkage, even where heights tie."""
    n = len(tree) + 1
    parents = np.arange(n + n_merges)
    parents[tree[:n_merges, :2].astype(int)] = parents[n:, None]
    while not np.array_equal(ancestors := parents[parents], parents):
        parents = ancestors
    return parents[:n]
