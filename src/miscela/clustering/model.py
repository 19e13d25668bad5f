"""The model that gives any row its memberships: a few Gaussians for each group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.clustering.gaussians import Ellipsoids, MixtureFitter, normalise, quadratic_terms
from miscela.clustering.partitions import Partition, count_groups, indicators
from miscela.clustering.proposals import FEWEST_ROWS, Proposer
from miscela.clustering.space import Space

_BLOCK = 2048
_PER_GROUP = (1, 2, 4, 8, 16, 32)
# A model may move this share of the rows: those on a boundary, which it is likely to judge better.
_MOVED = 0.02


@dataclass(frozen=True, eq=False)
class GroupModel:
    """A Gaussian mixture over `space`, in which component j belongs to group `owners[j]`."""

    space: Space
    components: Ellipsoids
    owners: Partition

    @property
    def n_groups(self) -> int:
        return count_groups(self.owners)

    def predict(self, rows: Floats) -> Partition:
        return np.asarray(self.predict_proba(rows).argmax(1))

    def predict_proba(self, rows: Floats) -> Floats:
        """(n, n_groups) memberships, in bounded memory."""
        blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
        return np.concatenate([self.memberships(self.space.transform(each)) for each in blocks])

    def memberships(self, points: Floats) -> Floats:
        """The same, for points that are already in the space."""
        responsibilities, _ = normalise(self._coefficients @ quadratic_terms(points))
        return responsibilities.T @ indicators(self.owners)

    @cached_property
    def _coefficients(self) -> Floats:
        return self.components.coefficients()


def fit_model(space: Space, points: Floats, labels: Partition, exact: Floats) -> GroupModel:
    """The model with the fewest components that keeps the partition. Group 0 is the largest.

    `points` may have been spread out by noise. Every group wins some of the `exact` ones.
    """
    fitter, k = MixtureFitter(points), count_groups(labels)
    proposers = [Proposer(points[labels == group]) for group in range(k)]
    tried = []
    for most in _PER_GROUP:
        parts, owners = np.empty_like(labels), list[int]()
        for group, proposer in enumerate(proposers):
            count = min(most, len(proposer.points) // max(FEWEST_ROWS, points.shape[1]))
            inner = proposer.repeat("k-means", count) if count > 1 else np.zeros(1, np.intp)
            parts[labels == group] = len(owners) + inner
            owners += [group] * count_groups(inner)
        model = GroupModel(space, fitter.estimate(indicators(parts).T), np.array(owners))
        moved = np.mean(model.memberships(points).argmax(1) != labels)
        sizes = np.bincount(model.memberships(exact).argmax(1), minlength=k)
        n_lost = k - np.count_nonzero(sizes)
        tried.append((n_lost, max(moved, _MOVED), most, model, sizes))
        if not n_lost and moved <= _MOVED:
            break
    *_, model, sizes = min(tried)
    return _by_size(model, sizes)


def _by_size(model: GroupModel, sizes: Integers) -> GroupModel:
    """Number the groups from the largest, and drop any that wins no point."""
    kept = sizes[model.owners] > 0
    weights, means, covariances = (array[kept] for array in model.components)
    owners = np.argsort(-sizes, kind="stable").argsort()[model.owners[kept]]
    return GroupModel(model.space, Ellipsoids(weights / weights.sum(), means, covariances), owners)
