"""Which component to split and which to remove, to get out of a poor optimum."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from miscela.arrays import Floats, Integers
from miscela.covariance.axes import principal_axes
from miscela.fitting.search.cuts import MOST_AXES, best_cuts
from miscela.kernels.mixing import Assignment

_NARROW = 40  # columns; with more, finding only the leading axes is quicker than finding all
_KEPT, _MOVED = (0.4, 0.25), 0.15


class Split(NamedTuple):
    component: int
    promise: float
    """About twice the log-likelihood that the component leaves unused."""
    groups: Integers
    leaves: NDArray[np.bool_]
    """For each row, whether it would go to the new component if its own were split."""

    def labels(self, new_component: int) -> Integers:
        own = np.where(self.leaves, new_component, self.component)
        return np.where(self.groups == self.component, own, -1)


def rank_splits(view: Floats, weights: Floats, groups: Integers, k: int) -> list[Split]:
    """A cut for each component that has enough rows, the most promising first."""
    promises, leaves = _cuts(view, weights, groups, k)
    ranked = sorted(enumerate(promises.tolist()), key=lambda pair: -pair[1])
    return [Split(at, promise, groups, leaves) for at, promise in ranked if promise > 0]


def greatest_promise(view: Floats, weights: Floats, groups: Integers, k: int) -> float:
    """How far from Gaussian the rows of any component look, by Jarque and Bera's statistic."""
    return float(_cuts(view, weights, groups, k)[0].max())


def removal_losses(assignment: Assignment, weights: Floats, shares: Floats) -> Floats:
    """(k,) the log-likelihood that would be lost if the others took a component's rows.

    A row loses -log(1 - r), which is about r unless it is a member, and gains as the other
    components' weights grow by 1 / (1 - π).
    """
    certainty, k = assignment.certainty, len(shares)
    beyond_share = weights * (-np.log(np.maximum(1 - certainty, 1e-15)) - certainty)
    of_members = np.bincount(assignment.groups % (k + 1), beyond_share, k + 1)[:k]
    losses: Floats = of_members + weights.sum() * (shares + np.log(np.maximum(1 - shares, 1e-15)))
    return losses


def perturbations(memberships: Floats, rng: np.random.Generator) -> Iterator[Floats]:
    """Without end: most rows left out, a few put anywhere, or the least component made afresh.

    Where rows are few for the parameters, each shapes its component enough to be held by it, and
    every way to place a few uncertain rows is an optimum of its own.
    """
    n, k = memberships.shape
    least = memberships.sum(0).argmin()
    others = np.where(np.arange(k) == least, 0, memberships + 1e-300)
    others /= others.sum(1, keepdims=True)
    for donor in cycle(np.flatnonzero(np.arange(k) != least)):
        for kept in _KEPT:
            yield memberships * np.where(rng.random((n, 1)) < kept, 1, 1e-3)
        moved, scattered = np.flatnonzero(rng.random(n) < _MOVED), memberships.copy()
        scattered[moved] = np.eye(k)[rng.integers(k, size=len(moved))]
        yield scattered
        halved = others.copy()
        halved[:, least] = others[:, donor] * (rng.random(n) < 0.5)
        halved[:, donor] -= halved[:, least]
        yield halved


def _cuts(
    view: Floats, weights: Floats, groups: Integers, k: int
) -> tuple[Floats, NDArray[np.bool_]]:
    if view.shape[1] > _NARROW:
        view = _on_own_axes(view, weights, groups, k)
    return best_cuts(np.ascontiguousarray(view), weights, groups, k)


def _on_own_axes(view: Floats, weights: Floats, groups: Integers, k: int) -> Floats:
    """Each row along the leading principal axes of its component."""
    scores = np.zeros((len(view), MOST_AXES))
    for component in range(k):
        if len(members := np.flatnonzero(groups == component)) > 1:
            own = weights[members]
            centred = view[members] - own @ view[members] / own.sum()
            axes = principal_axes(centred, own, MOST_AXES)[1]
            scores[members, : axes.shape[1]] = centred @ axes
    return scores
