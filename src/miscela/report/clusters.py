"""The findings of `cluster` in words, tables and plain data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from miscela.layout import TextTable, headed, joined, paragraph, table
from miscela.report import estimates, grids, movement, sentences, text
from miscela.report.describing import described_columns, describing
from miscela.report.findings import Findings, Hint, Levels
from miscela.report.record import record_with
from miscela.report.traits import Trait, largest, traits_of
from miscela.words import (
    counted,
    exact,
    group_title,
    listed,
    percent,
    rounding_for,
    short,
)

_STABLE = 0.75  # Hennig (2007)
_MOST_TRAITS, _MOST_MARKS, _MOST_GROUPS, _MOST_VALUES = 12, 3, 20, 6
_MOST_KEYWORDS, _LONGEST_TEXT, _MOST_HINTS = 5, 160, 20
_MOST_MISSING = 0.9  # of the rows: a column that so few have describes no group
_NOTABLE = 0.5  # overall standard deviations between a group and the rest: Cohen's medium effect


def summary(findings: Findings, width: int, with_warnings: bool) -> str:
    blocks = (
        paragraph(answer(findings), width),
        "\n".join(_described(findings, width)),
        table(groups(findings, _MOST_TRAITS), width),
        *text.exhibited([*estimates.exhibits(findings), *movement.exhibits(findings)], width),
        text.warned(sentences.warnings(findings), width) if with_warnings else "",
        headed(
            width,
            ("Data", sentences.reading(findings)),
            ("Method", method(findings)),
            ("Hints", hints(findings)),
            ("Trust", [" ".join(trust(findings))]),
            ("Instead", alternatives(findings)),
            ("Compared", text.comparisons(findings)),
            ("Rows", sentences.unusual(findings)),
        ),
        table(grids.unusual_rows(findings, text.MOST_ROWS), width),
        table(exemplars(findings, 1), width),
    )
    return joined(blocks)


def _described(findings: Findings, width: int) -> Iterator[str]:
    for group, title, marks in distinctions(findings):
        # A name does not fit in the margin.
        margin, name, rest = title.partition(" (")
        yield paragraph(f"{rest[:-1]}, {marks}" if name else marks, width, f"{margin} ")
        for typical in typical_texts(findings, group)[:1]:
            yield paragraph(f'"{typical}"', width, " ")


def answer(findings: Findings) -> str:
    if findings.n_groups > 1:
        return sentences.answer(findings)
    rows, levels = counted(findings.n_fitted, "row"), _levels(findings)
    if levels.at is None:
        return f"The {rows} are in one group."
    if levels.evidence:
        return f"The {rows} were kept as one group, though there are signs of more."
    return f"The {rows} show no evidence of groups."


def distinctions(
    findings: Findings, most: int = _MOST_GROUPS
) -> Iterator[tuple[int | None, str, str]]:
    """Each group, its title, and the few things in which it differs most from the other rows."""
    if len(shares := findings.model.weights) == 1:
        return
    traits = describing(findings, traits_of(findings.model, both_of_two=True))
    missing, too_many = findings.source.n_missing, _MOST_MISSING * findings.source.n_rows
    traits = [trait for trait in traits if missing.get(trait.column, 0) < too_many] or traits
    contrasts = np.reshape([trait.contrasts for trait in traits], (-1, len(shares))).T
    for group in (shown := largest(shares, most).tolist()):
        # What a group has says more than what it lacks, and one category speaks for its column.
        own = contrasts[group] / max(1 - shares[group], 1e-9)
        is_lack = (own < 0) & np.array([trait.category is not None for trait in traits], bool)
        marks: dict[int, str] = {}
        for at in np.argsort(-abs(own) * np.where(is_lack, 0.7, 1), kind="stable"):
            if abs(own[at]) < _NOTABLE or len(marks) == _MOST_MARKS:
                break
            marks.setdefault(traits[at].position, _mark(traits[at], group))
        words = findings.texts.keywords[group][:_MOST_KEYWORDS] if findings.texts else []
        said = "; ".join(filter(None, [", ".join(words), *marks.values()]))
        said = said or (
            "near the average in every column alone" if traits else _rows(findings, group)
        )
        title = group_title(group, findings.group_names)
        yield group, title, f"{percent(shares[group])}: {said if shares[group] else 'no rows'}."
    if len(rest := np.delete(shares, shown)):
        yield None, "Others", f"{percent(rest.sum())}: {counted(len(rest), 'smaller group')}."


def _rows(findings: Findings, group: int) -> str:
    """Where no column or text can say what it is like."""
    places = [row.place for row in findings.typical(group)]
    return f"such as {listed(places)}" if places else "nothing to show"


def _mark(trait: Trait, group: int) -> str:
    values, shares = np.delete([trait.values, trait.shares], group, axis=1)
    own, rest = trait.values[group], np.average(values, weights=shares + 1e-300)
    if trait.category is not None or trait.is_flag:
        return f"{trait.label()} in {percent(round(own, 4))} (others {percent(round(rest, 4))})"
    show = rounding_for([trait.spreads.max()])
    return f"{'high' if own > rest else 'low'} {trait.label()} ({show(own)}, others {show(rest)})"


def typical_texts(findings: Findings, group: int | None) -> list[str]:
    texts = ((row.text or "").split() for row in findings.typical(group))
    return [short(" ".join(words), _LONGEST_TEXT) for words in texts if words]


def groups(findings: Findings, most_traits: int = 30) -> TextTable:
    """Empty if no column describes them."""
    return grids.groups(findings, most_traits) if _shown_columns(findings) else TextTable([], [])


def method(findings: Findings) -> Iterator[str]:
    yield from sentences.model(findings)
    level = _levels(findings).level
    if (size := level.n_searched) < findings.n_fitted:
        how = "refitted to" if findings.movement else "found on"
        yield f"The groups were {how} a sample of {size:,} rows, then all were assigned."
    if level.model.divisions:
        yield "Where a group was split, its rows were then compared among themselves."


def hints(findings: Findings) -> Iterator[str]:
    levels = _levels(findings)
    if unhonoured := levels.unhonoured:
        yield (
            f"Of {counted(levels.n_hints, 'hint')}, {len(unhonoured):,} could not be honoured: "
            f"{listed(map(_hint, unhonoured), _MOST_HINTS)}. Rows go by their position, from 0. "
            "To insist, give more such hints, or use split and merge."
        )
    elif levels.n_hints:
        yield f"The groups honour {counted(levels.n_hints, 'hint')}, and go against none."


def _hint(hint: Hint) -> str:
    first, *others = hint.rows
    return f"rows {first} and {others[0]} {hint.kind}" if others else f"the label of row {first}"


def trust(findings: Findings) -> Iterator[str]:
    levels = _levels(findings)
    if np.isnan(confidence := levels.level.confidence):
        yield "These groups were carried over or edited, so they have no confidence of their own."
    else:
        yield (
            f"The confidence is {confidence:.2f}: the agreement with the true groups that is to be "
            "expected, where 1 is exact and 0 is chance."
        )
    if levels.evidence:
        yield f"There are signs of groups: {levels.evidence}."
    elif levels.offered:
        yield "The rows lie much as those of one population do."
    if len(stability := levels.level.stability) == 1:
        return
    if shaky := np.flatnonzero(stability < _STABLE).tolist():
        which = f"group{'s' * (len(shaky) > 1)} {listed(map(findings.label, shaky), _MOST_TRAITS)}"
        which = which if len(shaky) <= _MOST_TRAITS else f"{len(shaky):,} of the groups"
        yield f"Other likely groupings draw {which} differently (stability below {_STABLE})."
    elif levels.at is not None:
        yield "The other likely groupings have much the same groups."
    yield from sentences.uncertain(findings)


def alternatives(findings: Findings) -> Iterator[str]:
    levels = _levels(findings)
    if not levels.is_chosen and levels.at is not None:
        yield "The number of groups was given."
    if others := levels.alternatives:
        lead = "If it must be divided, try" if findings.n_groups == 1 else "Also worth a look"
        said = (
            counted(x.model.n_groups, "group")
            + ("" if np.isnan(x.confidence) else f" (confidence {x.confidence:.2f})")
            for x in others
        )
        yield f"{lead}: {listed(said)}. In Python, alternative(0) gives the first."


def exemplars(findings: Findings, most: int = 3) -> TextTable:
    model, shown = findings.model, _shown_columns(findings)
    rows = [
        [findings.label(group), row.place, *(exact(row.values[x]) for x in shown)]
        for group in largest(model.weights, _MOST_GROUPS)
        for row in findings.typical(group)[:most]
        if shown and findings.n_groups > 1
    ]
    header = ["Group", "Typical row", *(short(model.columns[at]) for at in shown)]
    return TextTable(header, rows, words=(0, 1))


def record(findings: Findings) -> dict[str, Any]:
    levels, k = _levels(findings), findings.n_groups
    own = {
        "n_groups": k,
        "confidence": levels.level.confidence,
        "stability": levels.level.stability,
        "alternatives": [
            {"n_groups": each.model.n_groups, "confidence": each.confidence}
            for each in levels.alternatives
        ],
        "exemplars": [[at for at, row in findings.exemplars if row.group == x] for x in range(k)],
        "evidence": levels.evidence,
        "unhonoured": levels.unhonoured,
    }
    return record_with(findings, own)


def _shown_columns(findings: Findings) -> list[int]:
    return described_columns(findings.model, _MOST_VALUES, bool(findings.texts))


def _levels(findings: Findings) -> Levels:
    assert findings.levels
    return findings.levels
