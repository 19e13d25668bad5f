"""The findings in words, for the terminal and the page alike."""

import math
from collections import Counter
from collections.abc import Iterator

from miscela.models.model import Score
from miscela.report.describing import list_of
from miscela.report.findings import (
    CRITERIA,
    CandidateRow,
    Comparison,
    Findings,
    Holdout,
    Intervals,
    Typo,
    count_of,
    shape_of,
)
from miscela.report.traits import cutoffs_within, traits_of
from miscela.words import (
    counted,
    exact,
    listed,
    percent,
    rounding_for,
    short,
    total,
    visible,
)

_MOST_TYPOS, _MOST_OVERLAPS, _MOST_SHARES, _MOST_NAMED = 5, 3, 5, 60
# For a difference in BIC, after Kass and Raftery (1995).
_EVIDENCE = {
    2: "too close to call",
    6: "a modest margin",
    10: "a strong margin",
    math.inf: "a very strong margin",
}
_MEANINGS = {
    "bic": "BIC rewards a close fit and charges for each parameter.",
    "aic": "AIC rewards a close fit and charges a little for each parameter.",
    "icl": "ICL rewards a close fit, and charges for each parameter and for overlap.",
    "heldout": "Each candidate is scored on rows that it was not fitted to.",
    "gap": "The gap is how much tighter the groups are than they would be in data with none.",
}
_AGREEMENT = {0.8: "closely match", 0.4: "largely follow"}
# Cohen's (1988) large and medium effects, in Cramér's V.
_STRENGTH = {0.5: "strongly", 0.3: "moderately", 0.1: "somewhat", 0.0: "slightly"}
_SIGNIFICANT = 0.01  # stricter than usual, since several columns are compared
_ERRORS_ALLOWED = 2


def _was_rival(candidate: CandidateRow) -> bool:
    """Whether it has several groups, and was fitted at all."""
    return count_of(candidate) > 1 and not math.isnan(candidate.get("log_likelihood", 0.0))


def answer(findings: Findings) -> str:
    """The result in one sentence."""
    kind = "fitted " * bool(findings.holdout) + "weighted " * (findings.source.weights is not None)
    model, rows = findings.model, counted(findings.n_fitted, f"{kind}row")
    if findings.effects and findings.subject:
        rows = f"{counted(findings.effects.n_units, 'subject')} ({rows})"
    k = findings.n_groups
    noise = f"; {percent(share)} are noise" if (share := model._noise_share) else ""
    is_open = findings.chose_count or findings.choice.is_open
    if k == 1 and is_open and not any(map(_was_rival, findings.choice.candidates)):
        return f"Only one group could be tried on the {rows}, so there may be more{noise}."
    if k == 1 and findings.chose_count:
        return f"The {rows} show no evidence of groups: a single group describes them best{noise}."
    if k == 1:
        return f"A fit of one group to {rows}, as asked, gives no evidence of groups{noise}."
    is_found = findings.chose_count or (findings.levels and findings.movement)
    verb = "fall into" if is_found else "were split into"
    n_overlapping = len({group for overlap in findings.overlaps for group in overlap[:2]})
    groups = counted(k, "overlapping group" if n_overlapping == k else "group")
    groups += f" ({n_overlapping} of them overlapping)" * (0 < n_overlapping < k)
    shares = list(map(percent, model.weights))
    if k > _MOST_SHARES:
        low, high = percent(model.weights.min()), percent(model.weights.max())
        sizes = f"holding {low if low == high else f'from {low} to {high}'} each"
    elif len(model._schema) == 1 and not (model._schema.has_categories or findings.effects):
        sizes = _along_one_column(findings, shares)
    else:
        sizes = f"holding {listed(shares)}"
    return f"The {rows} {verb} {groups}, {sizes}{noise}."


def _along_one_column(findings: Findings, shares: list[str]) -> str:
    (trait,) = traits_of(findings.model)
    places = map("{} ({})".format, trait.shown(), shares)
    sizes = f"with {trait.label()} around {listed(places)}"
    if not (cutoffs := cutoffs_within(findings.model, findings.sample.rows[:, 0])):
        return sizes
    noun = "a cut-off" if len(cutoffs) == 1 else "cut-offs"
    return f"{sizes}, and {noun} at {listed(map(trait.cutoff_format, cutoffs))}"


def warnings(findings: Findings) -> list[str]:
    """All that could make the answer wrong."""
    said = [*map(_typo, findings.typos[:_MOST_TYPOS])]
    if others := [f"{typo.place} ({exact(typo.value)})" for typo in findings.typos[_MOST_TYPOS:]]:
        said.append(f"More possible typos: {listed(others)}.")
    return [*map(visible, [*said, *findings.warnings, *_overlaps(findings)])]


