"""Analysing every part of a table, so that one that fails stops no other."""

import os
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from miscela.analysis.conditions import named
from miscela.analysis.options import Options
from miscela.analysis.parts.result import Parts
from miscela.analysis.parts.splitting import label, path_for, split
from miscela.analysis.planning import Plan
from miscela.analysis.result import Analysis, kept_copy
from miscela.arrays import Integers
from miscela.data.memory import MemoryRows
from miscela.data.threads import count_threads, limited_to
from miscela.errors import InputError
from miscela.files import AnyPath, local_path
from miscela.progress import Progress
from miscela.tables import HeldTable, TableStream, check_output
from miscela.tables.table import CellError
from miscela.words import listed

Analyser = Callable[[Plan, bool], Analysis]
"""Is told whether it may leave the description until that is asked for."""

# Seconds for one part, and for all that are left, that repay sending them and starting workers.
_SLOW_PART, _SLOW_REST = 0.02, 5.0


def map_over_parts(
    source: Any,
    file: TableStream,
    options: Options,
    plan: Callable[[TableStream], Plan],
    analyse: Analyser,
    progress: Progress,
) -> Parts:
    """Each part's analysis. One plan gives all the parts the same columns."""
    assert isinstance(file, HeldTable)
    source, columns = kept_copy(source), named(file.head, options, "by")
    rows = split(file, columns, isinstance(source, str | os.PathLike))
    _check_paths(source, options, rows)
    whole, kept, failures = _plan(plan, file, rows)
    found: dict[Hashable, Analysis] = {}
    positions = {x: kept.searchsorted(own) for x, own in rows.items() if x not in failures}
    results = zip(positions, _analyse_each(analyse, whole, [*positions.values()]), strict=True)
    for done, (value, result) in enumerate(results, 1):
        if isinstance(result, str):
            failures[value] = result
        else:
            found[value], result._source, result._rows = result, source, rows[value]
        progress("Fitting parts", done, len(positions))
    if not found:
        first = next(iter(rows))
        raise InputError(f"No part could be fitted. The first is {label(first)}: {failures[first]}")
    failures = {x: failures[x] + _remove_earlier(options, x) for x in rows if x in failures}
    return Parts(tuple(columns), rows, found, failures, whole.choice.used, file.head, source)


def _plan(
    plan: Callable[[TableStream], Plan], whole: HeldTable, rows: Mapping[Hashable, Integers]
) -> tuple[Plan, Integers, dict[Hashable, str]]:
    """The parts that have no bad cell as one, the rows that it has, and why the others failed."""
    failures: dict[Hashable, str] = {}
    values, owners = list(rows), np.empty(whole.head.frame.height, np.intp)
    for index, own in enumerate(rows.values()):
        owners[own] = index
    file, kept = whole, np.arange(len(owners))
    while True:
        try:
            return _with_numbers(plan(file)), kept, failures
        except CellError as error:
            # All at once, since a plan takes a pass over the whole table.
            (is_bad, complaint), table = error.fault, file.head
            first = is_bad.argmax()
            bad = np.flatnonzero(is_bad) if error.column in table.frame else np.array([first])
            failed, firsts = np.unique(owners[kept[bad]], return_index=True)
            for owner, row in zip(failed, bad[firsts].tolist(), strict=True):
                failures[values[owner]] = (
                    str(error) if row == first else f"{table.cell(row, error.column)} {complaint}"
                )
            if not len(kept := kept[~np.isin(owners[kept], failed)]):
                raise InputError(next(iter(failures.values()))) from None
            file = whole.take(kept)


def _with_numbers(plan: Plan) -> Plan:
    """With its rows as a matrix, unless each part has to code its own categories or the like."""
    options, dataset = plan.options, plan.dataset
    has_limits = dataset.file.head.censored.intersection(dataset.names)
    if dataset.categorical or has_limits or options.labels or options.holdout:
        return plan
    return replace(plan, dataset=replace(dataset, numbers=cast(MemoryRows, dataset.rows())))


def _analyse_each(
    analyse: Analyser, whole: Plan, positions: Sequence[Integers]
) -> Iterator[Analysis | str]:
    """In order. Threads would mostly wait for Python, so slow parts are shared among processes."""

    def part(rows: Integers) -> Plan:
        return replace(whole, dataset=whole.dataset.take(rows))

    n_threads, seconds, done = count_threads(None), [0.0], 0
    while n_left := len(positions) - done:
        pace, n_jobs = min(seconds[-2:]), min(n_threads, n_left)  # A first use loads kernels.
        if n_jobs > 1 and pace >= max(_SLOW_PART, _SLOW_REST / n_left):
            from joblib import Parallel, delayed

            tasks = map(delayed(partial(_attempt_in_worker, analyse)), map(part, positions[done:]))
            with suppress(BrokenExecutor):
                for result in Parallel(n_jobs, return_as="generator", max_nbytes=None)(tasks):
                    done += 1
                    yield result
            n_threads = 1  # If a worker was lost, most likely for want of memory, go on alone.
            continue
        begun = time.perf_counter()
        result = _attempt(analyse, part(positions[done]), may_defer=True)
        seconds.append(time.perf_counter() - begun)
        done += 1
        yield result


def _attempt(analyse: Analyser, part: Plan, may_defer: bool) -> Analysis | str:
    """The analysis, or why there is none."""
    try:
        return analyse(part, may_defer)
    except MemoryError:
        raise
    except InputError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def _attempt_in_worker(analyse: Analyser, part: Plan) -> Analysis | str:
    with limited_to(1):
        return _attempt(analyse, part, may_defer=False)


def _patterns(options: Options) -> list[tuple[AnyPath, str]]:
    """The paths from which each part's files are named, and the kind of each."""
    asked = (options.save, "model"), (options.rules, "model"), (options.report, "report")
    return [(pattern, kind) for pattern, kind in asked if pattern]


def _remove_earlier(options: Options, value: Hashable) -> str:
    """A failed part's files would pass for current. `_check_paths` has seen that they are ours."""
    paths = [local_path(path_for(pattern, value)) for pattern, _ in _patterns(options)]
    stale = [path for path in paths if path.is_file() and path.stat().st_size]
    for path in stale:
        path.unlink()
    return f" Removed {listed(map(str, stale))}, of an earlier run." if stale else ""


def _check_paths(source: Any, options: Options, values: Iterable[Hashable]) -> None:
    for pattern, kind in _patterns(options):
        taken: dict[str, Hashable] = {}
        for value in values:
            path = path_for(pattern, value)
            check_output(path, [source], kind)
            if (other := taken.setdefault(path.name.casefold(), value)) != value:
                raise InputError(
                    f"The parts {label(other)} and {label(value)} would share {path} on a disk "
                    "that ignores letter case. Spell them alike, or further apart."
                )
