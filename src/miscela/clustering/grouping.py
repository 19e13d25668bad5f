"""From a draw of a table's rows to its likely groupings, the best first."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.budget import SEARCHING, Budget
from miscela.clustering import islands
from miscela.clustering.gaussians import cells, kmeans
from miscela.clustering.hierarchy import Hierarchy
from miscela.clustering.hints import Beliefs, Hints, Steering, best_question, by_class
from miscela.clustering.model import GroupModel
from miscela.clustering.modelling import Labelled, fit_among_strays, fit_model, polished, with_noise
from miscela.clustering.offers import Judge, Offer
from miscela.clustering.partitions import centroids, count_groups, group_means, renumber
from miscela.clustering.proposals import FEW, Tree
from miscela.clustering.rare import Farthest, with_rare_groups
from miscela.clustering.sampling import Draw, Sample
from miscela.clustering.space import Space
from miscela.clustering.survey import Survey, fewest_rows
from miscela.clustering.views import Kinds
from miscela.data.merging import positions_of
from miscela.data.threads import serial_blas
from miscela.errors import InputError

# The survey holds n × n matrices.
SAMPLE_SIZES = 1000, 2000, 3000  # by effort

_OFFERED = 4
_MOST_ASKED = 8
_MOST_POLISHED = 20_000
# A group that has this share of `min_size` in a sample may have it all in the table.
_SLACK = 0.6
# The odds of a grouping that is plain, or that the user made, against all the proposals.
_FAVOUR = 9


class Wishes(NamedTuple):
    """What the user asked of the groups."""

    noise: bool = False
    #: The least share of the weight in a group, or 0 to leave that open.
    least_share: float = 0.0
    #: The end of the ladder of numbers of groups, if a short search will do.
    most_groups: int | None = None


@dataclass(frozen=True, eq=False)
class Level:
    """One grouping, as the model that makes it."""

    model: Hierarchy
    #: The adjusted Rand index that it is expected to have with the true one.
    confidence: float
    #: For each group, its expected Jaccard index with the true group that matches it best.
    stability: Floats
    #: The number of rows among which it was found.
    n_searched: int
    #: Whether its groups must keep their numbers.
    is_numbered: bool = False

    def keeping(self, groups: Integers) -> "Level":
        """With only these groups of a plain model, numbered in this order."""
        model = Hierarchy.of(self.model.root.keeping(groups))
        return replace(self, model=model, stability=self.stability[groups])

    def renumbered(self, numbers: Integers, sizes: Array, n_groups: int = 0) -> "Level":
        """Groups that get one number are merged, and count by their sizes in its stability."""
        model, sizes = self.model.renumbered(numbers, n_groups), sizes + 1e-300
        totals, weights = (
            np.bincount(numbers, x, n_groups) for x in (sizes * self.stability, sizes)
        )
        return replace(self, model=model, stability=totals / weights.clip(1e-300), is_numbered=True)


class Offered(Sequence[Level]):
    """The best grouping and its alternatives, which are made only if they are looked at.

    Where the best is plain, that spares all the proposals too.
    """

    def __init__(self, best: Level, others: Callable[[], list[Level]]) -> None:
        self._best, self._others = best, others

    def __getitem__(self, at: Any) -> Any:
        return self._best if at == 0 else self._all[at]

    def __len__(self) -> int:
        return len(self._all)

    def __bool__(self) -> bool:
        return True

    @cached_property
    def _all(self) -> list[Level]:
        return [self._best, *self._others()]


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
        self.hints: Hints | None = None
        self._farthest, self._wishes, self._seed = farthest, wishes, seed
        self._favourite: Level | None = None
        size = budget.pick(*SAMPLE_SIZES)
        sample = Sample.of(draw, size, self._rng(0))
        n, self._is_whole = len(sample.positions), len(draw.rows) <= size
        self._survey = Survey(
            sample, kinds, self._fewest(n, fewest_rows(n)), seed, budget, wishes.most_groups
        )
        self.judge = Judge(self._survey, self._rng(1))

    def steered(self, hints: Hints | None, favourite: Level | None = None) -> "GroupSearch":
        """The same search with these hints, and with any grouping that the user has taken up."""
        other = copy.copy(self)
        other.hints, other._favourite = hints, favourite or self._favourite
        for stale in "_open", "_proposed":
            vars(other).pop(stale, None)
        return other

    def levels(self, counts: Sequence[int] | None) -> Sequence[Level]:
        """The best grouping with one of these numbers of groups, then others worth a look."""
        if counts is None:
            return self._open
        if counts[0] * self._wishes.least_share > 1 + 1e-9:
            raise InputError(f"There are too few rows for {counts[0]:,} groups of that --min-size.")
        if counts[0] > (most := min(len(self.draw.rows), islands.MOST_GROUPS)):
            raise InputError(
                f"k must be from 1 to {most:,}, not {counts[0]:,}: a group needs a different row "
                f"of its own, and the limit is {islands.MOST_GROUPS:,}. Ask for fewer, or use "
                "k-means."
            )
        found = [self._open[0]] if self._open[0].model.n_groups in counts else []
        if len(counts) > 1:
            found += islice(self.among(counts), len(found), _OFFERED)
            return found
        others = (each for each in self._open if each.model.n_groups != counts[0])
        return [*(found or [next(self.among(counts))]), *others][:_OFFERED]

    def among(self, counts: Sequence[int]) -> Iterator[Level]:
        """Groupings with one of these numbers of groups, of which there is at least one."""
        is_found = False
        for offer in self._offers(counts):
            if (level := self._level(offer, may_drop=False)).model.n_groups in counts:
                is_found = True
                yield level
        if not is_found:
            yield self._level(self._exactly(counts[0]), may_drop=False)

    def question(self, counts: Sequence[int] | None, avoided: Floats) -> Floats | None:
        """(2, d) the rows whose answer would tell most, or None if too few others are left."""
        sample, beliefs = self._survey.sample, self.judge.beliefs((), counts, self.hints)
        known = positions_of(avoided, sample.distinct)
        rows = np.delete(sample.firsts, known[known >= 0])
        if not beliefs or len(rows) < 2:
            return None
        beliefs = beliefs if self.hints else beliefs.loosened(counts)
        beliefs = beliefs.given(counts) if beliefs.among(counts).any() else beliefs
        pair = best_question(beliefs, rows, self._rng(3 + len(avoided)))
        return sample.distinct[sample.positions[[*pair]]]

    @cached_property
    def _open(self) -> Offered:
        favourite = self._favoured(None)
        best = favourite or self._proposed[0]
        best = self._with_rare(best) if isinstance(best, Offer) else best
        return Offered(self._level(best), partial(self._alternatives, 0 if favourite else 1))

    @serial_blas
    def _alternatives(self, first: int) -> list[Level]:
        return [*map(self._level, self._proposed[first:][: _OFFERED - 1])]

    @cached_property
    def _proposed(self) -> list[Offer]:
        return [*islice(self.judge.offers((), None, self.hints), _OFFERED)]

    def _offers(self, counts: Sequence[int]) -> Iterator[Offer | Level]:
        if favourite := self._favoured(counts):
            yield favourite
        most = len(self._survey.rows) // (2 if self._is_whole else 8)
        asked = tuple(k for k in counts if FEW[-1] < k <= most)
        yield from self.judge.offers(asked[:: len(asked) // _MOST_ASKED + 1], counts, self.hints)

    def _favoured(self, counts: Sequence[int] | None) -> Offer | Level | None:
        """The user's own grouping or else many plain groups, unless the hints tell against it."""
        offer = self._offer_of(self._favourite) if self._favourite else self._archipelago
        if not offer or (counts and count_groups(offer.labelled.labels) not in counts):
            return None
        if not (hints := self.hints):
            return offer
        space, rows, labels, _ = offer.labelled
        steering = Steering(hints, rows, [space], [space.transform(rows)])
        own = steering.posterior(Beliefs.in_only(labels), counts, self._survey.fewest)
        rival = self.judge.beliefs((), counts, hints)
        if rival and rival.log_evidence > own.log_evidence + np.log(_FAVOUR):
            return None
        if not (best := int(own.chances.argmax())):
            return self._favourite or offer
        mended = own.pool.proposal(best)[0]
        stability = group_means(mended, offer.stability[labels])
        return Offer(offer.labelled._replace(labels=mended), offer.confidence, stability)

    def _offer_of(self, level: Level) -> Offer:
        rows, weights = self.draw.rows[:_MOST_POLISHED], self.draw.worth[:_MOST_POLISHED]
        labels = level.model.predict(rows)
        labelled = Labelled(level.model.root.space, rows, labels, weights).only(labels >= 0)
        return Offer(labelled, level.confidence, level.stability[np.unique(labels[labels >= 0])])

    @cached_property
    def _archipelago(self) -> Offer | None:
        """Sought in the plainest space, since the sample may mislead, and then in the likeliest."""
        if self._is_whole or not self._survey.proposers:
            return None
        plainest = self._survey.plainest
        if (found := self._islands_in(plainest)) or not (prior := self.judge.prior()):
            return found
        chances = np.bincount(prior.pool.origins[:, 1], prior.chances)
        likeliest = self._survey.spaces[chances.argmax()]
        return None if likeliest is plainest else self._islands_in(likeliest)

    def _islands_in(self, space: Space) -> Offer | None:
        if not self.budget.allows("a look for many small groups", SEARCHING):
            return None
        fewest = self._fewest(len(self.draw.rows), islands.FEWEST_ROWS)
        is_plainest = space is self._survey.plainest
        return islands.archipelago(space, self.draw, fewest, self._rng(2), is_plainest)

    def _with_rare(self, offer: Offer) -> Offer:
        if not self.budget.allows("a look for rare groups", SEARCHING):
            return offer
        fewest = max(self._fewest(self.draw.n_rows, 0), islands.FEWEST_ROWS)
        labelled = with_rare_groups(offer.labelled, self.draw, self._farthest, fewest)
        stability = np.append(offer.stability, np.ones(count_groups(labelled.labels)))
        closed = labelled._replace(labels=renumber(labelled.labels))
        return Offer(closed, offer.confidence, stability[np.unique(labelled.labels)])

    def _exactly(self, k: int) -> Offer:
        """Where no proposal has k groups: Ward's of the different rows, or k-means of many."""
        space = self._survey.plainest
        rows, points = self.draw.rows, space.transform(self.draw.rows)
        if (n_different := len(np.unique(points.round(9), axis=0))) < k:
            raise InputError(
                f"k must be from 1 to {n_different:,}, the number of different rows, not {k:,}."
            )
        size = max(SAMPLE_SIZES[-1], 3 * k)
        labels = renumber(Tree(points[:size], "ward", 1).cut(k))
        if len(points) > size:
            labels = kmeans(points, cells(points, centroids(points[:size], labels)))
        return Offer(Labelled(space, rows, labels, self.draw.worth), 0.0, np.zeros(k))

    def _level(self, offer: Offer | Level, may_drop: bool = True) -> Level:
        """With the groups from the largest, but for those that known rows give a number."""
        if isinstance(offer, Level):
            return offer
        labelled, root = offer.labelled, self._model(offer.labelled, may_drop)
        given = root.predict(labelled.rows) + 1
        stability = group_means(given, offer.stability[labelled.labels])[1:]
        level = Level(Hierarchy.of(root), offer.confidence, stability, len(labelled.rows))
        # A group may have lost all its rows.
        sizes = np.bincount(given)[1:]
        kept = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        level = level.keeping(kept)
        if not ((hints := self.hints) and hints.n_classes):
            return level
        numbers = by_class(hints, level.model.predict(hints.rows), len(kept))
        level = level.renumbered(numbers, sizes[kept], hints.n_classes)
        homes = np.eye(hints.n_classes, level.model.n_groups, dtype=bool)
        return replace(level, model=replace(level.model, homes=homes))

    def _model(self, labelled: Labelled, may_drop: bool) -> GroupModel:
        size = max(_MOST_POLISHED, len(labelled.rows))
        rows, weights = self.draw.rows[:size], self.draw.worth[:size]
        if self._wishes.noise:
            return with_noise(fit_among_strays(labelled), rows, weights, may_drop)
        if self._is_whole or len(rows) <= len(labelled.rows):
            return fit_model(labelled)
        return polished(fit_model(labelled), rows, weights)

    def _fewest(self, n: int, usual: int) -> int:
        """In a group of n of the rows."""
        least = self._wishes.least_share * n * (1 if self._is_whole else _SLACK)
        return max(int(np.ceil(least - 1e-9)), min(usual, 2) if self._is_whole and least else usual)

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, stream + 2])
