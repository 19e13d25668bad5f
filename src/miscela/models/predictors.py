"""The columns that a model depends on but does not describe, and rows that have them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from miscela.arrays import Floats, Integers, Mask
from miscela.data.blocks import check_cells
from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.fields import Fields
from miscela.kernels.mixing import Block
from miscela.models import document

INTERCEPT = "intercept"
_DAY = 86_400e6  # microseconds


class Units(NamedTuple):
    """What belongs to a group: each subject, or else each row."""

    of_rows: Integers
    """(n,) numbered from 0 in the order in which they first appear."""
    names: Sequence[str] | None = None
    """Of the subjects."""

    @property
    def size(self) -> int:
        return len(self.of_rows) if self.names is None else len(self.names)

    def add_up(self, values: NDArray[Any]) -> Floats:
        """(m, d) from (n, d)."""
        return sums_by(self.of_rows, values, self.size)

    def constant(self, values: NDArray[Any], what: str) -> Floats:
        """(m,) the one value that each unit's rows have, apart from gaps."""
        if self.names is None:
            return values
        own, is_seen = np.full(self.size, np.nan), ~np.isnan(values)
        own[self.of_rows[is_seen]] = values[is_seen]
        for row in np.flatnonzero(is_seen & (own[self.of_rows] != values))[:1]:
            raise InputError(
                f"Subject {self.names[self.of_rows[row]][:60]!r} has more than one value of "
                f"{what}. It needs one value for all its rows."
            )
        return own


class Observations(NamedTuple):
    """Coded rows in the input's order, with NaN for a gap."""

    responses: Floats
    predictors: Floats
    units: Units
    weights: Floats

    def of_rows(self, rows: Integers) -> "Observations":
        of_rows, names = self.units
        kept, numbers = np.unique(of_rows[rows], return_inverse=True)
        units = Units(numbers, names and [names[at] for at in kept])
        return Observations(self.responses[rows], self.predictors[rows], units, self.weights[rows])


class Calendar(NamedTuple):
    """How a column of dates becomes a number of days."""

    origin: str
    """Day 0, as 2024-01-01."""
    day_first: bool | None

    def days(self, moments: Floats) -> Floats:
        """From microseconds since 1970."""
        return np.asarray(moments / _DAY - np.datetime64(self.origin, "D").astype(float))

    def dates(self, days: Floats) -> NDArray[np.datetime64]:
        return np.asarray(np.datetime64(self.origin, "us") + np.rint(days * _DAY).astype("m8[us]"))

    @classmethod
    def decode(cls, fields: Fields) -> Self:
        day_first = None if fields.is_null("day_first") else bool(fields.take("day_first"))
        try:
            return cls(date.fromisoformat(fields.typed("origin", str)).isoformat(), day_first)
        except ValueError:
            raise fields.complaint("origin", "must be a date, such as 2024-01-01") from None


