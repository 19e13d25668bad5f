"""The columns that a query can add, under the names that `miscela predict` gives them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from sqlglot import exp

from miscela.errors import InputError
from miscela.export.formulas import apply
from miscela.export.rules import BayesRule, DecisionList, NearestCentre, ProjectedRule, Rule
from miscela.export.sql.clauses import decided
from miscela.export.sql.dialects import SqlDialect
from miscela.export.sql.formulas import greatest, odds_of, picked, total, winner
from miscela.export.sql.projected import leaf_and_memberships
from miscela.export.sql.scores import bayes_scores, centre_scores
from miscela.export.sql.syntax import Sql, cast, number
from miscela.words import NOISE, listed


class _Verdict(NamedTuple):
    groups: Sequence[int]
    """That of each way in which a row can be decided: a centre, a leaf or a clause."""
    choose: Callable[[list[Sql]], Any]
    """Gives a row's entry of a list that has one for each of those ways."""
    figures: dict[str, Any]


def outputs_of(
    rule: Rule, wanted: Iterable[str], names: Sequence[object], dialect: SqlDialect
) -> Iterator[Any]:
    """A formula or a node of SQL for each that is wanted."""
    groups, choose, figures = _verdict(rule, dialect)
    known = ["group", *["group_name"] * bool(names), *figures]
    named = {group: str(name) for group, name in enumerate(names) if name is not None}
    for name in wanted:
        if name not in known:
            raise InputError(f"The model has no output {name!r}. It has {listed(known, 12)}.")
        if name in figures:
            yield figures[name]
            continue
        labels: Iterable[Any] = groups
        if name == "group_name":
            labels = map(named.get, groups)
        elif isinstance(rule, BayesRule) and rule.classes:
            labels = rule.classes.plain_labels()
        yield choose([_constant(label, dialect) for label in labels])


def _verdict(rule: Rule, dialect: SqlDialect) -> _Verdict:
    match rule:
        case NearestCentre():
            scores = centre_scores(rule, dialect)
            distance = apply("Sqrt", abs(greatest(scores)))
            return _Verdict(range(len(scores)), partial(winner, scores), {"distance": distance})
        case BayesRule():
            return _of_mixture(rule, dialect)
        case ProjectedRule():
            leaf, shares = leaf_and_memberships(rule, dialect)
            groups = [*rule.model.groups.tolist(), NOISE]
            figures = {"uncertainty": 1 - picked(leaf, (shares[group] for group in groups))}
            figures |= _memberships([*range(rule.model.n_groups), NOISE], shares)
            return _Verdict(groups, partial(picked, leaf), figures)
        case DecisionList():
            return _Verdict([x.group for x in rule.clauses], partial(decided, rule, dialect), {})


def _of_mixture(rule: BayesRule, dialect: SqlDialect) -> _Verdict:
    scores, groups = bayes_scores(rule, dialect), rule.groups
    best = greatest(scores)
    odds = odds_of(scores, best, rule.classes.owners if rule.classes else groups, len(groups))
    mass = total(odds)
    figures = {"log_density": best + apply("Log", mass), "uncertainty": 1 - greatest(odds) / mass}
    figures |= _memberships(groups, [each / mass for each in odds])
    return _Verdict(groups, partial(winner, odds if len(odds) < len(scores) else scores), figures)


def _memberships(groups: Sequence[int], values: list[Any]) -> dict[str, Any]:
    return {f"p_{'noise' if x < 0 else x}": own for x, own in zip(groups, values, strict=False)}


def _constant(label: Any, dialect: SqlDialect) -> Sql:
    if isinstance(label, str):
        return dialect.text(label)
    return cast(number(label), "double") if isinstance(label, float) else exp.convert(label)
