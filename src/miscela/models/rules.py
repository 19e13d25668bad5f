"""A few rules on a table's own columns, which stand in for another model."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers, Mask
from miscela.data.blocks import to_host
from miscela.data.columns import Columns
from miscela.data.matrices import matched
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.export.rules import Clause, Condition, DecisionList
from miscela.fields import Fields
from miscela.kernels.mixing import Assignment
from miscela.layout import TextTable
from miscela.models.model import FittedModel, frozen
from miscela.models.predictors import Observations
from miscela.words import NOISE, counted, group_label, percent, short

_ON_GAPS = "Unless a rule speaks of it, a gap goes the way of most rows. So does a new category."


class Rules(FittedModel):
    """Rules of which each row meets exactly one. Print the model to read them.

    A table needs only the columns that they name. A category that was never seen counts as missing.
    """

    _kind, _is_scored, _has_memberships, _places_empty_rows = "rules", False, False, True
    _version = 4

    def __init__(
        self, clauses: Sequence[Clause], columns: Columns, n_groups: int, fidelity: float
    ) -> None:
        self._clauses, self._schema = tuple(clauses), columns
        self._n_groups, self._fidelity = n_groups, fidelity

    @property
    def n_rules(self) -> int:
        return len(self._clauses)

    @property
    def fidelity(self) -> float:
        """The share of held-out rows to which such rules give their own group."""
        return self._fidelity

    @property
    def weights(self) -> Array:
        """(k,) the share of the rows that the rules give to each group."""
        groups, shares = zip(*((x.group + 1, x.share) for x in self._clauses), strict=True)
        return frozen(np.bincount(groups, shares, self._n_groups + 1)[1:])

    def predict(self, X: Any) -> Array:
        """(n,) the group of the rule that each row meets."""
        rows = matched(X, self._schema) or self._rows(X)
        return rows.map(lambda block: apply(self._clauses, to_host(block.rows)))

    def _evaluate(self, rows: Rows, with_memberships: bool) -> Assignment:
        n = len(groups := self.predict(rows))
        return Assignment(groups, np.zeros(n), np.ones(n), np.empty((n, 0)))

    def _outputs(self, assignment: Assignment, rows: Observations) -> dict[str, Array]:
        return {}

    def _rule(self) -> DecisionList:
        return DecisionList(self._schema, self._clauses, self._n_groups)

    def _pictured(self) -> NoReturn:
        raise InputError("Rules have no picture. Plot the analysis that they came from.")

    def _title(self) -> str:
        return (
            f"{counted(self.n_rules, 'rule')} for {counted(self._n_groups, 'group')}. "
            f"They give {percent(self._fidelity, 1)} of held-out rows their own group."
        )

    def _overview(self) -> TextTable:
        rows = [
            [
                group_label(group, self._group_names),
                percent(share),
                percent(purity),
                " and ".join(_worded(x, self._schema) for x in conditions) or "always",
            ]
            for conditions, group, share, purity in self._clauses
        ]
        return TextTable(["Group", "Rows", "Right", "If"], rows, _ON_GAPS, (0, 3))

    def _encode(self) -> dict[str, Any]:
        rules = [
            {"group": group, "share": share, "purity": purity}
            | ({"conditions": [*map(_encoded, conditions)]} if conditions else {})
            for conditions, group, share, purity in self._clauses
        ]
        return {"n_groups": self._n_groups, "fidelity": self._fidelity, "rules": rules}

    @classmethod
    def _decode(cls, fields: Fields, columns: Columns) -> Self:
        n_groups, clauses = fields.whole("n_groups", range(1, 2**20)), []
        for rule in fields.records("rules"):
            records = rule.records("conditions") if "conditions" in rule else ()
            conditions = tuple(_decoded(record, columns) for record in records)
            group = rule.whole("group", range(NOISE, n_groups))
            share, purity = (float(rule.positive(x, or_zero=True)) for x in ("share", "purity"))
            clauses.append(Clause(conditions, group, share, purity))
        return cls(clauses, columns, n_groups, float(fields.positive("fidelity", or_zero=True)))


def apply(clauses: Sequence[Clause], rows: Floats) -> Integers:
    groups = np.full(len(rows), NOISE)
    for clause in reversed(clauses):
        groups[meets(clause.conditions, rows)] = clause.group
    return groups


def meets(conditions: Sequence[Condition], rows: Floats) -> Mask:
    is_met = np.ones(len(rows), bool)
    for position, low, high, codes, takes_gaps, _ in conditions:
        values = rows[:, position].astype(float)
        is_inside = (values > low) & (values <= high) if codes is None else np.isin(values, codes)
        is_met &= is_inside | (takes_gaps & np.isnan(values))
    return is_met


def _worded(condition: Condition, columns: Columns) -> str:
    position, low, high, codes, takes_gaps, had_gaps = condition
    name, mark = short(columns.names[position], 60), " (or missing)" * (takes_gaps and had_gaps)
    if codes == ():
        return f"{name} is missing"
    if codes is None:
        above, most = f"{low:.12g}", f"{high:.12g}"
        if math.isinf(high):
            return f"{name} is given" if math.isinf(low) else f"{name} > {above}{mark}"
        return f"{name} <= {most}{mark}" if math.isinf(low) else f"{above} < {name} <= {most}{mark}"
    names = columns.categories[position] or ()
    others = [short(each) for code, each in enumerate(names) if code not in codes]
    if 0 < len(others) < len(codes):
        return f"{name} is not {' or '.join(others)}{mark}"
    return f"{name} is {' or '.join(short(names[code]) for code in codes)}{mark}"


def _encoded(condition: Condition) -> dict[str, Any]:
    position, low, high, codes, takes_gaps, had_gaps = condition
    ends = {name: x for name, x in (("above", low), ("at_most", high)) if math.isfinite(x)}
    # A file holds no empty list.
    own = ends if codes is None else {"codes": [*codes] or None}
    return {"column": position, **own, "takes_gaps": int(takes_gaps), "had_gaps": int(had_gaps)}


def _decoded(record: Fields, columns: Columns) -> Condition:
    position, codes = record.whole("column", range(len(columns))), None
    if "codes" in record:
        codes = () if record.is_null("codes") else tuple(record.distinct("codes", int))
        if not {*codes} <= {*range(len(columns.categories[position] or ()))}:
            raise record.complaint("codes", "must hold the positions of categories")
    low = float(record.numbers("above")) if "above" in record else -math.inf
    high = float(record.numbers("at_most")) if "at_most" in record else math.inf
    takes_gaps, had_gaps = (bool(record.whole(x, range(2))) for x in ("takes_gaps", "had_gaps"))
    return Condition(position, low, high, codes, takes_gaps, had_gaps)
