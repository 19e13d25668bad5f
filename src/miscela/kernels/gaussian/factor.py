"""Passes over a block of rows for components with Σ = ΛΛᵀ + Ψ, in O(dq) for each row.

A whitener is (1 + q, d): the diagonal of Ψ^-½, and below it A = ΛᵀΨ^-½. With y = Ψ^-½ (x − μ), the
expected factors are z = (I + AAᵀ)⁻¹ A y, and the squared distance is |y − Aᵀz|² + |z|². That is
Woodbury's identity as a sum of squares, which does not cancel when a noise variance is near zero.

A second moment is (1 + q, d + q). With e = x − μ − Λz, its first row starts with Σ e², and the
others hold Σ z eᵀ and then Σ z zᵀ.
"""

# mypy: no-warn-return-any

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels import e_step
from miscela.kernels.devices import beside, cut, in_c_order, is_on_device, tiles
from miscela.kernels.gaussian.passes import Passes, Radial, Tile
from miscela.kernels.gaussian.shapes import Shapes
from miscela.kernels.mixing import Block, Mixing, Totals

_TILE_VALUES = 2**16  # two arrays of this size stay in the cache
_FEWEST_ROWS, _FEWEST_EXPANDED_ROWS = 32, 256  # or a tile's sums would cost more than its rows
_WELL_SCALED = 1e4  # squares in the noise's units, whose difference then keeps twelve digits
_GREATEST_SCALE = 1e100  # whose square is still a number


class FactorAxes(NamedTuple):
    """A = rotation · loadings, where the loadings' rows are orthogonal."""

    rotation: Floats
    """(k, q, q)."""
    loadings: Floats
    """(k, q, d), the strongest first."""
    uncertainties: Floats
    """(k, q, 1) variances of the rotated factors given a whole row: 1 / (1 + |loadings|²)."""

    @classmethod
    def of(cls, whiteners: Floats) -> "FactorAxes":
        given = whiteners[:, 1:]
        if (gram := given @ given.mT).max() < _WELL_SCALED * given.shape[2] ** 0.5:
            squares, rotation = np.linalg.eigh(-gram)
            return cls(rotation, rotation.mT @ given, 1 / (1 - squares[:, :, None]))
        axes, strengths, rotation = np.linalg.svd(given.mT, full_matrices=False)
        strengths = strengths[:, :, None]
        return cls(rotation.mT, strengths * axes.mT, 1 / (1 + strengths**2))

    @property
    def unexplained(self) -> Floats:
        """(k, d) the diagonal of Ψ Σ⁻¹."""
        explained = (self.uncertainties.mT @ self.loadings**2)[:, 0]
        return np.maximum(1 - explained, self.uncertainties[:, 0])


class _Turned:
    """The components with their factors rotated so that I + AAᵀ is diagonal, where the rows lie.

    A row with gaps then has a matrix that is nearly diagonal, and accurate however ill-scaled.
    """

    def __init__(self, shapes: Shapes, rows: Array) -> None:
        means, whiteners, self.log_scales, dofs = shapes
        radial = Radial.of(self.log_scales, dofs, means.shape[1])
        self.means, self.scales, self.radial = beside(
            (means[:, None], whiteners[:, :1], radial), rows
        )
        self.rotation, self.loadings, self.uncertainties = beside(FactorAxes.of(whiteners), rows)
        self.origin = means.mean(0)

    @cached_property
    def offsets(self) -> Floats:
        """(k, 1, d) of the means from the origin, in the noise's units."""
        return (self.means - self.origin) * self.scales

    @cached_property
    def linear_terms(self) -> tuple[Floats, Floats]:
        """From x less the origin to y's products with the offsets and the loadings."""
        both = np.concatenate((self.offsets, self.loadings), axis=1)
        return (both * self.scales).reshape(-1, both.shape[2]), both @ self.offsets.mT

    @cached_property
    def products(self) -> Floats:
        """(k, q², d) what each column adds to the factors' precision."""
        k, _, d = self.loadings.shape
        return (self.loadings[:, :, None] * self.loadings[:, None]).reshape(k, -1, d)

    def is_well_scaled(self) -> bool:
        reach = max(abs(self.offsets).max(), abs(self.loadings).max())
        return bool(reach < _WELL_SCALED**0.5 and self.scales.max() < _GREATEST_SCALE)


