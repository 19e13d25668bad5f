"""Whatever is worked out from x − c itself, in float64, a few columns of one row at a time."""

import math
from collections.abc import Iterable

from miscela.kernels.nearest.layout import LONGEST_STRIP, OVERHANG, Leaders, Strips, chunks
from miscela.kernels.staging import View, loop, scratch, staged, when
from miscela.kernels.strips import lane_bits, total
from miscela.kernels.values import FLOAT64, INT64, Index, Value, Variable, convert, fma, sqrt, where

_CHUNK = 4


@staged
def emit_tally(
    rows: View, centres: View, labels: View, weights: View, mass: View, moments: View
) -> None:
    """Add to `mass`, and fill `moments` with sums, squares and, if it has room, observed weight."""
    (k, d), has_gaps, is_weighted = centres.shape, moments.shape[0] > 2, weights.shape[0] > 0
    is_narrow = d <= _CHUNK
    strips, padded = Strips(rows, LONGEST_STRIP), pad(centres, where(is_narrow, _CHUNK, OVERHANG))
    totals, one = scratch(FLOAT64, k, moments.shape[0], padded.shape[1]), scratch(FLOAT64, 1)
    one[0] = 1
    for cluster in loop(k):
        for order in loop(moments.shape[0]):
            for j in loop(0, padded.shape[1], _CHUNK):
                totals[cluster, order, j] = convert(0, FLOAT64, _CHUNK)
    # Without weights, every row reads the same 1.
    weights, stride = weights.instead(~is_weighted, one), is_weighted.to(INT64)
    weights.shape[0] = where(is_weighted, weights.shape[0], 1)
    for start, count, strip in strips:
        for applies, chunk, is_single, gaps in (
            (has_gaps, _CHUNK, False, True),
            (~has_gaps & is_narrow, _CHUNK, True, False),
            (~has_gaps & ~is_narrow, OVERHANG, False, False),
        ):
            with when(applies):
                for row in loop(count):
                    label, weight = labels[start + row], weights[(start + row) * stride]
                    own, any_seen = totals[label], Variable(0 if gaps else 1)
                    firsts: Iterable[Index] = [0] if is_single else loop(0, padded.shape[1], chunk)
                    for j in firsts:
                        offset = _offset(strip, row * d, padded[label], j, chunk)
                        if gaps:
                            seen = offset.equals(offset)
                            own.add((2, j), where(seen, weight, 0))
                            any_seen.set(any_seen | lane_bits(seen))
                            offset = where(seen, offset, 0)
                        weighted = offset * weight
                        own.add((0, j), weighted)
                        own[1, j] = fma(weighted, offset, own.load((1, j), chunk))
                    mass.add(label, where(any_seen > 0, weight, 0))
    for cluster in loop(k):
        for order in loop(moments.shape[0]):
            for j, lanes in chunks(d):
                moments[order, cluster, j] = totals.load((cluster, order, j), lanes)


@staged
def emit_errors(rows: View, centres: View, labels: View, out: View) -> None:
    d, padded = rows.shape[1], pad(centres)
    for start, count, strip in Strips(rows, LONGEST_STRIP):
        for row in loop(count):
            out[start + row] = _squared(strip, row * d, padded[labels[start + row]])


@staged
def emit_distances(rows: View, centres: View, out: View) -> None:
    d, padded = rows.shape[1], pad(centres)
    for start, count, strip in Strips(rows, LONGEST_STRIP):
        for row in loop(count):
            for cluster in loop(padded.shape[0]):
                out[start + row, cluster] = sqrt(_squared(strip, row * d, padded[cluster]))


def pad(centres: View, chunk: Index = _CHUNK) -> View:
    """The centres in float64, filled to whole chunks with NaN, which counts as missing."""
    k, d = centres.shape
    padded = scratch(FLOAT64, k, (d + chunk - 1) // chunk * chunk)
    for cluster in loop(k):
        for j, lanes in chunks(d):
            padded[cluster, j] = centres.load((cluster, j), lanes)
        for j in loop(d, padded.shape[1]):
            padded[cluster, j] = math.nan
    return padded


def closest(strip: View, first: Index, padded: View) -> Leaders:
    """The nearest centres to the row whose cells start at `strip[first]`."""
    leaders = Leaders(math.inf, FLOAT64)
    for cluster in loop(padded.shape[0]):
        leaders.offer(cluster, _squared(strip, first, padded[cluster]))
    return leaders


def _squared(strip: View, first: Index, centre: View) -> Value:
    squares = Variable(0, FLOAT64, _CHUNK)
    for j in loop(0, centre.shape[0], _CHUNK):
        offset = _offset(strip, first, centre, j, _CHUNK)
        offset = where(offset.equals(offset), offset, 0)
        squares.add_product(offset, offset)
    return total(squares)


def _offset(strip: View, first: Index, centre: View, j: Index, chunk: int) -> Value:
    return strip.load(first + j, chunk).to(FLOAT64) - centre.load(j, chunk)
