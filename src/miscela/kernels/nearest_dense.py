"""Nearest centres for rows in a NumPy array: one fused SIMD pass.

A strip of rows is ranked against every centre by |c|² − 2 x·c, in the rows' own precision and
about an origin among them. The ranking is believed only where the runner-up trails by more than
rounding can explain. Any other row is measured directly in float64, and so are all the sums.
"""

import math
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from miscela.arrays import Array, Floats
from miscela.kernels.jit import jit
from miscela.kernels.mixing import Block
from miscela.kernels.nearest_plain import rounding_error
from miscela.kernels.staging import View, either, loop, repeat, scratch, staged, when
from miscela.kernels.strips import lane_bits, register_lanes, strip_lanes, total
from miscela.kernels.values import (
    FLOAT32,
    FLOAT64,
    Value,
    Variable,
    bits_of,
    count_ones,
    fma,
    maximum,
    minimum,
    shuffle,
    sqrt,
    where,
)

_TILE = 4  # centres ranked at once
_CHUNK = 4  # columns of one row measured at once
_LONGEST_STRIP = strip_lanes(FLOAT32)
_NOTHING, _NO_MOMENTS = np.empty(0), np.empty((0, 0, 0))


def nearest(centres: Array, block: Block) -> tuple[Array, Floats]:
    """(n,) labels, and (n,) how much greater the squared distance to the runner-up is."""
    return _run(centres, block, _NOTHING, _NO_MOMENTS)


def sweep(centres: Array, block: Block) -> tuple[Array, Array, Floats, Floats, Floats, Floats]:
    k, d = centres.shape
    mass, moments = np.zeros(k), np.zeros((2 + block.has_gaps, k, d + -d % _CHUNK))
    labels, squared = _run(centres, block, mass, moments)
    observed = moments[2, :, :d] if block.has_gaps else mass[:, None]
    return labels, squared, mass, observed, moments[0, :, :d], moments[1, :, :d]


def distances(centres: Array, block: Block) -> Array:
    rows, centres = _operands(centres, block)
    out = np.empty((len(rows), len(centres)), rows.dtype)
    _distances(rows, centres, out)
    return out


def _run(centres: Array, block: Block, mass: Floats, moments: Floats) -> tuple[Array, Floats]:
    rows, centres = _operands(centres, block)
    n = len(rows)
    labels, values = np.empty(n + _LONGEST_STRIP, np.int32), np.empty(n + _LONGEST_STRIP)
    weights = _frozen(_NOTHING if block.weights is None else block.weights)
    if n:
        _pass(rows, centres, weights, block.has_gaps, labels, values, mass, moments)
    return labels[:n], values[:n]


def _operands(centres: Array, block: Block) -> tuple[Array, Array]:
    dtype = np.promote_types(block.rows.dtype, centres.dtype)
    rows, centres = np.ascontiguousarray(block.rows, dtype), np.ascontiguousarray(centres, dtype)
    return _frozen(rows), _frozen(centres)


def _frozen(array: Array) -> Array:
    """A read-only view, since Numba would compile again for each mix of writable arrays."""
    view = array.view()
    view.setflags(write=False)
    return view


class _Ranking(NamedTuple):
    """The centres as linear scores. With gaps, a row is its values and then which are seen."""

    origin: View
    slopes: View
    """(tiles, width, _TILE)."""
    intercepts: View
    width: Value


class _Strips:
    """Rows a strip at a time, with room to read a chunk that passes the end of the last one."""

    def __init__(self, rows: View) -> None:
        self.rows, self.lanes = rows, strip_lanes(rows.kind)
        self._spare = scratch(rows.kind, self.lanes * rows.shape[1] + _CHUNK)

    def at(self, start: Value) -> View:
        """The strip that starts at this row, flattened."""
        n, d = self.rows.shape
        size, left = self._spare.shape[0], (n - start) * d
        cells = View(self.rows[start].pointer, self.rows.kind, [left])
        with when(left < size):
            for cell in loop(size):
                self._spare[cell] = cells[minimum(left - 1, cell)]
        return View(cells.pointer, cells.kind, [size]).instead(left < size, self._spare)


