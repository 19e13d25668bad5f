"""Ranking in 16-bit integers, of which x86 multiplies twice as many at a time as float32.

Rows and centres are moved to the centres' mean, scaled to fill a ball of radius 2¹⁵, and rounded:
x̂ = a x + e and ĉ = b c + f. Scores a b |c|²/2 − x̂·ĉ are then summed exactly in 32 bits, and the
difference of two of them errs by at most 2 |e| b max|c| + 2 |x̂| max|f| + 1. A row whose runner-up
trails by less, or which lies outside the ball, is left for finer arithmetic: about one in 100.
"""

from typing import NamedTuple

from llvmlite import ir
from numba.core import cgutils

from miscela.kernels.jit import CPU_FEATURES
from miscela.kernels.nearest.layout import (
    LONGEST_STRIP,
    OVERHANG,
    TILE,
    Leaders,
    Strips,
    Sum,
    chunks,
    join,
    transpose,
    whole_tiles,
)
from miscela.kernels.staging import View, either, loop, scratch, staged
from miscela.kernels.strips import REGISTER_BITS, lane_bits, register_lanes
from miscela.kernels.values import (
    BUILDER,
    FLOAT32,
    FLOAT64,
    INT32,
    Value,
    Variable,
    convert,
    count_ones,
    fma,
    maximum,
    minimum,
    shuffle,
    sqrt,
    where,
)

UNSURE = -1

_FEATURE, _MULTIPLY_PAIRS = {
    512: ("+avx512bw", "llvm.x86.avx512.pmaddw.d.512"),
    256: ("+avx2", "llvm.x86.avx2.pmadd.wd"),
    128: ("+sse2", "llvm.x86.sse2.pmadd.wd"),
}[REGISTER_BITS]
_IS_AVAILABLE = _FEATURE in CPU_FEATURES.split(",")
_RADIUS = 32_000  # leaves room for rounding in up to _WIDEST columns
_WIDEST = 2**20
_ROUNDER = 1.5 * 2**23  # adding this to a float32 leaves the nearest integer in the lowest bits
_WORST = 2**31 - 1
_INT16 = ir.IntType(16)
_LEAST_REACH = 1e-4  # of the rows' squared lengths, should the centres coincide
_PROBES = 16  # rows that help to choose the scale


def is_worth_screening(n_rows: int, k: int, n_columns: int) -> bool:
    """Rounding the rows and the centres must cost less than it saves."""
    is_large = n_rows >= 512 and k >= 24 and 8 <= n_columns <= _WIDEST
    return _IS_AVAILABLE and is_large and k * n_columns >= 384


class _RoundedScores(NamedTuple):
    origin: View
    scale: Value
    slopes: View
    """(k in whole tiles, pairs of columns): two rounded coordinates of −c in each."""
    intercepts: View
    tolerance: Value
    tolerance_per_length: Value


