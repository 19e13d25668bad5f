"""From a problem to its fit: where the number and the structure of components are chosen."""

from collections.abc import Sequence
from dataclasses import replace

from miscela import policy
from miscela.context import Context
from miscela.diagnostics import Status, worded
from miscela.errors import InputError
from miscela.fitting.candidates import Candidate, Key, choose
from miscela.fitting.diagnostics import diagnose_selection
from miscela.fitting.finish import finish, judged_as_resumed
from miscela.fitting.problem import Fit, Problem
from miscela.fitting.sample import Sample
from miscela.fitting.search.given import complete_start
from miscela.fitting.search.samples import widen, with_rare_rows
from miscela.fitting.search.search import SAME_OPTIMUM, Search
from miscela.fitting.search.starts import plain
from miscela.fitting.search.views import Views
from miscela.fitting.selection.ascent import ascend
from miscela.fitting.selection.finals import (
    finish_best,
    finish_finalists,
    on_wider_sample,
    polished,
)
from miscela.fitting.selection.heldout import cross_validate
from miscela.fitting.selection.improvement import improve, table_rows
from miscela.fitting.selection.rounding import fits_of_the_rounding
from miscela.fitting.selection.table import Table
from miscela.fitting.settings import Settings

_WIDENING = 8
_COMPARISON_ROWS = 20_000


def select(problem: Problem, context: Context, every_count: bool = False) -> Fit:
    """The fit of the one candidate, or of the best of several.

    `every_count` gives each number of components the search that it would get alone, as a table
    that compares them needs. Otherwise the effort goes to those that could win.
    """
    settings, last = problem.settings, Key(problem.counts[-1], next(iter(problem.structures)))
    if not settings.open_ended and len(problem.counts) * len(problem.structures) == 1:
        return _fit_alone(problem, last, settings, context)
    search, wider = _searches(problem, last, max(_COMPARISON_ROWS, problem.sample_size), context)
    table = Table(problem, search, context)
    ascend(table)
    improve(table, every_count)
    rows = table_rows(table) if every_count and table.entries else []
    scores = cross_validate(table, wider.views.sample) if settings.criterion == "heldout" else {}
    wanted = [*rows, *sorted(scores, key=lambda key: -scores[key])[: table.effort.contenders]]
    final = table if wider is search else on_wider_sample(table, wider, wanted)
    finished = finish_finalists(final, wanted)
    if is_reviewed := settings.allows_floor and not scores:
        finished |= {each.key: each for each in fits_of_the_rounding(problem, finished.values())}
    while True:
        candidates = [
            finished.get(key) or (final if key in final.tried else table).candidate(key)
            for key in table.listed()
        ]
        candidates = [replace(x, heldout=scores.get(x.key)) if scores else x for x in candidates]
        best = choose(candidates, settings.criterion)
        if best.run is None or best.key in finished:
            break
        # For want of a better, it is one that was passed over, and has yet to see all the rows.
        finished[best.key] = finish_best(problem, best.key, [best.run], False, settings, context)
    rival = _ruled_out(final) if is_reviewed and best.run and best.run.is_sound else None
    fit = _concluded(problem, best, candidates, table.ends(best.key, best.is_sound), rival)
    return replace(fit, searched_counts=[key.n_components for key in rows])


def sketch(problem: Problem, context: Context) -> Table:
    """A selection's first round on all the rows, which must be few, with its leader converged."""
    problem.sample = Sample.of(problem.data.take_all(), problem.data)
    key = Key(problem.counts[-1], next(iter(problem.structures)))
    ascend(table := Table(problem, _searches(problem, key, 0, context)[0], context))
    table.converge(table.ranked()[:1])
    return table


def with_one_fewer(problem: Problem, key: Key, context: Context) -> Candidate:
    """A candidate's neighbour, fitted only for comparison, and so without the checkpoint."""
    fewer = key._replace(n_components=key.n_components - 1)
    return _fit_alone(problem, fewer, replace(problem.settings, checkpoint=None), context).chosen


def _fit_alone(problem: Problem, key: Key, settings: Settings, context: Context) -> Fit:
    """The fit of one candidate: from a given start, from plain ones, or by the search."""
    data, rng, k = problem.data, context.rng, key.n_components
    model, objectives = problem.model(key), []
    if settings.search and not (settings.resume or settings.start or settings.held - {"weights"}):
        context.progress("Searching", 0, None)
        search, wider = _searches(problem, key, _WIDENING * problem.sample_size * (k > 1), context)
        # Any table has a row or two on which a spare component would gain a little.
        search, wider = (replace(x, handicap=policy.DECISIVE) for x in (search, wider))
        runs = search.best_optima(model, k, rng)
        objectives = [run.objective for run in runs]
        widened = widen(wider, runs[0], rng) if runs and wider.rows is not search.rows else []
        candidate = finish_best(
            problem, key, [*widened, *runs], problem.sample.is_whole, settings, context
        )
        return _concluded(problem, candidate, [candidate], objectives)
    views = Views(problem.sample, model)
    if settings.resume:
        run = finish(model, settings.resume(model, problem.forms), data, settings, context)
    elif given := settings.start:
        start = complete_start(given, views, k, settings.init_params, rng)
        run = finish(model, start, data, settings, context)
        run = judged_as_resumed(run, data, settings) if given.is_warm else run
    else:
        runs = []
        for turn in range(settings.n_init):
            start = plain(views, settings.init_params, k, rng)(model)
            own = settings.for_run(str(turn)) if turn else settings
            runs.append(finish(model, start, data, own, context))
        run = Search(views, data, settings, context.budget).rank(runs)[0]
    candidate = problem.candidate(key, Status.CONVERGED).fitted(run, data)
    return _concluded(problem, candidate, [candidate], objectives)


def _searches(problem: Problem, key: Key, size: int, context: Context) -> tuple[Search, Search]:
    """On the problem's sample, and on one of this size. They are the same if the first is whole."""
    sample, rng = problem.sample, context.rng
    search = Search(
        Views(sample, problem.model(key)), sample.rows, problem.settings, context.budget
    )
    if sample.is_whole or not size:
        return search, search
    wider = Sample.draw(problem.data, size, rng)
    samples = with_rare_rows(search.views, key.n_components, problem.data, rng, wider)
    return search.on(samples[0]), search.on(samples[1])


def _ruled_out(table: Table) -> Candidate | None:
    """The best rival, unless it is sound on all the rows, and so has had its chance."""
    for entry in table.rivals()[:1]:
        if not (run := table.scaled_up(entry)).is_sound:
            return table.problem.candidate(entry.key, Status.SPURIOUS).faulted(run)
    return None


def _concluded(
    problem: Problem,
    best: Candidate,
    candidates: Sequence[Candidate],
    objectives: Sequence[float],
    rival: Candidate | None = None,
) -> Fit:
    """`objectives` are where the starts of its search ended, the best first."""
    if (chosen := polished(problem, best)).run is None:
        template = "No candidate could be fitted. The simplest: {status_text}."
        raise InputError(worded(template, status_text=candidates[0].status_text))
    run = problem.ordered(chosen.run)
    chosen = replace(chosen, run=run)
    n_agreeing = sum(abs(each - objectives[0]) < SAME_OPTIMUM for each in objectives)
    return Fit(
        problem,
        problem.fitted_model(run),
        chosen,
        run,
        [chosen if each is best else each for each in candidates],
        [*problem.diagnose(run), *diagnose_selection(chosen, rival, problem.settings)],
        (n_agreeing, len(objectives)) if len(objectives) > 1 else (),
    )
