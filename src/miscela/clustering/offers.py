"""A survey's proposals in the order that the chooser, and any hints, put them in."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats
from miscela.clustering import chooser, features
from miscela.clustering.chooser import Case
from miscela.clustering.evidence import SIGNS, weigh_evidence
from miscela.clustering.hints import Beliefs, Hints, Steering
from miscela.clustering.modelling import Labelled
from miscela.clustering.partitions import Partition, best_jaccard
from miscela.clustering.survey import Pool, Survey

_LIKELY = 40
# In log odds, for a grouping that explains all of the important columns and none of many others.
_STRESS = 18
# Below this chance, one group is not worth a look.
_POSSIBLE = 0.1


class Offer(NamedTuple):
    labelled: Labelled
    confidence: float
    stability: Floats


class Judge:
    """Keeps what the chooser says of a survey, so that a hint needs no new one."""

    def __init__(self, survey: Survey, rng: np.random.Generator) -> None:
        self.survey, self._rng = survey, rng
        self._priors: dict[tuple[int, ...], Beliefs | None] = {}

    @cached_property
    def signs(self) -> list[str]:
        """What the columns show that one population seldom does."""
        return [*{said: None for name, said in SIGNS.items() if self._evidence.get(name, 0) > 0}]

    def prior(self, asked: tuple[int, ...] = ()) -> Beliefs | None:
        """With proposals for these numbers of groups too. None if there is no proposal."""
        if asked not in self._priors:
            pool = self.survey.with_counts(asked) if asked else self.survey.pool
            self._priors[asked] = self._judged(pool) if len(pool.origins) else None
        return self._priors[asked]

    def _judged(self, pool: Pool) -> Beliefs:
        own = features.of_proposals(self.survey, pool)
        chances = chooser.shipped().chances(self._case(pool, own))
        if self.survey.importance:
            chances *= np.exp(_STRESS * self._leaning(pool))[pool.proposed]
        return Beliefs(pool, chances / chances.sum(), own)

    def _leaning(self, pool: Pool) -> Floats:
        """(u,) how much more each partition explains of the important columns than of all.

        A plain gap stays plain on any scale, so scaling alone would seldom change the answer.
        """
        space, importance = self.survey.spaces[0], self.survey.importance
        weights = np.array([importance.get(at, 1.0) for at in space.sources.tolist()]) ** 2
        shares = features.between_shares(space.code(self.survey.rows), pool)
        return np.asarray(shares @ weights / weights.sum() - shares.mean(1))

    def beliefs(
        self, asked: tuple[int, ...], counts: Sequence[int] | None, hints: Hints | None
    ) -> Beliefs | None:
        if (prior := self.prior(asked)) and hints:
            return self.steering(hints).posterior(prior, counts, self.survey.fewest)
        return prior

    def steering(self, hints: Hints) -> Steering:
        sample = self.survey.sample
        return Steering(hints, sample.distinct[sample.positions], self.survey.spaces, self._points)

    def offers(
        self, asked: tuple[int, ...], counts: Sequence[int] | None, hints: Hints | None
    ) -> Iterator[Offer]:
        """The groupings that may be the answer, the best first."""
        survey, n = self.survey, len(self.survey.rows)
        whole = Labelled(survey.spaces[0], survey.rows, np.zeros(n, np.intp), np.ones(n))
        of_one = 0.0 if hints and hints.deny_one_group else self._chance_of_one
        sureness = chooser.confidence_in_one(of_one)
        one = [Offer(whole, sureness, np.array([sureness]))] * (counts is None or 1 in counts)
        beliefs = self.beliefs(asked, counts, hints)
        if not (beliefs and beliefs.among(counts).any()):
            yield from one
            return
        if of_one > 0.5:
            yield from one
        first = None
        if hints and hints.n_classes > 1:
            best, first = next(self._ranked(beliefs, counts)), len(beliefs.chances)
            voted = self.steering(hints).voted(beliefs, best, counts)
            beliefs = beliefs.adding([voted], [best], beliefs.chances[[best]])
        case = self._case(beliefs.pool, beliefs.features)
        confidences = (1 - of_one) * chooser.shipped().confidences(case, beliefs.chances)
        for turn, at in enumerate(self._ranked(beliefs, counts, first)):
            if turn == 1 and _POSSIBLE < of_one <= 0.5:
                yield from one
            labels, space = beliefs.pool.proposal(at)
            labelled = whole._replace(space=survey.spaces[space], labels=labels)
            yield Offer(labelled, float(confidences[at]), _stability(labels, beliefs.given(counts)))

    def _ranked(
        self, beliefs: Beliefs, counts: Sequence[int] | None, first: int | None = None
    ) -> Iterator[int]:
        case = self._case(beliefs.pool, beliefs.features)
        return chooser.ranked(case, beliefs.given(counts).chances, beliefs.among(counts), first)

    def _case(self, pool: Pool, own: Mapping[str, Array]) -> Case:
        return Case(own, self._table, self._evidence, pool.proposed, pool.agreements)

    @cached_property
    def _table(self) -> dict[str, float]:
        return features.of_table(self.survey)

    @cached_property
    def _points(self) -> list[Floats]:
        return [space.transform(self.survey.rows) for space in self.survey.spaces]

    @cached_property
    def _evidence(self) -> dict[str, float]:
        return weigh_evidence(self.survey, self._rng) if self.survey.proposers else {}

    @cached_property
    def _chance_of_one(self) -> float:
        if not (prior := self.prior()):
            return 1.0
        return chooser.shipped().chance_of_one(
            self._case(prior.pool, prior.features), prior.chances
        )


def _stability(labels: Partition, beliefs: Beliefs) -> Floats:
    weights, partitions = beliefs.weights, beliefs.pool.partitions
    likely = np.argsort(-weights, kind="stable")[:_LIKELY]
    matches = [best_jaccard(labels, other) for other in partitions[likely]]
    return np.average(matches, 0, weights[likely])
