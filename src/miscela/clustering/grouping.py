"""From a draw of a table's rows to its likely groupings, the best first."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy

from miscela.arrays import Floats
from miscela.budget import SEARCHING, Budget
from miscela.clustering import islands
from miscela.clustering.gaussians import kmeans, nearest
from miscela.clustering.hierarchy import Hierarchy
from miscela.clustering.hints import Beliefs, Hints, Steering, best_question, by_class
from miscela.clustering.model import GroupModel
from miscela.clustering.modelling import Labelled, fit_among_strays, fit_model, polished, with_noise
from miscela.clustering.offers import Judge, Offer
from miscela.clustering.partitions import centroids, count_groups, renumber
from miscela.clustering.proposals import FEW, Tree
from miscela.clustering.rare import Farthest, with_rare_groups
from miscela.clustering.sampling import Draw, Sample
from miscela.clustering.space import Space
from miscela.clustering.survey import Survey, fewest_rows
from miscela.clustering.views import Kinds
from miscela.data.merging import positions_of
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
        self._models: dict[tuple[Space, bytes, bool], GroupModel] = {}
        sample = Sample.of(draw, budget.pick(*SAMPLE_SIZES), self._rng(0))
        n, self._is_whole = len(sample.positions), len(draw.rows) <= budget.pick(*SAMPLE_SIZES)
        self._survey = Survey(
            sample, kinds, self._fewest(n, fewest_rows(n)), seed, budget, wishes.most_groups
        )
        self.judge = Judge(self._survey, self._rng(1))

    def steered(self, hints: Hints | None, favourite: Level | None = None) -> "GroupSearch":
        """The same search with these hints, and with any grouping that the user has taken up."""
        other = copy.copy(self)
        other.hints, other._favourite = hints, favourite or self._favourite
        vars(other).pop("_open", None)
        return other

    def levels(self, counts: Sequence[int] | None) -> list[Level]:
        """The best grouping with one of these numbers of groups, then others worth a look."""
        if counts is None:
            return self._open
        if counts[0] > min(len(self.draw.rows), islands.MOST_GROUPS):
            raise InputError(
                f"k must be from 1 to {min(len(self.draw.rows), islands.MOST_GROUPS):,}, not "
                f"{counts[0]:,}: a group needs a different row of its own, and the limit is "
                f"{islands.MOST_GROUPS:,}. Ask for fewer, or use k-means."
            )
        found = self._open[:1] if self._open[0].model.n_groups in counts else []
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
        firsts = np.unique(sample.positions, return_index=True)[1]
        rows = np.delete(firsts, (known := positions_of(avoided, sample.distinct))[known >= 0])
        if not beliefs or len(rows) < 2:
            return None
        beliefs = beliefs if self.hints else beliefs.loosened(counts)
        beliefs = beliefs.given(counts) if beliefs.among(counts).any() else beliefs
        pair = best_question(beliefs, rows, self._rng(3 + len(avoided)))
        return sample.distinct[sample.positions[[*pair]]]

    @cached_property
    def _open(self) -> list[Level]:
        first, *others = islice(self._offers(None), _OFFERED)
        first = self._with_rare(first) if isinstance(first, Offer) else first
        return [*map(self._level, [first, *others])]

    def _offers(self, counts: Sequence[int] | None) -> Iterator[Offer | Level]:
        if favourite := self._favoured(counts):
            yield favourite
        n = len(self._survey.rows)
        asked = [k for k in counts or () if FEW[-1] < k <= (n // 2 if self._is_whole else n // 8)]
        yield from self.judge.offers(
            (*asked[:: len(asked) // _MOST_ASKED + 1],), counts, self.hints
        )

    def _favoured(self, counts: Sequence[int] | None) -> Offer | Level | None:
        """The user's own grouping or else many plain groups, unless the hints tell against it."""
        offer = self._offer_of(self._favourite) if self._favourite else self._archipelago
        if not offer or (counts and offer.n_groups not in counts):
            return None
        if not (hints := self.hints):
            return offer
        space, rows, labels, _ = offer.labelled
        steering = Steering(hints, rows, [space], [space.transform(rows)])
        own = steering.posterior(Beliefs.in_only(labels), counts, self._survey.fewest)
        rival = self.judge.beliefs((), counts, hints)
        if rival and rival.log_evidence > own.log_evidence + np.log(_FAVOUR):
            return None
        if not (best := own.chances.argmax()):
            return self._favourite or offer
        mended = own.pool.partitions[best].astype(np.intp)
        stability = np.bincount(mended, offer.stability[labels]) / np.bincount(mended)
        return Offer(offer.labelled._replace(labels=mended), offer.confidence, stability)

    def _offer_of(self, level: Level) -> Offer:
        rows, weights = self.draw.rows[:_MOST_POLISHED], self.draw.worth[:_MOST_POLISHED]
        labels = level.model.predict(rows)
        labelled = Labelled(level.model.root.space, rows, labels, weights).only(labels >= 0)
        return Offer(labelled, level.confidence, level.stability[np.unique(labels[labels >= 0])])

    @cached_property
    def _archipelago(self) -> Offer | None:
        """Sought in the likeliest space, and in the plainest, since the sample may have misled."""
        if self._is_whole or not (prior := self.judge.prior()):
            return None
        spaces, chances = self._survey.spaces, np.bincount(prior.pool.origins[:, 1], prior.chances)
        fewest = self._fewest(len(self.draw.rows), islands.FEWEST_ROWS)
        plainest = min(1, len(spaces) - 1)
        for at in dict.fromkeys([plainest, int(chances.argmax())]):
            if not self.budget.allows("a look for many small groups", SEARCHING):
                break
            if found := islands.archipelago(
                spaces[at], self.draw, fewest, self._rng(2), at == plainest
            ):
                labelled, closedness = found
                return Offer(labelled, float(closedness[labelled.labels].mean() ** 2), closedness)
        return None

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
        return Offer(Labelled(space, rows, labels, self.draw.worth), 0.0, np.zeros(k))

    def _level(self, offer: Offer | Level, may_drop: bool = True) -> Level:
        """With the groups from the largest, but for those that known rows give a number."""
        if isinstance(offer, Level):
            return offer
        labelled, root = offer.labelled, self._model(offer.labelled, may_drop)
        # A group may have lost all its rows.
        given = root.predict(labelled.rows)
        sizes = np.bincount(given[given >= 0], minlength=root.n_groups)
        kept = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        model = Hierarchy.of(root.keeping(kept))
        if (hints := self.hints) and hints.n_classes:
            numbers = by_class(hints, model.predict(hints.rows), model.n_groups)
            model = model.renumbered(numbers, hints.n_classes)
            model = replace(model, homes=np.eye(hints.n_classes, model.n_groups, dtype=bool))
        given = model.predict(labelled.rows) + 1
        totals = np.bincount(given, offer.stability[labelled.labels], model.n_groups + 1)
        stability = totals[1:] / np.bincount(given, None, model.n_groups + 1)[1:].clip(1)
        is_numbered = bool(hints and hints.n_classes)
        return Level(model, offer.confidence, stability, len(labelled.rows), is_numbered)

    def _model(self, labelled: Labelled, may_drop: bool) -> GroupModel:
        """Kept, since after a hint most of the groupings on offer are the same."""
        if (key := (labelled.space, labelled.labels.tobytes(), may_drop)) not in self._models:
            size = max(_MOST_POLISHED, len(labelled.rows))
            rows, weights = self.draw.rows[:size], self.draw.worth[:size]
            if self._wishes.noise:
                model = with_noise(fit_among_strays(labelled), rows, weights, may_drop)
            else:
                model = fit_model(labelled)
                model = model if self._is_whole else polished(model, rows, weights)
            self._models[key] = model
        return self._models[key]

    def _fewest(self, n: int, usual: int) -> int:
        """In a group of n of the rows."""
        least = self._wishes.least_share * n * (1 if self._is_whole else _SLACK)
        return max(int(np.ceil(least - 1e-9)), min(usual, 2) if self._is_whole and least else usual)

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, stream + 2])
