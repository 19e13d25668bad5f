"""The last round of a selection: exact fits on all the rows, for those that are worth them."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from miscela.budget import SEARCHING
from miscela.context import Context
from miscela.data.threads import in_order
from miscela.diagnostics import Status, worded
from miscela.em import Stop
from miscela.errors import CollapseError
from miscela.fitting.candidates import Candidate, Key, choose
from miscela.fitting.finish import finish, polish
from miscela.fitting.problem import Problem
from miscela.fitting.run import Run
from miscela.fitting.search.search import Search
from miscela.fitting.search.starts import at
from miscela.fitting.selection.improvement import improve
from miscela.fitting.selection.table import SINGULAR, Entry, Table
from miscela.fitting.settings import Settings
from miscela.progress import silent

_ALSO_RAN_WORK, _FEWEST_ITERATIONS = 1e8, 30  # for a candidate that cannot win
_SECOND_CHANCES = 4


def on_wider_sample(table: Table, search: Search, wanted: Collection[Key]) -> Table:
    """A table of the finalists on more rows, where the leaders are improved again."""
    wider = table.on(search)
    keys = [*_finalists(table, wanted), *(each.key for each in table.rivals()[:1])]
    wider.try_starts({key: [at(each.run.params) for each in table.of(key)] for key in keys})
    improve(wider, every_count=False)
    return wider


def finish_finalists(table: Table, wanted: Collection[Key]) -> dict[Key, Candidate]:
    """The finalists' fits to all the rows. Where passes are cheap, the rest get a limited run."""
    problem, context, is_whole = table.problem, table.context, table.is_whole
    outlying, needed = table.outlier_fits()[:1], _finalists(table, wanted)
    others = table.ranked() if table.is_exhaustive and is_whole else []
    # A rare group can be a mere handful of a sample's rows, and yet sound among all of them.
    rare = [x for x in table.rivals() if table.scaled_up(x).is_sound][: table.effort.contenders]
    entries = [*dict.fromkeys([*_first_of_each([*needed.values(), *others]).values(), *rare])]

    def finished(entry: Entry) -> Candidate | None:
        if entry is not entries[0] and not context.budget.allows("the other models", SEARCHING):
            return None
        settings, (k, structure) = problem.settings, entry.key
        if entry.key not in needed and entry not in rare:
            work = problem.data.census.n_used * entry.run.model.row_cost(k)
            most = max(int(_ALSO_RAN_WORK / work), _FEWEST_ITERATIONS)
            settings = replace(settings, max_iter=min(most, settings.max_iter))
        own = settings.for_run(f"{k}-{structure.label}{'-rare' * (entry in rare)}")
        quiet = replace(context, progress=silent)
        try:
            candidate = finish_best(problem, entry.key, entry.runs, is_whole, own, quiet)
        except CollapseError:
            return problem.candidate(entry.key, Status.COLLAPSED, SINGULAR)
        candidate = polished(problem, candidate) if entry.key in wanted else candidate
        if (run := candidate.run) and entry in outlying and run.count_outlying():
            return candidate.stopped(run.result.stop)
        is_cut = run and run.result.stop is Stop.ITERATION_LIMIT and run.is_sound
        if is_cut and settings.max_iter < problem.settings.max_iter:
            return candidate.marked(Status.SCREENED_OUT, "too far behind to win")
        return candidate

    threads = table.threads([x.key for x in entries]) if is_whole else 1
    found: dict[Key, Candidate] = {}
    for done, candidate in enumerate(filter(None, in_order(finished, entries, threads)), 1):
        context.progress("Finishing", done, len(entries))
        earlier = found.get(candidate.key, candidate)
        found[candidate.key] = choose([earlier, candidate], problem.settings.criterion)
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


def _finalists(table: Table, wanted: Collection[Key]) -> dict[Key, Entry]:
    """Those that could win or are wanted, and the best at each number that a reader is shown."""
    counts = dict.fromkeys(each.key.n_components for each in table.ranked())
    bests = [table.ranked(k)[0] for k in counts]
    shown = bests[:2] if table.problem.settings.open_ended else bests
    contenders = table.contenders()[: None if table.is_whole else table.effort.contenders]
    asked = (entry for key in wanted for entry in table.of(key))
    return _first_of_each([*table.outlier_fits()[:1], *contenders, *shown, *asked])


def _first_of_each(entries: Iterable[Entry]) -> dict[Key, Entry]:
    first: dict[Key, Entry] = {}
    for entry in entries:
        first.setdefault(entry.key, entry)
    return first
