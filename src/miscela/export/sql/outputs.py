"""The columns that a query can add, under the names that `miscela predict` gives them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sqlglot import column, exp

from miscela.export.rules import BayesRule, NearestCentre, Rule
from miscela.export.sql.arithmetic import Sql, call, case, cast, minus, number, over, total
from miscela.export.sql.dialects import SqlDialect
from miscela.export.sql.stages import SqlStage, bayes_scores, centre_scores

_UNDERFLOW = -700.0  # PostgreSQL's EXP raises an error a little below this


def outputs_of(
    rule: Rule, names: Sequence[object], dialect: SqlDialect
) -> dict[str, Callable[[], Sql]]:
    """What writes each."""
    if isinstance(rule, NearestCentre):
        scores = centre_scores(rule, dialect)
        return {
            "group": lambda: _winner(scores, _columns(scores), range(len(rule.centres))),
            "distance": lambda: scores.scalar(call("SQRT", call("ABS", _best(scores)))),
        }
    scores = bayes_scores(rule, dialect)
    stage, odds = _odds(rule, scores)
    ranked = (stage, odds) if len(odds) < len(scores.values) else (scores, _columns(scores))
    labels = rule.classes.plain_labels if rule.classes else lambda: rule.groups
    outputs = {"group": lambda: _winner(*ranked, labels())}
    if names:
        named = [*map(str, names), *[None] * (len(odds) - len(names))]
        outputs["group_name"] = lambda: _winner(*ranked, named)
    values = {
        "log_density": total([column("best"), call("LN", total(odds))]),
        "uncertainty": minus(number(1), over(dialect.greatest(odds), total(odds))),
    }
    for group_number, own in zip(rule.groups, odds, strict=True):
        values[f"p_{'noise' if group_number < 0 else group_number}"] = over(own, total(odds))
    return outputs | {name: partial(stage.scalar, value) for name, value in values.items()}


def _odds(rule: BayesRule, scores: SqlStage) -> tuple[SqlStage, list[Sql]]:
    """Each group's weighted density over that of the `best` component."""
    owners = rule.classes.owners if rule.classes else range(len(rule.groups))
    members: dict[str, list[Sql]] = {}
    for owner, score in zip(owners, _columns(scores), strict=True):
        gap = minus(score, column("best"))
        odds = case([(gap <= number(_UNDERFLOW), number(0))], call("EXP", gap))
        members.setdefault(f"e{owner}", []).append(odds)
    pooled = {name: total(own) for name, own in members.items()}
    stage = scores.adding({"best": _best(scores)}).then(pooled | {"best": column("best")})
    return stage, [*map(column, pooled)]


def _columns(stage: SqlStage) -> list[Sql]:
    return [*map(column, stage.values)]


def _best(scores: SqlStage) -> Sql:
    return scores.dialect.greatest(_columns(scores))


def _winner(stage: SqlStage, scores: list[Sql], labels: Sequence[Any]) -> Sql:
    """The label of the first greatest score."""
    results = (_constant(label, stage.dialect) for label in labels)
    # Written within the CASE, DuckDB would work it out again for each branch.
    ranked = stage.adding({"greatest_score": stage.dialect.greatest(scores)})
    return ranked.scalar(case(zip(scores, results, strict=True), of=column("greatest_score")))


def _constant(label: Any, dialect: SqlDialect) -> Sql:
    if isinstance(label, str):
        return dialect.text(label)
    return cast(number(label), "double") if isinstance(label, float) else exp.convert(label)
