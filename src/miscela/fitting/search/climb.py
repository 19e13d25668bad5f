"""Looking for the best optimum of one model: varied starts, then split-and-remove moves."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from miscela import policy
from miscela.arrays import Floats, Integers
from miscela.budget import SEARCHING, Budget
from miscela.data.blocks import select
from miscela.em.compiled.loop import HOPE
from miscela.errors import CollapseError
from miscela.fitting.kmeans import partition
from miscela.fitting.run import Run
from miscela.fitting.sample import Sample
from miscela.fitting.search.moves import perturbations, rank_splits, removal_losses
from miscela.fitting.search.runner import FromMemberships, Runner, Start, at, at_end_of
from miscela.fitting.search.starts import Starts, honour_labels, memberships_of
from miscela.fitting.search.subspaces import subspace_partition
from miscela.fitting.settings import Settings
from miscela.objectives.mixture import MixtureEM, MixtureParams

_SAME_OPTIMUM = 2.0  # short runs stop this far from theirs
_AMPLE_ROWS = 20  # for each parameter: a row then has too little pull to hold itself in place
_LAST_RESORT = 1e12
_MOST_MEMBERSHIPS = 2**20
_STARTS = (1, 4), (2, 12), (6, 48)  # the fewest and the most, at each effort
# Where all these are met, a full search next to never finds a better optimum.
_QUORUM, _UNANIMOUS, _PLAIN_ROWS, _LITTLE_DOUBT, _SAFETY = 4, 0.5, 15, 0.1, 8
_GAUSSIAN_ENOUGH = 10.0  # a Gaussian component promises more about once in a hundred times
_MOVES = "moving groups to better places"


class Effort(NamedTuple):
    """How near to its optimum a run gets, and how many iterations it may take."""

    gap: float
    max_iter: int


SHORT, CAREFUL = Effort(1.0, 12), Effort(0.1, 100)
_BRISK, _PATIENCE = Effort(1.0, 30), 4


def count_agreeing(runs: Sequence[Run]) -> int:
    """How many of these runs ended at the optimum of the first."""
    return sum(abs(run.objective - runs[0].objective) < _SAME_OPTIMUM for run in runs)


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

    def explore(
        self,
        model: MixtureEM,
        k: int,
        rng: np.random.Generator,
        known: Iterable[Run] = (),
        bar: float = -math.inf,
    ) -> list[Run]:
        """Runs from many starts, the best first. Little is spent on those below `bar`."""
        n_starts, patience = self._breadth(model, k)
        fresh = islice(self.fresh(k, rng), max(n_starts, self.settings.n_init))
        starts = self._in_time(fresh)
        runs = self.rank([*known, *self.runs(model, islice(starts, _QUORUM), SHORT, bar)])
        if self._leave_no_doubt(runs):
            return runs
        runs += self.runs(model, starts, SHORT, bar)
        special = self.unscaled(k, rng) if model.family.compares_columns else []
        runs = self.rank([*runs, *self.runs(model, special + self.by_subspaces(model, k), SHORT)])
        leaders = 1 + n_starts // 4
        careful = (self.resume(run, CAREFUL, bar) for run in runs[:leaders])
        runs = self.rank([*careful, *runs[leaders:]])
        for turn in range(min(2, len(runs)) if 1 < k < len(self.sample) else 0):
            runs[turn] = self._improved(runs[turn], patience, rng, bar)
            # An optimum that only one start leads to may not be the best, so climb from another.
            if count_agreeing(self.rank(runs)) > 1 or runs[0].objective < bar:
                break
        return self.rank(runs)

    def refine(self, run: Run, least_gain: float = policy.BETTER) -> list[Run]:
        """Go on from the best run of another sample. The best comes first."""
        resumed = list(self.runs(run.model, [at(run.params)], _BRISK))
        moved = self._improvements(resumed[0], _PATIENCE, gain=least_gain) if resumed else ()
        return self.rank([*resumed, *moved])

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
            return self.from_memberships(memberships_of(groups, k))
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

    def _improved(self, run: Run, patience: int, rng: np.random.Generator, bar: float) -> Run:
        """Move whole components, and then a few rows."""
        best = [run, *self._improvements(run, patience, bar)][-1]
        k, model = len(best.counts), best.model
        scarcity = _AMPLE_ROWS * model.count_parameters(k) / len(self.sample)
        if scarcity < 1 or best.collapsed or best.objective < bar:
            return best
        wanted = min(8 * scarcity**2, 100) * self._budget.pick(0.1, 1, 4)
        most = max(int(min(self._affordable(model, k), wanted)), 3, 10 * (self.settings.n_init - 1))
        n_failed = n_returned = 0
        trials = self._perturbations(best, rng)
        # Where trials keep coming back, no other optimum is near. Fewer rows hide one better.
        while n_failed < most and n_returned < 3 * scarcity * self.settings.n_init:
            if not self._budget.allows(_MOVES, SEARCHING):
                break
            trial = next(
                self.runs(model, [next(trials)], SHORT, self.worth(best) - _SAME_OPTIMUM), best
            )
            n_failed, n_returned = (
                n_failed + 1,
                (n_returned + 1) * (count_agreeing([best, trial]) > 1),
            )
            if self.worth(trial) > self.worth(best) + policy.BETTER:
                best = self.rank([self.resume(trial, CAREFUL), trial])[0]
                trials, n_failed = self._perturbations(best, rng), 0
        return best

    def _perturbations(self, run: Run, rng: np.random.Generator) -> Iterator[Start]:
        memberships = run.model.assign(run.params, True, self.sample.block).memberships
        return map(
            self.from_memberships, perturbations(np.array(memberships)[:, : len(run.counts)], rng)
        )

    def _improvements(
        self, best: Run, patience: int, least: float = -math.inf, gain: float = policy.BETTER
    ) -> Iterator[Run]:
        """Move a component from where it is least needed to where one is, while that helps."""
        while self._budget.allows(_MOVES, SEARCHING):
            bar = self.worth(best) + gain
            trials = self.runs(best.model, islice(self._swaps(best), patience), SHORT, bar)
            better = next((trial for trial in trials if self.worth(trial) > bar), None)
            if better is None:
                return
            best = self.rank([self.resume(better, CAREFUL, least), better])[0]
            yield best
            if best.objective + HOPE * (best.objective - bar) < least:
                return

    def _swaps(self, run: Run) -> Iterator[Start]:
        """Each removal with each split, in order of the sum of their ranks."""
        opened: list[Iterator[Start]] = []
        for reduced in self.removals(run.model, run.params):
            opened.append(self.splits(run.model, reduced))
            for splits in opened:
                yield from islice(splits, 1)

    def _leave_no_doubt(self, runs: Sequence[Run]) -> bool:
        """Whether the starts agree on groups that stand apart, and that no split would improve."""
        if len(runs) < _QUORUM or self.settings.n_init > 1 or self._budget.pick(False, False, True):
            return False
        best, weights = runs[0], self.sample.weights
        k, model = len(best.counts), best.model
        is_ample = len(weights) >= _PLAIN_ROWS * model.count_parameters(k)
        if not is_ample or best.has_faults or best.objective - runs[-1].objective > _UNANIMOUS:
            return False
        assignment = model.assign(best.params, False, self.sample.block)
        if model.noisy or weights @ (1 - assignment.certainty) > _LITTLE_DOUBT * weights.sum():
            return False
        groups = assignment.groups.astype(np.int64)
        splits = rank_splits(self.starts.scaled_within(groups), weights, groups, k)
        least_loss = removal_losses(assignment, weights, best.params.weights).min()
        return all(split.promise < min(_GAUSSIAN_ENOUGH, least_loss / _SAFETY) for split in splits)

    def _in_time(self, starts: Iterable[Start]) -> Iterator[Start]:
        for start in starts:
            yield start
            if not self._budget.allows("further starts", SEARCHING):
                return

    @property
    def _budget(self) -> Budget:
        return self.settings.budget

    def _breadth(self, model: MixtureEM, k: int) -> tuple[int, int]:
        """Starts, and failed moves in a row: many where a pass is cheap, a few where it is not."""
        affordable, (fewest, most) = self._affordable(model, k), self._budget.pick(*_STARTS)
        n_starts = int(min(max(affordable, fewest), most))
        return n_starts, min(n_starts, most * 5 // 6)

    def _affordable(self, model: MixtureEM, k: int) -> float:
        return self._budget.pick(1e6, 6e6, 6e7) / (len(self.sample) * model.row_cost(k))
