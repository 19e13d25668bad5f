"""The Gaussian pass in the array API: the path for GPUs, and the oracle for the compiled pass.

The work is in float64, whatever the rows are, and the sums stay on their device.
"""

import math
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np

from miscela.arrays import Array
from miscela.kernels import memberships
from miscela.kernels.devices import is_on_device, namespace, refuse_on_device, tiles, to_device
from miscela.kernels.gaussian.shapes import (
    FARTHEST,
    Moments,
    Shapes,
    student_excess,
    student_log_scale,
)
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals
from miscela.trees import add, map_leaves

_MOST_CANCELLED = 1e5  # a squared distance that may cancel, which leaves eleven digits


class Tile:
    """Some rows, centred on all k means at once. Another way of working overrides the hooks."""

    def __init__(
        self,
        at: slice,
        block: Block,
        means: Array,
        whitening: Any,
        dofs: Array | None,
        log_factors: Array,
        log_scales: Array | None,
    ) -> None:
        xp = self.xp = namespace(block.rows)
        self.at, self.block, self.whitening, self.dofs = at, block, whitening, dofs
        self.log_factors, self.log_scales = log_factors, log_scales
        self.means = means
        with np.errstate(over="ignore", invalid="ignore"):
            squares = self._squares().T
        self.distances = xp.where(squares < FARTHEST, squares, FARTHEST)  # (n, k)

    @classmethod
    def over(cls, shapes: Shapes, block: Block) -> Iterator["Tile"]:
        refuse_missing(block)
        d, dofs = shapes.means.shape[1], shapes.dofs
        log_factors = shapes.log_scales - d / 2 * math.log(2 * math.pi)
        log_scales = None
        if dofs is not None:
            log_factors = log_factors + student_excess(dofs, d)
            log_scales = student_log_scale(dofs, d)
        parameters = shapes.means, cls._whitening(shapes), dofs, log_factors, log_scales
        placed = map_leaves(lambda values: to_device(values, block.rows), parameters)
        # With few columns, the (n, k) arrays weigh as much as the widest.
        for at, part in tiles(block, cls._width(shapes) + 2 * len(shapes.means)):
            yield cls(at, part, *placed)

    @cached_property
    def offsets(self) -> Array:
        """(k, n, d)."""
        return self.block.rows - self.means[:, None, :]

    def log_densities(self) -> Array:
        if self.dofs is None:
            return self.log_factors - self.distances / 2
        powers = (self.dofs + self.means.shape[1]) / 2
        return self.log_factors - powers * self.xp.log1p(self.distances / self.dofs)

    def moments(self, responsibilities: Array) -> Moments:
        xp, scaled = self.xp, responsibilities
        log_scale = xp.zeros_like(self.log_factors)
        if self.dofs is not None:
            scales = (self.dofs + self.means.shape[1]) / (self.dofs + self.distances)
            logs = self.log_scales - xp.log1p(self.distances / self.dofs)
            scaled, log_scale = (
                responsibilities * scales,
                xp.sum(responsibilities * (logs - scales), axis=0),
            )
        return Moments(xp.sum(scaled, axis=0), *self._sums(scaled.T[:, :, None]), log_scale)

    @staticmethod
    def _width(shapes: Shapes) -> int:
        """The values for each row in the widest array."""
        return int(shapes.means.size)

    @staticmethod
    def _whitening(shapes: Shapes) -> Any:
        """What the other hooks need on the device, as a tree of NumPy arrays."""
        return shapes.whiteners

    def _squares(self) -> Array:
        """(k, n) squared distances."""
        if self.whitening.ndim == 2:
            white = self.offsets * self.whitening[:, None, :]
        else:
            white = self.offsets @ self.whitening.mT
        return self.xp.sum(white * white, axis=2)

    def _sums(self, weights: Array) -> tuple[Array, Array]:
        """First and second moments, under (k, n, 1) weights."""
        xp, weighted = self.xp, self.offsets * weights
        if self.whitening.ndim == 2:
            second = xp.sum(weighted * self.offsets, axis=1)
        else:
            second = weighted.mT @ self.offsets
            if self.whitening.shape[0] == 1:
                second = xp.sum(second, axis=0, keepdims=True)
            second = (second + second.mT) / 2
        return xp.sum(weighted, axis=1), second


