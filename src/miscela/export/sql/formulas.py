"""Formulas as stages. What is used twice, or lies too deep for a parser, gets a column."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sqlglot import column, exp

from miscela.export.formulas import Formula, in_order
from miscela.export.sql.arithmetic import Sql, call, case, cast, minus, number, over, total

_DEEPEST = 8
_WRITERS: dict[str, Callable[..., Sql]] = {
    "Add": lambda *terms: total(terms),
    "Sub": minus,
    "Mul": lambda left, right: exp.Paren(this=exp.Mul(this=left, expression=right)),
    "Div": lambda left, right: exp.Paren(this=over(left, right)),
    "Below": lambda a, b, then, other: case([(exp.LT(this=a, expression=b), then)], other),
    "Log": partial(call, "LN"),
    **{name: partial(call, name.upper()) for name in ("Abs", "Exp", "Sqrt")},
}


class _Written(NamedTuple):
    each: list[Sql]
    """One for all the components, or one for each."""
    level: int = 0
    """The stages that must come before it."""
    depth: int = 0


def in_stages(
    results: Sequence[Any], kept: Iterable[str]
) -> tuple[list[dict[str, Sql]], list[list[Sql]]]:
    """The values of each stage after that of the cells, and the results in terms of the last.

    The `kept` columns are handed on through all of them.
    """
    done: dict[Formula, _Written] = {}
    named: defaultdict[int, dict[str, Sql]] = defaultdict(dict)

    def written(value: Any) -> _Written:
        is_constant = not isinstance(value, Formula)
        return _Written([*map(number, np.atleast_1d(value))]) if is_constant else done[value]

    for place, (formula, n_uses) in enumerate(in_order(results).items()):
        if formula.operation == "Cell":
            done[formula] = _Written([column(f"x{formula.operands[0]}")])
            continue
        operands, levels, depths = zip(*map(written, formula.operands), strict=True)
        level, depth, write = max(levels), max(depths) + 1, _WRITERS[formula.operation]
        each = [write(*(x[k % len(x)] for x in operands)) for k in range(max(map(len, operands)))]
        if n_uses > 1 or depth > _DEEPEST:
            own = {f"v{place}_{k}": cast(value, "double") for k, value in enumerate(each)}
            each, level, depth = [*map(column, own)], level + 1, 0
            named[level] |= own
        done[formula] = _Written(each, level, depth)
    outputs, stages = [written(each).each for each in results], list[dict[str, Sql]]()
    later = [*(value for each in outputs for value in each), *map(column, kept)]
    for level in sorted(named, reverse=True):
        needed = sorted({each.name for value in later for each in value.find_all(exp.Column)})
        stages.insert(0, {name: named[level].get(name) or column(name) for name in needed})
        later = [*stages[0].values()]
    return stages, outputs
