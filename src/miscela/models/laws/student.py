"""Student's t components as distributions."""

from typing import Any, Self

import numpy as np
from numpy.polynomial import Polynomial

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.families.student import StudentFamily
from miscela.kernels.bisection import first_true
from miscela.kernels.mixing import Block
from miscela.models.document import Fields
from miscela.models.laws.gaussian import GaussianLaw

_HORIZON = 1e100  # spreads from a mean: as far as squares can safely go
_LEVEL = 1e-9  # log densities that differ by less at the horizon are level there


class StudentLaw(GaussianLaw):
    """t(μ_k, Σ_k, ν_k), where Σ_k is the scale matrix."""

    name = "student"
    family_type = StudentFamily

    @classmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> Self:
        ellipsoids = cls._decode_ellipsoids(fields, n_components, len(columns))
        return cls.checked(*ellipsoids, fields.positive("dofs", n_components))

    def encode(self) -> dict[str, Any]:
        return {**super().encode(), "dofs": self._dofs.tolist()}

    @property
    def traits(self) -> dict[str, Any]:
        return {**super().traits, "dofs": self._dofs}

    def condition(self, kept: Integers, given: Integers, values: Floats) -> Self:
        """p given cells at squared distance D add p to ν, and scale Σ by (ν + D) / (ν + p)."""
        means, matrices = self._regress(kept, given, values)
        dofs = self._dofs + len(given)
        stretch = (self._dofs + self.marginal(given)._distances(Block(values[None]))[0]) / dofs
        return self._narrowed(means, (matrices.T * stretch).T, dofs, rescaled=True)

    def _beyond(self, distances: Floats, n_seen: Integers, groups: Integers) -> Array:
        from scipy.special import fdtrc

        return fdtrc(n_seen, self._dofs[groups], distances / n_seen)

    def _log_tails(self, standardised: Floats) -> Array:
        from scipy.special import betaln, stdtr

        dofs = self._dofs
        with np.errstate(divide="ignore", invalid="ignore"):
            tails = np.log(stdtr(dofs, standardised))
            # Where that underflows, the first term of the incomplete beta function's series.
            log_x = -np.logaddexp(0, 2 * np.log(-standardised) - np.log(dofs))
            leading = dofs / 2 * log_x - np.log(-np.expm1(log_x)) / 2
        return np.where(tails > -700, tails, leading - np.log(dofs) - betaln(dofs / 2, 0.5))

    def _radii(self, drops: Floats) -> Floats:
        return np.sqrt(self._dofs * np.expm1(2 * drops / (self._dofs + 1)))

    def _roots(
        self, first: Integers, second: Integers, shift: Floats, ratio: Floats, lead: Floats
    ) -> Floats:
        """The log ratio turns at the roots of a cubic, so it has at most one zero between them."""
        own, other = self._dofs[first], self._dofs[second]

        def log_ratio(z: Floats) -> Floats:
            falls = (own + 1) * np.log1p(z**2 / own)
            return lead + ((other + 1) * np.log1p((z - shift) ** 2 / (other * ratio)) - falls) / 2

        edges = np.full((5, len(first)), _HORIZON)
        edges[0] = -_HORIZON
        z = Polynomial([0, 1])
        for pair, (a, b, m, r) in enumerate(zip(own, other, shift, ratio, strict=True)):
            slope = (a + 1) * z * (b * r + (z - m) ** 2) - (b + 1) * (z - m) * (a + z**2)
            turns = np.sort(slope.roots().real)
            edges[1 : 1 + len(turns), pair] = turns
        heights = log_ratio(edges)
        signs = np.where((abs(edges) == _HORIZON) & (abs(heights) < _LEVEL), 0, np.sign(heights))
        roots = first_true(lambda z: log_ratio(z) * signs[1:] >= 0, edges[:-1], edges[1:])
        return np.where(signs[:-1] * signs[1:] < 0, roots, np.nan)

    @property
    def _dofs(self) -> Floats:
        assert self.components.dofs is not None
        return self.components.dofs
