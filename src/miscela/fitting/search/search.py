"""The search for the best optimum of one model: rounds of starts, and moves from the best of each.

This is iterated local search. It ends once enough rounds have led to the same best optimum.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from miscela import policy
from miscela.budget import SEARCHING, Budget
from miscela.data.rows import Rows
from miscela.errors import CollapseError
from miscela.fitting.effort import Effort
from miscela.fitting.run import Limits, Run, run_em
from miscela.fitting.sample import Sample
from miscela.fitting.search import moves
from miscela.fitting.search.starts import Start, at, fresh, model_specific
from miscela.fitting.search.views import Views
from miscela.fitting.settings import Settings
from miscela.objectives.mixture import MixtureEM

SHORT, PATIENT, CAREFUL = Limits(1.0, 12), Limits(1.0, 30), Limits(0.1, 100)
SAME_OPTIMUM = 2.0
"""Short runs stop this far from theirs."""
LAST_RESORT = 1e12
"""A handicap that nothing makes up for."""

_HOPED_MOVES = 4  # each with the gain of the last
_MOVING = "moving groups to better places"
_ROUND, _MOST_RETURNS = 4, 6  # starts, and rounds
_AMPLE_ROWS = 20  # for each parameter: a row then has too little pull to hold itself in place
_AGREED, _SAFETY = 0.5, 8
# Agreeing starts, rows for each parameter and mean uncertainty, with any of which a full search
# next to never finds a better optimum.
_PLAIN = (3, 6, 0.005), (4, 15, 0.02), (4, 30, 0.1)
_GAUSSIAN_ENOUGH = 10.0  # a Gaussian component's split statistic is higher once in a hundred times


class Plan(NamedTuple):
    """How far one search goes."""

    n_rounds: int
    round_size: int = _ROUND
    """Starts."""
    short: Limits = SHORT
    careful: Limits = CAREFUL
    n_swaps: int = 0
    n_perturbations: int = 0
    """Failures in a row of each kind of move that end a climb."""
    n_returns: int = 3
    """Rounds that must lead to the best optimum."""


@dataclass(frozen=True, eq=False)
class Search:
    """Starts are made on the sample of `views`, and run on `rows`, which are usually the same."""

    views: Views
    rows: Rows
    settings: Settings
    budget: Budget
    handicap: float = 0.0
    """The log-likelihood by which a run with a degenerate component must beat one without."""

    def on(self, sample: Sample) -> "Search":
        """The same search of another sample."""
        return replace(self, views=Views(sample, self.views.model), rows=sample.rows)

    def score(self, run: Run) -> float:
        # reg_covar=0 asks for the likelihood alone, and makes a collapse the end of a run.
        if self.settings.reg_covar == 0:
            return run.objective - LAST_RESORT * run.collapsed
        return run.penalised_objective - self.handicap * (not run.is_sound)

    def rank(self, runs: Iterable[Run]) -> list[Run]:
        return sorted(runs, key=self.score, reverse=True)

    def runs(
        self,
        model: MixtureEM,
        starts: Iterable[Start],
        limits: Limits = SHORT,
        threshold: float = -math.inf,
        goal: float = math.inf,
    ) -> list[Run]:
        """A run from each start that does not break down, until one meets `goal`, the best first.

        One ends early if it cannot keep up with `threshold` and with the runs before it.
        """
        if limits.max_iter > self.settings.max_iter:
            limits = limits._replace(max_iter=self.settings.max_iter)
        runs: list[Run] = []
        for start in starts:
            try:
                run = run_em(model, start(model), self.rows, limits, threshold)
            except CollapseError:
                continue
            if math.isfinite(run.result.log_likelihood):
                runs.append(run)
                if run.objective > threshold:
                    if (score := self.score(run)) >= goal:
                        break
                    threshold = max(threshold, score - SAME_OPTIMUM)
        return self.rank(runs) if len(runs) > 1 else runs

    def resume(self, run: Run, limits: Limits = CAREFUL, threshold: float = -math.inf) -> Run:
        return (self.runs(run.model, [at(run.params)], limits, threshold) or [run])[0]

    def best_optima(
        self,
        model: MixtureEM,
        k: int,
        rng: np.random.Generator,
        known: Sequence[Run] = (),
        threshold: float = -math.inf,
        is_alone: bool = True,
    ) -> list[Run]:
        """The full search: runs from as many starts as the effort affords, the best first.

        A model that is not alone has had its neighbours' help, and needs fewer.
        """
        starts, own = fresh(self.views, k, rng), model_specific(self.views, model, k, rng)
        first, short = list(islice(starts, _ROUND)), cache(lambda x: self.runs(model, [x]))
        plan = self._plan(model, k, is_alone)
        runs = self.rank(chain(known, *map(short, self._in_time(first[: plan.round_size]))))
        if self._leaves_no_doubt(runs):
            return runs
        runs += self.runs(model, own)
        return self.explore(model, starts, rng, plan, runs, threshold)

    def explore(
        self,
        model: MixtureEM,
        starts: Iterator[Start],
        rng: np.random.Generator,
        plan: Plan,
        first_round: Sequence[Run],
        threshold: float = -math.inf,
        goal: float = math.inf,
    ) -> list[Run]:
        """Every run, the best first. It ends if a round stays below `threshold` or meets `goal`."""
        runs: list[Run] = []
        climbed: dict[float, Run] = {}  # where the climb from each optimum ended, by its score
        best, n_returns, latest = -math.inf, 0, self.rank(first_round)
        for turn in range(plan.n_rounds):
            if turn:
                latest = self.runs(model, islice(starts, plan.round_size), plan.short, goal=goal)
            if not latest:
                continue
            optimum = self.resume(latest[0], plan.careful, threshold)
            score = self.score(optimum)
            score = next((x for x in climbed if abs(x - score) < policy.BETTER), score)
            if score not in climbed:
                climbed[score] = self.climb(optimum, rng, plan, threshold)
            runs += [climbed[score], *latest[1:]]
            gain = self.score(climbed[score]) - best
            n_returns = 1 if gain > policy.BETTER else n_returns + (gain > -policy.BETTER)
            best = max(best, self.score(climbed[score]))
            is_decided = n_returns == plan.n_returns or not threshold <= best < goal
            if is_decided or not self.budget.allows("further starts", SEARCHING):
                break
        return self.rank(runs)

    def climb(
        self,
        best: Run,
        rng: np.random.Generator,
        plan: Plan,
        threshold: float = -math.inf,
        least_gain: float = policy.BETTER,
    ) -> Run:
        """The run at which no move helps any more."""
        trials = self.moves(best, rng, plan)
        while (start := next(trials, None)) and self.budget.allows(_MOVING, SEARCHING):
            needed = self.score(best) + least_gain
            for trial in self.runs(best.model, [start], plan.short, needed):
                if self.score(trial) > needed:
                    gain = self.score(trial) - needed
                    best = self.rank([self.resume(trial, CAREFUL, threshold), trial])[0]
                    is_hopeless = best.objective + _HOPED_MOVES * gain < threshold
                    trials = iter(()) if is_hopeless else self.moves(best, rng, plan)
        return best

    def moves(self, run: Run, rng: np.random.Generator, plan: Plan) -> Iterator[Start]:
        """Whole components go from where they are least needed, and then a few rows move."""
        if 1 < len(run.counts) < len(self.views.sample):
            yield from islice(moves.swaps(self.views, run), plan.n_swaps)
            n_perturbations = 0 if run.collapsed else plan.n_perturbations
            yield from islice(moves.perturbations(self.views, run, rng), n_perturbations)

    def _plan(self, model: MixtureEM, k: int, is_alone: bool) -> Plan:
        """Many starts and moves where a pass is cheap, and a few where it is not."""
        effort, n_rows, n_init = (
            Effort.of(self.budget),
            len(self.views.sample),
            self.settings.n_init,
        )
        affordable = effort.search_work / (n_rows * model.row_cost(k))
        most = effort.most_starts // (1 if is_alone else 4)
        n_starts = max(int(min(affordable, most)), effort.fewest_starts, n_init)
        n_parameters = model.count_parameters(k)
        scarcity = _AMPLE_ROWS * n_parameters / n_rows
        wanted = min(8 * scarcity**2, 100, affordable) * effort.perturbations
        return Plan(
            n_rounds=-(-n_starts // _ROUND),
            round_size=min(n_starts, _ROUND),
            short=PATIENT if is_alone and affordable >= effort.most_starts else SHORT,
            n_swaps=min(n_starts, 10),
            n_perturbations=max(int(wanted), 3 * (scarcity > 1), 10 * (n_init - 1)),
            # The more parameters, the more optima.
            n_returns=max(
                min(1 + n_parameters // 3, _MOST_RETURNS) * is_alone, 2, n_init // _ROUND
            ),
        )

    def _leaves_no_doubt(self, runs: Sequence[Run]) -> bool:
        """Whether the starts agree on groups that stand apart, and that no split would improve."""
        is_thorough = self.settings.n_init > 1 or self.budget.pick(False, False, True)
        if is_thorough or len(runs) < _ROUND:
            return False
        best, sample = runs[0], self.views.sample
        k, model, weights = len(best.counts), best.model, sample.weights
        n_agreeing = sum(best.objective - run.objective <= _AGREED for run in runs)
        rows_each = len(weights) / model.count_parameters(k)
        limits = [most for n, rows, most in _PLAIN if n_agreeing >= n and rows_each >= rows]
        if not limits or not best.is_sound or model.noisy:
            return False
        assignment = model.assign(best.params, False, sample.block)
        if weights @ (1 - assignment.certainty) > max(limits) * weights.sum():
            return False
        statistics = moves.split_statistics(self.views, model, assignment.groups, k)[0]
        least_loss = moves.removal_losses(assignment, sample, best.params).min()
        return bool(statistics.max() < min(_GAUSSIAN_ENOUGH, least_loss / _SAFETY))

    def _in_time(self, starts: Iterable[Start]) -> Iterator[Start]:
        for start in starts:
            yield start
            if not self.budget.allows("further starts", SEARCHING):
                return
