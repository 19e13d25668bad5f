"""How much a fitted mixture would vary from one sample to the next.

Each refit gives the rows new multinomial weights, starts from the fit itself, and runs until it
converges. Large data is stood in for by a sample that is weighted up to its full size, so the cost
does not grow with the rows (Kleiner, Talwalkar, Sarkar and Jordan, 2014).

A row with a sampling weight is drawn as often as any other, and keeps that weight. With a
survey's design, whole sampling units are drawn.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.context import Context
from miscela.data.blocks import weights_of
from miscela.data.memory import MemoryRows
from miscela.errors import CollapseError
from miscela.fitting.finish import finish
from miscela.fitting.problem import Problem
from miscela.fitting.run import Run
from miscela.fitting.sample import Sample
from miscela.objectives.mixture import MixtureParams

_FEWEST_ROWS = 20_000
_ROWS_FOR_EACH_PARAMETER = 20
_REFITS = 200, 1_000  # a standard error is then good to 5%, or to 2%
_ROUGH_REFITS = 50, 100
_WORK = 5e7  # refits × rows × parameters


class Bootstrap(NamedTuple):
    centre: MixtureParams
    """What the refits scatter about: the fit itself, or for large data the fit to a sample."""
    refits: list[MixtureParams]
    """Their groups are in the order of the fit's."""
    n_failed: int
    confusions: Floats
    """(1 + refits, k, k) under the centre and then under each refit, the memberships of the rows
    that the fit assigns to each group."""


def bootstrap(fit: Run, problem: Problem, context: Context, is_rough: bool) -> Bootstrap:
    """A rough one has only enough refits for a part of a standard error."""
    rng, budget, data, design = context.rng, context.budget, problem.data, problem.design
    n_parameters = fit.model.count_parameters(k := len(fit.counts))
    settings = replace(problem.settings, checkpoint=None)
    most = max(_FEWEST_ROWS, _ROWS_FOR_EACH_PARAMETER * n_parameters)
    drawn = data.take_all() if design else data.sample(most, rng)
    if design or data.has_sampling_weights:
        block, size = drawn._replace(rows=drawn.rows.astype(np.float64)), data.census.n_used
        worth = weights_of(block) / weights_of(block).mean()
        chances = np.full(len(worth), 1 / len(worth))
    else:
        block, size = Sample.of(drawn, data).block, round(data.total_weight / data.row_weight)
        worth, chances = np.ones(len(block.rows)), weights_of(block) / weights_of(block).sum()

    def refit(copies: Floats | Integers, start: Run) -> Run:
        # A fit that needed the variance floor keeps it and others do without, so all are alike.
        rows = MemoryRows(block.rows, copies * worth, block.labels, data.columns)
        return finish(fit.model, start.params, rows, settings, collapsed=fit.is_floored)

    def memberships_in(run: Run) -> Floats:
        found = problem.without_covariates(run).model.assign(run.params, True, block)
        return np.asarray(found.memberships)[:, :k]

    centre = fit if len(drawn.rows) == data.census.n_used else refit(size * chances, fit)
    masses, confusions = (chances * worth)[:, None], []
    reference = memberships_in(fit) * masses
    assigned = np.eye(k)[reference.argmax(1)] * masses

    def matched(run: Run) -> MixtureParams:
        order = match_groups(reference, memberships := memberships_in(run))
        confusions.append(assigned.T @ memberships[:, order])
        return fit.model.select(run.params, order)

    affordable = budget.pick(0, _WORK / (len(worth) * n_parameters), _REFITS[1])
    n_refits = int(np.clip(affordable, *(_ROUGH_REFITS if is_rough else _REFITS)))
    middle, refits, n_tried = matched(centre), [], 0
    while n_tried < n_refits and budget.allows("more refits for the intervals"):
        context.progress("Resampling", n_tried, n_refits)
        n_tried += 1
        with suppress(CollapseError):
            run = refit(design.resample(rng) if design else rng.multinomial(size, chances), centre)
            if run.result.converged:
                refits.append(matched(run))
    return Bootstrap(middle, refits, n_tried - len(refits), np.array(confusions))


def match_groups(reference: Floats, memberships: Floats) -> Integers:
    """For each reference group, its counterpart: the pairing under which most rows agree."""
    shared = reference.T @ memberships
    order: Integers = shared.argmax(1)
    if len(set(order.tolist())) < len(order):
        from scipy.optimize import linear_sum_assignment  # slow to load, and seldom needed

        order = linear_sum_assignment(shared, maximize=True)[1]
    return order
