"""The parametric bootstrap likelihood-ratio test of k components against k - 1 (McLachlan, 1987).

Data like the real is drawn from the fit with k - 1, and both models are fitted to it again. The
p-value is the share of such replicates, with the real data as one, in which k gains as much.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from miscela.budget import Budget
from miscela.data.threads import in_order
from miscela.diagnostics import Status
from miscela.fitting.enumeration.contest import Contest
from miscela.fitting.enumeration.problems import Fit, MixtureProblem, Replicator
from miscela.fitting.run import Run
from miscela.fitting.selection.candidates import Candidate
from miscela.fitting.settings import Settings
from miscela.progress import Progress

LEVEL = 0.05

_REPLICATES = 199, 999, 999  # at each effort
_BATCH = 25  # replicates that share a generator and a thread
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 24
_CHEAP_PASS = 50_000  # multiplications
_TESTING = 0.9  # of a time limit


class LikelihoodRatio(NamedTuple):
    statistic: float
    """Twice the gain in log-likelihood."""
    p_value: float | None
    """None if there were too few replicates to reject anything."""
    n_replicates: int


@dataclass(eq=False)
class _Tally:
    """One test, and the outcomes of its replicates so far."""

    null: Run
    gain: float
    draw: Replicator
    n_rounds: int
    enough: int | None
    """Replicates that reach the gain, after which it ends (Besag and Clifford, 1991)."""
    outcomes: list[bool] = field(default_factory=list)
    n_reached: int = 0

    @property
    def is_settled(self) -> bool:
        return self.n_reached == self.enough

    def add(self, outcome: bool | None) -> None:
        if outcome is not None and not self.is_settled:
            self.outcomes.append(outcome)
            self.n_reached += outcome

    @property
    def p_value(self) -> float | None:
        if self.is_settled:
            return self.n_reached / len(self.outcomes)
        n = len(self.outcomes) + 1
        return (self.n_reached + 1) / n if n * LEVEL >= 1 else None


def likelihood_ratios(
    problem: MixtureProblem[Fit],
    fit: Fit,
    pairs: Mapping[int, tuple[Candidate, Candidate]],
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
) -> dict[int, LikelihoodRatio]:
    """For each k, from the fits with k - 1 and with k. A collapsed fit has no test.

    The tests take turns, so that a time limit leaves each as many replicates.
    """
    budget, seed = settings.budget, int(rng.integers(2**63))
    n_replicates = budget.pick(*_REPLICATES)
    tallies = {
        k: _tally(problem, fit, *pair, settings, n_replicates, seed)
        for k, pair in pairs.items()
        if all(each.run and each.status is not Status.COLLAPSED for each in pair)
    }
    batches = list(product(range(0, n_replicates, _BATCH), tallies))

    def outcomes(batch: tuple[int, int]) -> tuple[int, list[bool | None]]:
        (first, k), own = batch, np.random.default_rng([seed, *batch])
        return k, list(_replicates(tallies[k], min(_BATCH, n_replicates - first), own, budget))

    wanted = (batch for batch in batches if not tallies[batch[1]].is_settled)
    for k, found in in_order(outcomes, wanted, problem.data.threads):
        for outcome in found:
            tallies[k].add(outcome)
        done = (n_replicates if x.is_settled else len(x.outcomes) for x in tallies.values())
        progress("Testing", sum(done), n_replicates * len(tallies))
    return {
        k: LikelihoodRatio(
            2 * max(pairs[k][1].log_likelihood - pairs[k][0].log_likelihood, 0.0),
            tally.p_value,
            len(tally.outcomes),
        )
        for k, tally in tallies.items()
    }


def _tally(
    problem: MixtureProblem[Fit],
    fit: Fit,
    fewer: Candidate,
    more: Candidate,
    settings: Settings,
    n_replicates: int,
    seed: int,
) -> _Tally:
    assert fewer.run
    budget, draw = settings.budget, problem.replicator(fit, fewer.run, settings)
    # The more parameters a component has, the more optima there are to try.
    n_rounds = np.clip(more.n_parameters - fewer.n_parameters, _FEWEST_ROUNDS, _MOST_ROUNDS)
    example, k = draw(np.random.default_rng(seed)), more.n_components
    work = len(example.block.rows) * example.model.row_cost(k)
    is_cheap = example.is_compiled and work <= _CHEAP_PASS
    # With so many, all the replicates could not bring p down to the level.
    enough = round(LEVEL * (n_replicates + 1))
    return _Tally(
        fewer.run,
        max(_worth(more) - _worth(fewer), 0.0),
        draw,
        int(n_rounds * budget.pick(1, 1, 3)),
        None if is_cheap else budget.pick(enough, enough, None),
    )


def _worth(candidate: Candidate) -> float:
    """As a replicate's fits are judged: a narrow component gains nothing by being so."""
    assert candidate.run
    return candidate.log_likelihood - (candidate.run.objective - candidate.run.penalised_objective)


def _replicates(
    tally: _Tally, count: int, rng: np.random.Generator, budget: Budget
) -> Iterator[bool | None]:
    for _ in range(count):
        if tally.is_settled or not budget.allows("more replicates of the test", _TESTING):
            return
        yield Contest(tally.draw(rng), tally.gain, rng).is_reached(
            tally.null.params, tally.n_rounds
        )
