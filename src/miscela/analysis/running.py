"""An analysis from first to last: read, plan, fit, survey and write."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from miscela.analysis.checks.survey import Survey
from miscela.analysis.conditions import check_related
from miscela.analysis.dataset import Dataset, open_table
from miscela.analysis.methods import method_for
from miscela.analysis.methods.method import Method, Outcome
from miscela.analysis.options import Options
from miscela.analysis.outputs import check_outputs, write_outputs
from miscela.analysis.planning import Plan, plan
from miscela.analysis.predictions import Assigner
from miscela.analysis.result import Analysis, ClusterAnalysis
from miscela.analysis.typos import Fence, find_fences
from miscela.budget import Budget
from miscela.data.rows import Rows
from miscela.data.threads import limited_to
from miscela.diagnostics import Diagnostic
from miscela.errors import InputError
from miscela.fitting.support import check_combinations
from miscela.progress import Progress, silent
from miscela.report.findings import Findings
from miscela.tables import HeldTable, check_table_output


def analyse(source: Any, options: Options, progress: Progress = silent) -> Analysis:
    """What `miscela.fit` does."""
    check_combinations(options.in_use("fit"))
    with _running(options):
        job = _Preparation.prepare(source, options, method_for(options), progress)
        analysis = Analysis(*job.survey(job.fit(), options), source)
    write_outputs(analysis, options, progress)
    return analysis


def find_clusters(source: Any, options: Options, progress: Progress = silent) -> ClusterAnalysis:
    """What `miscela.cluster` does."""
    from miscela.analysis.methods.clusters import ClusterMethod  # SciPy's graphs are slow to load

    check_combinations(options.in_use("cluster"))
    with _running(options):
        job = _Preparation.prepare(source, options, ClusterMethod, progress)
        surveyed = job.survey(job.fit(), options)
    analysis = ClusterAnalysis(*surveyed, source, job.regroup)
    write_outputs(analysis, options, progress)
    return analysis


class _Preparation(NamedTuple):
    """A table that has been read and planned, and the method that is to fit it."""

    source: Any
    method: Method
    planned: Plan
    data: Rows
    fences: tuple[Fence, ...]

    @classmethod
    def prepare(cls, source: Any, options: Options, kind: type[Method], progress: Progress) -> Self:
        splitting, fitting = np.random.default_rng(options.seed).spawn(2)
        method = kind(options, fitting, progress, Budget(options.effort, options.time_limit))
        method.check_options()
        check_outputs(source, options)
        progress("Reading", 0, None)
        file = open_table(source, options.reading, options.stream or options.scheduler is not None)
        if options.out is not None and isinstance(file, HeldTable):
            check_table_output(options.out, n_rows=file.head.frame.height)
        planned = plan(file, options, method.family, splitting, method.takes_every_kind)
        check_related(planned.dataset.file.head, options)
        method.check_size(planned.families)
        dataset, data, fences = _without_typos(planned, options, method.is_robust)
        return cls(source, method.on(dataset), planned._replace(dataset=dataset), data, fences)

    def fit(self) -> Outcome:
        self.method.progress("Fitting", 0, None)
        outcome = self.method.fit(self.data, self.planned.families)
        return outcome._replace(warnings=[*self.method.budget.warnings, *outcome.warnings])

    def regroup(self, k: int) -> tuple[Findings, Assigner]:
        if self.method.options.scheduler is not None:
            raise InputError("The Dask cluster's rows are gone. Call miscela.cluster again with k.")
        options = replace(self.method.options, k=k, out=None, save=None, report=None)
        return self.survey(self.method.outcome(options.counts()), options)  # type: ignore[attr-defined]

    def survey(self, outcome: Outcome, options: Options) -> tuple[Findings, Assigner]:
        assigner = Assigner(outcome.model, self.planned.dataset, options.unusual)
        survey = Survey(outcome, assigner, self.planned.choice, self.fences, options)
        survey.run(self.method.progress)
        checking = np.random.default_rng(options.seed).spawn(3)[2]
        command = options.command(self.source, self.method.verb)
        return survey.findings(self.data, command, checking), assigner


@contextmanager
def _running(options: Options) -> Iterator[None]:
    """On any Dask cluster, and with errors in plain words."""
    try:
        with limited_to(options.n_jobs), ExitStack() as stack:
            if options.scheduler is not None:
                from miscela.data.dask.scheduler import connect

                stack.enter_context(connect(options.scheduler))
            yield
    except InputError as error:
        if error.args and isinstance(error.args[0], Diagnostic):
            raise InputError(error.args[0].plain) from error
        raise


def _without_typos(
    planned: Plan, options: Options, is_robust: bool
) -> tuple[Dataset, Rows, tuple[Fence, ...]]:
    """Noise and heavy tails are there to take far values, so those fits keep them."""
    dataset, data = planned.dataset, planned.dataset.rows()
    data.check_fittable()
    if options.metric == "cosine" or all(x.is_directional for x in planned.families.values()):
        return dataset, data, ()  # however large a value, its row pulls no harder than another
    fences = find_fences(data)
    is_robust |= options.noise or any(family.is_robust for family in planned.families.values())
    if not fences or options.keep_typos or is_robust:
        return dataset, data, fences
    del data  # or the rows would be held twice
    dataset = dataset.within(fences)
    return dataset, dataset.rows(), fences