@staged
def _emit_pass(
    rows: View,
    centres: View,
    weights: View,
    has_gaps: Value,
    labels: View,
    values: View,
    mass: View,
    moments: View,
) -> None:
    """Write labels. Without `mass`, `values` gets margins; with it, squared distances."""
    (n, d), strips, exact = rows.shape, _Strips(rows), _padded(centres)
    columns = scratch(rows.kind, 2 * d + _CHUNK, strips.lanes)
    ranking = _prepare(centres, _closest(strips.at(n // 2), 0, exact)[0], has_gaps)
    for start in loop(0, n, strips.lanes):
        strip, count = strips.at(start), minimum(n - start, strips.lanes)
        _transpose(strip, d, columns)
        label, margin, is_sure = _rank(columns, ranking, has_gaps)
        labels[start] = label
        with when(mass.shape[0].equals(0)):
            values[start] = margin
        unsure = Variable(lane_bits(~is_sure))
        with repeat(lambda unsure=unsure: ~unsure.equals(0)):  # type: ignore[misc]
            row = count_ones((unsure - 1) & ~unsure)
            unsure.set((unsure - 1) & unsure)
            labels[start + row], values[start + row] = _closest(strip, row * d, exact)
        for gaps in False, True:
            with when((mass.shape[0] > 0) & (has_gaps if gaps else ~has_gaps)):
                for row in loop(count):
                    weight = Variable(1.0)
                    with when(weights.shape[0] > 0):
                        weight.set(weights[start + row])
                    own = labels[start + row]
                    values[start + row] = _add_row(
                        strip, row * d, weight, own, exact, mass, moments, gaps
                    )


@staged
def _emit_distances(rows: View, centres: View, out: View) -> None:
    (n, d), strips, exact = rows.shape, _Strips(rows), _padded(centres)
    for start in loop(0, n, strips.lanes):
        strip = strips.at(start)
        for row in loop(minimum(n - start, strips.lanes)):
            for cluster in loop(exact.shape[0]):
                out[start + row, cluster] = sqrt(_squared(strip, row * d, exact[cluster]))


def _padded(centres: View) -> View:
    """The centres in float64, filled to whole chunks with NaN, which counts as missing."""
    k, d = centres.shape
    padded = scratch(FLOAT64, k, (d + _CHUNK - 1) // _CHUNK * _CHUNK)
    for cluster in loop(k):
        for j in loop(d):
            padded[cluster, j] = centres[cluster, j]
        for j in loop(d, padded.shape[1]):
            padded[cluster, j] = math.nan
    return padded


def _prepare(centres: View, origin: Value, has_gaps: Value) -> _Ranking:
    k, d = centres.shape
    n_tiles, width = (k + _TILE - 1) // _TILE, where(has_gaps, 2 * d, d)
    slopes = scratch(centres.kind, n_tiles, width, _TILE)
    intercepts = scratch(centres.kind, n_tiles * _TILE)
    for cluster in loop(n_tiles * _TILE):
        tile, place, norm = cluster // _TILE, cluster % _TILE, Variable(0, centres.kind)
        for j in loop(d):
            moved = centres[minimum(cluster, k - 1), j] - centres[origin, j]
            slopes[tile, j, place] = -2 * moved
            with either(has_gaps) as (then, otherwise):
                with then:
                    slopes[tile, d + j, place] = moved * moved
                with otherwise:
                    norm.add_product(moved, moved)
        intercepts[cluster] = where(cluster < k, norm, math.inf)
    return _Ranking(centres[origin], slopes, intercepts, width)


def _transpose(strip: View, d: Value, columns: View) -> None:
    """Transpose squares of 128 bits a side, as many at once as fill a register."""
    lanes, side = register_lanes(strip.kind), 128 // bits_of(strip.kind)
    low, high = (
        [at + half + i // 2 + i % 2 * lanes for at in range(0, lanes, side) for i in range(side)]
        for half in (0, side // 2)
    )
    for j in loop(0, d, side):
        for first in loop(0, columns.shape[1], lanes):
            pieces = [strip.load((first + row) * d + j, side) for row in range(lanes)]
            square = [_join(pieces[row::side]) for row in range(side)]
            for _ in range(side // 2):
                pairs = zip(square[: side // 2], square[side // 2 :], strict=True)
                square = [shuffle(a, order, b) for a, b in pairs for order in (low, high)]
            for i, column in enumerate(square):
                columns[j + i, first] = column


def _join(pieces: list[Value]) -> Value:
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [shuffle(a, range(2 * a.lanes), b) for a, b in pairs]
    return pieces[0]


def _rank(columns: View, ranking: _Ranking, has_gaps: Value) -> tuple[Value, Value, Value]:
    """For each row of a strip: the best centre, its lead, and whether that is beyond doubt."""
    kind, lanes, d = columns.kind, strip_lanes(columns.kind), ranking.origin.shape[0]
    norms = Variable(0, kind, lanes)
    for j in loop(d):
        moved = Variable(columns[j].load(0, lanes) - ranking.origin[j])
        with when(has_gaps):
            columns[d + j, 0] = moved.equals(moved)
            moved.set(where(moved.equals(moved), moved, 0))
        columns[j, 0] = moved
        norms.add_product(moved, moved)

    best, second = Variable(math.inf, kind, lanes), Variable(math.inf, kind, lanes)
    label = Variable(0, ir.IntType(bits_of(kind)), lanes)
    for tile in loop(ranking.slopes.shape[0]):
        scores = [Variable(ranking.intercepts[tile * _TILE + i], kind, lanes) for i in range(_TILE)]
        for j in loop(ranking.width):
            column = columns[j].load(0, lanes)
            for i, score in enumerate(scores):
                score.add_product(column, ranking.slopes[tile, j, i])
        for i, score in enumerate(scores):
            second.set(minimum(maximum(best, score), second))
            label.set(where(score < best, tile * _TILE + i, label))
            best.set(minimum(score, best))

    limits = np.finfo(np.float32 if kind == FLOAT32 else np.float64)
    error = rounding_error(ranking.width.to(kind), limits.dtype)
    doubt = error * (fma(norms, 5, best) + float(limits.tiny / limits.eps))
    return label, second - best, second - best > doubt


def _closest(strip: View, first: Value | int, exact: View) -> tuple[Value, Value]:
    """One row's nearest centre and its lead, measured directly."""
    label, best, second = Variable(0), Variable(math.inf), Variable(math.inf)
    for cluster in loop(exact.shape[0]):
        squared = _squared(strip, first, exact[cluster])
        second.set(minimum(maximum(best, squared), second))
        label.set(where(squared < best, cluster, label))
        best.set(minimum(squared, best))
    return label, second - best


def _squared(strip: View, first: Value | int, centre: View) -> Value:
    squares = Variable(0, FLOAT64, _CHUNK)
    for j in loop(0, centre.shape[0], _CHUNK):
        offset = _offset(strip, first, centre, j)[0]
        squares.add_product(offset, offset)
    return total(squares)


def _offset(strip: View, first: Value | int, centre: View, j: Value) -> tuple[Value, Value]:
    """A chunk of x − c with zeros in its gaps, and which of its cells were seen."""
    offset = strip.load(first + j, _CHUNK).to(FLOAT64) - centre.load(j, _CHUNK)
    seen = offset.equals(offset)
    return where(seen, offset, 0), seen


def _add_row(
    strip: View,
    first: Value,
    weight: Value,
    label: Value,
    exact: View,
    mass: View,
    moments: View,
    gaps: bool,
) -> Value:
    """Add a row to its cluster's moments, and give its squared distance."""
    squares, any_seen = Variable(0, FLOAT64, _CHUNK), Variable(0)
    for j in loop(0, exact.shape[1], _CHUNK):
        offset, seen = _offset(strip, first, exact[label], j)
        weighted = offset * weight
        moments.add((0, label, j), weighted)
        moments[1, label, j] = fma(weighted, offset, moments.load((1, label, j), _CHUNK))
        squares.add_product(offset, offset)
        if gaps:
            moments.add((2, label, j), where(seen, weight, 0))
            any_seen.set(any_seen | lane_bits(seen))
    mass.add(label, where(any_seen > 0, weight, 0) if gaps else weight)
    return total(squares)


@jit
def _pass(
    rows: Array,
    centres: Array,
    weights: Floats,
    has_gaps: bool,
    labels: Array,
    values: Floats,
    mass: Floats,
    moments: Floats,
) -> None:
    _emit_pass(rows, centres, weights, has_gaps, labels, values, mass, moments)


@jit
def _distances(rows: Array, centres: Array, out: Array) -> None:
    _emit_distances(rows, centres, out)
