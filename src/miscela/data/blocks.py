"""Checking and counting one block of rows, the same way for every source."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.data.source import DEVICE_LIBRARIES, library_of
from miscela.errors import InputError
from miscela.kernels import devices
from miscela.kernels.mixing import Block
from miscela.trees import add, map_leaves


class Census(NamedTuple):
    """From a first pass. All but the first leave out empty rows and those of no weight."""

    n_rows: int
    n_used: int
    total_weight: float
    n_missing: Integers
    """(d,) missing cells in each column."""
    n_labelled: int = 0
    highest_label: int = -1

    def merge(self, other: "Census") -> "Census":
        return add(self, other)._replace(highest_label=max(self.highest_label, other.highest_label))


def is_sparse(rows: Array) -> bool:
    return hasattr(rows, "tocsr")


def as_floats(rows: Array) -> Array:
    """C-ordered float64, or float32 if it was; with no copy if it is that already."""
    dtype = np.float32 if rows.dtype.char == "f" else np.float64
    if is_sparse(rows):
        rows = rows.astype(dtype, copy=not rows.has_canonical_format)
        rows.sum_duplicates()
        return rows
    if type(rows) is not np.ndarray and isinstance(rows, np.ma.MaskedArray):
        rows = np.ma.filled(rows.astype(dtype), np.nan)
    rows = np.ascontiguousarray(rows, dtype)
    return rows if rows.flags.aligned else rows.copy()


def to_host(values: Any) -> Array:
    """As a NumPy array, from whichever device."""
    return devices.to_host(values) if library_of(values) in DEVICE_LIBRARIES else np.asarray(values)


def fetch(values: Array, index: Integers) -> Array:
    """Some rows in main memory. The others do not leave their device."""
    if isinstance(values, np.ndarray):
        return values.take(index, axis=0)
    if is_sparse(values):
        return values[index]
    xp = devices.namespace(values)
    return devices.to_host(xp.take(values, xp.asarray(index, device=values.device), axis=0))


def per_row(weights: Any, labels: Any, n_rows: int) -> tuple[Array | None, Array | None]:
    return (
        None if weights is None else one_for_each_row(weights, n_rows, "weights"),
        None if labels is None else one_for_each_row(labels, n_rows, "labels"),
    )


def one_for_each_row(values: Any, n_rows: int, what: str) -> Array:
    """Weights or labels as a vector of numbers. One number stands for the same in every row."""
    vector = to_host(values)
    if vector.dtype.kind == "O":
        try:
            vector = vector.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"The {what} must be numbers: {error}.") from error
    if vector.dtype.kind not in "biuf":
        raise InputError(f"The {what} must be numbers, not {vector.dtype.name}.")
    if vector.ndim == 0:
        return np.broadcast_to(vector, n_rows)
    check_length(vector.shape, n_rows, what)
    return vector


def check_length(shape: tuple[int, ...], n_rows: int, what: str) -> None:
    if shape != (n_rows,):
        raise InputError(
            f"The {what} have shape {shape}, but the data has {n_rows} rows. "
            "Give one number for each row."
        )


def check_weights(values: Array, first_row: int | None) -> Floats:
    weights = np.ascontiguousarray(values, np.float64)
    is_valid = (weights >= 0) & (weights < np.inf)
    if not is_valid.all():
        row = int(np.argmin(is_valid))
        kind = "Negative values" if weights[row] < 0 else "NaN and infinity"
        raise InputError(
            f"{kind} cannot be weights, but {_row(first_row, row)} has {weights[row]}. A weight "
            "is a frequency: finite and not negative, with 0 for a row that should not count."
        )
    return weights


def _check_labels(values: Array, first_row: int | None) -> Integers:
    is_valid = (values >= -1) & (values == np.floor(values)) & (values < 2.0**62)
    if not is_valid.all():
        row = int(np.argmin(is_valid))
        raise InputError(
            f"Labels must be whole numbers from 0, or -1 where the component is unknown, "
            f"but {_row(first_row, row)} has {values[row]}."
        )
    return np.ascontiguousarray(values, np.int64)


def checked_block(rows: Array, weights: Any, labels: Any, first_row: int | None) -> Block:
    """A block whose weights and labels are checked, though not yet its cells."""
    return Block(
        rows,
        None if weights is None else check_weights(weights, first_row),
        None if labels is None else _check_labels(labels, first_row),
    )


def check_cells(block: Block, columns: Columns, first_row: int | None) -> Block:
    """Refuse infinity and note any gaps. In a row of weight zero, infinity becomes a gap."""

    def refuse(row_of: Integers, column_of: Integers) -> None:
        for row, column in zip(row_of, column_of, strict=True):
            if block.weights is None or block.weights[row] > 0:
                place = f"{columns.describe(column)}, {_row(first_row, row)}"
                raise _not_finite(block.rows[row, column], place)

    if columns.codes and isinstance(block.rows, np.ndarray):
        block = block._replace(rows=columns.without_codes(block.rows))
    rows = block.rows
    is_finite = np.isfinite(rows.data if is_sparse(rows) else rows)
    if np.count_nonzero(is_finite) == is_finite.size:
        return block
    if is_sparse(rows):
        refuse(*(each[~is_finite] for each in rows.tocoo().coords))
        rows = rows.copy()
        rows.data[~is_finite] = 0
        return block._replace(rows=rows)
    if (is_infinite := np.isinf(rows)).any():
        refuse(*is_infinite.nonzero())
        rows = np.where(is_infinite, np.nan, rows)
    return Block(rows, block.weights, block.labels, True)


def _not_finite(value: float, place: str) -> InputError:
    return InputError(
        f"There is an infinity in {place}. Correct it, or make it NaN if the value is missing."
        if np.isinf(value)
        else f"There is a NaN in {place}, and sparse data cannot have missing values. "
        "Fill them, or give a dense array."
    )


def _row(first_row: int | None, row: int) -> str:
    return "a row" if first_row is None else f"row {first_row + row}"


def select(block: Block, index: Integers) -> Block:
    rows, weights, labels = map_leaves(partial(fetch, index=index), block[:3])
    return Block(rows, weights, labels, block.has_missing and bool(np.isnan(rows).any()))


def weights_of(block: Block) -> Floats:
    return np.ones(block.rows.shape[0]) if block.weights is None else block.weights


def reweighted(block: Block, factor: float) -> Block:
    return block._replace(weights=weights_of(block) * factor)


def counted(block: Block) -> Array | None:
    """Which rows tell a fit something: those with weight, and a value or a label. None is all."""
    counts = None if block.weights is None else block.weights > 0
    if block.has_missing:
        tells = ~np.isnan(block.rows).all(1)
        tells = tells if block.labels is None else tells | (block.labels >= 0)
        counts = tells if counts is None else counts & tells
    return None if counts is None or counts.all() else counts


def without_weightless(block: Block) -> Block:
    counts = counted(block)
    return block if counts is None else select(block, np.flatnonzero(counts))


def count(used: Block, n_rows: int) -> Census:
    """The census of a block that had `n_rows` before those of weight zero were left out."""
    n_used, width = used.rows.shape
    weight = n_used if used.weights is None else used.weights.sum()
    missing = (
        np.flatnonzero(np.isnan(used.rows)) % width if used.has_missing else np.empty(0, np.intp)
    )
    census = Census(n_rows, n_used, float(weight), np.bincount(missing, minlength=width))
    if used.labels is None:
        return census
    n_labelled = int(np.count_nonzero(used.labels >= 0))
    return census._replace(n_labelled=n_labelled, highest_label=int(used.labels.max(initial=-1)))


def join(blocks: list[Block]) -> Block:
    """Dense blocks, one below the other."""
    *arrays, has_missing = zip(*blocks, strict=True)
    rows, weights, labels = (None if each[0] is None else np.concatenate(each) for each in arrays)
    return Block(rows, weights, labels, any(has_missing))


def as_matrix(X: Array, one_column: bool) -> Array:
    """An array of any library, with two dimensions."""
    if X.ndim < 2 and one_column:
        X = X[None, None] if X.ndim == 0 else X[:, None]
    check_shape(X.shape)
    return X


def by_rows(matrix: Any) -> Array:
    """A matrix of real numbers that is quick to slice: if it is sparse, as CSR."""
    check_shape(matrix.shape)
    if matrix.dtype.kind == "c":
        raise InputError("Complex data not supported: give its two parts as columns.")
    return matrix.tocsr() if is_sparse(matrix) else matrix


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2:
        raise InputError(
            f"Expected 2D array, got {'1D' if shape else 'scalar'} array instead. Reshape your "
            "data with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if len(shape) > 2:
        raise InputError(
            f"Found array with dim {len(shape)}, but the data must be rows by columns. "
            "Flatten each item into a row with X.reshape(len(X), -1)."
        )
    if shape[1] == 0:
        raise InputError(
            f"The data is empty: 0 feature(s) (shape={tuple(shape)}) while a minimum of 1 is "
            "required."
        )
