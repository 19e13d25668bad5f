"""Fitting every part of a table, so that one that fails stops no other."""

import os
import time
from collections import deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from miscela.analysis.conditions import named
from miscela.analysis.dataset import Dataset
from miscela.analysis.options import Options
from miscela.analysis.outputs import Writer, write_each
from miscela.analysis.parts.part import TablePart, attempt, rows_of
from miscela.analysis.parts.result import Parts
from miscela.analysis.parts.splitting import label, path_for, split
from miscela.analysis.planning import Plan
from miscela.analysis.result import Analysis
from miscela.analysis.running import Request, running
from miscela.arrays import Integers
from miscela.data.memory import MemoryRows
from miscela.data.source import library_of
from miscela.data.threads import count_threads
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.progress import Progress, silent
from miscela.tables import HeldTable, check_output
from miscela.tables.table import CellError

# Seconds for one part, and for all that are left, that repay sending them and starting workers.
_SLOW_PART, _SLOW_REST = 0.02, 5.0


def analyse_parts(verb: str, source: Any, options: Options, progress: Progress) -> Parts:
    # Its owner may change a frame before `assign` lines groups up with it.
    source = source.copy() if library_of(source) == "pandas" else source
    with running(verb, options):
        request = Request.of(verb, source, options, progress)
        table = request.file.head
        columns = named(table, options, "by")
        rows = split(table, columns, isinstance(source, str | os.PathLike))
        _check_paths(source, options, rows)
        shared, failures = _plan(request, rows)
        values = [value for value in rows if value not in failures]
        found: dict[Hashable, Analysis] = {}
        results = _fit_each(request, shared, [rows[value] for value in values])
        for done, (value, fitted) in enumerate(zip(values, results, strict=True), 1):
            if isinstance(fitted, str):
                failures[value] = fitted
            else:
                found[value] = fitted
            progress("Fitting parts", done, len(values))
    if not found:
        first = next(iter(rows))
        raise InputError(f"No part could be fitted. The first is {label(first)}: {failures[first]}")
    parts = Parts(columns, rows, found, failures, shared.plan.choice.used, table, source)
    _write(parts, options, progress)
    return parts


class _Shared(NamedTuple):
    """One plan gives all the parts the same columns."""

    plan: Plan
    rows: Integers
    """Those of the source that are in the planned table."""
    numbers: MemoryRows | None
    """Those rows as a matrix, unless each part has to code its own categories or the like."""


def _plan(request: Request, rows: dict[Hashable, Integers]) -> tuple[_Shared, dict[Hashable, str]]:
    """A part with a bad cell is left out, with the reason."""
    whole = request.file
    failures: dict[Hashable, str] = {}
    assert isinstance(whole, HeldTable)
    values, owners = list(rows), np.empty(whole.head.frame.height, np.intp)
    for index, own in enumerate(rows.values()):
        owners[own] = index
    file, kept = whole, np.arange(len(owners))
    while True:
        try:
            planned = request.plan(file)
            return _Shared(planned, kept, _numbers(planned.dataset)), failures
        except CellError as error:
            # All at once, since a plan takes a pass over the whole table.
            (first, complaint, every), table = error.fault, file.head
            bad = every if every is not None and error.column in table.frame else np.array([first])
            failed, firsts = np.unique(owners[kept[bad]], return_index=True)
            for owner, row in zip(failed.tolist(), bad[firsts].tolist(), strict=True):
                failures[values[owner]] = (
                    str(error) if row == first else f"{table.cell(row, error.column)} {complaint}"
                )
            if not len(kept := kept[~np.isin(owners[kept], failed)]):
                raise InputError(next(iter(failures.values()))) from None
            file = whole.take(kept)


def _numbers(dataset: Dataset) -> MemoryRows | None:
    stream = dataset.stream
    has_limits = dataset.file.head.censored.intersection(stream.names)
    if dataset.categorical or has_limits or stream.classes or dataset.held is not None:
        return None
    rows = dataset.rows()
    assert isinstance(rows, MemoryRows)
    return rows


def _fit_each(
    request: Request, shared: _Shared, parts: Sequence[Integers]
) -> Iterator[Analysis | str]:
    """In order. Threads would mostly wait for Python, so slow parts are shared among processes."""
    waiting, n_jobs, seconds = deque(parts), count_threads(None), [0.0]
    while waiting:
        pace = min(seconds[-2:])  # of two, since a first use loads kernels
        if min(n_jobs, len(waiting)) > 1 and pace >= max(_SLOW_PART, _SLOW_REST / len(waiting)):
            yield from _fit_in_processes(request, shared, waiting, min(n_jobs, len(waiting)))
            return
        begun = time.perf_counter()
        fitted = attempt(_cut(request, shared, waiting.popleft()).analyse)
        seconds.append(time.perf_counter() - begun)
        yield fitted


def _fit_in_processes(
    request: Request, shared: _Shared, parts: Collection[Integers], n_jobs: int
) -> Iterator[Analysis | str]:
    from joblib import Parallel, delayed

    cut = (_cut(request, shared, rows).detached() for rows in parts)
    workers = Parallel(n_jobs, return_as="generator", max_nbytes=None)
    results = workers(delayed(attempt)(part.analyse_in_worker) for part in cut)
    for rows, fitted in zip(parts, results, strict=True):
        if isinstance(fitted, Analysis):
            fitted._source = rows_of(request.source, rows)
        yield fitted


def _cut(request: Request, shared: _Shared, rows: Integers) -> TablePart:
    dataset, within = shared.plan.dataset, shared.rows.searchsorted(rows)
    assert isinstance(dataset.file, HeldTable)
    file = dataset.file.take(within)
    dataset = replace(dataset, stream=replace(dataset.stream, file=file), held=None)
    own = request._replace(file=file, method=replace(request.method, progress=silent))
    numbers = shared.numbers and shared.numbers.subset(within)
    return TablePart(own, shared.plan._replace(dataset=dataset), numbers, rows)


def _check_paths(source: Any, options: Options, values: Iterable[Hashable]) -> None:
    for pattern, kind in (options.save, "model"), (options.report, "report"):
        taken: dict[str, Hashable] = {}
        for value in values if pattern is not None else ():
            assert pattern is not None
            check_output(path := path_for(pattern, value), [source], kind)
            if (other := taken.setdefault(path.name.casefold(), value)) != value:
                raise InputError(
                    f"The parts {label(other)} and {label(value)} would share {path} on a disk "
                    "that ignores letter case. Spell them alike, or further apart."
                )


def _write(parts: Parts, options: Options, progress: Progress) -> None:
    """The models first, since they are small and hold the work."""

    def report(done: int, analysis: Analysis, path: AnyPath) -> None:
        progress("Drawing reports", done, len(parts))
        analysis.report(path)

    writers: list[Writer] = []
    if (save := options.save) is not None:
        writers += [(path_for(save, value), own.model.save) for value, own in parts.items()]
    writers.append((options.out, parts.write))
    if (page := options.report) is not None:
        for done, (value, own) in enumerate(parts.items()):
            writers.append((path_for(page, value), partial(report, done, own)))
    write_each(writers)
