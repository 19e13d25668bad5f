"""The first round of a selection: short runs for the candidates that were asked for."""

import math

from miscela.budget import SEARCHING
from miscela.fitting.candidates import Key
from miscela.fitting.selection.neighbours import from_above, lend, own_starts
from miscela.fitting.selection.table import Table

_FREEST = ("VII", "VVI", "EEE", "VVV")  # of their kinds, so that they find what the others would
_RISES = 2  # of the cost in a row, after which a structure retires and the count stops rising


def ascend(table: Table) -> None:
    """Fill the table. The freest structures go first, so that the rest know what they must beat."""
    problem, context, done = table.problem, table.context, list[int]()
    breadth = 2 if table.is_exhaustive else 1
    for k in problem.counts:
        if reason := _reason_to_stop(table, k, done):
            table.skipped |= {key: reason for key in table.asked if key.n_components >= k}
            break
        context.progress("Searching", len(done), len(problem.counts))
        keys = _entrants(table, k, done)
        table.try_starts(own_starts(table, keys, breadth))
        for entry in table.ranked(k)[:breadth]:
            lend(table, entry, [key.structure for key in keys])
        done.append(k)
    for k in reversed(done) if table.is_exhaustive else done:
        if not context.budget.allows("every shape of the groups", SEARCHING):
            return
        if table.is_exhaustive:
            table.try_starts({x: from_above(table, x) for x in _entrants(table, k, done)})
        for entry in table.ranked(k)[:1]:
            lend(table, entry, table.structures)


def _entrants(table: Table, k: int, done: list[int]) -> list[Key]:
    """Those that get starts of their own: the freest until they retire, and the leader's."""
    keys = [key for x in table.structures if table.problem.can_fit(key := Key(k, x))]
    if table.is_exhaustive:
        return keys
    freest = [key for key in keys if key.structure.name in _FREEST or key.structure.details]
    active = [key for key in freest or keys if not _has_retired(table, key, done)]
    leading = [each.key.structure for each in table.ranked()[:1]]
    return [key for key in keys if key in active or key.structure in leading] or keys[:1]


def _has_retired(table: Table, key: Key, done: list[int]) -> bool:
    """Whether its structure has lately done worse than with fewer components, or was left out."""
    keys = [Key(count, key.structure) for count in done]
    if keys and keys[-1] not in table.tried:
        return True
    costs = [
        min((each.cost for each in table.of(x) if not each.sits_on_ties), default=math.inf)
        for x in keys
    ]
    return len(keys) > _RISES and min(costs[-_RISES:]) > min(costs[:-_RISES])


def _reason_to_stop(table: Table, k: int, done: list[int]) -> str | None:
    if not table.entries:
        return None
    if table.problem.settings.open_ended and not table.is_exhaustive:
        costs = [each.cost for count in done[-1 - _RISES :] for each in table.ranked(count)[:1]]
        if len(costs) > _RISES and costs == sorted(costs) and not table.outlier_fits():
            return "past the best number of groups"
    is_due = table.context.budget.allows(f"{k} or more groups", SEARCHING)
    return None if is_due else "not tried within the time limit"