@staged
def emit_screen(rows: View, centres: View, labels: View) -> None:
    """Write whole strips of `labels`, with UNSURE for a row that is not decided."""
    d, lanes = rows.shape[1], LONGEST_STRIP
    scores, n_unsure = _prepare(rows, centres), Variable(0)
    columns, pairs = scratch(rows.kind, d + OVERHANG, lanes), scratch(INT32, (d + 1) // 2, lanes)
    for start, _, strip in Strips(rows, lanes):
        # A far outlier coarsens the scale so much that it is better to give up.
        with either(2 * n_unsure > start + 2 * lanes) as (then, otherwise):
            with then:
                labels[start] = convert(UNSURE, INT32, lanes)
                n_unsure += lanes
            with otherwise:
                transpose(strip, d, columns)
                lengths = _round(columns, scores, pairs)
                leaders = _rank(pairs, scores)
                lead = leaders.second.to(FLOAT32) - leaders.best.to(FLOAT32)
                tolerance = fma(lengths, scores.tolerance_per_length, scores.tolerance)
                is_sure = (lead > tolerance) & (lengths <= _RADIUS)
                labels[start] = where(is_sure, leaders.label, UNSURE)
                n_unsure += count_ones(lane_bits(~is_sure))


def _prepare(rows: View, centres: View) -> _RoundedScores:
    k, d = centres.shape
    origin, norms = scratch(rows.kind, d), scratch(FLOAT64, k)
    for j in loop(d):
        origin[j] = 0
    for cluster in loop(k):
        for j, lanes in chunks(d):
            origin.add(j, centres[cluster].load(j, lanes) * (1 / k.to(rows.kind)))

    reach, probed = Variable(0.0), Variable(0.0)
    for cluster in loop(k):
        norms[cluster] = _squared_length(centres[cluster], origin)
        reach.set(maximum(norms[cluster], reach))
    for probe in loop(_PROBES):
        probed.set(maximum(_squared_length(rows[probe * rows.shape[0] // _PROBES], origin), probed))
    scale = (_RADIUS / sqrt(maximum(reach, 2 * probed))).to(rows.kind)
    # In many columns, centres lie much nearer to their mean than rows do.
    factor, rounding = _RADIUS / sqrt(maximum(reach, _LEAST_REACH * probed)), Variable(0.0)

    slopes = scratch(INT32, whole_tiles(k), (d + 1) // 2)
    intercepts = scratch(INT32, whole_tiles(k))
    for cluster in loop(whole_tiles(k)):
        for pair in loop(where(cluster < k, d // 2, 0), slopes.shape[1]):
            slopes[cluster, pair] = 0
        intercepts[cluster] = _WORST
    for cluster in loop(k):
        pointer = BUILDER.get().bitcast(slopes[cluster].pointer, _INT16.as_pointer())
        halves, lost = View(pointer, _INT16, [d]), Sum(FLOAT64)
        for j, lanes in chunks(d):
            exact = -factor * _moved(centres[cluster], origin, j, lanes)
            rounded = exact.to(FLOAT32) + _ROUNDER
            halves[j] = rounded.reinterpret(INT32)
            lost.add_square(exact - (rounded - _ROUNDER))
        intercepts[cluster] = minimum(norms[cluster] * factor * scale.to(FLOAT64) / 2, _RADIUS**2)
        rounding.set(maximum(rounding, lost.value))
    # A cell errs by a little over a half, and the scores by their conversion to float32.
    tolerance = 1.03 * sqrt(d * reach) * factor + 300
    return _RoundedScores(origin, scale, slopes, intercepts, tolerance, 2.1 * sqrt(rounding))


def _squared_length(point: View, origin: View) -> Value:
    squared = Sum(FLOAT64)
    for j, lanes in chunks(point.shape[0]):
        squared.add_square(_moved(point, origin, j, lanes))
    return squared.value


def _moved(point: View, origin: View, j: Value, lanes: int) -> Value:
    return point.load(j, lanes).to(FLOAT64) - origin.load(j, lanes)


def _round(columns: View, scores: _RoundedScores, pairs: View) -> Value:
    """Fill `pairs` with the scaled and rounded rows, and give their lengths."""
    d, norms = scores.origin.shape[0], Variable(0, FLOAT32, LONGEST_STRIP)
    for j in loop(0, d, 2):
        halves = []
        for at in j, j + 1:
            column = minimum(at, d - 1)
            moved = columns[column].load(0, LONGEST_STRIP) - scores.origin[column]
            scaled = (moved * where(at < d, scores.scale, 0)).to(FLOAT32)
            norms.add_product(scaled, scaled)
            halves.append((scaled + _ROUNDER).reinterpret(INT32))
        pairs[j // 2, 0] = (halves[0] & 0xFFFF) | (halves[1] << 16)
    return sqrt(norms)


def _rank(pairs: View, scores: _RoundedScores) -> Leaders:
    leaders = Leaders(_WORST, INT32, LONGEST_STRIP)
    for first in loop(0, scores.slopes.shape[0], TILE):
        sums = [Variable(scores.intercepts[first + i], INT32, LONGEST_STRIP) for i in range(TILE)]
        for j in loop(pairs.shape[0]):
            column = pairs[j].load(0, LONGEST_STRIP)
            for i, score in enumerate(sums):
                score += _multiply_pairs(column, scores.slopes[first + i, j])
        for i, score in enumerate(sums):
            leaders.offer(first + i, score)
    return leaders


def _multiply_pairs(column: Value, pair: Value) -> Value:
    """a₀ b₀ + a₁ b₁ in each lane, where a lane holds two 16-bit integers."""
    builder, lanes = BUILDER.get(), register_lanes(INT32)
    repeated = convert(pair, INT32, lanes).reinterpret(_INT16, 2 * lanes)
    signature = ir.FunctionType(ir.VectorType(INT32, lanes), [repeated.type] * 2)
    function = cgutils.get_or_insert_function(builder.module, signature, _MULTIPLY_PAIRS)
    registers = (
        shuffle(column, range(at, at + lanes)).reinterpret(_INT16, 2 * lanes)
        for at in range(0, column.lanes, lanes)
    )
    return join([Value(builder.call(function, [part.llvm, repeated.llvm])) for part in registers])
