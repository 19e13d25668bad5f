"""Gaussian components whose means and precisions are uncertain (Bishop, 2006, section 10.2).

Each component has a normal-Wishart prior and posterior. A covariance structure restricts the
posteriors' scale matrices, not the model, so the objective bounds the same evidence for all four.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import digamma, gammaln

from miscela import covariance
from miscela.arrays import Array, Floats, Integers
from miscela.diagnostics import Status
from miscela.families.base import Degeneracy, EMFamily
from miscela.families.gaussian import GaussianFamily, Gaussians
from miscela.kernels.gaussian import Moments
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals


class NormalWishart(NamedTuple):
    """Σ ~ inverse Wishart(dof, scale), and μ ~ N(mean, Σ / mean_precision)."""

    mean: Floats
    mean_precision: float
    dof: float
    scale: Floats
    """(d, d), or (d,) for a diagonal structure."""


class Posteriors(NamedTuple):
    gaussians: Gaussians
    """Expected means, and the inverses of expected precisions."""
    counts: Floats
    """(k,) the count that each has seen, which it adds to the prior's precision and dof."""


@dataclass(frozen=True, eq=False)
class VariationalFamily(EMFamily[Posteriors]):
    """The log density is E log N(x | μ, Σ): a Gaussian's, less a constant for the uncertainty."""

    gaussian: GaussianFamily
    prior: NormalWishart

    def expect(
        self, components: Posteriors, mixing: Mixing, block: Block
    ) -> tuple[Totals, Moments]:
        return self._plain.expect(components.gaussians, self._discounted(components, mixing), block)

    def assign(
        self, components: Posteriors, mixing: Mixing, block: Block, with_memberships: bool
    ) -> Assignment:
        mixing = self._discounted(components, mixing)
        return self._plain.assign(components.gaussians, mixing, block, with_memberships)

    def log_densities(self, components: Posteriors, block: Block) -> Array:
        return self._plain.log_densities(components.gaussians, block) + self.discounts(components)

    def statistics(self, components: Posteriors, block: Block, responsibilities: Array) -> Moments:
        return self._plain.statistics(components.gaussians, block, responsibilities)

    def update(self, components: Posteriors, stats: Moments, counts: Floats) -> Posteriors:
        """The prior enters as pseudo-observations. A ridge or floor applies to real ones only."""
        prior, structure, means = self.prior, self.gaussian.entrywise, components.gaussians.means
        offsets = prior.mean - means
        pull = prior.mean_precision * offsets
        extra = structure.outer(pull, offsets)
        extra += structure.from_diagonals(
            counts[:, None] * (self.gaussian.added_floor + self.gaussian.ridge)
        )
        moments = stats.first + pull, stats.second + structure.pool(extra + prior.scale)
        sums = means, *moments, counts + prior.mean_precision, counts + prior.dof
        estimates = structure.update(*sums, np.zeros(len(prior.mean)), 0.0, None)
        return Posteriors(Gaussians(*estimates), counts)

    def start(self, block: Block, responsibilities: Floats) -> Posteriors:
        k = responsibilities.shape[1]
        matrices = np.stack([self.prior.scale] * (self.gaussian.structure.count_matrices(k) or k))
        gaussians = Gaussians(np.tile(self.prior.mean, (k, 1)), covariance.factorize(matrices, k))
        blank = Posteriors(gaussians, np.zeros(k))
        return self.update(
            blank, self.statistics(blank, block, responsibilities), responsibilities.sum(0)
        )

    def dofs(self, components: Posteriors) -> Floats:
        """(k,) degrees of freedom of the Wishart posteriors. Tied ones share their mean."""
        counts = components.counts
        is_tied = self.gaussian.structure.is_shared
        return self.prior.dof + (np.full(len(counts), counts.mean()) if is_tied else counts)

    def penalty(self, components: Posteriors) -> float:
        """Minus the Kullback-Leibler divergence of the posteriors from the prior."""
        prior, (means, covariances, _) = self.prior, components.gaussians
        d, dofs = len(prior.mean), self.dofs(components)
        structure, whiteners = self.gaussian.entrywise, covariances.whiteners
        distances = (structure.whiten(whiteners, means - prior.mean) ** 2).sum(1)
        traces = structure.traces(whiteners, prior.scale)
        ratios = prior.mean_precision / (prior.mean_precision + components.counts)
        normal = d * (ratios - 1 - np.log(ratios)) + prior.mean_precision * distances
        halves = self._halves(dofs)
        wishart = (
            prior.dof * (d * np.log(dofs) - 2 * covariances.log_dets)
            + (traces - d * dofs)
            + (dofs - prior.dof) * digamma(halves).sum(1)
            - 2 * gammaln(halves).sum(1)
        )
        return -float(np.sum(normal + wishart + self._prior_constant)) / 2

    def count_parameters(self, n_components: int) -> int:
        return self.gaussian.count_parameters(n_components)

    def movement(self, before: Posteriors, after: Posteriors) -> Floats:
        return self.gaussian.movement(before.gaussians, after.gaussians)

    def draw(self, components: Posteriors, groups: Integers, rng: np.random.Generator) -> Floats:
        return self.gaussian.draw(components.gaussians, groups, rng)

    def expectations(self, components: Posteriors) -> Floats:
        return components.gaussians.means

    def select(self, components: Posteriors, order: Integers) -> Posteriors:
        gaussians, counts = components
        return Posteriors(self.gaussian.select(gaussians, order), counts[order])

    @property
    def monotone(self) -> bool:
        return self.gaussian.monotone

    @property
    def compares_columns(self) -> bool:
        return self.gaussian.compares_columns

    def without_floor(self) -> Self:
        return replace(self, gaussian=self._plain) if self.gaussian.floored else self

    def degeneracies(self, components: Posteriors, counts: Floats) -> list[Degeneracy]:
        """Spikes only: the bound already charges a component for being small."""
        degeneracies = self.gaussian.degeneracies(components.gaussians, counts)
        return [each for each in degeneracies if each.status is not Status.SPURIOUS]

    def discounts(self, components: Posteriors) -> Floats:
        """(k,) ½ (E log|Λ| - log|E Λ| - d / β) for a precision Λ, and the floor's term."""
        gaussians, dofs = components.gaussians, self.dofs(components)
        d, precisions = len(self.prior.mean), self.prior.mean_precision + components.counts
        uncertainty = digamma(self._halves(dofs)).sum(1) - d * (np.log(dofs / 2) + 1 / precisions)
        added = self.gaussian.shapes(gaussians).log_scales - gaussians.covariances.log_dets
        discounts: Floats = uncertainty / 2 + added
        return discounts

    def _discounted(self, components: Posteriors, mixing: Mixing) -> Mixing:
        # Through the weights, so that a row with no cells at all is discounted too.
        return mixing._replace(log_weights=mixing.log_weights + self.discounts(components))

    def _halves(self, dofs: Floats) -> Floats:
        """(k, d) the arguments of the multivariate gamma function's factors."""
        return (dofs[:, None] - np.arange(len(self.prior.mean))) / 2

    @cached_property
    def _plain(self) -> GaussianFamily:
        return self.gaussian.without_floor()

    @cached_property
    def _prior_constant(self) -> float:
        log_det = covariance.factorize(self.prior.scale[None], 1).log_dets[0]
        log_gammas = map(math.lgamma, self._halves(np.array([self.prior.dof]))[0])
        return float(2 * (self.prior.dof * log_det + sum(log_gammas)))
