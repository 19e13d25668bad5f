"""A rule as one SELECT, which sqlglot writes in each dialect.

Neither PostgreSQL nor SQLite can leave a column out of `*`. So each output is a scalar subquery
on the row, and what that works out on the way never reaches the result.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

from miscela.errors import FitWarning, InputError
from miscela.export.rules import Rule
from miscela.export.sql import outputs as offered
from miscela.export.sql.arithmetic import Sql, call
from miscela.export.sql.dialects import SqlDialect, dialect_named
from miscela.export.sql.stages import ROWS
from miscela.words import listed


def to_sql(
    rule: Rule,
    group_names: Sequence[object],
    table: str | Sequence[str],
    dialect_name: str,
    outputs: str | Iterable[str] | Mapping[str, str],
) -> str:
    dialect = dialect_named(dialect_name)
    dialect.check_distinct(rule.columns.names)
    known = offered.outputs_of(rule, group_names, dialect)
    names = [outputs] if isinstance(outputs, str) else outputs
    aliases = names if isinstance(names, Mapping) else {name: name for name in names}
    columns = [exp.column(exp.Star(), ROWS)]
    for name, alias in aliases.items():
        if name not in known:
            raise InputError(f"The model has no output {name!r}. It has {listed(known, 12)}.")
        columns.append(known[name]().as_(dialect.identifier(alias), copy=False))
    _check_aliases(aliases, rule.columns.names, dialect)
    parts = table.split(".") if isinstance(table, str) else table
    if not isinstance(parts, Sequence) or not 0 < len(parts) < 4:
        raise InputError(f"table must be a name, such as 'sales.customers', not {table!r}.")
    source = exp.table_(*map(dialect.identifier, reversed(parts))).as_(ROWS, table=True)
    query = exp.select(*columns).from_(source, copy=False)
    return dialect.write(query if dialect.plans_row_subqueries else _in_steps(columns[1:], source))


def _in_steps(outputs: Sequence[Sql], source: Sql) -> Sql:
    """The same as plain SELECTs, each of the last, which carry the row along as a struct."""
    steps = [exp.select(call("STRUCT", exp.Star()).as_(ROWS)).from_(source, copy=False)]
    carried = [ROWS]
    for at, output in enumerate(outputs):
        value, stages = output.this, list[Sql]()
        is_staged = isinstance(output, exp.Subquery)
        last = select = value if is_staged else exp.Select(expressions=[value])
        last.set("expressions", [last.expressions[0].as_(f"output_{at}", copy=False)])
        while select:
            stages.append(select)
            select = (before := select.args.get("from_")) and before.this.this
        for select in reversed(stages):
            select.from_(f"miscela_{len(steps)}", copy=False).select(*carried, copy=False)
            steps.append(select)
        carried.append(f"output_{at}")
    named = (
        exp.column(name).as_(x.args["alias"]) for name, x in zip(carried[1:], outputs, strict=True)
    )
    query = exp.select(exp.column(exp.Star(), ROWS), *named).from_(f"miscela_{len(steps)}")
    for at, step in enumerate(steps, 1):
        query.with_(f"miscela_{at}", step, copy=False)
    return query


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
