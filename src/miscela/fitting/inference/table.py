"""The fit table: a row of the figures that reviewers ask for, for each number of components."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.budget import Budget
from miscela.context import Context
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.fitting.candidates import Candidate, Key, choose
from miscela.fitting.inference.patterns import MOST_CATEGORIES, GoodnessOfFit, Patterns, Residual
from miscela.fitting.problem import Fit, Problem
from miscela.fitting.run import Run
from miscela.fitting.sample import Sample, weights_of
from miscela.kernels.mixing import Block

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
    maker = _RowMaker(fit.problem, fit, context.rng)
    rows = [
        maker.row(candidate)._replace(lrt=tests.get(k) if tests else None)
        for k, candidate in fits_by_count(fit).items()
    ]
    residuals = sorted(maker.residuals(fit.run), key=lambda each: -each.bvr)
    is_searched = bool(fit.searched_counts) or len(rows) == 1
    return FitTable(rows, is_searched, tests is not None, maker.classification(fit.run), residuals)


@dataclass(frozen=True, eq=False)
class _RowMaker:
    problem: Problem
    fit: Fit
    rng: np.random.Generator

    def row(self, candidate: Candidate) -> FitRow:
        k, n_parameters, run = candidate.n_components, candidate.n_parameters, candidate.run
        # Sclove (1987).
        sabic = n_parameters * math.log((candidate.total_weight + 2) / 24)
        criteria = candidate.aic, candidate.bic, sabic - 2 * candidate.log_likelihood
        shape = candidate.structure.label if candidate.structure.details else None
        known = shape or candidate.covariance_type, candidate.reported_likelihood, n_parameters
        row = FitRow(k, *known, *criteria, candidate.status)
        if run is None:
            return row
        memberships, weights = self._memberships(run), weights_of(self._block)
        spread = weights @ (memberships * np.log(np.maximum(memberships, 1e-300))).sum(1)
        most = weights.sum() * math.log(memberships.shape[1])
        assigned = np.bincount(memberships.argmax(1), weights, k)[:k] / weights.sum()
        return row._replace(
            entropy=float(1 + spread / most) if most else math.nan,
            smallest_share=float(run.params.weights.min()),
            smallest_share_modal=float(assigned.min()),
            goodness=self._goodness(run, n_parameters),
            max_bvr=max((each.bvr for each in self.residuals(run)), default=None),
        )

    def classification(self, run: Run) -> Floats:
        memberships, k = self._memberships(run), len(run.params.weights)
        assigned = (memberships.argmax(1) == np.arange(k)[:, None]) * weights_of(self._block)
        totals = assigned.sum(1, keepdims=True)
        means: Floats = assigned @ memberships[:, :k] / np.where(totals > 0, totals, np.nan)
        return means

    def residuals(self, run: Run) -> list[Residual]:
        return self._patterns.residuals(*self._classes(run)) if self._patterns else []

    def _goodness(self, run: Run, n_parameters: int) -> GoodnessOfFit | None:
        """Only where the patterns are all that the likelihood is of."""
        data, patterns = self.problem.data, self._patterns
        if not patterns or data is not self.problem.patterns or data.census.n_labelled:
            return None
        is_all = len(patterns.sizes) == len(data.columns)
        return patterns.goodness(*self._classes(run), n_parameters) if is_all else None

    def _classes(self, run: Run) -> tuple[Floats, list[Floats]]:
        model = self.problem.mixture_of(run.model, run.params)
        return np.asarray(model.weights), [table for _, table in sorted(model._tables.items())]

    def _memberships(self, run: Run) -> Floats:
        found = run.model.without_floor().assign(run.params, True, self._block)
        return np.asarray(found.memberships, np.float64)

    @cached_property
    def _block(self) -> Block:
        data = self.problem.data
        return data.sample(_affordable_rows(data), self.rng)

    @cached_property
    def _patterns(self) -> Patterns | None:
        """Of the categorical columns, if there are a few and all their rows are at hand."""
        if (data := self.problem.patterns) is None:
            return None
        kept = sorted(self.fit.model._tables)
        sizes = [len(data.columns.categories[at] or ()) for at in kept]
        is_large = data.census.n_used > _affordable_rows(data)
        if len(kept) < 2 or sum(sizes) > MOST_CATEGORIES or is_large:
            return None
        block = self._block if data is self.problem.data else data.take_all()
        sample = Sample.of(Block(block.rows[:, kept], block.weights), data)
        names = [data.columns.names[at] for at in kept]
        codes = np.ascontiguousarray(sample.block.rows)
        return Patterns(codes, sample.weights * data.row_weight, names, sizes)


def _affordable_rows(data: Rows) -> int:
    return min(_MOST_ROWS, _MOST_CELLS // len(data.columns))
