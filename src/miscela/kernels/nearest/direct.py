"""Whatever is worked out from x − c itself, in float64, a few columns of one row at a time."""

import math

from miscela.kernels.nearest.layout import LONGEST_STRIP, OVERHANG, Leaders, Strips, chunks, join
from miscela.kernels.staging import View, loop, scratch, staged, when
from miscela.kernels.strips import lane_bits, total
from miscela.kernels.values import (
    FLOAT64,
    INT64,
    Index,
    Value,
    Variable,
    convert,
    fma,
    shuffle,
    sqrt,
    where,
)

_CHUNK = 4


@staged
def emit_totals(
    rows: View, centres: View, labels: View, weights: View, counts: View, moments: View
) -> None:
    """Add to `counts`, and fill `moments` with sums, squares and, given room, observed weight."""
    (k, d), n_orders = centres.shape, moments.shape[0]
    has_missing, is_weighted = n_orders > 2, weights.shape[0] > 0
    is_narrow = ~has_missing & (d <= _CHUNK)
    strips, padded = Strips(rows, LONGEST_STRIP), pad(centres, where(is_narrow, _CHUNK, OVERHANG))
    totals = _RunningSums(padded, n_orders, counts)
    # Without weights, every row reads the same 1.
    one = scratch(FLOAT64, 1)
    one[0] = 1
    weights, stride = weights.instead(~is_weighted, one), is_weighted.to(INT64)
    weights.shape[0] = where(is_weighted, weights.shape[0], 1)
    for start, count, strip in strips:
        for applies, add in (
            (is_narrow & (d < _CHUNK), totals.add_narrowest),
            (is_narrow & d.equals(_CHUNK), totals.add_narrow),
            (~is_narrow & ~has_missing, totals.add_wide),
            (has_missing, totals.add_with_missing),
        ):
            with when(applies):
                for row in loop(count):
                    add(strip, row * d, labels[start + row], weights[(start + row) * stride])
    for cluster in loop(k):
        with when(is_narrow & (d < _CHUNK)):
            counts.add(cluster, totals.moments[cluster, 0, _CHUNK - 1])
        for order in loop(n_orders):
            for j, lanes in chunks(d):
                moments[order, cluster, j] = totals.moments.load((cluster, order, j), lanes)


class _RunningSums:
    """Running sums, and ways to add the row whose cells start at `strip[first]`.

    Time goes by the number of stores, so each way makes as few as its rows allow.
    """

    def __init__(self, padded: View, n_orders: Value, counts: View) -> None:
        (k, width), self._centres, self._counts = padded.shape, padded, counts
        self.moments = scratch(FLOAT64, k, n_orders, width)
        cells = View(self.moments.pointer, FLOAT64, [k * n_orders * width])
        for cell in loop(0, cells.shape[0], _CHUNK):
            cells[cell] = convert(0, FLOAT64, _CHUNK)
        # The same arrays with widths that are known while compiling.
        self._narrow_centres = View(padded.pointer, FLOAT64, [k, _CHUNK])
        self._narrow_moments = View(cells.pointer, FLOAT64, [k, 2 * _CHUNK])

    def add_narrowest(self, strip: View, first: Value, label: Value, weight: Value) -> None:
        """A 1 in the spare lane makes its sum the count."""
        offset = _offset(strip, first, self._narrow_centres[label], 0, _CHUNK)
        lanes = [*range(_CHUNK - 1), _CHUNK]
        self._add_joined(label, shuffle(offset, lanes, convert(1, FLOAT64, _CHUNK)), weight)

    def add_narrow(self, strip: View, first: Value, label: Value, weight: Value) -> None:
        offset = _offset(strip, first, self._narrow_centres[label], 0, _CHUNK)
        self._add_joined(label, offset, weight)
        self._counts.add(label, weight)

    def add_wide(self, strip: View, first: Value, label: Value, weight: Value) -> None:
        for j in loop(0, self._centres.shape[1], OVERHANG):
            offset = _offset(strip, first, self._centres[label], j, OVERHANG)
            self._add_apart(label, j, offset, weight)
        self._counts.add(label, weight)

    def add_with_missing(self, strip: View, first: Value, label: Value, weight: Value) -> None:
        any_seen = Variable(0)
        for j in loop(0, self._centres.shape[1], OVERHANG):
            offset = _offset(strip, first, self._centres[label], j, OVERHANG)
            seen = offset.equals(offset)
            any_seen.set(any_seen | lane_bits(seen))
            self.moments.add((label, 2, j), where(seen, weight, 0))
            self._add_apart(label, j, where(seen, offset, 0), weight)
        self._counts.add(label, where(any_seen > 0, weight, 0))

    def _add_joined(self, label: Value, offset: Value, weight: Value) -> None:
        weighted = offset * weight
        self._narrow_moments.add((label, 0), join([weighted, weighted * offset]))

    def _add_apart(self, label: Value, j: Value, offset: Value, weight: Value) -> None:
        weighted, own = offset * weight, self.moments[label]
        own.add((0, j), weighted)
        own[1, j] = fma(weighted, offset, own.load((1, j), offset.lanes))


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
