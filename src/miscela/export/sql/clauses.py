"""Rules as one CASE, which a person can read and change."""

import math
from collections.abc import Sequence
from itertools import chain

from sqlglot import exp

from miscela.data.columns import Columns
from miscela.export.rules import Condition, DecisionList
from miscela.export.sql.cells import cell_of, texts_of
from miscela.export.sql.dialects import SqlDialect
from miscela.export.sql.syntax import Sql, call, case


def decided(rule: DecisionList, dialect: SqlDialect, results: Sequence[Sql]) -> Sql:
    """With one result for each clause."""
    tests = (
        exp.and_(*([_met(x, rule.columns, dialect) for x in clause.conditions] or [exp.true()]))
        for clause in rule.clauses
    )
    return case(zip(tests, results, strict=True))


def _met(condition: Condition, columns: Columns, dialect: SqlDialect) -> Sql:
    position, low, high, codes, takes_gaps, _ = condition
    cell = cell_of(columns, position, dialect)
    if categories := columns.categories[position]:
        texts = texts_of(categories, dialect)
        listed = [own for at, own in enumerate(texts) if (at in (codes or ())) != takes_gaps]
        test = cell.isin(*chain(*listed)) if listed else exp.false()
    else:
        top = dialect.infinity()  # An engine may rank NaN above it.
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
