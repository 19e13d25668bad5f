"""How a column shows a Gaussian value: on a curved scale, within limits, or in place of a heap.

A mixture makes up for every misfit with more groups. So skew, long tails, a floor and a heap of
zeros belong to the column, and the groups are Gaussians behind it, where columns stay correlated.
"""

import math
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from miscela import censoring
from miscela.arrays import Array, Floats, Mask
from miscela.fields import Fields

LEAST_POWER = 1e-9  # as good as 0, where the formula has only a limit
_FARTHEST = 1e150  # whose square is still a number
_NODES = np.linspace(-16, 16, 513)  # of the trapezoid rule, which unlike Hermite's allows a kink
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_ORDERS = 40  # of the series for a covariance


class Warp(NamedTuple):
    """z = scale · sinh(power · asinh((y − origin) / softness)) / power (Jones and Pewsey, 2009).

    Well away from the origin this is a Box-Cox power, and at a power of 0 the logarithm. Unlike
    those, it maps all numbers onto all numbers, so that any new row has a density. An origin above
    the values evens a long tail below, and one among them a long tail on both sides.
    """

    origin: Any
    softness: Any
    power: Any
    scale: Any = 1.0

    def latent(self, values: Floats) -> tuple[Floats, Floats]:
        """z, and log dz/dy."""
        offsets, power = values - self.origin, np.maximum(self.power, LEAST_POWER)
        bent = power * np.arcsinh(offsets / self.softness)
        slopes = self.scale * np.cosh(bent) / np.hypot(offsets, self.softness)
        return self.scale / power * np.sinh(bent), np.log(slopes)

    def shown(self, latent: Floats) -> Floats:
        power = max(self.power, LEAST_POWER)
        with np.errstate(over="ignore"):
            offsets = self.softness * np.sinh(np.arcsinh(latent * power / self.scale) / power)
        values: Floats = self.origin + offsets.clip(-_FARTHEST, _FARTHEST)
        return values


LOGARITHM = Warp(0.0, 1e-50, 0.0)
"""That of a column which is declared lognormal, and so takes positive values only."""


class Form(NamedTuple):
    """That of one column. With the defaults, the column shows its Gaussian as it is."""

    warp: Warp | None = None
    floor: float = -math.inf
    ceiling: float = math.inf
    """The values that stand for all below and all above them."""
    heap: float | None = None
    """A value that each group gives with a chance of its own, whatever the Gaussian is."""
    step: float = 0.0
    """Between recorded values. One that is within half a step of those three counts as it."""
    grain: float = 0.0
    """The round number on whose multiples the values heap, if they do."""

    @property
    def limits(self) -> tuple[float, float]:
        return self.floor + self.step / 2, self.ceiling - self.step / 2

    @property
    def is_limited(self) -> bool:
        return math.isfinite(self.floor) or math.isfinite(self.ceiling)

    @property
    def coarseness(self) -> float:
        """The width of a rounding cell."""
        return max(self.step, self.grain)

    @property
    def n_parameters(self) -> int:
        """Those of the warp."""
        return 0 if self.warp is None or self.is_lognormal else 1 + bool(self.warp.origin)

    @property
    def is_lognormal(self) -> bool:
        return self.warp is not None and self.warp[:3] == LOGARITHM[:3]

    def at_heap(self, cells: Floats) -> Mask:
        if self.heap is None:
            return np.zeros(cells.shape, bool)
        return abs(cells - self.heap) <= self.step / 2

    def bounded(self, cells: Floats) -> tuple[Floats, Array]:
        """The values, with limits for cells beyond them and gaps for the heap, and their sides."""
        values, sides = censoring.at_limits(cells), censoring.sides(cells)
        values, (low, high) = np.where(self.at_heap(cells), np.nan, values), self.limits
        own = (values > high).astype(int) - (values < low)
        return values.clip(low, high), np.where(sides, sides, own)

    def latent(self, values: Floats) -> tuple[Floats, Floats]:
        return self.warp.latent(values) if self.warp else (values, np.zeros(np.shape(values)))

    def hidden(self, cells: Floats) -> tuple[Floats, Floats]:
        """The Gaussian's cells, and the log Jacobian of each that is exact."""
        values, sides = self.bounded(cells)
        latent, logs = self.latent(values)
        return censoring.censored(latent, sides), np.where(sides, 0.0, np.nan_to_num(logs))

    def blur(self, values: Floats, weights: Floats) -> Floats:
        """The latent variance of a rounding cell, at those of these values that repeat most."""
        distinct, codes = np.unique(values, return_inverse=True)
        ties, slopes = np.bincount(codes, weights) ** 2, np.exp(self.latent(distinct)[1])
        return np.asarray((self.coarseness * slopes) ** 2 @ ties / (12 * ties.sum() or 1.0))

    def shown(self, latent: Floats) -> Floats:
        """What the column records, unless that is the heap."""
        values, (low, high) = self.warp.shown(latent) if self.warp else latent, self.limits
        return np.select([values < low, values > high], [self.floor, self.ceiling], values)

    def moments(self, means: Floats, spreads: Floats) -> tuple[Floats, Floats, Floats]:
        """Of what is shown for these Gaussians: means, variances and Hermite coefficients.

        Two columns whose Gaussians have the correlation ρ have the covariance Σ_m a_m b_m ρ^m
        (Mehler, 1866).
        """
        values = self.shown(means[..., None] + spreads[..., None] * _NODES)
        offsets = values - (own := values @ _WEIGHTS)[..., None]
        return own, offsets**2 @ _WEIGHTS, offsets * _WEIGHTS @ _hermite_polynomials()

    def on_log_scale(self, means: Floats, variances: Floats) -> dict[str, Floats]:
        """The usual parameters, if it is lognormal."""
        assert self.warp
        scale = self.warp.scale
        return {"meanlog": np.log(self.shown(means)), "sdlog": np.sqrt(variances) / scale}

    def encode(self) -> dict[str, Any]:
        """What differs from the defaults."""
        own = {name: x for name, x in self._asdict().items() if x != self._field_defaults[name]}
        return own | {"warp": self.warp._asdict()} if self.warp else own

    @classmethod
    def decode(cls, fields: Fields) -> Self:
        warp = None
        if "warp" in fields:
            own = fields.record("warp")
            sizes = own.positive("softness"), own.positive("power", or_zero=True)
            warp = Warp(*map(float, (own.numbers("origin"), *sizes, own.positive("scale"))))
        return cls(warp, **{x: float(fields.numbers(x)) for x in cls._fields[1:] if x in fields})


PLAIN = Form()


@cache
def _hermite_polynomials() -> Floats:
    """(nodes, orders) orthonormal, from the first order on."""
    polynomials = np.polynomial.hermite_e.hermevander(_NODES, _ORDERS)[:, 1:]
    return np.asarray(polynomials / np.sqrt(np.arange(1.0, _ORDERS + 1).cumprod()))
