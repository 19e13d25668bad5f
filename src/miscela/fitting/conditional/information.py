"""The covariance of some estimates, from the observed information of the whole model.

Their block of the inverse information is the inverse curvature of their profile likelihood. So
they are nudged, EM fits all else again, and their score is differenced. That needs no derivative
from a family, respects any constraint on its parameters, and leaves a probability that is on the
boundary there. The same nudges give each unit's score, and from those the sandwich that sampling
weights and sampling units call for (Binder, 1983).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from miscela.arrays import Floats
from miscela.context import Context
from miscela.data.rows import Rows
from miscela.em import Stop
from miscela.errors import CollapseError
from miscela.fitting.inference.design import Design
from miscela.fitting.run import Limits, Run, run_em
from miscela.fitting.sample import weights_of
from miscela.kernels.mixing import Block
from miscela.objectives.conditional.newton import Curvature

MOST_WITH_ERRORS = 300
"""Estimates. Each takes two runs of EM, whose own cost grows with their number."""
_STEP = "standard errors"
_NUDGE = 0.03  # of a standard error that known groups would give
_EXACT = Limits(1e-11, 1_000)
_QUICK = 100_000  # units × estimates, which take too little time for a limit to save
_SEPARATED = 0.02  # information with known groups: a standard error of 7 in log odds
# Of that information, left when the groups are unknown. Less is within the differences' own error.
_UNIDENTIFIED = _NUDGE**2


class Estimands(Protocol):
    """Some of a model's parameters, as a vector that is free to move in any direction."""

    @property
    def basis(self) -> Floats:
        """How the reported figures change with the vector."""

    @property
    def units(self) -> Floats:
        """The natural size of each entry."""

    def curvature(self, run: Run) -> Curvature:
        """As if the groups were known."""

    def nudged(self, components: Any, nudge: Floats) -> Any: ...

    def held(self, family: Any) -> Any:
        """The family whose M-step leaves them as they are."""


@dataclass(frozen=True)
class ProfileLikelihood:
    run: Run
    data: Rows
    estimands: Sequence[Estimands]
    design: Design | None = None

    def covariance(self, context: Context) -> Floats:
        """Infinite on the diagonal where the data sets no bound, and NaN if not worked out."""
        basis = block_diagonal([each.basis for each in self.estimands])
        unknown = np.full((len(basis), len(basis)), np.nan)
        # It holds only at the optimum.
        is_late = self.run.result.stop is Stop.ABANDONED and not context.budget.allows(_STEP)
        if is_late or not 0 < basis.shape[1] <= MOST_WITH_ERRORS:
            return unknown
        try:
            found = self._covariance(basis, context)
        except CollapseError:
            return np.diag(np.full(len(basis), np.inf))
        return unknown if found is None else found

    def _covariance(self, basis: Floats, context: Context) -> Floats | None:
        """Directions with next to no information are held, and what they sway gets no error."""
        weight, units = self.run.row_weight, np.concatenate([x.units for x in self.estimands])
        complete = self._curvature(self.run).information * np.outer(units, units)
        amounts, axes = np.linalg.eigh(complete)
        axes = units[:, None] * axes / np.sqrt(np.maximum(amounts, 1e-300))
        is_free = amounts > _SEPARATED * weight
        free, changes, pulls = axes[:, is_free], [], []
        is_costly = self.data.census.n_used * len(units) > _QUICK
        for done, axis in enumerate(free.T):
            if is_costly and not context.budget.allows(_STEP):
                return None
            context.progress("Finding standard errors", done, free.shape[1])
            # A flat direction is also a curved one, so its nudge is shorter.
            size = min(_NUDGE * weight**0.5, _NUDGE / np.linalg.norm(axis / units))
            before, after = self._at(-size * axis), self._at(size * axis)
            change = self._curvature(before).gradient - self._curvature(after).gradient
            changes.append(change / (2 * size))
            if self.design or self.data.has_sampling_weights:
                pulls.append((self._terms(after) - self._terms(before)) / (2 * size))
        observed = np.reshape(changes, (-1, len(units))) @ free
        kept, turns = np.linalg.eigh((observed + observed.T) / 2)
        # Information is symmetric and never negative, so what is not shows how far off it may be.
        error = max(float(np.linalg.norm(observed - observed.T)), -kept.min(initial=0))
        loadings, is_kept = basis @ free @ turns, kept > max(_UNIDENTIFIED, error)
        terms = loadings**2 / np.maximum(kept, _UNIDENTIFIED / 100)
        bounded = terms[:, is_kept].sum(1)
        unbounded = terms[:, ~is_kept].sum(1) + ((basis @ axes[:, ~is_free]) ** 2).sum(1)
        root = loadings[:, is_kept] * np.sqrt(weight / kept[is_kept])
        if pulls:
            scores = self.design.deviations(np.transpose(pulls)).T if self.design else pulls
            root = loadings[:, is_kept] / kept[is_kept] @ turns[:, is_kept].T @ scores
        return np.asarray(
            root @ root.T + np.diag(np.where(unbounded > bounded, np.inf, unbounded * weight))
        )

    def _at(self, nudge: Floats) -> Run:
        """With all the other parameters at their best."""
        family, components = self.run.model.family, self.run.params.components
        ends = np.cumsum([len(each.units) for each in self.estimands])
        for each, own in zip(self.estimands, np.split(nudge, ends[:-1]), strict=True):
            family, components = each.held(family), each.nudged(components, own)
        start = self.run.params._replace(components=components)
        return run_em(replace(self.run.model, family=family), start, self.data, _EXACT)

    def _terms(self, run: Run) -> Floats:
        """Each unit's part of the log-likelihood."""

        def of(block: Block) -> Floats:
            found = run.model.assign(run.params, False, block)
            return weights_of(block) * np.asarray(found.log_density, np.float64)

        return self.data.map(of)

    def _curvature(self, run: Run) -> Curvature:
        gradients, blocks = zip(*(each.curvature(run) for each in self.estimands), strict=True)
        return Curvature(np.concatenate(gradients), block_diagonal(blocks))


def block_diagonal(blocks: Sequence[Floats]) -> Floats:
    matrix, top, left = np.zeros(np.sum([each.shape for each in blocks], 0)), 0, 0
    for block in blocks:
        matrix[top : (top := top + len(block)), left : (left := left + block.shape[1])] = block
    return matrix
