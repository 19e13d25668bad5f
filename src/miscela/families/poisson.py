"""Columns of counts that are independent within each component."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.families.base import check_counts
from miscela.families.counts.base import LONG_TAIL, REACH, CountFamily
from miscela.families.family import Spectrum
from miscela.fields import Fields
from miscela.kernels import poisson as kernel
from miscela.kernels.mixing import Block, Mixing

_START_BLUR = 0.05  # no rate starts below this share of its column's mean, or of one event
_COUNTS_IN_A_SPREAD = 250  # of a huge rate, that are enough to stand for all of them


class Poissons(NamedTuple):
    rates: Floats
    """(k, d)."""


class PoissonSums(NamedTuple):
    events: Floats
    """(d, k) Σ responsibility · count."""
    exposure: Floats
    """(d, k) Σ responsibility, over the rows that have the column."""


class PoissonFamily(CountFamily[Poissons]):
    """f(x) = Π_j exp(-λ_kj) λ_kj^x_j / x_j!, over the cells that a row has."""

    name, title, since_format = "poisson", "Poisson", 1
    legend = "Counts show the rate."
    has_free_spread = False

    def log_densities(self, components: Poissons, block: Block) -> Array:
        return kernel.log_densities(components.rates, block.rows)

    def statistics(
        self, components: Poissons, block: Block, responsibilities: Array
    ) -> PoissonSums:
        return _totals(block, responsibilities)

    def update(self, components: Poissons, stats: PoissonSums, counts: Floats) -> Poissons:
        check_counts(counts, stats.events, stats.exposure)
        return Poissons(_rates(stats, components.rates.copy()))

    def start(self, block: Block, responsibilities: Floats) -> Poissons:
        sums = _totals(block, responsibilities)
        pooled = PoissonSums(*(each.sum(1, keepdims=True) for each in sums))
        overall = _rates(pooled, np.ones((1, self.n_columns)))
        own = _rates(sums, overall.repeat(responsibilities.shape[1], 0))
        # EM could not raise a rate from zero.
        return Poissons(np.maximum(own, _START_BLUR * np.minimum(overall, 1)))

    def reorder(self, stats: PoissonSums, order: Integers) -> PoissonSums:
        return PoissonSums(*(sums.take(order, axis=1) for sums in stats))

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

    @classmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> tuple[Self, Poissons]:
        rates = fields.positive("rates", n_components, len(columns), or_zero=True)
        return cls(len(columns)), Poissons(rates)

    def variances(self, components: Poissons) -> Floats:
        return components.rates

    def attributes(self, components: Poissons) -> dict[str, Any]:
        return {"rates": list(components.rates.T)}

    def surprises(
        self, components: Poissons, block: Block, groups: Integers, counts: Floats | None
    ) -> Array:
        return _surprises(block.rows.astype(np.float64), components.rates[groups])

    def spectra(self, components: Poissons, group: int) -> list[Spectrum]:
        spectra = []
        for rate in components.rates[group]:
            spread = math.sqrt(rate)
            low, high = max(rate - REACH * spread, 0), rate + REACH * spread + LONG_TAIL
            counts = np.arange(math.floor(low), high, max(spread // _COUNTS_IN_A_SPREAD, 1))
            surprises = _surprises(counts, rate)
            chances = np.exp(-surprises)
            spectra.append(Spectrum(surprises, chances / chances.sum()))
        return spectra

    def tails(self, components: Poissons, counts: Floats) -> tuple[Floats, Floats]:
        from scipy.special import pdtr, pdtrc

        return pdtr(counts, components.rates.T), pdtrc(counts, components.rates.T)

    def crossings(self, components: Poissons, mixing: Mixing) -> Floats:
        """Halfway between the two counts on either side of each crossing."""
        rates = np.maximum(components.rates[:, 0], kernel.LEAST_RATE)
        heights, slopes = mixing.log_weights - rates, np.log(rates)
        points: Floats = np.floor((heights - heights[:, None]) / (slopes[:, None] - slopes)) + 0.5
        return points[points > 0]


def _totals(block: Block, responsibilities: Floats) -> PoissonSums:
    counts = np.fmax(block.rows, 0) if block.has_missing else block.rows
    return PoissonSums(counts.T @ responsibilities, ~np.isnan(block.rows.T) @ responsibilities)


def _rates(sums: PoissonSums, fallback: Floats) -> Floats:
    """Events for each unit of exposure, written over `fallback` where there is any."""
    events, exposure = sums.events.T, sums.exposure.T
    np.divide(np.maximum(events, 0), exposure, out=fallback, where=exposure > 0)
    return fallback


def _surprises(counts: Floats, rates: Floats) -> Array:
    from scipy.special import gammaln, xlogy

    modes = np.floor(rates)
    surprises = gammaln(counts + 1) - gammaln(modes + 1) - xlogy(counts - modes, rates)
    return np.maximum(surprises, 0.0)
