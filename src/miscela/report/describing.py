"""Which columns describe the groups to a reader."""

import re
from collections.abc import Sequence

import numpy as np

from miscela import censoring
from miscela.arrays import Floats
from miscela.models.model import Grouping
from miscela.report.findings import Findings
from miscela.report.traits import Trait, most_telling, traits_of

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
    return sorted({trait.position for trait in most_telling(traits, most)})


def describing(findings: Findings, traits: Sequence[Trait]) -> list[Trait]:
    """Those that mean something. A column that repeats an earlier one is only named beside it."""
    traits = meaningful(traits, findings.model, bool(findings.texts))
    positions = sorted({trait.position for trait in most_telling(traits, _MOST_COMPARED)})
    rows, names = (
        censoring.at_limits(findings.sample.rows[:2000, positions]),
        findings.model.columns,
    )
    categories, repeats = findings.model._schema.categories, dict[int, list[str]]()
    firsts: dict[int, Floats] = {}
    for at, values in zip(positions, rows.T, strict=True):
        is_coded = categories[at] is not None
        alike = (
            x for x, own in firsts.items() if _repeats(own, values, is_coded or bool(categories[x]))
        )
        if (first := next(alike, None)) is None:
            firsts[at] = values
        else:
            repeats.setdefault(first, []).append(names[at])
    dropped = {*positions} - {*firsts}
    return [
        trait._replace(repeats=tuple(repeats.get(trait.position, ())))
        for trait in traits
        if trait.position not in dropped
    ]


def _repeats(first: Floats, second: Floats, is_coded: bool) -> bool:
    """Whether one column tells the other: in order for numbers, and one to one for categories."""
    if (is_seen := ~np.isnan(first + second)).sum() < max(_FEWEST_COMPARED, len(first) / 2):
        return False
    first, second = first[is_seen], second[is_seen]
    if not (np.ptp(first) and np.ptp(second)):
        return False
    if is_coded:
        return len({len(np.unique(x)) for x in (first, second, first + 1j * second)}) == 1
    # Most pairs are told apart before they are ranked.
    if abs(np.corrcoef(first / abs(first).max(), second / abs(second).max())[0, 1]) < 0.3:
        return False
    ranks = [np.sort(each).searchsorted(each) for each in (first, second)]
    return bool(abs(np.corrcoef(ranks[0], ranks[1]).item(1)) >= _ALIKE)
