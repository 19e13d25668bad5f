"""The normal-inverse-Wishart prior of Fraley and Raftery (2007), as pseudo-observations."""

from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.covariance import Covariances, Entrywise, expand
from miscela.kernels.gaussian import Moments


class ConjugatePrior(NamedTuple):
    """μ_k ~ N(mean, Σ_k / shrinkage) and Σ_k ~ inverse Wishart(dof, scale).

    A diagonal structure has an inverse gamma for each variance instead, and a spherical one
    a single inverse gamma. A matrix that all components share counts its prior once.
    """

    shrinkage: float
    mean: Floats
    dof: float
    scale: Floats
    """(d, d)."""

    def augment(
        self, structure: Entrywise, means: Floats, moments: Moments, counts: Floats
    ) -> tuple[Moments, Floats]:
        """Statistics whose maximum-likelihood estimate is the posterior mode."""
        pseudo_count, scatter = self._pseudo_observations(structure, means)
        scatter = (
            structure.compact(scatter, counts) if structure.is_diagonal else structure.pool(scatter)
        )
        augmented = moments._replace(
            scaled_counts=moments.scaled_counts + self.shrinkage,
            first=moments.first + self.shrinkage * (self.mean - means),
            second=moments.second + scatter,
        )
        return augmented, counts + pseudo_count

    def log_density(self, structure: Entrywise, means: Floats, covariances: Covariances) -> float:
        """Up to a constant."""
        pseudo_count, scatter = self._pseudo_observations(structure, means)
        whiteners = expand(covariances.whiteners, len(means))
        misfit = np.sum((whiteners @ scatter) * whiteners)
        return float(pseudo_count * covariances.log_dets.sum() - misfit / 2)

    def _pseudo_observations(self, structure: Entrywise, means: Floats) -> tuple[float, Floats]:
        """The count and the (k, d, d) scatter about `means` that the prior gives each component."""
        k, d = means.shape
        count = self.dof + (2 if structure.is_diagonal else d + 1)
        portion = 1 / (k if structure.is_shared else 1)
        portion /= d if structure.is_spherical else 1
        offsets = self.mean - means
        pull = self.shrinkage * offsets[:, :, None] * offsets[:, None, :]
        return 1 + portion * count, pull + portion * self.scale
