"""Coefficients and outcomes, as a paper would print them and as plain data."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from miscela.fitting.conditional.coefficients import Coefficient
from miscela.fitting.inference.design import Wald, critical_value
from miscela.layout import TextTable
from miscela.models.conditional import GrowthModel, TransitionModel
from miscela.models.model import Grouping
from miscela.objectives.conditional.links import LINKS
from miscela.report import over_time
from miscela.report.findings import Distal, Findings
from miscela.report.traits import largest
from miscela.words import counted, group_title, listed, p_value, rounding_for, short

_GREATEST_LOG, _MOST_GROUPS, _MOST_PAIRS = 700.0, 50, 15


class Exhibit(NamedTuple):
    heading: str
    """A word, for the margin of a summary."""
    caption: str
    table: TextTable


def exhibits(findings: Findings) -> Iterator[Exhibit]:
    """The regressions, the shares or the transitions, and then the outcomes."""
    effects, model = findings.effects, findings.model
    coefficients = effects.coefficients.each if effects else ()
    for response in model.columns:
        if own := [each for each in coefficients if each.response == response]:
            yield _coefficients(findings, response, own)
    if isinstance(model, GrowthModel):
        caption = "How the subjects differ from their groups' lines."
        yield Exhibit("Random", caption, over_time.random_effects(model))
    if own := [each for each in coefficients if each.response is None]:
        yield _coefficients(findings, None, own)
        rows = [[short(name), *_test_cells(x)] for name, x in _covariate_tests(findings).items()]
        caption = "Whether each covariate matters to any of the groups."
        yield Exhibit("Tests", caption, TextTable(["Covariate", "Wald χ²", "df", "p"], rows))
    if isinstance(model, TransitionModel) and effects and findings.n_groups > 1:
        assert effects.chain_errors is not None
        caption = "The chances of moving from one group to another in one step."
        yield Exhibit("Moves", caption, over_time.transitions(model, effects.chain_errors))
    for outcome in findings.outcomes:
        if not np.isnan(outcome.means).all():
            yield _outcome(findings, outcome)
        if 1 < len(outcome.pairs) <= _MOST_PAIRS and outcome.is_corrected:
            yield _pairs(findings, outcome)


def members(findings: Findings) -> dict[str, Any]:
    """Those of the record, where they apply."""
    found: dict[str, Any] = {}
    if effects := findings.effects:
        found["n_fitted"] = effects.n_rows
        found["n_subjects"] = effects.n_units if effects.model.subject else None
        found["coefficients"] = [_entry(findings, each) for each in effects.coefficients.each]
        if effects.model.covariates:
            found |= {"baseline": effects.baseline, "covariate_tests": _covariate_tests(findings)}
        if (errors := effects.chain_errors) is not None:
            found |= {"initial_errors": errors[-1], "transition_errors": errors[:-1]}
    if findings.outcomes:
        found["outcomes"] = {each.column: _outcome_entry(each) for each in findings.outcomes}
    return found


def _covariate_tests(findings: Findings) -> dict[str, Wald]:
    """Of all a covariate's terms, in all the groups at once."""
    assert findings.effects
    predictors = findings.model._predictors
    coefficients, covariance = findings.effects.coefficients
    estimates, tests = np.array([each.estimate for each in coefficients]), {}
    for name in predictors.covariates:
        terms = predictors.terms([name])[1:]
        own = np.flatnonzero([x.response is None and x.term in terms for x in coefficients])
        tests[name] = Wald.of(estimates[own], covariance[np.ix_(own, own)], findings.dof)
    return tests


def _test_cells(test: Wald) -> list[str]:
    return [f"{test.wald:,.2f}", str(test.df), p_value(test.p_value)] if test.df else [""] * 3


def _entry(findings: Findings, coefficient: Coefficient) -> dict[str, Any]:
    _, response, _, estimate, error = coefficient
    low, high, p = _inference(estimate, error, findings.dof)
    entry = coefficient._asdict() | {"low": low, "high": high, "p_value": p}
    if response is None:
        entry["response"] = "share"
    if ratio := _ratio_of(findings.model, response):
        name = ratio.lower().replace(" ", "_")
        entry |= {name: _exp(estimate), f"{name}_low": _exp(low), f"{name}_high": _exp(high)}
    return entry


