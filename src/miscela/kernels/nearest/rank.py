"""Ranking a strip of rows against every centre by |c|² − 2 x·c, in the rows' own precision.

The origin is a centre among the rows. The ranking is believed only where the runner-up trails by
more than rounding can explain, and any other row is measured directly.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from miscela.kernels.nearest.direct import closest, pad
from miscela.kernels.nearest.layout import (
    OVERHANG,
    TILE,
    Leaders,
    Strips,
    Sum,
    chunks,
    transpose,
    whole_tiles,
)
from miscela.kernels.nearest.plain import rounding_error
from miscela.kernels.staging import View, loop, repeat, scratch, staged, when
from miscela.kernels.strips import lane_bits, strip_lanes
from miscela.kernels.values import (
    BOOLEAN,
    FLOAT32,
    Value,
    Variable,
    bits_of,
    convert,
    count_ones,
    fma,
    maximum,
    minimum,
    where,
)


class _LinearScores(NamedTuple):
    """The centres as linear functions. With gaps, a row is its values and then which are seen."""

    origin: View
    slopes: View
    """(k in whole tiles, d or 2 d)."""
    intercepts: View


@staged
def emit_rank(rows: View, centres: View, has_missing: Value, labels: View, leads: View) -> None:
    """Write whole strips of `labels`, and of `leads` unless it is empty."""
    (n, d), lanes, wants_leads = rows.shape, strip_lanes(rows.kind), leads.shape[0] > 0
    strips, padded = Strips(rows, lanes), pad(centres)
    columns = scratch(rows.kind, 2 * d + OVERHANG, lanes)
    middle = where(n > 2 * lanes, n // 2, 0)
    scores = _prepare(centres, closest(strips.at(middle), 0, padded).label, has_missing)
    for start, count, strip in strips:
        transpose(strip, d, columns)
        leaders, is_sure = _rank(columns, scores, has_missing)
        labels[start] = leaders.label
        with when(wants_leads):
            leads[start] = leaders.lead
        unsure = Variable(lane_bits(~is_sure))
        with repeat(lambda: _lowest_bit(unsure) < count):  # noqa: B023
            row = _lowest_bit(unsure)
            unsure.set(unsure & (unsure - 1))
            exact = closest(strip, row * d, padded)
            labels[start + row] = exact.label
            with when(wants_leads):
                leads[start + row] = exact.lead


@staged
def emit_shortlists(rows: View, centres: View, label_mask: Value, shortlists: View) -> None:
    """Write about the nearest centres of each row, nearest first, and at most one from a tile.

    Positive floats sort as their bits do, so a label in the lowest bits travels with its distance.
    """
    (n, d), kind, lanes = rows.shape, rows.kind, strip_lanes(rows.kind)
    whole, no_gaps = ir.IntType(bits_of(kind)), convert(0, BOOLEAN)
    strips, columns = Strips(rows, lanes), scratch(kind, 2 * d + OVERHANG, lanes)
    keys, last = scratch(whole, shortlists.shape[1], lanes), centres.shape[0] - 1
    middle = where(n > 2 * lanes, n // 2, 0)
    scores = _prepare(centres, closest(strips.at(middle), 0, pad(centres)).label, no_gaps)
    for start, count, strip in strips:
        transpose(strip, d, columns)
        norms = _centre(columns, scores, no_gaps)
        for place in loop(keys.shape[0]):
            keys[place, 0] = convert(math.inf, kind, lanes).reinterpret(whole)
        for first, sums in _tiles(columns, scores):
            squares = (abs(score + norms).reinterpret(whole) for score in sums)
            tagged = (bits & ~label_mask | (first + i) for i, bits in enumerate(squares))
            key = Variable(reduce(minimum, tagged))
            for place in loop(keys.shape[0]):
                held = keys[place].load(0, lanes)
                keys[place, 0] = minimum(held, key)
                key.set(maximum(held, key))
        for row in loop(count):
            for place in loop(keys.shape[0]):
                shortlists[start + row, place] = minimum(keys[place, row] & label_mask, last)


def _prepare(centres: View, origin: Value, has_missing: Value) -> _LinearScores:
    k, d = centres.shape
    slopes = scratch(centres.kind, whole_tiles(k), where(has_missing, 2 * d, d))
    intercepts = scratch(centres.kind, whole_tiles(k))
    for cluster in loop(whole_tiles(k)):
        norm = Sum(centres.kind)
        for j, lanes in chunks(d):
            moved = centres[minimum(cluster, k - 1)].load(j, lanes) - centres[origin].load(j, lanes)
            slopes[cluster, j] = -2 * moved
            norm.add_square(moved)
            with when(has_missing):
                slopes[cluster, d + j] = moved * moved
        intercepts[cluster] = where(cluster < k, where(has_missing, 0, norm.value), math.inf)
    return _LinearScores(centres[origin], slopes, intercepts)


def _rank(columns: View, scores: _LinearScores, has_missing: Value) -> tuple[Leaders, Value]:
    """The best two centres for each row of a strip, and whether their order is beyond doubt."""
    kind, width = columns.kind, scores.slopes.shape[1]
    norms = _centre(columns, scores, has_missing)
    leaders = Leaders(math.inf, kind, strip_lanes(kind))
    for first, sums in _tiles(columns, scores):
        for i, score in enumerate(sums):
            leaders.offer(first + i, score)

    limits = np.finfo(np.float32 if kind == FLOAT32 else np.float64)
    underflow = float(limits.tiny / limits.eps)
    tolerance = rounding_error(width.to(kind), limits.dtype) * (
        fma(norms, 5, leaders.best) + underflow
    )
    return leaders, leaders.lead > tolerance


def _centre(columns: View, scores: _LinearScores, has_missing: Value) -> Value:
    """Move a strip to the origin, and give its rows' squared lengths."""
    lanes, d = strip_lanes(columns.kind), scores.origin.shape[0]
    norms = Variable(0, columns.kind, lanes)
    for j in loop(d):
        moved = Variable(columns[j].load(0, lanes) - scores.origin[j])
        with when(has_missing):
            columns[d + j, 0] = moved.equals(moved)
            moved.set(where(moved.equals(moved), moved, 0))
        columns[j, 0] = moved
        norms.add_product(moved, moved)
    return norms


def _tiles(columns: View, scores: _LinearScores) -> Iterator[tuple[Value, list[Variable]]]:
    """The first centre of each tile, and the strip's scores for the tile's centres."""
    kind, lanes, (k, width) = columns.kind, strip_lanes(columns.kind), scores.slopes.shape
    for first in loop(0, k, TILE):
        sums = [Variable(scores.intercepts[first + i], kind, lanes) for i in range(TILE)]
        for j in loop(width):
            column = columns[j].load(0, lanes)
            for i, score in enumerate(sums):
                score.add_product(column, scores.slopes[first + i, j])
        yield first, sums


def _lowest_bit(bits: Value) -> Value:
    """Its position, or 64 if there is none."""
    return count_ones((bits - 1) & ~bits)
