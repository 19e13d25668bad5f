"""Sparse matrices and AnnData, of which some columns are made dense a few rows at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Array, Integers
from miscela.data.blocks import by_rows, is_sparse
from miscela.data.columns import Columns
from miscela.data.memory import MemoryRows
from miscela.errors import InputError

# As is usual for genes and words. The others hold little but noise.
MOST_COLUMNS = 2000
_BLOCK_VALUES = 2**21


class Densified:
    """Some columns of a matrix, as `MemoryRows` reads them."""

    def __init__(self, matrix: Any, positions: Integers) -> None:
        self._matrix, self._positions = matrix, positions
        self.shape = matrix.shape[0], len(positions)

    def __getitem__(self, index: slice | Integers) -> Array:
        rows = self._matrix[index][:, self._positions]
        return rows.toarray() if is_sparse(rows) else np.asarray(rows)


class Annotated(NamedTuple):
    """A matrix with its columns' names, and any table of what else is known of its rows."""

    matrix: Any
    names: Sequence[str]
    notes: Any = None

    @staticmethod
    def of(source: Any) -> "Annotated | None":
        """None for anything but a sparse matrix or an AnnData."""
        if hasattr(type(source), "var_names"):
            if source.X is None:
                raise InputError("This AnnData has no X. Put the values to fit there.")
            return Annotated(by_rows(source.X), [*map(str, source.var_names)], source.obs)
        return Annotated.numbered(source) if is_sparse(source) else None

    @staticmethod
    def numbered(matrix: Any) -> "Annotated":
        return Annotated(by_rows(matrix), Columns.numbered(matrix.shape[1]).names)

    def chosen(self) -> Integers:
        """The columns whose roots vary most, since the variance of a count grows with its mean."""
        n, width = self.matrix.shape
        if width <= MOST_COLUMNS:
            return np.arange(width)
        sums, step = np.zeros((2, width)), max(_BLOCK_VALUES // width, 1)
        for start in range(0, n, step):
            sizes = abs(self.matrix[start : start + step]).astype(float)
            sums += [np.ravel(each.sum(0)) for each in (np.sqrt(sizes), sizes)]
        variances = (sums[1] / n - (sums[0] / n) ** 2).round(12)
        return np.sort(np.argsort(-np.nan_to_num(variances), kind="stable")[:MOST_COLUMNS])

    def rows(self, positions: Integers, weights: Any = None) -> MemoryRows:
        columns = Columns(tuple(self.names[at] for at in positions), (None,) * len(positions))
        return MemoryRows(Densified(self.matrix, positions), weights, None, columns)


def matched(X: Any, columns: Columns) -> MemoryRows | None:
    """A model's columns of such a source, or of an array that has those that it passed over."""
    is_array = isinstance(X, np.ndarray) and X.ndim == 2
    is_wider = is_array and X.shape[1] > len(columns) == MOST_COLUMNS
    found = Annotated.numbered(X) if is_wider else Annotated.of(X)
    if found is None or columns.has_categories:
        return None
    is_positional = found.notes is None and len(found.names) == len(columns)
    positions = columns.locate(None if is_positional else found.names, len(found.names))
    return MemoryRows(Densified(found.matrix, np.array(positions)), None, None, columns)
