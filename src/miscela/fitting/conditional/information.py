"""Standard errors of the coefficients, from the observed information of the whole model.

The coefficients' block of the inverse information is the inverse curvature of their profile
likelihood. So they are nudged, EM fits all else again, and their score is differenced. That needs
no derivative from a family, respects any constraint on its parameters, and leaves a probability
that is on the boundary there. The same nudges give each unit's score, and from those the sandwich
that sampling weights call for (Binder, 1983).
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.context import Context
from miscela.em import Stop
from miscela.errors import CollapseError
from miscela.fitting.conditional.data import ConditionalData
from miscela.fitting.run import Limits, Run, run_em
from miscela.fitting.sample import weights_of
from miscela.kernels.mixing import Block
from miscela.objectives.conditional.newton import Curvature
from miscela.objectives.conditional.panel import PanelComponents, PanelFamily
from miscela.objectives.mixture import MixtureEM, MixtureParams

MOST_WITH_ERRORS = 300
"""Coefficients. Each takes two runs of EM, whose own cost grows with their number."""
_NUDGE = 0.03  # of a standard error that known groups would give
_EXACT = Limits(1e-11, 1_000)
_QUICK = 100_000  # rows × coefficients, which take too little time for a limit to save
_SEPARATED = 0.02  # information with known groups: a standard error of 7 in log odds
# Of that information, left when the groups are unknown. Less is within the differences' own error.
_UNIDENTIFIED = _NUDGE**2


class Coefficient(NamedTuple):
    group: int
    response: str | None
    """None for the log odds of the group against group 0."""
    term: str
    estimate: float
    standard_error: float
    """Infinite if the data does not bound the estimate, and NaN if it was not worked out."""


def coefficients_of(run: Run, table: ConditionalData, context: Context) -> list[Coefficient]:
    """Those of the shares, and then those of the regressions."""
    profile = _ProfileLikelihood(run, table)
    if not (labels := profile.labels()):
        return []
    bases, errors = profile.bases(), np.full(len(labels), np.nan)
    try:
        if len(labels) <= MOST_WITH_ERRORS:
            errors = _standard_errors(profile, _block_diagonal(bases), context)
    except CollapseError:
        errors[:] = np.inf
    pieces = np.split(profile.vector(), np.cumsum([len(basis) for basis in bases[:-1]], dtype=int))
    estimates = np.concatenate([*map(np.matmul, bases, pieces)])
    figures = zip(labels, estimates.tolist(), errors.tolist(), strict=True)
    return [Coefficient(*label, estimate, error) for label, estimate, error in figures]


def _standard_errors(profile: "_ProfileLikelihood", basis: Floats, context: Context) -> Floats:
    """Directions with next to no information are held, and what they sway gets no error."""
    run, units, budget = profile.run, profile.units(), context.budget
    if run.result.stop is Stop.ABANDONED and not budget.allows("standard errors"):
        return np.full(len(basis), np.nan)  # they hold only at the optimum
    complete = profile.curvature(run).information * np.outer(units, units)
    amounts, axes = np.linalg.eigh(complete)
    axes = units[:, None] * axes / np.sqrt(np.maximum(amounts, 1e-300))
    is_free = amounts > _SEPARATED * run.row_weight
    free, changes, pulls = axes[:, is_free], [], []
    is_costly = len(profile.table.fitted.weights) * len(basis) > _QUICK
    for done, axis in enumerate(free.T):
        if is_costly and not budget.allows("standard errors"):
            return np.full(len(basis), np.nan)
        context.progress("Finding standard errors", done, free.shape[1])
        # A flat direction is also a curved one, so its nudge is shorter.
        size = min(_NUDGE * run.row_weight**0.5, _NUDGE / np.linalg.norm(axis / units))
        before, after = profile.at(-size * axis), profile.at(size * axis)
        change = profile.curvature(before).gradient - profile.curvature(after).gradient
        changes.append(change / (2 * size))
        if profile.table.units.has_sampling_weights:
            pulls.append((profile.terms(after) - profile.terms(before)) / (2 * size))
    observed = np.reshape(changes, (-1, len(basis))) @ free
    kept, turns = np.linalg.eigh((observed + observed.T) / 2)
    # Information is symmetric and never negative, so what is not shows how far off it may be.
    error = max(float(np.linalg.norm(observed - observed.T)), -kept.min(initial=0))
    loadings, is_kept = basis @ free @ turns, kept > max(_UNIDENTIFIED, error)
    terms = loadings**2 / np.maximum(kept, _UNIDENTIFIED / 100)
    bounded = terms[:, is_kept].sum(1)
    unbounded = terms[:, ~is_kept].sum(1) + ((basis @ axes[:, ~is_free]) ** 2).sum(1)
    variances = (bounded + unbounded) * run.row_weight
    if pulls:
        bread = loadings[:, is_kept] / kept[is_kept] @ turns[:, is_kept].T
        variances = ((bread @ pulls) ** 2).sum(1) + unbounded * run.row_weight
    return np.where(unbounded > bounded, np.inf, np.sqrt(variances))


@dataclass(frozen=True)
class _ProfileLikelihood:
    """The likelihood along one vector: the logits less group 0's, and then the regressions."""

    run: Run
    table: ConditionalData

    def labels(self) -> list[tuple[int, str | None, str]]:
        predictors, groups = self.table.predictors, range(len(self.run.counts))
        labels: list[tuple[int, str | None, str]] = []
        if terms := predictors.covariates and predictors.terms(predictors.covariates):
            labels += [(group, None, term) for group in groups[1:] for term in terms]
        if terms := predictors.given and predictors.terms(predictors.given):
            names = self.table.columns.names
            labels += [(group, name, term) for group in groups for name in names for term in terms]
        return labels

    def vector(self) -> Floats:
        own, logits = self.run.params.components
        parts = [] if logits is None else [logits[1:] - logits[0]]
        return np.concatenate(parts + ([own.coefficients] if self.table.given else []), axis=None)

    def bases(self) -> list[Floats]:
        """From the vector's pieces to the coefficients in the columns' own units."""
        table, k = self.table, len(self.run.counts)
        blocks = [table.covariates.basis] * (k - 1) if table.covariates else []
        blocks += [table.given.basis] * (k * len(table.columns)) if table.given else []
        return blocks

    def units(self) -> Floats:
        """Of each entry: a linear response's residual spread, and otherwise 1."""
        units = np.ones(len(self.vector()))
        if self.table.given:
            own = self.run.params.components.own
            spreads = np.sqrt(own.variances).repeat(own.coefficients.shape[2])
            units[-len(spreads) :] = spreads
        return units

    def at(self, nudge: Floats) -> Run:
        """With all the other parameters at their best."""
        return run_em(self._holding(), self._nudged(nudge), self.table.units, _EXACT)

    def terms(self, run: Run) -> Floats:
        """Each unit's part of the log-likelihood."""

        def of(block: Block) -> Floats:
            found = run.model.assign(run.params, False, block)
            return weights_of(block) * np.asarray(found.log_density, np.float64)

        return self.table.units.map(of)

    def curvature(self, run: Run) -> Curvature:
        """As if the groups were known."""
        family: Any = run.model.family
        (own, logits), sums = run.params.components, run.result.stats.components
        gradients, blocks = [], []
        if logits is not None:
            gradient, information = family.curvature(logits, sums.logits)
            q = logits.shape[1]
            gradients, blocks = [gradient[q:]], [information[q:, q:]]
        if self.table.given:
            gradient, information = family.inner.curvature(own, sums.own)
            gradients.append(gradient)
            blocks += list(information.reshape(-1, *information.shape[2:]))
        return Curvature(np.concatenate(gradients, axis=None), _block_diagonal(blocks))

    def _holding(self) -> MixtureEM:
        family = self.run.model.family
        assert isinstance(family, PanelFamily)
        inner: Any = family.inner
        inner = replace(inner, holds_coefficients=True) if self.table.given else inner
        return replace(self.run.model, family=replace(family, inner=inner, holds_logits=True))

    def _nudged(self, nudge: Floats) -> MixtureParams:
        own, logits = self.run.params.components
        if logits is not None:
            of_logits, nudge = np.split(nudge, [logits[1:].size])
            logits = logits + np.append(0 * logits[0], of_logits).reshape(logits.shape)
        if self.table.given:
            own = own._replace(
                coefficients=own.coefficients + nudge.reshape(own.coefficients.shape)
            )
        return self.run.params._replace(components=PanelComponents(own, logits))


def _block_diagonal(blocks: list[Floats]) -> Floats:
    ends = np.cumsum([len(block) for block in blocks])
    matrix = np.zeros((ends[-1], ends[-1]))
    for block, end in zip(blocks, ends, strict=True):
        matrix[end - len(block) : end, end - len(block) : end] = block
    return matrix