def _typo(typo: Typo) -> str:
    return (
        f"Possible typo at {typo.place}: {short(typo.column)} is {exact(typo.value)}, while the "
        f"other values lie between {exact(typo.low)} and {exact(typo.high)}. "
    ) + (
        "The results were worked out without this row; --keep-typos puts it back."
        if typo.left_out
        else "Check it, since one such value can change the results."
    )


def _overlaps(findings: Findings) -> Iterator[str]:
    if not (overlaps := findings.overlaps):
        return
    worst, *pairs = (" and ".join(map(findings.label, x[:2])) for x in overlaps[:_MOST_OVERLAPS])
    more = len(overlaps) - _MOST_OVERLAPS
    others = [f"groups {pair}" for pair in pairs] + [counted(more, "more pair")] * (more > 0)
    yield (
        f"Groups {worst} overlap so much that about {percent(overlaps[0].confusion)} of their "
        "rows would be put in the wrong one. Their shares and means are not pinned down, and "
        "another sample could give quite different ones."
        + (f" The same goes for {'; '.join(others)}." if others else "")
    )


def model(findings: Findings) -> Iterator[str]:
    return findings.model._sentences(findings.choice.chosen)


def choice(findings: Findings) -> Iterator[str]:
    """Why this number of groups, and what came close."""
    _, candidates, criterion, runner_up, by_icl, _, is_open = findings.choice
    name, counts = CRITERIA[criterion], sorted(set(map(count_of, candidates)))
    if not findings.chose_count:
        how = "is that of the earlier model" if findings.movement else "was given"
        how = "is the only one that could be tried" if is_open else how
        yield f"The number of groups {how}{'' if findings.is_tested else ', so it was not tested'}."
        if len(candidates) > 1:
            yield f"Their shape was chosen by {name} among {len(candidates)} candidates."
        return
    is_range = len(counts) > 2 and counts[-1] - counts[0] == len(counts) - 1
    tried = f"{counts[0]} to {counts[-1]}" if is_range else listed(map(str, counts))
    yield f"Chosen by {name} among {len(candidates)} candidates with {tried} groups."
    if runner_up:
        behind = _behind(findings.choice.margin(runner_up), criterion)
        yield f"The runner-up has {_sized(runner_up)}{behind}."
    if by_icl:
        yield f"ICL, which favours groups that are well apart, would choose {_sized(by_icl)}."
    if (findings.overlaps or findings.blends) and not _seeks_latent_groups(findings):
        yield (
            "These groups do not stand apart, so they may only trace the shape of the data. "
            "`miscela cluster` looks for groups that a person would recognise."
        )


def _seeks_latent_groups(findings: Findings) -> bool:
    """Classes that are not expected to show as clumps of rows."""
    has_classes = 2 * len(findings.model._tables) > len(findings.model.columns)
    return bool(findings.is_tested or has_classes or findings.effects or findings.outcomes)


def criterion(findings: Findings) -> str:
    """What the criterion means, for a reader who has not met it."""
    return _MEANINGS[findings.choice.criterion]


def _sized(candidate: CandidateRow) -> str:
    shape = shape_of(candidate)
    return counted(count_of(candidate), "group") + (f" ({shape})" if shape else "")


def _behind(margin: float, criterion: str) -> str:
    if criterion == "gap":
        return ""
    if criterion == "heldout":
        return f" and is behind by {margin:.2g} a row"
    verdict = next((words for limit, words in _EVIDENCE.items() if margin < limit), "no contest")
    return f" and is behind by {margin:,.1f}: {verdict}"


def convergence(findings: Findings) -> Iterator[str]:
    converged, trace, agreeing, tried = findings.convergence
    iterations = counted(len(trace) - 1, "iteration")
    yield f"The fit {'converged' if converged else 'did not converge'} in {iterations}."
    if tried < 2 or findings.n_groups == 1:
        return
    if agreeing == tried:
        yield f"{'Both' if tried == 2 else f'All {tried}'} starts reached the same answer."
    else:
        caveat = ", so a better one may exist" if agreeing == 1 else ""
        yield f"{agreeing} of {tried} starts reached this answer{caveat}."


def uncertain(findings: Findings) -> Iterator[str]:
    if not findings.uncertain or findings.n_groups == 1:
        return
    n_rows, threshold, _ = findings.uncertain
    likely = f"{percent(threshold)} likely to belong to"
    if n_rows:
        yield f"{_rows_are(n_rows, findings)} uncertain: less than {likely} any one group."
    else:
        yield f"No row is uncertain: each is at least {likely} its group."


