"""The findings as tables of text, for the terminal and the page alike."""

from itertools import groupby

import numpy as np

from miscela.arrays import Floats
from miscela.covariance.forms import describe_structure
from miscela.diagnostics import Status
from miscela.families.family import Family
from miscela.layout import TextTable
from miscela.report.describing import described_columns, describing
from miscela.report.findings import (
    CRITERIA,
    Choice,
    Comparison,
    Estimate,
    Findings,
    Flagged,
    Holdout,
    Intervals,
    count_of,
    shape_of,
)
from miscela.report.traits import (
    Trait,
    largest,
    most_telling,
    traits_of,
    traits_within,
)
from miscela.words import (
    NOISE,
    exact,
    group_title,
    listed,
    percent,
    rounding_for,
    short,
    total,
)

_MOST_TRAITS, _MOST_GROUPS, _MOST_LEVELS, _MOST_VALUES, _MOST_ESTIMATES = 30, 50, 12, 8, 200
_FEW_GROUPS, _LONGEST_WORDING = 5, 120
_ABOUT_LINE = "Measurements show the mean (standard deviation about the regression)."
STATUS_NOTES = {
    Status.COLLAPSED: "A collapsed fit has a group that shrank onto a few values.",
    Status.SPURIOUS: "A spurious fit has a group too small or narrow to believe.",
    Status.SCREENED_OUT: "A fit that was screened out was not brought to its optimum.",
}


def groups(findings: Findings, most_traits: int = _MOST_TRAITS, in_full: bool = False) -> TextTable:
    """`in_full` gives each column's wording in place of its name, and a questionnaire whole."""
    model = findings.model
    if in_full and model._tables and len(traits_of(model)) <= _MOST_ESTIMATES:
        most_traits = _MOST_ESTIMATES
    every_trait, k = traits_within(model, most_traits), findings.n_groups
    every_trait = every_trait if in_full else describing(findings, every_trait)
    traits = most_telling(every_trait, most_traits)
    shares = [*model.weights, *filter(None, [model._noise_share])]
    weight = findings.effects.unit_weight if findings.effects else findings.total_weight
    count, decimals = "Subjects" if findings.subject else "Effective count", 1
    if not (model._density or findings.effects):
        count, decimals = ("Weight", 3) if weight < k else ("Rows", 0)

    def named(trait: Trait) -> str:
        wording = findings.source.wordings.get(trait.column)
        if not (in_full and (wording or trait.category)):
            also = listed((short(name, 20) for name in trait.repeats), 3)
            return trait.label() + f" (like {also})" * bool(also)
        return trait._replace(column=wording or trait.column).label(_LONGEST_WORDING)

    lines = [
        ("Share", [percent(share, 1) for share in shares]),
        (count, [f"{share * weight:,.{decimals}f}" for share in shares]),
        *((named(trait), _described(trait, findings)) for trait in traits),
    ]
    if (
        findings.levels
        and k > 1
        and not np.isnan(stability := findings.levels.level.stability).any()
    ):
        lines.insert(2, ("Stability", [f"{each:.2f}" for each in stability]))
    if density := model._density:
        if (dofs := density.attribute("dofs")) is not None:
            lines.append(("Degrees of freedom", [f"{dof:.3g}" for dof in dofs]))
        if (tight := density.attribute("concentrations")) is not None:
            lines.insert(2, ("Concentration", [f"{float(f'{x:.3g}'):,g}" for x in tight]))
    notes = list(dict.fromkeys(trait.legend for trait in traits if not trait.is_flag))
    if model._predictors.given:
        notes = [_ABOUT_LINE if note == Family.legend else note for note in notes]
    if len(traits) < len(every_trait):
        how = "differ most between groups" if k > 1 else "are shown"
        notes.append(f"These {len(traits)} of {len(every_trait):,} {how}.")
    grid = _by_group(findings, lines, notes)
    if k <= max(_FEW_GROUPS, len(lines)):
        return grid
    header, *rows = zip(grid.header, *grid.rows, strict=True)
    return TextTable(header, rows, grid.note)


