"""A mixture with covariates on its shares, regressions in its groups, or subjects for its rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from miscela.analysis.conditions import find_predictors, incomplete_rows, observe
from miscela.analysis.job import Job, check_enough
from miscela.analysis.methods import mixture
from miscela.analysis.methods.method import Method
from miscela.analysis.options import Options
from miscela.covariance.forms import structure_named
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.fitting.columns import count_covarying
from miscela.fitting.conditional.data import ConditionalData
from miscela.fitting.conditional.information import MOST_WITH_ERRORS, Coefficient, coefficients_of
from miscela.fitting.conditional.problem import ConditionalProblem
from miscela.fitting.sample import weights_of
from miscela.fitting.selection.select import select
from miscela.fitting.support import check_combinations
from miscela.models.conditional import ConditionalModel
from miscela.objectives.conditional.links import LINKS
from miscela.report.findings import Effects, Outcome
from miscela.words import counted, listed, short

_PICTURED_ROWS = 5_000


def check(options: Options, families: Mapping[str, FamilyType]) -> None:
    if not options.given:
        mixture.check(options, families)
    for name, family in families.items() if options.given else ():
        if family.name not in LINKS:
            _check_given("other families", f"the {family.name} family, which {name!r} has")


def fit(job: Job) -> Outcome:
    options, data, context, counts = job.options, job.data, job.context, job.options.counts()
    for at in sorted(data.columns.censored) if options.given else ():
        _check_given("censored responses", f"censored cells, as in {data.columns.describe(at)}")
    table = _conditional_data(job)
    check_enough(counts, table.fitted.units.size, "subject" if options.subject else "row")
    settings, notes = mixture.settings_for(job, table.responses)
    if options.given:
        settings, notes = replace(settings, covariance_type=_residual_structures(job)), []
    problem = ConditionalProblem(table, settings, context.rng)
    found = select(problem, context, mixture.searches_every_count(job, problem))
    outcome = mixture.outcome_of(job, found, [*_left_out(job, table), *notes])
    coefficients = coefficients_of(found.run, table, context)
    return replace(
        outcome,
        warnings=[*outcome.warnings, *_unbounded(coefficients)],
        effects=_effects(found.model, table, coefficients, job),
    )


def _conditional_data(job: Job) -> ConditionalData:
    responses, weights = job.data.map(lambda block: (block.rows, weights_of(block)))
    counts = weights if job.options.subject else weights * ~np.isnan(responses).all(1)
    predictors = find_predictors(job.dataset.file, job.options, counts)
    rows = observe(job.dataset.file, predictors, responses, counts)
    return ConditionalData(job.data.columns, predictors, rows)


def _residual_structures(job: Job) -> list[str]:
    """Each group has its own residual variances, unless others are asked for."""
    for name, levels in zip(job.families, job.data.columns.categories, strict=True):
        if levels is not None and len(levels) == 1:
            raise InputError(f"The response {name!r} has only one value. Leave it out.")
        if levels is not None and len(levels) > 2:
            what = f"a response of {len(levels):,} categories, as {name!r} is"
            _check_given("more than two categories", what)
    n_linear = count_covarying(job.families.values())
    own = "V" if n_linear == 1 else "VVI"
    names = [name.replace("auto", own) for name in job.options.covariances()]
    for name in names if n_linear else ():
        if name.lower() == "factor" or (
            structure_named(name, n_linear).name not in ("E", "V", "EEI", "VVI")
        ):
            _check_given("correlated responses", f"--covariance {name}")
    return names


def _left_out(job: Job, table: ConditionalData) -> Iterator[str]:
    head, rows = job.dataset.file.head, table.observations
    counts = (rows.weights > 0) & ~np.isnan(rows.responses).all(1)
    is_lacking = counts & ~table.predictors.is_complete(rows)
    for which in incomplete_rows(head, table.predictors, rows, is_lacking):
        yield (
            f"{which}, and {'was' if is_lacking.sum() == 1 else 'were'} left out of the fit. "
            "If such gaps are not at random, the estimates may be biased."
        )


def _effects(
    model: ConditionalModel,
    table: ConditionalData,
    coefficients: list[Coefficient],
    job: Job,
) -> Effects:
    rows, units, rng = table.fitted, table.fitted.units, job.context.rng
    is_shown = rng.permutation(units.size) < _PICTURED_ROWS * units.size / len(rows.weights)
    shown = rows.of_rows(np.flatnonzero(is_shown[units.of_rows]))
    weight = table.units.total_weight * job.dataset.stream.weight_unit
    return Effects(model, coefficients, len(rows.weights), units.size, weight, shown)


def _check_given(feature: str, words: str) -> None:
    check_combinations({"given": "--given", feature: words})


def _unbounded(coefficients: Sequence[Coefficient]) -> Iterator[str]:
    if len(coefficients) > MOST_WITH_ERRORS:
        yield (
            f"No standard errors are given for {len(coefficients):,} coefficients, since the limit "
            f"is {MOST_WITH_ERRORS}. Name fewer responses with --columns."
        )
    places = [
        f"{short(term)} for {'the share' if response is None else short(response)} "
        f"{'of' if response is None else 'in'} group {group}"
        for group, response, term, _, error in coefficients
        if error == np.inf
    ]
    if places:
        yield (
            f"The data sets no bound on {counted(len(places), 'coefficient')}, so no standard "
            f"error is given: {listed(places, 4)}. Either a predictor separates the groups or the "
            "responses completely, so that the true estimate is infinite, or the model is not "
            "identified. Merge rare categories, or try fewer predictors or groups."
        )


METHOD = Method(fit, check)
