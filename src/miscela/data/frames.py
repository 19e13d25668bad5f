"""Tables whose columns differ in type, as matrices of numbers and category codes."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from miscela import censoring
from miscela.answers import MISSING_TEXT
from miscela.arrays import Array, Integers
from miscela.data import categories
from miscela.data.categories import Names
from miscela.data.columns import Coding, Columns, censored_refusal
from miscela.errors import InputError
from miscela.frames import as_array, take_apart
from miscela.machine import polars_would_hang

_LIMIT = re.compile(rf"\s*{censoring.SIGN}[-+−]?[0-9.,]+(?:[eE][-+]?[0-9]+)?\s*")


class Column:
    """A NumPy vector or a Narwhals series, left where it is."""

    def __init__(self, values: Any) -> None:
        self.values = values

    @staticmethod
    def of(values: Any) -> "Column":
        """From a series of any library, or a sequence. pandas' plain ones shed their overhead."""
        dtype = getattr(values, "dtype", None)
        is_plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        if is_plain or not nw.dependencies.is_into_series(values):
            return Column(np.atleast_1d(as_array(values)))
        if str(getattr(values, "type", "")) == "string_view":  # Arrow has few functions for these.
            values = values.cast("large_string")
        return Column(nw.from_native(values, series_only=True))

    @property
    def holds_words(self) -> bool:
        """Whether the cells are text, booleans or declared categories."""
        values = self.values
        if isinstance(values, nw.Series) and values.dtype != nw.Object:
            return values.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Boolean)
        values = self._array()
        types = {*map(type, values)} if values.dtype == object else {values.dtype.type}
        return any(issubclass(each, str | bytes | bool | np.bool_) for each in types)

    @cached_property
    def factors(self) -> tuple[list[str | None], Integers]:
        """The names of the distinct cells, and for each row its position among them."""
        distinct, positions = self._factorize()
        names = [categories.name_of(value) for value in distinct]
        return names, positions.astype(np.min_scalar_type(len(names)))

    def categories(self, weights: Array | None, order: Names = ()) -> Names:
        """Those in use: in the given order, or else sorted."""
        names, positions = self.factors
        if weights is not None:
            names = [names[at] for at in np.unique(positions[weights != 0]).tolist()]
        return categories.sort_categories(names, order)

    @property
    def declared_order(self) -> Names:
        """The categories of a Polars enum or an ordered pandas categorical, or none."""
        declared = self.values.dtype.categories if isinstance(self.values.dtype, nw.Enum) else ()
        return tuple(str(categories.name_of(each)) for each in declared)

    def _factorize(self) -> tuple[Iterable[Any], Array]:
        values = self.values
        if not isinstance(values, nw.Series):
            distinct, positions = categories.factorize(values)
            return distinct.tolist(), positions
        if values.implementation.is_pandas_like():
            positions, distinct = values.to_native().factorize()
            return [None, *distinct], positions + 1
        # Arrow could not tell the type of the distinct values, if all were null.
        if values.dtype == nw.Object or polars_would_hang() or values.null_count() == len(values):
            return categories.factorize(np.fromiter(values.to_list(), object))
        if values.dtype in (nw.Categorical, nw.Enum):
            values = values.cast(nw.String)
        distinct = values.unique().to_list()
        codes = values.replace_strict(distinct, [*range(len(distinct))], return_dtype=nw.Int64)
        return distinct, codes.to_numpy()

    def numbers(self, description: str, takes_censored: bool, missing: Names) -> Any:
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
        with suppress(TypeError, ValueError):
            return values.astype(np.float64)
        cells = values.tolist()
        if not any(isinstance(cell, str | bytes) for cell in cells):
            return np.array([_to_number(cell, description) for cell in cells])
        if not takes_censored and (first := next(filter(is_limit, cells), None)):
            raise censored_refusal(f"In {description}, {first[:60]!r}")
        from miscela.tables.reading import read_numbers

        return read_numbers([*map(categories.name_of, cells)], description, missing)

    def as_vectors(self) -> Array | None:
        """(n, width), if every cell is missing or a list of so many numbers."""
        values = self.values
        if not isinstance(values, nw.Series) or values.dtype not in (nw.List, nw.Array, nw.Object):
            return None
        cells, is_gap = values.to_numpy(), values.is_null().to_numpy()
        with suppress(TypeError, ValueError):
            if np.ndim(first := cells[is_gap.argmin()]) == 1 and not is_gap.all():
                gap = np.full(len(first), np.nan)
                return np.array([gap if is_gap[at] else x for at, x in enumerate(cells)], float)
        return None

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