def _by_group(
    findings: Findings, lines: list[tuple[str, list[str]]], notes: list[str], corner: str = ""
) -> TextTable:
    """A column for each of the largest groups, and one for the noise if a line has a cell more."""
    k, width = findings.n_groups, max(len(cells) for _, cells in lines)
    shown = [*largest(findings.model.weights, _MOST_GROUPS), *range(k, width)]
    header = [corner, *(group_title(x if x < k else NOISE, findings.group_names) for x in shown)]
    rows = [[label, *(cells[x] if x < len(cells) else "" for x in shown)] for label, cells in lines]
    if k > _MOST_GROUPS:
        notes = [*notes, f"These are the {_MOST_GROUPS} largest of {k:,} groups."]
    return TextTable(header, rows, " ".join(notes))


def _described(trait: Trait, findings: Findings) -> list[str]:
    cells = trait.shown()
    if trait.family.has_free_spread and not trait.is_flag:
        cells = [*map("{} ({})".format, cells, map(rounding_for(trait.spreads), trait.spreads))]
    unseen = np.broadcast_to(findings.unseen, findings.model.means.shape)[:, trait.position]
    return ["no values" if is_unseen else x for x, is_unseen in zip(cells, unseen, strict=True)]


def keywords(findings: Findings) -> TextTable:
    texts, shown = findings.texts, largest(findings.model.weights, _MOST_GROUPS)
    rows = [[findings.label(x), ", ".join(texts.keywords[x][:6])] for x in shown if texts]
    return TextTable(["Group", "Keywords"], rows, words=(0, 1))


def candidates(choice: Choice) -> TextTable:
    """The best candidate with each number of groups."""
    chosen, criterion = choice.chosen, choice.criterion
    best = [next(own) for _, own in groupby(sorted(choice.ranked, key=count_of), count_of)]
    marked = best.index(chosen)
    if criterion == "gap":
        rows = [
            [str(count_of(c)), total(c["inertia"]), f"{c['gap']:z.2f} ({c['gap_error']:.2f})"]
            for c in best
        ]
        note = "The fewest groups whose gap is within two standard errors of the largest win."
        return TextTable(["Groups", "Squared distances", "Gap (error)"], rows, note, (), marked)
    rows, decimals = [], 3 if criterion == "heldout" else 1
    for each in best:
        scores = [f"{each[criterion]:,.{decimals}f}", f"{choice.margin(each):z,.{decimals}f}"]
        status = choice.status(each)
        rows.append(
            [
                str(count_of(each)),
                shape_of(each) or "",
                *(scores if choice.is_scored(each) else ["", ""]),
                "chosen" if each is chosen else "" if status is Status.CONVERGED else status.value,
            ]
        )
    header = ["Groups", "Shape", CRITERIA[criterion], "Behind by", ""]
    names = dict.fromkeys(name.partition(" + ")[0] for name in map(shape_of, best) if name)
    shapes = (f"{describe_structure(name)}." for name in names)
    statuses = {row[-1] for row in rows}
    notes = [note for status, note in STATUS_NOTES.items() if status in statuses]
    note = " ".join(["The best candidate with each number of groups.", *notes, *shapes])
    return TextTable(header, rows, note, (1, 4), marked)


def uncertain_rows(findings: Findings, flagged: Flagged) -> TextTable:
    cells = [
        [percent(row.membership), "" if row.second is None else findings.label(row.second)]
        for row in flagged.rows
    ]
    return _rows(findings, flagged, ["Probability", "Or group"], cells, "uncertain")


def unusual_rows(findings: Findings, most: int | None = None) -> TextTable:
    if not findings.unusual:
        return TextTable([], [])
    flagged = findings.unusual._replace(rows=findings.unusual.rows[:most])
    cells = [[_rarity(row.typicality or 0.0)] for row in flagged.rows]
    return _rows(findings, flagged, ["How rare"], cells, "unusual")


def _rarity(chance: float) -> str:
    return "<1 in a million" if chance < 1e-6 else f"1 in {float(f'{1 / chance:.2g}'):,.0f}"


