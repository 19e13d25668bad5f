"""Tables whose columns differ in type, as matrices of numbers and category codes."""

import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import repeat
from numbers import Integral
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from miscela import censoring
from miscela.arrays import Array, Integers
from miscela.data import categories
from miscela.data.columns import Categorical, Coding, Columns, censored_refusal
from miscela.errors import InputError

_LIMIT = re.compile(rf"\s*{censoring.SIGN}[-+−]?[0-9.,]+(?:[eE][-+]?[0-9]+)?\s*")


class Column:
    """A NumPy vector or a Narwhals series, left where it is."""

    def __init__(self, values: Any) -> None:
        self.values = values

    @staticmethod
    def of(series: Any) -> "Column":
        """From a series of any library. One that NumPy backs is read without pandas' overhead."""
        series = nw.from_native(series, series_only=True)
        dtype = getattr(series.to_native(), "dtype", None)
        is_plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        return Column(series.to_native().to_numpy() if is_plain else series)

    @property
    def is_untyped(self) -> bool:
        return bool(
            self.values.dtype == (nw.Object if isinstance(self.values, nw.Series) else object)
        )

    @property
    def holds_words(self) -> bool:
        """Whether the cells are text, booleans or declared categories."""
        values = self.values
        if isinstance(values, nw.Series) and values.dtype != nw.Object:
            return values.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Boolean)
        values = self._array()
        if values.dtype.kind == "O":
            return any(issubclass(t, str | bytes | bool | np.bool_) for t in {*map(type, values)})
        return values.dtype.kind in "bSTU"

    @cached_property
    def factors(self) -> tuple[list[str | None], Integers]:
        """The names of the distinct cells, and for each row its position among them."""
        distinct, positions = self._factorize()
        names = [categories.name_of(value) for value in distinct]
        return names, positions.astype(np.min_scalar_type(len(names)))

    def categories(self, weights: Array | None, in_order: bool) -> tuple[str, ...]:
        """Those in use: sorted, or else `in_order`, if the column's type declares one."""
        used = categories.sort_categories(self.names_in_use(weights))
        declared = self.declared_order if in_order else None
        return used if declared is None else tuple(filter({*used}.__contains__, declared))

    @property
    def declared_order(self) -> tuple[str, ...] | None:
        """The categories of a Polars enum or an ordered pandas categorical."""
        if not isinstance(self.values, nw.Series) or not isinstance(self.values.dtype, nw.Enum):
            return None
        return tuple(str(categories.name_of(each)) for each in self.values.dtype.categories)

    def names_in_use(self, weights: Array | None) -> list[str | None]:
        names, positions = self.factors
        if weights is None:
            return names
        return [names[at] for at in np.unique(positions[weights != 0]).tolist()]

    def _factorize(self) -> tuple[list[Any], Integers]:
        values = self.values
        if isinstance(values, nw.Series) and values.implementation.is_pandas_like():
            positions, distinct = values.to_native().factorize()
            return [None, *distinct], positions + 1
        if isinstance(values, nw.Series) and values.dtype != nw.Object:
            values = values.cast(nw.String) if values.dtype in (nw.Categorical, nw.Enum) else values
            if values.dtype.is_float():
                values = values.fill_nan(None)
            if not (distinct := values.drop_nulls().unique().to_list()):
                return [None], np.zeros(len(values), np.intp)
            codes = list(range(1, len(distinct) + 1))
            positions = values.replace_strict(distinct, codes, default=0, return_dtype=nw.Int64)
            return [None, *distinct], positions.to_numpy()
        values = self._array()
        if values.dtype.kind != "O":
            distinct = np.unique(values)
            return distinct.tolist(), np.searchsorted(distinct, values)
        seen: dict[Any, int] = {}
        positions = np.array([seen.setdefault(cell, len(seen)) for cell in values], np.intp)
        return list(seen), positions

    def numbers(self, description: str, takes_censored: bool = False) -> Any:
        """The values, if they are numbers or can be read as numbers."""
        values = self.values
        if isinstance(values, nw.Series):
            if values.implementation.is_polars() and values.dtype.is_float():
                # A view is sliced many times faster than a series, but gaps and chunks allow none.
                with suppress(RuntimeError):
                    return values.to_native().to_numpy(allow_copy=False)
            if values.dtype.is_numeric() or values.dtype == nw.Boolean:
                return values
            if values.null_count() == len(values):
                return np.broadcast_to(np.nan, len(values))
            if values.dtype.is_temporal() or values.dtype.is_nested():
                raise _not_numbers(description, values.dtype)
        values = self._array()
        if values.dtype.kind in "biuf":
            return values
        if values.dtype.kind == "c":
            raise InputError(f"Complex data not supported: split {description} in two.")
        if values.dtype.kind not in "OSTU":
            raise _not_numbers(description, values.dtype)
        try:
            return values.astype(np.float64)
        except (TypeError, ValueError):
            cells = values.tolist()
        if (first := next(filter(is_limit, cells), None)) is None:
            return np.array([_to_number(cell, description) for cell in cells])
        if not takes_censored:
            raise censored_refusal(f"In {description}, {first[:60]!r}")
        from miscela.tables.reading import read_censored

        return read_censored([*map(categories.name_of, cells)], description)

    def as_vectors(self) -> Array | None:
        """(n, width), if every cell is missing or a list of so many numbers."""
        values = self.values
        if not isinstance(values, nw.Series) or values.dtype not in (nw.List, nw.Array, nw.Object):
            return None
        present = values.drop_nulls()
        if not len(present) or isinstance(present[0], str) or not hasattr(present[0], "__len__"):
            return None
        try:
            vectors = np.array([*present.to_numpy()], np.float64)
        except (TypeError, ValueError):
            return None
        if vectors.ndim != 2 or len(present) == len(values):
            return vectors if vectors.ndim == 2 else None
        matrix = np.full((len(values), vectors.shape[1]), np.nan)
        matrix[~values.is_null().to_numpy()] = vectors
        return matrix

    def _array(self) -> Array:
        return self.values.to_numpy() if isinstance(self.values, nw.Series) else self.values