class ProductTile(Tile):
    """Rows centred once, between the means, so that plain matrix products do the work.

    Only own full matrices then need k × d values for each row. The price is cancellation, which
    grows with the means' distance from the centre.
    """

    @staticmethod
    def suits(shapes: Shapes) -> bool:
        with np.errstate(over="ignore", invalid="ignore"):
            reach = _whitened(abs(shapes.means - shapes.means.mean(0)), abs(shapes.whiteners))
            return bool(np.vecdot(reach, reach).max() < _MOST_CANCELLED)

    @staticmethod
    def _width(shapes: Shapes) -> int:
        k, d = map(int, shapes.means.shape)
        return k * d if shapes.whiteners.shape == (k, d, d) else d

    @staticmethod
    def _whitening(shapes: Shapes) -> Any:
        centre, whiteners = shapes.means.mean(0), shapes.whiteners
        return centre, whiteners, _whitened(shapes.means - centre, whiteners)

    def _squares(self) -> Array:
        xp, (centre, whiteners, white_means), (k, d) = self.xp, self.whitening, self.means.shape
        rows = self.rows = self.block.rows - centre
        if whiteners.ndim == 2:
            own, crossed = whiteners**2 @ (rows**2).T, (2 * white_means * whiteners) @ rows.T
        else:
            white = xp.reshape(whiteners, (-1, d)) @ rows.T
            white = xp.reshape(white, (whiteners.shape[0], d, rows.shape[0]))
            if whiteners.shape[0] == k:
                white -= white_means[:, :, None]
                white *= white
                return xp.sum(white, axis=1)
            own, crossed = xp.sum(white * white, axis=1), (2 * white_means) @ white[0, ...]
        return xp.abs(own - crossed + xp.sum(white_means**2, axis=1, keepdims=True))

    def _sums(self, weights: Array) -> tuple[Array, Array]:
        xp, rows, (centre, whiteners, _) = self.xp, self.rows, self.whitening
        shares, means, (n, d) = weights[:, :, 0], self.means - centre, rows.shape
        totals, sums = xp.sum(shares, axis=1, keepdims=True), shares @ rows
        first = sums - totals * means
        if whiteners.ndim == 2:
            return first, shares @ rows**2 - means * (sums + first)
        count = whiteners.shape[0]
        shares = shares if count > 1 else xp.sum(shares, axis=0, keepdims=True)
        second = xp.reshape(shares[:, None, :] * rows.T, (count * d, n)) @ rows
        left, right = (xp.reshape(each, (count, -1, d)) for each in (means, sums + first))
        second = xp.reshape(second, whiteners.shape) - left.mT @ right
        return first, (second + second.mT) / 2


def _whitened(offsets: Array, whiteners: Array) -> Array:
    """(k, d), each by its own component's whitener."""
    return offsets * whiteners if whiteners.ndim == 2 else (whiteners @ offsets[..., None])[..., 0]


def _tiles(shapes: Shapes, block: Block, kind: type[Tile] | None) -> Iterator[Tile]:
    if kind is None:
        kind = ProductTile if is_on_device(block.rows) and ProductTile.suits(shapes) else Tile
    return kind.over(shapes, block)


def expect(
    shapes: Shapes, mixing: Mixing, block: Block, kind: type[Tile] | None = None
) -> tuple[Totals, Moments]:
    def sums(tile: Tile) -> tuple[Totals, Moments]:
        totals, responsibilities = memberships.expect(tile.log_densities(), mixing, tile.block)
        return totals, tile.moments(responsibilities)

    return reduce(add, map(sums, _tiles(shapes, block, kind)))


def assign(shapes: Shapes, mixing: Mixing, block: Block, with_memberships: bool) -> Assignment:
    parts = [
        memberships.assign(tile.log_densities(), mixing, tile.block, with_memberships)
        for tile in _tiles(shapes, block, None)
    ]
    return map_leaves(lambda *pieces: namespace(block.rows).concat(pieces), *parts)


def log_densities(shapes: Shapes, block: Block, kind: type[Tile] | None = None) -> Array:
    return namespace(block.rows).concat(
        [tile.log_densities() for tile in _tiles(shapes, block, kind)]
    )


def distances(shapes: Shapes, block: Block, kind: type[Tile] | None = None) -> Array:
    return namespace(block.rows).concat([tile.distances for tile in _tiles(shapes, block, kind)])


def moments(
    shapes: Shapes, block: Block, responsibilities: Array, kind: type[Tile] | None = None
) -> Moments:
    parts = (tile.moments(responsibilities[tile.at, :]) for tile in _tiles(shapes, block, kind))
    return reduce(add, parts)


def refuse_missing(block: Block) -> None:
    if block.has_missing:
        refuse_on_device(block, "Missing values (NaN)")
