"""The passes over a block, for any way of measuring its rows a tile at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels import memberships
from miscela.kernels.devices import in_c_order, namespace, refuse_on_device
from miscela.kernels.gaussian.shapes import (
    FARTHEST,
    Moments,
    Shapes,
    student_excess,
    student_log_scale,
)
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals
from miscela.trees import Tree, add, map_leaves


class Radial(NamedTuple):
    """How densities fall with the squared distance. Each is (k,), or (n, k) if rows have gaps."""

    log_peaks: Array
    dofs: Array = None
    """ν. This and the rest are Student's alone."""
    powers: Array = None
    """ν + p, with p cells observed."""
    log_scales: Array = None
    """E[log u] at δ² = 0."""

    @classmethod
    def of(cls, log_scales: Floats, dofs: Floats | None, n_seen: Array) -> "Radial":
        peaks = log_scales - n_seen / 2 * math.log(2 * math.pi)
        if dofs is None:
            return cls(peaks)
        peaks = peaks + student_excess(dofs, n_seen)
        return cls(peaks, dofs, dofs + n_seen, student_log_scale(dofs, n_seen))


class Tile(ABC):
    """Some rows of a block under all the components."""

    def __init__(self, at: slice, block: Block, radial: Radial) -> None:
        if block.has_missing:
            refuse_on_device(block, "Missing values (NaN)")
        self.at, self.block, self.radial, self.xp = at, block, radial, namespace(block.rows)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = self._squares().T
        self.distances = self.xp.where(squares < FARTHEST, squares, FARTHEST)
        """(n, k) squared."""

    def log_densities(self) -> Array:
        peaks, dofs, powers, _ = self.radial
        if dofs is None:
            return peaks - self.distances / 2
        return peaks - powers / 2 * self.xp.log1p(self.distances / dofs)

    def memberships(self, mixing: Mixing) -> tuple[Totals, Array]:
        return memberships.expect(self.log_densities(), mixing, self.block)

    def moments(self, responsibilities: Array) -> Moments:
        xp, (peaks, dofs, powers, log_scales) = self.xp, self.radial
        scaled = responsibilities
        log_scale = xp.zeros(peaks.shape[-1], dtype=xp.float64, device=peaks.device)
        if dofs is not None:
            scales = powers / (dofs + self.distances)
            logs = log_scales - xp.log1p(self.distances / dofs)
            scaled, log_scale = scaled * scales, xp.sum(scaled * (logs - scales), axis=0)
        return Moments(xp.sum(scaled, axis=0), *self._sums(scaled, responsibilities), log_scale)

    def imputed(self, memberships: Array) -> Array:
        return self.block.rows

    @abstractmethod
    def _squares(self) -> Array:
        """(k, n) squared distances. It may keep what `_sums` will need."""

    @abstractmethod
    def _sums(self, weights: Array, responsibilities: Array) -> tuple[Array, Array]:
        """First and second moments, under (n, k) weights that include Student's scales."""


@dataclass(frozen=True)
class Passes:
    tiles: Callable[[Shapes, Block], Iterator[Tile]]

    def expect(self, shapes: Shapes, mixing: Mixing, block: Block) -> tuple[Totals, Moments]:
        """The E-step, with no (n, k) matrix."""

        def sums(tile: Tile) -> tuple[Totals, Moments]:
            totals, responsibilities = tile.memberships(mixing)
            return totals, tile.moments(responsibilities)

        return reduce(add, map(sums, self.tiles(shapes, block)))

    def assign(
        self, shapes: Shapes, mixing: Mixing, block: Block, with_memberships: bool
    ) -> Assignment:
        """What the mixture says of each row. The rows' weights play no part."""
        return _joined(
            memberships.assign(tile.log_densities(), mixing, tile.block, with_memberships)
            for tile in self.tiles(shapes, block)
        )

    def log_densities(self, shapes: Shapes, block: Block) -> Array:
        """(n, k) float64 log densities of the observed cells; zero for a row that has none."""
        return _joined(tile.log_densities() for tile in self.tiles(shapes, block))

    def distances(self, shapes: Shapes, block: Block) -> Array:
        """(n, k) float64 squared Mahalanobis distances over the observed cells."""
        return _joined(tile.distances for tile in self.tiles(shapes, block))

    def moments(self, shapes: Shapes, block: Block, responsibilities: Array) -> Moments:
        """The sums for (n, k) memberships that are already multiplied by the rows' weights."""
        parts = (tile.moments(responsibilities[tile.at, :]) for tile in self.tiles(shapes, block))
        return reduce(add, parts)

    def impute(self, shapes: Shapes, block: Block, memberships: Array) -> Array:
        """(n, d) rows whose gaps hold conditional means, averaged by the (n, k) memberships."""
        return _joined(tile.imputed(memberships[tile.at, :]) for tile in self.tiles(shapes, block))


def _joined(parts: Iterable[Tree]) -> Tree:
    """The tiles' results for each row, in C order."""
    return map_leaves(lambda *pieces: in_c_order(namespace(pieces[0]).concat(pieces)), *parts)
