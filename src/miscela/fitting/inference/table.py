"""The fit table: a row of the figures that reviewers ask for, for each number of components."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.budget import Budget
from miscela.context import Context
from miscela.data.blocks import weights_of
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.fitting.candidates import Candidate, Key, choose
from miscela.fitting.inference.patterns import MOST_CATEGORIES, GoodnessOfFit, Patterns, Residual
from miscela.fitting.problem import Fit, Problem
from miscela.fitting.run import Run
from miscela.fitting.sample import Sample
from miscela.kernels.mixing import Block
from miscela.models.predictors import sums_by

# Multiplications in one pass of every fit. The first is a second or two, the other some minutes.
_UNASKED_WORK, _ASKED_WORK = 1e7, 2e8
_MOST_ROWS, _MOST_CELLS = 100_000, 2_000_000  # from which memberships and patterns are counted


class LikelihoodRatio(NamedTuple):
    statistic: float
    """Twice the gain in log-likelihood."""
    p_value: float | None
    """None if there were too few replicates to reject anything."""
    n_replicates: int


class FitRow(NamedTuple):
    """What cannot be had is NaN or None."""

    n_components: int
    covariance_type: str | None
    log_likelihood: float
    n_parameters: int
    aic: float
    bic: float
    sabic: float
    status: Status
    entropy: float = math.nan
    smallest_share: float = math.nan
    smallest_share_modal: float = math.nan
    goodness: GoodnessOfFit | None = None
    max_bvr: float | None = None
    lrt: LikelihoodRatio | None = None


class FitTable(NamedTuple):
    rows: list[FitRow]
    is_searched: bool
    """Whether each row had a search of its own, and so has the chosen structure."""
    is_tested: bool
    classification: Floats
    """(k, k) the mean memberships of the rows assigned to each of the chosen model's groups."""
    residuals: list[Residual]
    """The chosen model's, the largest first."""


def is_worth_searching(problem: Problem, budget: Budget) -> bool:
    """Whether every row of the table is to get the full search, though no test calls for it.

    The numbers must have been named or be all that is chosen, and the searches affordable.
    """
    structure, has_one_shape = [*problem.structures][-1], len(problem.structures) == 1
    structure = next(iter(problem.structures)) if structure.n_factors else structure
    row_costs = (problem.model(Key(k, structure)).row_cost(k) for k in problem.counts)
    allowed = _UNASKED_WORK * has_one_shape if problem.settings.open_ended else _ASKED_WORK
    work = problem.data.census.n_used * sum(row_costs) if len(problem.counts) > 1 else math.nan
    return work <= budget.pick(0, allowed, math.inf)


def fits_by_count(fit: Fit) -> dict[int, Candidate]:
    """Those that were searched for the table, or else the selection's best of any structure."""
    structure, criterion = fit.chosen.structure, fit.problem.settings.criterion
    rivals = [x for x in fit.candidates if x.structure == structure or not fit.searched_counts]
    counts = fit.searched_counts or sorted({x.n_components for x in rivals})
    fits = {k: choose([x for x in rivals if x.n_components == k], criterion) for k in counts}
    return fits | {fit.chosen.n_components: fit.chosen}


def tabulate(fit: Fit, tests: Mapping[int, LikelihoodRatio] | None, context: Context) -> FitTable:
    problem, patterns = fit.problem, _patterns_of(fit)
    block = problem.data.sample(_affordable_rows(problem.data), context.rng)
    rows = [
        _row(candidate, problem, block, patterns)._replace(lrt=tests.get(k) if tests else None)
        for k, candidate in fits_by_count(fit).items()
    ]
    k, sums = fit.chosen.n_components, _assigned(fit.run, block)[0]
    classification = sums[:k, :k] / np.where(sums.any(1), sums.sum(1), np.nan)[:k, None]
    residuals = sorted(patterns.residuals(fit.model) if patterns else [], key=lambda x: -x.bvr)
    is_searched = bool(fit.searched_counts) or len(rows) == 1
    return FitTable(rows, is_searched, tests is not None, classification, residuals)


def _row(candidate: Candidate, problem: Problem, block: Block, patterns: Patterns | None) -> FitRow:
    (k, structure), n_parameters, run = candidate.key, candidate.n_parameters, candidate.run
    # Sclove (1987).
    sabic = n_parameters * math.log((candidate.total_weight + 2) / 24)
    criteria = candidate.aic, candidate.bic, sabic - 2 * candidate.log_likelihood
    shape = structure.label if structure.details else candidate.covariance_type
    row = FitRow(k, shape, candidate.reported_likelihood, n_parameters, *criteria, candidate.status)
    if run is None:
        return row
    if patterns:
        model, data = problem.mixture_of(run.model, run.params), problem.data
        # G² needs the patterns to be all that the likelihood is of.
        is_all = data is problem.patterns and len(patterns.sizes) == len(data.columns)
        if is_all and not data.census.n_labelled:
            row = row._replace(goodness=patterns.goodness(model, n_parameters))
        row = row._replace(max_bvr=max((x.bvr for x in patterns.residuals(model)), default=None))
    sums, entropy = _assigned(run, block)
    return row._replace(
        entropy=entropy,
        smallest_share=float(run.params.weights.min()),
        smallest_share_modal=float(sums[:k].sum(1).min() / sums.sum()),
    )


def _assigned(run: Run, block: Block) -> tuple[Floats, float]:
    """The summed memberships of the rows that each group is given, and their relative entropy."""
    found = run.model.without_floor().assign(run.params, True, block)
    memberships = np.asarray(found.memberships, np.float64)
    shares, size = weights_of(block)[:, None] * memberships, memberships.shape[1]
    spread = np.vdot(shares, np.log(np.maximum(memberships, 1e-300))) / shares.sum()
    entropy = float(1 + spread / math.log(size)) if size > 1 else math.nan
    return sums_by(memberships.argmax(1), shares, size), entropy


def _patterns_of(fit: Fit) -> Patterns | None:
    """Of the categorical columns, if there are a few and all their rows are at hand."""
    if (data := fit.problem.patterns) is None or data.census.n_used > _affordable_rows(data):
        return None
    kept = sorted(fit.model._tables)
    sizes = [len(data.columns.categories[at] or ()) for at in kept]
    if len(kept) < 2 or sum(sizes) > MOST_CATEGORIES:
        return None
    rows, weights, *_ = data.take_all()
    sample = Sample.of(Block(rows[:, kept], weights), data)
    codes = np.ascontiguousarray(sample.block.rows)
    return Patterns(codes, sample.weights * data.row_weight, data.columns.select(kept).names, sizes)


def _affordable_rows(data: Rows) -> int:
    return min(_MOST_ROWS, _MOST_CELLS // len(data.columns))
