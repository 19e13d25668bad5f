"""Nearest centres in the array API: the path for GPUs, and the compiled kernels' stand-in.

Rows stay on their device and are handled in tiles that fit its memory. Only sums come back.
"""

from functools import reduce
from typing import Any

import numpy as np

from miscela.arrays import Array
from miscela.kernels.devices import namespace, rarely, tiles, to_device
from miscela.kernels.mixing import Block
from miscela.trees import add


def nearest(centres: Array, block: Block) -> Array:
    xp, placed = _place(centres, block.rows)
    return xp.concat([_label(xp, placed, tile) for _, tile in tiles(block, sum(centres.shape))])


def leads(centres: Array, block: Block) -> tuple[Array, Array]:
    """For rows in a NumPy array."""
    squared = _squared(np, centres.astype(np.float64), block.rows)
    least = np.sort(np.column_stack((squared, np.full(len(squared), np.inf))))
    return squared.argmin(1).astype(np.int32), least[:, 1] - least[:, 0]


def totals(centres: Array, block: Block, labels: Array) -> tuple[Array, Array, Array, Array]:
    xp, placed = _place(centres, block.rows)
    clusters = xp.arange(len(centres), dtype=xp.int32, device=placed.device)

    def of(tile: Block) -> tuple[Array, Array, Array, Array]:
        shares = xp.astype(clusters[:, None] == tile.labels, xp.float64)
        shares = shares if tile.weights is None else shares * tile.weights
        if tile.has_missing:
            seen = xp.astype(~xp.isnan(tile.rows), xp.float64)
            counts, observed = shares @ xp.max(seen, axis=1), shares @ seen
        else:
            counts = xp.sum(shares, axis=1)
            observed = xp.broadcast_to(counts[:, None], centres.shape)
        offsets = _offsets(xp, placed, tile)
        return counts, observed, shares @ offsets, shares @ offsets**2

    parts = tiles(block._replace(labels=labels), sum(centres.shape))
    return reduce(add, (of(tile) for _, tile in parts))


def errors(centres: Array, block: Block, labels: Array) -> Array:
    xp, placed = _place(centres, block.rows)
    parts = tiles(block._replace(labels=labels), centres.shape[1])
    return xp.concat([xp.sum(_offsets(xp, placed, tile) ** 2, axis=1) for _, tile in parts])


def distances(centres: Array, block: Block) -> Array:
    xp, placed = _place(centres, block.rows)
    return xp.astype(xp.sqrt(_squared(xp, placed, block.rows)), block.rows.dtype)


def _label(xp: Any, centres: Array, tile: Block) -> Array:
    """Rank by |c|² − 2 x·c, a matrix product, and measure directly where rounding could decide."""
    origin = centres[0, :]
    moved, rows = centres - origin, tile.rows - origin
    if tile.has_missing:
        seen = ~xp.isnan(rows)
        rows, norms = xp.where(seen, rows, 0.0), xp.astype(seen, xp.float64) @ (moved**2).T
    else:
        norms = xp.vecdot(moved, moved)
    scores = norms - rows @ (2 * moved.T)
    best = xp.min(scores, axis=1)
    tolerance = rounding_error(centres.shape[1], np.float64) * (5 * xp.vecdot(rows, rows) + best)
    unsure = xp.count_nonzero(scores <= (best + tolerance)[:, None], axis=1) != 1
    if rarely(unsure):
        labels = xp.argmin(scores, axis=1)
        labels[unsure] = xp.argmin(_squared(xp, centres, tile.rows[unsure]), axis=1)
        return xp.astype(labels, xp.int32)
    return xp.astype(xp.argmin(scores, axis=1), xp.int32)


def rounding_error(n_columns: Any, dtype: Any) -> Any:
    """γ such that two scores s = |c|² − 2 x·c further apart than γ (5 |x|² + s) rank rightly.

    A score errs by at most (d + 3) u (|x| + |c|)² with unit roundoff u, and a centre as near as
    the best has |c| ≤ |x| + √(|x|² + s), so that (|x| + |c|)² ≤ 2 (5 |x|² + s).
    """
    return 2 * (n_columns + 3) * float(np.finfo(dtype).eps)


def _offsets(xp: Any, centres: Array, tile: Block) -> Array:
    offsets = tile.rows - xp.take(centres, xp.astype(tile.labels, xp.int64), axis=0)
    return xp.where(xp.isnan(offsets), 0.0, offsets) if tile.has_missing else offsets


def _squared(xp: Any, centres: Array, rows: Array) -> Array:
    parts = []
    for _, tile in tiles(Block(rows), centres.shape[0] * centres.shape[1]):
        offsets = tile.rows[:, None, :] - centres
        parts.append(xp.sum(xp.where(xp.isnan(offsets), 0.0, offsets) ** 2, axis=2))
    return xp.concat(parts)


def _place(centres: Array, rows: Array) -> tuple[Any, Array]:
    return namespace(rows), to_device(centres, rows)
