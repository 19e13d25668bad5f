"""Rows in a CuPy, PyTorch or other array-API array, which stay on their device."""

import sys
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from miscela.arrays import Array, Integers
from miscela.data import blocks
from miscela.data.columns import Columns
from miscela.data.memory import MemoryRows
from miscela.data.rows import Census, Rows
from miscela.data.source import library_of
from miscela.errors import InputError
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

    def __init__(
        self, rows: Array, weights: Any = None, labels: Any = None, columns: Columns | None = None
    ) -> None:
        self._xp = xp = _namespace(rows)
        if xp.isdtype(rows.dtype, "complex floating"):
            raise InputError("Complex data not supported: give its two parts as columns.")
        self._n_rows, width = rows.shape
        self.columns = Columns.numbered(width) if columns is None else columns
        weights, labels = blocks.per_row(weights, labels, self._n_rows)
        self._rows = rows
        self._weights = None if weights is None else blocks.check_weights(weights, 0)
        self._labels = None if labels is None else blocks.check_labels(labels, 0)
        self._placed = rows, self._place(self._weights), self._place(self._labels)
        item_bytes = getattr(rows, "itemsize", 8)
        self._workspace = Workspace(memory_of(rows) - self._n_rows * width * item_bytes)

    @cached_property
    def census(self) -> Census:
        n_missing = np.zeros(len(self.columns), np.int64)
        used = self._beside(np.empty((self._n_rows, 0)), slice(None))
        if self._used is not None:
            used = blocks.select(used, self._used)
        if not self._is_finite and len(used.rows):
            n_missing += self._sum(self._count_missing, True).astype(np.int64)
        return blocks.count(used, self._n_rows)._replace(n_missing=n_missing)

    def sum(self, function: Callable[[Block], Tree]) -> Tree:
        self._check_used()
        return self._sum(function, bool(self.census.n_missing.any()))

    def map(self, function: Callable[[Block], Tree]) -> Tree:
        return self._workspace.run(partial(self._join, function))

    def take(self, indices: Integers) -> Block:
        indices = indices if self._used is None else self._used[indices]
        rows = blocks.as_floats(blocks.fetch(self._rows, indices))
        return blocks.check_cells(self._beside(rows, indices), self.columns, None)

    def _sum(self, function: Callable[[Block], Tree], has_missing: bool) -> Tree:
        return self._workspace.run(
            lambda: fetch(reduce(add, map(function, self._used_blocks(has_missing))))
        )

    def _join(self, function: Callable[[Block], Tree]) -> Tree:
        bounds = self._cut(self._n_rows)
        if len(bounds) <= 1:
            return function(self._checked(*bounds or [slice(None)]))

        def allocate(piece: Array) -> Array:
            shape = (self._n_rows, *piece.shape[1:])
            return self._xp.empty(shape, dtype=piece.dtype, device=piece.device)

        whole: Any = None
        for bound in bounds:
            pieces = function(self._checked(bound))
            whole = map_leaves(allocate, pieces) if whole is None else whole
            map_leaves(
                lambda array, piece, at=bound: array.__setitem__((at, ...), piece), whole, pieces
            )
        result: Tree = whole
        return result

    def _cut(self, n_rows: int) -> list[slice]:
        width = len(self.columns)
        fitting = self._workspace.n_values // max(width, _LEAST_WIDTH)
        step = max(min(fitting, _BLOCK_VALUES // width), 1)
        return [slice(at, min(at + step, n_rows)) for at in range(0, n_rows, step)]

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
        # One cell stands for each row: a gap, if nothing in the row is observed.
        cells = np.zeros((self._n_rows, 1), np.float32)
        if not self._is_finite:
            xp = self._xp
            is_empty = self.map(lambda block: xp.all(xp.isnan(block.rows), axis=1))
            cells[blocks.to_host(is_empty)] = np.nan
        block = self._beside(cells, slice(None))._replace(has_missing=not self._is_finite)
        counts = blocks.counted(block)
        return None if counts is None else np.flatnonzero(counts)

    @cached_property
    def _used_on_device(self) -> Array:
        return self._place(self._used)

    def _used_blocks(self, has_missing: bool) -> Iterator[Block]:
        for bound in self._cut(self._n_rows if self._used is None else len(self._used)):
            if self._used is None:
                yield self._block(bound, has_missing)
                continue
            pick = partial(_take_rows, self._xp, self._used_on_device[bound])
            rows, weights, labels = map_leaves(pick, self._placed)
            yield Block(self._floats(rows), weights, labels, has_missing)

    def _count_missing(self, block: Block) -> Array:
        return self._xp.count_nonzero(self._xp.isnan(block.rows), axis=0)

    def _place(self, values: Array | None) -> Array | None:
        return (
            None
            if values is None
            else self._xp.asarray(values, device=self._rows.device, copy=True)
        )

    def _floats(self, rows: Array) -> Array:
        xp = self._xp
        return rows if rows.dtype in (xp.float32, xp.float64) else xp.astype(rows, xp.float64)

    def _beside(self, rows: Array, index: slice | Integers) -> Block:
        """Rows on the host, with their weights and labels."""
        weights, labels = (None if x is None else x[index] for x in (self._weights, self._labels))
        return Block(rows, weights, labels)

    def _block(self, bound: slice, has_missing: bool) -> Block:
        rows, weights, labels = map_leaves(lambda part: part[bound, ...], self._placed)
        return Block(self._floats(rows), weights, labels, has_missing)

    def _checked(self, bound: slice) -> Block:
        xp, block = self._xp, self._block(bound, not self._is_finite)
        if self._is_finite or not xp.any(xp.isinf(block.rows)):
            return block
        on_host = self._beside(blocks.to_host(block.rows), bound)
        rows = blocks.check_cells(on_host, self.columns, bound.start).rows
        return block._replace(rows=self._place(rows))


class TensorRows(MemoryRows):
    """A PyTorch tensor in main memory: the compiled kernels read it, and tensors come back."""

    def map(self, function: Callable[[Block], Tree]) -> Tree:
        return map_leaves(sys.modules["torch"].from_numpy, super().map(function))


def on_device(
    X: Array, weights: Any, labels: Any, columns: Columns | None, n_jobs: int | None
) -> Rows:
    if columns is not None:
        columns.locate(None, X.shape[1])
    if library_of(X) != "torch":
        return DeviceRows(X, weights, labels, columns)
    check_readable(X)
    X = X.detach()
    if X.device.type == "cpu" and not X.is_complex():
        X = X.float() if X.dtype == sys.modules["torch"].bfloat16 else X
        return TensorRows(X.numpy(), weights, labels, columns, n_jobs)
    return DeviceRows(X, weights, labels, columns)


def _take_rows(xp: Any, positions: Array, values: Array) -> Array:
    return xp.take(values, positions, axis=0)


def _namespace(rows: Array) -> Any:
    try:
        from array_api_compat import array_namespace
    except ImportError as error:
        raise InputError(
            "Arrays on a device need array-api-compat. Install it with: pip install 'miscela[gpu]'"
        ) from error
    return array_namespace(rows)
