"""A mixture with covariates on its shares, regressions in its groups, or subjects for its rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from miscela import policy
from miscela.analysis.conditions import column_names, find_predictors, incomplete_rows, observe
from miscela.analysis.job import Job, check_enough
from miscela.analysis.methods import mixture
from miscela.analysis.methods.method import Method
from miscela.analysis.options import Options
from miscela.covariance import Structure
from miscela.covariance.forms import structure_named
from miscela.data.blocks import weights_of
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.fitting.columns import count_covarying
from miscela.fitting.conditional.chains import ChainData, ChainProblem
from miscela.fitting.conditional.coefficients import (
    NO_COEFFICIENTS,
    Coefficient,
    coefficients_of,
    in_two_steps,
    second_step,
)
from miscela.fitting.conditional.data import ConditionalData
from miscela.fitting.conditional.information import MOST_WITH_ERRORS
from miscela.fitting.conditional.problem import ConditionalProblem
from miscela.fitting.conditional.random_effects import structures_with
from miscela.fitting.inference.bootstrap import Bootstrap
from miscela.fitting.problem import Fit
from miscela.fitting.selection.select import select
from miscela.fitting.support import check_combinations
from miscela.models.predictors import INTERCEPT
from miscela.objectives.conditional.links import LINKS
from miscela.report.findings import Effects, Outcome
from miscela.words import counted, listed, short

_PICTURED_ROWS = 5_000


def check(options: Options, families: Mapping[str, FamilyType]) -> None:
    if not options.is_regression:
        mixture.check(options, families)
        return
    for name, family in families.items():
        if family.name not in LINKS:
            _check_given("other families", f"the {family.name} family, which {name!r} has")


def fit(job: Job) -> Outcome:
    options, data, context, counts = job.options, job.data, job.context, job.options.counts()
    for at in sorted(data.columns.censored) if options.is_regression else ():
        _check_given("censored responses", f"censored cells, as in {data.columns.describe(at)}")
    table = _conditional_data(job)
    check_enough(counts, table.units.census.n_used, "subject" if table.predictors.unit else "row")
    _check_baseline(table, counts[-1] if counts else policy.MOST_AUTO_COMPONENTS)
    settings, notes = mixture.settings_for(job, table.responses)
    structures = None
    if options.is_regression:
        settings, notes = replace(settings, covariance_type=_residual_structures(job)), []
        structures = _with_random_effects(job, table)
    kind = ChainProblem if options.transitions else ConditionalProblem
    problem = kind(table, settings, context.rng, structures)
    found = select(problem, context, mixture.searches_every_count(job, problem))
    if (baseline := table.baseline_among(found.chosen.n_components)) != table.baseline:
        notes.append(f"There is no group {table.baseline}, so the baseline is group {baseline}.")
    outcome, resampled = mixture.outcome_of(job, found, [*_left_out(job, table), *notes])
    effects = _effects(found, problem, resampled, job)
    warnings = [*outcome.warnings, *_unbounded(effects.coefficients.each)]
    return replace(outcome, model=effects.model, warnings=warnings, effects=effects)


def _conditional_data(job: Job) -> ConditionalData:
    options, file = job.options, job.dataset.file
    responses, weights = job.data.map(lambda block: (block.rows, weights_of(block)))
    counts = weights if options.subject else weights * ~np.isnan(responses).all(1)
    predictors = find_predictors(file, options, counts)
    rows = observe(file, predictors, responses, counts)
    kind = ChainData if predictors.time else ConditionalData
    return kind(
        job.data.columns, predictors, rows, job.design, options.steps == 2, options.baseline or 0
    )


def _check_baseline(table: ConditionalData, n_groups: int) -> None:
    if table.baseline >= n_groups:
        raise InputError(
            f"There is no group {table.baseline} for --baseline among "
            f"{counted(n_groups, 'group')}, numbered from 0."
        )


def _with_random_effects(job: Job, table: ConditionalData) -> dict[Structure, str | None] | None:
    """None if there are to be none."""
    options, head, predictors = job.options, job.dataset.file.head, table.predictors
    is_linear = all(family.has_covariance for family in job.families.values())
    if options.random_effects == "none" or options.subject is None:
        return None
    if options.random_effects == "auto":
        return structures_with(table, options.covariances(), None) if is_linear else None
    if not is_linear:
        raise InputError("--random-effects needs responses that are all Gaussian. Leave it out.")
    terms = []
    for name in column_names(head, options.random_effects) or ():
        if name.strip().lower() == INTERCEPT:
            terms.append(INTERCEPT)
        elif (found := head.find([name]))[0] in predictors.given:
            terms += predictors.terms(found)[1:]
        else:
            raise InputError(
                f"{name!r} has a random effect, so name it in --given or --common too."
            )
    return structures_with(table, options.covariances(), [*dict.fromkeys(terms)])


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
    is_partly_fitted = table.is_stepwise and table.predictors.has_density(rows)[is_lacking].all()
    for which in incomplete_rows(head, table.predictors, rows, is_lacking):
        yield (
            f"{which}, and {'was' if is_lacking.sum() == 1 else 'were'} left out of the "
            f"{'second step' if is_partly_fitted else 'fit'}. "
            "If such gaps are not at random, the estimates may be biased."
        )


def _effects(
    found: Fit, problem: ConditionalProblem, resampled: Bootstrap | None, job: Job
) -> Effects:
    table, model, run, context, errors = problem.table, found.model, found.run, job.context, None
    if isinstance(problem, ChainProblem):
        coefficients, errors = NO_COEFFICIENTS, problem.errors(run, context)
    elif resampled and table.is_stepwise and len(run.counts) > 1:
        second = second_step(run, run.params, table)
        coefficients = in_two_steps(run, second, resampled, table, context)
        model = problem.fitted_model(run, second.params.components.logits)
    else:
        coefficients = coefficients_of(run, table, context)
    rows, weight = table.fitted, table.units.total_weight * job.dataset.weight_unit
    shown, sizes = table.pictured(_PICTURED_ROWS, context.rng), (len(rows.weights), rows.units.size)
    baseline = table.baseline_among(len(run.counts))
    return Effects(model, coefficients, *sizes, weight, shown, baseline, table.is_stepwise, errors)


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
