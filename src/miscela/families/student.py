"""Multivariate t components, whose heavy tails keep outliers from pulling on a group."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.families.digamma import inverse_shapes
from miscela.families.gaussian import GaussianFamily, Gaussians
from miscela.fields import Fields
from miscela.kernels.bisection import first_true
from miscela.kernels.gaussian import Moments
from miscela.kernels.mixing import Block

FEWEST_DOFS, MOST_DOFS = 0.5, 200.0
_STARTING_DOFS = 8.0
_HORIZON = 1e100  # spreads from a mean: as far as squares can safely go
_LEVEL = 1e-9  # log densities that differ by less at the horizon are level there


@dataclass(frozen=True, eq=False)
class StudentFamily(GaussianFamily):
    """t(μ_k, Σ_k, ν_k), as a Gaussian with a gamma-distributed scale (Peel and McLachlan, 2000)."""

    name, title = "student", "Student's t"
    stored_options = (*GaussianFamily.stored_options, "dof")
    legend = "Measurements show the centre (scale)."
    is_robust = spares_categories = True
    takes_censored = False
    settings = ("dof",)

    dof: float | str = "estimate"
    """ν, unless each component is to have an estimate of its own."""

    def update(self, components: Gaussians, stats: Moments, counts: Floats) -> Gaussians:
        updated = super().update(components, stats, counts)
        return updated._replace(dofs=self._estimate_dofs(stats, counts))

    def start(self, block: Block, responsibilities: Floats) -> Gaussians:
        return self._with_starting_dofs(super().start(block, responsibilities))

    def from_stored(self, means: Floats, matrices: Floats) -> Gaussians:
        return self._with_starting_dofs(super().from_stored(means, matrices))

    def count_parameters(self, n_components: int) -> int:
        return super().count_parameters(n_components) + n_components * isinstance(self.dof, str)

    def movement(self, before: Gaussians, after: Gaussians) -> Floats:
        tails = np.log(_dofs(after) / _dofs(before)) / math.sqrt(2)
        return np.column_stack((super().movement(before, after), tails))

    def draw(self, components: Gaussians, groups: Integers, rng: np.random.Generator) -> Floats:
        dofs = _dofs(components)[groups]
        stretch = np.sqrt(dofs / rng.chisquare(dofs))[:, None]
        deviations = self.structure.draw(components.covariances.matrices, groups, rng)
        return components.means[groups] + stretch * deviations

    def encode(self, components: Gaussians) -> dict[str, Any]:
        return {**super().encode(components), "dofs": components.dofs}

    @classmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> tuple[Self, Gaussians]:
        family, components = super().decode(fields, n_components, columns)
        return family, components._replace(dofs=fields.positive("dofs", n_components))

    def condition(
        self, components: Gaussians, kept: Integers, given: Integers, values: Floats
    ) -> tuple[Self, Gaussians]:
        """p given cells at squared distance D add p to ν, and scale Σ by (ν + D) / (ν + p)."""
        means, matrices = self._regress(components, kept, given, values)
        family, known = self.marginal(components, given)
        dofs = _dofs(components) + len(given)
        stretch = (_dofs(components) + family.distances(known, Block(values[None]))[0]) / dofs
        return self._narrowed(means, self.structure.scaled(matrices, stretch), dofs, rescaled=True)

    def _log_tails(self, components: Gaussians, standardised: Floats) -> Array:
        from scipy.special import betaln, stdtr

        dofs = _dofs(components)
        with np.errstate(divide="ignore", invalid="ignore"):
            tails = np.log(stdtr(dofs, standardised))
            # Where that underflows, the first term of the incomplete beta function's series.
            log_x = -np.logaddexp(0, 2 * np.log(-standardised) - np.log(dofs))
            leading = dofs / 2 * log_x - np.log(-np.expm1(log_x)) / 2
        return np.where(tails > -700, tails, leading - np.log(dofs) - betaln(dofs / 2, 0.5))

    def _radii(self, components: Gaussians, drops: Floats) -> Floats:
        return np.sqrt(_dofs(components) * np.expm1(2 * drops / (_dofs(components) + 1)))

    def _roots(
        self,
        components: Gaussians,
        first: Integers,
        second: Integers,
        shift: Floats,
        ratio: Floats,
        lead: Floats,
    ) -> Floats:
        """The log ratio turns at the roots of a cubic, so it has at most one zero between them."""
        own, other = _dofs(components)[first], _dofs(components)[second]

        def log_ratio(z: Floats) -> Floats:
            falls = (own + 1) * np.log1p(z**2 / own)
            return lead + ((other + 1) * np.log1p((z - shift) ** 2 / (other * ratio)) - falls) / 2

        edges = np.full((5, len(first)), _HORIZON)
        edges[0] = -_HORIZON
        z = np.polynomial.Polynomial([0, 1])
        for pair, (a, b, m, r) in enumerate(zip(own, other, shift, ratio, strict=True)):
            slope = (a + 1) * z * (b * r + (z - m) ** 2) - (b + 1) * (z - m) * (a + z**2)
            turns = np.sort(slope.roots().real)
            edges[1 : 1 + len(turns), pair] = turns
        heights = log_ratio(edges)
        signs = np.where((abs(edges) == _HORIZON) & (abs(heights) < _LEVEL), 0, np.sign(heights))
        roots = first_true(lambda z: log_ratio(z) * signs[1:] >= 0, edges[:-1], edges[1:])
        return np.where(signs[:-1] * signs[1:] < 0, roots, np.nan)

    def _with_starting_dofs(self, components: Gaussians) -> Gaussians:
        dof = _STARTING_DOFS if isinstance(self.dof, str) else self.dof
        return components._replace(dofs=np.full(len(components.means), dof, float))

    def _estimate_dofs(self, stats: Moments, counts: Floats) -> Floats:
        """Solve log(ν/2) - ψ(ν/2) = -1 - mean(E[log u] - E[u])."""
        if not isinstance(self.dof, str):
            return np.full(len(counts), self.dof, float)
        target = np.clip(-1 - stats.log_scale / np.maximum(counts, 1e-300), 1e-4, 1e2)
        dofs: Floats = np.clip(2 / inverse_shapes(target), FEWEST_DOFS, MOST_DOFS)
        return dofs


def _dofs(components: Gaussians) -> Floats:
    assert components.dofs is not None
    return components.dofs
