"""An analysis from first to last: read, plan, fit, describe and write.

`fit`, `kmeans` and `cluster` all take these steps, in Python and on the command line. They differ
only in their `Method`. With `by`, one plan is cut into parts, and each is fitted and described.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

from miscela.analysis.checks.survey import survey
from miscela.analysis.conditions import named
from miscela.analysis.dataset import open_table
from miscela.analysis.job import Job, context_of, prepare
from miscela.analysis.methods import method_for
from miscela.analysis.options import Options
from miscela.analysis.outputs import check_outputs, write_each
from miscela.analysis.parts.deferred import DeferredAnalysis
from miscela.analysis.parts.fitting import map_over_parts
from miscela.analysis.parts.result import Parts
from miscela.analysis.planning import Plan, plan_columns
from miscela.analysis.refitting.earlier import with_columns_of_start, with_settings_of_start
from miscela.analysis.refitting.refit import Refit
from miscela.analysis.repeating import repeat_command
from miscela.analysis.result import Analysis, ClusterAnalysis, kept_copy
from miscela.data.source import library_of
from miscela.data.threads import limited_to
from miscela.diagnostics import in_plain_words
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.fitting.support import check_combinations
from miscela.progress import SILENCE, Progress, silent
from miscela.report.findings import Outcome
from miscela.tables import HeldTable, TableStream, check_table_output
from miscela.tables.tidying import find_tidying


def analyse(source: Any, options: Options, progress: Progress = silent) -> Analysis | Parts:
    """The groups in a table, once the files that were asked for are written."""
    context, command = context_of(options, progress), repeat_command(source, options)
    found: Analysis | Parts
    with _plain_errors(), limited_to(options.n_jobs):
        options = _settled(source, options)
        with _connected(options.scheduler):
            file, options = read(source, options, progress)
            if options.by is None:
                job = prepare(plan(options, file), context)
                found = describe(job, fit(job), command, source)
                if options.ask and isinstance(found, ClusterAnalysis):
                    progress(SILENCE, 0, None)
                    found = found._asked(options.ask)
            else:
                steps = partial(plan, options), partial(_analyse_part, command)
                found = map_over_parts(source, file, options, *steps, progress)
    write(found, options, progress)
    return found


def read(source: Any, options: Options, progress: Progress) -> tuple[TableStream, Options]:
    """The opened table, and the options with the columns of any earlier model."""
    progress("Reading", 0, None)
    file = open_table(
        source, options, options.stream or options.scheduler is not None, options.start
    )
    if options.out is not None and isinstance(file, HeldTable):
        check_table_output(options.out, n_rows=file.head.frame.height)
    if not (options.as_typed or file.measurements):
        keys = named(file.head, options, "subject", "by", "strata", "psu")
        keys += file.head.find(filter(None, [options.weights]))
        # A cluster's rows are not brought here for the sake of a pass.
        batches = [file.head] if options.scheduler or file.is_remote else file.batches(check=False)
        file = file.with_tidying(find_tidying(file.head, batches, keys))
    return with_columns_of_start(file, options) if options.start else (file, options)


def plan(options: Options, file: TableStream) -> Plan:
    """The job of each column. What cannot work is refused here, before a pass over the rows."""
    method = method_for(options)
    planned = plan_columns(file, options, method.family, method.takes_every_kind)
    if method.check:
        method.check(options, planned.families)
    return planned


def fit(job: Job) -> Outcome:
    """The model, and how it was chosen."""
    job.context.progress("Fitting", 0, None)
    earlier, method = job.options.start, method_for(job.options)
    if not earlier:
        return method.fit(job)
    return method.refit(job) if method.refit else Refit(earlier, job, method.fit).run()


def describe(job: Job, outcome: Outcome, command: str, source: Any = None) -> Analysis:
    """The outcome with all that a pass over the input rows adds to it."""
    described = survey(job, outcome, command), job.assigner(outcome), kept_copy(source)
    if not outcome.levels:
        return Analysis(*described)
    from miscela.analysis.steps import Step  # which `fit` has no need to load

    return ClusterAnalysis(*described, Step(job, outcome))


def write(found: Analysis | Parts, options: Options, progress: Progress) -> None:
    """The models go first, since they are small and hold the work."""
    models, pages = found._for_each(options.save), found._for_each(options.report)

    def report(done: int, analysis: Analysis, path: AnyPath) -> None:
        progress("Drawing reports", done, len(pages))
        analysis.report(path)

    write_each(
        *((path, own.model.save) for path, own in models),
        *((path, own._save_rules) for path, own in found._for_each(options.rules)),
        (options.out, partial(found._write, progress)),
        *((path, partial(report, done, own)) for done, (path, own) in enumerate(pages)),
    )


def _settled(source: Any, options: Options) -> Options:
    """The options with all that an earlier model settles, once they are known to go together."""
    if options.start is not None:
        options = with_settings_of_start(options)
    options.check_verb()
    asked = *options.asked(), f"criterion {options.criterion}"
    used = {name: f"--{name}".replace("_", "-") for name in asked}
    if library_of(source) == "pyspark":
        used |= dict.fromkeys(["scheduler", "spark"], "a Spark DataFrame")
    check_combinations(used)
    if options.ask and isinstance(source, str) and source == "-":
        raise InputError("--ask reads its answers from standard input, so the table needs a file.")
    check_outputs(source, options)
    return options


def _analyse_part(command: str, part: Plan, may_defer: bool) -> Analysis:
    """A part is fitted as if it were the whole table, with the same seed."""
    with _plain_errors():
        job = prepare(part, context_of(part.options))
        outcome = fit(job)
        # For clusters and held-out rows, the checks are part of the work, and may fail.
        if may_defer and not outcome.levels and job.dataset.held is None:
            return DeferredAnalysis(job, outcome, command)
        return describe(job, outcome, command)


def _connected(scheduler: str | None) -> AbstractContextManager[object]:
    if scheduler is None:
        return nullcontext()
    from miscela.data.dask.scheduler import connect

    return connect(scheduler)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Errors speak of groups and flags here, where the estimators' speak of components."""
    try:
        yield
    except InputError as error:
        if error.args and (plain := in_plain_words(error.args[0])) != error.args[0]:
            raise InputError(plain) from error
        raise
