"""Poisson components as distributions."""

import math
from typing import Any, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.covariance import expand
from miscela.data.columns import Columns
from miscela.families.poisson import PoissonFamily, Poissons
from miscela.kernels.mixing import Block, Mixing
from miscela.kernels.poisson import LEAST_RATE
from miscela.models.document import Fields
from miscela.models.laws.law import Law, Spectrum

_REACH, _LONG_TAIL = 40, 200  # spreads, and counts beyond them, until a probability underflows
_COUNTS_IN_A_SPREAD = 250  # of a huge rate, that are enough to stand for all of them


class PoissonLaw(Law):
    """Independent columns of counts, with (k, d) rates."""

    name = "poisson"
    discrete = True

    family: PoissonFamily
    components: Poissons

    def __init__(self, rates: Floats, descriptions: tuple[str, ...]) -> None:
        self.family = PoissonFamily(descriptions)
        self.components = Poissons(np.array(rates, np.float64, order="C"))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.components.rates, self.family.descriptions)

    @classmethod
    def of(cls, family: PoissonFamily, components: Poissons) -> Self:
        return cls(components.rates, family.descriptions)

    @classmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> Self:
        rates = fields.positive("rates", n_components, len(columns), or_zero=True)
        return cls(rates, tuple(f"column {name!r}" for name in columns.names))

    def encode(self) -> dict[str, Any]:
        return {"rates": self.components.rates.tolist()}

    @property
    def covariances(self) -> Floats:
        return expand(self.components.rates, len(self.components.rates))

    @property
    def traits(self) -> dict[str, Any]:
        return {"rates": list(self.components.rates.T)}

    def marginal(self, kept: Integers) -> Self:
        descriptions = tuple(self.family.descriptions[column] for column in kept)
        return type(self)(self.components.rates[:, kept], descriptions)

    def impute(self, block: Block, memberships: Array) -> Array:
        return np.where(np.isnan(block.rows), memberships @ self.components.rates, block.rows)

    def surprises(self, block: Block, groups: Integers) -> Array:
        return _surprises(block.rows.astype(np.float64), self.components.rates[groups])

    def spectra(self, group: int) -> list[Spectrum]:
        spectra = []
        for rate in self.components.rates[group]:
            spread = math.sqrt(rate)
            low, high = max(rate - _REACH * spread, 0), rate + _REACH * spread + _LONG_TAIL
            counts = np.arange(math.floor(low), high, max(spread // _COUNTS_IN_A_SPREAD, 1))
            surprises = _surprises(counts, rate)
            chances = np.exp(-surprises)
            spectra.append(Spectrum(surprises, chances / chances.sum()))
        return spectra

    def nearer_tails(self, points: Floats) -> tuple[Array, Floats]:
        from scipy.special import pdtr, pdtrc

        rates, counts = self.components.rates[:, 0], np.clip(points, 0, 1e300)
        below = np.where(points < 0, 0.0, pdtr(counts, rates))
        with np.errstate(divide="ignore"):
            return below > 0.5, np.log(np.where(below > 0.5, pdtrc(counts, rates), below))

    def crossings(self, mixing: Mixing) -> Floats:
        """Halfway between the two counts on either side of each crossing."""
        rates = np.maximum(self.components.rates[:, 0], LEAST_RATE)
        heights, slopes = mixing.log_weights - rates, np.log(rates)
        points: Floats = np.floor((heights - heights[:, None]) / (slopes[:, None] - slopes)) + 0.5
        return points[points > 0]


def _surprises(counts: Floats, rates: Floats) -> Array:
    from scipy.special import gammaln, xlogy

    modes = np.floor(rates)
    surprises = gammaln(counts + 1) - gammaln(modes + 1) - xlogy(counts - modes, rates)
    return np.maximum(surprises, 0.0)
