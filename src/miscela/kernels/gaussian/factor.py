"""Passes over a block of rows for components with Σ = ΛΛᵀ + Ψ, in O(dq) for each row.

The functions are those of `kernels.gaussian`. A whitener is (1 + q, d): the diagonal of Ψ^-½, and
below it A = ΛᵀΨ^-½. With y = Ψ^-½ (x − μ), the expected factors are z = (I + AAᵀ)⁻¹ A y, and the
squared distance is |y − Aᵀz|² + |z|². That is Woodbury's identity as a sum of squares, which does
not cancel when a noise variance is near zero.

A second moment is (1 + q, d + q). With e = x − μ − Λz, its first row starts with Σ e², and the
others hold Σ z eᵀ and then Σ z zᵀ.
"""

# mypy: no-warn-return-any

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels import e_step, memberships
from miscela.kernels.devices import is_on_device
from miscela.kernels.gaussian import plain
from miscela.kernels.gaussian.shapes import (
    FARTHEST,
    Moments,
    Shapes,
    student_excess,
    student_log_scale,
)
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals
from miscela.trees import add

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


class PlainFactorTile(plain.Tile):
    """Whole rows in the array API: the path for GPUs, and an oracle for the other tiles."""

    @staticmethod
    def _whitening(shapes: Shapes) -> tuple[Floats, ...]:
        return shapes.whiteners[:, :1], *FactorAxes.of(shapes.whiteners)

    def _squares(self) -> Array:
        xp, (scales, _, loadings, uncertainties) = self.xp, self.whitening
        white = self.offsets * scales
        self.scores = white @ loadings.mT * uncertainties.mT
        self.residuals = white - self.scores @ loadings
        return xp.sum(self.residuals**2, axis=2) + xp.sum(self.scores**2, axis=2)

    def _sums(self, weights: Array) -> tuple[Array, Array]:
        xp, (scales, rotation, *_) = self.xp, self.whitening
        factors = self.scores @ rotation.mT
        weighted = (weights * factors).mT
        squares = weights.mT @ self.residuals**2 / scales**2
        top = xp.concat([squares, xp.zeros_like(rotation[:, :1, :])], axis=2)
        below = xp.concat([weighted @ self.residuals / scales, weighted @ factors], axis=2)
        return (weights.mT @ self.offsets)[:, 0, :], xp.concat([top, below], axis=1)


def expect(shapes: Shapes, mixing: Mixing, block: Block) -> tuple[Totals, Moments]:
    if is_on_device(block.rows):
        return plain.expect(shapes, mixing, block, PlainFactorTile)

    def sums(tile: _FactorTile) -> tuple[Totals, Moments]:
        totals, responsibilities = e_step.expect(tile.log_densities(), mixing, tile.block)
        return totals, tile.moments(responsibilities)

    turned = _Turned(shapes)
    totals, found = reduce(add, map(sums, turned.tiles(block)))
    return totals, turned.restored(found)


def assign(shapes: Shapes, mixing: Mixing, block: Block, with_memberships: bool) -> Assignment:
    return memberships.assign(log_densities(shapes, block), mixing, block, with_memberships)


def log_densities(shapes: Shapes, block: Block) -> Array:
    if is_on_device(block.rows):
        return plain.log_densities(shapes, block, PlainFactorTile)
    return np.concatenate([tile.log_densities() for tile in _Turned(shapes).tiles(block)])


def distances(shapes: Shapes, block: Block) -> Array:
    if is_on_device(block.rows):
        return plain.distances(shapes, block, PlainFactorTile)
    return np.concatenate([tile.distances for tile in _Turned(shapes).tiles(block)])


def moments(shapes: Shapes, block: Block, responsibilities: Array) -> Moments:
    if is_on_device(block.rows):
        return plain.moments(shapes, block, responsibilities, PlainFactorTile)
    turned = _Turned(shapes)
    parts = (tile.moments(responsibilities[tile.at]) for tile in turned.tiles(block))
    return turned.restored(reduce(add, parts))


