"""Which component to split and which to remove, to get out of a poor optimum."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from miscela.arrays import Floats, Integers
from miscela.fitting.search.starts import principal_axes
from miscela.kernels.mixing import Assignment

_MOST_AXES = 12
_FEWEST_ROWS = 4
_KEPT, _MOVED = (0.4, 0.25), 0.15


class Split(NamedTuple):
    promise: float
    component: int
    members: Integers
    leaves: NDArray[np.bool_]
    """For each member, whether it goes to the new component."""

    def labels(self, n_rows: int, new_component: int) -> Integers:
        labels = np.full(n_rows, -1)
        labels[self.members] = np.where(self.leaves, new_component, self.component)
        return labels


def rank_splits(
    view: Floats, weights: Floats, groups: Integers, k: int, is_wide: bool = False
) -> list[Split]:
    """A cut for each component that has enough rows, the most promising first."""
    splits = []
    for component in range(k):
        members = np.flatnonzero(groups == component)
        if len(members) >= 2 and weights[members].sum() >= _FEWEST_ROWS:
            promise, leaves = _best_cut(view[members], weights[members], is_wide)
            if 0 < leaves.sum() < len(members):
                splits.append(Split(promise, component, members, leaves))
    return sorted(splits, key=lambda split: -split.promise)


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
        anywhere = np.eye(k)[rng.integers(k, size=n)]
        yield np.where(rng.random((n, 1)) < _MOVED, anywhere, memberships)
        halved = others.copy()
        halved[:, least] = others[:, donor] * (rng.random(n) < 0.5)
        halved[:, donor] -= halved[:, least]
        yield halved


def _best_cut(rows: Floats, weights: Floats, is_wide: bool) -> tuple[float, NDArray[np.bool_]]:
    """Cut across the principal axis along which the rows look least Gaussian."""
    total = weights.sum()
    centred = rows - weights @ rows / total
    variances, axes = principal_axes(centred, weights, _MOST_AXES if is_wide else None)
    spreads = np.sqrt(np.maximum(variances[-_MOST_AXES:], 1e-12 * variances[-1] + 1e-300))
    scores = centred @ (axes[:, -_MOST_AXES:] / spreads)
    squares = scores * scores
    skew, kurtosis = weights @ (squares * scores) / total, weights @ (squares * squares) / total
    # Jarque and Bera's statistic estimates twice the log-likelihood that a Gaussian leaves unused.
    # The spread breaks near-ties, and keeps axes without any from counting.
    promises = total * (skew**2 / 6 + (kurtosis - 3) ** 2 / 24) + 1
    axis = int(np.argmax(promises * spreads))
    promise = float(promises[axis])
    if kurtosis[axis] - 3 > 2 * skew[axis] ** 2 + 1:  # heavy tails on both sides: core and rim
        return promise, squares[:, axis] > 1
    return promise, _two_means(scores[:, axis], weights)


def _two_means(scores: Floats, weights: Floats) -> NDArray[np.bool_]:
    """The exact two-means split of centred numbers."""
    order = np.argsort(scores)
    weight_below = np.cumsum(weights[order])[:-1]
    sums_below = np.cumsum((weights * scores)[order])[:-1]
    between = sums_below**2 / np.maximum(weight_below * (weights.sum() - weight_below), 1e-300)
    cut: NDArray[np.bool_] = scores > scores[order[between.argmax()]]
    return cut
