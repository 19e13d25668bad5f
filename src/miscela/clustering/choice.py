"""Which proposal is best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.budget import Budget
from miscela.clustering.partitions import Partition, agreements, count_groups, silhouettes
from miscela.clustering.proposals import FEWEST_ROWS, Proposal, Proposer

# On a line, chance alone leaves narrow necks. Beyond three dimensions, a sample is too sparse for
# the lack of a neck to count against a boundary.
_NECK_DIMENSIONS = (2, 3)
# Boundaries drawn through one uniform or Gaussian group seldom have a neck narrower than this.
_CHANCE_NECK = 0.3
# Two equal groups reach this separation when their neck is half as wide as chance.
_CLEAR = 0.2
_BULK = 0.9
_CLOSE = 0.3
# One only relays another method's answer, and the other often has none.
_NOT_INDEPENDENT = ("spectral mixture", "single linkage")


class _Ratings(NamedTuple):
    total: Floats
    plausibility: Floats
    silhouette: Floats


class Judge:
    """Scores partitions against the survey of all methods. Higher is better.

    Every score starts from the *consensus*, the mean adjusted Rand index with the survey. Where
    narrow necks can be seen, they decide. Elsewhere *plausibility* does: that other methods find
    the same partition, and that its groups are compact.
    """

    def __init__(self, proposer: Proposer, budget: Budget) -> None:
        self._proposer = proposer
        self._shows_necks = proposer.points.shape[1] in _NECK_DIMENSIONS
        self.survey = proposer.survey(budget)
        partitions = [proposal.labels for proposal in self.survey]
        necks = self._necks(partitions)
        self.by_necks = self._shows_necks and any(map(_is_clear, partitions, necks))
        self._parts = self._score(self.survey, necks, agreements(partitions))
        self.winner = self.survey[self._parts.total.argmax()]

    def score(self, proposals: Sequence[Proposal]) -> Floats:
        partitions, m = [proposal.labels for proposal in (*proposals, *self.survey)], len(proposals)
        rand = agreements(partitions)[:m, m:]
        return self._score(proposals, self._necks(partitions[:m]), rand).total

    def plausible_counts(self) -> list[int]:
        """The most plausible number of groups, the most compact, the runner-up, and other peaks."""
        counts = np.array([count_groups(proposal.labels) for proposal in self.survey])
        tried = np.unique(counts)
        best = np.array([self._parts.plausibility[counts == k].max() for k in tried])
        padded = np.pad(best, 1, "edge")
        peak = (best >= padded[:-2]) & (best >= padded[2:]) & (best > best.max() - _CLOSE)
        ranking = np.argsort(-best, kind="stable")
        first, *others = tried[ranking]
        compact = counts[self._parts.silhouette.argmax()]
        worthy = [first, compact, *others[:1], *tried[ranking][peak[ranking]]]
        return [*dict.fromkeys(map(int, worthy))]

    def _necks(self, partitions: Sequence[Partition]) -> list[Floats]:
        widths = [np.minimum(each, 1) for each in self._proposer.graph.necks(partitions)]
        if self._shows_necks:
            for own, labels in zip(widths, partitions, strict=True):
                own[self._proposer.isolated(labels)] = 0
        return widths

    def _score(self, proposals: Sequence[Proposal], necks: list[Floats], rand: Floats) -> _Ratings:
        partitions = [proposal.labels for proposal in proposals]
        fewest = min(FEWEST_ROWS, len(partitions[0]) // 10)
        has_scraps = np.array([np.bincount(labels).min() < fewest for labels in partitions])
        silhouette = silhouettes(self._proposer.distances, partitions)
        corroboration = self._corroboration(proposals, rand)
        plausibility = corroboration + silhouette / 2 - np.array([*map(np.mean, necks)]) / 4
        separation = np.array([*map(_separation, partitions, necks)])
        if self.by_necks:
            # Clear gaps leave many partitions alike, such as any union of separate groups.
            deciding = 2 * separation + plausibility / 4
        else:
            # Fine partitions agree just by keeping neighbours together: they need more support.
            counts = np.array([*map(count_groups, partitions)])
            deciding = plausibility - (1 - corroboration) * np.log(counts / 2) / 4
        score = rand.mean(1) + deciding
        return _Ratings(score - has_scraps, plausibility - has_scraps, silhouette - has_scraps)

    def _corroboration(self, proposals: Sequence[Proposal], rand: Floats) -> Floats:
        """The mean, over the other methods, of the index with that method's closest proposal."""
        methods = np.array([proposal.method for proposal in self.survey])
        voters = np.setdiff1d(methods, _NOT_INDEPENDENT)
        closest = np.array([rand[:, methods == voter].max(1) for voter in voters])
        is_own = voters[:, None] == [proposal.method for proposal in proposals]
        # Where no other ran, none disagrees.
        return np.asarray(np.ma.array(closest, mask=is_own).mean(0).filled(1))


def _is_clear(labels: Partition, necks: Floats) -> bool:
    """Whether necks divide the bulk of the rows. A tail always hangs by a narrow one."""
    return np.bincount(labels).max() <= _BULK * len(labels) and _separation(labels, necks) > _CLEAR


def _separation(labels: Partition, necks: Floats) -> float:
    """Each group adds if its neck is narrower than chance, and subtracts if it is wider.

    Weights of √share make a split across a clear gap a gain, however small the part.
    """
    return float((_CHANCE_NECK - necks) @ np.sqrt(np.bincount(labels) / len(labels)))
