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
from miscela.kernels.devices import is_on_device
from miscela.kernels.gaussian.passes import Passes, Radial, Tile
from miscela.kernels.gaussian.plain import CentredTile
from miscela.kernels.gaussian.shapes import FARTHEST, Shapes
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


class PlainFactorTile(CentredTile):
    """Whole rows in the array API: the path for GPUs, and an oracle for the other tiles."""

    @staticmethod
    def _whitening(shapes: Shapes) -> tuple[Floats, ...]:
        return shapes.whiteners[:, :1], *FactorAxes.of(shapes.whiteners)

    def _squares(self) -> Array:
        xp, (scales, _, loadings, uncertainties) = self.xp, self.whitening
        self.offsets = self._offsets()
        white = self.offsets.mT * scales
        self.scores = white @ loadings.mT * uncertainties.mT
        self.residuals = white - self.scores @ loadings
        return xp.sum(self.residuals**2, axis=2) + xp.sum(self.scores**2, axis=2)

    def _sums(self, weights: Array, responsibilities: Array) -> tuple[Array, Array]:
        xp, (scales, rotation, *_), weights = self.xp, self.whitening, weights.T[:, :, None]
        factors = self.scores @ rotation.mT
        weighted = (weights * factors).mT
        squares = weights.mT @ self.residuals**2 / scales**2
        top = xp.concat([squares, xp.zeros_like(rotation[:, :1, :])], axis=2)
        below = xp.concat([weighted @ self.residuals / scales, weighted @ factors], axis=2)
        return (self.offsets @ weights)[:, :, 0], xp.concat([top, below], axis=1)


def _tiles(shapes: Shapes, block: Block) -> Iterator[Tile]:
    if is_on_device(block.rows):
        return PlainFactorTile.over(shapes, block)
    return _Turned(shapes).tiles(block)


passes = Passes(_tiles)


