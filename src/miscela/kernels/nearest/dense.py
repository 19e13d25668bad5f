"""Nearest centres for rows in a NumPy array: the ways into the SIMD kernels.

A row is ranked in the cheapest arithmetic that provably gives the right answer: 16-bit integers
(`screen`), then floats (`rank`), then direct float64 distances (`direct`). So labels do not depend
on the processor, on an offset, or on how rows are cut into blocks.
"""

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels.jit import jit
from miscela.kernels.mixing import Block, fixed, read_only
from miscela.kernels.nearest import plain
from miscela.kernels.nearest.direct import emit_distances, emit_errors, emit_totals
from miscela.kernels.nearest.layout import LONGEST_STRIP, TILE
from miscela.kernels.nearest.rank import emit_rank, emit_shortlists
from miscela.kernels.nearest.screen import UNSURE, emit_screen, is_worth_screening
from miscela.kernels.stand_ins import stand_in

_NOTHING = np.empty(0)


@stand_in(plain.nearest)
def nearest(centres: Array, block: Block) -> Array:
    rows, centres = _operands(centres, block)
    if block.has_missing or not is_worth_screening(len(rows), *centres.shape):
        return _ranked(rows, centres, block.has_missing, _NOTHING)
    padded = np.empty(len(rows) + LONGEST_STRIP, np.int32)
    _screen(rows, centres, padded)
    labels = padded[: len(rows)]
    unsure = np.flatnonzero(labels == UNSURE)
    if 2 * len(unsure) > len(rows):
        return _ranked(rows, centres, False, _NOTHING)
    # Single precision would leave many of these close calls to be measured one by one.
    close, centres = (read_only(np.asarray(x, np.float64)) for x in (rows.take(unsure, 0), centres))
    labels[unsure] = _ranked(close, centres, False, _NOTHING)
    return labels


@stand_in(plain.leads)
def leads(centres: Array, block: Block) -> tuple[Array, Floats]:
    """(n,) labels, and about how much greater each row's squared distance to its runner-up is."""
    padded = np.empty(len(block.rows) + LONGEST_STRIP)
    labels = _ranked(*_operands(centres, block), block.has_missing, padded)
    return labels, padded[: len(labels)]


def shortlists(centres: Array, block: Block, length: int) -> Array:
    """(n, length) uint16 centres that are near each row without gaps. Their order is rough."""
    out = np.empty((len(block.rows), length), np.uint16)
    _shortlists(*_operands(centres, block), 2 ** (len(centres) + TILE).bit_length() - 1, out)
    return out


@stand_in(plain.totals)
def totals(centres: Array, block: Block, labels: Array) -> tuple[Floats, Floats, Floats, Floats]:
    rows, centres = _operands(centres, block)
    counts, moments = np.zeros(len(centres)), np.empty((2 + block.has_missing, *centres.shape))
    _totals(rows, centres, labels, fixed(block)[1], counts, moments)
    return counts, moments[2] if block.has_missing else counts[:, None], moments[0], moments[1]


@stand_in(plain.errors)
def errors(centres: Array, block: Block, labels: Array) -> Floats:
    out = np.empty(len(labels))
    _errors(*_operands(centres, block), labels, out)
    return out


@stand_in(plain.distances)
def distances(centres: Array, block: Block) -> Array:
    rows, centres = _operands(centres, block)
    out = np.empty((len(rows), len(centres)), rows.dtype)
    _distances(rows, centres, out)
    return out


def _ranked(rows: Array, centres: Array, has_missing: bool, leads: Floats) -> Array:
    labels = np.empty(len(rows) + LONGEST_STRIP, np.int32)
    if len(rows):
        _rank(rows, centres, has_missing, labels, leads)
    return labels[: len(rows)]


def _operands(centres: Array, block: Block) -> tuple[Array, Array]:
    dtype = np.promote_types(block.rows.dtype, centres.dtype)
    rows, centres = np.ascontiguousarray(block.rows, dtype), np.ascontiguousarray(centres, dtype)
    return read_only(rows), read_only(centres)


@jit
def _screen(rows: Array, centres: Array, labels: Array) -> None:
    emit_screen(rows, centres, labels)


@jit
def _rank(rows: Array, centres: Array, has_missing: bool, labels: Array, leads: Floats) -> None:
    emit_rank(rows, centres, has_missing, labels, leads)


@jit
def _shortlists(rows: Array, centres: Array, label_mask: int, out: Array) -> None:
    emit_shortlists(rows, centres, label_mask, out)


@jit
def _totals(
    rows: Array, centres: Array, labels: Array, weights: Floats, counts: Floats, moments: Floats
) -> None:
    emit_totals(rows, centres, labels, weights, counts, moments)


@jit
def _errors(rows: Array, centres: Array, labels: Array, out: Floats) -> None:
    emit_errors(rows, centres, labels, out)


@jit
def _distances(rows: Array, centres: Array, out: Array) -> None:
    emit_distances(rows, centres, out)
