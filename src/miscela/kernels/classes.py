"""Sums for each class, over complete rows whose labels are all known."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.kernels.devices import is_on_device, namespace, tiles, to_device
from miscela.kernels.jit import jit
from miscela.kernels.mixing import Block, fixed
from miscela.kernels.nearest import totals
from miscela.kernels.stand_ins import stand_in


class ClassSums(NamedTuple):
    """Weighted, about a centre for each class, and in float64."""

    counts: Floats
    """(k,)."""
    first: Floats
    """(k, d) Σ w (x − c)."""
    second: Floats
    """Σ w (x − c)(x − c)ᵀ: (k, d, d), or (1, d, d) over all classes, or (k, d) diagonals."""


def sums(centres: Floats, shape: tuple[int, ...], block: Block) -> ClassSums:
    """`shape` is that of the second moments. A row costs the same for any number of classes."""
    xp = namespace(block.rows)
    counts, _, first, second = totals(centres, block, xp.astype(block.labels, xp.int32))
    if len(shape) == 3:
        scatter = plain_scatter if is_on_device(block.rows) else _scatter
        second = scatter(centres, shape[0], block)
    return ClassSums(counts, first, second)


def plain_scatter(centres: Floats, n_matrices: int, block: Block) -> Array:
    xp, placed = namespace(block.rows), to_device(centres, block.rows)
    classes = xp.arange(n_matrices, device=placed.device)

    def of(tile: Block) -> Array:
        offsets = tile.rows - xp.take(placed, tile.labels, axis=0)
        shares = xp.astype(classes[:, None] == xp.remainder(tile.labels, n_matrices), xp.float64)
        shares = shares if tile.weights is None else shares * tile.weights
        second = (shares[:, :, None] * offsets).mT @ offsets
        return (second + second.mT) / 2

    return sum(of(tile) for _, tile in tiles(block, (n_matrices + 1) * centres.shape[1]))


@stand_in(plain_scatter)
def _scatter(centres: Floats, n_matrices: int, block: Block) -> Floats:
    offsets, bounds = _offsets_by_class(centres, *fixed(block))
    parts = pairwise(bounds.tolist() if n_matrices > 1 else (0, None))
    second = np.zeros((n_matrices, centres.shape[1], centres.shape[1]))
    for matrix, (start, stop) in zip(second, parts, strict=True):
        if start != stop:
            np.matmul(offsets[start:stop].T, offsets[start:stop], out=matrix)
    return second


def fourth_powers(centres: Floats, scales: Floats, block: Block) -> Floats:
    """(k,) Σ w |(x − c) · scales|⁴, with (k, d) scales."""
    xp = namespace(block.rows)
    own_centres, own_scales = (
        xp.take(to_device(each, block.rows), block.labels, axis=0) for each in (centres, scales)
    )
    offsets = (block.rows - own_centres) * own_scales
    squares, zeros = xp.vecdot(offsets, offsets)[:, None], np.zeros((len(centres), 1))
    return sums(zeros, zeros.shape, block._replace(rows=squares)).second[:, 0]


@jit
def _offsets_by_class(
    centres: Floats, rows: Array, weights: Floats, labels: Integers
) -> tuple[Floats, Integers]:
    """√w (x − c) in the order of a counting sort, and the (k + 1,) bounds of the classes."""
    k, d = centres.shape
    offsets, bounds = np.empty(rows.shape), np.zeros(k + 2, np.int64)
    for label in labels:
        bounds[label + 2] += 1
    for label in range(k):
        bounds[label + 2] += bounds[label + 1]
    for row in range(len(rows)):
        label, root = labels[row], np.sqrt(weights[row]) if len(weights) else 1.0
        place = bounds[label + 1]
        bounds[label + 1] += 1
        for column in range(d):
            offsets[place, column] = root * (rows[row, column] - centres[label, column])
    return offsets, bounds[:-1]
