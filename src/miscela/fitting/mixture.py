"""Fitting a mixture, from rows and settings to a model and what to say about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from miscela.data.rows import Rows
from miscela.distributions.mixture import MixtureModel
from miscela.errors import CollapseError, InputError
from miscela.fitting.cautions import fit_cautions, selection_cautions
from miscela.fitting.criteria import Candidate, assess, choose
from miscela.fitting.given import complete_start
from miscela.fitting.grid import Cell, Grid
from miscela.fitting.progress import Progress, silent
from miscela.fitting.recipe import Recipe, structures_to_try
from miscela.fitting.runs import Run, finish, judged_as_resumed, polish
from miscela.fitting.sample import Sample
from miscela.fitting.sampled import explore_samples, search_size, with_rare_rows
from miscela.fitting.search import Search
from miscela.fitting.selection import Selection
from miscela.fitting.settings import Settings
from miscela.fitting.support import check_support
from miscela.fitting.trials import was_cut_short
from miscela.models.mixture import MixtureEM, MixtureParams

_SCREEN_ROWS = 20_000
_SAME_OPTIMUM = 2.0  # rough runs stop this short of theirs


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
    guarded: MixtureEM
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
    size = search_size(settings.counts[-1], len(data.columns), list(structures))
    recipe = Recipe(settings, data, Sample.draw(data, size, rng))
    cell = Cell(recipe.counts[-1], next(iter(structures)))
    model = recipe.model(*cell)
    search = Search(recipe.sample, model.family.embed, settings)
    if not settings.open_ended and len(recipe.counts) * len(structures) == 1:
        chosen, runs = _fit_one(recipe, search, cell, rng, progress)
        candidates, rival = [chosen], None
    else:
        screen = recipe.sample
        if not screen.is_whole:
            screen = Sample.draw(data, max(_SCREEN_ROWS, size), rng)
            searched, screen = with_rare_rows(search, model, cell, data, rng, screen)
            search = replace(search, sample=searched)
        grid = Grid(recipe, search, rng, data.threads, progress)
        selection = Selection(grid, screen)
        candidates, rival = selection.run(), selection.rival
        leader = choose(candidates, settings.criterion)
        chosen = _polished(leader, leader.run, recipe) if leader.run else leader
        candidates = [chosen if each is leader else each for each in candidates]
        runs = grid.explored.get(Cell(chosen.n_components, chosen.structure), [])
    if chosen.run is None:
        raise InputError(f"No candidate could be fitted. The simplest: {candidates[0].status}.")
    keeps_order = settings.start is not None or data.census.n_labelled > 0
    run = chosen.run if keeps_order else _in_stable_order(chosen.run)
    warnings = [*fit_cautions(run, data.columns), *selection_cautions(chosen, rival, settings)]
    fitted = MixtureModel(run.model, run.params, data.columns)
    guarded = recipe.model(chosen.n_components, chosen.structure)
    return MixtureFit(fitted, chosen, run, guarded, candidates, _agreement(runs), warnings)


def _fit_one(
    recipe: Recipe, search: Search, cell: Cell, rng: np.random.Generator, progress: Progress
) -> tuple[Candidate, list[Run]]:
    settings, data, k = recipe.settings, recipe.data, cell.n_components
    model = recipe.model(*cell)
    runs: list[Run] = []

    def finished(start: MixtureParams, collapsed: bool = False) -> Run:
        return finish(model, start, data, settings, collapsed, progress)

    def plain(turn: int) -> Run:
        start = search.from_groups(search.starts.plain(settings.init_params, k, rng), k)(model)
        own = settings.for_run(str(turn)) if turn else settings
        return finish(model, start, data, own, progress=progress)

    if settings.start is not None:
        run = finished(complete_start(settings.start, model, k, search, rng))
        run = judged_as_resumed(run, data, settings) if settings.start.is_warm else run
    elif settings.search and not settings.held - {"weights"}:
        progress("Searching", 0, None)
        if k > 1 and not search.sample.is_whole:
            roughs, runs = explore_samples(search, model, cell, data, rng)
        else:
            roughs = runs = search.explore(model, k, rng)
        run = _first_to_finish(roughs, lambda rough: finished(rough.params, _lost(rough, search)))
    else:
        run = search.rank(map(plain, range(settings.n_init)))[0]
    return _polished(recipe.candidate(*cell), run, recipe), runs


def _polished(candidate: Candidate, run: Run, recipe: Recipe) -> Candidate:
    if was_cut_short(run, recipe.settings.max_iter):
        # It is flawed, and has been chosen for want of a better.
        model = recipe.model(candidate.n_components, candidate.structure)
        run = finish(model, run.params, recipe.data, recipe.settings, run.collapsed)
    polished = polish(run, recipe.data, recipe.settings)
    if polished is candidate.run:
        return candidate
    return candidate.fitted(polished, *assess(run.model, polished.params, recipe.data))


def _lost(rough: Run, search: Search) -> bool:
    """Whether plain maximum likelihood is known to collapse. More rows may yet save it."""
    return rough.collapsed and search.sample.is_whole


def _first_to_finish(runs: Sequence[Run], finished: Callable[[Run], Run]) -> Run:
    error = CollapseError("Every start collapsed. Try fewer components.")
    for rough in runs:
        try:
            return finished(rough)
        except CollapseError as collapse:
            error = collapse
    raise error


def _in_stable_order(run: Run) -> Run:
    model, stats = run.model, run.result.stats
    order = np.lexsort(model.family.expectations(run.params.components).T[::-1])
    params = model.select(run.params, order)
    sums = model.family.reorder(stats.components, order)
    stats = stats._replace(mass=stats.mass[order], components=sums)
    return replace(run, result=run.result._replace(params=params, stats=stats))


def _agreement(runs: Sequence[Run]) -> Agreement | None:
    if len(runs) < 2:
        return None
    reached = sum(abs(run.objective - runs[0].objective) < _SAME_OPTIMUM for run in runs)
    return Agreement(reached, len(runs))
