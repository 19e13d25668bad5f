"""From a matrix to its groups, at any level."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
from scipy import linalg

from miscela.arrays import Floats, Integers
from miscela.budget import Budget
from miscela.clustering.choice import Judge
from miscela.clustering.evidence import find_evidence
from miscela.clustering.model import GroupModel, fit_model
from miscela.clustering.partitions import (
    Partition,
    best_jaccard,
    centroids,
    count_groups,
    indicators,
)
from miscela.clustering.proposals import Proposal, Proposer
from miscela.clustering.sampling import SAMPLE_SIZES, draw
from miscela.clustering.space import Distance, blur, fit_space, skew_signs
from miscela.clustering.subgroups import Division, divide_again, subdivide
from miscela.errors import InputError, check_choice

_MOST_ALTERNATIVES = 3
_EXEMPLARS = 3
_RESAMPLES = 4, 8, 24  # by effort
_FEWEST_RESAMPLES = 2
_RESAMPLED_SHARE = 0.8
_MOST_RESAMPLED = 800
_FEWEST_TO_JUDGE = 10


@dataclass(frozen=True, eq=False)
class Level:
    """One partition, as the model that makes it. `labels` are its predictions for the sample."""

    model: GroupModel
    labels: Partition
    #: The method that proposed the partition, and the number of groups that it was asked for.
    method: str
    asked: int
    #: The groups of that partition that were then divided.
    divisions: Sequence[Division]

    @property
    def n_groups(self) -> int:
        return self.model.n_groups


class GroupSearch:
    """The groups of a matrix. Each part is worked out when it is first asked for, and kept.

    The (n, d) rows are finite, and each has a value. NaN is a missing one, and the `categorical`
    columns hold integer codes. Only a sample of the rows is read.

    Attributes
    ----------
    space : the fitted transform.
    positions : (m,) where the sample's rows are among the rows given.
    points : (m, q) the sample in that space.
    budget : the effort and the time for what is still to be worked out.
    """

    def __init__(
        self,
        rows: Floats,
        *,
        categorical: Sequence[int] = (),
        weights: Floats | None = None,
        metric: Distance = "auto",
        seed: int = 0,
        budget: Budget | None = None,
    ) -> None:
        check_choice("metric", metric, get_args(Distance))
        rng, self._seed, self.budget = np.random.default_rng(seed), seed, budget or Budget()
        self.positions = draw(rows, weights, self.budget.pick(*SAMPLE_SIZES), rng)
        self._sample = np.asarray(rows[self.positions], float)
        self.space = fit_space(self._sample, categorical, metric, rng)
        self.points = self.space.transform(self._sample)
        self._spread, self._is_continuous = blur(self._sample, self.space, self._rng(0))
        self._n_distinct = len(np.unique(self.points.round(9), axis=0))
        self._can_judge = len(self.points) >= _FEWEST_TO_JUDGE and self._n_distinct > 1
        self._levels: dict[int, Level] = {}

    @cached_property
    def evidence(self) -> str | None:
        """Why there seems to be more than one group, or None if there does not."""
        if not self._can_judge:
            return None
        if reason := find_evidence(self._sample, self.space, self._rng(1)):
            return reason
        for method, _, labels in self._judge.survey if self._is_continuous else ():
            if method == "single linkage" and self._proposer.isolated(labels).all():
                return "a gap divides the rows"
        return None

    @cached_property
    def best(self) -> Level:
        """The level to show first."""
        return self._best_split if self.evidence else self.level(1)

    @cached_property
    def alternatives(self) -> list[int]:
        """Other numbers of groups worth a look, best first."""
        if not self._can_judge:
            return []
        ranked = self._judge.plausible_counts()
        others = [k for k in ranked if k != self.best.n_groups and k <= self._n_distinct]
        return others[:_MOST_ALTERNATIVES]

    def others(self, level: Level) -> list[int]:
        """The numbers of groups worth a look beside this level's."""
        return [k for k in (self.best.n_groups, *self.alternatives) if k != level.n_groups]

    def level(self, k: int) -> Level:
        """The best partition into k groups."""
        if not 1 <= k <= self._n_distinct:
            raise InputError(
                f"k must be from 1 to {self._n_distinct}, the number of different rows "
                f"in the sample, not {k}."
            )
        if k not in self._levels:
            self._levels[k] = self._choose(k)
        return self._levels[k]

    def stability(self, level: Level) -> Floats:
        """Each group's mean Jaccard index with its best match in subsamples (Hennig, 2007).

        The level's own method runs again on each. Above 0.75 is stable, and below 0.5 dissolved.
        """
        if level.n_groups == 1:
            return np.ones(1)
        rng, n = self._rng(2), len(self.points)
        size = max(2, min(_MOST_RESAMPLED, round(_RESAMPLED_SHARE * n)))
        totals, counts = np.zeros((2, level.n_groups))
        for turn in range(self.budget.pick(*_RESAMPLES)):
            if turn >= _FEWEST_RESAMPLES and not self.budget.allows("more resamples for stability"):
                break
            rows = rng.choice(n, size, replace=False)
            proposer = Proposer(blur(self._sample, self.space, rng)[0][rows])
            again = proposer.repeat(level.method, level.asked)
            if level.n_groups > level.asked + len(level.divisions):
                again = proposer.detach(again)
            divisions = [each._replace(rows=each.rows[rows]) for each in level.divisions]
            again = divide_again(proposer.points, again, divisions)
            members = indicators(level.labels)[rows]
            totals += best_jaccard(members, again)
            counts += members.any(0)
        return totals / np.maximum(counts, 1)

    def exemplars(self, level: Level) -> list[Integers]:
        """For each group, the positions of the rows that are closest to the rest of it."""
        found = []
        for group in range(level.n_groups):
            rows = np.flatnonzero(level.labels == group)
            remoteness = self._proposer.distances[np.ix_(rows, rows)].sum(1)
            ranked = self.positions[rows[remoteness.argsort(kind="stable")]]
            found.append(np.array([*dict.fromkeys(ranked.tolist())][:_EXEMPLARS]))
        return found

    def map_axes(self, level: Level) -> Floats:
        """(q, 2): points @ axes is a map, on the plane through which the groups spread most.

        The projection is orthogonal, so it never draws groups further apart than they are.
        """
        points, q = self.points, self.points.shape[1]
        if q <= 2:
            return np.eye(q, 2)
        means = centroids(points, level.labels)[level.labels]
        # The total scatter chooses any direction that the means leave open.
        scatter = means.T @ means + 0.05 * points.T @ points
        axes = linalg.eigh(scatter)[1][:, :-3:-1]
        return np.asarray(axes * skew_signs(points @ axes))

    @cached_property
    def _proposer(self) -> Proposer:
        return Proposer(self._spread)

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self._proposer, self.budget)

    @cached_property
    def _best_split(self) -> Level:
        winner = self._judge.winner
        labels = self._proposer.detach(winner.labels)
        labels, divisions = subdivide(self._spread, labels, self._judge.by_necks, self.budget)
        return self._settle(winner._replace(labels=labels), divisions)

    def _choose(self, k: int) -> Level:
        if k == 1:
            return self._settle(Proposal("none", 1, np.zeros(len(self.points), np.intp)))
        if self._can_judge:
            if self._best_split.n_groups == k:
                return self._best_split
            proposals = [p for p in self._proposer.propose(k) if count_groups(p.labels) == k]
            scores = self._judge.score(proposals) if proposals else np.empty(0)
            for level in (self._settle(proposals[i]) for i in np.argsort(-scores, kind="stable")):
                if level.n_groups == k:
                    return level
        # Only the points as they are, without noise, are sure to give k groups that differ.
        return self._settle(Proposal("Ward", k, Proposer(self.points).ward(k)))

    def _settle(self, proposal: Proposal, divisions: Sequence[Division] = ()) -> Level:
        method, k, labels = proposal
        spread = self.points if method == "Ward" else self._spread
        model = fit_model(self.space, spread, labels, self.points)
        return Level(model, model.predict(self._sample), method, k, divisions)

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, stream + 1])
