"""The model that gives any row its memberships: a few Gaussians for each group."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from miscela.arrays import Array, Floats, Integers, Mask
from miscela.clustering.blocks import by_blocks
from miscela.clustering.gaussians import coefficients, normalise, quadratic_terms
from miscela.clustering.partitions import Partition, count_groups, members
from miscela.clustering.space import Space
from miscela.words import NOISE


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
        return np.log(self.weights) - self.log_dets / 2

    @property
    def whiteners(self) -> Floats:
        """W with W Σ Wᵀ = I: (m, q, q), or for spheres (m,) factors."""
        if self.are_spheres:
            return self.covariances**-0.5
        return np.linalg.inv(np.linalg.cholesky(self.covariances))

    def normalised(self) -> "Ellipsoids":
        return self._replace(weights=self.weights / self.weights.sum())

    def terms(self, points: Floats) -> Floats:
        """(terms, n), in which each log(weight × density) is linear."""
        if self.are_spheres:
            return np.column_stack([np.ones(len(points)), points, np.vecdot(points, points)]).T
        return np.asarray(quadratic_terms(points))

    def coefficients(self) -> Floats:
        """(m, terms)."""
        weights, means, covariances = self
        if not self.are_spheres:
            return coefficients(weights, means, np.linalg.inv(covariances), self.log_dets)
        squares = (means**2).sum(1) / covariances + means.shape[1] * np.log(2 * np.pi)
        constant = self.log_peaks - squares / 2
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
        return self._by_blocks(lambda own: self.label(self.space.transform(own)), rows)

    def predict_proba(self, rows: Floats) -> Floats:
        """(n, n_groups) memberships, and last any in the noise."""
        return self._by_blocks(lambda own: self._shares(self.space.transform(own)), rows)

    def label(self, points: Floats) -> Partition:
        """The groups of points that are already in the space."""
        if len(self.owners) == self.n_groups:
            return self.owners[self.likeliest(points)]
        groups = self._by_blocks(lambda own: self._shares(own).argmax(1), points)
        return np.where(groups == self.n_groups, NOISE, groups)

    def likeliest(self, points: Floats) -> Partition:
        """Each point's component."""
        return self._by_blocks(lambda own: self._log_joint(own).argmax(0), points)

    def only(self, kept: Mask | Integers) -> "GroupModel":
        """With some of the components, as they are."""
        components = Ellipsoids(*(each[kept] for each in self.components))
        return GroupModel(self.space, components, self.owners[kept])

    def keeping(self, groups: Integers) -> "GroupModel":
        """With only these groups, numbered in this order."""
        numbers = np.full(self.n_groups + 1, NOISE - 1)
        numbers[groups], numbers[NOISE] = np.arange(len(groups)), NOISE
        kept = self.only(numbers[self.owners] >= NOISE)
        return GroupModel(self.space, kept.components.normalised(), numbers[kept.owners])

    def _by_blocks(self, function: Callable[[Floats], Array], rows: Floats) -> NDArray[Any]:
        return by_blocks(function, rows, max(self._coefficients.shape))

    def _log_joint(self, points: Floats) -> Floats:
        """(m, n) each log(weight × density)."""
        return self._coefficients @ self.components.terms(points)

    def _shares(self, points: Floats) -> Floats:
        normalise(responsibilities := self._log_joint(points))
        width = self.n_groups + self.has_noise
        return np.asarray((members(self.owners % width, width) @ responsibilities).T)

    @cached_property
    def _coefficients(self) -> Floats:
        return self.components.coefficients()
