"""From a table's columns to the numbers that formulas work on."""

from collections.abc import Container
from itertools import chain
from typing import Any

import numpy as np
from sqlglot import column, exp

from miscela.data.categories import find_codes, spellings
from miscela.data.columns import Columns
from miscela.export.formulas import Formula
from miscela.export.sql.dialects import SqlDialect
from miscela.export.sql.formulas import first_of, is_gap, stored, total
from miscela.export.sql.syntax import Sql, call, case, cast, number, whole

ROWS = "miscela_rows"


def read(
    columns: Columns,
    dialect: SqlDialect,
    least: Any,
    most: Any,
    required: Container[int] = (),
    takes_unseen: bool = False,
) -> tuple[list[Formula], Formula]:
    """Numbers and the codes of categories, with null for a gap or NaN, and a count of them.

    A number is 0 up to the size `least`. The count is null if a number is above the size `most`,
    if a `required` one is missing, or if a text is unseen, since that may be a category in the
    engine's own spelling.
    """
    values, counts = [], []
    tests: list[tuple[Formula, Sql]]
    for at, low, high in np.broadcast(range(len(columns)), least, most):
        if categories := columns.categories[at]:
            cell = Formula("Cell", cell_of(columns, at, dialect))
            texts = texts_of(categories, dialect)
            value = first_of((Formula("In", cell, *own), code) for code, own in enumerate(texts))
            tests = [(Formula("In", cell, *chain(*texts)), whole(1)), (is_gap(cell), whole(0))]
            counts.append(first_of(tests, whole(0) if takes_unseen else None))
        else:
            cell = Formula("Cell", cell_of(columns, at, dialect, is_checked=True))
            value = first_of([(abs(cell) <= low, 0), (abs(cell) <= high, cell)])
            tests = [(abs(cell) <= high, whole(1)), (abs(cell) <= dialect.infinity(), exp.Null())]
            counts.append(first_of(tests, None if at in required else whole(0)))
        values.append(stored(value))
    return values, stored(total(counts))


def cell_of(columns: Columns, position: int, dialect: SqlDialect, is_checked: bool = False) -> Sql:
    """As a double or a category's text, with null for what stood for a gap in the fitted table."""
    # Without the table's name, SQLite would take a column that is lacking for text.
    cell: Sql = column(dialect.identifier(columns.names[position]), ROWS)
    if columns.categories[position]:
        cell = call("TRIM", cast(cell, "text"))
        codes = [*chain(*texts_of(columns.missing_in(position), dialect))]
    else:
        cell = dialect.measurement(cell) if is_checked else cast(cell, "double")
        codes = [*map(number, columns.codes.get(position, ()))]
    return case([(cell.isin(*codes), exp.Null())], cell) if codes else cell


def texts_of(categories: tuple[str, ...], dialect: SqlDialect) -> list[list[Sql]]:
    """For each category, the texts that miscela would take for it."""
    others = [*spellings("yes"), *spellings("no"), *"YyNn"] if len(categories) < 4 else []
    others += [x for name in categories if others for x in (name[:1].lower(), name[:1].upper())]
    found: list[list[Sql]] = [[] for _ in categories]
    for text in dict.fromkeys(chain(*map(spellings, categories), others)):
        if not np.isnan(code := find_codes([text], categories)[0]):
            found[int(code)].append(dialect.text(text))
    return found
