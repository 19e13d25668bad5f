"""A mixture, with the number and shape of its components chosen by a criterion."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from miscela import policy
from miscela.analysis.job import Job
from miscela.analysis.methods.method import Method, at_edge
from miscela.analysis.options import Options
from miscela.covariance import STRUCTURES
from miscela.covariance.forms import structures_named
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.em import Stop
from miscela.families.family import FamilyType
from miscela.fitting.columns import count_covarying
from miscela.fitting.enumeration.problems import Fit, MixtureProblem, PlainProblem
from miscela.fitting.enumeration.table import enumerate_groups
from miscela.fitting.mixture import MixtureFit, fit_mixture
from miscela.fitting.selection.candidates import Candidate, choose, statuses_of
from miscela.fitting.settings import Settings
from miscela.fitting.support import MOST_COVARIANCE_ENTRIES, check_matrix_sizes
from miscela.report.findings import Choice, Convergence, Outcome


def check(options: Options, families: Mapping[str, FamilyType]) -> None:
    """With "auto", the rows decide whether any matrices are tried."""
    if n_columns := count_covarying(families.values(), "--family"):
        names = [each.replace("auto", "diag") for each in options.covariances()]
        ranks = options.ranks() or ()
        structures = [x for name in names for x in structures_named(name, n_columns, ranks)]
        most = (options.counts() or policy.AUTO_COUNTS)[-1]
        check_matrix_sizes(most, n_columns, structures)


def fit(job: Job) -> Outcome:
    options, data, context, counts = job.options, job.data, job.context, job.counts()
    settings, notes = settings_for(job, data)
    problem = PlainProblem(data)
    found, table = enumerate_groups(problem, settings, options.lrt, context.rng, context.progress)
    result, k = found.run.result, found.model.n_components

    def prefers_fewer() -> bool:
        fewer = replace(settings, n_components=[k - 1, k], checkpoint=None)
        fewer = replace(fewer, covariance_type=found.chosen.covariance_type or "full")
        return fit_mixture(data, fewer, context.rng.spawn(1)[0]).model.n_components < k

    edges = at_edge(k, counts or (), data, prefers_fewer)
    outcome = Outcome(
        found.model._named(data.classes or ()),
        choice_of(found.chosen, found.candidates, options.criterion),
        Convergence(result.converged, result.trace, *(found.agreement or ())),
        [*advice_on(result.stop), *notes, *found.warnings, *edges],
        tabulate=table,
        cost=_cost(found) if job.start else math.nan,
    )
    return with_intervals(job, outcome, problem, found, settings)


def with_intervals(
    job: Job, outcome: Outcome, problem: MixtureProblem[Fit], fit: Fit, settings: Settings
) -> Outcome:
    if not job.options.intervals:
        return outcome
    from miscela.analysis.methods.intervals import intervals
    from miscela.fitting.bootstrap import bootstrap

    resampled = bootstrap(fit.run, problem.data, settings, job.context.rng, job.context.progress)
    model_of = partial(problem.mixture_of, fit.run.model)
    if found := intervals(model_of, fit.run.params, resampled, float(fit.run.counts.sum())):
        return replace(outcome, intervals=found)
    lack = (
        "No intervals can be given, since most bootstrap refits collapsed or did not "
        "converge, or time ran out. Try fewer groups, or a simpler --covariance."
    )
    return replace(outcome, warnings=[*outcome.warnings, lack])


def settings_for(job: Job, data: Rows) -> tuple[Settings, list[str]]:
    """With a note, if fewer shapes are to be tried than usual."""
    options, counts, census = job.options, job.options.counts(), data.census
    unless_given = len(data.classes or ()) if census.n_labelled == census.n_used else "auto"
    names, notes = options.covariances(), []
    n_columns = count_covarying(job.families.values())
    is_huge = (counts or policy.AUTO_COUNTS)[-1] * n_columns**2 > MOST_COVARIANCE_ENTRIES
    if names == ["auto"] and (is_huge or 1 < census.n_used <= n_columns):
        names = [name for name, each in STRUCTURES.items() if each.is_diagonal]
        why = "too many columns" if is_huge else "no more rows than columns, too few"
        notes = [
            f"There are {why} to tell how columns vary together, so only axis-aligned groups "
            "were tried."
        ]
    settings = Settings(
        counts or unless_given,
        names,
        options.criterion,
        noise=options.noise,
        families={at: family.name for at, family in enumerate(job.families.values())},
        checkpoint=options.checkpoint,
        n_factors=options.ranks() or "auto",
        budget=job.context.budget,
        resume=job.start.start if job.start else None,
    )
    return settings, notes


def _cost(fit: MixtureFit) -> float:
    """With no credit for a group that has shrunk onto a few rows."""
    return fit.chosen.bic + 2 * (fit.run.objective - fit.run.penalised_objective)


def advice_on(stop: Stop) -> list[str]:
    """The budget has its own warning for a run that it cut short."""
    return [] if stop in (Stop.CONVERGED, Stop.ABANDONED) else [stop.advice]


def choice_of(chosen: Candidate, candidates: list[Candidate], criterion: str) -> Choice:
    def other_count(candidate: Candidate) -> dict[str, Any] | None:
        is_rival = candidate.status in (Status.CONVERGED, Status.SCREENED_OUT)
        is_other = candidate.n_components != chosen.n_components
        return candidate.as_row() if is_rival and is_other else None

    others = [each for each in candidates if each.n_components != chosen.n_components]
    return Choice(
        chosen.as_row(),
        [each.as_row() for each in candidates],
        criterion,
        other_count(choose(others or candidates, criterion)),
        other_count(choose(candidates, "icl")),
        statuses_of(candidates),
    )


METHOD = Method(fit, check)
