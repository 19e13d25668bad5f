"""Rows in a CuPy, PyTorch or other array-API array, which stay on their device."""

import sys
from functools import cached_property, reduce
from typing import Any

import numpy as np

from miscela.arrays import Array, Integers
from miscela.data import blocks
from miscela.data.columns import Columns
from miscela.data.memory import MemoryRows
from miscela.data.rows import Census, OfBlock, Rows, map_blocks
from miscela.data.source import in_steps, library_of, take_rows
from miscela.errors import InputError
from miscela.extras import needing
from miscela.kernels.devices import Workspace, check_readable, fetch, memory_of
from miscela.kernels.mixing import Block
from miscela.trees import Tree, add, map_leaves

_BLOCK_VALUES = 2**30  # at most, since libraries for GPUs count in 32 bits
_LEAST_WIDTH = 16  # leaves a block of narrow rows some room for its rows-by-components arrays


class DeviceRows(Rows):
    """Blocks are arrays on the device, and so are their weights, labels and mapped outputs.

    A block is as large as the device's memory allows. The blocks' sums are added up there, and
    come back in one transfer.
    """

    threads = 1

    def __init__(self, rows: Array, weights: Any, labels: Any, columns: Columns | None) -> None:
        self._n_rows, width = rows.shape
        self.columns = Columns.of_matrix(columns, width)
        self._xp = _namespace(rows)
        if self._xp.isdtype(rows.dtype, "complex floating"):
            raise InputError("Complex data not supported: give its two parts as columns.")
        self._rows = rows
        weights, labels = blocks.per_row(weights, labels, self._n_rows)
        #: The weights and labels on the host, beside rows that have no cells.
        self._host = blocks.checked_block(np.empty((self._n_rows, 0)), weights, labels, 0)
        self._placed = rows, *map_leaves(self._place, self._host[1:3])
        item_bytes = getattr(rows, "itemsize", 8)
        self._workspace = Workspace(memory_of(rows) - self._n_rows * width * item_bytes)

    @cached_property
    def census(self) -> Census:
        n_missing = np.zeros(len(self.columns), np.int64)
        used = self._host if self._used is None else blocks.select(self._host, self._used)
        if not self._is_finite and len(used.rows):
            n_missing += self._sum(self._count_missing, True).astype(np.int64)
        return blocks.count(used, self._n_rows)._replace(n_missing=n_missing)

    def sum(self, function: OfBlock[Tree]) -> Tree:
        self._check_used()
        return self._sum(function, bool(self.census.n_missing.any()))

    def map(self, function: OfBlock[Tree]) -> Tree:
        def join() -> Tree:
            bounds = self._cut(self._n_rows) or [slice(None)]
            return map_blocks(lambda bound: function(self._checked(bound)), bounds, 1)

        return self._workspace.run(join)

    def take(self, indices: Integers) -> Block:
        indices = indices if self._used is None else self._used[indices]
        rows = blocks.as_floats(blocks.fetch(self._rows, indices))
        block = blocks.select(self._host, indices)._replace(rows=rows)
        return blocks.check_cells(block, self.columns, None)

    def _sum(self, function: OfBlock[Tree], has_missing: bool) -> Tree:
        def total() -> Tree:
            bounds = self._cut(self._n_rows if self._used is None else len(self._used))
            used = (self._block(self._used_part(bound), has_missing) for bound in bounds)
            return fetch(reduce(add, map(function, used)))

        return self._workspace.run(total)

    def _cut(self, n_rows: int) -> list[slice]:
        width = len(self.columns)
        fitting = self._workspace.n_values // max(width, _LEAST_WIDTH)
        return in_steps(n_rows, max(min(fitting, _BLOCK_VALUES // width), 1))

    @cached_property
    def _is_finite(self) -> bool:
        xp = self._xp

        def check() -> bool:
            parts = (self._rows[bound, :] for bound in self._cut(self._n_rows))
            return all(fetch(tuple(xp.all(xp.isfinite(self._floats(part))) for part in parts)))

        return self._workspace.run(check)

    @cached_property
    def _used(self) -> Integers | None:
        """The positions of the rows that count, unless they all do."""
        block, xp = self._host, self._xp
        if not self._is_finite:
            is_empty = blocks.to_host(self.map(lambda part: xp.all(xp.isnan(part.rows), axis=1)))
            # One cell stands for each row: a gap, if nothing in the row is observed.
            block = block._replace(rows=np.where(is_empty[:, None], np.nan, 0), has_missing=True)
        counts = blocks.counted(block)
        return None if counts is None else np.flatnonzero(counts)

    @cached_property
    def _used_on_device(self) -> Array:
        return self._place(self._used)

    def _used_part(self, bound: slice) -> Any:
        """Some of the rows that count, with their weights and labels."""
        if self._used is None:
            return take_rows(self._placed, bound)
        positions = self._used_on_device[bound]
        return map_leaves(lambda each: self._xp.take(each, positions, axis=0), self._placed)

    def _count_missing(self, block: Block) -> Array:
        return self._xp.count_nonzero(self._xp.isnan(block.rows), axis=0)

    def _place(self, values: Array) -> Array:
        return self._xp.asarray(values, device=self._rows.device, copy=True)

    def _floats(self, rows: Array) -> Array:
        xp = self._xp
        return rows if rows.dtype in (xp.float32, xp.float64) else xp.astype(rows, xp.float64)

    def _block(self, part: Any, has_missing: bool) -> Block:
        rows, weights, labels = part
        return Block(self._floats(rows), weights, labels, has_missing)

    def _checked(self, bound: slice) -> Block:
        xp, block = self._xp, self._block(take_rows(self._placed, bound), not self._is_finite)
        if self._is_finite or not xp.any(xp.isinf(block.rows)):
            return block
        on_host = Block(blocks.to_host(block.rows), take_rows(self._host.weights, bound))
        rows = blocks.check_cells(on_host, self.columns, bound.start).rows
        return block._replace(rows=self._place(rows))


class TensorRows(MemoryRows):
    """A PyTorch tensor in main memory: the compiled kernels read it, and tensors come back."""

    def map(self, function: OfBlock[Tree]) -> Tree:
        return map_leaves(sys.modules["torch"].from_numpy, super().map(function))


def on_device(
    X: Array, weights: Any, labels: Any, columns: Columns | None, n_jobs: int | None
) -> Rows:
    if library_of(X) == "torch":
        check_readable(X)
        X = X.detach()
        if X.device.type == "cpu" and not X.is_complex():
            return TensorRows(blocks.to_host(X), weights, labels, columns, n_jobs)
    return DeviceRows(X, weights, labels, columns)


def _namespace(rows: Array) -> Any:
    with needing("gpu", "An array on a device"):
        from array_api_compat import array_namespace
    if library_of(rows) == "cupy" and int(sys.modules["cupy"].__version__.split(".")[0]) < 14:
        raise InputError("miscela needs CuPy 14 or later. Upgrade it, or give a NumPy array.")
    return array_namespace(rows)
