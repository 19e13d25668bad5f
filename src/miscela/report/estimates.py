"""Coefficients and outcomes, as a paper would print them and as plain data."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from miscela.fitting.conditional.information import Coefficient
from miscela.layout import TextTable
from miscela.models.model import Grouping
from miscela.objectives.conditional.links import LINKS
from miscela.report.findings import Distal, Findings
from miscela.report.traits import largest
from miscela.words import counted, group_label, group_title, listed, p_value, rounding_for, short

_Z = 1.959963984540054
_GREATEST_LOG, _MOST_GROUPS = 700.0, 50


class Exhibit(NamedTuple):
    heading: str
    """A word, for the margin of a summary."""
    caption: str
    table: TextTable


def exhibits(findings: Findings) -> Iterator[Exhibit]:
    """The regressions, the shares, and then the outcomes."""
    coefficients = findings.effects.coefficients if findings.effects else ()
    for response in *findings.model.columns, None:
        if own := [each for each in coefficients if each.response == response]:
            yield _coefficients(findings, response, own)
    for outcome in findings.outcomes:
        if not np.isnan(outcome.means).all():
            yield _outcome(findings, outcome)


def members(findings: Findings) -> dict[str, Any]:
    """Those of the record, where they apply."""
    found: dict[str, Any] = {}
    if effects := findings.effects:
        found["n_fitted"] = effects.n_rows
        found["n_subjects"] = effects.n_units if findings.subject else None
        found["coefficients"] = [_entry(findings.model, each) for each in effects.coefficients]
    if findings.outcomes:
        found["outcomes"] = {each.column: _outcome_entry(each) for each in findings.outcomes}
    return found


def _entry(model: Grouping, coefficient: Coefficient) -> dict[str, Any]:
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
    if ratio := _ratio_of(model, response):
        name = ratio.lower().replace(" ", "_")
        entry[name] = _exp(estimate)
        for end, log in ("low", low), ("high", high):
            entry[f"{name}_{end}"] = _exp(log) if math.isfinite(error) else math.nan
    return entry


def _outcome_entry(outcome: Distal) -> dict[str, Any]:
    which = slice(None) if outcome.categories else 0
    return {
        "means": outcome.means[:, which],
        "standard_errors": outcome.errors[:, which],
        "p_value": outcome.p_value,
        "wald": outcome.wald,
        "df": outcome.df,
        "n_missing": outcome.n_missing,
        "categories": outcome.categories,
    }


def _ratio_of(model: Grouping, response: str | None) -> str | None:
    if response is None:
        return "Odds ratio"
    return LINKS[model._families[model.columns.index(response)].name].ratio


def _caption(model: Grouping, response: str, ratio: str | None) -> str:
    what = short(response)
    if levels := model._schema.categories[model.columns.index(response)]:
        what = f"the log odds that {what} is {short(levels[1])}"
    elif ratio:
        what = f"the log of the mean of {what}"
    return f"Each group's regression of {what}."


def _coefficients(
    findings: Findings, response: str | None, coefficients: list[Coefficient]
) -> Exhibit:
    """Of one response's regressions, or else of the shares."""
    model = findings.model
    ratio, predictors = _ratio_of(model, response), model._predictors
    if response is None:
        heading, names = "Shares", predictors.covariates
        caption = "The log odds of being in each group rather than in group 0, the largest."
    else:
        heading, names, caption = "Lines", predictors.given, _caption(model, response, ratio)
    rows = []
    for group, own in groupby(coefficients, lambda each: each.group):
        for at, (*_, term, estimate, error) in enumerate(own):
            cells = _figures(estimate, error, bool(ratio))
            rows.append(
                ["" if at else group_label(group, findings.group_names), short(term), *cells]
            )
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
    if findings.size_of_sample:
        note = "Standard errors are of the sandwich kind, for the whole model with its weights."
    note += f" Intervals are of the {ratio.lower()}." if ratio else ""
    if math.isnan(coefficients[0].standard_error):
        note = "There are no standard errors: time ran out, or there are over 300 coefficients."
    firsts = (
        short(f"{name}={levels[0]}") for name in names if (levels := predictors.categories(name))
    )
    if references := listed(firsts):
        note += f" Categories are compared with {references}."
    return Exhibit(heading, caption, TextTable(header, rows, note, (0, 1)))


def _figures(estimate: float, error: float, with_ratio: bool) -> list[str]:
    if not math.isfinite(error):
        return [f"{estimate:z.3g}", "unbounded" if error > 0 else "", *[""] * (2 + with_ratio)]
    show, low, high = rounding_for([error / 3]), estimate - _Z * error, estimate + _Z * error
    cells = [show(estimate), show(error)]
    if with_ratio:
        show = partial(_shown_ratio, error=error)
        cells.append(show(estimate))
    return [*cells, f"{show(low)} to {show(high)}", p_value(_p_value(estimate, error))]


def _shown_ratio(log: float, error: float) -> str:
    """Two decimals, or more if the interval would otherwise close up."""
    decimals = min(max(2, -math.floor(math.log10(error))), 9)
    return f"{_exp(log):.{decimals}f}" if -2.3 < log < 9 else f"{_exp(log):#.2g}"


def _outcome(findings: Findings, outcome: Distal) -> Exhibit:
    name, known = short(outcome.column), np.flatnonzero(~np.isnan(outcome.means[:, 0]))
    groups = known[largest(findings.model.weights[known], _MOST_GROUPS)].tolist()
    what = "proportions" if outcome.categories else "rates" if outcome.is_flag else "means"
    how = ", corrected for misclassification (BCH)" * outcome.is_corrected
    caption = f"The {what} of {name} in each group{how}."
    if len(groups) < len(known):
        caption += f" These are the {len(groups)} largest."
    if outcome.df:
        p = f"= {p_value(outcome.p_value)}".replace("= <", "< ")
        caption += (
            f" Test of equal {what}: Wald χ² = {outcome.wald:,.2f} on "
            f"{counted(outcome.df, 'degree')} of freedom, p {p}."
        )
    names, means, errors = findings.group_names, outcome.means, outcome.errors
    if outcome.categories:
        rows = [
            [short(level), *(f"{means[g, at]:z.1%} ({errors[g, at]:.1%})" for g in groups)]
            for at, level in enumerate(outcome.categories)
        ]
        header = [name, *(group_title(group, names) for group in groups)]
        table = TextTable(header, rows, "Standard errors are in brackets.")
    else:
        show = "{:z.1%}".format if outcome.is_flag else rounding_for(errors.ravel() / 3)
        limits = (0, 1) if outcome.is_flag and not outcome.is_corrected else (-np.inf, np.inf)
        rows = [
            [
                group_label(group, names),
                show(mean),
                show(error),
                " to ".join(map(show, np.clip([mean - _Z * error, mean + _Z * error], *limits))),
            ]
            for group, (mean, error) in zip(groups, np.hstack([means, errors])[groups], strict=True)
        ]
        header = ["Group", "Rate" if outcome.is_flag else "Mean", "Std. error", "95% interval"]
        table = TextTable(header, rows)
    return Exhibit("Outcome", caption, table)


def _p_value(estimate: float, error: float) -> float:
    return math.erfc(abs(estimate) / error / 2**0.5) if 0 < error < math.inf else math.nan


def _exp(log: float) -> float:
    return math.exp(min(log, _GREATEST_LOG))