def _rows(
    findings: Findings, flagged: Flagged, header: list[str], cells: list[list[str]], how: str
) -> TextTable:
    columns, spreads = findings.model.columns, findings.model._spreads.max(0)
    texts = [findings.texts.column] if findings.texts else []
    has_values = described_columns(findings.model, 1, bool(texts))
    shown = largest(_strangeness(findings, flagged), _MOST_VALUES if has_values else 0)
    rows = [
        [
            row.place,
            findings.label(row.group),
            *own,
            *(exact(row.values[at], spreads[at]) for at in shown),
            *(short(row.text or "", 50) for _ in texts),
        ]
        for row, own in zip(flagged.rows, cells, strict=True)
    ]
    notes = []
    if len(rows) < flagged.n_rows:
        notes.append(f"The {len(rows)} most {how} of {flagged.n_rows:,} rows.")
    if has_values and len(columns) > _MOST_VALUES:
        notes.append(f"They stray most in these {_MOST_VALUES} of {len(columns):,} columns.")
    header = ["Where", "Group", *header, *(short(columns[at]) for at in shown), *map(short, texts)]
    return TextTable(header, rows, " ".join(notes))


def _strangeness(findings: Findings, flagged: Flagged) -> Floats:
    """For each column, the farthest that one of the rows is from its group."""
    distances = np.zeros(len(findings.model._schema))
    for trait in traits_of(findings.model):
        for row in flagged.rows:
            value = row.values[trait.position]
            if trait.category is not None and value is not None:
                value = float(value == trait.category)
            if isinstance(value, int | float) and row.group != NOISE:
                distance = abs(value - trait.values[row.group]) / (trait.spreads[row.group] or 1)
                distances[trait.position] = max(distances[trait.position], distance)
    return distances


def comparison(findings: Findings, compared: Comparison) -> TextTable:
    """A row for each of the commonest levels, and a column for each group."""
    counts = compared.counts.T
    commonest = largest(counts.sum(1), _MOST_LEVELS)
    lines = [(short(compared.levels[at]), counts[at]) for at in commonest]
    if len(rest := np.delete(counts, commonest, axis=0)):
        lines.append((f"{len(rest)} more", rest.sum(0)))
    cells = [(level, [f"{count:,.0f}" for count in own]) for level, own in lines]
    return _by_group(findings, cells, [], short(compared.column))


def holdout(check: Holdout) -> TextTable:
    rows = []
    for column in sorted(check.columns, key=lambda column: not column.differs)[:_MOST_TRAITS]:
        show = rounding_for([column.real_spread, column.simulated_spread])
        real = f"{show(column.real_mean)} ({show(column.real_spread)})"
        simulated = f"{show(column.simulated_mean)} ({show(column.simulated_spread)})"
        rows.append([short(column.column), real, simulated, "differ" if column.differs else ""])
    note = Family.legend + _cut_short(len(rows), len(check.columns))
    return TextTable(["", "Held out", "Simulated", ""], rows, note, (0, 3))


def intervals(findings: Findings, bootstrap: Intervals) -> TextTable:
    """Laid out as the table of groups is."""
    traits = {(trait.column, trait.category) for trait in traits_of(findings.model)}
    cells: dict[tuple[str, str | None, str | None], list[str]] = {}
    for each in sorted(bootstrap.estimates, key=lambda each: each.group):
        if each.category is None or (each.column, each.category) in traits:
            cells.setdefault((each.quantity, each.column, each.category), []).append(_cell(each))
    lines = [(_quantity(*key), own) for key, own in cells.items()][:_MOST_ESTIMATES]
    note = f"Each estimate has its (standard error) and [{percent(bootstrap.level)} interval]."
    grid = _by_group(findings, lines, [note + _cut_short(len(lines), len(cells))])
    return grid._replace(title="Standard errors and intervals")


def _quantity(quantity: str, column: str | None, category: str | None) -> str:
    if column is None:
        return quantity
    return (
        f"{quantity} of {short(column)}"
        if category is None
        else f"{short(column)} = {short(category)}"
    )


def _cell(estimate: Estimate) -> str:
    _, quantity, _, value, error, low, high, _ = estimate
    show = "{:.1%}".format if quantity in ("share", "probability") else rounding_for([error])
    return f"{show(value)} ({show(error)}) [{show(low)}, {show(high)}]"


def _cut_short(n_shown: int, n_all: int) -> str:
    return f" {n_shown} of {n_all:,} are shown." if n_shown < n_all else ""
