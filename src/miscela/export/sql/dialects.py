"""What differs between engines beyond the spelling, which sqlglot knows."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from sqlglot import exp
from sqlglot.generator import Generator

from miscela.errors import InputError
from miscela.export.sql.syntax import Sql, call, case, cast, in_bundles, is_null
from miscela.words import listed, short

_UNWRITABLE = "[\0\ud800-\udfff]"


@dataclass
class SqlDialect:
    name: str
    title: str
    most_columns: float = math.inf
    most_bytes: float = math.inf
    deepest: float = math.inf
    """How many subqueries its parser can nest. More are written as a WITH."""
    inlines_subqueries: bool = False
    """Whether it would work a subquery's column out again at each mention, unless fenced off."""
    plans_row_subqueries: bool = True
    """False if it turns a subquery on a row into a join, and takes minutes to plan a wide one."""
    greatest_function: str = "GREATEST"
    unwritable: str = _UNWRITABLE

    def identifier(self, name: str) -> Sql:
        if not isinstance(name, str) or not name:
            raise InputError(f"A name in SQL must be some text, not {name!r}.")
        return exp.to_identifier(self._checked(name), quoted=True)

    def text(self, value: str) -> Sql:
        return exp.Literal.string(self._checked(value))

    def infinity(self) -> Sql:
        return cast(self.text("Infinity"), "double")

    def measurement(self, cell: Sql) -> Sql:
        """As a double. Text that is no number must not pass for one."""
        return cast(cell, "double")

    def greatest(self, *values: Sql) -> Sql:
        return in_bundles(partial(call, self.greatest_function), *values)

    def folded(self, name: str) -> object:
        """What the engine tells columns apart by."""
        return name.encode(errors="replace").lower()

    def check_distinct(self, names: Iterable[str]) -> None:
        seen: dict[object, str] = {}
        for name in names:
            if (other := seen.setdefault(self.folded(name), name)) != name:
                raise InputError(
                    f"{self.title} cannot tell the column {other!r} from {name!r}. "
                    "Rename one, and fit again."
                )

    def write(self, query: Sql) -> str:
        # To indent a query, sqlglot puts this word in the place of the line breaks in any text.
        leaves = query.find_all(exp.Literal, exp.Identifier)
        pretty = not any(Generator.SENTINEL_LINE_BREAK.strip("_") in leaf.name for leaf in leaves)
        text: str = query.sql(self.name, copy=False, pretty=pretty)
        if len(text.encode()) > self.most_bytes:
            text = query.sql(self.name, copy=False)
        if (size := len(text.encode())) > self.most_bytes:
            raise InputError(
                f"The query has {size:,} bytes, and {self.title} takes {self.most_bytes:,}. Ask "
                "for fewer outputs, or fit fewer columns or a simpler covariance, such as 'diag'."
            )
        return text

    def _checked(self, text: str) -> str:
        if found := re.search(self.unwritable, text):
            raise InputError(
                f"{short(text)!r} holds {found[0]!r}, which {self.title} cannot take in a query. "
                "Change it, and fit again."
            )
        return text


class _PostgreSql(SqlDialect):
    def folded(self, name: str) -> object:
        return name.encode(errors="replace")[:63].decode(errors="ignore")


class _Sqlite(SqlDialect):
    def infinity(self) -> Sql:
        return exp.Literal(this="9e999", is_string=False)

    def measurement(self, cell: Sql) -> Sql:
        """Any column may hold text, and a cast makes 0 of it without complaint."""
        value = cast(cell, "double")
        is_number = exp.or_(call("TYPEOF", cell).eq("integer"), value.eq(cell), wrap=False)
        return case([(is_number, value), (is_null(cell), exp.Null())], self.infinity())


_DIALECTS = [
    SqlDialect("duckdb", "DuckDB"),
    _PostgreSql("postgres", "PostgreSQL", most_columns=1664, inlines_subqueries=True),
    _Sqlite(
        "sqlite",
        "SQLite",
        most_columns=2000,
        deepest=8,
        inlines_subqueries=True,
        greatest_function="MAX",
    ),
    # It fills in ${variables}, even within quotes.
    SqlDialect("spark", "Spark", plans_row_subqueries=False, unwritable=_UNWRITABLE + r"|\$\{"),
    SqlDialect("bigquery", "BigQuery", most_columns=10_000, most_bytes=1_000_000),
]


def dialect_named(name: str) -> SqlDialect:
    for dialect in _DIALECTS:
        if str(name).lower() in (dialect.name, dialect.title.lower()):
            return dialect
    names = listed(dialect.name for dialect in _DIALECTS)
    raise InputError(f"There is no dialect {name!r}. The dialects are {names}.")
