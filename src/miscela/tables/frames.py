"""Data frames and arrays as Polars frames."""

import json
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import polars as pl

from miscela.arrays import Array
from miscela.errors import InputError
from miscela.frames import is_frame, is_series, take_apart
from miscela.kernels.devices import to_host
from miscela.tables.table import check_width, distinct_names

_ANY_ZONE, _zone_lock = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR", threading.Lock()


def to_polars(source: Any) -> pl.DataFrame:
    """A copy of a table, a mapping of columns or an array, which its owner may go on to change."""
    if hasattr(source, "map_partitions"):
        source = source.compute()
    check_width("The data", max(getattr(source, "shape", ())[1:2], default=0))
    try:
        with any_zone():
            labels, columns = take_apart(_as_table(source))
            names = distinct_names(None if label is None else str(label) for label in labels)
            copies = dict(zip(names, map(_copied, columns), strict=True))
            return with_known_zones(pl.DataFrame(copies))
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot take this {type(source).__name__} as a table: {error}") from error


@contextmanager
def any_zone() -> Iterator[None]:
    """Arrow allows a time zone such as +05:30, which Polars takes only under this variable."""
    with _zone_lock:
        was_set = _ANY_ZONE in os.environ
        os.environ.setdefault(_ANY_ZONE, "1")
        try:
            yield
        finally:
            if not was_set:
                del os.environ[_ANY_ZONE]


def with_known_zones(frame: pl.DataFrame) -> pl.DataFrame:
    """The same instants in UTC, where the zone is an offset."""
    return frame.with_columns(
        frame[name].dt.convert_time_zone("UTC")
        for name, kind in frame.schema.items()
        if isinstance(kind, pl.Datetime) and str(kind.time_zone).startswith(("+", "-"))
    )


def stored_index(metadata: str | bytes | None) -> set[str]:
    """The columns that pandas or Dask made of an index, by what they note in Arrow and Parquet."""
    columns = json.loads(metadata or "{}").get("index_columns", ())
    return {name for name in columns if isinstance(name, str)}


def _as_table(source: Any) -> Any:
    if isinstance(source, Mapping):
        return pl.DataFrame(source, strict=False)  # which repeats a lone value down its column
    if is_frame(source) or is_series(source):
        return source
    if hasattr(source, "__arrow_c_stream__"):
        return pl.DataFrame(source)
    if hasattr(source, "shape") and not (hasattr(source, "__array__") or hasattr(source, "cpu")):
        raise ValueError("it is no array. Only cluster takes a sparse matrix or an AnnData.")
    array = np.asanyarray(to_host(source) if hasattr(source, "cpu") else source)
    if array.ndim not in (1, 2):
        raise ValueError(f"it has {array.ndim} dimensions. Give a path, a data frame or a matrix.")
    return array if array.ndim == 2 or array.dtype.names else array[:, None]


def _copied(column: Any) -> pl.Series:
    if isinstance(column, np.ndarray):
        return _from_numpy(column)
    if hasattr(column, "iloc"):
        return _from_pandas(column)
    series = pl.Series(column)  # Even one of Polars may be a view of an array.
    return series.gather(np.arange(len(series), dtype=np.uint32))


def _from_numpy(values: Array) -> pl.Series:
    kind = values.dtype.kind
    if kind == "c":
        raise InputError("Complex numbers cannot be fitted. Give their two parts as columns.")
    if kind in "OS":
        gaps = [row for row, value in enumerate(values) if value is None]
        return pl.Series(values.astype(str)).scatter(gaps, None)
    is_foreign = kind == "f" and values.itemsize not in (4, 8)
    return pl.Series(values.astype(float if is_foreign else values.dtype.newbyteorder("=")))


def _from_pandas(column: Any) -> pl.Series:
    """Convert through NumPy, since Polars needs pyarrow for all but the plainest columns."""
    kind = column.dtype.kind
    if kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]", True, na_value=np.datetime64("NaT")))
    if kind == "m" or (kind in "biufc" and isinstance(column.dtype, np.dtype)):
        return _from_numpy(column.to_numpy())
    if kind in "biuf":
        dtype = getattr(column.dtype, "numpy_dtype", float)
        values = _from_numpy(column.to_numpy(dtype, na_value=0))
        return values.scatter(np.flatnonzero(column.isna().to_numpy()), None)
    if hasattr(column.dtype, "pyarrow_dtype"):  # pandas can convert only some of Arrow's types.
        return _copied(sys.modules["pyarrow"].array(column.array))
    if kind == "O" and all(isinstance(cell, list | np.ndarray) for cell in column):
        with suppress(TypeError, ValueError):
            return pl.Series([np.asarray(x, float) for x in column], dtype=pl.List(pl.Float64))
    text = column.astype("string").to_numpy(object, na_value=None).tolist()
    if getattr(column.dtype, "ordered", False):
        order = dict.fromkeys(column.dtype.categories.astype("string"))
        return pl.Series(text, dtype=pl.Enum([*order]) if {*text} <= {None, *order} else pl.String)
    return pl.Series(text, dtype=pl.Categorical if column.dtype.name == "category" else pl.String)
