"""Coefficients and outcomes, as a paper would print them and as plain data."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from miscela.fitting.conditional import Coefficient
from miscela.layout import TextTable
from miscela.objectives.conditional.links import LINKS
from miscela.report.findings import Distal, Findings
from miscela.words import counted, group_label, group_title, listed, p_value, rounding_for, short

_Z = 1.959963984540054
_GREATEST_LOG = 700.0
_ODDS_RATIO = "Odds ratio"


class Exhibit(NamedTuple):
    heading: str
    """A word, for the margin of a summary."""
    caption: str
    table: TextTable


def exhibits(findings: Findings) -> Iterator[Exhibit]:
    """The regressions, the shares, and then the outcomes."""
    coefficients = findings.effects.coefficients if findings.effects else ()
    for response in findings.model.columns:
        if own := [each for each in coefficients if each.response == response]:
            yield _regression(findings, response, own)
    if own := [each for each in coefficients if each.response is None]:
        caption = "The log odds of being in each group rather than in group 0, the largest."
        yield Exhibit("Shares", caption, _table(findings, own, _ODDS_RATIO))
    for outcome in findings.outcomes:
        if not math.isnan(outcome.means.sum()):
            yield _outcome(findings, outcome)


def members(findings: Findings) -> dict[str, Any]:
    """Those of the record, where they apply."""
    found: dict[str, Any] = {}
    if effects := findings.effects:
        found["n_fitted"] = effects.n_rows
        found["n_subjects"] = effects.n_units if findings.subject else None
        found["coefficients"] = [_entry(findings, each) for each in effects.coefficients]
    if findings.outcomes:
        found["outcomes"] = {each.column: _outcome_entry(each) for each in findings.outcomes}
    return found


def _entry(findings: Findings, coefficient: Coefficient) -> dict[str, Any]:
    group, response, term, estimate, error = coefficient
    low, high = estimate - _Z * error, estimate + _Z * error
    entry = {
        "group": group,
        "response": "share" if response is None else response,
        "term": term,
        "estimate": estimate,
        "standard_error": error,
        "low": low,
        "high": high,
        "p_value": _p_value(estimate, error),
    }
    if ratio := _ratio_of(findings, response):
        name = ratio.lower().replace(" ", "_")
        bounds = (_exp(each) if math.isfinite(error) else math.nan for each in (low, high))
        entry |= {name: _exp(estimate)} | dict(
            zip((f"{name}_low", f"{name}_high"), bounds, strict=True)
        )
    return entry


def _outcome_entry(outcome: Distal) -> dict[str, Any]:
    which = slice(None) if outcome.categories else 0
    return {
        "means": outcome.means[:, which],
        "standard_errors": outcome.errors[:, which],
        **{name: getattr(outcome, name) for name in ("p_value", "wald", "df", "n_missing")},
        "categories": outcome.categories,
    }


def _ratio_of(findings: Findings, response: str | None) -> str | None:
    if response is None:
        return _ODDS_RATIO
    return LINKS[findings.model._families[findings.model.columns.index(response)].name].ratio


def _regression(findings: Findings, response: str, coefficients: list[Coefficient]) -> Exhibit:
    schema = findings.model._schema
    ratio, levels = _ratio_of(findings, response), schema.categories[schema.position(response)]
    what = short(response)
    if levels:
        what = f"the log odds that {what} is {short(levels[1])}"
    elif ratio:
        what = f"the log of the mean of {what}"
    caption = f"Each group's regression of {what}."
    return Exhibit("Lines", caption, _table(findings, coefficients, ratio))


def _table(findings: Findings, coefficients: Sequence[Coefficient], ratio: str | None) -> TextTable:
    rows = []
    for group, own in groupby(coefficients, lambda each: each.group):
        for at, (_, _, term, estimate, error) in enumerate(own):
            cells = _figures(estimate, error, ratio is not None)
            rows.append(["" if at else group_label(group), short(term), *cells])
    header = [
        "Group",
        "Term",
        "Estimate",
        "Std. error",
        *filter(None, [ratio]),
        "95% interval",
        "p",
    ]
    note = "Standard errors are from the observed information of the whole model."
    if findings.has_sampling_weights:
        note = "Standard errors are of the sandwich kind, for the whole model with its weights."
    note += f" Intervals are of the {ratio.lower()}." if ratio else ""
    if math.isnan(coefficients[0].standard_error):
        note = "The time limit left no time for standard errors."
    return TextTable(header, rows, note + _references(findings, coefficients[0]), (0, 1))


def _figures(estimate: float, error: float, with_ratio: bool) -> list[str]:
    if not math.isfinite(error):
        return [f"{estimate:z.3g}", "unbounded" if error > 0 else "", *[""] * (2 + with_ratio)]
    show, low, high = rounding_for([error / 3]), estimate - _Z * error, estimate + _Z * error
    shown = [show(low), show(high)]
    if with_ratio:
        shown = [_shown_ratio(each, error) for each in (estimate, low, high)]
    interval = " to ".join(shown[-2:])
    return [show(estimate), show(error), *shown[:-2], interval, p_value(_p_value(estimate, error))]


def _shown_ratio(log: float, error: float) -> str:
    """Two decimals, or more if the interval would otherwise close up."""
    decimals = min(max(2, -math.floor(math.log10(error))), 9)
    return f"{_exp(log):.{decimals}f}" if -2.3 < log < 9 else f"{_exp(log):#.2g}"


def _references(findings: Findings, coefficient: Coefficient) -> str:
    predictors = findings.model._predictors
    names = predictors.covariates if coefficient.response is None else predictors.given
    firsts = [
        short(f"{name}={levels[0]}") for name in names if (levels := predictors.categories(name))
    ]
    return f" Categories are compared with {listed(firsts)}." if firsts else ""


def _outcome(findings: Findings, outcome: Distal) -> Exhibit:
    name, groups = short(outcome.column), range(len(outcome.means))
    what = "proportions" if outcome.categories else "means"
    caption = f"The {what} of {name} in each group, corrected for misclassification (BCH)."
    if outcome.df:
        p = p_value(outcome.p_value).replace("<", "< ")
        caption += (
            f" Test of equal {what}: Wald χ² = {outcome.wald:,.2f} on "
            f"{counted(outcome.df, 'degree')} of freedom, p {p if '<' in p else f'= {p}'}."
        )
    if outcome.categories:
        cells = zip(outcome.categories, outcome.means.T, outcome.errors.T, strict=True)
        rows = [
            [short(level), *(f"{own[g]:z.1%} ({errors[g]:.1%})" for g in groups)]
            for level, own, errors in cells
        ]
        header = [name, *(group_title(group, findings.group_names) for group in groups)]
        return Exhibit(
            "Outcome", caption, TextTable(header, rows, "Standard errors are in brackets.")
        )
    show = rounding_for(outcome.errors[:, 0] / 3)
    rows = [
        [
            group_label(group, findings.group_names),
            show(mean),
            show(error),
            f"{show(mean - _Z * error)} to {show(mean + _Z * error)}",
        ]
        for group, mean, error in zip(
            groups, outcome.means[:, 0], outcome.errors[:, 0], strict=True
        )
    ]
    return Exhibit(
        "Outcome", caption, TextTable(["Group", "Mean", "Std. error", "95% interval"], rows)
    )


def _p_value(estimate: float, error: float) -> float:
    return math.erfc(abs(estimate) / error / 2**0.5) if 0 < error < math.inf else math.nan


def _exp(log: float) -> float:
    return math.exp(min(log, _GREATEST_LOG))
