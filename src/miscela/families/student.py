"""Multivariate t components, whose heavy tails keep outliers from pulling on a group."""

import math
from dataclasses import dataclass

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.families.gaussian import GaussianFamily, Gaussians
from miscela.kernels.gaussian import Moments
from miscela.kernels.mixing import Block

FEWEST_DOFS, MOST_DOFS = 0.5, 200.0
_STARTING_DOFS = 8.0


@dataclass(frozen=True, eq=False)
class StudentFamily(GaussianFamily):
    """t(μ_k, Σ_k, ν_k), as a Gaussian with a gamma-distributed scale (Peel and McLachlan, 2000)."""

    dof: float | None = None
    """None estimates ν for each component."""

    def update(self, components: Gaussians, stats: Moments, counts: Floats) -> Gaussians:
        updated = super().update(components, stats, counts)
        return updated._replace(dofs=self._dofs(len(counts), stats, counts))

    def start(self, block: Block, responsibilities: Floats) -> Gaussians:
        return self._with_starting_dofs(super().start(block, responsibilities))

    def from_arrays(self, means: Floats, matrices: Floats, weights: Floats) -> Gaussians:
        return self._with_starting_dofs(super().from_arrays(means, matrices, weights))

    def count_parameters(self, n_components: int) -> int:
        return super().count_parameters(n_components) + n_components * (self.dof is None)

    def movement(self, before: Gaussians, after: Gaussians) -> Floats:
        assert before.dofs is not None
        assert after.dofs is not None
        tails = np.log(after.dofs / before.dofs) / math.sqrt(2)
        return np.column_stack((super().movement(before, after), tails))

    def draw(self, components: Gaussians, groups: Integers, rng: np.random.Generator) -> Floats:
        assert components.dofs is not None
        dofs = components.dofs[groups]
        stretch = np.sqrt(dofs / rng.chisquare(dofs))[:, None]
        return components.means[groups] + stretch * self._deviations(components, groups, rng)

    def _with_starting_dofs(self, components: Gaussians) -> Gaussians:
        dofs = np.full(len(components.means), self.dof or _STARTING_DOFS, float)
        return components._replace(dofs=dofs)

    def _dofs(self, n_components: int, stats: Moments, counts: Floats) -> Floats:
        """Solve log(ν/2) - ψ(ν/2) = -1 - mean(E[log u] - E[u]) by Newton's method on 2/ν."""
        from scipy.special import digamma, zeta

        if self.dof is not None:
            return np.full(n_components, self.dof, float)
        target = np.clip(-1 - stats.log_scale / np.maximum(counts, 1e-300), 1e-4, 1e2)
        # Minka's (2002) approximation starts within 2% of the root.
        half = (3 - target + np.sqrt((target - 3) ** 2 + 24 * target)) / (12 * target)
        for _ in range(3):
            excess = np.log(half) - digamma(half) - target
            half = 1 / (1 / half + excess / (half - half**2 * zeta(2, half)))
        dofs: Floats = np.clip(2 * half, FEWEST_DOFS, MOST_DOFS)
        return dofs
