"""What the user knows of a few rows, as evidence on whole groupings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from miscela.arrays import Array, Floats, Integers, Mask
from miscela.clustering.gaussians import cells, kmeans, nearest
from miscela.clustering.partitions import (
    Partition,
    count_groups,
    group_means,
    in_order_met,
    renumber,
)
from miscela.clustering.space import Space
from miscela.clustering.survey import Pool
from miscela.data.merging import positions_of

# How often an answer disagrees with the best proposal. A user who gives only a few means each one.
_SLIPS, _FEW = 0.15, 5
# The Dirichlet prior on the classes in a group, which expects it to hold only one.
_MIXING = 0.2
# The chance of a proposal with two groups merged, or one split, against its own.
_MENDING = 0.12
_MENDED, _MOST_MENDS, _MOST_TRIED = 6, 12, 12
# This share of the chances is spread by their low power, and mostly over groupings with few groups.
_DOUBTED, _LOOSE, _FEWER = 0.3, 0.15, 4
_VOTERS = 80
# A group whose rows are with a known one in less than this share of the likely groupings is new.
_COVERED = 0.35
_CANDIDATES = 1200


class Hints(NamedTuple):
    #: (h, d) the rows that are named.
    rows: Floats
    #: (h,) their known groups, or -1.
    classes: Integers
    #: (p, 2) positions among them, and (p,) whether the two share a group.
    pairs: Integers
    are_together: Mask
    n_classes: int = 0

    @property
    def deny_one_group(self) -> bool:
        return self.n_classes > 1 or not self.are_together.all()

    def log_likelihoods(self, given: Integers) -> Floats:
        """(u,) of partitions that give the rows these (u, h) groups."""
        return self._of_pairs(given) + self._of_classes(given)

    def are_honoured(self, given: Integers) -> Mask:
        """(..., p) for each pair."""
        first, second = (given[..., own] for own in self.pairs.T)
        return np.asarray(((first == second) & (first >= 0)) == self.are_together)

    def votes(self, given: Integers, k: int) -> Floats:
        """(k, classes) the known rows in each group of one partition."""
        known, width = (self.classes >= 0) & (given >= 0), self.n_classes
        cells = given[known].astype(np.intp) * width + self.classes[known]
        return np.bincount(cells, None, k * width).reshape(k, width).astype(float)

    def _of_pairs(self, given: Integers) -> Floats:
        slips = _SLIPS * min(max(len(self.pairs), 1) / _FEW, 1)
        return np.asarray(np.log(np.where(self.are_honoured(given), 1 - slips, slips)).sum(-1))

    def _of_classes(self, given: Integers) -> Floats:
        found, total = np.zeros(len(given)), self.n_classes * _MIXING
        for at, own in enumerate(given if self.n_classes else ()):
            votes = self.votes(own, count_groups(own))
            found[at] = (special.gammaln(votes + _MIXING) - special.gammaln(_MIXING)).sum()
            found[at] -= (special.gammaln(votes.sum(1) + total) - special.gammaln(total)).sum()
        return found


class Beliefs(NamedTuple):
    """Proposals, and how likely each is."""

    pool: Pool
    chances: Floats
    #: (m,) each, as the chooser takes them. A proposal that was made from another has its features.
    features: Mapping[str, Array] = {}
    #: Of the hints.
    log_evidence: float = 0.0

    @staticmethod
    def in_only(labels: Partition) -> "Beliefs":
        pool = Pool(labels[None].astype(np.int16), (), np.zeros((1, 3), np.intp))
        return Beliefs(pool, np.ones(1))

    def loosened(self, counts: Sequence[int] | None) -> "Beliefs":
        """Whoever steers has seen the first answer, and may want one that the chooser doubts."""
        weights = self.weights
        doubted = (is_allowed := self.among(counts)) * weights**_LOOSE / self.pool.counts**_FEWER
        doubted *= weights[is_allowed].sum() / (doubted.sum() or 1)
        mixed = (1 - _DOUBTED) * weights + _DOUBTED * doubted
        return self._replace(
            chances=self.chances * (mixed / (weights + 1e-300))[self.pool.proposed]
        )

    def among(self, counts: Sequence[int] | None) -> Mask:
        """(u,) which partitions have one of these numbers of groups."""
        return np.isin(self.pool.counts, counts or self.pool.counts)

    def given(self, counts: Sequence[int] | None) -> "Beliefs":
        """A number of groups that the user gives is evidence too."""
        chances = (self.chances + 1e-300) * self.among(counts)[self.pool.proposed]
        return self._replace(chances=chances / chances.sum())

    @property
    def weights(self) -> Floats:
        """(u,) the partitions' chances."""
        return np.bincount(self.pool.proposed, self.chances).astype(float)

    def adding(
        self, labels: Sequence[Partition], parents: Sequence[int], chances: Floats
    ) -> "Beliefs":
        partitions, origins = self.pool.partitions, self.pool.origins[parents]
        origins[:, 0] = len(partitions) + np.arange(len(labels))
        partitions = np.vstack([partitions, *labels]).astype(np.int16)
        pool = Pool(partitions, (), np.vstack([self.pool.origins, origins]))
        features = {name: np.append(own, own[parents]) for name, own in self.features.items()}
        chances = np.append(self.chances, chances)
        return Beliefs(pool, chances / chances.sum(), features, self.log_evidence)


