"""From a draw of a table's rows to its likely groupings, the best first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy

from miscela.arrays import Floats, Integers
from miscela.budget import SEARCHING, Budget
from miscela.clustering import chooser, features, islands
from miscela.clustering.chooser import Case
from miscela.clustering.evidence import SIGNS, weigh_evidence
from miscela.clustering.gaussians import kmeans, nearest
from miscela.clustering.model import GroupModel
from miscela.clustering.modelling import Labelled, fit_among_strays, fit_model, polished, with_noise
from miscela.clustering.partitions import Partition, best_jaccard, centroids, count_groups, renumber
from miscela.clustering.proposals import Tree
from miscela.clustering.rare import Farthest, with_rare_groups
from miscela.clustering.sampling import Draw, Sample
from miscela.clustering.survey import Pool, Survey, fewest_rows
from miscela.clustering.views import Kinds
from miscela.errors import InputError

# The survey holds n × n matrices.
SAMPLE_SIZES = 1000, 2000, 3000  # by effort

_OFFERED = 4
_MOST_ASKED = 8
_LIKELY = 40
_MOST_POLISHED = 20_000
# Below this chance, one group is not worth a look.
_POSSIBLE = 0.1
# A group that has this share of `min_size` in a sample may have it all in the table.
_SLACK = 0.6


class Wishes(NamedTuple):
    """What the user asked of the groups."""

    noise: bool = False
    #: The least share of the weight in a group, or 0 to leave that open.
    least_share: float = 0.0


@dataclass(frozen=True, eq=False)
class Level:
    """One grouping, as the model that makes it."""

    model: GroupModel
    #: The adjusted Rand index that it is expected to have with the true one.
    confidence: float
    #: For each group, its expected Jaccard index with the true group that matches it best.
    stability: Floats
    #: The number of rows among which it was found.
    n_searched: int


class _Offer(NamedTuple):
    labelled: Labelled
    confidence: float
    stability: Floats

    @property
    def n_groups(self) -> int:
        return count_groups(self.labelled.labels)


class GroupSearch:
    """The groups of a table, from a draw of its rows. NaN is a missing value.

    Attributes
    ----------
    budget : the effort and the time for what is still to be worked out.
    """

    def __init__(
        self,
        draw: Draw,
        farthest: Farthest,
        kinds: Kinds,
        wishes: Wishes,
        seed: int,
        budget: Budget,
    ) -> None:
        self.draw, self.budget = draw, budget
        self._farthest, self._wishes, self._seed = farthest, wishes, seed
        self._sample = Sample.of(draw, budget.pick(*SAMPLE_SIZES), self._rng(0))
        n = len(self._sample.positions)
        self._is_whole = len(draw.rows) <= budget.pick(*SAMPLE_SIZES)
        self._survey = Survey(self._sample, kinds, self._fewest(n, fewest_rows(n)), seed, budget)

    @cached_property
    def signs(self) -> list[str]:
        """What the columns show that one population seldom does."""
        return [*{said: None for name, said in SIGNS.items() if self._evidence.get(name, 0) > 0}]

    def levels(self, counts: Sequence[int] | None) -> list[Level]:
        """The best grouping with one of these numbers of groups, then others worth a look."""
        if counts and counts[0] > min(len(self.draw.rows), islands.MOST_GROUPS):
            raise InputError(
                f"k must be from 1 to {min(len(self.draw.rows), islands.MOST_GROUPS):,}, not "
                f"{counts[0]:,}: a group needs a different row of its own, and the limit is "
                f"{islands.MOST_GROUPS:,}. Ask for fewer, or use k-means."
            )
        found = self._open if counts is None else self._among(counts)
        if counts and len(counts) == 1:
            found = [found[0], *(x for x in self._open if x.model.n_groups != counts[0])]
        return found[:_OFFERED]

    @cached_property
    def _open(self) -> list[Level]:
        first, *others = islice(self._offers(self._survey.pool, None), _OFFERED)
        return [self._level(self._with_rare(first)), *map(self._level, others)]

    def _among(self, counts: Sequence[int]) -> list[Level]:
        best = self._open[0]
        if best.model.n_groups in counts and len(counts) == 1:
            return [best]
        found = [best] if best.model.n_groups in counts else []
        n = len(self._survey.rows)
        asked = [k for k in counts if 1 < k <= (n // 2 if self._is_whole else n // 8)]
        asked = asked[:: len(asked) // _MOST_ASKED + 1]
        pool = self._survey.with_counts(asked) if asked and self._survey.proposers else None
        for offer in islice(self._offers(pool or self._survey.pool, counts), len(found), None):
            level = self._level(offer, may_drop=False)
            found += [level] * (level.model.n_groups in counts)
            if len(found) == (_OFFERED if len(counts) > 1 else 1):
                break
        return found or [self._level(self._exactly(counts[0]), may_drop=False)]

    def _offers(self, pool: Pool, counts: Sequence[int] | None) -> Iterator[_Offer]:
        """The groupings that may be the answer, the best first."""
        survey, n = self._survey, len(self._survey.rows)
        whole = Labelled(survey.spaces[0], survey.rows, np.zeros(n, np.intp), np.ones(n))
        may_be_one, of_one = counts is None or 1 in counts, self._chance_of_one
        one = [_Offer(whole, of_one, np.array([of_one]))] * may_be_one
        if (many := self._archipelago) and (counts is None or many.n_groups in counts):
            yield many
        if of_one > 0.5:
            yield from one
        is_allowed = np.isin(pool.counts, counts or pool.counts)
        if is_allowed.any():
            model = chooser.shipped()
            case = self._open_case if pool is survey.pool else self._case(pool)
            chances = model.chances(case)
            confidences = (1 - of_one) * model.confidences(case, chances)
            # A number of groups that the user gives is evidence too.
            chances = (chances + 1e-300) * is_allowed[case.partitions]
            for turn, at in enumerate(chooser.ranked(case, chances / chances.sum(), is_allowed)):
                if turn == 1 and _POSSIBLE < of_one <= 0.5:
                    yield from one
                partition, space, _ = pool.origins[at]
                labels = pool.partitions[partition].astype(np.intp)
                labelled = whole._replace(space=survey.spaces[space], labels=labels)
                stability = _stability(labels, pool.partitions, case.by_partition(chances))
                yield _Offer(labelled, float(confidences[at]), stability)
        elif of_one <= 0.5:
            yield from one

    def _case(self, pool: Pool) -> Case:
        own = features.of_proposals(self._survey, pool), features.of_table(self._survey)
        return Case(*own, self._evidence, pool.origins[:, 0], pool.agreements)

    @cached_property
    def _open_case(self) -> Case:
        return self._case(self._survey.pool)

    @cached_property
    def _evidence(self) -> dict[str, float]:
        return weigh_evidence(self._survey, self._rng(1)) if self._survey.proposers else {}

    @cached_property
    def _chance_of_one(self) -> float:
        if not len(self._survey.pool.origins):
            return 1.0
        model, case = chooser.shipped(), self._open_case
        return model.chance_of_one(case, model.chances(case))

    @cached_property
    def _archipelago(self) -> _Offer | None:
        """Sought in the likeliest space, and in the plainest, since the sample may have misled."""
        survey = self._survey
        if self._is_whole or not len(survey.pool.origins):
            return None
        chances = np.bincount(survey.pool.origins[:, 1], chooser.shipped().chances(self._open_case))
        fewest = self._fewest(len(self.draw.rows), islands.FEWEST_ROWS)
        for at in dict.fromkeys([min(1, len(survey.spaces) - 1), int(chances.argmax())]):
            if not self.budget.allows("a look for many small groups", SEARCHING):
                break
            if found := islands.archipelago(survey.spaces[at], self.draw, fewest, self._rng(2)):
                labelled, closedness = found
                return _Offer(labelled, float(closedness[labelled.labels].mean() ** 2), closedness)
        return None

    def _with_rare(self, offer: _Offer) -> _Offer:
        if not self.budget.allows("a look for rare groups", SEARCHING):
            return offer
        fewest = max(self._fewest(self.draw.n_rows, 0), islands.FEWEST_ROWS)
        labelled = with_rare_groups(offer.labelled, self.draw, self._farthest, fewest)
        added = np.ones(count_groups(labelled.labels))
        stability = np.append(offer.stability, added)[np.unique(labelled.labels)]
        return _Offer(
            labelled._replace(labels=renumber(labelled.labels)), offer.confidence, stability
        )

    def _exactly(self, k: int) -> _Offer:
        """Where no proposal has k groups: Ward's of the different rows, or k-means of many."""
        space = self._survey.spaces[min(1, len(self._survey.spaces) - 1)]
        rows, points = self.draw.rows, space.transform(self.draw.rows)
        if (n_different := len(np.unique(points.round(9), axis=0))) < k:
            raise InputError(
                f"k must be from 1 to {n_different:,}, the number of different rows, not {k:,}."
            )
        size = max(SAMPLE_SIZES[-1], 3 * k)
        labels = renumber(Tree(hierarchy.ward(points[:size]), 1).cut(k))
        if len(points) > size:
            labels = kmeans(points, renumber(nearest(points, centroids(points[:size], labels))))
        return _Offer(Labelled(space, rows, labels, self.draw.worth), 0.0, np.zeros(k))

    def _level(self, offer: _Offer, may_drop: bool = True) -> Level:
        labelled, draw = offer.labelled, self.draw
        model = fit_among_strays(labelled) if self._wishes.noise else fit_model(labelled)
        size = max(_MOST_POLISHED, len(labelled.rows))
        if self._wishes.noise:
            model = with_noise(model, draw.rows[:size], draw.worth[:size], may_drop)
        elif not self._is_whole:
            model = polished(model, draw.rows[:size], draw.worth[:size])
        # A group may have lost all its rows, or its number.
        given, k = model.predict(labelled.rows), model.n_groups
        sizes = np.bincount(given[given >= 0], minlength=k)
        totals = np.bincount(given[given >= 0], offer.stability[labelled.labels][given >= 0], k)
        kept = np.flatnonzero(sizes)
        stability = totals[kept] / sizes[kept]
        return Level(model.keeping(kept), offer.confidence, stability, len(labelled.rows))

    def _fewest(self, n: int, usual: int) -> int:
        """In a group of n of the rows."""
        least = self._wishes.least_share * n * (1 if self._is_whole else _SLACK)
        return max(int(np.ceil(least - 1e-9)), min(usual, 2) if self._is_whole and least else usual)

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, stream + 2])


def _stability(labels: Partition, partitions: Integers, chances: Floats) -> Floats:
    likely = np.argsort(-chances, kind="stable")[:_LIKELY]
    matches = [best_jaccard(labels, partitions[at].astype(np.intp)) for at in likely]
    return np.asarray(np.average(matches, 0, chances[likely]))
