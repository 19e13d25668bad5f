"""Rows in the partitions of a Dask array or frame, or of a file that the workers read."""

import copy
import math
from functools import cached_property, partial, reduce
from itertools import accumulate, compress, count, repeat
from operator import attrgetter
from typing import Any

import dask.array as da
import numpy as np

from miscela.arrays import Array, Integers
from miscela.data import blocks
from miscela.data.blocks import as_matrix, check_shape
from miscela.data.columns import GUESSED, Coding, Columns
from miscela.data.dask import partitions
from miscela.data.dask.partitions import Sizes, compute, for_parts
from miscela.data.frames import Frame
from miscela.data.memory import MemoryRows, split
from miscela.data.pieces import Piece, Vocabulary
from miscela.data.rows import Census, OfBlock, Rows
from miscela.data.threads import count_threads
from miscela.errors import InputError
from miscela.kernels.mixing import Block
from miscela.trees import Tree, leaves, map_leaves, with_leaves


class DaskRows(Rows):
    """The rows stay on the workers. Parameters go out to them, and statistics come back.

    `pieces` are delayed, `example` is one of their kind that may have no rows, and `sizes` are
    their lengths if those are known. `collection` is the user's, if they came from one.
    """

    def __init__(
        self,
        pieces: list[Any],
        example: Piece,
        sizes: Sizes,
        columns: Columns | None,
        coding: Coding,
        n_jobs: int | None,
        collection: Any = None,
    ) -> None:
        self._collection = collection
        self.threads, self._n_jobs, self._sizes = count_threads(n_jobs), n_jobs, sizes
        vocabulary = example.survey(columns, coding)
        is_untyped = coding == GUESSED and Frame.of(example.table).is_untyped
        if is_untyped or vocabulary.is_open(columns):
            survey = partial(Piece.survey, columns=columns, coding=coding)
            vocabulary = partitions.sum_in_tree(survey, pieces, n_jobs)
        self.columns, self.classes = vocabulary.columns, vocabulary.classes
        self._example = example.rows(vocabulary, 1).take(np.empty(0, np.intp))
        self._lazy_parts = for_parts(partial(_load, vocabulary), pieces)

    @cached_property
    def _parts(self) -> list[Any]:
        return partitions.keep_on_workers(self._lazy_parts)

    @cached_property
    def _censuses(self) -> list[Census]:
        return compute(for_parts(attrgetter("census"), self._parts), self._n_jobs)

    @cached_property
    def census(self) -> Census:
        return reduce(Census.merge, self._censuses)

    def sum(self, function: OfBlock[Tree]) -> Tree:
        self._check_used()
        parts = compress(self._parts, (census.n_used for census in self._censuses))
        return partitions.sum_in_tree(
            partial(MemoryRows.sum, function=function), parts, self._n_jobs
        )

    def map(self, function: OfBlock[Tree]) -> Tree:
        partitions.check_ordered([self._collection], "results")
        # One made-up row shows the shapes and types of the output.
        made_up = map_leaves(lambda x: np.zeros((1, *x.shape[1:]), x.dtype), self._example[:3])
        empty = map_leaves(lambda leaf: leaf[:0], function(Block(*made_up)))
        outputs = for_parts(partial(_map_part, function, empty), self._lazy_parts)

        def assemble(meta: Array, at: int) -> Array:
            chunks = [
                da.from_delayed(output[at], (size, *meta.shape[1:]), meta=meta)
                for output, size in zip(outputs, self._sizes or repeat(math.nan), strict=False)
            ]
            return da.concatenate(chunks)

        return map_leaves(assemble, empty, with_leaves(empty, count()))

    def in_any_order(self) -> Rows:
        if not partitions.is_shuffled(self._collection):
            return self
        other = copy.copy(self)
        other._collection = None
        return other

    def take(self, indices: Integers) -> Block:
        if not len(indices):
            return self._example
        wanted = split(indices, [census.n_used for census in self._censuses])
        tasks = compress(for_parts(MemoryRows.take, self._parts, wanted), map(len, wanted))
        return blocks.join(compute(tasks, self._n_jobs))


def from_collection(
    X: Any,
    weights: Any,
    labels: Any,
    columns: Columns | None,
    coding: Coding,
    n_jobs: int | None,
    one_column: bool,
) -> DaskRows:
    """Rows of a Dask array or frame, with weights and labels that are cut to match it."""
    if not hasattr(X, "ndim"):
        raise InputError("A Dask array or data frame is needed here. A bag has to_dataframe().")
    if partitions.is_frame(X):
        X = X.to_frame() if X.ndim == 1 and one_column else X
        check_shape((0, len(X.columns)) if X.ndim == 2 else (0,))
        if columns is not None:
            positions = columns.locate(Frame.of(X._meta).names, len(X.columns))
            X = X[[X.columns[at] for at in positions]]
        table = X._meta
    else:
        X = as_matrix(X, one_column)
        if math.isnan(X.shape[1]):
            raise InputError("The number of columns is unknown. Call X.compute_chunk_sizes().")
        if not isinstance(X._meta, np.ndarray):
            raise InputError("The chunks of a Dask array must be dense NumPy arrays.")
        table = np.empty((0, X.shape[1]), X.dtype)

    parts, sizes = partitions.cut_alike([X, weights, labels], ["rows", "weights", "labels"], n_jobs)
    starts = accumulate(sizes, initial=0) if sizes else repeat(None)
    pieces = for_parts(Piece, *parts, starts)
    example = Piece(table, None if weights is None else 1, None if labels is None else -1)
    return DaskRows(pieces, example, sizes, columns, coding, n_jobs, X)


def _load(vocabulary: Vocabulary, piece: Piece) -> MemoryRows:
    return piece.rows(vocabulary, 1).converted()


def _map_part(function: OfBlock[Tree], empty: Tree, part: MemoryRows) -> list[Array]:
    return leaves(part.map(function) if part.n_rows else empty)
