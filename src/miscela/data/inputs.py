"""From whatever a user passes as `X` to rows, or to blocks for a model of their own."""

import os
import sys
from typing import Any

import numpy as np

from miscela.data.blocks import as_matrix, by_rows, is_sparse
from miscela.data.columns import NUMBERS, Coding, Columns
from miscela.data.memory import MemoryRows, in_memory, needs_coding
from miscela.data.rows import Rows
from miscela.data.source import (
    DEVICE_LIBRARIES,
    Source,
    check_repeatable,
    in_blocks,
    library_of,
    members_of,
)
from miscela.errors import InputError


def as_rows(
    X: Any,
    weights: Any = None,
    labels: Any = None,
    *,
    columns: Columns | None = None,
    coding: Coding = NUMBERS,
    n_jobs: int | None = None,
    sparse: bool = False,
    one_column: bool = False,
) -> Rows:
    """Check `X` and wrap it, without copying more than a block at a time.

    `columns` are a fitted model's: a table is matched to them by name, and its categories
    get their codes; one that the model has not seen is a missing value, with a `FitWarning`.
    Without them, `coding` says which columns hold categories. Text anywhere else is an error
    unless it spells a number.

    `sparse` admits SciPy's sparse matrices, whose blocks are CSR. `one_column` admits a number,
    a vector or a series, as one column. The values themselves are checked by the first pass.
    """
    if isinstance(X, np.ndarray):  # First, since the other tests would slow a small prediction.
        X = X if X.dtype.names else as_matrix(X, one_column)
        return in_memory(X, weights, labels, columns, coding, n_jobs)
    if isinstance(X, Rows):
        if weights is not None or labels is not None:
            raise InputError("These rows already carry their weights and labels.")
        return X
    if is_sparse(X):
        if not sparse:
            raise InputError(
                "Sparse data was passed, but only k-means takes it and dense data is required "
                "here. Convert it with X.toarray()."
            )
        return MemoryRows(by_rows(X), weights, labels, columns, n_jobs)
    if is_stream(X):
        from miscela.data.streams import StreamRows

        return StreamRows(X, weights, labels, columns, coding, n_jobs)
    if library_of(X) == "dask":
        from miscela.data.dask.rows import from_collection

        return from_collection(X, weights, labels, columns, coding, n_jobs, one_column)
    if library_of(X) == "pyspark":
        from miscela.data.spark import SparkRows

        if weights is not None or labels is not None:
            raise InputError(
                "The rows of a Spark DataFrame have no order to match an array to. Name a column "
                "as the weights or labels of miscela.fit."
            )
        return SparkRows.of(X, columns, coding)
    if library_of(X) in DEVICE_LIBRARIES:
        from miscela.data.device import on_device

        if needs_coding(False, columns, coding):
            raise InputError("Categories cannot be fitted on a device. Give a NumPy array.")
        return on_device(as_matrix(X, one_column), weights, labels, columns, n_jobs)
    return in_memory(_as_table(X, one_column), weights, labels, columns, coding, n_jobs)


def as_source(data: Any, n_jobs: int | None = None) -> Source[Any]:
    """Blocks for a user's model, each of the same kind as `data`.

    A block is one item of a list or a Dask bag; some rows of an array, a data frame or a stream;
    or, from a tuple of equally long arrays, a tuple of the same rows of each.
    """
    if isinstance(data, Source):
        return data
    if is_stream(data):
        from miscela.data.streams import StreamArrays

        return StreamArrays(data, n_jobs)
    if isinstance(data, str | os.PathLike):
        raise InputError("The data is a path. Read the file, or pass miscela.stream(path).")
    check_repeatable(data)
    if any(library_of(each) == "dask" for each in members_of(data)):
        from miscela.data.dask.partitions import DaskSource

        return DaskSource(data, n_jobs)
    return in_blocks(data, n_jobs)


def is_stream(data: Any) -> bool:
    """Without importing the readers of files, which take a while to load."""
    streams = sys.modules.get("miscela.data.streams")
    return streams is not None and isinstance(data, streams.Stream)


def _as_table(X: Any, one_column: bool) -> Any:
    """A data frame or series as it is, and anything else as a NumPy array."""
    if isinstance(X, str | os.PathLike):
        raise InputError(
            f"Expected rows of data, not the text {os.fspath(X)[:200]!r}. "
            "A file is fitted by miscela.fit(path), or passed as miscela.stream(path)."
        )
    from miscela import frames

    if frames.is_frame(X) or (one_column and frames.is_series(X)):
        return X
    check_repeatable(X)
    array = frames.as_array(X)
    return array if array.dtype.names else as_matrix(array, one_column)
