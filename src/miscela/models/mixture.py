"""A finite mixture of any family, as a model for the EM loop."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.errors import CollapseError
from miscela.families.family import Family
from miscela.kernels.mixing import Assignment, Block, Mixing

_TINY = float(np.finfo(np.float64).tiny)


class MixtureParams(NamedTuple):
    weights: Floats
    """(k,), summing to one less the noise weight."""
    components: Any
    noise_weight: float = 0.0


class MixtureStats(NamedTuple):
    mass: Floats
    noise_mass: float
    components: Any


@dataclass(frozen=True)
class MixtureEM:
    """p(x) = Σ_k π_k f(x | θ_k) + π_0 · noise_density."""

    family: Family[Any]
    noise_density: float = 0.0
    hard: bool = False
    fixed_weights: bool = False

    def expect(self, params: MixtureParams, block: Block) -> tuple[float, MixtureStats]:
        totals, stats = self.family.expect(params.components, self.mixing(params), block)
        return totals.log_likelihood, MixtureStats(totals.mass, totals.noise_mass, stats)

    def maximize(self, params: MixtureParams, stats: MixtureStats) -> MixtureParams:
        masses = stats.mass.tolist()
        if min(masses) < 0 or stats.noise_mass < 0:
            raise CollapseError("A component has a negative weight.")
        components = self.family.update(params.components, stats.components, stats.mass)
        if self.fixed_weights:
            return params._replace(components=components)
        total = sum(masses) + stats.noise_mass
        return MixtureParams(stats.mass / total, components, stats.noise_mass / total)

    def penalty(self, params: MixtureParams) -> float:
        return self.family.penalty(params.components)

    def movement(self, before: MixtureParams, after: MixtureParams) -> Floats:
        """The change in parameters, scaled by one complete row's Fisher information."""
        roots = np.sqrt(before.weights)
        components = roots[:, None] * self.family.movement(before.components, after.components)
        noise = math.sqrt(after.noise_weight) - math.sqrt(before.noise_weight)
        weights = np.sqrt(after.weights) - roots
        return np.concatenate((components.ravel(), 2 * weights, (2 * noise,)))

    def relative_change(self, before: MixtureParams, after: MixtureParams) -> float:
        """The largest change in a weight, or in a component's parameter in units of its spread."""
        components = self.family.movement(before.components, after.components)
        return float(max(abs(components).max(), abs(after.weights - before.weights).max()))

    @property
    def monotone(self) -> bool:
        return self.family.monotone

    def mixing(self, params: MixtureParams) -> Mixing:
        noise = params.noise_weight * self.noise_density
        log_weights = np.log(params.weights + _TINY)
        return Mixing(log_weights, math.log(noise + _TINY) if self.noisy else -math.inf, self.hard)

    @property
    def noisy(self) -> bool:
        return self.noise_density > 0

    def assign(self, params: MixtureParams, with_memberships: bool, block: Block) -> Assignment:
        """Memberships and log densities, which are soft however the mixture was fitted."""
        mixing = self.mixing(params)._replace(hard=False)
        return self.family.assign(params.components, mixing, block, with_memberships)

    def start(self, block: Block, memberships: Floats) -> MixtureParams:
        """Parameters from (n, k) memberships, which have a last column for noise if need be."""
        shares = memberships if block.weights is None else memberships * block.weights[:, None]
        weights = shares.sum(0)
        weights /= weights.sum()
        if self.noisy:
            components = self.family.start(block, np.ascontiguousarray(shares[:, :-1]))
            return MixtureParams(weights[:-1], components, float(weights[-1]))
        return MixtureParams(weights, self.family.start(block, shares))

    def select(self, params: MixtureParams, order: Integers) -> MixtureParams:
        components = self.family.select(params.components, order)
        return MixtureParams(params.weights[order], components, params.noise_weight)

    def count_parameters(self, n_components: int) -> int:
        """Noise counts twice, for its weight and its volume, as in mclust."""
        weights = 0 if self.fixed_weights else n_components - 1 + self.noisy
        return self.family.count_parameters(n_components) + weights + self.noisy

    def unguarded(self) -> "MixtureEM":
        family = self.family.unguarded()
        return self if family is self.family else replace(self, family=family)
