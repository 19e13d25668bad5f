"""Formulas as stages: each is a SELECT of values that are worked out from those of the one before.

A value gets a column if it is stored, is used twice, or lies too deep for a parser.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from sqlglot import column, exp

from miscela.errors import InputError
from miscela.export.formulas import Formula, in_order
from miscela.export.sql.dialects import SqlDialect
from miscela.export.sql.syntax import Sql, call, case, cast, in_bundles, is_null, number

_DEEPEST = 8
_SMALL = 6  # nodes, as in (x - y): a column for each of those would soon be too many


def _binary(kind: Any, left: Sql, right: Sql, **settings: Any) -> Sql:
    """A product is the only result that is not in brackets already."""
    right = exp.Paren(this=right) if isinstance(right, exp.Mul) and kind is not exp.Add else right
    return kind(this=left, expression=right, **settings)


def _sum(*terms: Sql) -> Sql:
    return exp.Paren(this=reduce(partial(_binary, exp.Add), terms))


_WRITERS: dict[str, Callable[..., Sql]] = {
    "Add": partial(in_bundles, _sum),
    "Sub": lambda *pair: exp.Paren(this=_binary(exp.Sub, *pair)),
    "Mul": partial(_binary, exp.Mul),
    "Div": lambda *pair: exp.Paren(this=_binary(exp.Div, *pair, typed=True)),
    "Less": partial(_binary, exp.LT),
    "LessOrEqual": partial(_binary, exp.LTE),
    "In": lambda value, *options: exp.In(this=value, expressions=list(options)),
    "IsNull": is_null,
    "Where": lambda test, then, otherwise: case([(test, then or exp.Null())], otherwise),
    "Case": lambda otherwise, of, *x: case(zip(x[::2], x[1::2], strict=True), otherwise, of),
    "Log": partial(call, "LN"),
    "Pow": partial(call, "POWER"),
    **{
        name: partial(call, name.upper())
        for name in ("Abs", "Coalesce", "Cos", "Exp", "Sin", "Sqrt")
    },
    **dict.fromkeys(["Cell", "Stored", "After"], lambda value, *_: value),
}


class _Written(NamedTuple):
    each: list[Sql]
    """One for all the components, or one for each."""
    level: int = 0
    """The stages that must come before it."""
    depth: int = 0

    def part(self, component: int) -> Sql:
        return self.each[component % len(self.each)]


def in_stages(results: Sequence[Any], dialect: SqlDialect) -> tuple[list[Sql], list[Sql]]:
    """The stages, which have no FROM yet, and the results in terms of the last."""
    done: dict[Formula, _Written] = {}
    named: defaultdict[int, dict[str, Sql]] = defaultdict(dict)
    names, writers = map("v{}".format, count()), _WRITERS | {"Max": dialect.greatest}

    def written(value: Any) -> _Written:
        if isinstance(value, Formula):
            return done[value]
        is_number = isinstance(value, int | float | np.number | np.ndarray)
        return _Written([*map(number, np.atleast_1d(value))] if is_number else [value])

    for formula, n_uses in in_order(results).items():
        if (operation := formula.operation) == "Part":
            whole, component = formula.operands
            done[formula] = done[whole]._replace(each=[done[whole].part(component)])
            continue
        operands = [*map(written, formula.operands)]
        widths, levels, depths = zip(*((len(x), y, z) for x, y, z in operands), strict=True)
        each = [writers[operation](*(x.part(k) for x in operands)) for k in range(max(widths))]
        level, depth = max(levels), max(depths) + 1
        is_repeated = n_uses > 1 and any(islice(each[0].walk(), _SMALL, None))
        is_kept = operation in ("Cell", "Stored") or is_repeated or depth > _DEEPEST
        if is_kept and not isinstance(each[0], exp.Column | exp.Predicate):
            # PostgreSQL would take what comes of constants alone for a decimal.
            own = {next(names): x if operation == "Cell" else cast(x, "double") for x in each}
            each, level, depth = [*map(column, own)], level + 1, 0
            named[level] |= own
        done[formula] = _Written(each, level, depth)
    outputs = [written(result).part(0) for result in results]
    stages, later = list[Sql](), outputs
    for level in sorted(named, reverse=True):
        stages.insert(0, _stage(named[level], later, dialect))
        later = stages[0].expressions
    return stages, outputs


def _stage(values: dict[str, Sql], later: list[Sql], dialect: SqlDialect) -> Sql:
    """It works out those of its values that the later ones need, and hands on the rest."""
    needed = dict.fromkeys(x.name for each in later for x in each.find_all(exp.Column))
    if len(needed) > dialect.most_columns:
        raise InputError(
            f"The model needs {len(needed):,} columns at once, and {dialect.title} "
            f"allows {dialect.most_columns:,}. Export it to ONNX, or for DuckDB."
        )
    own = [values[x].as_(x, copy=False) if x in values else column(x) for x in needed]
    select = exp.Select(expressions=own)
    return select.offset(0, copy=False) if dialect.inlines_subqueries else select
