"""Fitting a mixture, from rows and settings to a model and what to say about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from miscela.data.rows import Rows
from miscela.diagnostics import worded
from miscela.errors import CollapseError, InputError
from miscela.fitting.build import ModelBuilder, structures_to_try
from miscela.fitting.columns import check_domains, count_searched
from miscela.fitting.diagnostics import diagnose_fit, diagnose_selection
from miscela.fitting.run import Run, finish, judged_as_resumed, polish
from miscela.fitting.sample import Sample
from miscela.fitting.search.climb import count_agreeing, explore
from miscela.fitting.search.given import complete_start
from miscela.fitting.search.sampled import explore_samples, search_size, with_rare_rows
from miscela.fitting.search.search import Search
from miscela.fitting.selection.candidates import Candidate, assess, choose
from miscela.fitting.selection.choice import Selection
from miscela.fitting.selection.grid import Grid
from miscela.fitting.selection.race import CandidateKey
from miscela.fitting.selection.refinement import was_cut_short
from miscela.fitting.settings import Settings
from miscela.fitting.support import check_support
from miscela.models.mixture import MixtureModel
from miscela.objectives.mixture import MixtureEM, MixtureParams
from miscela.progress import Progress, silent

_COMPARISON_ROWS = 20_000


class Agreement(NamedTuple):
    """How many of the search's runs ended at the best optimum."""

    reached: int
    tried: int


@dataclass(frozen=True)
class MixtureFit:
    model: MixtureModel
    chosen: Candidate
    """Its log-likelihood, criteria and structure."""
    run: Run
    """Its parameters, effective counts, trace and reason for stopping."""
    floored: MixtureEM
    """The model to give `finish` for a refit."""
    candidates: list[Candidate]
    agreement: Agreement | None
    warnings: list[str]
    """All but a failure to converge, which `run.result` tells."""


def fit_mixture(
    data: Rows, settings: Settings, rng: np.random.Generator, progress: Progress = silent
) -> MixtureFit:
    """Fit one mixture, or choose among several.

    Unless a start or labels fix their order, components are sorted by their means: by the first
    column, and then by the next.
    """
    structures = structures_to_try(settings, data.columns)
    check_support(settings, data, structures)
    width = count_searched(settings.families, data.columns)
    size = search_size(settings.counts[-1], width, list(structures))
    builder = ModelBuilder(settings, data, Sample.draw(data, size, rng))
    key = CandidateKey(builder.counts[-1], next(iter(structures)))
    model = builder.model(*key)
    check_domains(family := model.family, data)
    search = Search(builder.sample, family.embed, settings, is_wide=family.is_for_wide_data)
    if not settings.open_ended and len(builder.counts) * len(structures) == 1:
        chosen, runs = _fit_one(builder, search, key, rng, progress)
        candidates, rival = [chosen], None
    else:
        comparison = builder.sample
        if not comparison.is_whole:
            comparison = Sample.draw(data, max(_COMPARISON_ROWS, size), rng)
            searched, comparison = with_rare_rows(search, model, key, data, rng, comparison)
            search = replace(search, sample=searched)
        grid = Grid(builder, search, rng, data.threads, progress)
        selection = Selection(grid, comparison)
        candidates, rival = selection.run(), selection.rival
        leader = choose(candidates, settings.criterion)
        chosen = _polished(leader, leader.run, builder) if leader.run else leader
        candidates = [chosen if each is leader else each for each in candidates]
        runs = grid.explored.get(CandidateKey(chosen.n_components, chosen.structure), [])
    if chosen.run is None:
        template = "No candidate could be fitted. The simplest: {status_text}."
        raise InputError(worded(template, status_text=candidates[0].status_text))
    keeps_order = settings.start or settings.resume or data.census.n_labelled > 0
    run = chosen.run if keeps_order else _in_stable_order(chosen.run)
    warnings = [*diagnose_fit(run, data.columns), *diagnose_selection(chosen, rival, settings)]
    # A covariance is estimated from the rows that have both of its columns.
    seen = 1 - data.census.n_missing.mean() / data.census.n_used
    fitted = MixtureModel(run.model, run.params, data.columns, run.counts * seen**2)
    floored = builder.model(chosen.n_components, chosen.structure)
    return MixtureFit(fitted, chosen, run, floored, candidates, _agreement(runs), warnings)


def _fit_one(
    builder: ModelBuilder,
    search: Search,
    key: CandidateKey,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Candidate, list[Run]]:
    settings, data, k = builder.settings, builder.data, key.n_components
    model = builder.model(*key)
    runs: list[Run] = []

    def finished(start: MixtureParams, collapsed: bool = False) -> Run:
        return finish(model, start, data, settings, collapsed, progress)

    def plain(turn: int) -> Run:
        start = search.from_groups(search.starts.plain(settings.init_params, k, rng), k)(model)
        own = settings.for_run(str(turn)) if turn else settings
        return finish(model, start, data, own, progress=progress)

    if settings.resume:
        run = finished(settings.resume(model))
    elif settings.start is not None:
        run = finished(complete_start(settings.start, model, k, search, rng))
        run = judged_as_resumed(run, data, settings) if settings.start.is_warm else run
    elif settings.search and not settings.held - {"weights"}:
        progress("Searching", 0, None)
        if k > 1 and not search.sample.is_whole:
            short_runs, runs = explore_samples(search, model, key, data, rng)
        else:
            short_runs = runs = explore(search, model, k, rng)
        run = _first_to_finish(
            short_runs, lambda short: finished(short.params, _lost(short, search))
        )
    else:
        run = search.rank(map(plain, range(settings.n_init)))[0]
    return _polished(builder.candidate(*key), run, builder), runs


def _polished(candidate: Candidate, run: Run, builder: ModelBuilder) -> Candidate:
    if was_cut_short(run, builder.settings.max_iter):
        # It is degenerate, and has been chosen for want of a better.
        model = builder.model(candidate.n_components, candidate.structure)
        run = finish(model, run.params, builder.data, builder.settings, run.collapsed)
    polished = polish(run, builder.data, builder.settings)
    if polished is candidate.run:
        return candidate
    return candidate.fitted(polished, *assess(run.model, polished.params, builder.data))


def _lost(short: Run, search: Search) -> bool:
    """Whether plain maximum likelihood is known to collapse. More rows may yet save it."""
    return short.collapsed and search.sample.is_whole


def _first_to_finish(runs: Sequence[Run], finished: Callable[[Run], Run]) -> Run:
    error = CollapseError(worded("Every start collapsed. Try fewer {component}s."))
    for short in runs:
        try:
            return finished(short)
        except CollapseError as collapse:
            error = collapse
    raise error


def _in_stable_order(run: Run) -> Run:
    model, stats = run.model, run.result.stats
    order = np.lexsort(model.family.expectations(run.params.components).T[::-1])
    params = model.select(run.params, order)
    sums = model.family.reorder(stats.components, order)
    stats = stats._replace(counts=stats.counts[order], components=sums)
    return replace(run, result=run.result._replace(params=params, stats=stats))


def _agreement(runs: Sequence[Run]) -> Agreement | None:
    if len(runs) < 2:
        return None
    return Agreement(count_agreeing(runs), len(runs))
