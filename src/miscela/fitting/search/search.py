"""Starts on a sample, short runs from them, and how those runs rank."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.data.blocks import select
from miscela.errors import CollapseError
from miscela.fitting.kmeans import partition
from miscela.fitting.run import Run
from miscela.fitting.sample import Sample
from miscela.fitting.search.moves import rank_splits, removal_losses
from miscela.fitting.search.runner import FromGroups, FromMemberships, Runner, Start, at_end_of
from miscela.fitting.search.starts import Starts, honour_labels, memberships_of
from miscela.fitting.search.subspaces import subspace_partition
from miscela.fitting.settings import Settings
from miscela.objectives.mixture import MixtureEM, MixtureParams

_LAST_RESORT = 1e12
_MOST_MEMBERSHIPS = 2**20


class Effort(NamedTuple):
    """How near to its optimum a run gets, and how many iterations it may take."""

    gap: float
    max_iter: int


SHORT, CAREFUL = Effort(1.0, 12), Effort(0.1, 100)


@dataclass(frozen=True, eq=False)
class Search:
    """Runs on the sample. A start that collapses is dropped."""

    sample: Sample
    embed: Callable[..., Floats]
    settings: Settings
    sound_only: bool = field(default=False, kw_only=True)
    """Whether any run without a degenerate component is better than any with one."""
    is_wide: bool = field(default=False, kw_only=True)
    """Whether to make do with the leading principal axes."""

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.embed(self.sample.block), self.sample.weights, self.is_wide)

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.sample)

    def afresh(self, model: MixtureEM, k: int, rng: np.random.Generator) -> Iterator[Run]:
        """A short run from plain k-means, unless it collapses."""
        within = self.starts.reduced(self.starts.scaled_within(self.starts.pilot(k, rng)), k)
        groups = partition(within, self.sample.weights, min(k, len(within)), rng, search=False)
        return self.runs(model, [self.from_groups(groups, k)], SHORT)

    def fresh(self, k: int, rng: np.random.Generator) -> Iterator[Start]:
        """Starts without end, unless only one makes sense."""
        labels = self.sample.block.labels
        if k == 1 or (labels is not None and labels.min() >= 0):
            yield self.from_groups(np.zeros(len(self.sample), int), k)
            return
        if labels is not None and labels.max() == k - 1:
            memberships = np.where(labels[:, None] < 0, 1 / k, memberships_of(labels % k, k))
            yield self.from_memberships(memberships)
        for groups in self.starts.varied(k, rng):
            yield self.from_groups(groups, k)

    def unscaled(self, k: int, rng: np.random.Generator, thorough: bool = True) -> list[Start]:
        """A start in the columns' own units, where there is more than one way to begin."""
        if not 1 < k < len(self.sample):
            return []
        view = self.starts.reduced(self.starts.raw, k) if thorough else self.starts.raw
        groups = partition(view, self.sample.weights, k, rng, search=thorough)
        return [self.from_groups(groups, k)]

    def by_subspaces(self, model: MixtureEM, k: int) -> list[Start]:
        """A start that suits components with factors, if these have any."""
        if not (model.family.n_factors and 1 < k < len(self.sample)):
            return []
        view, weights = self.starts.scaled, self.sample.weights
        return [self.from_groups(subspace_partition(view, weights, k, model.family.n_factors), k)]

    def from_memberships(self, memberships: Floats) -> Start:
        return FromMemberships(self.sample.block, memberships)

    def from_groups(self, groups: Integers, k: int) -> Start:
        if (labels := self.sample.block.labels) is not None:
            groups = honour_labels(groups, labels, self.sample.weights, k)
        if len(groups) * k <= _MOST_MEMBERSHIPS:
            return FromGroups(self.sample.block, groups, k)
        return partial(self._start_without_matrix, groups, k)

    def splits(self, model: MixtureEM, params: MixtureParams) -> Iterator[Start]:
        """Starts with one component more, the most promising first."""
        k = len(params.weights)
        groups = model.assign(params, False, self.sample.block).groups
        keeps_units = model.family.compares_columns
        view = self.starts.raw if keeps_units else self.starts.scaled_within(groups % (k + 1))
        for split in rank_splits(view, self.sample.weights, groups, k):
            twins = model.select(params, np.append(np.arange(k), split.component))
            yield partial(self._step_with_labels, twins, split.labels(k))

    def removals(self, model: MixtureEM, params: MixtureParams) -> Iterator[MixtureParams]:
        """Parameters with one component fewer, the least needed going first."""
        labels, every = self.sample.block.labels, np.arange(len(params.weights))
        for component in np.argsort(self.removal_losses(model, params), kind="stable"):
            if labels is None or component > labels.max():
                yield model.select(params, every[every != component])

    def removal_losses(self, model: MixtureEM, params: MixtureParams) -> Floats:
        assignment = model.assign(params, False, self.sample.block)
        return removal_losses(assignment, self.sample.weights, params.weights)

    def runs(
        self, model: MixtureEM, starts: Iterable[Start], effort: Effort, bar: float = -math.inf
    ) -> Iterator[Run]:
        """A run from each start. One that shows no hope of reaching `bar` ends early."""
        max_iter = min(effort.max_iter, self.settings.max_iter)
        for start in starts:
            try:
                run = self._runner.run(model, start, effort.gap, max_iter, bar)
            except CollapseError:
                continue
            if math.isfinite(run.result.log_likelihood):
                yield run

    def race(
        self, model: MixtureEM, starts: Iterable[Start], leader: Run | None, bar: float
    ) -> Iterator[Run]:
        """Short runs, each of which has to keep up with `bar` and the best so far."""
        bar = max(bar, self.worth(leader)) if leader else bar
        for start in starts:
            for run in self.runs(model, [start], SHORT, bar):
                if run.objective > bar:
                    bar = max(bar, self.worth(run))
                yield run

    def shortlist(self, model: MixtureEM, starts: Iterable[Start], count: int) -> list[Start]:
        """The starts that score best before any iteration."""
        scored = []
        for start in starts:
            with suppress(CollapseError):
                scored.append(self._runner.score(model, start))
        scored.sort(key=lambda pair: pair[0], reverse=True)
        return [start for _, start in scored[:count]]

    def resume(self, run: Run, effort: Effort, bar: float = -math.inf) -> Run:
        return next(self.runs(run.model, [at_end_of(run)], effort, bar), run)

    def rank(self, runs: Iterable[Run]) -> list[Run]:
        return sorted(runs, key=self.worth, reverse=True)

    def best(self, runs: Iterable[Run]) -> Run | None:
        """The first of `rank`. No run is worth more than its objective, so few need a look."""
        leader = None
        for run in sorted(runs, key=lambda run: -run.objective):
            if leader and run.objective <= self.worth(leader):
                break
            leader = run if leader is None else max(leader, run, key=self.worth)
        return leader

    def worth(self, run: Run) -> float:
        # reg_covar=0 asks for the likelihood alone, and makes a collapse the end of a run.
        if self.settings.reg_covar == 0:
            return run.objective - _LAST_RESORT * run.collapsed
        return run.penalised_objective - _LAST_RESORT * (self.sound_only and run.has_faults)

    def _step_with_labels(
        self, params: MixtureParams, labels: Integers, model: MixtureEM
    ) -> MixtureParams:
        """One EM step, in which rows with a label keep to it."""
        block = self.sample.block
        if block.labels is not None:
            labels = np.where(block.labels >= 0, block.labels, labels)
        return model.maximize(params, model.expect(params, block._replace(labels=labels))[1])

    def _start_without_matrix(self, groups: Integers, k: int, model: MixtureEM) -> MixtureParams:
        """Place the components on a few rows of each group, then let all the rows shape them."""
        spaced = np.arange(0, len(groups), -(-len(groups) * k // _MOST_MEMBERSHIPS))
        few = np.union1d(spaced, np.unique(groups, return_index=True)[1])
        placed = model.start(select(self.sample.block, few), memberships_of(groups[few], k))
        shaped = self._step_with_labels(placed, groups.astype(np.int64), model)
        return model.weighted(shaped.weights, shaped.components)
