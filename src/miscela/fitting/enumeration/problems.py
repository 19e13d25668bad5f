"""Data with a kind of mixture: what the fit table and the test need of either kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from miscela import censoring
from miscela.arrays import Floats
from miscela.data.rows import Rows
from miscela.fitting.conditional import ConditionalFit, Study, fit_conditional, replicate
from miscela.fitting.conditional.fit import model_of
from miscela.fitting.conditional.study import StudyBuilder
from miscela.fitting.enumeration.trials import Trials
from miscela.fitting.mixture import MixtureFit, fit_mixture
from miscela.fitting.run import Run
from miscela.fitting.sample import Sample, weights_of
from miscela.fitting.settings import Settings
from miscela.fitting.support import MOST_TESTED_ROWS, check_combinations
from miscela.kernels.mixing import Block
from miscela.models.mixture import MixtureModel
from miscela.objectives.conditional.panel import PanelFamily
from miscela.objectives.mixture import MixtureEM, MixtureParams
from miscela.progress import Progress, silent

Fit = TypeVar("Fit", MixtureFit, ConditionalFit)
Replicator: TypeAlias = Callable[[np.random.Generator], Trials]


@dataclass(frozen=True, eq=False)
class MixtureProblem(ABC, Generic[Fit]):
    data: Rows
    """What runs take: rows, or subjects."""

    @abstractmethod
    def fit(self, settings: Settings, rng: np.random.Generator, progress: Progress = silent) -> Fit:
        """Fit one mixture, or choose among several."""

    @abstractmethod
    def mixture_of(self, model: MixtureEM, params: MixtureParams) -> MixtureModel:
        """The groups at their mean shares. Not for regressions."""

    @abstractmethod
    def replicator(self, fit: Fit, null: Run, settings: Settings) -> Replicator:
        """Draws data like this from `null`, which has the structure of `fit`."""

    @property
    @abstractmethod
    def responses(self) -> Rows | None:
        """The modelled rows, if the model says how often each occurs, whatever else is known."""

    def has_searched(self, fit: Fit, k: int) -> bool:
        """Whether `fit` gave k components of its structure all the search that they get alone."""
        return False

    def check_testable(self) -> None:
        """Refuse data that the bootstrap cannot draw again."""
        data = self.data
        if max(data.total_weight, data.census.n_used) > MOST_TESTED_ROWS:
            size = f"{max(data.total_weight, data.census.n_used):,.0f} rows, counting any weights"
            check_combinations({"lrt": "--lrt", "very many rows": size})
        if (weights_of(self._block) % 1).any():
            check_combinations({"lrt": "--lrt", "fractional weights": "fractional weights"})

    @cached_property
    def _block(self) -> Block:
        return self.data.take(np.arange(self.data.census.n_used))


class PlainProblem(MixtureProblem[MixtureFit]):
    def fit(
        self, settings: Settings, rng: np.random.Generator, progress: Progress = silent
    ) -> MixtureFit:
        return fit_mixture(self.data, settings, rng, progress)

    def mixture_of(self, model: MixtureEM, params: MixtureParams) -> MixtureModel:
        return MixtureModel(model, params, self.data.columns)

    @property
    def responses(self) -> Rows:
        return self.data

    def check_testable(self) -> None:
        super().check_testable()
        limits_of(self._block.rows, self.data)

    def replicator(self, fit: MixtureFit, null: Run, settings: Settings) -> Replicator:
        """A row of weight w is drawn w times, each with its gaps."""
        block, (weights, components, _) = self._block, null.params
        gaps = np.isnan(block.rows).repeat(weights_of(block).astype(np.intp), axis=0)
        model, limits, has_gaps = fit.floored, limits_of(block.rows, self.data), bool(gaps.any())
        has_repeats = all(family.domain.is_discrete for family in fit.model._families)
        bounds = weights.cumsum()[:-1]

        def draw(rng: np.random.Generator) -> Trials:
            rows = model.family.draw(components, bounds.searchsorted(rng.random(len(gaps))), rng)
            rows = np.ascontiguousarray(within(rows, limits), np.float64)
            rows[gaps] = np.nan
            drawn = Block(rows, has_missing=has_gaps)
            drawn = Sample.of(drawn, self.data).block if has_repeats else drawn
            return Trials.on(model, drawn, len(weights) + 1)

        return draw


@dataclass(frozen=True, eq=False)
class ConditionalProblem(MixtureProblem[ConditionalFit]):
    study: Study

    def fit(
        self, settings: Settings, rng: np.random.Generator, progress: Progress = silent
    ) -> ConditionalFit:
        return fit_conditional(self.study, settings, rng, progress)

    def mixture_of(self, model: MixtureEM, params: MixtureParams) -> MixtureModel:
        assert isinstance(model.family, PanelFamily)
        own = params._replace(components=params.components.own)
        return MixtureModel(MixtureEM(model.family.inner), own, self.study.columns)

    @property
    def responses(self) -> Rows | None:
        predictors = self.study.predictors
        return None if predictors.given or predictors.subject else self.study.responses

    def has_searched(self, fit: ConditionalFit, k: int) -> bool:
        return (k, fit.chosen.structure) in fit.searched

    def check_testable(self) -> None:
        super().check_testable()
        limits_of(self.study.fitted.responses, self.study.responses)

    def replicator(self, fit: ConditionalFit, null: Run, settings: Settings) -> Replicator:
        """The predictors and the subjects stay as they are."""
        model = model_of(null, self.study)
        limits = limits_of(self.study.fitted.responses, self.study.responses)

        def draw(rng: np.random.Generator) -> Trials:
            study = replicate(model, self.study, rng)
            rows = study.observations._replace(responses=within(study.observations[0], limits))
            study = Study(study.columns, study.predictors, rows)
            floored = StudyBuilder(study, settings, rng).model(fit.chosen.structure)
            units = Block(np.arange(study.fitted.units.size, dtype=np.float64)[:, None])
            return Trials.on(floored, units, model.n_components + 1)

        return draw


def limits_of(cells: Floats, data: Rows) -> tuple[Floats, Floats] | None:
    """(d,) lower and upper limits of what can be measured, if any cell is censored.

    Where a column's limit varies, those of the rows that stayed within theirs are unknown.
    """
    if not censoring.has_censored(cells):
        return None
    values, is_censored = censoring.at_limits(cells), censoring.is_censored(cells)
    is_above = is_censored & censoring.is_above(np.ascontiguousarray(cells))
    is_below = is_censored & ~is_above
    lows = np.max(values, 0, where=is_below, initial=-np.inf)
    highs = np.min(values, 0, where=is_above, initial=np.inf)
    slack = 1e-9 * abs(values)  # a limit keeps 11 digits
    for at in np.flatnonzero(((values + slack < lows) | (values - slack > highs)).any(0))[:1]:
        named = f"limits that vary, as those of {data.columns.describe(int(at))} do"
        check_combinations({"lrt": "--lrt", "limits that vary": named})
    return lows, highs


def within(values: Floats, limits: tuple[Floats, Floats] | None) -> Floats:
    """With those beyond the limits censored."""
    if limits is None:
        return values
    sides = (values > limits[1]).astype(int) - (values < limits[0])
    return censoring.censored(values.clip(*limits), sides)
