"""An analysis from first to last: read, plan, fit, survey and write."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import combinations
from typing import Any

import numpy as np

from miscela.analysis.dataset import Dataset, open_table
from miscela.analysis.methods import METHODS
from miscela.analysis.options import Options, check_option
from miscela.analysis.planning import Plan, plan
from miscela.analysis.predictions import Assigner
from miscela.analysis.result import Analysis
from miscela.analysis.survey import Survey
from miscela.analysis.typos import Fence, find_fences
from miscela.data.rows import Rows
from miscela.diagnostics import Diagnostic
from miscela.errors import InputError
from miscela.files import local_path
from miscela.fitting.progress import Progress, silent
from miscela.tables import HeldTable, check_output, check_table_output


def analyse(source: Any, options: Options, progress: Progress = silent) -> Analysis:
    splitting, fitting, checking = np.random.default_rng(options.seed).spawn(3)
    check_option("method", options.method, METHODS)
    method = METHODS[options.method](options, fitting, progress)
    method.check_options()
    _check_outputs(source, options)
    with _cluster(options.scheduler), _in_plain_words():
        progress("Reading", 0, None)
        file = open_table(source, options.reading, options.stream or options.scheduler is not None)
        if options.out is not None and isinstance(file, HeldTable):
            check_table_output(options.out, n_rows=file.head.frame.height)
        planned = plan(file, options, method.family, splitting)
        method.check_size(planned.families)
        dataset, data, fences = _without_typos(planned, options)
        progress("Fitting", 0, None)
        outcome = method.fit(data, planned.families)
        assigner = Assigner(outcome.model, dataset, options.unusual)
        survey = Survey(assigner, planned.choice, fences, options)
        survey.run(progress)
        findings = survey.findings(outcome, data, options.command(source, method.verb), checking)
    analysis = Analysis(findings, assigner, source)
    if options.out is not None:
        assigner.write(options.out, progress)
    if options.report is not None:
        progress("Drawing the report", 0, None)
        analysis.report(options.report)
    if options.save is not None:
        outcome.model.save(options.save)
    return analysis


def _check_outputs(source: Any, options: Options) -> None:
    given = {name: getattr(options, name) for name in ("out", "save", "report", "checkpoint")}
    paths = {name: path for name, path in given.items() if path is not None}
    for name, path in paths.items():
        if name != "out" and os.fspath(path) == "-":
            raise InputError(f"--{name} needs the name of a file. Only --out can be '-'.")
        (check_table_output if name == "out" else check_output)(path, [source])
    targets = {name: os.path.realpath(local_path(path)) for name, path in paths.items()}
    for first, second in combinations(paths, 2):
        if targets[first] == targets[second]:
            raise InputError(f"--{first} and --{second} both name {paths[first]}. Change one.")


@contextmanager
def _in_plain_words() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if error.args and isinstance(error.args[0], Diagnostic):
            raise InputError(error.args[0].plain) from error
        raise


def _cluster(address: str | None) -> AbstractContextManager[None]:
    if address is None:
        return nullcontext()
    from miscela.data.dask.scheduler import connect

    return connect(address)


def _without_typos(planned: Plan, options: Options) -> tuple[Dataset, Rows, tuple[Fence, ...]]:
    """Noise and heavy tails are there to take far values, so those fits keep them."""
    dataset, data = planned.dataset, planned.dataset.rows()
    data.check_fittable()
    if options.metric == "cosine" or all(x.is_directional for x in planned.families.values()):
        return dataset, data, ()  # however large a value, its row pulls no harder than another
    fences = find_fences(data)
    is_robust = options.noise or any(family.is_robust for family in planned.families.values())
    if not fences or options.keep_typos or is_robust:
        return dataset, data, fences
    del data  # or the rows would be held twice
    dataset = dataset.within(fences)
    return dataset, dataset.rows(), fences
