"""Overdispersed counts, in columns that are independent within each component."""

# mypy: no-warn-return-any

from typing import NamedTuple, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.families.base import check_counts
from miscela.families.counts.base import CountFamily
from miscela.families.poisson import PoissonFamily
from miscela.fields import Fields
from miscela.kernels import negative_binomial as kernel
from miscela.kernels.mixing import Block

_LEAST_SIZE, _GREATEST_SIZE = 1e-4, 1e12  # at which counts are all zero, and Poisson
_LEAST_START_EXCESS = 0.1  # of the mean: a start that is Poisson would be slow to leave it
_LEAST_START_SIZE = 0.1


class NegativeBinomials(NamedTuple):
    means: Floats
    """(k, d)."""
    log_sizes: Floats
    """(k, d)."""


class DispersionSums(NamedTuple):
    """(k, d) sums of responsibilities, over the rows that have the column."""

    exposure: Floats
    events: Floats
    slopes: Floats
    """Of the log density in the log size, at the present parameters."""
    curvatures: Floats


class NegativeBinomialFamily(CountFamily[NegativeBinomials]):
    """Mean m and variance m + m²/r, with a size r for each component and column.

    No sums suffice for the size, so each M-step takes one step of Newton's method towards it.
    """

    name, title = "negative_binomial", "negative binomial"
    legend = "Counts show the mean (standard deviation)."
    n_parameters, is_robust = 2, True

    def log_densities(self, components: NegativeBinomials, block: Block) -> Array:
        return kernel.log_densities(components.means, np.exp(components.log_sizes), block.rows)

    def statistics(
        self, components: NegativeBinomials, block: Block, responsibilities: Array
    ) -> DispersionSums:
        sizes = np.exp(components.log_sizes)
        return DispersionSums(*kernel.totals(components.means, sizes, block.rows, responsibilities))

    def update(
        self, components: NegativeBinomials, stats: DispersionSums, counts: Floats
    ) -> NegativeBinomials:
        check_counts(counts, stats.events, stats.exposure)
        old = NegativeBinomials(np.maximum(components.means, 0), _bounded(components.log_sizes))
        means = old.means.copy()
        np.divide(np.maximum(stats.events, 0), stats.exposure, means, where=stats.exposure > 0)
        _, _, slopes, curvatures = self.recentre(stats, old, old._replace(means=means))
        # Newton's step in r if it rises and in 1 / r if it falls. Either stops short of the peak.
        pull = abs(slopes)
        steps = np.sign(slopes) * np.log1p(pull / np.maximum(pull - curvatures, pull + 1e-300))
        return NegativeBinomials(means, _bounded(old.log_sizes + steps))

    def recentre(
        self, stats: DispersionSums, old: NegativeBinomials, new: NegativeBinomials
    ) -> DispersionSums:
        """The slopes are exact for the new mean, and right to first order for the new size."""
        exposure, events, slopes, curvatures = stats
        sizes = np.exp(old.log_sizes)
        change = (new.means - old.means) / (sizes + old.means)
        excess = (events - exposure * new.means) / (sizes + new.means)
        gain = sizes * (exposure * (change - np.log1p(change)) + excess * change)
        slopes = slopes + gain + curvatures * (new.log_sizes - old.log_sizes)
        # Where the counts are nearly Poisson, the gain is in proportion to 1 / r.
        return DispersionSums(exposure, events, slopes, curvatures - gain)

    def start(self, block: Block, responsibilities: Floats) -> NegativeBinomials:
        """By the method of moments."""
        poisson, rows = PoissonFamily(self.n_columns), block.rows.astype(np.float64)
        means = np.maximum(poisson.start(block, responsibilities).rates, 1e-6)
        exposure = np.maximum(responsibilities.T @ ~np.isnan(rows), 1e-300)
        variances = responsibilities.T @ np.nan_to_num(rows) ** 2 / exposure - means**2
        sizes = means**2 / np.maximum(variances - means, _LEAST_START_EXCESS * means)
        return NegativeBinomials(means, _bounded(np.log(np.maximum(sizes, _LEAST_START_SIZE))))

    def movement(self, before: NegativeBinomials, after: NegativeBinomials) -> Floats:
        """Both parts stay finite where a mean is zero or the counts are Poisson."""
        means = np.maximum(before.means, 0)
        old, new = (means * np.exp(-_bounded(each.log_sizes)) for each in (before, after))
        shifts = 2 * (np.sqrt(abs(after.means)) - np.sqrt(means)) / np.sqrt(1 + old)
        return np.hstack((shifts, (np.log1p(new) - np.log1p(old)) / 2**0.5))

    def draw(
        self, components: NegativeBinomials, groups: Integers, rng: np.random.Generator
    ) -> Floats:
        means, sizes = components.means[groups], np.exp(components.log_sizes[groups])
        return rng.poisson(rng.gamma(sizes, means / sizes)).astype(float)

    def expectations(self, components: NegativeBinomials) -> Floats:
        return components.means

    def variances(self, components: NegativeBinomials) -> Floats:
        return components.means + components.means**2 * np.exp(-components.log_sizes)

    def parameters(self, components: NegativeBinomials) -> dict[str, Floats]:
        return {"mean": components.means, "size": np.exp(components.log_sizes)}

    @classmethod
    def decode(
        cls, fields: Fields, n_components: int, columns: Columns
    ) -> tuple[Self, NegativeBinomials]:
        means = fields.positive("means", n_components, len(columns), or_zero=True)
        log_sizes = fields.numbers("log_sizes", n_components, len(columns))
        if not np.allclose(log_sizes, _bounded(log_sizes)):
            raise fields.complaint(
                "log_sizes", f"must be of sizes from {_LEAST_SIZE:g} to {_GREATEST_SIZE:g}"
            )
        return cls(len(columns)), NegativeBinomials(means, log_sizes)

    def tails(self, components: NegativeBinomials, counts: Floats) -> tuple[Floats, Floats]:
        from scipy.special import betainc, betaincc

        means, sizes = components.means[:, 0], np.exp(components.log_sizes[:, 0])
        arguments = counts + 1, sizes, means / (means + sizes)
        return betaincc(*arguments), betainc(*arguments)


def _bounded(log_sizes: Floats) -> Floats:
    return log_sizes.clip(np.log(_LEAST_SIZE), np.log(_GREATEST_SIZE))
