"""The Gaussian pass in the array API: the path for GPUs, and the oracle for the compiled pass.

A tile of rows is centred on all k means at once. One batched matrix product then whitens it, and
another gives its second moments. The work is in float64, whatever the rows are, and the sums
stay on their device.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from miscela.arrays import Array
from miscela.errors import InputError
from miscela.kernels import memberships
from miscela.kernels.devices import namespace, tiles, to_device
from miscela.kernels.gaussian.shapes import (
    FARTHEST,
    Moments,
    Shapes,
    student_excess,
    student_log_scale,
)
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals
from miscela.trees import add, map_leaves


class Tile:
    """Some rows under all the components. Another form of covariance overrides the hooks."""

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
        self.offsets = (
            xp.astype(block.rows, xp.float64, copy=False) - means[:, None, :]
        )  # (k, n, d)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = self._squares().T
        self.distances = xp.where(squares < FARTHEST, squares, FARTHEST)  # (n, k)

    @classmethod
    def over(cls, shapes: Shapes, block: Block) -> Iterator["Tile"]:
        refuse_missing(block)
        (k, d), dofs = shapes.means.shape, shapes.dofs
        log_factors = shapes.log_scales - d / 2 * math.log(2 * math.pi)
        log_scales = None
        if dofs is not None:
            log_factors = log_factors + student_excess(dofs, d)
            log_scales = student_log_scale(dofs, d)
        parameters = shapes.means, cls._whitening(shapes.whiteners), dofs, log_factors, log_scales
        placed = map_leaves(lambda values: to_device(values, block.rows), parameters)
        # With few columns, the (n, k) arrays weigh as much as the (k, n, d) ones.
        for at, part in tiles(block, k * (d + 2)):
            yield cls(at, part, *placed)

    def log_densities(self) -> Array:
        if self.dofs is None:
            return self.log_factors - self.distances / 2
        powers = (self.dofs + self.offsets.shape[2]) / 2
        return self.log_factors - powers * self.xp.log1p(self.distances / self.dofs)

    def moments(self, responsibilities: Array) -> Moments:
        xp, scaled = self.xp, responsibilities
        log_scale = xp.zeros_like(self.log_factors)
        if self.dofs is not None:
            scales = (self.dofs + self.offsets.shape[2]) / (self.dofs + self.distances)
            logs = self.log_scales - xp.log1p(self.distances / self.dofs)
            scaled, log_scale = (
                responsibilities * scales,
                xp.sum(responsibilities * (logs - scales), axis=0),
            )
        return Moments(xp.sum(scaled, axis=0), *self._sums(scaled.T[:, :, None]), log_scale)

    @staticmethod
    def _whitening(whiteners: Array) -> Any:
        """What the other hooks need on the device, as a tree of NumPy arrays."""
        return whiteners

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


def expect(
    shapes: Shapes, mixing: Mixing, block: Block, kind: type[Tile] = Tile
) -> tuple[Totals, Moments]:
    def sums(tile: Tile) -> tuple[Totals, Moments]:
        totals, responsibilities = memberships.expect(tile.log_densities(), mixing, tile.block)
        return totals, tile.moments(responsibilities)

    return reduce(add, map(sums, kind.over(shapes, block)))


def assign(shapes: Shapes, mixing: Mixing, block: Block, with_memberships: bool) -> Assignment:
    parts = [
        memberships.assign(tile.log_densities(), mixing, tile.block, with_memberships)
        for tile in Tile.over(shapes, block)
    ]
    return map_leaves(lambda *pieces: namespace(block.rows).concat(pieces), *parts)


def log_densities(shapes: Shapes, block: Block, kind: type[Tile] = Tile) -> Array:
    return namespace(block.rows).concat([tile.log_densities() for tile in kind.over(shapes, block)])


def distances(shapes: Shapes, block: Block, kind: type[Tile] = Tile) -> Array:
    return namespace(block.rows).concat([tile.distances for tile in kind.over(shapes, block)])


def moments(
    shapes: Shapes, block: Block, responsibilities: Array, kind: type[Tile] = Tile
) -> Moments:
    parts = (tile.moments(responsibilities[tile.at, :]) for tile in kind.over(shapes, block))
    return reduce(add, parts)


def refuse_missing(block: Block) -> None:
    if block.has_missing:
        raise InputError(
            "Missing values (NaN) are not supported in arrays on a device, such as a GPU."
            " Pass a NumPy array."
        )
