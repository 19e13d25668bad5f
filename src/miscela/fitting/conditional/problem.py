"""A mixture with covariates on its shares, regressions in its groups, or subjects for its rows."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.covariance import Structure
from miscela.data.rows import Rows
from miscela.families.base import EMFamily
from miscela.families.rounding import finest_variance, rounding_variance
from miscela.fitting.build import ModelBuilder
from miscela.fitting.candidates import Candidate, Key
from miscela.fitting.columns import families_of
from miscela.fitting.conditional.data import ConditionalData
from miscela.fitting.forms.rows import latent_block
from miscela.fitting.problem import Problem, Replicate
from miscela.fitting.run import Limits, Run, run_em
from miscela.fitting.sample import Sample
from miscela.fitting.settings import Settings
from miscela.kernels.mixing import Block
from miscela.models.conditional import (
    ConditionalModel,
    CovariateModel,
    Observations,
    RegressionModel,
)
from miscela.models.conditional.model import Conditions
from miscela.models.conditional.population import Population
from miscela.models.mixture import MixtureModel
from miscela.models.predictors import Units
from miscela.objectives.conditional.links import LINKS
from miscela.objectives.conditional.newton import RIDGE, Reach
from miscela.objectives.conditional.panel import PanelFamily
from miscela.objectives.conditional.regression import RegressionFamily
from miscela.objectives.mixture import MixtureEM, MixtureParams

_SAMPLED_ROWS, _FEWEST_UNITS, _UNITS_FOR_EACH_PARAMETER = 5_000, 500, 20


class ConditionalProblem(Problem):
    """Runs take the units, which are subjects or else rows, and so the criteria count those."""

    has_cheap_passes = False

    def __init__(
        self, table: ConditionalData, settings: Settings, rng: np.random.Generator
    ) -> None:
        self.table = table
        super().__init__(table.responses, settings, rng)

    @property
    def patterns(self) -> Rows | None:
        predictors = self.table.predictors
        return None if predictors.given or predictors.subject else self.responses

    def can_fit(self, key: Key) -> bool:
        k, given, n_rows = key.n_components, self.table.given, len(self.table.fitted.weights)
        has_rows = super().can_fit(key) if given is None else k * (len(given.basis) + 1) <= n_rows
        return has_rows and k <= self.data.census.n_used

    def ordered(self, run: Run) -> Run:
        """Groups go by falling share."""
        params = run.model.select(run.params, np.argsort(-run.params.weights, kind="stable"))
        stats = run_em(run.model, params, self.data, Limits(max_iter=0)).result.stats
        return run.with_result(run.result._replace(params=params, stats=stats))

    def fitted_model(self, run: Run) -> ConditionalModel:
        """In the columns' own units, with group 0 as the baseline of the shares."""
        table, family, (own, logits) = self.table, run.model.family, run.params.components
        assert isinstance(family, PanelFamily)
        if table.covariates:
            logits = (logits - logits[0]) @ table.covariates.basis.T
        conditions = Conditions(
            table.predictors, logits, Population.of(table.fitted, table.predictors)
        )
        inner, weights = family.inner, run.params.weights
        if not (table.given and isinstance(inner, RegressionFamily)):
            counts = run.result.stats.components.counts / run.row_weight
            return CovariateModel(self.mixture_of(run.model, run.params, counts), conditions)
        found = self.data.map(lambda block: run.model.assign(run.params, True, block).memberships)
        shares = (family.panel.spread(np.asarray(found)) + 1e-300) * table.fitted.weights[:, None]
        fitted = inner.means(own, table.given.design)
        means = np.einsum("nk,nkd->kd", shares / shares.sum(0), fitted)
        coefficients = own.coefficients @ table.given.basis.T
        return RegressionModel(
            table.columns, inner.links, weights, coefficients, own.variances, means, conditions
        )

    def mixture_of(
        self, model: MixtureEM, params: MixtureParams, counts: Floats | None = None
    ) -> MixtureModel:
        """Not for regressions."""
        assert isinstance(model.family, PanelFamily)
        own = params._replace(components=params.components.own)
        return super().mixture_of(MixtureEM(model.family.inner), own, counts)

    def diagnose(self, run: Run) -> Iterable[str]:
        if self.table.given is None or all(each.status for each in run.degeneracies):
            return super().diagnose(run)
        return [
            "A response follows exactly from its predictors. Its variance is kept above the "
            "rounding of the values, so this is not the plain maximum-likelihood fit."
        ]

    def replicator(self, null: Candidate) -> Callable[[np.random.Generator], Replicate]:
        """Predictors, subjects and gaps stay as they are. A unit of weight w is drawn w times."""
        assert null.run
        model, rows = self.fitted_model(null.run), self.table.fitted
        weights = rows.units.constant(rows.weights, "the weight")
        rows = _repeated(rows, weights.astype(np.intp)) if (weights != 1).any() else rows
        units = Block(np.arange(rows.units.size, dtype=np.float64)[:, None])
        sample = Sample(units, self.data.columns, 1.0, is_whole=True)
        recorded = self.recorder(
            lambda rng: np.vstack([model._simulate(rows, rng)[0] for _ in range(10)])
        )

        def draw(rng: np.random.Generator) -> Replicate:
            drawn = recorded(model._simulate(rows, rng)[0])
            drawn[np.isnan(rows.responses)] = np.nan
            table = replace(self.table, observations=rows._replace(responses=drawn))
            return Replicate(self._on(table, null.structure), sample)

        return draw

    def _prepare(self, rng: np.random.Generator) -> None:
        self.data, responses, rows = self.table.units, self.responses, self.table.fitted
        self._builder = ModelBuilder(
            self.settings, responses, Sample.draw(responses, _SAMPLED_ROWS, rng)
        )
        largest = Key(self.counts[-1], next(iter(self.structures)))
        self.sample_size = max(
            _SAMPLED_ROWS * rows.units.size // len(rows.weights),
            _UNITS_FOR_EACH_PARAMETER * self.count_parameters(largest),
            _FEWEST_UNITS,
        )
        self.sample = Sample.draw(self.data, self.sample_size, rng)

    def _build(self, key: Key) -> MixtureEM:
        is_first = key.n_components == 1
        return (
            self._on(self.table, key.structure) if is_first else self.model(Key(1, key.structure))
        )

    def _on(self, table: ConditionalData, structure: Structure) -> MixtureEM:
        """The model of some data, for any number of components."""
        ridge, responses = RIDGE * table.units.row_weight, table.fitted.responses
        family: EMFamily[Any]
        if table.given is None:
            family = self._builder.model(1, structure).family
            panel = table.panel._replace(block=latent_block(self.forms, table.panel.block))
        else:
            links = tuple(LINKS[x.name] for x in families_of(self.settings, table.columns))
            # Residuals can rightly be far finer than the typical gap between the responses.
            floor = np.minimum(rounding_variance(responses), finest_variance(responses))
            floor *= [link.has_variance for link in links]
            design, shares = table.given.design, structure.name.startswith("E")
            family = RegressionFamily(
                links, design.shape[1], shares, floor, bool(floor.any()), Reach.of(design), ridge
            )
            block = table.panel.block._replace(rows=family.rows(responses, design))
            panel = table.panel._replace(block=block)
        return MixtureEM(PanelFamily(family, panel, ridge))


def _repeated(rows: Observations, copies: Integers) -> Observations:
    """Each unit so many times, from rows that are in the order of their units."""
    sources = np.repeat(np.arange(len(copies)), copies)
    bounds = np.searchsorted(rows.units.of_rows, np.arange(len(copies) + 1))
    sizes = np.diff(bounds)[sources]
    taken = np.arange(sizes.sum()) + np.repeat(bounds[sources] - (np.cumsum(sizes) - sizes), sizes)
    names = rows.units.names and [str(number) for number in range(len(sources))]
    units = Units(np.repeat(np.arange(len(sources)), sizes), names)
    return Observations(rows.responses[taken], rows.predictors[taken], units, np.ones(len(taken)))