@dataclass(frozen=True)
class Predictors:
    """False if there are none. A column of categories has a term for each but its first."""

    columns: Columns
    given: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    subject: str | None = None
    calendars: tuple[tuple[str, Calendar], ...] = ()
    """Of the columns that hold dates."""
    common: tuple[str, ...] = ()
    """The last of `given`, whose coefficients all the groups share."""
    time: str | None = None
    """The column that orders the rows, if their groups follow a chain."""

    def __bool__(self) -> bool:
        return bool(self.names)

    @property
    def names(self) -> list[str]:
        return [*self.columns.names, *filter(None, [self.subject])]

    @property
    def unit(self) -> str | None:
        """The subject, if all its rows are in one group."""
        return None if self.time else self.subject

    @property
    def n_common(self) -> int:
        return len(self.terms(self.common)) - 1

    def terms(self, names: Sequence[str]) -> list[str]:
        terms = [INTERCEPT]
        for name in names:
            levels = self.categories(name)
            terms += [name] if levels is None else [f"{name}={level}" for level in levels[1:]]
        return terms

    def categories(self, name: str) -> tuple[str, ...] | None:
        return self.columns.categories[self.columns.position(name)]

    def values(self, rows: Observations, name: str) -> Floats:
        return rows.predictors[:, self.columns.position(name)]

    def row_design(self, rows: Observations) -> Floats:
        """(n, p) for the regressions, with NaN where a predictor is missing."""
        vectors = {name: self.values(rows, name) for name in self.given}
        return self._design(vectors, len(rows.predictors))

    def unit_design(self, rows: Observations) -> Floats:
        """(m, q) for the shares."""
        vectors = {
            name: rows.units.constant(self.values(rows, name), f"the covariate {name!r}")
            for name in self.covariates
        }
        return self._design(vectors, rows.units.size)

    def has_covariates(self, rows: Observations) -> Mask:
        """The rows that have all their covariates. One row of a subject can give one."""
        return are_whole(self.unit_design(rows))[rows.units.of_rows]

    def is_complete(self, rows: Observations) -> Mask:
        """The rows that have all their predictors."""
        return self.has_covariates(rows) & are_whole(self.row_design(rows))

    def has_density(self, rows: Observations) -> Mask:
        """The rows that have a response, and all that it is regressed on."""
        return ~np.isnan(rows.responses).all(1) & are_whole(self.row_design(rows))

    def read(self, table: Any, responses: Floats, weights: Floats | None = None) -> Observations:
        """From a `Frame` with named columns."""
        for name, calendar in self.calendars:
            table = _in_days(table, name, calendar)
        values = coded(table, self.columns, weights)
        weights = np.ones(table.height) if weights is None else weights
        return Observations(responses, values, self._units(table), weights)

    @property
    def newer_members(self) -> dict[str, Any]:
        """Those of a model file that are there only if they are needed."""
        dates = {name: own._asdict() for name, own in self.calendars}
        members = {"dates": dates, "common": list(self.common), "time": self.time}
        return {key: value for key, value in members.items() if value}

    def encode(self) -> dict[str, Any]:
        return {
            "predictors": document.encode_columns(self.columns) if self.columns else None,
            "given": list(self.given) or None,
            "covariates": list(self.covariates) or None,
            "subject": self.subject,
        } | self.newer_members

    @classmethod
    def decode(cls, fields: Fields) -> Self:
        columns = Columns((), ())
        if not fields.is_null("predictors"):
            columns = document.decode_columns(fields.record("predictors"))
        given, covariates = (
            () if fields.is_null(key) else tuple(fields.distinct(key, str))
            for key in ("given", "covariates")
        )
        common = tuple(fields.distinct("common", str)) if "common" in fields else ()
        if given[len(given) - len(common) :] != common:
            raise fields.complaint("common", "must be the last of given")
        time = fields.typed("time", str) if "time" in fields else None
        if {*given, *covariates, *filter(None, [time])} != {*columns.names}:
            raise fields.complaint("predictors", "must be those of given and covariates")
        subject = None if fields.is_null("subject") else fields.typed("subject", str)
        dates = fields.record("dates") if "dates" in fields else Fields({})
        calendars = ((x, Calendar.decode(dates.record(x))) for x in columns.names if x in dates)
        return cls(columns, given, covariates, subject, tuple(calendars), common, time)

    def _design(self, vectors: dict[str, Floats], height: int) -> Floats:
        parts = [np.ones((height, 1))]
        for name, values in vectors.items():
            column, levels = values[:, None], self.categories(name)
            if levels is not None:
                column = np.where(np.isnan(column), np.nan, column == np.arange(1, len(levels)))
            parts.append(column)
        return np.hstack(parts)

    def _units(self, table: Any) -> Units:
        if self.subject is None:
            return Units(np.arange(table.height))
        (at,) = Columns((self.subject,), (None,)).locate(table.names, len(table.columns))
        names, positions = table.columns[at].factors
        for row in np.flatnonzero(np.array([name is None for name in names])[positions])[:1]:
            raise InputError(f"Row {row} has no subject in {self.subject!r}. Fill it in.")
        found, firsts, numbers = np.unique(positions, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        return Units(np.argsort(order)[numbers], [names[at] for at in found[order]])


def _in_days(table: Any, name: str, calendar: Calendar) -> Any:
    """A `Frame` with days in the place of a column's dates. Numbers are days already."""
    from miscela.data.frames import Column
    from miscela.tables import read_table
    from miscela.tables.times import moments_of

    (at,) = Columns((name,), (None,)).locate(table.names, len(table.columns))
    values, columns = table.columns[at].values, [*table.columns]
    own = read_table({name: values if isinstance(values, np.ndarray) else values.to_native()})
    if not own.frame[name].dtype.is_numeric():
        columns[at] = Column(calendar.days(moments_of(own, name, calendar.day_first)[0]))
    return table._replace(columns=columns)


def coded(table: Any, columns: Columns, weights: Floats | None = None) -> Floats:
    """These columns of a `Frame`, with codes for categories. Infinity is refused."""
    if not columns:
        return np.empty((table.height, 0))
    values = np.array(table.encode(columns, weights)[:], np.float64)
    return np.asarray(check_cells(Block(values), columns, 0).rows)


def sums_by(keys: Integers, values: NDArray[Any], size: int) -> Floats:
    """(size, d) the sums of the (n, d) values that have each key."""
    return np.stack([np.bincount(keys, column, size) for column in values.T], 1, dtype=float)


def are_whole(design: Floats) -> Mask:
    """Which rows have no gap."""
    return np.asarray(~np.isnan(design).any(1))
