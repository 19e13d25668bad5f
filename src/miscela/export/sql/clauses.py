"""Rules as one CASE, which a person can read and change."""

import math
from collections.abc import Sequence
from itertools import chain

from sqlglot import column, exp

from miscela.data.columns import Columns
from miscela.export.rules import Condition, DecisionList
from miscela.export.sql.arithmetic import Sql, call, case, cast
from miscela.export.sql.dialects import SqlDialect
from miscela.export.sql.stages import ROWS, text_of, texts_of, without_codes


def decided(rule: DecisionList, results: Sequence[Sql], dialect: SqlDialect) -> Sql:
    """With one result for each clause."""
    tests = (
        exp.and_(*([_met(x, rule.columns, dialect) for x in clause.conditions] or [exp.true()]))
        for clause in rule.clauses
    )
    return case(zip(tests, results, strict=True))


def _met(condition: Condition, columns: Columns, dialect: SqlDialect) -> Sql:
    position, low, high, codes, takes_gaps, _ = condition
    cell: Sql = column(dialect.identifier(columns.names[position]), ROWS)
    if categories := columns.categories[position]:
        cell, texts = (
            without_codes(text_of(cell), columns, position, dialect),
            texts_of(categories, dialect),
        )
        listed = [own for at, own in enumerate(texts) if (at in (codes or ())) != takes_gaps]
        test = cell.isin(*chain(*listed)) if listed else exp.false()
    else:
        # An engine may rank NaN above infinity.
        cell, top = (
            without_codes(cast(cell, "double"), columns, position, dialect),
            dialect.infinity(),
        )
        above = [cell > _decimal(low)] if math.isfinite(low) else []
        test = exp.and_(*above, cell <= (_decimal(high) if math.isfinite(high) else top))
        if takes_gaps:
            is_gap = exp.not_(call("COALESCE", cell <= top, exp.false()))
            return is_gap if codes == () else exp.or_(test, is_gap)
    return exp.not_(call("COALESCE", test, exp.false())) if takes_gaps else test


def _decimal(value: float) -> Sql:
    """As the rule prints it, and with an exponent, which makes it a double."""
    text = repr(float(value))
    return exp.Literal(
        this=text if "e" in text else f"{text.removesuffix('.0')}e0", is_string=False
    )
