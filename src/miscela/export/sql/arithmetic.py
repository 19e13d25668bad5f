"""Expressions in double precision, kept shallow enough for every engine's parser.

sqlglot's own operators copy their operands, so they serve only for comparisons, which are small.
`x <= limit` is never true of NaN, which an engine ranks above infinity or compares with nothing.
"""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, TypeAlias

from sqlglot import exp

Sql: TypeAlias = Any
"""A node of sqlglot's tree, whose base class differs between releases."""

_UNDERFLOW = -700.0  # PostgreSQL's EXP raises an error a little below this
_WIDEST = 32  # SQLite allows a depth of 1000, and 127 arguments

whole = exp.Literal.number
cast = partial(exp.cast, copy=False)


def number(value: float) -> Sql:
    """An exponent makes it a double and not a decimal, and 18 digits suit SQLite's reader."""
    digits, _, exponent = f"{value:.17e}".partition("e")
    return exp.Literal(this=f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}", is_string=False)


def call(function: str, *arguments: Sql) -> Sql:
    return exp.Anonymous(this=function, expressions=list(arguments))


def minus(left: Sql, right: Sql) -> Sql:
    return exp.Paren(this=exp.Sub(this=left, expression=right))


def offset(value: Sql, origin: float) -> Sql:
    if origin < 0:
        return exp.Paren(this=exp.Add(this=value, expression=number(-origin)))
    return minus(value, number(origin)) if origin else value


def times(factor: float, value: Sql) -> Sql:
    return value if factor == 1 else exp.Mul(this=number(factor), expression=value)


def over(value: Sql, divisor: Sql) -> Sql:
    return exp.Div(this=value, expression=divisor, typed=True)


def square(value: Sql) -> Sql:
    return call("POWER", value, whole(2))


def exponential(value: Sql) -> Sql:
    return case([(value <= number(_UNDERFLOW), number(0))], call("EXP", value))


def total(terms: Iterable[Sql]) -> Sql:
    def add(some: list[Sql]) -> Sql:
        return exp.Paren(this=reduce(lambda a, b: exp.Add(this=a, expression=b), some))

    return in_bundles(add, list(terms) or [number(0)])


def in_bundles(combine: Callable[[list[Sql]], Sql], values: list[Sql]) -> Sql:
    while len(values) > 1:
        bundles = (values[at : at + _WIDEST] for at in range(0, len(values), _WIDEST))
        values = [combine(bundle) if bundle[1:] else bundle[0] for bundle in bundles]
    return values[0]


def case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql = None, *, of: Sql = None) -> Sql:
    """Each branch is a condition, or a value that `of` may have, and the result."""
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=of, ifs=ifs, default=otherwise)


def is_present(value: Sql) -> Sql:
    return exp.Not(this=exp.Is(this=value, expression=exp.Null()))
