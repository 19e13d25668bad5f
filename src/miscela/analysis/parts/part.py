"""One part of a table, and its analysis."""

from functools import cached_property
from typing import Any, NamedTuple

from miscela.analysis.checks.survey import survey, with_baseline
from miscela.analysis.job import Job
from miscela.analysis.planning import Plan
from miscela.analysis.result import Analysis
from miscela.data.memory import MemoryRows
from miscela.report.findings import Findings, Outcome


class Part(NamedTuple):
    plan: Plan
    numbers: MemoryRows | None
    """The plan's rows as a matrix, unless each part has to code its own categories or the like."""


class DeferredAnalysis(Analysis):
    """Its rows are surveyed on first use, which takes longer than a small fit."""

    def __init__(self, job: Job, outcome: Outcome, command: str) -> None:
        self._job, self._outcome, self._command = job, outcome, command
        self._assigner = job.assigner(outcome)

    @property
    def model(self) -> Any:
        return with_baseline(self._job, self._outcome)

    @cached_property
    def _findings(self) -> Findings:  # type: ignore[override]
        return survey(self._job, self._outcome, self._command)

    def __reduce__(self) -> tuple[Any, ...]:
        return Analysis, (self._findings, self._assigner, self._own_source)
