"""A mixture with covariates on its shares, regressions in its groups, or subjects for its rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from miscela.analysis.conditions import find_predictors, incomplete_rows, observe
from miscela.analysis.job import Job, check_enough
from miscela.analysis.methods import mixture
from miscela.analysis.methods.method import Method, at_edge
from miscela.analysis.options import Options
from miscela.covariance.forms import structure_named
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.fitting.build import structures_to_try
from miscela.fitting.columns import count_covarying
from miscela.fitting.conditional import Coefficient, Study, coefficients_of, fit_conditional
from miscela.fitting.enumeration.problems import ConditionalProblem
from miscela.fitting.enumeration.table import enumerate_groups
from miscela.fitting.sample import weights_of
from miscela.fitting.support import check_combinations, check_support
from miscela.models.conditional import ConditionalModel
from miscela.objectives.conditional.links import LINKS
from miscela.report.findings import Convergence, Effects, Outcome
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
    study = _study(job)
    check_enough(counts, study.fitted.units.size, "subject" if options.subject else "row")
    settings, notes = mixture.settings_for(job, study.responses)
    if options.given:
        settings, notes = replace(settings, covariance_type=_residual_structures(job)), []
    check_support(settings, study.responses, structures_to_try(settings, data.columns))
    problem = ConditionalProblem(study.units, study)
    found, table = enumerate_groups(problem, settings, options.lrt, context.rng, context.progress)
    result, k = found.run.result, found.model.n_components
    coefficients = coefficients_of(found, context.budget, context.progress)

    def prefers_fewer() -> bool:
        fewer = replace(settings, n_components=k - 1)
        rival = fit_conditional(study, fewer, context.rng.spawn(1)[0]).chosen
        return rival.cost(settings.criterion) < found.chosen.cost(settings.criterion)

    warnings = [
        *_left_out(job, study),
        *mixture.advice_on(result.stop),
        *notes,
        *found.warnings,
        *_unbounded(coefficients),
        *at_edge(k, counts or (), study.units, prefers_fewer),
    ]
    outcome = Outcome(
        found.model,
        mixture.choice_of(found.chosen, found.candidates, settings.criterion),
        Convergence(result.converged, result.trace, *(found.agreement or ())),
        warnings,
        effects=_effects(found.model, study, coefficients, context.rng),
        tabulate=table,
    )
    return mixture.with_intervals(job, outcome, problem, found, settings)


def _study(job: Job) -> Study:
    responses, weights = job.data.map(lambda block: (block.rows, weights_of(block)))
    counts = weights if job.options.subject else weights * ~np.isnan(responses).all(1)
    predictors = find_predictors(job.dataset.file, job.options, counts)
    rows = observe(job.dataset.file, predictors, responses, counts)
    return Study(job.data.columns, predictors, rows)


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


def _left_out(job: Job, study: Study) -> Iterator[str]:
    table, rows = job.dataset.file.head, study.observations
    counts = (rows.weights > 0) & ~np.isnan(rows.responses).all(1)
    is_lacking = counts & ~study.predictors.is_complete(rows)
    for which in incomplete_rows(table, study.predictors, rows, is_lacking):
        yield (
            f"{which}, and {'was' if is_lacking.sum() == 1 else 'were'} left out of the fit. "
            "If such gaps are not at random, the estimates may be biased."
        )


def _effects(
    model: ConditionalModel, study: Study, coefficients: list[Coefficient], rng: np.random.Generator
) -> Effects:
    rows, units = study.fitted, study.fitted.units
    is_shown = rng.permutation(units.size) < _PICTURED_ROWS * units.size / len(rows.weights)
    shown = rows.of_rows(np.flatnonzero(is_shown[units.of_rows]))
    weight = study.units.total_weight
    return Effects(model, coefficients, len(rows.weights), units.size, weight, shown)


def _check_given(feature: str, words: str) -> None:
    check_combinations({"given": "--given", feature: words})


def _unbounded(coefficients: Sequence[Coefficient]) -> Iterator[str]:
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
