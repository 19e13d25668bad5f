"""A mixture, with the number and shape of its components chosen by a criterion."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from miscela import policy
from miscela.analysis.conditions import families_asked
from miscela.analysis.job import Job
from miscela.analysis.methods.intervals import intervals
from miscela.analysis.methods.method import Method, at_edge
from miscela.analysis.options import Options
from miscela.arrays import Mask
from miscela.covariance import STRUCTURES
from miscela.covariance.forms import structures_named
from miscela.data.blocks import counted
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.em import Stop
from miscela.families.family import FamilyType
from miscela.families.forms import LOGARITHM, Form
from miscela.families.measures.lognormal import LognormalFamily
from miscela.families.student import StudentFamily
from miscela.fitting.candidates import Candidate, choose, statuses_of
from miscela.fitting.columns import count_covarying
from miscela.fitting.forms.choice import choose_forms
from miscela.fitting.inference import lrt
from miscela.fitting.inference.bootstrap import Bootstrap, bootstrap
from miscela.fitting.inference.table import is_worth_searching, tabulate
from miscela.fitting.problem import Fit, Problem
from miscela.fitting.selection.select import select, with_one_fewer
from miscela.fitting.settings import Settings
from miscela.fitting.support import MOST_COVARIANCE_ENTRIES, check_matrix_sizes
from miscela.kernels.mixing import Block
from miscela.models.forms import NO_FORMS, Forms
from miscela.report.findings import Choice, Convergence, Outcome

_DOUBT = 0.5  # rows in the wrong group, about. With fewer, their number is as good as known.


def check(options: Options, families: Mapping[str, FamilyType]) -> None:
    """With "auto", the rows decide whether any matrices are tried."""
    if n_columns := count_covarying(families.values(), "--family"):
        names = [each.replace("auto", "diag") for each in options.covariances()]
        ranks = options.ranks() or ()
        structures = [x for name in names for x in structures_named(name, n_columns, ranks)]
        most = (options.counts() or policy.AUTO_COUNTS)[-1]
        check_matrix_sizes(most, n_columns, structures)


def fit(job: Job) -> Outcome:
    job.counts()
    settings, notes = settings_for(job, job.data)
    design = job.design and job.design.of_rows(job.data.map(_are_used))
    problem = Problem(job.data, settings, job.context.rng, design)
    found = select(problem, job.context, searches_every_count(job, problem))
    outcome, _ = outcome_of(job, found, notes)
    return replace(outcome, model=found.model._named(job.data.classes or ()))


def _are_used(block: Block) -> Mask:
    is_used = counted(block)
    return np.ones(len(block.rows), bool) if is_used is None else is_used


def searches_every_count(job: Job, problem: Problem) -> bool:
    """A test needs each number of groups at its best optimum, and the fit table gains by it."""
    if job.options.lrt:
        lrt.check_testable(problem)
    return job.options.lrt or is_worth_searching(problem, job.context.budget)


def outcome_of(job: Job, found: Fit, notes: list[str]) -> tuple[Outcome, Bootstrap | None]:
    """A fit of any kind of mixture in the report's terms, and the one bootstrap that serves all."""
    options, context, problem, run = job.options, job.context, found.problem, found.run
    tests = lrt.likelihood_ratios(found, context) if options.lrt else None
    k = found.chosen.key.n_components

    def prefers_fewer() -> bool:
        rival = with_one_fewer(problem, found.chosen.key, context)
        return choose([found.chosen, rival], options.criterion) is rival

    # The budget has its own warning for a run that it cut short.
    advice = [] if run.result.stop in (Stop.CONVERGED, Stop.ABANDONED) else [run.result.stop.advice]
    edges = at_edge(k, options.counts() or (), problem.data, prefers_fewer)
    warnings = [*advice, *notes, *found.warnings, *edges]
    resampled = estimates = None
    is_doubtful = options.outcomes and found.chosen.icl_penalty > _DOUBT * run.row_weight
    if options.intervals or is_doubtful or (options.steps == 2 and k > 1):
        resampled = bootstrap(run, problem, context, not options.intervals)
    if options.intervals and resampled and not (estimates := intervals(found, resampled)):
        warnings.append(
            "No intervals can be given, since most bootstrap refits collapsed or did not "
            "converge, or time ran out. Try fewer groups, or a simpler --covariance."
        )
    return Outcome(
        found.model,
        _choice(found.chosen, found.candidates, options.criterion),
        Convergence(run.result.converged, run.result.trace, *found.agreement),
        warnings,
        intervals=estimates,
        confusions=resampled.confusions if resampled and resampled.refits else None,
        tabulate=partial(tabulate, found, tests, context),
        cost=found.chosen.bic + 2 * run.verdict.penalty,  # no credit for shrinking onto a few rows
    ), resampled


