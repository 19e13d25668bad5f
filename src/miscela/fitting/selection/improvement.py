"""The second round of a selection: the leaders converge, help their neighbours, and are searched.

Whatever one of these steps finds can change who leads, so they repeat until none has more to do.
"""

import math
from collections import Counter
from dataclasses import replace
from itertools import islice

from miscela.budget import SEARCHING
from miscela.covariance import Structure
from miscela.fitting.candidates import Key
from miscela.fitting.search.search import LAST_RESORT, SAME_OPTIMUM
from miscela.fitting.selection.neighbours import own_starts, reshape, resize
from miscela.fitting.selection.table import Entry, Table

_PAST_THE_CHOICE = 2  # groups that are tried beyond the leader's, and shown in an open fit table


def improve(table: Table, every_count: bool) -> None:
    """`every_count` gives the full search to each row of the fit table too."""
    context, shared = table.context, dict[tuple[Entry, object], float]()
    searched_alone = set[Key]()
    while table.entries and context.budget.allows("comparing the leaders", SEARCHING):
        context.progress("Comparing", len(table.searched), None)
        leaders, rows = _leaders(table), table_rows(table) if every_count else []
        due = (
            (entry, step)
            for entry in leaders
            for step in (resize, reshape)
            if entry.cost < shared.get((entry, step), math.inf) - 2 * SAME_OPTIMUM
        )
        if table.converge(leaders[:1]):
            continue
        if further := _further(table, leaders[0].key):
            table.try_starts(own_starts(table, further[:1], 1))
        elif task := next(due, None):
            entry, step = task
            if not table.converge([entry]):
                shared[task] = entry.cost
                step(table, entry)
        elif table.converge(_first_entries(table) if table.is_exhaustive else leaders):
            continue
        elif not table.problem.settings.search:
            return
        elif key := _unsearched(table, leaders) or next(
            (key for key in rows if key not in searched_alone), None
        ):
            _search(table, key, key in rows)
            searched_alone |= {key} & {*rows}
        else:
            return


def _further(table: Table, leader: Key) -> list[Key]:
    """The leader's structure with a few more components, since one more may not be enough."""
    problem, (k, structure) = table.problem, leader
    most = k + _PAST_THE_CHOICE
    if k < problem.counts[-1]:
        most = min(most, problem.counts[-1])
    keys = [Key(count, structure) for count in range(k, most + 1) if problem.allows(count)]
    return [key for key in keys if key not in table.started and problem.can_fit(key)]


def _leaders(table: Table) -> list[Entry]:
    """The best of the leading structures in turn, and a spurious fit that may hide a sound one."""
    places, leaders = Counter[Structure](), table.leaders()

    def place_in_its_structure(entry: Entry) -> int:
        places[entry.key.structure] += 1
        return places[entry.key.structure]

    in_turn = sorted(leaders, key=place_in_its_structure)[: table.effort.contenders]
    ahead = (x for x in table.ranked() if x.cost < leaders[0].cost)
    if table.is_exhaustive:
        return [*in_turn, *islice(ahead, table.effort.searched)]
    spurious = (x for x in ahead if not x.run.collapsed)
    return [*in_turn, *islice(spurious, table.effort.searched // 2)]


def table_rows(table: Table) -> list[Key]:
    """Those of the fit table: each number that was asked for, in the leader's structure.

    Where none were named they end a little past the leader, since larger fits have the most optima.
    """
    problem, (k, structure) = table.problem, table.leaders()[0].key
    counts = {*problem.counts, *(key.n_components for key in table.tried)}
    is_cut = problem.settings.open_ended and table.context.budget.pick(True, True, False)
    keys = [Key(x, structure) for x in sorted(counts) if not is_cut or x <= k + _PAST_THE_CHOICE]
    return list(filter(problem.can_fit, keys))


def _first_entries(table: Table) -> list[Entry]:
    return [each for key in table.listed() for each in table.of(key)[:1]]


def _unsearched(table: Table, leaders: list[Entry]) -> Key | None:
    """A margin means little unless the runner-up was searched as well as the winner."""
    keys = [each.key for each in leaders[: None if table.is_exhaustive else table.effort.searched]]
    keys += [x.key for x in table.ranked() if x.key.n_components != keys[0].n_components][:1]
    return next((key for key in keys if key not in table.searched), None)


def _search(table: Table, key: Key, is_row: bool) -> None:
    outlying = [each for each in table.outlier_fits() if each.key == key]
    search = replace(table.search, handicap=0.0 if outlying else LAST_RESORT)
    runs_on = is_row or table.is_exhaustive
    threshold = -math.inf if runs_on else table.threshold(key, table.ranked()[0])
    model, known = table.problem.model(key), [each.run for each in outlying or table.of(key)[:1]]
    runs = search.best_optima(model, key.n_components, table.rng, known, threshold, is_row)
    table.searched[key] = [run.objective for run in runs]
    table.add(key, runs)
