"""Starts that one candidate's fit gives its neighbours, in size, in structure and in factors."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from miscela.covariance import Structure
from miscela.fitting.candidates import Key
from miscela.fitting.search import moves
from miscela.fitting.search.starts import (
    Start,
    at,
    fresh,
    from_memberships,
    model_specific,
    unnumbered,
)
from miscela.fitting.selection.table import Entry, Table

_CHANCE_GAIN = 0.8  # Wilks: a needless parameter adds 1 to twice the log-likelihood, on average
_MOST_SPLITS, _REMOVALS = 9, 3  # where every candidate is seen through


def reshape(table: Table, entry: Entry) -> None:
    """Start the other structures from an entry's groups."""
    lend(table, entry, [*table.structures, *_other_ranks(table, entry.key)])


def resize(table: Table, entry: Entry) -> None:
    """Start its structure with a component more and one fewer. A faulty component is moved."""
    problem, (k, structure), run = table.problem, entry.key, entry.run
    views = table.search.views
    starts: dict[Key, Iterable[Start]] = {}
    if problem.allows(k + 1) and k <= table.leaders()[0].key.n_components + 1:
        starts[Key(k + 1, structure)] = islice(moves.splits(views, run.model, run.params), 2)
    faulty = [] if run.is_sound else [each.component for each in run.faults]
    fewer = list(islice(moves.removals(views.sample, run.model, run.params, faulty), 2 * (k > 1)))
    if problem.allows(k - 1):
        starts[Key(k - 1, structure)] = map(at, fewer)
    if faulty and fewer:
        starts[entry.key] = islice(moves.splits(views, run.model, fewer[0]), 3)
    table.try_starts({key: own for key, own in starts.items() if problem.can_fit(key)})


def own_starts(table: Table, keys: list[Key], breadth: int) -> dict[Key, Iterator[Start]]:
    """For candidates of one size: splits of their fits with a component fewer, and fresh starts."""
    views, rng, starts = table.search.views, table.rng, dict[Key, Iterator[Start]]()
    shared = list(islice(fresh(views, keys[0].n_components, rng), breadth)) if keys else []
    most = _MOST_SPLITS if table.is_exhaustive else breadth
    for key in keys:
        smaller = _best_of(table, key._replace(n_components=key.n_components - 1))
        splits = [islice(moves.splits(views, x.run.model, x.run.params), most) for x in smaller]
        own = list(model_specific(views, table.problem.model(key), key.n_components, rng))
        starts[key] = chain(*splits, own, shared)
    table.started.update(keys)
    return starts


def from_above(table: Table, key: Key) -> Iterator[Start]:
    """The fits with one component more, each without one of its least needed."""
    for entry in _best_of(table, key._replace(n_components=key.n_components + 1)):
        fewer = moves.removals(table.search.views.sample, entry.run.model, entry.run.params)
        yield from map(at, islice(fewer, _REMOVALS))


def lend(table: Table, entry: Entry, structures: Iterable[Structure]) -> None:
    """Start other structures from an entry's groups: the freest first, which bound the rest."""
    problem, views, k = table.problem, table.search.views, entry.key.n_components
    groups, memberships = moves.memberships_in(entry.run, views.sample)
    grouping, start = hash(unnumbered(groups, k)), from_memberships(views.sample, memberships)
    table.lent.add((entry.key, grouping))
    keys = [key for x in structures if (key := Key(k, x), grouping) not in table.lent]
    for key in sorted(filter(problem.can_fit, keys), key=problem.count_parameters, reverse=True):
        table.lent.add((key, grouping))
        if reason := _reason_to_skip(table, key):
            table.skipped[key] = reason
            continue
        is_new = key not in table.tried and key.structure.n_factors
        own = model_specific(views, problem.model(key), k, table.rng) if is_new else ()
        table.try_starts({key: chain([start], own)})


def _best_of(table: Table, key: Key) -> list[Entry]:
    """The sound entry, and the degenerate one if it scores better."""
    entries = table.of(key)
    return [each for each in entries if each.cost <= entries[0].cost]


def _reason_to_skip(table: Table, key: Key) -> str | None:
    problem, effort, (k, structure) = table.problem, table.effort, key
    if table.is_exhaustive and k in problem.counts:
        return "it has been fitted" if k == 1 else None
    if _is_bounded(table, key):
        return "it cannot make up for its parameters"
    fewer = [table.of(Key(count, structure)) for count in range(1, k)]
    if (
        sum(all(each.sits_on_ties for each in entries) for entries in [*filter(None, fewer)][-2:])
        > 1
    ):
        return "it collapses with fewer groups"
    if key in table.tried:
        return None
    if problem.count_shared_angles(structure) > max(effort.shared_angles, len(problem.sample)):
        return "too few rows for shared axes in so many columns"  # they would creep on for ever
    if problem.pass_work(key) > effort.candidate_work and not structure.n_factors:
        return "too slow on so many columns at this effort"
    return None


def _is_bounded(table: Table, key: Key) -> bool:
    """Whether a freer structure has done so badly that this one cannot win.

    It can gain no more than that one, less what that one's further parameters gain by chance.
    """
    if key.structure.n_factors or not table.entries:
        return False
    count, threshold = table.problem.count_parameters, table.threshold(key, table.ranked()[0])
    for structure in table.structures:
        if structure != key.structure and not structure.n_factors and structure.contains(key[1]):
            freer = key._replace(structure=structure)
            reach = [x.run.objective + x.run.projected_gain for x in table.of(freer)]
            if reach and max(reach) - _CHANCE_GAIN * (count(freer) - count(key)) / 2 < threshold:
                return True
    return False


def _other_ranks(table: Table, key: Key) -> list[Structure]:
    """For a factor analyser: twice its factors, or those halfway to the nearest that were tried."""
    if not (q := key.structure.n_factors):
        return []
    offered = {each.n_factors: each for each in table.problem.structures if each.n_factors}
    known = {x.structure.n_factors for x in table.tried if x.n_components == key.n_components}
    below = max((each for each in known if each < q), default=0)
    above = min((each for each in known if each > q), default=None)
    wanted = (below + q) // 2, min(2 * q, max(offered)) if above is None else (q + above + 1) // 2
    return [offered[each] for each in wanted if each in offered and each not in known]
