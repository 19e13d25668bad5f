"""The findings of `cluster` in words, tables and plain data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from miscela.layout import TextTable, headed, joined, paragraph, table
from miscela.report import grids, sentences, text
from miscela.report.findings import Findings, Levels
from miscela.report.record import record_with
from miscela.report.traits import Trait, most_telling, traits_of
from miscela.words import counted, exact, group_title, listed, percent, rounding_for, short

_STABLE = 0.75  # Hennig (2007)
_MOST_TRAITS, _MOST_MARKS, _MOST_GROUPS, _MOST_VALUES = 12, 3, 20, 6
_MOST_MISSING = 0.9  # of the rows: a column that so few have describes no group
_NOTABLE = 0.5  # overall standard deviations between a group and the rest: Cohen's medium effect


def summary(findings: Findings, width: int, with_warnings: bool) -> str:
    blocks = (
        paragraph(answer(findings), width),
        "\n".join(paragraph(marks, width, title) for title, marks in distinctions(findings)),
        table(grids.groups(findings, _MOST_TRAITS), width),
        text.warned(sentences.warnings(findings), width) if with_warnings else "",
        headed(
            width,
            ("Data", sentences.reading(findings)),
            ("Method", method(findings)),
            ("Trust", [" ".join(trust(findings))]),
            ("Instead", alternatives(findings)),
            ("Compared", map(sentences.comparison, findings.comparisons[: text.MOST_COMPARISONS])),
        ),
        table(exemplars(findings, 1), width),
    )
    return joined(blocks)


def answer(findings: Findings) -> str:
    if findings.n_groups > 1:
        return sentences.answer(findings)
    rows = counted(findings.n_fitted, "row")
    if _levels(findings).evidence:
        return f"The {rows} were kept as one group, though there are signs of more."
    return f"The {rows} show no evidence of groups."


def distinctions(findings: Findings) -> Iterator[tuple[str, str]]:
    """For each group, the few things in which it differs most from all the other rows."""
    traits, shares = traits_of(findings.model, both_of_two=True), findings.model.weights
    if len(shares) == 1:
        return
    missing, most = findings.source.n_missing, _MOST_MISSING * findings.source.n_rows
    traits = [trait for trait in traits if missing.get(trait.column, 0) < most] or traits
    contrasts = np.transpose([trait.contrasts for trait in traits])
    for group, share in enumerate(shares[:_MOST_GROUPS]):
        # What a group has says more than what it lacks, and one category speaks for its column.
        own = contrasts[group] / max(1 - share, 1e-9)
        is_lack = (own < 0) & [trait.category is not None for trait in traits]
        marks: dict[int, str] = {}
        for at in np.argsort(-abs(own) * np.where(is_lack, 0.7, 1), kind="stable"):
            if abs(own[at]) < _NOTABLE or len(marks) == _MOST_MARKS:
                break
            marks.setdefault(traits[at].position, _mark(traits[at], group))
        said = "; ".join(marks.values()) or "near the average in every column alone"
        yield group_title(group), f"{percent(share)}: {said}."
    if len(rest := shares[_MOST_GROUPS:]):
        yield "Others", f"{percent(rest.sum())}: {counted(len(rest), 'smaller group')}."


def _mark(trait: Trait, group: int) -> str:
    others = np.delete(trait.shares, group) + 1e-300
    own, rest = trait.values[group], np.average(np.delete(trait.values, group), weights=others)
    if trait.category is not None:
        return f"{trait.label()} in {percent(round(own, 4))} (others {percent(round(rest, 4))})"
    show = rounding_for([trait.spreads.max()])
    return f"{'high' if own > rest else 'low'} {trait.label()} ({show(own)}, others {show(rest)})"


def method(findings: Findings) -> Iterator[str]:
    yield from sentences.model(findings)
    if (n_sampled := _levels(findings).n_sampled) < findings.n_fitted - findings.source.n_empty:
        yield f"The groups were found on a sample of {n_sampled:,} rows, then all were assigned."


def trust(findings: Findings) -> Iterator[str]:
    levels = _levels(findings)
    yield (
        f"The confidence is {levels.confidence:.2f}: the agreement with the true groups that is to "
        "be expected, where 1 is exact and 0 is chance."
    )
    if levels.evidence:
        yield f"There are signs of groups: {levels.evidence}."
    else:
        yield "The rows lie much as those of one population do."
    if len(stability := levels.stability) == 1:
        return
    if shaky := np.flatnonzero(stability < _STABLE).tolist():
        which = f"group{'s' * (len(shaky) > 1)} {listed(map(str, shaky))}"
        which = which if len(shaky) <= _MOST_TRAITS else f"{len(shaky):,} of the groups"
        yield f"Other likely groupings draw {which} differently (stability below {_STABLE})."
    else:
        yield "The other likely groupings have much the same groups."
    yield from sentences.uncertain(findings)


def alternatives(findings: Findings) -> Iterator[str]:
    levels = _levels(findings)
    if not levels.is_chosen:
        yield "The number of groups was given."
    if others := levels.alternatives:
        lead = "If it must be divided, try" if len(levels.stability) == 1 else "Also worth a look"
        said = (f"{counted(x.n_groups, 'group')} (confidence {x.confidence:.2f})" for x in others)
        how = "In Python, alternative(0) gives the first"
        yield f"{lead}: {listed(said)}. {how}."


def exemplars(findings: Findings, most: int = 3) -> TextTable:
    model, k = findings.model, findings.n_groups
    if k == 1:
        return TextTable([], [])
    shown = [*range(len(model.columns))]
    if len(shown) > _MOST_VALUES:
        shown = sorted({trait.position for trait in most_telling(traits_of(model), _MOST_VALUES)})
    rows = [
        [str(group), row.place, *(exact(row.values[at]) for at in shown)]
        for group in range(min(k, _MOST_GROUPS))
        for row in [row for _, row in findings.exemplars if row.group == group][:most]
    ]
    header = ["Group", "Typical row", *(short(model.columns[at]) for at in shown)]
    return TextTable(header, rows, words=(0, 1))


def record(findings: Findings) -> dict[str, Any]:
    levels, k = _levels(findings), findings.n_groups
    typical: list[list[int]] = [[] for _ in range(k)]
    for at, row in findings.exemplars:
        typical[row.group].append(at)
    own = {
        "n_groups": k,
        "confidence": levels.confidence,
        "stability": levels.stability,
        "alternatives": [
            {"n_groups": each.n_groups, "confidence": each.confidence}
            for each in levels.alternatives
        ],
        "exemplars": typical,
        "evidence": levels.evidence,
    }
    return record_with(findings, own)


def _levels(findings: Findings) -> Levels:
    assert findings.levels
    return findings.levels
