"""The Gaussian pass in the array API: the path for GPUs, and the compiled pass's stand-in.

The work is in float64, whatever the rows are, and the sums stay on their device.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from miscela.arrays import Array
from miscela.kernels.devices import beside, in_c_order, is_on_device, tiles
from miscela.kernels.gaussian.passes import Passes, Radial, Tile
from miscela.kernels.gaussian.shapes import Shapes
from miscela.kernels.mixing import Block

_MOST_CANCELLED = 1e5  # a squared distance that may cancel, which leaves eleven digits


class CentredTile(Tile):
    """Whole rows, centred on all k means at once. Another way of working overrides the hooks."""

    def __init__(
        self, at: slice, block: Block, means: Array, whitening: Any, radial: Radial
    ) -> None:
        self.means, self.whitening = means, whitening
        super().__init__(at, block, radial)

    @classmethod
    def over(cls, shapes: Shapes, block: Block) -> Iterator[Tile]:
        radial = Radial.of(shapes.log_scales, shapes.dofs, shapes.means.shape[1])
        parameters = beside((shapes.means, cls._whitening(shapes), radial), block.rows)
        # With few columns, the (n, k) arrays weigh as much as the widest.
        for at, part in tiles(block, cls._width(shapes) + 2 * len(shapes.means)):
            yield cls(at, part, *parameters)

    def _offsets(self) -> Array:
        """(k, d, n), and in that order in memory, so that the innermost loops are long."""
        return in_c_order(self.block.rows.T) - self.means[..., None]

    @staticmethod
    def _width(shapes: Shapes) -> int:
        """The values for each row in the widest array."""
        return int(shapes.means.size)

    @staticmethod
    def _whitening(shapes: Shapes) -> Any:
        """What the other hooks need on the device, as a tree of NumPy arrays."""
        return shapes.whiteners

    def _squares(self) -> Array:
        whiteners, offsets = self.whitening, self._offsets()
        self.offsets = offsets
        white = whiteners[..., None] * offsets if whiteners.ndim == 2 else whiteners @ offsets
        white *= white
        return self.xp.sum(white, axis=1)

    def _sums(self, weights: Array, responsibilities: Array) -> tuple[Array, Array]:
        xp, weighted = self.xp, self.offsets * weights.T[:, None, :]
        if self.whitening.ndim == 2:
            return xp.sum(weighted, axis=2), xp.vecdot(weighted, self.offsets)
        return xp.sum(weighted, axis=2), self._stored(weighted @ self.offsets.mT)

    def _stored(self, second: Array) -> Array:
        """(k, d, d) sums made symmetric, and pooled if the components share a matrix."""
        if self.whitening.shape[0] == 1:
            second = self.xp.sum(second, axis=0, keepdims=True)
        return (second + second.mT) / 2


class IncompleteTile(CentredTile):
    """NumPy rows whose gaps each component fills in its own way, by the formulas of `missing`."""

    def __init__(self, at: slice, block: Block, shapes: Shapes) -> None:
        self._missing = missing = np.isnan(block.rows)
        whiteners, self._gaps = shapes.whiteners, np.flatnonzero(missing.any(1))
        self.offsets = np.where(missing.T, 0, block.rows.T - shapes.means[..., None])
        log_scales = np.tile(shapes.log_scales, (len(missing), 1))
        if whiteners.ndim == 2:
            log_scales -= missing @ np.log(whiteners.T)
        else:
            log_scales[self._gaps] -= self._fill(whiteners.mT @ whiteners).T / 2
        n_seen = np.sum(~missing, axis=1, keepdims=True)
        radial = Radial.of(log_scales * (n_seen > 0), shapes.dofs, n_seen)
        super().__init__(at, block, shapes.means, whiteners, radial)

    def _offsets(self) -> Array:
        return self.offsets

    def _fill(self, precisions: Array) -> Array:
        """Put conditional means in the offsets, and return log |P_mm| for each row with gaps."""
        hidden = self._missing[self._gaps, :, None]
        both = hidden & hidden.mT
        blocks = np.where(both, precisions[:, None], np.eye(precisions.shape[1]))
        self._covariances = np.linalg.inv(blocks) * both
        pulls = (precisions @ self.offsets[:, :, self._gaps]).mT[..., None]
        self.offsets[:, :, self._gaps] -= (self._covariances @ pulls)[..., 0].mT
        return np.linalg.slogdet(blocks).logabsdet

    def _sums(self, weights: Array, responsibilities: Array) -> tuple[Array, Array]:
        first, second = super()._sums(weights, responsibilities)
        if second.ndim == 2:
            return first, second + responsibilities.T @ self._missing / self.whitening**2
        shares = responsibilities[self._gaps].T[:, :, None, None]
        return first, second + self._stored((shares * self._covariances).sum(1))

    def imputed(self, memberships: Array) -> Array:
        filled = np.einsum("nk,kdn->nd", memberships, self.offsets + self.means[..., None])
        return np.where(self._missing, filled, self.block.rows)


class ProductTile(CentredTile):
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

    def _sums(self, weights: Array, responsibilities: Array) -> tuple[Array, Array]:
        xp, rows, (centre, whiteners, _) = self.xp, self.rows, self.whitening
        shares, means, (n, d) = weights.T, self.means - centre, rows.shape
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


def _tiles(shapes: Shapes, block: Block) -> Iterator[Tile]:
    if is_on_device(block.rows):
        return (ProductTile if ProductTile.suits(shapes) else CentredTile).over(shapes, block)
    if not block.has_missing:
        return CentredTile.over(shapes, block)
    width = len(shapes.means) * shapes.whiteners[0].size
    return (IncompleteTile(at, part, shapes) for at, part in tiles(block, width))


passes = Passes(_tiles)
