"""An analysis from first to last: read, plan, fit, survey and write."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from miscela.analysis.checks.drift import baseline_of
from miscela.analysis.checks.survey import Survey
from miscela.analysis.conditions import check_related
from miscela.analysis.dataset import Dataset, open_table
from miscela.analysis.methods import method_for
from miscela.analysis.methods.method import Method, Outcome
from miscela.analysis.options import Options
from miscela.analysis.outputs import check_outputs, write_outputs
from miscela.analysis.planning import Plan, plan
from miscela.analysis.predictions import Assigner
from miscela.analysis.refitting.earlier import load_start, with_columns_of, with_settings_of
from miscela.analysis.refitting.refit import refit
from miscela.analysis.result import Analysis, ClusterAnalysis
from miscela.analysis.typos import Fence, find_fences
from miscela.budget import Budget
from miscela.data.rows import Rows
from miscela.data.threads import limited_to
from miscela.diagnostics import Diagnostic
from miscela.errors import InputError
from miscela.fitting.support import check_combinations
from miscela.models.model import Grouping
from miscela.progress import Progress, silent
from miscela.report.findings import Findings
from miscela.tables import HeldTable, TableStream, check_table_output

SPLITTING, FITTING, _CHECKING = range(3)


def analyse(verb: str, source: Any, options: Options, progress: Progress = silent) -> Analysis:
    """One analysis of a whole table."""
    with running(verb, options):
        request = Request.of(verb, source, options, progress)
        job = Preparation.of(request, request.plan(request.file))
        analysis = job.analysis(job.fit(), source)
    write_outputs(analysis, options, progress)
    return analysis


class Request(NamedTuple):
    """A table that has been opened, and the method that is to fit it."""

    source: Any
    options: Options
    """As they were given. The method's also have what the earlier model settles."""
    method: Method
    file: TableStream
    earlier: Grouping | None

    @classmethod
    def of(cls, verb: str, source: Any, options: Options, progress: Progress) -> Self:
        earlier = None if options.start is None else load_start(options.start)
        settled = with_settings_of(earlier, options) if earlier else options
        check_combinations(settled.in_use(verb))
        budget = Budget(options.effort, options.time_limit)
        method = _kind(verb, settled)(settled, generator(options.seed, FITTING), progress, budget)
        method.check_options()
        check_outputs(source, options)
        progress("Reading", 0, None)
        file = open_table(source, options.reading, options.stream or options.scheduler is not None)
        if options.out is not None and isinstance(file, HeldTable):
            check_table_output(options.out, n_rows=file.head.frame.height)
        if earlier:
            file, settled = with_columns_of(earlier, file, settled)
        return cls(source, options, replace(method, options=settled), file, earlier)

    def plan(self, file: TableStream) -> Plan:
        method, options = self.method, self.method.options
        splitting = generator(options.seed, SPLITTING)
        planned = plan(file, options, method.family, splitting, method.takes_every_kind)
        check_related(planned.dataset.file.head, options)
        method.check_size(planned.families)
        if self.earlier:
            skipped = dict.fromkeys(planned.choice.skipped, "not in the model")
            return planned._replace(choice=replace(planned.choice, skipped=skipped))
        return planned


def _kind(verb: str, options: Options) -> type[Method]:
    if verb != "cluster":
        return method_for(options)
    from miscela.analysis.methods.clusters import ClusterMethod  # SciPy's graphs are slow to load

    return ClusterMethod


def generator(seed: int, purpose: int) -> np.random.Generator:
    """That child of the seed's generator."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose,)))


class Preparation(NamedTuple):
    """Rows that are ready to be fitted."""

    request: Request
    method: Method
    planned: Plan
    data: Rows
    fences: tuple[Fence, ...]

    @classmethod
    def of(cls, request: Request, planned: Plan, rows: Rows | None = None) -> Self:
        """`rows` are those of the plan, if they are at hand."""
        method = request.method
        dataset, data, fences = _without_typos(planned, rows, method.options, method.is_robust)
        return cls(request, method.on(dataset), planned._replace(dataset=dataset), data, fences)

    def fit(self) -> Outcome:
        method, earlier, families = self.method, self.request.earlier, self.planned.families
        method.progress("Fitting", 0, None)
        if earlier:
            return self._with_untried(refit(earlier, method, self.data, families))
        return self._with_untried(method.fit(self.data, families))

    def _with_untried(self, outcome: Outcome) -> Outcome:
        return outcome._replace(warnings=[*self.method.budget.warnings, *outcome.warnings])

    def analysis(self, outcome: Outcome, source: Any) -> Analysis:
        surveyed = self.survey(outcome, self.request.options)
        if outcome.levels:
            return ClusterAnalysis(*surveyed, source, self.regroup)
        return Analysis(*surveyed, source)

    def model(self, outcome: Outcome) -> Grouping:
        """With the baseline that `miscela score` compares new rows with."""
        model, options = outcome.model, self.method.options
        if model._baseline is None and not options.is_conditional:
            n_parameters = outcome.choice.chosen.get("n_parameters")
            model._baseline = baseline_of(model, self.data, n_parameters, options.seed)
        return model

    def assigner(self, outcome: Outcome) -> Assigner:
        return Assigner(outcome.model, self.planned.dataset, self.method.options.unusual)

    def regroup(self, k: int) -> tuple[Findings, Assigner]:
        if self.method.options.scheduler is not None:
            raise InputError("The Dask cluster's rows are gone. Call miscela.cluster again with k.")
        options = replace(self.method.options, k=k, out=None, save=None, report=None)
        outcome = self.method.outcome(options.counts())  # type: ignore[attr-defined]
        return self.survey(self._with_untried(outcome), options)

    def survey(self, outcome: Outcome, options: Options) -> tuple[Findings, Assigner]:
        """`options` are those that would repeat it."""
        self.model(outcome)
        assigner = self.assigner(outcome)
        survey = Survey(outcome, assigner, self.planned.choice, self.fences, self.method.options)
        survey.run(self.method.progress)
        command = options.command(self.request.source, self.method.verb)
        return survey.findings(self.data, command, generator(options.seed, _CHECKING)), assigner


@contextmanager
def running(verb: str, options: Options) -> Iterator[None]:
    """On any Dask cluster, and with errors in plain words."""
    check_combinations(options.in_use(verb))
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
    planned: Plan, rows: Rows | None, options: Options, is_robust: bool
) -> tuple[Dataset, Rows, tuple[Fence, ...]]:
    """Noise and heavy tails are there to take far values, so those fits keep them."""
    dataset, data = planned.dataset, rows or planned.dataset.rows()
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