class _FactorTile(Tile):
    scores: Array
    """(k, q, n) the expected factors."""

    def __init__(self, turned: _Turned, at: slice, block: Block) -> None:
        self.turned = turned
        super().__init__(at, block, turned.radial)

    def memberships(self, mixing: Mixing) -> tuple[Totals, Array]:
        return e_step.expect(in_c_order(self.log_densities()), mixing, self.block)

    def _sums(self, weights: Array, responsibilities: Array) -> tuple[Array, Array]:
        xp, scales, rotation = self.xp, self.turned.scales, self.turned.rotation
        own = in_c_order(weights.T)[:, None, :]
        weighted = xp.concat([own, own * self.scores], axis=1)
        first, squares, cross, scores = self._turned_sums(weighted, responsibilities)
        top = xp.concat([squares / scales**2, 0 * rotation[:, :1, :]], axis=2)
        below = rotation @ xp.concat([cross / scales, scores @ rotation.mT], axis=2)
        return (first / scales)[:, 0, :], xp.concat([top, below], axis=1)

    @abstractmethod
    def _turned_sums(self, weighted: Array, responsibilities: Array) -> tuple[Array, ...]:
        """Σ y, Σ e², Σ z eᵀ and Σ z zᵀ, of the rotated factors and in the noise's units.

        `weighted` is (k, 1 + q, n): the weights, and then their products with the scores.
        """


class _ExpandedTile(_FactorTile):
    """Whole NumPy rows, with the squares multiplied out about one origin.

    All the components then share a few large matrix products, which is several times as fast. It
    cancels, so it serves only where means and loadings are moderate beside the noise.
    """

    def _squares(self) -> Array:
        turned, (slopes, intercepts) = self.turned, self.turned.linear_terms
        self.rows = self.block.rows - turned.origin
        self.squares = self.rows * self.rows
        linear = (slopes @ self.rows.T).reshape(*intercepts.shape[:2], -1) - intercepts
        self.scores = linear[:, 1:] * turned.uncertainties
        squares = turned.scales[:, 0] ** 2 @ self.squares.T - 2 * linear[:, 0] - intercepts[:, 0]
        return abs(squares - np.einsum("kqn,kqn->kn", self.scores, linear[:, 1:]))

    def _turned_sums(self, weighted: Floats, responsibilities: Floats) -> tuple[Floats, ...]:
        loadings, scales, offsets = self.turned.loadings, self.turned.scales, self.turned.offsets
        k, q, d = loadings.shape
        about_origin = (weighted.reshape(k * (1 + q), -1) @ self.rows).reshape(k, -1, d) * scales
        sums = about_origin - weighted.sum(2, keepdims=True) * offsets
        scores = weighted[:, 1:] @ self.scores.mT
        cross = sums[:, 1:] - scores @ loadings
        squares = (weighted[:, 0] @ self.squares)[:, None] * scales**2
        squares -= offsets * (about_origin[:, :1] + sums[:, :1])
        squares -= (loadings * (sums[:, 1:] + cross)).sum(1, keepdims=True)
        return sums[:, :1], squares, cross, scores


class _ResidualTile(_FactorTile):
    """Whole rows in the array API, by their (k, n, d) residuals."""

    def _squares(self) -> Array:
        self.residuals = self.block.rows - self.turned.means
        self.residuals *= self.turned.scales
        scores = self._explain()
        self.scores = scores.mT
        return self.xp.vecdot(self.residuals, self.residuals) + self.xp.vecdot(scores, scores)

    def _explain(self) -> Array:
        """Give the (k, n, q) expected factors, and take their part out of the residuals."""
        scores = self.residuals @ self.turned.loadings.mT * self.turned.uncertainties.mT
        self.residuals -= scores @ self.turned.loadings
        return scores

    def _turned_sums(self, weighted: Array, responsibilities: Array) -> tuple[Array, ...]:
        cross, scores = weighted @ self.residuals, weighted @ self.scores.mT
        first = cross[:, :1, :] + scores[:, :1, :] @ self.turned.loadings
        self.residuals *= self.residuals
        return first, weighted[:, :1, :] @ self.residuals, cross[:, 1:, :], scores[:, 1:, :]


