"""The analysis of one part, here or in another process."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from miscela.analysis.methods.method import Outcome
from miscela.analysis.planning import Plan, hold_out
from miscela.analysis.result import Analysis
from miscela.analysis.running import FITTING, SPLITTING, Preparation, Request, generator
from miscela.arrays import Integers
from miscela.budget import Budget
from miscela.data.memory import MemoryRows
from miscela.data.source import library_of
from miscela.data.threads import limited_to
from miscela.diagnostics import in_plain_words
from miscela.errors import InputError
from miscela.report.findings import Findings
from miscela.tables import HeldTable


class TablePart(NamedTuple):
    """It is fitted as if it were the whole table, with the same seed."""

    request: Request
    planned: Plan
    numbers: MemoryRows | None
    rows: Integers
    """Its own, among those of the request's source."""

    def analyse(self) -> Analysis:
        job = self._prepared()
        outcome = job.fit()
        # These checks are part of the work, and may fail.
        if outcome.levels or job.planned.dataset.held is not None:
            return job.analysis(outcome, rows_of(self.request.source, self.rows))
        return _Deferred(job, outcome, self.rows)

    def detached(self) -> Self:
        """Without a source that holds the whole table."""
        source = self.request.source
        path = source if isinstance(source, str | os.PathLike) else None
        return self._replace(request=self.request._replace(source=path))

    def analyse_in_worker(self) -> Analysis:
        with limited_to(1):
            job = self._prepared()
            return job.analysis(job.fit(), None)

    def _prepared(self) -> Preparation:
        request, planned, options = self.request, self.planned, self.request.method.options
        if options.holdout is not None:
            file, splitting = request.file, generator(options.seed, SPLITTING)
            assert isinstance(file, HeldTable)
            time = options.time_column and file.head.find([options.time_column])[0]
            held = hold_out(file, planned.choice.used, time, options, splitting)
            planned = planned._replace(dataset=replace(planned.dataset, held=held))
        rng, budget = generator(options.seed, FITTING), Budget(options.effort, options.time_limit)
        method = replace(request.method, rng=rng, budget=budget)
        return Preparation.of(request._replace(method=method), planned, self.numbers)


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
        return rows_of(self._job.request.source, self._rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Analysis, (self._findings, self._assigner, self._source)


def rows_of(source: Any, rows: Integers) -> Any:
    """Only of a pandas frame does an analysis use more than the kind."""
    return source.iloc[rows] if library_of(source) == "pandas" else source


def attempt(analyse: Callable[[], Analysis]) -> Analysis | str:
    """The analysis, or why there is none."""
    try:
        return analyse()
    except MemoryError:
        raise
    except InputError as error:
        return in_plain_words(error.args[0]) if len(error.args) == 1 else str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
