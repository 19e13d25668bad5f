"""The one place where a user's table is taken apart into its columns."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from miscela.arrays import Array
from miscela.errors import InputError
from miscela.machine import claim_polars


def is_frame(table: Any) -> bool:
    """Whether this is a table by columns, rather than something that NumPy should read by rows."""
    return isinstance(table, Mapping) or _is_lazy(table) or nw.dependencies.is_into_dataframe(table)


def _is_lazy(table: Any) -> bool:
    """A Polars query, or a stream of Arrow batches such as a DuckDB relation."""
    checks = nw.dependencies
    if hasattr(table, "__arrow_c_stream__"):
        return not (checks.is_into_dataframe(table) or checks.is_into_series(table))
    return checks.is_polars_lazyframe(table)


def collected(table: Any) -> Any:
    """A table whose rows are yet to be made, as a Polars frame. Anything else as it is."""
    if not _is_lazy(table):
        return table
    import polars as pl

    claim_polars()
    return table.collect() if isinstance(table, pl.LazyFrame) else pl.DataFrame(table)


def is_series(table: Any) -> bool:
    return hasattr(type(table), "to_frame")


def take_apart(table: Any) -> tuple[list[Any], list[Any]]:
    """The labels and columns of a data frame, a series, a mapping, a matrix or a record array.

    Each column stays what it was in its own library, uncopied. A matrix has None for its labels.
    """
    if isinstance(table, np.ndarray):
        if names := table.dtype.names:
            return list(names), [table[name] for name in names]
        return [None] * table.shape[1], list(_unmasked(table).T)
    table = table.to_frame() if is_series(table) else table
    if isinstance(table, Mapping) or nw.dependencies.is_pandas_dataframe(table):
        return list(table), [column for _, column in table.items()]
    try:
        frame = nw.from_native(collected(table), eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"Two columns have the same name. Rename one. {error}") from None
    return frame.columns, [column.to_native() for column in frame.iter_columns()]


def as_array(values: Any) -> Array:
    """As NumPy would, except that numbers beside text stay numbers."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows must all be equally long: {error}") from error
    is_mixed = array.dtype.kind in "SU" and isinstance(values, list | tuple)
    return np.array(values, object) if is_mixed else array


def _unmasked(array: Array) -> Array:
    if np.ma.is_masked(array):
        gap = np.array(np.nan if array.dtype.kind in "iuf" else None)
        return np.where(array.mask, gap, array.data)
    return np.asarray(array)


def renaming(own: list[Any], added: list[str]) -> dict[str, str]:
    """Programs rely on the added names, so an input's `group` gives way, as `input_group`."""
    renamed: dict[str, str] = {}
    for name in added:
        while (new := renamed.get(name, name)) in own:
            renamed[name] = f"input_{new}"
    return renamed
