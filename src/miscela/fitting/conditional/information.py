"""The covariance of some estimates, from the observed information of the whole model.

Their block of the inverse information is the inverse curvature of their profile likelihood. So
they are nudged, EM fits all else again, and their score is differenced. That needs no derivative
from a family, respects any constraint on its parameters, and leaves a probability that is on the
boundary there. The same nudges give each unit's score, and from those the sandwich that sampling
weights and sampling units call for (Binder, 1983).
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from miscela.arrays import Array, Floats
from miscela.context import Context
from miscela.data.blocks import weights_of
from miscela.data.rows import Rows
from miscela.em import Stop
from miscela.errors import CollapseError
from miscela.fitting.inference.design import Design
from miscela.fitting.run import Limits, Run, run_em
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
    """Some of a model's parameters, laid end to end."""

    basis: Floats
    """How the reported figures change with them."""
    directions: Floats
    """A column for each way in which they are free to move, of its natural length."""

    def curvature(self, family: Any, components: Any, sums: Any) -> Curvature:
        """As if the groups were known."""

    def held(self, family: Any, components: Any, nudge: Floats) -> tuple[Any, Any]:
        """The family whose M-step leaves them as they are, and the components after a nudge."""


def covariance_of(
    estimands: Sequence[Estimands], run: Run, data: Rows, design: Design | None, context: Context
) -> Floats:
    """Infinite on the diagonal where the data sets no bound, and NaN if not worked out.

    Directions with next to no information are held, and what they sway gets no error.
    """
    from scipy.linalg import block_diag

    basis = block_diag(*(each.basis for each in estimands))
    unknown, weight = np.full((len(basis), len(basis)), np.nan), run.row_weight
    # It holds only at the optimum.
    is_late = run.result.stop is Stop.ABANDONED and not context.budget.allows(_STEP)
    if is_late or not 0 < sum(each.directions.shape[1] for each in estimands) <= MOST_WITH_ERRORS:
        return unknown
    directions = block_diag(*(each.directions for each in estimands))
    complete = block_diag(*(each.information for each in _curvatures(estimands, run)))
    amounts, axes = np.linalg.eigh(directions.T @ complete @ directions)
    axes = directions @ axes / np.sqrt(np.maximum(amounts, 1e-300))
    is_free = amounts > _SEPARATED * weight
    free, changes, pulls = axes[:, is_free], [], []
    # A flat direction is also a curved one, so its nudge is shorter.
    for done, size in enumerate(_NUDGE * np.sqrt(np.minimum(amounts[is_free], weight))):
        if data.census.n_used * len(amounts) > _QUICK and not context.budget.allows(_STEP):
            return unknown
        context.progress("Finding standard errors", done, free.shape[1])
        try:
            ends = [_nudged(estimands, run, data, x * free[:, done]) for x in (-size, size)]
        except CollapseError:
            return np.diag(np.full(len(basis), np.inf))
        before, after = (np.hstack([x.gradient for x in _curvatures(estimands, y)]) for y in ends)
        changes.append((before - after) / (2 * size))
        if design or data.has_sampling_weights:
            before, after = (data.map(partial(_terms, end)) for end in ends)
            pulls.append((after - before) / (2 * size))
    observed = np.reshape(changes, (-1, len(free))) @ free
    kept, turns = np.linalg.eigh((observed + observed.T) / 2)
    # Information is symmetric and never negative, so what is not shows how far off it may be.
    error = max(float(np.linalg.norm(observed - observed.T)), -kept.min(initial=0))
    loadings, is_kept = basis @ free @ turns, kept > max(_UNIDENTIFIED, error)
    terms = loadings**2 / np.maximum(kept, _UNIDENTIFIED / 100)
    unbounded = terms @ ~is_kept + ((basis @ axes[:, ~is_free]) ** 2).sum(1)
    root = loadings[:, is_kept] * np.sqrt(weight / kept[is_kept])
    if pulls:
        scores = design.deviations(np.transpose(pulls)).T if design else pulls
        root = loadings[:, is_kept] / kept[is_kept] @ turns[:, is_kept].T @ scores
    return np.asarray(
        root @ root.T + np.diag(np.where(unbounded > terms @ is_kept, np.inf, unbounded * weight))
    )


def _nudged(estimands: Sequence[Estimands], run: Run, data: Rows, nudge: Floats) -> Run:
    """With all the other parameters at their best."""
    family, components = run.model.family, run.params.components
    for each in estimands:
        own, nudge = np.split(nudge, [len(each.directions)])
        family, components = each.held(family, components, own)
    start = run.params._replace(components=components)
    return run_em(replace(run.model, family=family), start, data, _EXACT)


def _curvatures(estimands: Sequence[Estimands], run: Run) -> list[Curvature]:
    family, components, sums = run.model.family, run.params.components, run.result.stats.components
    return [each.curvature(family, components, sums) for each in estimands]


def _terms(run: Run, block: Block) -> Array:
    """Each unit's part of the log-likelihood."""
    return weights_of(block) * run.model.assign(run.params, False, block).log_density
