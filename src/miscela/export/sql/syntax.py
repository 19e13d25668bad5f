"""Nodes of sqlglot's tree, kept shallow enough for every engine's parser.

sqlglot's own operators copy their operands, so they serve only for comparisons, which are small.
`x <= limit` is never true of NaN, which an engine ranks above infinity or compares with nothing.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

from sqlglot import exp

Sql: TypeAlias = Any
"""A node of sqlglot's tree, whose base class differs between releases."""

_WIDEST = 32  # SQLite allows a depth of 1000, and 127 arguments

whole = exp.Literal.number
cast = partial(exp.cast, copy=False)


def number(value: float) -> Sql:
    """An exponent makes it a double and not a decimal, and 18 digits suit SQLite's reader."""
    digits, _, exponent = f"{value:.17e}".partition("e")
    return exp.Literal(this=f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}", is_string=False)


def call(function: str, *arguments: Sql) -> Sql:
    return exp.Anonymous(this=function, expressions=list(arguments))


def in_bundles(combine: Callable[..., Sql], *given: Sql) -> Sql:
    """Combines a few values at a time, and never one alone."""
    values: Sequence[Sql] = given
    while len(values) > 1:
        bundles = (values[at : at + _WIDEST] for at in range(0, len(values), _WIDEST))
        values = [combine(*bundle) if bundle[1:] else bundle[0] for bundle in bundles]
    return values[0]


def case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql = None, of: Sql = None) -> Sql:
    """Each branch is a condition, or a value that `of` may have, and the result."""
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=of, ifs=ifs, default=otherwise)


def is_null(value: Sql) -> Sql:
    return exp.Is(this=value, expression=exp.Null())