def is_limit(cell: object) -> bool:
    return isinstance(cell, str) and _LIMIT.fullmatch(cell) is not None


def _not_numbers(description: str, dtype: object) -> InputError:
    return InputError(f"The type of {description} is {dtype}. Make it numbers, or leave it out.")


def _to_number(cell: Any, description: str) -> float:
    if isinstance(cell, complex):
        raise InputError(f"Complex data not supported: split {description} in two.")
    try:
        return np.nan if categories.is_missing(cell) else float(cell)
    except TypeError as error:
        raise TypeError(f"In {description}: {error}.") from error
    except ValueError:
        raise InputError(
            f"There is text in {description}, where numbers are needed: could not convert string "
            f"to float: {cell[:60]!r}. Correct it, leave the column out, or fit it as categories "
            "with Mixture."
        ) from None


class Frame(NamedTuple):
    """A table taken apart. `names` is None where the columns are only numbered."""

    names: tuple[str, ...] | None
    columns: list[Column]
    height: int

    @staticmethod
    def of(table: Any) -> "Frame":
        """From a data frame, a series, a mapping of columns, or an array of rows or records."""
        if isinstance(table, np.ndarray) and not table.dtype.names:
            if np.ma.is_masked(table):
                table = np.where(np.ma.getmaskarray(table), np.array(None), table)
            return Frame(None, [*map(Column, np.asarray(table).T)], len(table))
        if isinstance(table, np.ndarray):
            table = {name: table[name] for name in table.dtype.names or ()}
        if isinstance(table, Mapping):
            return _from_mapping(table)
        if nw.dependencies.is_pyarrow_table(table):
            table = _plain_arrow(table)
        try:
            native = nw.from_native(table, allow_series=True)
        except nw.exceptions.DuplicateError as error:
            raise InputError(f"Two columns have the same name. Rename one. {error}") from None
        native = native.collect() if isinstance(native, nw.LazyFrame) else native
        series = [native] if isinstance(native, nw.Series) else list(native.iter_columns())
        names = column_names([each.name for each in series])
        return Frame(names, [*map(Column.of, series)], len(native))._unpacked()

    def _unpacked(self) -> "Frame":
        """A column of equally long lists of numbers becomes name[0], name[1] and so on."""
        names, columns = [], []
        for name, column in zip(self.names or repeat(""), self.columns, strict=False):
            if (matrix := column.as_vectors()) is None:
                names.append(name)
                columns.append(column)
            else:
                names += [f"{name}[{at}]" for at in range(matrix.shape[1])]
                columns += map(Column, matrix.T)
        return Frame(self.names and tuple(names), columns, self.height)

    @property
    def is_untyped(self) -> bool:
        """Whether only the cells can tell what some column holds."""
        return any(column.is_untyped for column in self.columns)

    def describe(self, categorical: Categorical, weights: Array | None = None) -> Columns:
        """Names and categories. A category counts only if a row of some weight has it."""
        numbered = Columns.numbered(len(self.columns))
        chosen = self._choose(categorical, self.names or numbered.names)
        coding, names = Coding.of(categorical), self.names or numbered.names
        ordered = self._choose(coding.ordered, names)
        found = [
            column.categories(weights, at in ordered) if at in chosen else None
            for at, column in enumerate(self.columns)
        ]
        orders = {at: self.columns[at].declared_order for at in ordered}
        declared = tuple((at, order) for at, order in orders.items() if order)
        columns = Columns(names, tuple(found), self.names is not None, orders=declared)
        censored = self._choose(coding.censored or (), names)
        return columns.with_censored(censored) if censored else columns

    def encode(self, columns: Columns, weights: Array | None = None) -> "Matrix":
        """These columns of the table. An unseen category is a missing value, with a warning."""
        parts: list[Any] = []
        for index, at in enumerate(columns.locate(self.names, len(self.columns))):
            column, known = self.columns[at], columns.categories[index]
            if known is None:
                parts.append(column.numbers(columns.describe(index), columns.takes_censored))
                continue
            in_use = categories.sort_categories(column.names_in_use(weights))
            is_unseen = np.isnan(categories.find_codes(in_use, known))
            if is_unseen.any():
                unseen = [in_use[each] for each in np.flatnonzero(is_unseen)]
                categories.warn_of_unseen(unseen, columns.describe(index))
            names, positions = column.factors
            parts.append(_Coded(categories.find_codes(names, known), positions))
        return Matrix(parts, self.height)

    def _choose(self, categorical: Categorical, names: Sequence[str]) -> set[int]:
        if isinstance(categorical, str) and categorical == "auto":
            return {at for at, column in enumerate(self.columns) if column.holds_words}
        chosen = set()
        for key in [categorical] if isinstance(categorical, str) else categorical:
            if isinstance(key, Integral) and -len(names) <= int(key) < len(names):
                chosen.add(int(key) % len(names))
            elif isinstance(key, str) and key in names:
                chosen.add(names.index(key))
            else:
                raise InputError(f"The data has no column {key!r}. It has {list(names[:12])}.")
        return chosen


