"""The model that gives any row its memberships: a few Gaussians for each group."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.clustering.gaussians import coefficients, normalise, quadratic_terms
from miscela.clustering.partitions import Partition, count_groups, members
from miscela.clustering.space import Space
from miscela.words import NOISE

_BLOCK_VALUES = 2**19


class Ellipsoids(NamedTuple):
    """A Gaussian mixture. Its covariances are (m, q, q), or the (m,) variances of spheres."""

    weights: Floats
    means: Floats
    covariances: Floats

    @property
    def are_spheres(self) -> bool:
        return self.covariances.ndim == 1

    @property
    def log_dets(self) -> Floats:
        if self.are_spheres:
            return np.asarray(self.means.shape[1] * np.log(self.covariances))
        return np.asarray(np.linalg.slogdet(self.covariances)[1])

    @property
    def log_peaks(self) -> Floats:
        """(m,) each log(weight × density) at its mean, less a constant that they share."""
        return np.asarray(np.log(self.weights) - self.log_dets / 2)

    @property
    def whiteners(self) -> Floats:
        """W with W Σ Wᵀ = I: (m, q, q), or for spheres (m,) factors."""
        if self.are_spheres:
            return np.asarray(self.covariances**-0.5)
        return np.linalg.inv(np.linalg.cholesky(self.covariances))

    def terms(self, points: Floats) -> Floats:
        """(terms, n), in which each log(weight × density) is linear."""
        if self.are_spheres:
            return np.vstack([np.ones(len(points)), points.T, (points**2).sum(1)])
        return np.asarray(quadratic_terms(points))

    def coefficients(self) -> Floats:
        """(m, terms)."""
        weights, means, covariances = self
        if not self.are_spheres:
            return coefficients(weights, means, np.linalg.inv(covariances), self.log_dets)
        squares = (means**2).sum(1) / covariances + means.shape[1] * np.log(2 * np.pi)
        constant = np.log(weights) - (self.log_dets + squares) / 2
        return np.column_stack([constant, means / covariances[:, None], -0.5 / covariances])


@dataclass(frozen=True, eq=False)
class GroupModel:
    """A Gaussian mixture over `space`, in which component j belongs to group `owners[j]`.

    The owner NOISE stands for the rows that belong to no group.
    """

    space: Space
    components: Ellipsoids
    owners: Partition

    @property
    def n_groups(self) -> int:
        return count_groups(self.owners)

    @property
    def has_noise(self) -> bool:
        return bool(self.owners.min() == NOISE)

    def predict(self, rows: Floats) -> Partition:
        """In memory that does not grow with the groups."""
        return np.concatenate([self.label(self.space.transform(x)) for x in self.blocks(rows)])

    def predict_proba(self, rows: Floats) -> Floats:
        """(n, n_groups) memberships, and last any in the noise."""
        return np.concatenate([self._shares(self.space.transform(x)) for x in self.blocks(rows)])

    def label(self, points: Floats) -> Partition:
        """The groups of points that are already in the space."""
        if len(self.owners) == self.n_groups:
            return self.owners[self.likeliest(points)]
        groups = np.concatenate([self._shares(each).argmax(1) for each in self.blocks(points)])
        return np.where(groups == self.n_groups, NOISE, groups)

    def likeliest(self, points: Floats) -> Partition:
        """Each point's component."""
        terms = map(self.components.terms, self.blocks(points))
        return np.concatenate([(each.T @ self._coefficients.T).argmax(1) for each in terms])

    def keeping(self, groups: Integers) -> "GroupModel":
        """With only these groups, numbered in this order."""
        numbers = np.full(self.n_groups + 1, NOISE - 1)
        numbers[groups], numbers[NOISE] = np.arange(len(groups)), NOISE
        kept = numbers[self.owners] >= NOISE
        weights, means, covariances = (each[kept] for each in self.components)
        components = Ellipsoids(weights / weights.sum(), means, covariances)
        return replace(self, components=components, owners=numbers[self.owners[kept]])

    def blocks(self, rows: Floats) -> list[Floats]:
        size = max(_BLOCK_VALUES // max(*self._coefficients.shape, rows.shape[1]), 64)
        return np.split(rows, range(size, len(rows), size))

    def _shares(self, points: Floats) -> Floats:
        responsibilities = self._coefficients @ self.components.terms(points)
        normalise(responsibilities)
        width = self.n_groups + self.has_noise
        return np.asarray((members(self.owners % width, width) @ responsibilities).T)

    @cached_property
    def _coefficients(self) -> Floats:
        return self.components.coefficients()
