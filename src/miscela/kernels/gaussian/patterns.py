"""Rows grouped into runs that have their gaps in the same columns."""

from collections.abc import Iterator
from typing import NamedTuple

from miscela.kernels.staging import View, loop, scratch, when
from miscela.kernels.strips import lane_bits, lane_numbers, register_lanes, set_bits
from miscela.kernels.values import BOOLEAN, FLOAT64, INT64, Index, Value, Variable, where

_GOLDEN_RATIO_BITS = 0x9E3779B97F4A7C15 - 2**64


class PatternSpan(NamedTuple):
    number: Value
    first: Value
    stop: Value
    columns: View
    """The missing ones in rising order, and then the observed ones."""
    n_missing: Value


class PatternSpans:
    """The runs of a panel, and a list of its missing cells by run, row and column."""

    def __init__(self, capacity: Value, n_columns: Value) -> None:
        self._count, self._starts = Variable(0), scratch(INT64, capacity + 1)
        self._columns = scratch(INT64, capacity, n_columns)
        self._n_missing = scratch(INT64, capacity)
        self._n_cells, self._cells = Variable(0), scratch(INT64, capacity * n_columns, 2)

    def __iter__(self) -> Iterator[PatternSpan]:
        for run in loop(self._count):
            bounds = self._starts[run], self._starts[run + 1]
            yield PatternSpan(run, *bounds, self._columns[run], self._n_missing[run])

    def cells(self) -> Iterator[tuple[Value, Value, Value]]:
        """Each missing cell's number, column and place in the panel."""
        for cell in loop(self._n_cells):
            yield cell, self._cells[cell, 0], self._cells[cell, 1]

    def find(self, columns: View, count: Value, padded: Value) -> None:
        """The last run takes in the padding."""
        lanes = register_lanes(FLOAT64)
        self._count.set(0)
        self._start(columns, 0)
        for at in loop(1, count, lanes):
            is_new = Variable(False, BOOLEAN, lanes)
            for j in loop(columns.shape[0]):
                before, here = (_is_gap(columns.load((j, i), lanes)) for i in (at - 1, at))
                is_new.set(is_new | ~before.equals(here))
            for lane in set_bits(lane_bits(is_new & (lane_numbers(INT64, lanes) < count - at))):
                self._start(columns, at + lane)
        self._starts[self._count] = padded
        self._n_cells.set(0)
        for run in self:
            with when(run.n_missing > 0):
                for at in loop(run.first, run.stop):
                    for a in loop(run.n_missing):
                        cell = self._cells[self._n_cells]
                        cell[0], cell[1] = run.columns[a], at
                        self._n_cells += 1

    def _start(self, columns: View, at: Index) -> None:
        n_missing, last = Variable(0), columns.shape[0] - 1
        for j in loop(columns.shape[0]):
            is_gap = _is_gap(columns[j, at])
            self._columns[self._count, where(is_gap, n_missing, last - j + n_missing)] = j
            n_missing += is_gap
        self._n_missing[self._count], self._starts[self._count] = n_missing, at
        self._count += 1


def _is_gap(cells: Value) -> Value:
    return ~cells.equals(cells)


def group_patterns(rows: View) -> View:
    """Row numbers, in a counting sort by a hash of where their gaps are.

    Patterns that collide only make shorter runs.
    """
    n_rows, n_buckets = rows.shape[0], 2 * rows.shape[0] + 1
    buckets, order = scratch(INT64, n_rows), scratch(INT64, n_rows)
    places = scratch(INT64, n_buckets)
    for bucket in loop(n_buckets):
        places[bucket] = 0
    for row in loop(n_rows):
        code = Variable(0)
        for j in loop(rows.shape[1]):
            code.set((code + _is_gap(rows[row, j])) * _GOLDEN_RATIO_BITS)
        buckets[row] = ((code >> 32) & (2**31 - 1)) * n_buckets >> 31
        places[buckets[row]] += 1
    taken = Variable(0)
    for bucket in loop(n_buckets):
        size = places[bucket]
        places[bucket] = taken
        taken += size
    for row in loop(n_rows):
        order[places[buckets[row]]] = row
        places[buckets[row]] += 1
    return order
