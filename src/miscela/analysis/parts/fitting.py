"""Fitting every part of a table, so that one that fails stops no other."""

import os
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from miscela.analysis.conditions import named
from miscela.analysis.dataset import Dataset
from miscela.analysis.methods.method import Outcome
from miscela.analysis.options import Options
from miscela.analysis.outputs import Writer, write_each
from miscela.analysis.parts.result import Parts
from miscela.analysis.parts.splitting import label, path_for, split
from miscela.analysis.planning import Plan, hold_out
from miscela.analysis.result import Analysis
from miscela.analysis.running import FITTING, SPLITTING, Preparation, Request, generator, running
from miscela.arrays import Integers
from miscela.budget import Budget
from miscela.data.memory import MemoryRows
from miscela.data.source import library_of
from miscela.data.threads import count_threads, for_each
from miscela.diagnostics import in_plain_words
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.progress import Progress, silent
from miscela.report.findings import Findings
from miscela.tables import HeldTable, check_output
from miscela.tables.table import CellError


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
        done = count(1)

        def fit(index: int) -> None:
            value = values[index]
            try:
                found[value] = _fit(request, shared, rows[value])
            except MemoryError:
                raise
            except Exception as error:
                failures[value] = _reason(error)
            progress("Fitting parts", next(done), len(values))

        for_each(fit, len(values), count_threads(None))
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


def _fit(request: Request, shared: _Shared, rows: Integers) -> Analysis:
    """As if the part were the whole table, with the same seed."""
    planned, within = shared.plan, shared.rows.searchsorted(rows)
    dataset, options = planned.dataset, request.method.options
    assert isinstance(dataset.file, HeldTable)
    file, held = dataset.file.take(within), None
    if options.holdout is not None:
        time = options.time_column and file.head.find([options.time_column])[0]
        splitting = generator(options.seed, SPLITTING)
        held = hold_out(file, planned.choice.used, time, options, splitting)
    dataset = replace(dataset, stream=replace(dataset.stream, file=file), held=held)
    rng, budget = generator(options.seed, FITTING), Budget(options.effort, options.time_limit)
    method = replace(request.method, rng=rng, budget=budget, progress=silent)
    numbers = shared.numbers and shared.numbers.subset(within)
    job = Preparation.of(
        request._replace(method=method), planned._replace(dataset=dataset), numbers
    )
    outcome = job.fit()
    if outcome.levels or held is not None:  # Their checks are part of the work, and may fail.
        return job.analysis(outcome, _rows_of(request.source, rows))
    return _Deferred(job, outcome, rows)


class _Deferred(Analysis):
    """Its rows are surveyed on first use, which takes longer than a small fit."""

    def __init__(self, job: Preparation, outcome: Outcome, rows: Integers) -> None:
        self._job, self._outcome, self._rows = job, outcome, rows
        self._assigner = job.assigner(outcome)

    @cached_property
    def model(self) -> Any:
        return self._job.model(self._outcome)

    @cached_property
    def _findings(self) -> Findings:  # type: ignore[override]
        return self._job.survey(self._outcome, self._job.request.options)[0]

    @cached_property
    def _source(self) -> Any:
        return _rows_of(self._job.request.source, self._rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Analysis, (self._findings, self._assigner, self._source)


def _rows_of(source: Any, rows: Integers) -> Any:
    """Only of a pandas frame does an analysis use more than the kind."""
    return source.iloc[rows] if library_of(source) == "pandas" else source


def _reason(error: Exception) -> str:
    if isinstance(error, InputError):
        return in_plain_words(error.args[0]) if len(error.args) == 1 else str(error)
    return f"{type(error).__name__}: {error}"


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