class _IncompleteTile(_ResidualTile):
    """NumPy rows with gaps. Given the factors the cells are independent, so a gap drops a term."""

    def _explain(self) -> Array:
        turned, missing, (k, q, _) = (
            self.turned,
            np.isnan(self.block.rows),
            self.turned.loadings.shape,
        )
        self.gaps = np.flatnonzero(missing.any(1))
        self.seen = 1.0 - missing[self.gaps]
        precisions = (self.seen @ turned.products.mT).reshape(k, -1, q, q) + np.eye(q)
        self.covariances = np.linalg.inv(precisions)
        self._allow_for_gaps(precisions, missing)
        self.residuals[:, missing] = 0
        pulls = self.residuals @ turned.loadings.mT
        scores = pulls * turned.uncertainties.mT
        scores[:, self.gaps] = (self.covariances @ pulls[:, self.gaps, :, None])[..., 0]
        self.residuals -= scores @ turned.loadings
        self.residuals[:, missing] = 0
        return scores

    def _allow_for_gaps(self, precisions: Floats, missing: Array) -> None:
        """Make the densities those of the observed cells."""
        turned = self.turned
        whole = -np.log(turned.uncertainties).sum(1)
        log_scales = turned.log_scales - missing @ np.log(turned.scales[:, 0]).T
        log_scales[self.gaps] += (whole - np.linalg.slogdet(precisions)[1]).T / 2
        self.radial = Radial.of(log_scales, turned.radial.dofs, np.sum(~missing, 1, keepdims=True))

    def _turned_sums(self, weighted: Floats, responsibilities: Floats) -> tuple[Floats, ...]:
        """With the covariances of z and e given the observed cells.

        Each is that of the factors or the noise themselves, less what a whole row would leave.
        """
        first, squares, cross, scores = super()._turned_sums(weighted, responsibilities)
        loadings, shares = self.turned.loadings, responsibilities[self.gaps].T
        k, q, d = loadings.shape
        hidden = self.covariances.reshape(k, -1, q * q) * shares[:, :, None]
        whole = shares.sum(1)[:, None, None] * self.turned.uncertainties
        by_column = (hidden.mT @ self.seen).reshape(k, q, q, d)
        excess = np.einsum("kabj,kbj->kaj", by_column, loadings) - whole * loadings
        squares[:, 0] += (excess * loadings).sum(1) + shares @ (1 - self.seen)
        return (
            first,
            squares,
            cross - excess,
            scores + hidden.sum(1).reshape(k, q, q) - whole * np.eye(q),
        )

    def imputed(self, memberships: Floats) -> Array:
        turned, rows = self.turned, self.block.rows
        means = turned.means + self.scores.mT @ (turned.loadings / turned.scales)
        filled = np.einsum("nk,knd->nd", memberships[:, : len(means)], means)
        return np.where(np.isnan(rows), filled.astype(rows.dtype), rows)


def _tiles(shapes: Shapes, block: Block) -> Iterator[Tile]:
    turned = _Turned(shapes, block.rows)
    k, q, d = turned.loadings.shape
    if is_on_device(block.rows):
        for at, part in tiles(block, k * (d + 2)):
            yield _ResidualTile(turned, at, part)
    elif not block.has_missing and turned.is_well_scaled():
        for at, part in cut(
            block, max(_TILE_VALUES // max(d, k * q), _FEWEST_EXPANDED_ROWS, 2 * q)
        ):
            yield _ExpandedTile(turned, at, part)
    else:
        for at, part in cut(block, max(_TILE_VALUES // (k * d), _FEWEST_ROWS, 2 * q)):
            has_gaps = part.has_missing and np.isnan(part.rows).any()
            yield (_IncompleteTile if has_gaps else _ResidualTile)(turned, at, part)


passes = Passes(_tiles)