def _outcome_entry(outcome: Distal) -> dict[str, Any]:
    which = slice(None) if outcome.categories else 0
    return {
        "means": outcome.means[:, which],
        "standard_errors": outcome.errors[:, which],
        **outcome.test._asdict(),
        "pairs": [
            each._replace(
                difference=each.difference[which], standard_error=each.standard_error[which]
            )
            for each in outcome.pairs
        ],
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
    model, effects = findings.model, findings.effects
    assert effects
    ratio, predictors = _ratio_of(model, response), model._predictors
    if response is None:
        heading, names = "Shares", predictors.covariates
        baseline = f"group {effects.baseline}" + ", the largest" * (not effects.baseline)
        caption = f"The log odds of being in each group rather than in {baseline}."
    else:
        heading, names, caption = "Lines", predictors.given, _caption(model, response, ratio)
    rows, common = [], predictors.terms(predictors.common)[1:] if response else []
    last = None
    for group, _, term, estimate, error in sorted(coefficients, key=lambda x: x.term in common):
        if term not in common or not group:
            label = "All" if term in common else findings.label(group)
            cells = _figures(estimate, error, bool(ratio), findings.dof)
            rows.append(["" if label == last else label, short(term), *cells])
            last = label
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
    if findings.dof < math.inf:
        note = f"Standard errors allow for the survey's design ({findings.dof:,} df)."
    if effects.is_stepwise and response is None:
        note = note.replace("the whole model", "the second step")
        note += " The groups were found first, and their error is allowed for by the bootstrap."
    note += f" Intervals are of the {ratio.lower()}." if ratio else ""
    if math.isnan(coefficients[0].standard_error):
        note = "There are no standard errors: time ran out, or there are over 300 coefficients."
    firsts = (
        short(f"{name}={levels[0]}") for name in names if (levels := predictors.categories(name))
    )
    if references := listed(firsts):
        note += f" Categories are compared with {references}."
    return Exhibit(heading, caption, TextTable(header, rows, note, (0, 1)))


def _figures(estimate: float, error: float, with_ratio: bool, dof: float) -> list[str]:
    if not math.isfinite(error):
        return [f"{estimate:z.3g}", "unbounded" if error > 0 else "", *[""] * (2 + with_ratio)]
    show, (low, high, p) = rounding_for([error / 3]), _inference(estimate, error, dof)
    cells = [show(estimate), show(error)]
    if with_ratio:
        show = partial(_shown_ratio, error=error)
        cells.append(show(estimate))
    return [*cells, f"{show(low)} to {show(high)}", p_value(p)]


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
    if (test := outcome.test).df:
        p = f"= {p_value(test.p_value)}".replace("= <", "< ")
        caption += (
            f" Test of equal {what}: Wald χ² = {test.wald:,.2f} on "
            f"{counted(test.df, 'degree')} of freedom, p {p}."
        )
    means, errors = outcome.means, outcome.errors
    if outcome.categories:
        rows = [
            [short(level), *(f"{means[g, at]:z.1%} ({errors[g, at]:.1%})" for g in groups)]
            for at, level in enumerate(outcome.categories)
        ]
        header = [name, *(group_title(group, findings.group_names) for group in groups)]
        table = TextTable(header, rows, "Standard errors are in brackets.")
    else:
        show = "{:z.1%}".format if outcome.is_flag else rounding_for(errors.ravel() / 3)
        limits = (0, 1) if outcome.is_flag and not outcome.is_corrected else (-np.inf, np.inf)
        rows = []
        for group in groups:
            mean, error = means[group, 0], errors[group, 0]
            ends = np.clip(_inference(mean, error, findings.dof)[:2], *limits)
            rows.append(
                [findings.label(group), show(mean), show(error), " to ".join(map(show, ends))]
            )
        header = ["Group", "Rate" if outcome.is_flag else "Mean", "Std. error", "95% interval"]
        table = TextTable(header, rows)
    return Exhibit("Outcome", caption, table)


def _pairs(findings: Findings, outcome: Distal) -> Exhibit:
    rows, header = [], [] if outcome.categories else ["Difference", "Std. error", "95% interval"]
    for groups, (difference, *_), (error, *_), p in outcome.pairs:
        cells = _figures(difference, error, False, findings.dof) if error else [""] * len(header)
        names = " - ".join(map(findings.label, groups))
        rows.append([names, *cells[: len(header)], p_value(p) if math.isfinite(p) else ""])
    note = "The p-values are not adjusted for the number of pairs."
    caption = f"Each pair of groups, compared in {short(outcome.column)}."
    return Exhibit("Pairs", caption, TextTable(["Groups", *header, "p"], rows, note))


def _inference(estimate: float, error: float, dof: float) -> tuple[float, float, float]:
    """The ends of the interval, and the p-value."""
    reach = critical_value(dof) * error if math.isfinite(error) else math.nan
    test = Wald.of(np.array([estimate]), np.array([[error**2]]), dof)
    return estimate - reach, estimate + reach, test.p_value


def _exp(log: float) -> float:
    return math.exp(min(log, _GREATEST_LOG))
