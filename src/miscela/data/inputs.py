"""From whatever a user passes as `X` to rows."""

import os
from typing import Any

import numpy as np

from miscela.arrays import Array
from miscela.data.blocks import is_sparse, per_row
from miscela.data.columns import Categorical, Columns
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.data.source import DEVICE_LIBRARIES, check_repeatable, is_stream, library_of
from miscela.errors import InputError


def as_rows(
    X: Any,
    weights: Any = None,
    labels: Any = None,
    *,
    columns: Columns | None = None,
    categorical: Categorical = (),
    n_jobs: int | None = None,
    sparse: bool = False,
    one_column: bool = False,
) -> Rows:
    """Check `X` and wrap it, without copying more than a block at a time.

    `columns` are a fitted model's: a table is matched to them by name, and its categories
    get their codes; one that the model has not seen is a missing value, with a `FitWarning`.
    Without them, the `categorical` columns (names or positions; "auto" for text and booleans)
    are coded in sorted order, and text anywhere else is an error unless it spells a number.

    `sparse` admits SciPy's sparse matrices, whose blocks are CSR. `one_column` admits a number,
    a vector or a series, as one column. The values themselves are checked by the first pass.
    """
    if isinstance(X, np.ndarray):
        X = X if X.dtype.names else as_matrix(X, one_column)
        return in_memory(X, weights, labels, columns, categorical, n_jobs)
    if isinstance(X, Rows):
        if weights is not None or labels is not None:
            raise InputError("These rows already carry their weights and labels.")
        return X
    if is_sparse(X):
        return MemoryRows(_as_csr(X, columns, sparse), weights, labels, columns, n_jobs)
    if is_stream(X):
        from miscela.data.streams import StreamRows

        return StreamRows(X, weights, labels, columns, categorical, n_jobs)
    if library_of(X) == "dask":
        from miscela.data.dask.rows import from_collection

        return from_collection(X, weights, labels, columns, categorical, n_jobs, one_column)
    if library_of(X) in DEVICE_LIBRARIES:
        from miscela.data.device import on_device

        if _needs_coding(False, columns, categorical):
            raise InputError("Categories cannot be fitted on a device. Give a NumPy array.")
        return on_device(as_matrix(X, one_column), weights, labels, columns, n_jobs)
    return in_memory(_as_table(X, one_column), weights, labels, columns, categorical, n_jobs)


def in_memory(
    table: Any,
    weights: Any,
    labels: Any,
    columns: Columns | None,
    categorical: Categorical,
    n_jobs: int | None,
    first_row: int | None = 0,
) -> MemoryRows:
    """Rows of a NumPy matrix, or of anything that `Frame.of` takes."""
    kind = table.dtype.kind if isinstance(table, np.ndarray) else "O"
    if kind in "biuf" and not _needs_coding(kind == "b", columns, categorical):
        if columns is not None:
            columns.locate(None, table.shape[1])
        return MemoryRows(table, weights, labels, columns, n_jobs, first_row)

    from miscela.data.frames import Frame

    frame = Frame.of(table)
    check_shape((frame.height, len(frame.columns)))
    weights, labels = per_row(weights, labels, frame.height)
    if columns is None:
        columns = frame.describe(categorical, weights)
    return MemoryRows(frame.encode(columns, weights), weights, labels, columns, n_jobs, first_row)


def as_matrix(X: Array, one_column: bool) -> Array:
    """An array of any library, with two dimensions."""
    if X.ndim < 2 and one_column:
        X = X[None, None] if X.ndim == 0 else X[:, None]
    check_shape(X.shape)
    return X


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


def _needs_coding(is_boolean: bool, columns: Columns | None, categorical: Categorical) -> bool:
    """Whether a matrix of numbers has a column of categories."""
    if columns is not None:
        return columns.has_categories
    return (
        is_boolean
        if isinstance(categorical, str) and categorical == "auto"
        else len(categorical) > 0
    )


def _as_table(X: Any, one_column: bool) -> Any:
    """A data frame or series as it is, and anything else as a NumPy array."""
    if isinstance(X, str | os.PathLike):
        raise InputError(
            f"Expected rows of data, not the text {os.fspath(X)[:200]!r}. "
            "A file is fitted by miscela.fit(path), or passed as miscela.stream(path)."
        )
    check_repeatable(X)

    from miscela.data import frames

    is_table = frames.is_frame(X) or (one_column and frames.is_series(X))
    if is_table:
        return X
    array = frames.as_array(X)
    return array if array.dtype.names else as_matrix(array, one_column)


def _as_csr(X: Any, columns: Columns | None, is_allowed: bool) -> Array:
    if not is_allowed:
        raise InputError(
            "Sparse data was passed, but only k-means takes it and dense data is required here. "
            "Convert it with X.toarray()."
        )
    check_shape(X.shape)
    if X.dtype.kind == "c":
        raise InputError("Complex data not supported: give its two parts as columns.")
    if columns is not None:
        columns.locate(None, X.shape[1])
    return X.tocsr()
