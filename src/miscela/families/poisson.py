"""Columns of counts that are independent within each component."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.errors import CollapseError, InputError
from miscela.families.family import Family
from miscela.kernels import poisson as kernel
from miscela.kernels.mixing import Block

_START_BLUR = 0.05  # no rate starts below this share of its column's mean, or of one event
_OVERSHOOT = 1e-6  # of the total mass: a sum that is negative by less is on the boundary


class Poissons(NamedTuple):
    rates: Floats
    """(k, d)."""


class PoissonSums(NamedTuple):
    events: Floats
    """(d, k) Σ share · count."""
    exposure: Floats
    """(d, k) Σ share, over the rows that have the column."""


@dataclass(frozen=True)
class PoissonFamily(Family[Poissons]):
    """f(x) = Π_j exp(-λ_kj) λ_kj^x_j / x_j!, over the cells that a row has."""

    descriptions: tuple[str, ...]
    """How a message refers to each column."""

    def log_densities(self, components: Poissons, block: Block) -> Array:
        log_densities, fault = kernel.log_densities(components.rates, block.rows)
        if fault >= 0:
            row, column = divmod(fault, len(self.descriptions))
            raise InputError(
                f"There is {block.rows[row, column]} in {self.descriptions[column]}, but Poisson "
                "counts must be whole numbers from 0 up. Correct it, or fit the column as "
                "'gaussian'."
            )
        return log_densities

    def statistics(
        self, components: Poissons, block: Block, responsibilities: Array
    ) -> PoissonSums:
        return PoissonSums(*kernel.totals(block.rows, responsibilities))

    def update(self, components: Poissons, stats: PoissonSums, counts: Floats) -> Poissons:
        if min(stats.events.min(), stats.exposure.min()) < -_OVERSHOOT * counts.sum():
            raise CollapseError("A component has a negative count.")
        return Poissons(_rates(stats, components.rates.copy()))

    def start(self, block: Block, responsibilities: Floats) -> Poissons:
        sums = PoissonSums(*kernel.totals(block.rows, responsibilities))
        pooled = PoissonSums(*(sums.sum(1, keepdims=True) for sums in sums))
        overall = _rates(pooled, np.ones((1, len(self.descriptions))))
        own = _rates(sums, overall.repeat(responsibilities.shape[1], 0))
        # EM could not raise a rate from zero.
        return Poissons(np.maximum(own, _START_BLUR * np.minimum(overall, 1)))

    def reorder(self, stats: PoissonSums, order: Integers) -> PoissonSums:
        return PoissonSums(*(sums.take(order, axis=1) for sums in stats))

    def count_parameters(self, n_components: int) -> int:
        return n_components * len(self.descriptions)

    def movement(self, before: Poissons, after: Poissons) -> Floats:
        """2 Δ√λ, which stays finite on the boundary."""
        change: Floats = np.sqrt(abs(after.rates)) - np.sqrt(abs(before.rates))
        return 2 * change

    def draw(self, components: Poissons, groups: Integers, rng: np.random.Generator) -> Floats:
        return rng.poisson(components.rates[groups]).astype(float)

    def expectations(self, components: Poissons) -> Floats:
        return components.rates

    def embed(self, block: Block) -> Floats:
        """Anscombe's transform, under which every component has a variance near one."""
        roots: Floats = np.sqrt(np.abs(block.rows, dtype=np.float64) + 3 / 8)
        return 2 * roots


def _rates(sums: PoissonSums, fallback: Floats) -> Floats:
    """Events for each unit of exposure, written over `fallback` where there is any."""
    events, exposure = sums.events.T, sums.exposure.T
    np.divide(np.maximum(events, 0), exposure, out=fallback, where=exposure > 0)
    return fallback
