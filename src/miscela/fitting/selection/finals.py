"""The last round of a selection: exact fits on all the rows, for those that are worth them."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from miscela.budget import SEARCHING
from miscela.context import Context
from miscela.data.threads import in_order
from miscela.diagnostics import Status, worded
from miscela.em import Stop
from miscela.errors import CollapseError
from miscela.fitting.candidates import Candidate, Key
from miscela.fitting.finish import finish, polish
from miscela.fitting.problem import Problem
from miscela.fitting.run import Run
from miscela.fitting.search.samples import FEW_MOVES, challenge
from miscela.fitting.search.search import CAREFUL, LAST_RESORT, Search
from miscela.fitting.search.starts import at
from miscela.fitting.selection.table import SINGULAR, Entry, Table
from miscela.fitting.settings import Settings
from miscela.progress import silent

_ALSO_RAN_WORK, _FEWEST_ITERATIONS = 1e8, 30  # for a candidate that cannot win
_SECOND_CHANCES = 4
_FRUGALITY = 3  # further charges for a parameter, in the second of two guesses at who will win


def on_wider_sample(table: Table, search: Search, wanted: Collection[Key]) -> Table:
    """A table of the finalists on more rows, where the leaders search on."""
    wider, budget = table.on(search), table.context.budget
    entries = list(dict.fromkeys([*_finalists(table, wanted), *table.rivals()[:1]]))

    def resumed(entry: Entry) -> list[Run]:
        return search.runs(entry.run.model, [at(entry.run.params)], CAREFUL)

    found = in_order(resumed, entries, wider.threads([each.key for each in entries]))
    for entry, runs in zip(entries, found, strict=True):
        wider.add(entry.key, runs)
    for entry in wider.leaders()[: table.effort.searched if search.settings.search else 0]:
        if budget.allows("a search of more rows", SEARCHING):
            sound = replace(search, handicap=LAST_RESORT * entry.run.is_sound)
            wider.add(entry.key, [sound.climb(entry.run, table.rng, FEW_MOVES)])
    return wider


def finish_finalists(table: Table, wanted: Collection[Key]) -> dict[Key, Candidate]:
    """If the table is of a sample, only those that lead or are wanted are worth all the rows."""
    problem, context, is_whole = table.problem, table.context, table.search.views.sample.is_whole
    outlying, needed = table.outlier_fits()[:1], {x.key for x in _needed(table, wanted)}
    entries = _finalists(table, wanted) if is_whole else _likeliest(table, wanted)

    def finished(entry: Entry) -> Candidate | None:
        if entry is not entries[0] and not context.budget.allows("the other models", SEARCHING):
            return None
        settings, (k, structure) = problem.settings, entry.key
        if is_whole and entry.key not in needed:
            work = problem.data.census.n_used * entry.run.model.row_cost(k)
            most = max(int(_ALSO_RAN_WORK / work), _FEWEST_ITERATIONS)
            settings = replace(settings, max_iter=min(most, settings.max_iter))
        own, quiet = settings.for_run(f"{k}-{structure.label}"), replace(context, progress=silent)
        runs = (
            challenge(table.search, entry.run, problem.data, quiet.rng) if settings.search else []
        )
        try:
            candidate = finish_best(problem, entry.key, runs or entry.runs, is_whole, own, quiet)
        except CollapseError:
            return problem.candidate(entry.key, Status.COLLAPSED, SINGULAR)
        candidate = polished(problem, candidate) if entry.key in wanted else candidate
        if (run := candidate.run) and entry in outlying and run.count_outlying():
            return candidate.stopped(run.result.stop)
        is_cut = run and run.result.stop is Stop.ITERATION_LIMIT and run.is_sound
        if is_cut and settings.max_iter < problem.settings.max_iter:
            return candidate.marked(Status.SCREENED_OUT, "too far behind to win")
        return candidate

    threads, found = table.threads([x.key for x in entries]) if is_whole else 1, {}
    for done, candidate in enumerate(filter(None, in_order(finished, entries, threads)), 1):
        context.progress("Finishing", done, len(entries))
        found[candidate.key] = candidate
    return found


def finish_best(
    problem: Problem,
    key: Key,
    runs: Iterable[Run],
    is_whole: bool,
    settings: Settings,
    context: Context,
) -> Candidate:
    """The fit from the first run, or from the next if that collapses where it had not before.

    `is_whole` says that the runs saw all the rows, so that no more can save one that collapsed.
    """
    fits, error = (
        list[Run](),
        CollapseError(worded("Every start collapsed. Try fewer {component}s.")),
    )
    for run in runs:
        if run.collapsed and fits:
            continue
        is_lost = run.collapsed and is_whole
        try:
            done = finish(problem.model(key), run.params, problem.data, settings, context, is_lost)
        except CollapseError as collapse:
            error = collapse
            continue
        fits = [*fits, done] if done.collapsed else [done]
        if run.collapsed or not done.collapsed or len(fits) > _SECOND_CHANCES:
            break
    if not fits:
        raise error
    return problem.candidate(key, Status.CONVERGED).fitted(fits[0], problem.data)


def polished(problem: Problem, candidate: Candidate) -> Candidate:
    run = candidate.run and polish(candidate.run, problem.data, problem.settings)
    return candidate.assessed(run, problem.data) if run and run is not candidate.run else candidate


def _needed(table: Table, wanted: Collection[Key]) -> list[Entry]:
    """Those that could win or are wanted, and the best at each number that a reader is shown."""
    ranked = table.ranked()
    firsts = {each.key.n_components: each for each in reversed(ranked)}
    bests = [each for each in ranked if firsts[each.key.n_components] is each]
    shown = bests[:2] if table.problem.settings.open_ended else bests
    return [*table.outlier_fits()[:1], *table.contenders(), *shown, *_entries_of(table, wanted)]


def _finalists(table: Table, wanted: Collection[Key]) -> list[Entry]:
    return _one_each([*_needed(table, wanted), *table.ranked() * table.is_exhaustive])


def _likeliest(table: Table, wanted: Collection[Key]) -> list[Entry]:
    """In turn, the best by a frugal and by a fair guess at the cost on all the rows."""
    fair, count = table.ranked(), table.problem.count_parameters
    charge = _FRUGALITY * (1 - min(1 / table.search.views.sample.scale, 1.0))
    frugal = sorted(fair, key=lambda x: (not x.run.is_sound, x.cost + charge * count(x.key)))
    in_turn = _one_each(each for pair in zip(frugal, fair, strict=True) for each in pair)
    leaders = [*table.outlier_fits()[:1], *in_turn[: table.effort.contenders]]
    return _one_each([*leaders, *_entries_of(table, wanted)])


def _entries_of(table: Table, keys: Iterable[Key]) -> list[Entry]:
    return [entry for key in keys for entry in table.of(key)]


def _one_each(entries: Iterable[Entry]) -> list[Entry]:
    """The first of each candidate."""
    first: dict[Key, Entry] = {}
    for entry in entries:
        first.setdefault(entry.key, entry)
    return list(first.values())
