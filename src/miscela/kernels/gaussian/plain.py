"""The Gaussian pass in the array API: the path for GPUs, and the oracle for the compiled pass.

A tile of rows is centred on all k means at once. One batched matrix product then whitens it, and
another gives its second moments. The work is in float64, whatever the rows are.
"""

import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

from miscela.arrays import Array
from miscela.errors import InputError
from miscela.kernels import memberships
from miscela.kernels.devices import namespace, tiles, to_device, to_host
from miscela.kernels.gaussian.shapes import (
    FARTHEST,
    Moments,
    Shapes,
    student_excess,
    student_log_scale,
)
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals
from miscela.trees import add, map_leaves


def expect(shapes: Shapes, mixing: Mixing, block: Block) -> tuple[Totals, Moments]:
    def sums(tile: _Tile) -> tuple[Totals, Moments]:
        totals, responsibilities = memberships.expect(tile.log_densities(), mixing, tile.block)
        return totals, tile.moments(responsibilities)

    totals, moments = reduce(add, map(sums, _tiles(shapes, block)))
    return totals, map_leaves(to_host, moments)


def assign(shapes: Shapes, mixing: Mixing, block: Block, with_memberships: bool) -> Assignment:
    parts = [
        memberships.assign(tile.log_densities(), mixing, tile.block, with_memberships)
        for tile in _tiles(shapes, block)
    ]
    return map_leaves(lambda *pieces: namespace(block.rows).concat(pieces), *parts)


def log_densities(shapes: Shapes, block: Block) -> Array:
    return namespace(block.rows).concat([tile.log_densities() for tile in _tiles(shapes, block)])


def distances(shapes: Shapes, block: Block) -> Array:
    return namespace(block.rows).concat([tile.distances for tile in _tiles(shapes, block)])


def moments(shapes: Shapes, block: Block, responsibilities: Array) -> Moments:
    parts = (tile.moments(responsibilities[tile.at, :]) for tile in _tiles(shapes, block))
    return map_leaves(to_host, reduce(add, parts))


def refuse_missing(block: Block) -> None:
    if block.has_missing:
        raise InputError(
            "Missing values (NaN) are not supported in arrays on a device, such as a GPU."
            " Pass a NumPy array."
        )


def _tiles(shapes: Shapes, block: Block) -> Iterator["_Tile"]:
    refuse_missing(block)
    n_columns, dofs = shapes.means.shape[1], shapes.dofs
    log_factors = shapes.log_scales - n_columns / 2 * math.log(2 * math.pi)
    log_scales = None
    if dofs is not None:
        log_factors = log_factors + student_excess(dofs, n_columns)
        log_scales = student_log_scale(dofs, n_columns)
    parameters = shapes.means, shapes.whiteners, dofs, log_factors, log_scales
    placed = map_leaves(lambda values: to_device(values, block.rows), parameters)
    for at, part in tiles(block, shapes.means.size):
        yield _Tile(at, part, *placed)


class _Tile:
    def __init__(
        self,
        at: slice,
        block: Block,
        means: Array,
        whiteners: Array,
        dofs: Array | None,
        log_factors: Array,
        log_scales: Array | None,
    ) -> None:
        xp = self.xp = namespace(block.rows)
        self.at, self.block, self.whiteners, self.dofs = at, block, whiteners, dofs
        self.log_factors, self.log_scales = log_factors, log_scales
        self.offsets = xp.astype(block.rows, xp.float64) - means[:, None, :]  # (k, n, d)
        with np.errstate(over="ignore", invalid="ignore"):
            if whiteners.ndim == 2:
                white = self.offsets * whiteners[:, None, :]
            else:
                white = self.offsets @ whiteners.mT
            squares = xp.sum(white * white, axis=2).T
        self.distances = xp.where(squares < FARTHEST, squares, FARTHEST)  # (n, k)

    def log_densities(self) -> Array:
        if self.dofs is None:
            return self.log_factors - self.distances / 2
        powers = (self.dofs + self.offsets.shape[2]) / 2
        return self.log_factors - powers * self.xp.log1p(self.distances / self.dofs)

    def moments(self, responsibilities: Array) -> Moments:
        xp, offsets, scaled = self.xp, self.offsets, responsibilities
        log_scale = xp.zeros_like(self.log_factors)
        if self.dofs is not None:
            scales = (self.dofs + offsets.shape[2]) / (self.dofs + self.distances)
            logs = self.log_scales - xp.log1p(self.distances / self.dofs)
            scaled, log_scale = (
                responsibilities * scales,
                xp.sum(responsibilities * (logs - scales), axis=0),
            )
        weighted = offsets * scaled.T[:, :, None]
        if self.whiteners.ndim == 2:
            second = xp.sum(weighted * offsets, axis=1)
        else:
            second = weighted.mT @ offsets
            if self.whiteners.shape[0] == 1:
                second = xp.sum(second, axis=0, keepdims=True)
            second = (second + second.mT) / 2
        return Moments(xp.sum(scaled, axis=0), xp.sum(weighted, axis=1), second, log_scale)
