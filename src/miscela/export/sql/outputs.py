"""The columns that a query can add, under the names that `miscela predict` gives them."""

from collections.abc import Callable, Sequence
from functools import partial, singledispatch
from typing import Any, TypeAlias

from sqlglot import column, exp

from miscela.export.rules import BayesRule, DecisionList, NearestCentre, ProjectedRule, Rule
from miscela.export.sql.arithmetic import (
    Sql,
    call,
    case,
    cast,
    exponential,
    minus,
    number,
    over,
    total,
)
from miscela.export.sql.clauses import decided
from miscela.export.sql.dialects import SqlDialect
from miscela.export.sql.projected import projected_stages
from miscela.export.sql.stages import SqlStage, bayes_scores, centre_scores

Writers: TypeAlias = dict[str, Callable[[], Sql]]
Labelled: TypeAlias = Callable[[Sequence[Any]], Sql]
"""Writes a row's entry of a list that has one for each group, and a last for no group."""


def outputs_of(rule: Rule, names: Sequence[object], dialect: SqlDialect) -> Writers:
    """What writes each."""
    groups, labelled, others = _outputs(rule, dialect)
    outputs = {"group": lambda: labelled(groups())}
    if names:
        named = [None if name is None else str(name) for name in names]
        outputs["group_name"] = lambda: labelled(named + [None] * (len(groups()) - len(named)))
    return outputs | others


@singledispatch
def _outputs(rule: Rule, dialect: SqlDialect) -> tuple[Callable[[], list[Any]], Labelled, Writers]:
    raise NotImplementedError


@_outputs.register
def _of_centres(rule: NearestCentre, dialect: SqlDialect) -> Any:
    scores = centre_scores(rule, dialect)
    others = {"distance": lambda: scores.scalar(call("SQRT", call("ABS", _best(scores))))}
    return lambda: [*range(len(rule.centres))], partial(_winner, scores, _columns(scores)), others


@_outputs.register
def _of_mixture(rule: BayesRule, dialect: SqlDialect) -> Any:
    scores = bayes_scores(rule, dialect)
    stage, odds = _odds(rule, scores)
    ranked = (stage, odds) if len(odds) < len(scores.values) else (scores, _columns(scores))
    values = {
        "log_density": total([column("best"), call("LN", total(odds))]),
        "uncertainty": minus(number(1), over(dialect.greatest(odds), total(odds))),
    }
    values |= _memberships(rule.groups, [over(own, total(odds)) for own in odds])
    others = {name: partial(stage.scalar, value) for name, value in values.items()}
    groups = rule.classes.plain_labels if rule.classes else lambda: rule.groups
    return groups, partial(_winner, *ranked), others


@_outputs.register
def _of_clusters(rule: ProjectedRule, dialect: SqlDialect) -> Any:
    labels, shares = projected_stages(rule, dialect)
    groups = [*range(rule.model.n_groups), -1]

    def labelled(given: Sequence[Any]) -> Sql:
        branches = zip(
            map(exp.convert, groups), (_constant(x, dialect) for x in given), strict=True
        )
        return labels.scalar(
            column("label") if given == groups else case(branches, of=column("label"))
        )

    *each, label = _columns(shares)
    own = case(zip(map(exp.convert, groups), each, strict=False), of=label)
    values = {"uncertainty": minus(number(1), own)} | _memberships(groups, each)
    return (
        lambda: groups,
        labelled,
        {x: partial(shares.scalar, value) for x, value in values.items()},
    )


@_outputs.register
def _of_clauses(rule: DecisionList, dialect: SqlDialect) -> Any:
    groups = [*range(rule.n_groups), -1]

    def labelled(given: Sequence[Any]) -> Sql:
        return decided(rule, [_constant(given[x.group], dialect) for x in rule.clauses], dialect)

    return lambda: groups, labelled, {}


def _memberships(groups: Sequence[int], values: list[Sql]) -> dict[str, Sql]:
    return {f"p_{'noise' if x < 0 else x}": own for x, own in zip(groups, values, strict=False)}


def _odds(rule: BayesRule, scores: SqlStage) -> tuple[SqlStage, list[Sql]]:
    """Each group's weighted density over that of the `best` component."""
    owners = rule.classes.owners if rule.classes else range(len(rule.groups))
    members: dict[str, list[Sql]] = {}
    for owner, score in zip(owners, _columns(scores), strict=True):
        members.setdefault(f"e{owner}", []).append(exponential(minus(score, column("best"))))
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
