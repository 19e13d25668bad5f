"""Rows in a NumPy array or a memory map."""

from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.data.rows import Census, Rows
from miscela.data.source import block_bounds
from miscela.data.threads import count_threads, in_order
from miscela.errors import InputError
from miscela.kernels.mixing import Block
from miscela.trees import Tree, add, map_leaves


class MemoryRows(Rows):
    def __init__(
        self,
        rows: Array,
        weights: Floats | None = None,
        labels: Integers | None = None,
        columns: Columns | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.columns = columns or Columns.numbered(rows.shape[1])
        self.threads = count_threads(n_jobs)
        rows = np.ascontiguousarray(rows, np.float32 if rows.dtype == np.float32 else np.float64)
        if np.isinf(rows).any():
            row, column = np.argwhere(np.isinf(rows))[0]
            raise InputError(f"There is an infinity in {self.columns.describe(column)}, row {row}.")
        self._all = Block(rows, weights, labels, bool(np.isnan(rows).any()))
        self._used = self._all if weights is None else _select(self._all, weights > 0)
        self._blocks = [_select(self._used, at) for at in block_bounds(*self._used.rows.shape)]

    @cached_property
    def census(self) -> Census:
        rows, weights = self._used[:2]
        total = len(rows) if weights is None else weights.sum()
        return Census(len(self._all.rows), len(rows), float(total), np.isnan(rows).sum(0))

    def sum(self, function: Callable[[Block], Tree]) -> Tree:
        if len(self._blocks) == 1:
            return function(self._blocks[0])
        return reduce(add, in_order(function, self._blocks, self.threads))

    def map(self, function: Callable[[Block], Tree]) -> Tree:
        bounds = block_bounds(*self._all.rows.shape) or [slice(0)]
        blocks = [_select(self._all, at) for at in bounds]
        parts = in_order(function, blocks, min(self.threads, len(blocks)))
        return map_leaves(lambda *pieces: np.concatenate(pieces), *parts)

    def take(self, indices: Integers) -> Block:
        return _select(self._used, indices)


def _select(block: Block, index: Array) -> Block:
    rows, weights, labels = (None if part is None else part[index] for part in block[:3])
    return Block(rows, weights, labels, block.has_gaps)
