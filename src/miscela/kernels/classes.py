"""Sums for each class, over complete rows whose labels are all known."""

from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.kernels.devices import is_on_device, namespace, tiles, to_device
from miscela.kernels.jit import jit
from miscela.kernels.mixing import Block, fixed
from miscela.kernels.stand_ins import stand_in
from miscela.trees import add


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
    return (plain_sums if is_on_device(block.rows) else _host_sums)(centres, shape, block)


def _compiled_sums(centres: Floats, shape: tuple[int, ...], block: Block) -> ClassSums:
    found = ClassSums(*_diagonal_sums(centres, *fixed(block)))
    if len(shape) == 2:
        return found
    offsets, bounds = _offsets_by_class(centres, *fixed(block))
    second = np.zeros(shape)
    for label, (start, stop) in enumerate(pairwise(bounds.tolist() if shape[0] > 1 else (0, None))):
        if start != stop:
            np.matmul(offsets[start:stop].T, offsets[start:stop], out=second[label])
    return found._replace(second=second)


def plain_sums(centres: Floats, shape: tuple[int, ...], block: Block) -> ClassSums:
    xp, placed, (k, d) = namespace(block.rows), to_device(centres, block.rows), centres.shape
    classes = xp.arange(k, device=placed.device)
    has_own_matrices = len(shape) == 3 and shape[0] > 1

    def of(tile: Block) -> ClassSums:
        offsets = tile.rows - xp.take(placed, tile.labels, axis=0)
        shares = xp.astype(classes[:, None] == tile.labels, xp.float64)
        shares = shares if tile.weights is None else shares * tile.weights
        if len(shape) == 2:
            second = shares @ offsets**2
        else:
            own = shares if has_own_matrices else xp.sum(shares, axis=0, keepdims=True)
            second = (own[:, :, None] * offsets).mT @ offsets
            second = (second + second.mT) / 2
        return ClassSums(xp.sum(shares, axis=1), shares @ offsets, second)

    return reduce(add, (of(tile) for _, tile in tiles(block, k * d if has_own_matrices else k + d)))


_host_sums = stand_in(plain_sums)(_compiled_sums)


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
def _diagonal_sums(
    centres: Floats, rows: Array, weights: Floats, labels: Integers
) -> tuple[Floats, Floats, Floats]:
    k, d = centres.shape
    counts, first, second = np.zeros(k), np.zeros((k, d)), np.zeros((k, d))
    for row in range(len(rows)):
        label, weight = labels[row], weights[row] if len(weights) else 1.0
        counts[label] += weight
        for column in range(d):
            offset = rows[row, column] - centres[label, column]
            first[label, column] += weight * offset
            second[label, column] += weight * offset * offset
    return counts, first, second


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
