"""A rule as one SELECT, which sqlglot writes in each dialect.

Neither PostgreSQL nor SQLite can leave a column out of `*`. So each output is a scalar subquery
on the row, and what that works out on the way never reaches the result.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from sqlglot import exp

from miscela.errors import FitWarning, InputError
from miscela.export.rules import Rule
from miscela.export.sql.cells import ROWS
from miscela.export.sql.dialects import SqlDialect, dialect_named
from miscela.export.sql.outputs import outputs_of
from miscela.export.sql.stages import in_stages
from miscela.export.sql.syntax import Sql, call


def to_sql(
    rule: Rule,
    group_names: Sequence[object],
    table: str | Sequence[str],
    dialect_name: str,
    outputs: str | Iterable[str] | Mapping[str, str],
) -> str:
    dialect = dialect_named(dialect_name)
    dialect.check_distinct(rule.columns.names)
    names = [outputs] if isinstance(outputs, str) else outputs
    aliases = names if isinstance(names, Mapping) else {name: name for name in names}
    results = [*outputs_of(rule, aliases, group_names, dialect)]
    identifiers = [*map(dialect.identifier, aliases.values())]
    _check_aliases(aliases, rule.columns.names, dialect)
    parts = table.split(".") if isinstance(table, str) else table
    if not isinstance(parts, Sequence) or not 0 < len(parts) < 4:
        raise InputError(f"table must be a name, such as 'sales.customers', not {table!r}.")
    source = exp.table_(*map(dialect.identifier, reversed(parts))).as_(ROWS, table=True)
    query = exp.select(exp.column(exp.Star(), ROWS))
    if dialect.plans_row_subqueries:
        values = [_subquery(result, dialect) for result in results]
        query.from_(source, copy=False)
    else:
        # Plain SELECTs carry the row along as a struct.
        stages, values = in_stages(results, dialect)
        packed = exp.select(call("STRUCT", exp.Star()).as_(ROWS)).from_(source)
        _chain([packed, *(x.select(ROWS, copy=False) for x in stages), query], is_nested=False)
    for value, identifier in zip(values, identifiers, strict=True):
        query.select(value.as_(identifier, copy=False), copy=False)
    return dialect.write(query)


def _subquery(result: Any, dialect: SqlDialect) -> Sql:
    stages, values = in_stages([result], dialect)
    if not stages:
        return values[0]
    select = exp.Select(expressions=values)
    _chain([*stages, select], is_nested=len(stages) <= dialect.deepest)
    return select.subquery(copy=False)


def _chain(selects: list[Sql], is_nested: bool) -> None:
    """Have each read from the one before: as a subquery, or through a WITH on the last."""
    for at, (before, select) in enumerate(pairwise(selects), 1):
        name = f"miscela_{at}"
        select.from_(before.subquery(name, copy=False) if is_nested else name, copy=False)
        if not is_nested:
            selects[-1].with_(name, before, copy=False)


def _check_aliases(aliases: Mapping[str, str], columns: Sequence[str], dialect: SqlDialect) -> None:
    """Engines allow a name twice in a result, and then give the first to whoever asks for it."""
    inputs, seen = {*map(dialect.folded, columns)}, set()
    for name, alias in aliases.items():
        if (folded := dialect.folded(alias)) in seen:
            raise InputError(f"Two outputs are named {alias!r}. Give each a name of its own.")
        seen.add(folded)
        if folded in inputs:
            warnings.warn(
                f"The table has a column {alias!r} already, so the query gives two. Rename the "
                f"new one, as with outputs={{{name!r}: 'other'}} or --outputs {name}=other.",
                FitWarning,
                stacklevel=4,
            )