def settings_for(job: Job, data: Rows) -> tuple[Settings, list[str]]:
    """With a note, if fewer shapes are to be tried than usual."""
    options, counts, census = job.options, job.options.counts(), data.census
    unless_given = len(data.classes or ()) if census.n_labelled == census.n_used else "auto"
    names, notes = options.covariances(), []
    forms, free = _forms_asked(job)
    n_columns = count_covarying(job.families.values())
    is_huge = (counts or policy.AUTO_COUNTS)[-1] * n_columns**2 > MOST_COVARIANCE_ENTRIES
    if names == ["auto"] and (is_huge or 1 < census.n_used <= n_columns):
        names = [name for name, each in STRUCTURES.items() if each.is_diagonal]
        why = "too many columns" if is_huge else "no more rows than columns, too few"
        notes = [
            f"There are {why} to tell how columns vary together, so only axis-aligned groups "
            "were tried."
        ]
    # Along one such column, each group has its own spread, as it has in the other families.
    is_special = any(x.is_lognormal for x in forms.columns.values()) or data.columns.censored
    names = ["V"] if names == ["auto"] and len(data.columns) == 1 and is_special else names
    settings = Settings(
        counts or unless_given,
        names,
        options.criterion,
        noise=options.noise,
        families={
            at: "auto" if at in forms.columns else family.name
            for at, family in enumerate(job.families.values())
        },
        checkpoint=options.checkpoint,
        n_factors=options.ranks() or "auto",
        resume=job.start.start if job.start else None,
        forms=forms,
        weight_unit=job.dataset.weight_unit,
    )
    if forms := choose_forms(data, settings, free, job.context):
        settings = replace(settings.for_run("forms"), forms=forms)
    # The start is itself an M-step.
    return replace(settings, max_iter=0) if job.start and job.start.is_one_step else settings, notes


def _forms_asked(job: Job) -> tuple[Forms, list[int]]:
    """Those that the options settle, and the positions of the columns that are left open."""
    options, families = job.options, job.families
    if options.start and (density := options.start._density).forms:
        return Forms(density.forms.columns), []
    if (
        options.start
        or options.noise
        or options.is_regression
        or StudentFamily in families.values()
    ):
        return NO_FORMS, []
    general, own = families_asked(job.dataset.file.head, options)
    declared = {
        at: Form(LOGARITHM) for at, x in enumerate(families.values()) if x is LognormalFamily
    }
    # Forms keep misfit from becoming groups. One group that is asked for gives the plain means.
    is_open = options.covariances() == ["auto"] and not general and options.counts() != [1]
    free = [
        at for at, (name, x) in enumerate(families.items()) if x.has_covariance and name not in own
    ]
    return Forms(declared), free if is_open else []


def _choice(chosen: Candidate, candidates: list[Candidate], criterion: str) -> Choice:
    def other_count(candidate: Candidate) -> dict[str, Any] | None:
        is_rival = candidate.run and candidate.status in (Status.CONVERGED, Status.SCREENED_OUT)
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
