"""The parametric bootstrap likelihood-ratio test of k components against k - 1 (McLachlan, 1987).

Data like the real is drawn from the fit with k - 1, and both models are fitted to it again. The
p-value is the share of such replicates, with the real data as one, in which k gains as much.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np

from miscela.budget import Budget
from miscela.context import Context
from miscela.data.blocks import weights_of
from miscela.data.threads import in_order
from miscela.diagnostics import Status
from miscela.errors import InputError
from miscela.fitting.candidates import Candidate
from miscela.fitting.inference.table import LikelihoodRatio, fits_by_count
from miscela.fitting.problem import Fit, Problem, Replicate
from miscela.fitting.run import Limits, Run
from miscela.fitting.search.moves import newcomers, removals
from miscela.fitting.search.search import Plan, Search
from miscela.fitting.search.starts import at
from miscela.fitting.search.views import Views
from miscela.fitting.selection.select import with_one_fewer
from miscela.fitting.settings import Settings
from miscela.fitting.support import MOST_TESTED_ROWS, check_combinations
from miscela.kernels.stand_ins import account
from miscela.objectives.mixture import MixtureParams

LEVEL = 0.05

_REPLICATES = 199, 999, 999  # at each effort
_BATCH = 25  # replicates that share a generator and a thread
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 24
_CHEAP_PASS = 50_000  # multiplications
_TESTING = 0.9  # of a time limit
_BRIEF, _SHORT = Limits(0.1, 5), Limits(0.1, 30)  # A gain of 1 can decide a replicate.
_CAREFUL, _FINAL = Limits(0.05, 100), Limits(0.01, 1_000)
_HOPED_GAIN, _CLOSE = 5.0, 0.3  # in log-likelihood
_SETTINGS, _NO_LIMIT = Settings(), Budget()


@dataclass(eq=False)
class _Tally:
    """One test, and the outcomes of its replicates so far."""

    null: MixtureParams
    statistic: float
    gain: float
    """In log-likelihood, less any that is owed to narrow components."""
    draw: Callable[[np.random.Generator], Replicate]
    plan: Plan
    enough: int | None
    """Replicates that reach the gain, after which it ends (Besag and Clifford, 1991)."""
    n_done: int = 0
    n_reached: int = 0

    @property
    def is_settled(self) -> bool:
        return self.n_reached == self.enough

    def add(self, outcomes: list[bool | None]) -> None:
        for outcome in outcomes:
            if outcome is not None and not self.is_settled:
                self.n_done += 1
                self.n_reached += outcome

    @property
    def p_value(self) -> float | None:
        if self.is_settled:
            return self.n_reached / self.n_done
        n = self.n_done + 1
        return (self.n_reached + 1) / n if n * LEVEL >= 1 else None


def check_testable(problem: Problem) -> None:
    """Refuse data that the bootstrap cannot draw again."""
    if (size := max(problem.data.total_weight, problem.data.census.n_used)) > MOST_TESTED_ROWS:
        words = f"{size:,.0f} rows, counting any weights"
        check_combinations({"lrt": "--lrt", "very many rows": words})
    if (weights_of(problem.block) % 1).any():
        check_combinations({"lrt": "--lrt", "fractional weights": "fractional weights"})
    _ = problem.limits


def likelihood_ratios(fit: Fit, context: Context) -> dict[int, LikelihoodRatio]:
    """The test of each row of the fit table against one group fewer. A collapsed fit has none.

    The tests take turns, so that a time limit leaves each as many replicates.
    """
    account.compile_from_now_on()  # a hundred thousand runs repay it
    pairs, budget = dict(_pairs(fit, context)), context.budget
    n_replicates, seed = budget.pick(*_REPLICATES), int(context.rng.integers(2**63))
    tallies = {k: _tally(fit.problem, *pair, budget, n_replicates) for k, pair in pairs.items()}

    def outcomes(batch: tuple[int, int]) -> tuple[_Tally, list[bool | None]]:
        first, k = batch
        tally, rng, found = tallies[k], np.random.default_rng([seed, *batch]), []
        for _ in range(min(_BATCH, n_replicates - first)):
            if tally.is_settled or not budget.allows("more replicates of the test", _TESTING):
                break
            found.append(reaches(tally.draw(rng), tally.null, tally.gain, tally.plan, rng))
        return tally, found

    batches = product(range(0, n_replicates, _BATCH), tallies)
    threads = fit.problem.threads_for([more.key for _, more in pairs.values()])
    for tally, found in in_order(outcomes, batches, threads):
        tally.add(found)
        done = (n_replicates if x.is_settled else x.n_done for x in tallies.values())
        context.progress("Testing", sum(done), n_replicates * len(tallies))
    return {k: LikelihoodRatio(x.statistic, x.p_value, x.n_done) for k, x in tallies.items()}


def reaches(
    replicate: Replicate, truth: MixtureParams, gain: float, plan: Plan, rng: np.random.Generator
) -> bool | None:
    """Whether one more component gains as much in a replicate. None if nothing can be fitted.

    A p-value needs no more than that, so the search ends once the gain is reached or out of reach.
    """
    model, sample = replicate
    search = Search(Views(sample, model), sample.rows, _SETTINGS, _NO_LIMIT)
    if not (nulls := search.runs(model, [at(truth)], plan.careful)):
        return None
    while (more := _enlarged(search, nulls[0], gain, plan, rng)) and len(truth.weights) > 1:
        # The larger fit can show a better optimum of the smaller, from which the search goes on.
        base, reduced = search.score(nulls[0]), removals(sample, model, more.params)
        nulls = search.runs(model, map(at, reduced), plan.careful, base)
        is_better = nulls and search.score(nulls[0]) > base + plan.careful.gap
        if not is_better or _leads_by(gain, more, nulls[0], search):
            break
    return more is not None or gain <= 0


def _enlarged(
    search: Search, null: Run, gain: float, plan: Plan, rng: np.random.Generator
) -> Run | None:
    """A run with one more component that gains as much, if one is found."""
    model, base = null.model, search.score(null)
    starts, goal = newcomers(search.views, model, null.params, rng), base + gain
    hopeless = base + (gain - _HOPED_GAIN) / 2  # further starts seldom double a gain
    first_starts = islice(starts, plan.round_size)
    first = search.runs(model, first_starts, plan.short, hopeless - _HOPED_GAIN, goal)
    runs = search.explore(model, starts, rng, plan, first, hopeless, goal)
    return runs[0] if runs and _leads_by(gain, runs[0], null, search) else None


def _leads_by(gain: float, more: Run, fewer: Run, search: Search) -> bool:
    """Where it is close, both go on to their optima without the floor, unless they collapse."""

    def exact(run: Run) -> Run:
        unfloored = search.resume(replace(run, model=run.model.without_floor()), _FINAL)
        return run if unfloored.collapsed else unfloored

    floor_loss = more.counts.sum() * more.model.family.narrowness(more.params.components)
    if abs(_gain(more, fewer) - gain) < _CLOSE + floor_loss:
        more, fewer = exact(more), exact(fewer)
    return _gain(more, fewer) >= gain


def _gain(more: Run, fewer: Run) -> float:
    """A narrow component gains nothing by being so."""
    penalties = more.verdict.penalty - fewer.verdict.penalty
    return max(more.result.log_likelihood - fewer.result.log_likelihood - penalties, 0.0)


def _pairs(fit: Fit, context: Context) -> Iterator[tuple[int, tuple[Candidate, Candidate]]]:
    fits = fits_by_count(fit)
    for k, more in fits.items():
        fewer = fits.get(k - 1)
        if fewer is None and k > 1:
            with suppress(InputError):
                fewer = with_one_fewer(fit.problem, more.key, context)
        if fewer and all(x.run and x.status is not Status.COLLAPSED for x in (fewer, more)):
            yield k, (fewer, more)


def _tally(
    problem: Problem, fewer: Candidate, more: Candidate, budget: Budget, n_replicates: int
) -> _Tally:
    assert fewer.run
    assert more.run
    # The more parameters a component has, the more optima there are to try.
    n_rounds = int(np.clip(more.n_parameters - fewer.n_parameters, _FEWEST_ROUNDS, _MOST_ROUNDS))
    plan = Plan(
        n_rounds * budget.pick(1, 1, 3),
        min(fewer.n_components, 3) + 2,
        # A newcomer with no spread of its own shows at once what it is worth.
        _BRIEF if n_rounds == _FEWEST_ROUNDS else _SHORT,
        _CAREFUL,
        n_returns=4,
    )
    model, k = problem.model(more.key), more.n_components
    work = problem.data.total_weight * model.row_cost(k)
    is_cheap = work <= _CHEAP_PASS and model.program(k, problem.block)
    # With so many, all the replicates could not bring p down to the level.
    enough = round(LEVEL * (n_replicates + 1))
    # The candidates' log-likelihoods are of all the rows, which their runs' need not be.
    gain = more.log_likelihood - fewer.log_likelihood
    fair_gain = max(gain - more.run.verdict.penalty + fewer.run.verdict.penalty, 0.0)
    stop = None if is_cheap else budget.pick(enough, enough, None)
    draw = problem.replicator(fewer)
    return _Tally(fewer.run.params, 2 * max(gain, 0.0), fair_gain, draw, plan, stop)