class Steering:
    """Hints, placed among the rows that were partitioned.

    `rows` have their gaps, and `points` are the same rows in each space.
    """

    def __init__(
        self, hints: Hints, rows: Floats, spaces: Sequence[Space], points: Sequence[Floats]
    ) -> None:
        self._hints, self._points = hints, points
        own = positions_of(hints.rows, rows)
        near = (nearest(x.transform(hints.rows), y) for x, y in zip(spaces, points, strict=True))
        #: (spaces, h) the row that stands for each: itself, or else the nearest.
        self._places = np.array([np.where(own < 0, each, own) for each in near])

    def posterior(self, prior: Beliefs, counts: Sequence[int] | None, fewest: int) -> Beliefs:
        """With mended copies of the likeliest proposals, since none may suit the hints as it is."""
        prior = prior.loosened(counts)
        logs = np.log(prior.chances + 1e-300)
        ranked = (np.argsort(-x)[:_MENDED] for x in (logs, logs + self._log_likelihoods(prior)))
        tried = {prior.pool.proposed[at]: at for at in np.concatenate([*ranked]).tolist()}
        mended = [(*self._mended(prior.pool, at, fewest), at) for at in tried.values()]
        mended = [x for x in mended if x[1] and (not counts or count_groups(x[0]) in counts)]
        if mended:
            labels, n_mends, parents = map(list, zip(*mended, strict=True))
            chances = prior.weights[prior.pool.proposed[parents]] * np.power(_MENDING, n_mends)
            prior = prior.adding(labels, parents, chances)
        logs = np.log(prior.chances + 1e-300) + self._log_likelihoods(prior)
        return prior._replace(chances=special.softmax(logs), log_evidence=special.logsumexp(logs))

    def voted(self, beliefs: Beliefs, best: int, counts: Sequence[int] | None) -> Partition:
        """Each row's likeliest class, where each proposal lends a known row's class to its group.

        The best proposal's groups that are seldom with a known row are further groups.
        """
        pool, n_classes = beliefs.pool, self._hints.n_classes
        n = pool.partitions.shape[1]
        scores, covered = np.zeros((n, n_classes)), np.zeros(n)
        voters = np.argsort(-beliefs.chances)[:_VOTERS]
        for at, chance in zip(voters, beliefs.chances[voters], strict=True):
            labels, votes = self._votes(pool, at)
            totals = votes.sum(1, keepdims=True)
            scores += chance * (votes / (totals + n_classes * _MIXING))[labels]
            covered += chance * (totals[labels, 0] > 0) / beliefs.chances[voters].sum()
        labels, votes = self._votes(pool, best)
        cover = group_means(labels, covered) + votes.any(1)
        n_new = int((cover < _COVERED).sum())
        if counts:
            n_new = max(min(counts, key=lambda k: abs(k - n_classes - n_new)) - n_classes, 0)
        is_new = np.isin(labels, np.argsort(cover, kind="stable")[:n_new])
        return renumber(np.where(is_new, n_classes + labels, scores.argmax(1)))

    def _votes(self, pool: Pool, at: int) -> tuple[Partition, Floats]:
        labels, space = pool.proposal(at)
        return labels, self._hints.votes(labels[self._places[space]], count_groups(labels))

    def _log_likelihoods(self, beliefs: Beliefs) -> Floats:
        partitions, spaces, _ = beliefs.pool.origins.T
        given = beliefs.pool.partitions[partitions[:, None], self._places[spaces]]
        return self._hints.log_likelihoods(given)

    def _mended(self, pool: Pool, at: int, fewest: int) -> tuple[Partition, int]:
        """After each merge or split that the pairs make worth while, and how many those were."""
        labels, space = pool.proposal(at)
        for n_mends in range(_MOST_MENDS):
            tried = [labels, *self._mends(labels, space, fewest)]
            logs = self._hints.log_likelihoods(np.array(tried)[:, self._places[space]])
            logs[1:] += np.log(_MENDING)
            if not (best := logs.argmax()):
                return labels, n_mends
            labels = in_order_met(tried[best])
        return labels, _MOST_MENDS

    def _mends(self, labels: Partition, space: int, fewest: int) -> Iterator[Partition]:
        hints, places, points = self._hints, self._places[space], self._points[space]
        for pair in places[hints.pairs[~hints.are_honoured(labels[places])]][-_MOST_TRIED:]:
            first, second = labels[pair]
            if first != second:
                yield np.where(labels == second, first, labels)
                continue
            own, mended = np.flatnonzero(labels == first), labels.copy()
            halves = kmeans(points[own], cells(points[own], points[pair]))
            mended[own[halves > 0]] = count_groups(labels)
            if np.bincount(halves, minlength=2).min() >= fewest:
                yield mended


