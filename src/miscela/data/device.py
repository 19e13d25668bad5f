"""Rows in a CuPy, PyTorch or other array-API array, which stay on their device."""

import sys
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Array, Integers
from miscela.data import blocks
from miscela.data.columns import Columns
from miscela.data.memory import MemoryRows
from miscela.data.rows import Census, Rows
from miscela.data.source import library_of
from miscela.errors import InputError
from miscela.kernels.devices import check_readable
from miscela.kernels.mixing import Block
from miscela.trees import Tree, add, map_leaves

_BLOCK_VALUES = 2**25  # large, since a device idles between small calls


class _DeviceShard(NamedTuple):
    bound: slice
    census: Census


class DeviceRows(Rows):
    """Blocks are arrays on the device, and so are their weights, labels and mapped outputs."""

    threads = 1

    def __init__(
        self, rows: Array, weights: Any = None, labels: Any = None, columns: Columns | None = None
    ) -> None:
        self._xp = xp = _namespace(rows)
        if xp.isdtype(rows.dtype, "complex floating"):
            raise InputError("Complex data not supported: give its two parts as columns.")
        n_rows, width = rows.shape
        self.columns = Columns.numbered(width) if columns is None else columns
        weights, labels = blocks.per_row(weights, labels, n_rows)
        self._rows = rows
        self._weights = None if weights is None else blocks.check_weights(weights, 0)
        self._labels = None if labels is None else blocks.check_labels(labels, 0)
        self._placed = [self._place(part) for part in (self._weights, self._labels)]
        step = max(_BLOCK_VALUES // width, 1)
        self._bounds = [slice(at, min(at + step, n_rows)) for at in range(0, n_rows, step)]

    @cached_property
    def census(self) -> Census:
        nothing = Census(0, 0, 0.0, np.zeros(len(self.columns), np.int64))
        return reduce(Census.merge, (part.census for part in self._parts), nothing)

    def sum(self, function: Callable[[Block], Tree]) -> Tree:
        self._check_used()
        terms = (
            function(self._used(bound, bool(census.n_missing.any())))
            for bound, census in self._parts
            if census.n_used
        )
        return reduce(add, terms)

    def map(self, function: Callable[[Block], Tree]) -> Tree:
        if len(self._bounds) <= 1:
            return function(self._checked(*self._bounds or [slice(None)]))

        def allocate(piece: Array) -> Array:
            shape = (self._rows.shape[0], *piece.shape[1:])
            return self._xp.empty(shape, dtype=piece.dtype, device=piece.device)

        whole: Any = None
        for bound in self._bounds:
            pieces = function(self._checked(bound))
            whole = map_leaves(allocate, pieces) if whole is None else whole
            map_leaves(
                lambda array, piece, at=bound: array.__setitem__((at, ...), piece), whole, pieces
            )
        result: Tree = whole
        return result

    def take(self, indices: Integers) -> Block:
        if self._weights is not None:
            indices = np.flatnonzero(self._weights)[indices]
        rows = blocks.as_floats(blocks.fetch(self._rows, indices))
        return blocks.check_cells(self._beside(rows, indices), self.columns, None)

    @cached_property
    def _parts(self) -> list[_DeviceShard]:
        xp, parts = self._xp, []
        for bound in self._bounds:
            n_rows = bound.stop - bound.start
            # Only the gaps need counting on the device.
            beside = blocks.without_weightless(self._beside(np.empty((n_rows, 0)), bound))
            census = blocks.count(beside, n_rows)
            self._checked(bound)
            n_missing = xp.count_nonzero(xp.isnan(self._used(bound, True).rows), axis=0)
            parts.append(_DeviceShard(bound, census._replace(n_missing=blocks.to_host(n_missing))))
        return parts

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
        weights, labels = (None if part is None else part[bound] for part in self._placed)
        return Block(self._floats(self._rows[bound, :]), weights, labels, has_missing)

    def _checked(self, bound: slice) -> Block:
        xp, block = self._xp, self._block(bound, False)
        if xp.all(xp.isfinite(block.rows)):
            return block
        if not xp.any(xp.isinf(block.rows)):
            return block._replace(has_missing=True)
        on_host = self._beside(blocks.to_host(block.rows), bound)
        rows = blocks.check_cells(on_host, self.columns, bound.start).rows
        return block._replace(rows=self._place(rows), has_missing=True)

    def _used(self, bound: slice, has_missing: bool) -> Block:
        block = self._block(bound, has_missing)
        if self._weights is None or self._weights[bound].all():
            return block
        xp = self._xp
        at = xp.nonzero(block.weights)[0]
        return Block(*map_leaves(lambda part: xp.take(part, at, axis=0), block[:3]), has_missing)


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


def _namespace(rows: Array) -> Any:
    try:
        from array_api_compat import array_namespace
    except ImportError as error:
        raise InputError(
            "Arrays on a device need array-api-compat. Install it with: pip install 'miscela[gpu]'"
        ) from error
    return array_namespace(rows)
