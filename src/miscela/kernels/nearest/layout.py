"""What the SIMD kernels for nearest centres share: strips of rows, and a running top two."""

from collections.abc import Iterator

from llvmlite import ir

from miscela.kernels.staging import View, loop, scratch, when
from miscela.kernels.strips import register_lanes, strip_lanes, total
from miscela.kernels.values import (
    FLOAT32,
    INT64,
    Index,
    Kind,
    Value,
    Variable,
    bits_of,
    maximum,
    minimum,
    shuffle,
    where,
)

TILE = 4
"""Centres ranked at once."""
LONGEST_STRIP = strip_lanes(FLOAT32)
OVERHANG = 8
"""The most cells that a vector may read past the end of a row."""


class Strips:
    """Rows in whole strips. The last are read from a padded copy, so no load leaves the array."""

    def __init__(self, rows: View, lanes: int) -> None:
        self._rows, self._lanes = rows, lanes
        self._spare = scratch(rows.kind, lanes * rows.shape[1] + OVERHANG)

    def __iter__(self) -> Iterator[tuple[Value, Value, View]]:
        """Each strip's first row, its number of true rows, and its cells."""
        n = self._rows.shape[0]
        for start in loop(0, n, self._lanes):
            yield start, minimum(n - start, self._lanes), self.at(start)

    def at(self, start: Value) -> View:
        """The cells of the strip that starts at this row, flattened."""
        n, d = self._rows.shape
        size, left = self._spare.shape[0], (n - start) * d
        cells = View(self._rows[start].pointer, self._rows.kind, [left])
        with when(left < size):
            for cell in loop(left):
                self._spare[cell] = cells[cell]
            for cell in loop(left, size):
                self._spare[cell] = self._spare[cell - d]
        return View(cells.pointer, cells.kind, [size]).instead(left < size, self._spare)


def whole_tiles(k: Value) -> Value:
    return (k + TILE - 1) // TILE * TILE


def chunks(count: Value) -> Iterator[tuple[Value, int]]:
    """Cover `range(count)` with (first, lanes): vectors while they fit, and then numbers."""
    whole = count - count % OVERHANG
    for first in loop(0, whole, OVERHANG):
        yield first, OVERHANG
    for first in loop(whole, count):
        yield first, 0


class Sum:
    """A sum of squares of `chunks`."""

    def __init__(self, kind: Kind) -> None:
        self._parts = {lanes: Variable(0, kind, lanes) for lanes in (OVERHANG, 0)}

    def add_square(self, value: Value) -> None:
        self._parts[value.lanes].add_product(value, value)

    @property
    def value(self) -> Value:
        return total(self._parts[OVERHANG]) + self._parts[0]


def transpose(strip: View, d: Value, columns: View) -> None:
    """Fill `columns[:d]`, and up to three more with whatever follows each row.

    It turns squares of 128 bits a side, as many at once as fill a register.
    """
    lanes, side = register_lanes(strip.kind), 128 // bits_of(strip.kind)
    low, high = (
        [at + half + i // 2 + i % 2 * lanes for at in range(0, lanes, side) for i in range(side)]
        for half in (0, side // 2)
    )
    for first in loop(0, columns.shape[1], lanes):
        for j in loop(0, d, side):
            pieces = [strip.load(first * d + j + row * d, side) for row in range(lanes)]
            square = [join(pieces[row::side]) for row in range(side)]
            for _ in range(side // 2):
                pairs = zip(square[: side // 2], square[side // 2 :], strict=True)
                square = [shuffle(a, order, b) for a, b in pairs for order in (low, high)]
            for i, column in enumerate(square):
                columns[j + i, first] = column


def join(pieces: list[Value]) -> Value:
    """Equal vectors laid end to end. Their number is a power of two."""
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [shuffle(a, range(2 * a.lanes), b) for a, b in pairs]
    return pieces[0]


class Leaders:
    """The least and second least of the scores so far, and whose the least is. NaN is ignored."""

    def __init__(self, worst: float, kind: Kind, lanes: int = 0) -> None:
        self.best, self.second = Variable(worst, kind, lanes), Variable(worst, kind, lanes)
        self.label = Variable(0, ir.IntType(bits_of(kind)) if lanes else INT64, lanes)

    def offer(self, label: Index, score: Value) -> None:
        self.second.set(minimum(maximum(self.best, score), self.second))
        self.label.set(where(score < self.best, label, self.label))
        self.best.set(minimum(score, self.best))

    @property
    def lead(self) -> Value:
        return self.second - self.best
