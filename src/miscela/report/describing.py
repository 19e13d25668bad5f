"""Which columns describe the groups to a reader."""

import re
from collections.abc import Sequence

import numpy as np

from miscela import censoring
from miscela.arrays import Floats
from miscela.models.model import Grouping
from miscela.report.findings import Findings
from miscela.report.traits import Trait, telling_positions, traits_of

_PLACE_IN_LIST = re.compile(r"(.+)\[\d+\]")
# Beside a text, more columns than this are taken for its embedding.
_MOST_BESIDE_TEXT = 60
_MOST_COMPARED, _FEWEST_COMPARED = 80, 20
_ALIKE = 0.97  # in rank correlation


def list_of(column: str) -> str | None:
    """The column of lists that this one was unpacked from, if any."""
    return (found := _PLACE_IN_LIST.fullmatch(column)) and found[1]


def meaningful(traits: Sequence[Trait], model: Grouping, has_text: bool) -> list[Trait]:
    """Without the places of an embedding, which mean nothing one by one."""
    names = model.columns
    if has_text and len(names) > _MOST_BESIDE_TEXT:
        return [trait for trait in traits if trait.category is not None or trait.is_flag]
    is_long = has_text or sum(map(bool, map(list_of, names))) > _MOST_BESIDE_TEXT
    return [trait for trait in traits if not (is_long and list_of(trait.column))]


def described_columns(model: Grouping, most: int, has_text: bool) -> list[int]:
    """The positions of those in which the groups differ most."""
    traits = meaningful(traits_of(model), model, has_text)
    if len(every := sorted({trait.position for trait in traits})) <= most:
        return every
    return telling_positions(traits, most)


def describing(findings: Findings, traits: Sequence[Trait]) -> list[Trait]:
    """Those that mean something. A column that repeats an earlier one is only named beside it."""
    traits = meaningful(traits, findings.model, bool(findings.texts))
    schema, rows = findings.model._schema, findings.sample.rows[:2000]
    ranks = {at: _ranks(rows[:, at]) for at in telling_positions(traits, _MOST_COMPARED)}
    alike: dict[int, list[str]] = {}
    for at, own in ranks.items():
        firsts = (
            x
            for x in alike
            if _repeats(ranks[x], own, bool(schema.categories[x] or schema.categories[at]))
        )
        alike.setdefault(next(firsts, at), []).append(schema.names[at])
    return [
        trait._replace(repeats=tuple(alike.get(trait.position, ())[1:]))
        for trait in traits
        if trait.position in alike or trait.position not in ranks
    ]


def _ranks(cells: Floats) -> Floats:
    values = censoring.at_limits(cells)
    return np.where(np.isnan(values), np.nan, np.sort(values).searchsorted(values))


def _repeats(first: Floats, second: Floats, is_coded: bool) -> bool:
    """Whether one column's ranks tell the other's: in order, or for categories one to one."""
    if (is_seen := ~np.isnan(first + second)).sum() < max(_FEWEST_COMPARED, len(first) / 2):
        return False
    first, second = first[is_seen], second[is_seen]
    if not (np.ptp(first) and np.ptp(second)):
        return False
    if is_coded:
        return len({len(np.unique(x)) for x in (first, second, first + 1j * second)}) == 1
    return bool(abs(np.corrcoef(first, second)[0, 1]) >= _ALIKE)
