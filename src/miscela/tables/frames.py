"""Data frames and arrays as Polars frames."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from miscela.errors import InputError
from miscela.tables.table import distinct_names


def to_polars(source: Any) -> pl.DataFrame:
    """A pandas, Polars or Arrow table, a mapping of columns, or anything that NumPy takes."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.Series):
        source = source.to_frame()
    if pandas and isinstance(source, pandas.DataFrame):
        names = distinct_names(map(str, source.columns))
        return pl.DataFrame(
            {name: _from_pandas(source.iloc[:, index]) for index, name in enumerate(names)}
        )
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source.lazy().collect()
        frame.columns = distinct_names(frame.columns)
        return frame
    try:
        if isinstance(source, pl.Series):
            return source.rename(source.name or "x0").to_frame()
        if isinstance(source, Mapping) or hasattr(source, "__arrow_c_stream__"):
            return pl.DataFrame(source, strict=False)
        return _from_array(source)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot take this {type(source).__name__} as a table: {error}") from error


def _from_array(source: Any) -> pl.DataFrame:
    array = np.asarray(source)
    if array.dtype.names:
        return pl.DataFrame({name: _from_numpy(array[name]) for name in array.dtype.names})
    if array.ndim not in (1, 2):
        raise ValueError(f"it has {array.ndim} dimensions. Give a path, a data frame or a matrix.")
    if np.ma.is_masked(source):
        array = source.astype(float).filled(np.nan)
    columns = [array] if array.ndim == 1 else array.T
    return pl.DataFrame({f"x{index}": _from_numpy(each) for index, each in enumerate(columns)})


def _from_numpy(values: np.ndarray[Any, Any]) -> pl.Series:
    if values.dtype.kind == "c":
        raise InputError("Complex numbers cannot be fitted. Give their two parts as columns.")
    if values.dtype.kind in "OS":
        gaps = [row for row, value in enumerate(values) if value is None]
        return pl.Series(values.astype(str)).scatter(gaps, None)
    if values.dtype.kind == "f" and values.dtype.itemsize not in (4, 8):
        values = values.astype(float)
    return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))


def _from_pandas(column: Any) -> pl.Series:
    """Convert through NumPy, since Polars needs pyarrow for all but the plainest columns."""
    kind = column.dtype.kind
    if kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]", na_value=np.datetime64("NaT")))
    if kind == "m" or (kind in "biufc" and isinstance(column.dtype, np.dtype)):
        return _from_numpy(column.to_numpy())
    if kind in "biuf":
        dtype = getattr(column.dtype, "numpy_dtype", float)
        values = _from_numpy(column.to_numpy(dtype, na_value=0))
        return values.scatter(np.flatnonzero(column.isna().to_numpy()), None)
    text = column.astype("string").to_numpy(object, na_value=None).tolist()
    return pl.Series(text, dtype=pl.Categorical if column.dtype.name == "category" else pl.String)
