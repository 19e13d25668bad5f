"""The coefficients of the shares and of the regressions, with their covariance."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.context import Context
from miscela.errors import CollapseError
from miscela.fitting.conditional.data import ConditionalData
from miscela.fitting.conditional.information import ProfileLikelihood, block_diagonal
from miscela.fitting.inference.bootstrap import Bootstrap
from miscela.fitting.run import Limits, Run, run_em
from miscela.objectives.conditional.newton import Curvature
from miscela.objectives.conditional.panel import PanelComponents
from miscela.objectives.mixture import MixtureParams

_Label = tuple[int, str | None, str]
_EXACT = Limits(1e-8)


class Coefficient(NamedTuple):
    group: int
    response: str | None
    """None for the log odds of the group against the baseline."""
    term: str
    estimate: float
    standard_error: float
    """Infinite if the data does not bound the estimate, and NaN if it was not worked out."""


class Coefficients(NamedTuple):
    """Those of the shares, and then those of the regressions."""

    each: list[Coefficient]
    covariance: Floats


NO_COEFFICIENTS = Coefficients([], np.empty((0, 0)))


def coefficients_of(run: Run, table: ConditionalData, context: Context) -> Coefficients:
    """Those that the run has fitted."""
    parts: list[_Shares | _Lines] = []
    if run.params.components.logits is not None:
        parts.append(_Shares(run, table))
    if table.given:
        parts.append(_Lines(run, table))
    if not parts:
        return NO_COEFFICIENTS
    profile = ProfileLikelihood(run, table.units, parts, table.design_of_units)
    return _labelled(parts, profile.covariance(context))


def second_step(first: Run, params: MixtureParams, table: ConditionalData) -> Run:
    """The shares' coefficients, with the groups held at `params` (Bakk and Kuha, 2018)."""
    assert table.covariates
    family: Any = first.model.family
    panel, logits = (
        family.panel._replace(covariates=table.covariates.design),
        table.even_logits(params.weights),
    )
    start = params._replace(components=PanelComponents(params.components.own, logits))
    model = replace(first.model, family=replace(family, panel=panel, holds_own=True))
    return run_em(model, start, table.units_with_covariates, _EXACT)


def in_two_steps(
    first: Run, second: Run, resampled: Bootstrap, table: ConditionalData, context: Context
) -> Coefficients:
    """The shares' covariance is that of the second step, plus what the first's error gives them."""
    shares, lines = _Shares(second, table), coefficients_of(first, table, context)
    profile = ProfileLikelihood(
        second, table.units_with_covariates, [shares], table.design_of_units
    )
    covariance, refits = profile.covariance(context), []
    for params in resampled.refits:
        with suppress(CollapseError):
            refits.append(_Shares(second_step(first, params, table), table).estimates())
    covariance += np.cov(refits, rowvar=False) if len(refits) > 1 else np.nan
    own = _labelled([shares], covariance)
    return Coefficients(own.each + lines.each, block_diagonal([covariance, lines.covariance]))


def _labelled(parts: "list[_Shares | _Lines]", covariance: Floats) -> Coefficients:
    labels = [label for each in parts for label in each.labels()]
    estimates = np.concatenate([each.estimates() for each in parts]).tolist()
    figures = zip(labels, estimates, np.sqrt(covariance.diagonal()).tolist(), strict=True)
    return Coefficients([Coefficient(*label, *own) for label, *own in figures], covariance)


@dataclass(frozen=True)
class _Shares:
    """The vector holds the whitened logits, less those of group 0."""

    run: Run
    table: ConditionalData

    def labels(self) -> Iterator[_Label]:
        predictors, groups = self.table.predictors, range(len(self.run.counts))
        terms = predictors.terms(predictors.covariates)
        return ((x, None, term) for x in groups if x != self.table.baseline for term in terms)

    def estimates(self) -> Floats:
        logits = self.run.params.components.logits
        return np.asarray(self.basis @ (logits[1:] - logits[0]).ravel())

    @property
    def basis(self) -> Floats:
        assert self.table.covariates
        groups, baseline = np.eye(len(self.run.counts))[:, 1:], self.table.baseline
        contrasts = np.delete(groups - groups[baseline], baseline, 0)
        return np.asarray(np.kron(contrasts, self.table.covariates.basis), float)

    @property
    def units(self) -> Floats:
        return np.ones(self.run.params.components.logits[1:].size)

    def curvature(self, run: Run) -> Curvature:
        family: Any = run.model.family
        logits = run.params.components.logits
        gradient, information = family.curvature(logits, run.result.stats.components.logits)
        q = logits.shape[1]
        return Curvature(gradient[q:], information[q:, q:])

    def nudged(self, components: Any, nudge: Floats) -> Any:
        logits = components.logits
        return components._replace(
            logits=logits + np.append(0 * logits[0], nudge).reshape(logits.shape)
        )

    def held(self, family: Any) -> Any:
        return replace(family, holds_logits=True)


@dataclass(frozen=True)
class _Lines:
    """The vector holds the whitened coefficients, and a common one only once."""

    run: Run
    table: ConditionalData

    def labels(self) -> Iterator[_Label]:
        predictors, groups = self.table.predictors, range(len(self.run.counts))
        names, terms = self.table.columns.names, predictors.terms(predictors.given)
        return ((group, name, term) for group in groups for name in names for term in terms)

    def estimates(self) -> Floats:
        return self._in_own_units(self.run.params.components.own.coefficients.reshape(-1, 1))[:, 0]

    @property
    def basis(self) -> Floats:
        return self._in_own_units(self._copies)

    @property
    def units(self) -> Floats:
        """A linear response's residual spread, and otherwise 1."""
        own = self.run.params.components.own
        spreads = np.sqrt(own.variances).repeat(own.coefficients.shape[2])
        return np.asarray(spreads @ self._copies / self._copies.sum(0))

    def curvature(self, run: Run) -> Curvature:
        family: Any = run.model.family
        gradient, blocks = family.inner.curvature(
            run.params.components.own, run.result.stats.components.own
        )
        information, copies = block_diagonal(blocks.reshape(-1, *blocks.shape[2:])), self._copies
        return Curvature(gradient.ravel() @ copies, copies.T @ information @ copies)

    def nudged(self, components: Any, nudge: Floats) -> Any:
        own = components.own
        coefficients = own.coefficients + (self._copies @ nudge).reshape(own.coefficients.shape)
        return components._replace(own=own._replace(coefficients=coefficients))

    def held(self, family: Any) -> Any:
        return replace(family, inner=replace(family.inner, holds_coefficients=True))

    @cached_property
    def _copies(self) -> Floats:
        """(k d p, entries) which entry each coefficient is."""
        coefficients = self.run.params.components.own.coefficients
        entries = np.arange(coefficients.size).reshape(coefficients.shape)
        first = coefficients.shape[2] - self.table.predictors.n_common
        entries[..., first:] = entries[0, :, first:]
        return np.asarray(np.equal.outer(entries.ravel(), np.unique(entries)), float)

    def _in_own_units(self, columns: Floats) -> Floats:
        assert self.table.given
        basis = self.table.given.basis
        return (basis @ columns.reshape(-1, len(basis), columns.shape[1])).reshape(columns.shape)
