"""A mixture with covariates on its shares, regressions in its groups, or subjects for its rows."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.covariance import Structure
from miscela.data.rows import Rows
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
    GrowthModel,
    Observations,
    RegressionModel,
)
from miscela.models.conditional.model import Conditions
from miscela.models.mixture import MixtureModel
from miscela.models.predictors import Units
from miscela.objectives.conditional.growth import Growth, GrowthFamily
from miscela.objectives.conditional.links import LINKS
from miscela.objectives.conditional.newton import RIDGE, Reach
from miscela.objectives.conditional.panel import PanelFamily
from miscela.objectives.conditional.regression import RegressionFamily
from miscela.objectives.conditional.wrapper import WrappingFamily
from miscela.objectives.mixture import MixtureEM, MixtureParams

_SAMPLED_ROWS, _FEWEST_UNITS, _UNITS_FOR_EACH_PARAMETER = 5_000, 500, 20


class ConditionalProblem(Problem):
    """Runs take the units, which are subjects or else rows, and so the criteria count those."""

    has_cheap_passes = False

    def __init__(
        self,
        table: ConditionalData,
        settings: Settings,
        rng: np.random.Generator,
        structures: dict[Structure, str | None] | None = None,
    ) -> None:
        self.table = table
        super().__init__(table.responses, settings, rng, table.design_of_units)
        self.structures = structures or self.structures

    @property
    def patterns(self) -> Rows | None:
        predictors = self.table.predictors
        return (
            None if predictors.given or predictors.subject or predictors.time else super().patterns
        )

    def can_fit(self, key: Key) -> bool:
        k, given, n_rows = key.n_components, self.table.given, len(self.table.fitted.weights)
        has_rows = super().can_fit(key) if given is None else k * (len(given.basis) + 1) <= n_rows
        return has_rows and k <= self.data.census.n_used

    def ordered(self, run: Run) -> Run:
        """Groups go by falling share."""
        params = run.model.select(run.params, np.argsort(-run.params.weights, kind="stable"))
        stats = run_em(run.model, params, self.data, Limits(max_iter=0)).result.stats
        return run.with_result(run.result._replace(params=params, stats=stats))

    def fitted_model(self, run: Run, logits: Floats | None = None) -> ConditionalModel:
        """In the columns' own units. `logits` are those of a second step, if it has been taken."""
        table, family, (own, fitted_logits) = self.table, run.model.family, run.params.components
        assert isinstance(family, PanelFamily)
        inner, weights = family.inner, run.params.weights
        if table.covariates:
            logits = fitted_logits if logits is None else logits
            logits = table.even_logits(weights) if logits is None else logits
            logits = (logits - logits[table.baseline_among(len(logits))]) @ table.covariates.basis.T
        conditions = Conditions(table.predictors, logits, table.population)
        if not (table.given and isinstance(inner, RegressionFamily)):
            counts = run.result.stats.components.counts / run.row_weight
            return CovariateModel(self.mixture_of(run.model, run.params, counts), conditions)
        found = self.data.map(lambda block: run.model.assign(run.params, True, block).memberships)
        shares = (table.panel.spread(np.asarray(found)) + 1e-300) * table.fitted.weights[:, None]
        fitted = inner.means(own, table.given.design)
        means = np.einsum("nk,nkd->kd", shares / shares.sum(0), fitted)
        coefficients = own.coefficients @ table.given.basis.T
        lines = RegressionModel(
            table.columns, inner.links, weights, coefficients, own.variances, means, conditions
        )
        if not isinstance(inner, GrowthFamily):
            return lines
        at = [*map(table.terms.index, inner.names)]
        loadings = (table.given.basis @ inner.random)[at] @ own.loadings[0]
        return GrowthModel(lines, inner.names, loadings @ loadings.swapaxes(1, 2))

    def mixture_of(
        self, model: MixtureEM, params: MixtureParams, counts: Floats | None = None
    ) -> MixtureModel:
        """Not for regressions."""
        assert isinstance(model.family, WrappingFamily)
        own = params._replace(components=params.components.own)
        return super().mixture_of(MixtureEM(model.family.inner), own, counts)

    def without_covariates(self, run: Run) -> Run:
        family: Any = run.model.family
        plain = replace(family, panel=family.panel._replace(covariates=None))
        return replace(run, model=replace(run.model, family=plain))

    def diagnose(self, run: Run) -> Iterable[str]:
        if self.table.given is None or all(each.status for each in run.degeneracies):
            yield from super().diagnose(run)
        else:
            yield (
                "A response follows exactly from its predictors. Its variance is kept above the "
                "rounding of the values, so this is not the plain maximum-likelihood fit."
            )
        if isinstance(own := run.params.components.own, Growth) and own.is_on_boundary:
            yield (
                "The random effects are on their boundary: one has no variance, or follows from "
                "the others. The estimates hold, but fewer --random-effects would fit as well."
            )

    def replicator(self, null: Candidate) -> Callable[[np.random.Generator], Replicate]:
        """Predictors, subjects and gaps stay as they are. A unit of weight w is drawn w times."""
        assert null.run
        model, rows = self.fitted_model(null.run), _repeated(self.table.fitted)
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
            _SAMPLED_ROWS * self.data.census.n_used // len(rows.weights),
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
        if table.given is None:
            panel = table.panel._replace(block=latent_block(self.forms, table.block))
            return MixtureEM(PanelFamily(self._builder.model(1, structure).family, panel, ridge))
        links = tuple(LINKS[x.name] for x in families_of(self.settings, table.columns))
        # Residuals can rightly be far finer than the typical gap between the responses.
        floor = np.minimum(rounding_variance(responses), finest_variance(responses))
        floor *= [link.has_variance for link in links]
        (design, basis), shares = table.given, structure.name.startswith("E")
        fields = links, len(basis), shares, floor, bool(floor.any()), Reach.of(design), ridge
        family = RegressionFamily(*fields, n_common=table.predictors.n_common)
        if names := structure.details.get("random_effects"):
            family = GrowthFamily(
                *fields,
                n_common=family.n_common,
                pooled=table.products.pooled,
                names=names,
                random=np.linalg.qr(np.linalg.inv(basis)[:, [*map(table.terms.index, names)]])[0],
                rows_for_a_subject=len(design) / table.panel.n_units,
            )
            panel = table.panel._replace(block=Block(table.products.rows), bounds=None)
        else:
            panel = table.panel._replace(
                block=table.block._replace(rows=family.rows(responses, design))
            )
        return MixtureEM(PanelFamily(family, panel, ridge))


def _repeated(rows: Observations) -> Observations:
    """With as many copies of each unit as its weight."""
    taken = np.arange(len(rows.weights)).repeat(rows.weights.astype(np.intp))
    copies = np.arange(len(taken)) - taken.searchsorted(taken)
    keys, numbers = np.unique(rows.units.of_rows[taken] * len(taken) + copies, return_inverse=True)
    units = Units(numbers, rows.units.names and [*map(str, keys)])
    return Observations(rows.responses[taken], rows.predictors[taken], units, np.ones(len(taken)))