class _Turned:
    """The components with their factors rotated so that I + AAᵀ is diagonal.

    A row with gaps then has a matrix that is nearly diagonal, and accurate however ill-scaled.
    """

    def __init__(self, shapes: Shapes) -> None:
        self.shapes, self.scales = shapes, shapes.whiteners[:, :1]
        self.rotation, self.loadings, self.uncertainties = FactorAxes.of(shapes.whiteners)
        self.radial = Radial.of(shapes.log_scales, shapes.dofs, shapes.means.shape[1])
        self.origin = shapes.means.mean(0)
        self.offsets = (shapes.means - self.origin)[:, None] * self.scales

    @cached_property
    def linear_terms(self) -> tuple[Floats, Floats]:
        """From x less the origin to y's products with the offsets and the loadings."""
        both = np.concatenate((self.offsets, self.loadings), axis=1)
        return (both * self.scales).reshape(-1, both.shape[2]), both @ self.offsets.mT

    def tiles(self, block: Block) -> Iterator["_FactorTile"]:
        k, q, d = self.loadings.shape
        rows, weights, labels, has_missing = block
        expands = not has_missing and self._is_well_scaled()
        step = max(_TILE_VALUES // (max(d, k * q) if expands else k * d), _FEWEST_ROWS, 2 * q)
        step = max(step, _FEWEST_EXPANDED_ROWS * expands)
        products = None
        if has_missing:
            products = (self.loadings[:, :, None] * self.loadings[:, None]).reshape(k, q * q, d)
        for start in range(0, max(len(rows), 1), step):
            at = slice(start, start + step)
            own, known = (None if each is None else each[at] for each in (weights, labels))
            part = Block(rows[at], own, known, has_missing)
            yield (
                _ExpandedTile(self, at, part)
                if expands
                else _ResidualTile(self, products, at, part)
            )

    def _is_well_scaled(self) -> bool:
        reach = max(abs(self.offsets).max(), abs(self.loadings).max())
        return bool(reach < _WELL_SCALED**0.5 and self.scales.max() < _GREATEST_SCALE)


class _FactorTile(Tile):
    """Rows in a NumPy array."""

    turned: _Turned

    def memberships(self, mixing: Mixing) -> tuple[Totals, Array]:
        return e_step.expect(self.log_densities(), mixing, self.block)

    def _sums(self, weights: Floats, responsibilities: Floats) -> tuple[Floats, Floats]:
        first, second = self._turned_sums(weights, responsibilities)
        scales, rotation, d = self.turned.scales, self.turned.rotation, first.shape[1]
        second[:, 0, d:] = 0
        second[:, :1, :d] /= scales**2
        second[:, 1:] = rotation @ second[:, 1:]
        second[:, 1:, :d] /= scales
        second[:, 1:, d:] = second[:, 1:, d:] @ rotation.mT
        return first / scales[:, 0], second

    @abstractmethod
    def _turned_sums(self, weights: Floats, responsibilities: Floats) -> tuple[Floats, Floats]:
        """First and second moments, of the rotated factors and in the noise's units."""


class _ExpandedTile(_FactorTile):
    """Whole rows, with the squares multiplied out about one origin.

    All the components then share a few large matrix products, which is several times as fast. It
    cancels, so it serves only where means and loadings are moderate beside the noise.
    """

    def __init__(self, turned: _Turned, at: slice, block: Block) -> None:
        self.turned, self.at, self.block, self.radial = turned, at, block, turned.radial
        k, q, _ = turned.loadings.shape
        slopes, intercepts = turned.linear_terms
        with np.errstate(over="ignore", invalid="ignore"):
            self.rows = block.rows - turned.origin
            self.squares = self.rows * self.rows
            linear = (slopes @ self.rows.T).reshape(k, 1 + q, -1) - intercepts
            self.scores = linear[:, 1:] * turned.uncertainties
            squares = (
                turned.scales[:, 0] ** 2 @ self.squares.T - 2 * linear[:, 0] - intercepts[:, 0]
            )
            squares -= np.einsum("kqn,kqn->kn", self.scores, linear[:, 1:])
        self.distances = np.ascontiguousarray(np.fmin(abs(squares), FARTHEST).T)

    def _turned_sums(self, weights: Floats, responsibilities: Floats) -> tuple[Floats, Floats]:
        loadings, scales, offsets = self.turned.loadings, self.turned.scales, self.turned.offsets
        k, q, d = loadings.shape
        own = weights.T[:, None]
        weighted = np.concatenate((own, own * self.scores), axis=1)
        about_origin = (weighted.reshape(k * (1 + q), -1) @ self.rows).reshape(k, 1 + q, d) * scales
        sums = about_origin - weighted.sum(2, keepdims=True) * offsets
        second = np.empty((k, 1 + q, d + q))
        second[:, :, d:] = weighted @ self.scores.mT
        second[:, 1:, :d] = sums[:, 1:] - second[:, 1:, d:] @ loadings
        squares = (weights.T @ self.squares)[:, None] * scales**2
        squares -= offsets * (about_origin[:, :1] + sums[:, :1])
        second[:, 0, :d] = squares[:, 0] - (loadings * (sums[:, 1:] + second[:, 1:, :d])).sum(1)
        return sums[:, 0], second


class _ResidualTile(_FactorTile):
    """Any rows, by their (k, n, d) residuals."""

    def __init__(self, turned: _Turned, products: Floats | None, at: slice, block: Block) -> None:
        self.turned, self.at, self.block, self.radial = turned, at, block, turned.radial
        loadings, (k, q, _) = turned.loadings, turned.loadings.shape
        self.gaps: Array = None
        if products is not None and (missing := np.isnan(block.rows)).any():
            self.gaps = np.flatnonzero(missing.any(1))
            self.seen = 1.0 - missing[self.gaps]
        with np.errstate(over="ignore", invalid="ignore"):
            self.residuals = block.rows - turned.shapes.means[:, None]
            self.residuals *= turned.scales
            if self.gaps is not None:
                self.residuals[:, missing] = 0
            pulls = self.residuals @ loadings.mT
            self.scores = pulls * turned.uncertainties.mT
            if products is not None and self.gaps is not None:
                precisions = (self.seen @ products.mT).reshape(k, -1, q, q) + np.eye(q)
                self._allow_for_gaps(precisions, pulls[:, self.gaps], missing)
            self.residuals -= self.scores @ loadings
            if self.gaps is not None:
                self.residuals[:, missing] = 0
            squares = np.vecdot(self.residuals, self.residuals)
            squares += np.vecdot(self.scores, self.scores)
        self.distances = np.ascontiguousarray(np.fmin(squares, FARTHEST).T)

    def _allow_for_gaps(self, precisions: Floats, pulls: Floats, missing: Array) -> None:
        """Given the factors the cells are independent, so a gap only drops its term from each."""
        turned = self.turned
        self.covariances = np.linalg.inv(precisions)
        self.scores[:, self.gaps] = (self.covariances @ pulls[..., None])[..., 0]
        whole = -np.log(turned.uncertainties).sum(1)
        log_scales = turned.shapes.log_scales - missing @ np.log(turned.scales[:, 0]).T
        log_scales[self.gaps] += (whole - np.linalg.slogdet(precisions)[1]).T / 2
        self.radial = Radial.of(log_scales, turned.shapes.dofs, np.sum(~missing, 1, keepdims=True))

    def _turned_sums(self, weights: Floats, responsibilities: Floats) -> tuple[Floats, Floats]:
        loadings, d = self.turned.loadings, self.turned.loadings.shape[2]
        weights = np.ascontiguousarray(weights.T)[:, None]
        weighted = np.concatenate((weights, weights * self.scores.mT), axis=1)
        second = np.concatenate((weighted @ self.residuals, weighted @ self.scores), axis=2)
        first = (second[:, :1, :d] + second[:, :1, d:] @ loadings)[:, 0]
        second[:, :1, :d] = weights @ np.square(self.residuals, out=self.residuals)
        if self.gaps is not None:
            self._add_what_gaps_hide(second, responsibilities[self.gaps].T)
        return first, second

    def _add_what_gaps_hide(self, second: Floats, weights: Floats) -> None:
        """The covariances of z and e given the observed cells.

        Each is that of the factors or the noise themselves, less what a whole row would leave.
        """
        loadings, uncertainties = self.turned.loadings, self.turned.uncertainties
        k, q, d = loadings.shape
        weighted = self.covariances.reshape(k, -1, q * q) * weights[:, :, None]
        whole = weights.sum(1)[:, None, None] * uncertainties
        by_column = (weighted.mT @ self.seen).reshape(k, q, q, d)
        excess = np.einsum("kabj,kbj->kaj", by_column, loadings) - whole * loadings
        second[:, 0, :d] += (excess * loadings).sum(1) + weights @ (1 - self.seen)
        second[:, 1:, :d] -= excess
        second[:, 1:, d:] += weighted.sum(1).reshape(k, q, q) - whole * np.eye(q)

    def imputed(self, memberships: Floats) -> Array:
        turned, rows = self.turned, self.block.rows
        means = turned.shapes.means[:, None] + self.scores @ (turned.loadings / turned.scales)
        filled = np.einsum("nk,knd->nd", memberships[:, : len(means)], means)
        return np.where(np.isnan(rows), filled.astype(rows.dtype), rows)