class Frame(NamedTuple):
    """A table taken apart. `names` is None where the columns are only numbered."""

    names: Names | None
    columns: list[Column]
    height: int

    @staticmethod
    def of(table: Any) -> "Frame":
        """From anything that `take_apart` takes."""
        labels, vectors = take_apart(table)
        names, columns = column_names(labels), [*map(Column.of, vectors)]
        if names and len({*names}) < len(names):
            raise InputError("Two columns have the same name. Rename one.")
        shapes = {column.values.shape for column in columns} or {(0,)}
        if len(shapes) > 1 or len(min(shapes)) > 1:
            raise InputError(f"The columns must be vectors of one length, not {sorted(shapes)}.")
        return Frame(names, columns, min(shapes)[0])._unpacked()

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
        return any(column.values.dtype in (object, nw.Object) for column in self.columns)

    def describe(self, coding: Coding, weights: Array | None = None) -> Columns:
        """Names and categories. A category counts only if a row of some weight has it."""
        width = len(self.columns)
        plain = Columns(self.names, (None,) * width) if self.names else Columns.numbered(width)
        if coding.categorical == "auto":
            coded = {at for at, column in enumerate(self.columns) if column.holds_words}
        else:
            coded = {*map(plain.position, coding.categorical)}
        orders = {at: self.columns[at].declared_order for at in map(plain.position, coding.ordered)}
        found = tuple(
            column.categories(weights, orders.get(at, ())) if at in coded else None
            for at, column in enumerate(self.columns)
        )
        declared = tuple((at, order) for at, order in orders.items() if order)
        columns = replace(plain, categories=found, orders=declared)
        if coding.censored:
            return columns.with_censored(map(plain.position, coding.censored))
        return columns

    def encode(self, columns: Columns, weights: Array | None = None) -> "Matrix":
        """These columns of the table. An unseen category is a missing value, with a warning."""
        parts: list[Any] = []
        for index, at in enumerate(columns.locate(self.names, len(self.columns))):
            column, known = self.columns[at], columns.categories[index]
            description, missing = columns.describe(index), columns.missing_in(index)
            if known is None:
                parts.append(column.numbers(description, columns.takes_censored, missing))
            else:
                categories.warn_of_unseen(
                    column.categories(weights), (*known, *missing, *MISSING_TEXT), description
                )
                parts.append(Codes(column, known))
        return Matrix(parts, self.height)


def column_names(labels: list[Any]) -> Names | None:
    return tuple(map(str, labels)) if any(isinstance(x, str) and x for x in labels) else None


class Codes:
    """Each cell's position among some categories, or NaN, for the rows that are asked for."""

    dtype = np.float64

    def __init__(self, column: Column, known: Names) -> None:
        names, self._positions = column.factors
        self._codes = categories.find_codes(names, known)

    def __getitem__(self, index: slice | Integers) -> Array:
        return self._codes[self._positions[index]]


class Matrix:
    """Columns side by side, which become an array only for the rows that are asked for."""

    def __init__(self, parts: list[Any], height: int) -> None:
        self._parts = parts
        self.shape = (height, len(parts))
        is_single = all(part.dtype in (np.float32, nw.Float32) for part in parts)
        self._dtype = np.float32 if is_single else np.float64

    def __getitem__(self, index: slice | Integers) -> Array:
        height = len(range(self.shape[0])[index] if isinstance(index, slice) else index)
        matrix = np.empty((height, len(self._parts)), self._dtype)
        for at, part in enumerate(self._parts if height else ()):
            values = part[index]
            if isinstance(values, nw.Series):
                # Arrow refuses a cast that rounds, as that of a large integer would.
                is_plain = values.dtype.is_integer() or values.dtype.is_float()
                values = (values if is_plain else values.cast(nw.Float64)).to_numpy()
            matrix[:, at] = values
        return matrix
