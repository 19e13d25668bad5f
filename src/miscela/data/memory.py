"""Rows in a NumPy array, a memory map, a sparse matrix or a data frame."""

from functools import cached_property, reduce
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Array, Integers
from miscela.data import blocks
from miscela.data.columns import GUESSED, Coding, Columns
from miscela.data.rows import Census, OfBlock, Rows, map_blocks
from miscela.data.source import block_bounds
from miscela.data.threads import add_up, count_threads
from miscela.kernels.mixing import Block
from miscela.trees import Tree, map_leaves

_KEPT_BYTES = 48 * 2**20  # of converted blocks; those beyond are converted again in each pass
_SPARSE_DEPTH = 16  # stored values for each column, so that a block outweighs its dense sums


class _Shard(NamedTuple):
    """What the first pass found out about a block."""

    bound: slice
    census: Census
    kept: Block | None


class MemoryRows(Rows):
    """Rows that are converted and checked a block at a time, and never copied whole.

    `rows` has a `shape` and gives numbers for a slice or an array of positions. `first_row`
    is what messages call its first row, or None if that is not known.
    """

    def __init__(
        self,
        rows: Array,
        weights: Any = None,
        labels: Any = None,
        columns: Columns | None = None,
        n_jobs: int | None = None,
        first_row: int | None = 0,
    ) -> None:
        self.n_rows, width = rows.shape
        self.columns = Columns.of_matrix(columns, width)
        self.threads = count_threads(n_jobs)
        self._rows = rows
        self._arrays = rows, *blocks.per_row(weights, labels, self.n_rows)
        self._first_row = first_row

    @cached_property
    def census(self) -> Census:
        return reduce(Census.merge, (part.census for part in self._parts))

    @cached_property
    def only_block(self) -> Block | None:
        return self._used_parts[0].kept if len(self._used_parts) == 1 else None

    def sum(self, function: OfBlock[Tree]) -> Tree:
        parts = self._used_parts
        return add_up(lambda part: function(part.kept or self._used(part)), parts, self.threads)

    def sum_once(self, function: OfBlock[Tree]) -> Tree | None:
        """For rows that are soon dropped: each block is used while it is in the cache.

        None if no row counts.
        """

        def term(bound: slice) -> Tree | None:
            used = blocks.without_weightless(self._checked(bound))
            return function(used) if used.rows.shape[0] else None

        return add_up(term, self._cut(), self.threads)

    def map(self, function: OfBlock[Tree]) -> Tree:
        return map_blocks(lambda bound: function(self._checked(bound)), self._cut(), self.threads)

    def take(self, indices: Integers) -> Block:
        if len(indices) and self.census.n_used < self.n_rows:
            wanted = split(indices, [part.census.n_used for part in self._parts])
            indices = np.concatenate([*map(self._positions, self._parts, wanted)])
        return blocks.check_cells(self._convert(indices, None), self.columns, None)

    def converted(self) -> "MemoryRows":
        """The same rows converted once and for all, to be held by a worker of a cluster."""
        block = self._convert(slice(None), self._first_row)
        return MemoryRows(*block[:3], self.columns, self.threads, self._first_row)

    def subset(self, positions: Integers) -> "MemoryRows":
        """A copy of some of the rows, which has the same columns."""
        return MemoryRows(*self._pick(positions), self.columns, self.threads, None)

    def __sizeof__(self) -> int:
        """Dask goes by this when it decides what to move between workers and what to spill."""
        return sum(getattr(x, "nbytes", 0) for x in self._arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the kept blocks, which would be copies."""
        return type(self), (*self._arrays, self.columns, self.threads, self._first_row)

    @cached_property
    def _parts(self) -> list[_Shard]:
        row_bytes = 8 * (self._row_size + sum(x is not None for x in self._arrays[1:]))

        def survey(bound: slice) -> list[_Shard]:
            used = blocks.without_weightless(self._checked(bound))
            is_kept = bound.stop * row_bytes <= _KEPT_BYTES or self._is_view(used)
            census = blocks.count(used, bound.stop - bound.start)
            return [_Shard(bound, census, used if is_kept else None)]

        return add_up(survey, self._cut(), self.threads)

    @cached_property
    def _used_parts(self) -> list[_Shard]:
        self._check_used()
        return [part for part in self._parts if part.census.n_used]

    @property
    def _row_size(self) -> int:
        if blocks.is_sparse(self._rows):
            return int(2 * self._rows.nnz // max(self.n_rows, 1) + 1)
        return len(self.columns)

    def _cut(self) -> list[slice]:
        fewest_rows = 1
        if blocks.is_sparse(self._rows):
            fewest_rows += 2 * _SPARSE_DEPTH * len(self.columns) // self._row_size
        return block_bounds(self.n_rows, self._row_size, fewest_rows) or [slice(0, 0)]

    def _is_view(self, block: Block) -> bool:
        return all(
            whole is None or (isinstance(whole, np.ndarray) and np.may_share_memory(whole, part))
            for whole, part in zip(self._arrays, block, strict=False)
        )

    def _pick(self, index: slice | Integers) -> tuple[Array, Array, Array]:
        return map_leaves(itemgetter(index), self._arrays)

    def _convert(self, index: slice | Integers, first_row: int | None) -> Block:
        rows, weights, labels = self._pick(index)
        return blocks.checked_block(blocks.as_floats(rows), weights, labels, first_row)

    def _checked(self, bound: slice) -> Block:
        first_row = None if self._first_row is None else self._first_row + bound.start
        return blocks.check_cells(self._convert(bound, first_row), self.columns, first_row)

    def _positions(self, part: _Shard, among_used: Integers) -> Integers:
        if len(among_used) and part.census.n_used < part.census.n_rows:
            counts: Array = blocks.counted(self._checked(part.bound))
            among_used = np.flatnonzero(counts)[among_used]
        positions: Integers = among_used + part.bound.start
        return positions

    def _used(self, part: _Shard) -> Block:
        if part.census.n_used < part.census.n_rows or self.columns.codes:
            return blocks.without_weightless(self._checked(part.bound))
        block = self._convert(part.bound, None)
        return block._replace(has_missing=bool(part.census.n_missing.any()))


def split(indices: Integers, sizes: list[int]) -> list[Integers]:
    """Rising positions in a whole, as positions within each of its consecutive parts."""
    ends = np.cumsum(sizes)
    pieces = np.split(indices, np.searchsorted(indices, ends[:-1]))
    return [piece - start for piece, start in zip(pieces, ends - sizes, strict=True)]


def in_memory(
    table: Any,
    weights: Any,
    labels: Any,
    columns: Columns | None,
    coding: Coding,
    n_jobs: int | None,
    first_row: int | None = 0,
) -> MemoryRows:
    """Rows of a NumPy matrix, or of anything that `Frame.of` takes."""
    kind = table.dtype.kind if isinstance(table, np.ndarray) else "O"
    if kind in "biuf" and not needs_coding(kind == "b", columns, coding):
        return MemoryRows(table, weights, labels, columns, n_jobs, first_row)

    from miscela.data.frames import Frame

    frame = Frame.of(table)
    blocks.check_shape((frame.height, len(frame.columns)))
    weights, labels = blocks.per_row(weights, labels, frame.height)
    if columns is None:
        columns = frame.describe(coding, weights)
    return MemoryRows(frame.encode(columns, weights), weights, labels, columns, n_jobs, first_row)


def needs_coding(is_boolean: bool, columns: Columns | None, coding: Coding) -> bool:
    """Whether a matrix of numbers has a column of categories."""
    if columns is not None:
        return columns.has_categories
    return is_boolean if coding == GUESSED else bool(coding)
