"""From coded rows back to the values and containers that users have."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from miscela.arrays import Array, Floats
from miscela.data.categories import find_codes, is_missing, name_of
from miscela.data.columns import Columns
from miscela.data.inputs import as_rows
from miscela.data.source import library_of
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.kernels.mixing import Block
from miscela.machine import claim_polars


def category_values(names: Sequence[str]) -> Array:
    """Categories as the booleans or numbers that they all spell, or else as text."""
    if set(names) <= {"False", "True"}:
        return np.array([name == "True" for name in names])
    for kind in (np.int64, np.float64):
        try:
            values = np.array(names).astype(kind)
        except (ValueError, OverflowError):
            continue
        if [name_of(value) for value in values.tolist()] == list(names):
            return values
    return np.array(names, object)


def as_table(rows: Floats, columns: Columns, families: Sequence[FamilyType]) -> Any:
    """A Polars frame with categories in place of codes. The last columns may have no family."""
    import polars as pl

    series = {}
    for name, values, categories, family in zip_longest(
        columns.names, rows.T, columns.categories, families
    ):
        own = pl.Series(values, nan_to_null=True)
        if categories or (family and family.domain.is_discrete):
            own = own.cast(pl.Int64)
        series[name] = (
            pl.Series(category_values(categories).tolist()).gather(own) if categories else own
        )
    return pl.DataFrame(series)


def fill_missing(X: Any, columns: Columns, impute: Callable[[Block], Array]) -> Any:
    """A copy of `X` in which only the missing cells of these columns have changed."""
    import narwhals as nw

    from miscela import frames

    if nw.dependencies.is_dask_dataframe(X):
        return _fill_partitions(X, columns, impute)
    if (table := frames.collected(X)) is not X:
        table = fill_missing(table, columns, impute)
        return table.lazy() if nw.dependencies.is_polars_lazyframe(X) else table
    if library_of(X) == "polars":
        claim_polars()
    filled = as_rows(X, columns=columns, one_column=len(columns) == 1).map(impute)
    if nw.dependencies.is_into_series(X):
        return _fill_series(nw.from_native(X, series_only=True), filled, columns, 0).to_native()
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        series = list(frame.iter_columns())
        places = _locate(columns, frame.columns)
        changed = [_fill_series(series[at], filled, columns, own) for own, at in enumerate(places)]
        return frame.with_columns(*changed).to_native()
    if isinstance(X, Mapping):
        return {**X, **_fill_named(X, list(X), filled, columns)}
    if isinstance(X, np.ndarray) and X.dtype.names:
        records = X.copy()
        for name, cells in _fill_named(X, X.dtype.names, filled, columns).items():
            records[name] = cells
        return records
    if any(columns.categories) and isinstance(filled, np.ndarray):
        cells = _as_cells(X).reshape(filled.shape)
        each = [_fill_cells(cells[:, at], filled, columns, at) for at in range(len(columns))]
        filled = np.column_stack(each)
    elif isinstance(X, np.ndarray) and np.may_share_memory(filled, X):
        filled = filled.copy()
    return filled if np.ndim(X) == 2 else filled[:, 0] if np.ndim(X) else filled[0, 0]


def _locate(columns: Columns, labels: Sequence[Any]) -> Sequence[int]:
    from miscela.data.frames import column_names

    return columns.locate(column_names(list(labels)), len(labels))


def _as_cells(values: Any) -> Array:
    from miscela import frames

    if np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data)
    return frames.as_array(values)


def _fill_named(X: Any, keys: Sequence[Any], filled: Floats, columns: Columns) -> dict[Any, Array]:
    return {
        keys[at]: _fill_cells(np.atleast_1d(_as_cells(X[keys[at]])), filled, columns, own)
        for own, at in enumerate(_locate(columns, keys))
    }


def _fill_cells(cells: Array, filled: Floats, columns: Columns, column: int) -> Array:
    """A category that the model has not seen was ignored, but is no gap, and so it stays."""
    if (categories := columns.categories[column]) is None:
        return filled[:, column].copy()
    missing = np.array([is_missing(cell) for cell in cells.tolist()], bool)
    values = category_values(categories)
    if any(isinstance(cell, str) for cell in cells[~missing][:1]):
        values = np.array(categories, object)
    cells = cells.astype(np.result_type(cells, values))
    cells[missing] = values[filled[missing, column].astype(np.intp)]
    return cells


def _fill_series(series: Any, filled: Floats, columns: Columns, column: int) -> Any:
    import narwhals as nw

    kind = series.dtype
    has_gaps = series.null_count() or (kind.is_float() and series.is_nan().any())
    if not (has_gaps or column in columns.codes):
        return series
    if columns.categories[column] is None:
        cells, kind = filled[:, column].copy(), nw.Float32 if kind == nw.Float32 else nw.Float64
    else:
        cells = _fill_cells(np.array(series.to_list(), object), filled, columns, column).tolist()
        if kind == nw.Enum:
            kind = nw.Enum(dict.fromkeys([*kind.categories, *cells]))
    new = nw.new_series(series.name, cells, backend=series.implementation)
    if series.implementation.is_pandas_like():
        new = nw.from_native(new.to_native().set_axis(series.to_native().index), series_only=True)
    return new if kind in (nw.Object, nw.Unknown, new.dtype) else new.cast(kind)


def _fill_partitions(X: Any, columns: Columns, impute: Callable[[Block], Array]) -> Any:
    """Dask must know the types beforehand, so a column of measurements is float throughout."""
    labels = [X.columns[at] for at in _locate(columns, X.columns)]
    pairs = zip(labels, columns.categories, strict=True)
    floats = X.astype({label: np.float64 for label, categories in pairs if categories is None})
    return floats.map_partitions(partial(fill_missing, columns=columns, impute=impute), meta=floats)


def known_cells(values: Sequence[Any], columns: Columns) -> Floats:
    """One row that has every cell, coded."""
    for at, (value, categories) in enumerate(zip(values, columns.categories, strict=True)):
        if np.ndim(value) or is_missing(value):
            raise InputError(
                f"Give one value for {columns.describe(at)}. If it is unknown, leave it out, or "
                "drop it with marginal()."
            )
        if categories and np.isnan(find_codes([name_of(value)], categories)[0]):
            raise InputError(
                f"The model has not seen {value!r} in {columns.describe(at)}. "
                f"Its categories include {', '.join(map(repr, categories[:12]))}."
            )
    rows = as_rows(np.array([values], object), columns=columns)
    return np.array(rows.map(lambda block: block.rows)[0], np.float64)