def impute(shapes: Shapes, block: Block, memberships: Array) -> Array:
    if is_on_device(block.rows):
        plain.refuse_missing(block)
        return block.rows
    tiles = _Turned(shapes).tiles(block)
    return np.concatenate([tile.imputed(memberships[tile.at]) for tile in tiles])


class _Turned:
    """The components with their factors rotated so that I + AAᵀ is diagonal.

    A row with gaps then has a matrix that is nearly diagonal, and accurate however ill-scaled.
    """

    def __init__(self, shapes: Shapes) -> None:
        self.shapes, self.scales = shapes, shapes.whiteners[:, :1]
        self.rotation, self.loadings, self.uncertainties = FactorAxes.of(shapes.whiteners)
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

    def restored(self, sums: Moments) -> Moments:
        """From the rotated factors and the noise's units to the components' own."""
        d, second = self.scales.shape[2], sums.second
        second[:, :1, :d] /= self.scales**2
        second[:, 1:] = self.rotation @ second[:, 1:]
        second[:, 1:, :d] /= self.scales
        second[:, 1:, d:] = second[:, 1:, d:] @ self.rotation.mT
        return sums._replace(first=sums.first / self.scales[:, 0])


class _FactorTile(ABC):
    """Some rows under all the components."""

    turned: _Turned
    at: slice
    block: Block
    n_seen: Array
    log_scales: Floats
    distances: Floats
    """(n, k) squared."""

    def log_densities(self) -> Floats:
        dofs, n_seen = self.turned.shapes.dofs, self.n_seen
        peaks = self.log_scales - n_seen / 2 * math.log(2 * math.pi)
        if dofs is None:
            return peaks - self.distances / 2
        falls = (dofs + n_seen) / 2 * np.log1p(self.distances / dofs)
        return peaks + student_excess(dofs, n_seen) - falls

    def moments(self, responsibilities: Floats) -> Moments:
        dofs, scaled = self.turned.shapes.dofs, responsibilities
        k, _, d = self.turned.loadings.shape
        log_scale = np.zeros(k)
        if dofs is not None:
            scales = (dofs + self.n_seen) / (dofs + self.distances)
            logs = student_log_scale(dofs, self.n_seen) - np.log1p(self.distances / dofs)
            scaled, log_scale = scaled * scales, (responsibilities * (logs - scales)).sum(0)
        first, second = self._sums(scaled, responsibilities)
        second[:, 0, d:] = 0
        return Moments(scaled.sum(0), first, second, log_scale)

    def imputed(self, shares: Floats) -> Array:
        return self.block.rows

    @abstractmethod
    def _sums(self, weights: Floats, responsibilities: Floats) -> tuple[Floats, Floats]:
        """First and second moments, of the rotated factors and in the noise's units."""


class _ExpandedTile(_FactorTile):
    """Whole rows, with the squares multiplied out about one origin.

    All the components then share a few large matrix products, which is several times as fast. It
    cancels, so it serves only where means and loadings are moderate beside the noise.
    """

    def __init__(self, turned: _Turned, at: slice, block: Block) -> None:
        self.turned, self.at, self.block = turned, at, block
        k, q, self.n_seen = turned.loadings.shape
        self.log_scales = turned.shapes.log_scales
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

    def _sums(self, weights: Floats, responsibilities: Floats) -> tuple[Floats, Floats]:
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
        self.turned, self.at, self.block = turned, at, block
        loadings, (k, q, d) = turned.loadings, turned.loadings.shape
        self.n_seen = d
        self.log_scales = turned.shapes.log_scales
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
        self.log_scales = self.log_scales - missing @ np.log(turned.scales[:, 0]).T
        self.log_scales[self.gaps] += (whole - np.linalg.slogdet(precisions)[1]).T / 2
        self.n_seen = np.sum(~missing, axis=1, keepdims=True)

    def _sums(self, weights: Floats, responsibilities: Floats) -> tuple[Floats, Floats]:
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

    def imputed(self, shares: Floats) -> Array:
        turned, rows = self.turned, self.block.rows
        means = turned.shapes.means[:, None] + self.scores @ (turned.loadings / turned.scales)
        filled = np.einsum("nk,knd->nd", shares[:, : len(means)], means)
        return np.where(np.isnan(rows), filled.astype(rows.dtype), rows)
