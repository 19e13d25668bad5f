"""A part's analysis, which is described only if that is asked for."""

from functools import cached_property
from typing import Any

from miscela.analysis.checks.survey import survey, with_baseline
from miscela.analysis.job import Job
from miscela.analysis.result import Analysis
from miscela.report.findings import Findings, Outcome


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