def unusual(findings: Findings) -> Iterator[str]:
    if not findings.unusual:
        return
    n_rows, threshold, _ = findings.unusual
    if not n_rows:
        yield "No row is unusual for its group."
        return
    expected = threshold * findings.source.n_rows
    by_chance = f"{expected:,.0f}" if expected > 1 else f"{expected:.1g}"
    yield (
        f"{_rows_are(n_rows, findings)} unusual: farther out than {100 * (1 - threshold):.10g}% of "
        f"the nearest group. Chance alone would give about {by_chance}."
    )


def _rows_are(n_rows: int, findings: Findings) -> str:
    share = percent(n_rows / findings.source.n_rows)
    return "1 row is" if n_rows == 1 else f"{n_rows:,} rows ({share}) are"


def comparison(compared: Comparison) -> str:
    column, _, _, agreement, v, p = compared
    if p >= _SIGNIFICANT:
        verb = "show no clear relation to"
    else:
        how = next(words for least, words in _STRENGTH.items() if v >= least)
        matches = (words for least, words in _AGREEMENT.items() if agreement >= least)
        verb = next(matches, f"are {how} related to")
    chance = f"= {p:.2g}" if p >= 1e-4 else "< 0.0001"
    return (
        f"The groups {verb} {short(column)} "
        f"(Cramér's V {v:.2f}, p {chance}; adjusted Rand index {agreement:z.2f})."
    )


def holdout(check: Holdout, score: Score) -> Iterator[str]:
    show = rounding_for([check.error])
    loss = (check.fitted_score - check.held_score) * score.sign
    verdict = "unevenly, as some lie far from every group" if check.is_uneven else "about as well"
    if abs(loss) > _ERRORS_ALLOWED * check.error:
        verdict = "worse" if loss > 0 else "better"
    yield (
        f"The model was also scored on {counted(check.n_rows, 'row')} held out from the fit, "
        f"{check.which}. It describes them {verdict}: their mean "
        f"{score.noun} is {show(check.held_score)}, "
        f"against {show(check.fitted_score)} for the fitted rows (standard error of the "
        f"difference {show(check.error)})."
    )
    if differing := listed(short(column.column) for column in check.columns if column.differs):
        yield f"Rows simulated from the model differ from them in {differing}."
    elif check.columns:
        yield "Rows simulated from the model look like them in every column compared."


def intervals(bootstrap: Intervals) -> str:
    failed = f", leaving out {bootstrap.n_failed:,} that failed" if bootstrap.n_failed else ""
    return (
        f"Standard errors and {percent(bootstrap.level)} intervals come from "
        f"{counted(bootstrap.n_refits, 'bootstrap refit')}{failed}. They take the number and "
        "shape of the groups as given."
    )


def columns(findings: Findings) -> str:
    return listed(_fitted(findings))


def _fitted(findings: Findings) -> list[str]:
    """With the places of a column of lists as one."""
    sizes = Counter(list_of(name) or name for name in findings.model.columns)
    return [short(name) + f" ({size:,} numbers)" * (size > 1) for name, size in sizes.items()]


def _all_fitted(findings: Findings) -> str:
    if len(names := _fitted(findings)) <= _MOST_NAMED:
        return f"Fitted {listed(names, _MOST_NAMED)}."
    but = " but those set aside" * bool(findings.source.skipped)
    return f"Fitted {len(names):,} columns: all from {names[0]} to {names[-1]}{but}."


def _weights(findings: Findings, column: str) -> str:
    start = f"Rows are weighted by {short(column)}, which totals {total(findings.total_weight)}."
    if findings.size_of_sample is None:
        return f"{start} These are taken for counts of rows; see --weight-kind."
    return (
        f"{start} These are taken for sampling weights (see --weight-kind), so criteria and tests "
        f"count {findings.size_of_sample:,.0f} independent rows. Standard errors allow for them."
    )


def reading(findings: Findings) -> Iterator[str]:
    """How the table was read, what was fitted, and why the rest was not."""
    source = findings.source
    yield from source.notes
    yield _all_fitted(findings)
    by_reason: dict[str, list[str]] = {}
    for column, reason in source.skipped.items():
        by_reason.setdefault(reason, []).append(short(column))
    if aside := "; ".join(
        f"{listed(names, _MOST_NAMED)} ({reason})" for reason, names in by_reason.items()
    ):
        yield f"Set aside {aside}."
    if source.weights is not None:
        yield _weights(findings, source.weights)
    if source.labels is not None:
        yield f"Known groups were taken from {short(source.labels)}."
    if findings.texts:
        yield f"The keywords are from {short(findings.texts.column)}, which was not fitted."
    if n_empty := source.n_empty:
        yield f"{counted(n_empty, 'row')} had no value to fit."
    gaps = (
        f"{n - n_empty:,} in {short(name)}" for name, n in source.n_missing.items() if n > n_empty
    )
    if where := listed(gaps):
        yield f"Rows with gaps were fitted on the values that they have (gaps: {where})."
