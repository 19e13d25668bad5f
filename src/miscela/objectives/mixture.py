"""A finite mixture of any family, as a model for the EM loop."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.data.source import FEWEST_VALUES
from miscela.em.compiled.program import Program
from miscela.errors import CollapseError
from miscela.families.base import EMFamily
from miscela.families.gaussian import GaussianFamily
from miscela.kernels.mixing import Assignment, Block, Mixing, fixed
from miscela.kernels.stand_ins import account, stand_in
from miscela.objectives.chart import GaussianChart

_TINY = float(np.finfo(np.float64).tiny)
_STARTING_NOISE = 0.05
_LOOP_SECONDS = 5e-4  # about what Python's loop adds to a short run


class MixtureParams(NamedTuple):
    weights: Floats
    """(k,), summing to one less the noise weight."""
    components: Any
    noise_weight: float = 0.0


class MixtureStats(NamedTuple):
    counts: Floats
    noise_count: float
    components: Any


@dataclass(frozen=True, eq=False)
class MixtureEM:
    """p(x) = Σ_k π_k f(x | θ_k) + π_0 · noise_density."""

    family: EMFamily[Any]
    noise_density: float = 0.0
    hard: bool = False
    fixed_weights: bool = False
    noise_box: tuple[Floats, Floats] | None = None
    """Each column's least and greatest value, which shape the noise where cells are missing."""

    def expect(self, params: MixtureParams, block: Block) -> tuple[float, MixtureStats]:
        totals, stats = self.family.expect(params.components, self.mixing(params), block)
        return totals.log_likelihood, MixtureStats(totals.counts, totals.noise_count, stats)

    def maximize(self, params: MixtureParams, stats: MixtureStats) -> MixtureParams:
        counts = stats.counts.tolist()
        if min(counts) < 0 or stats.noise_count < 0:
            raise CollapseError("A component has a negative weight.")
        components = self.family.update(params.components, stats.components, stats.counts)
        if self.fixed_weights:
            return params._replace(components=components)
        total = sum(counts) + stats.noise_count
        return MixtureParams(stats.counts / total, components, stats.noise_count / total)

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

    def is_free_gaussian(self, params: MixtureParams) -> bool:
        """Whether these are Gaussians and no more, fitted with no constraint, prior or ridge."""
        family, k = self.family, len(params.weights)
        if type(self) is not MixtureEM or type(family) is not GaussianFamily:
            return False
        d = family.n_columns
        return (
            self.monotone
            and not (self.hard or self.noisy or self.fixed_weights or family.prior)
            and family.count_parameters(k) == k * d * (d + 3) // 2
            and params.components.covariances.matrices.shape == (k, d, d)
        )

    def chart(self, params: MixtureParams) -> GaussianChart | None:
        """Coordinates for quasi-Newton steps on large data, if this mixture has any."""
        if not (isinstance(self.family, GaussianFamily) and self.is_free_gaussian(params)):
            return None
        k = len(params.weights)
        return GaussianChart(self.family, k, self.row_cost(k))

    @property
    def monotone(self) -> bool:
        return self.family.monotone

    def mixing(self, params: MixtureParams) -> Mixing:
        log_weights = np.log(params.weights + _TINY)
        if not self.noisy:
            return Mixing(log_weights, -math.inf, self.hard)
        log_noise = math.log(params.noise_weight + _TINY) + math.log(self.noise_density)
        return Mixing(log_weights, log_noise, self.hard, self._log_sides)

    @cached_property
    def _log_sides(self) -> Floats | None:
        """The box's sides, stretched alike so that its volume is one over the noise density."""
        if self.noise_box is None:
            return None
        sides = np.log(self.noise_box[1] - self.noise_box[0])
        return sides - (sides.sum() + math.log(self.noise_density)) / len(sides)  # type: ignore[no-any-return]

    def as_first_released(self) -> "MixtureEM":
        """The model behind a checkpoint of the first release, on data with empty rows.

        That release took such rows for gaps, and so laid the noise's box along the columns.
        """
        if self.noise_box is None:
            return self
        low, high = self.noise_box
        return replace(self, noise_density=math.exp(-np.log(high - low).sum()))

    @property
    def noisy(self) -> bool:
        return self.noise_density > 0

    def assign(self, params: MixtureParams, with_memberships: bool, block: Block) -> Assignment:
        """Memberships and log densities, which are soft however the mixture was fitted."""
        mixing = self.mixing(params)._replace(hard=False)
        return self.family.assign(params.components, mixing, block, with_memberships)

    def start(self, block: Block, memberships: Floats) -> MixtureParams:
        """Parameters from (n, k) memberships."""
        k = memberships.shape[1]
        if (program := self.program(k, block)) and program.can_start:
            state = program.start(program.bind(fixed(block)), memberships)
            return MixtureParams(state[:k], program.components(state))
        responsibilities = (
            memberships if block.weights is None else memberships * block.weights[:, None]
        )
        return self.weighted(responsibilities.sum(0), self.family.start(block, responsibilities))

    def program(self, n_components: int, block: Block) -> Program | None:
        """Steps for the compiled loop, which takes a plain mixture on one block of doubles.

        None, too, until they are in the cache or worth compiling.
        """
        rows = block.rows
        is_plain = not (self.noise_density or self.hard or self.fixed_weights)
        if type(self) is not MixtureEM or not is_plain or not isinstance(rows, np.ndarray):
            return None
        is_small = rows.size <= FEWEST_VALUES and rows.itemsize == 8
        return _program(self.family, n_components, block) if is_small else None

    def weighted(self, counts: Floats, components: Any) -> MixtureParams:
        """Starting parameters, with weights in proportion to `counts`, or equal if fixed."""
        counts = np.ones(len(counts)) if self.fixed_weights else counts
        noise_weight = _STARTING_NOISE * self.noisy
        return MixtureParams(counts * ((1 - noise_weight) / counts.sum()), components, noise_weight)

    def select(self, params: MixtureParams, order: Integers) -> MixtureParams:
        components = self.family.select(params.components, order)
        weights = params.weights[order] + _TINY
        weights *= (1 - params.noise_weight) / weights.sum()
        return MixtureParams(weights, components, params.noise_weight)

    def count_parameters(self, n_components: int) -> int:
        """Noise counts twice, for its weight and its volume, as in mclust."""
        weights = 0 if self.fixed_weights else n_components - 1 + self.noisy
        return self.family.count_parameters(n_components) + weights + self.noisy

    def row_cost(self, n_components: int) -> int:
        """About the multiplications that a pass spends on one row."""
        return self.family.slowness * (self.count_parameters(n_components) + 20 * n_components)

    def without_floor(self) -> "MixtureEM":
        return self._unfloored or self

    @cached_property
    def _unfloored(self) -> "MixtureEM | None":
        family = self.family.without_floor()
        return None if family is self.family else replace(self, family=family)


def _leave_to_python(*_: Any) -> None:
    account.seconds += _LOOP_SECONDS


@stand_in(_leave_to_python)
def _program(family: EMFamily[Any], n_components: int, block: Block) -> Program | None:
    return family.program(n_components, block)