def best_question(beliefs: Beliefs, rows: Integers, rng: np.random.Generator) -> tuple[int, int]:
    """The two of these rows whose answer is expected to raise the agreement most."""
    partitions, weights = beliefs.pool.partitions[:, rows], beliefs.weights
    first, second = rng.integers(len(rows), size=(2, _CANDIDATES))
    # Among many groups, two rows are seldom together by chance.
    for at, partition in enumerate(rng.choice(len(weights), _CANDIDATES // 2, p=weights)):
        mates = np.flatnonzero(partitions[partition] == partitions[partition, first[at]])
        second[at] = mates[second[at] % len(mates)]
    second = np.where(first == second, (first + 1) % len(rows), second)
    yes = np.where(partitions[:, first] == partitions[:, second], 1 - _SLIPS, _SLIPS)
    worth = beliefs.pool.agreements * weights
    after_yes = worth @ yes
    expected = after_yes.max(0) + (worth.sum(1, keepdims=True) - after_yes).max(0)
    # Where no one answer could change the grouping, the most doubtful comes first.
    at = (expected - 1e-3 * abs(weights @ yes - 0.5)).argmax()
    return int(rows[first[at]]), int(rows[second[at]])


def by_class(hints: Hints, given: Integers, k: int) -> Integers:
    """(k,) each group's commonest known class, or a later number. `given` is for the named rows."""
    votes = hints.votes(given, k)
    return np.where(votes.any(1), votes.argmax(1), hints.n_classes + np.cumsum(~votes.any(1)) - 1)
