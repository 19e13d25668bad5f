"""The columns that options name, and those that a fit depends on or is compared with."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from miscela.analysis.options import CONDITIONS, Options
from miscela.analysis.values import families_in, numbers_in
from miscela.arrays import Floats, Mask
from miscela.data.columns import Coding, Columns
from miscela.data.frames import Frame
from miscela.data.memory import MemoryRows
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.families.registry import FAMILIES
from miscela.files import without_folder
from miscela.models.predictors import Calendar, Observations, Predictors, Units
from miscela.tables import Table, TableStream
from miscela.tables.roles import MOST_CATEGORIES
from miscela.tables.table import listing
from miscela.tables.times import holds_times, moments_of
from miscela.words import counted, listed, short

RELATED = (*CONDITIONS, "outcomes", "by", "strata", "psu")
"""The options whose columns the groups depend on, are compared with or are fitted by."""

# As against those that only tell rows apart.
_VALUED = ("given", "common", "covariates", "transitions", "outcomes")
_MOST_PLACES = 4

Value = TypeVar("Value")


def column_names(table: Table, columns: str | Sequence[str | int] | None) -> list[str] | None:
    """From a list of names or positions, or from names with commas between and within them."""
    known = table.frame.columns
    if columns is None:
        return None
    # A frame may have numbers for names, and those go before positions.
    meanings = {str(at): name for at, name in enumerate(known)} | {name: name for name in known}
    if not isinstance(columns, str):
        return [x if isinstance(x, str) else meanings.get(str(x), str(x)) for x in columns]
    names, parts = [], columns.split(",")
    while parts:
        lengths = range(min(len(parts), 8), 1, -1)
        length = next((n for n in lengths if ",".join(parts[:n]).strip() in known), 1)
        names.append(",".join(parts[:length]))
        del parts[:length]
    return [meanings.get(name, name) for name in names if name.strip()]


def find_column(table: Table, name: str | None) -> str | None:
    return None if name is None else table.find([name])[0]


def by_column(table: Table, values: dict[str, Value]) -> dict[str, Value]:
    """The same values, under the exact names of the columns that they are for."""
    return dict(zip(table.find(values), values.values(), strict=True))


def families_asked(
    table: Table, options: Options
) -> tuple[FamilyType | None, dict[str, FamilyType]]:
    """The family of columns in general, if any, and the columns that are given their own."""
    own = {name: FAMILIES[x] for name, x in families_in(options.family).items() if x != "auto"}
    return own.pop("", None), by_column(table, own)


def importance_of(file: TableStream, options: Options) -> dict[str, float]:
    """Of the columns that have any. That of a column of lists goes to each of its places."""
    given = by_column(file.head, numbers_in(options.importance))
    return {x: own for name, own in given.items() if own for x in file.with_vectors([name])[1]}


def named(table: Table, options: Options, *which: str) -> list[str]:
    """The columns that these options name, each once."""
    found = Counter[str]()
    for option in which:
        own = Counter(table.find(column_names(table, getattr(options, option)) or ()))
        if repeated := [name for name in own if own[name] > 1]:
            raise InputError(f"--{option} names {listing(repeated)} more than once.")
        found += own
    return [*found]


def check_related(table: Table, options: Options) -> None:
    """Refuse what is wrong with these columns before any time is spent on a fit."""
    for option in "subject", "transitions", "strata", "psu":
        if len(named(table, options, option)) > 1:
            raise InputError(f"--{option} takes one column. Join several into one first.")
    for name in set(named(table, options, "subject")).intersection(
        named(table, options, "given", "common", "covariates", "transitions")
    ):
        raise InputError(f"Column {name!r} cannot be both the subject and a predictor.")
    for name in named(table, options, *_VALUED):
        kind = (values := table.frame[name]).dtype
        table.check([name])
        is_time = holds_times(values) and name not in named(table, options, "outcomes")
        if not (kind.is_numeric() or kind in (pl.String, pl.Boolean, pl.Null) or is_time):
            raise InputError(f"The type of column {name!r} is {kind}. Make it numbers or text.")
        if not values.count():
            raise InputError(f"Column {name!r} of {table.name} is empty. Leave it out.")


def related_numbers(table: Table, options: Options) -> MemoryRows | None:
    """The predictors and outcomes that hold numbers, which can have slips as fitted columns do."""
    names = [x for x in named(table, options, *_VALUED) if table.frame[x].dtype.is_numeric()]
    columns = Columns(tuple(names), (None,) * len(names))
    return MemoryRows(table.numbers(names), columns=columns) if names else None


def holds_categories(table: Table, options: Options, name: str) -> bool:
    """Text does, and so do numbers that `family` calls categorical."""
    family = families_asked(table, options)[1].get(name)
    return not table.frame[name].dtype.is_numeric() or bool(family and family.domain.is_coded)


def find_predictors(file: TableStream, options: Options, counts: Floats) -> Predictors:
    """Only the rows with a positive count, and no gap in `given`, make categories.

    These keep any order that the data gives them, since the first is the baseline.
    """
    table = file.head
    given, common, covariates, subjects, clocks = (named(table, options, x) for x in CONDITIONS)
    given = [*(name for name in given if name not in common), *common]
    names = [*dict.fromkeys([*given, *covariates, *clocks])]
    columns, declared = Columns((), ()), families_asked(table, options)[1]
    times = [x for x in names if holds_times(table.frame[x]) and x not in declared]
    if names:
        coded = [x for x in names if holds_categories(table, options, x) and x not in times]
        table = file.with_text(coded).head
        whole = given if subjects else names
        counts = counts + len(clocks)  # A wave at which nothing was seen is still a step.
        counts = counts * np.prod([table.frame[x].is_not_null().to_numpy() for x in whole], axis=0)
        orders = {name: pl.Enum(table.orders[name]) for name in coded if name in table.orders}
        orders |= {x: pl.Enum(_waves_of(table, x, options)) for x in clocks if x in coded}
        frame = table.frame[names].cast(dict(orders.items()))
        columns = with_missing(
            Frame.of(frame).describe(Coding(coded, coded), counts), names, file, options
        )
    for name, levels in zip(names, columns.categories, strict=True):
        if levels is not None and not 1 < len(levels) <= MOST_CATEGORIES:
            raise InputError(
                f"Column {name!r} has {counted(len(levels), 'different value')} in the fitted "
                f"rows, and a predictor of categories needs from 2 to {MOST_CATEGORIES}. "
                "Leave it out, or make it numbers."
            )
    calendars = tuple((name, _calendar(table, name, options.day_first)) for name in times)
    subject, time = (next(iter(each), None) for each in (subjects, clocks))
    return Predictors(
        columns, tuple(given), tuple(covariates), subject, calendars, tuple(common), time
    )


def _waves_of(table: Table, name: str, options: Options) -> Sequence[str]:
    """Text such as T1, T2 and T10 in its order. That of the alphabet would be a guess."""
    waves = table.frame[name].drop_nulls().unique().cast(pl.String)
    has_one_number = waves.str.contains(r"^(\D*[^\d-])?\d+\D*$").all()
    is_numbered = has_one_number and waves.str.replace("[0-9]+", "0").n_unique() == 1
    if options.subject is None or not (is_numbered or name in table.orders):
        raise InputError(
            f"The values of {name!r} have no plain order in time. Make them numbers or dates, "
            "or for a panel list them in --order."
        )
    return table.orders.get(name) or sorted(
        waves, key=lambda x: [*map(int, re.findall("[0-9]+", x))]
    )


def _calendar(table: Table, name: str, day_first: bool | None) -> Calendar:
    """Days count from the first of the earliest month, which is no row's own date."""
    moments, day_first = moments_of(table, name, day_first)
    first = np.datetime64(int(np.nanmin(moments)), "us").astype("M8[M]").astype("M8[D]")
    return Calendar(str(first), day_first)


