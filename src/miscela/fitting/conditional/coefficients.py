"""The coefficients of the shares and of the regressions, with their covariance."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Array, Floats
from miscela.context import Context
from miscela.errors import CollapseError
from miscela.fitting.conditional.data import ConditionalData
from miscela.fitting.conditional.information import covariance_of
from miscela.fitting.inference.bootstrap import Bootstrap
from miscela.fitting.run import Limits, Run, run_em
from miscela.objectives.conditional.newton import Curvature
from miscela.objectives.conditional.panel import PanelFamily
from miscela.objectives.mixture import MixtureParams

_EXACT = Limits(1e-8)
_MOST_REFITS = 100  # of a bootstrap, which may have made more for intervals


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
    return _labelled(parts, covariance_of(parts, run, table.units, table.design_of_units, context))


def second_step(first: Run, params: MixtureParams, table: ConditionalData) -> Run:
    """The shares' coefficients, with the groups held at `params` (Bakk and Kuha, 2018)."""
    assert table.covariates
    family: Any = first.model.family
    panel = family.panel._replace(covariates=table.covariates.design)
    components = params.components._replace(logits=table.even_logits(params.weights))
    model = replace(first.model, family=replace(family, panel=panel, holds_own=True))
    start = params._replace(components=components)
    return run_em(model, start, table.units_with_covariates, _EXACT)


def in_two_steps(
    first: Run, second: Run, resampled: Bootstrap, table: ConditionalData, context: Context
) -> Coefficients:
    """The shares' covariance is that of the second step, plus what the first's error gives them."""
    from scipy.linalg import block_diag

    shares, lines, refits = [_Shares(second, table)], coefficients_of(first, table, context), []
    units = table.units_with_covariates
    covariance = covariance_of(shares, second, units, table.design_of_units, context)
    for params in resampled.refits[:_MOST_REFITS]:
        with suppress(CollapseError):
            refits.append(_Shares(second_step(first, params, table), table).estimates)
    covariance += np.cov(refits, rowvar=False) if len(refits) > 1 else np.nan
    own = _labelled(shares, covariance)
    return Coefficients(own.each + lines.each, block_diag(covariance, lines.covariance))


def _labelled(parts: "Sequence[_Shares | _Lines]", covariance: Floats) -> Coefficients:
    pairs = (pair for x in parts for pair in zip(x.labels, x.estimates.tolist(), strict=True))
    figures = zip(pairs, np.sqrt(covariance.diagonal()).tolist(), strict=True)
    each = [Coefficient(*label, estimate, error) for (label, estimate), error in figures]
    return Coefficients(each, covariance)


class _Shares:
    """The whitened logits, of which those of group 0 stay as they are."""

    def __init__(self, run: Run, table: ConditionalData) -> None:
        assert table.covariates
        logits, predictors = run.params.components.logits, table.predictors
        groups, baseline = np.eye(len(logits)), table.baseline_among(len(logits))
        others = [group for group in range(len(logits)) if group != baseline]
        self.labels = [*product(others, [None], predictors.terms(predictors.covariates))]
        self.basis: Array = np.kron(groups[others] - groups[baseline], table.covariates.basis)
        self.directions = np.eye(logits.size)[:, logits.shape[1] :]
        self.estimates = self.basis @ logits.ravel()

    def curvature(self, family: PanelFamily, components: Any, sums: Any) -> Curvature:
        return family.curvature(components.logits, sums.logits)

    def held(self, family: Any, components: Any, nudge: Floats) -> tuple[Any, Any]:
        logits = components.logits + nudge.reshape(components.logits.shape)
        return replace(family, holds_logits=True), components._replace(logits=logits)


class _Lines:
    """The whitened coefficients, of which the groups' copies of a common one move together."""

    def __init__(self, run: Run, table: ConditionalData) -> None:
        assert table.given
        coefficients, variances, *_ = run.params.components.own
        k, d, p = coefficients.shape
        entries, first = np.arange(k * d * p).reshape(k, d, p), p - table.predictors.n_common
        entries[..., first:] = entries[0, :, first:]
        copies = np.equal.outer(entries.ravel(), np.unique(entries))
        self.labels = [*product(range(k), table.columns.names, table.terms)]
        self.basis: Array = np.kron(np.eye(k * d), table.given.basis)
        # A linear response's coefficients are measured in its residual spread.
        self.directions = copies * (np.sqrt(variances).repeat(p) @ copies / copies.sum(0))
        self.estimates = self.basis @ coefficients.ravel()

    def curvature(self, family: Any, components: Any, sums: Any) -> Curvature:
        from scipy.linalg import block_diag

        gradient, blocks = family.inner.curvature(components.own, sums.own)
        return Curvature(gradient.ravel(), block_diag(*np.concatenate(blocks)))

    def held(self, family: Any, components: Any, nudge: Floats) -> tuple[Any, Any]:
        own, inner = components.own, replace(family.inner, holds_coefficients=True)
        own = own._replace(coefficients=own.coefficients + nudge.reshape(own.coefficients.shape))
        return replace(family, inner=inner), components._replace(own=own)
