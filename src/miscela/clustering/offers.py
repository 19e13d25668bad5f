"""A survey's proposals in the order that the chooser, and any hints, put them in."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.clustering import chooser, features
from miscela.clustering.chooser import Case
from miscela.clustering.evidence import SIGNS, weigh_evidence
from miscela.clustering.hints import Beliefs, Hints, Steering
from miscela.clustering.modelling import Labelled
from miscela.clustering.partitions import Partition, best_jaccard, count_groups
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

    @property
    def n_groups(self) -> int:
        return count_groups(self.labelled.labels)


class Judge:
    """Keeps what the chooser says of a survey, so that a hint needs no new one."""

    def __init__(self, survey: Survey, rng: np.random.Generator) -> None:
        self.survey, self._rng = survey, rng
        self._cases: dict[tuple[int, ...], tuple[Pool, Case]] = {}

    @cached_property
    def signs(self) -> list[str]:
        """What the columns show that one population seldom does."""
        return [*{said: None for name, said in SIGNS.items() if self._evidence.get(name, 0) > 0}]

    def prior(self, asked: tuple[int, ...] = ()) -> Beliefs | None:
        """With proposals for these numbers of groups too. None if there is no proposal."""
        if not (self.survey.proposers and len((pool := self._case(asked)[0]).origins)):
            return None
        chances = chooser.shipped().chances(self._case(asked)[1])
        if self.survey.importance:
            chances = chances * np.exp(_STRESS * self._leaning(pool))[pool.origins[:, 0]]
        return Beliefs(pool, chances / chances.sum(), np.arange(len(chances)))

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
        if of_one > 0.5 or not (beliefs and beliefs.among(counts).any()):
            yield from one
        if not (beliefs and beliefs.among(counts).any()):
            return
        is_voted = False
        if hints and (is_voted := hints.n_classes > 1):
            best = next(self._ranked(asked, beliefs, counts))
            voted = self.steering(hints).voted(beliefs, best, counts)
            beliefs = beliefs.adding([voted], [best], beliefs.chances[[best]])
        pool, case = beliefs.pool, self._case_of(asked, beliefs)
        confidences = (1 - of_one) * chooser.shipped().confidences(case, beliefs.chances)
        first = len(beliefs.chances) - 1 if is_voted else None
        for turn, at in enumerate(self._ranked(asked, beliefs, counts, first)):
            if turn == 1 and _POSSIBLE < of_one <= 0.5:
                yield from one
            partition, space, _ = pool.origins[at]
            labels = pool.partitions[partition].astype(np.intp)
            labelled = whole._replace(space=survey.spaces[space], labels=labels)
            yield Offer(labelled, float(confidences[at]), _stability(labels, beliefs.given(counts)))

    def _ranked(
        self,
        asked: tuple[int, ...],
        beliefs: Beliefs,
        counts: Sequence[int] | None,
        first: int | None = None,
    ) -> Iterator[int]:
        chances = beliefs.given(counts).chances
        return chooser.ranked(self._case_of(asked, beliefs), chances, beliefs.among(counts), first)

    def _case_of(self, asked: tuple[int, ...], beliefs: Beliefs) -> Case:
        """A proposal that was made from another has its features."""
        case, pool = self._case(asked)[1], beliefs.pool
        own = {name: values[beliefs.parents] for name, values in case.features.items()}
        return Case(own, case.table, case.evidence, pool.origins[:, 0], pool.agreements)

    def _case(self, asked: tuple[int, ...]) -> tuple[Pool, Case]:
        if asked not in self._cases:
            survey = self.survey
            pool = survey.with_counts(asked) if asked else survey.pool
            own = features.of_proposals(survey, pool) if len(pool.origins) else {}
            judged = pool.origins[:, 0], pool.agreements
            self._cases[asked] = pool, Case(own, features.of_table(survey), self._evidence, *judged)
        return self._cases[asked]

    @cached_property
    def _points(self) -> list[Floats]:
        return [space.transform(self.survey.rows) for space in self.survey.spaces]

    @cached_property
    def _evidence(self) -> dict[str, float]:
        return weigh_evidence(self.survey, self._rng) if self.survey.proposers else {}

    @cached_property
    def _chance_of_one(self) -> float:
        prior = self.prior()
        return chooser.shipped().chance_of_one(self._case(())[1], prior.chances) if prior else 1.0


def _stability(labels: Partition, beliefs: Beliefs) -> Floats:
    weights, partitions = beliefs.weights, beliefs.pool.partitions
    likely = np.argsort(-weights, kind="stable")[:_LIKELY]
    matches = [best_jaccard(labels, partitions[at].astype(np.intp)) for at in likely]
    return np.asarray(np.average(matches, 0, weights[likely]))