def with_missing(
    columns: Columns, names: Sequence[str], file: TableStream, options: Options
) -> Columns:
    """With what stood for a gap in the file's columns of these names, or else before a refit."""
    missing = dict(options.start._schema.missing if options.start else ())
    for column, name in zip(columns.names, names, strict=True):
        if texts := [*options.missing, *map(repr, file.tidying.codes.get(name, ()))]:
            missing[column] = tuple(dict.fromkeys(texts))
    return replace(columns, missing=tuple(missing.items()))


def observe(
    file: TableStream, predictors: Predictors, responses: Floats, weights: Floats
) -> Observations:
    """A subject is known by its text, so that 007 is not 7, and a long key keeps its digits."""
    if not predictors:
        n_rows = len(weights)
        return Observations(responses, np.empty((n_rows, 0)), Units(np.arange(n_rows)), weights)
    coded = [name for name in predictors.columns.names if predictors.categories(name)]
    file = file.with_text(file.head.find([*coded, *filter(None, [predictors.subject])]))
    table, found = file.head, file.head.find(predictors.names)
    table.check(found)
    table.numbers([name for name in found if name in table.censored])  # refuses a censored cell
    if predictors.subject is not None:
        table.refuse(found[-1], table.frame[found[-1]].is_null(), "names no subject. Fill it in.")
    frame = table.frame[found].rename(dict(zip(found, predictors.names, strict=True)))
    return predictors.read(Frame.of(frame), responses, weights)


def incomplete_rows(
    table: Table, predictors: Predictors, rows: Observations, is_lacking: Mask
) -> Iterator[str]:
    """As in "4 rows have a gap in GPA (line 3, …)", if any do."""
    if n_rows := len(lacking := np.flatnonzero(is_lacking).tolist()):
        names = np.compress(np.isnan(rows.predictors[is_lacking]).any(0), predictors.columns.names)
        places = (place(table, row) for row in lacking)
        yield (
            f"{counted(n_rows, 'row')} {'has' if n_rows == 1 else 'have'} no value of "
            f"{' or '.join(map(short, names))} ({listed(places, _MOST_PLACES)})"
        )


def place(table: Table, row: int) -> str:
    """Where a row is, without the name of the file unless there are several."""
    return without_folder(table.place(row).removeprefix(f"{table.name}, "), table.name)