def _plain_arrow(table: Any) -> Any:
    """Without views of text, for which Arrow has few functions."""
    arrow = sys.modules["pyarrow"]
    for at, field in enumerate(table.schema):
        if field.type == arrow.string_view():
            table = table.set_column(at, field.name, table[at].cast(arrow.large_string()))
    return table


def is_frame(table: Any) -> bool:
    """Whether `Frame.of` should have this, and not NumPy."""
    checks = nw.dependencies
    is_lazy = checks.is_polars_lazyframe(table)
    return isinstance(table, Mapping) or is_lazy or checks.is_into_dataframe(table)


def is_series(table: Any) -> bool:
    return nw.dependencies.is_into_series(table)


def column_names(labels: list[Any]) -> tuple[str, ...] | None:
    return tuple(map(str, labels)) if any(isinstance(x, str) and x for x in labels) else None


def _from_mapping(table: Mapping[Any, Any]) -> Frame:
    vectors = [np.atleast_1d(as_array(values)) for values in table.values()]
    shapes = {vector.shape for vector in vectors} or {(0,)}
    if len(shapes) > 1 or len(min(shapes)) > 1:
        raise InputError(f"The columns must be vectors of one length, not {sorted(shapes)}.")
    return Frame(column_names(list(table)), [*map(Column, vectors)], min(shapes)[0])


def as_array(values: Any) -> Array:
    """As NumPy would, except that numbers beside text stay numbers."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows must all be equally long: {error}") from error
    is_mixed = array.dtype.kind in "SU" and isinstance(values, list | tuple)
    return np.array(values, object) if is_mixed else array


class _Coded:
    def __init__(self, codes: Array, positions: Integers) -> None:
        self._codes, self._positions = codes, positions
        self.dtype = codes.dtype

    def __getitem__(self, index: slice | Integers) -> Array:
        return self._codes[self._positions[index]]


class Matrix:
    """Columns side by side, which become an array only for the rows that are asked for."""

    def __init__(self, parts: list[Any], height: int) -> None:
        self._parts = parts
        self.shape = (height, len(parts))
        is_single = all(
            part.dtype == (nw.Float32 if isinstance(part, nw.Series) else np.float32)
            for part in parts
        )
        self._dtype = np.float32 if is_single else np.float64

    def __getitem__(self, index: slice | Integers) -> Array:
        height = len(range(self.shape[0])[index]) if isinstance(index, slice) else len(index)
        matrix = np.empty((height, len(self._parts)), self._dtype)
        for at, part in enumerate(self._parts if height else ()):
            values = part[index]
            if isinstance(values, nw.Series):
                if values.dtype.is_integer():
                    matrix[:, at] = values.to_numpy()  # Arrow refuses a cast that rounds.
                    continue
                values = (values if values.dtype.is_float() else values.cast(nw.Float64)).to_numpy()
            matrix[:, at] = values
        return matrix
