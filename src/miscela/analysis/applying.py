"""A saved model put to work: on the rows of another file, or to make new ones."""

import math
import os
import shutil
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from miscela.analysis.checks.accumulators import Cells
from miscela.analysis.checks.drift import DriftCheck
from miscela.analysis.checks.holdout import Scores
from miscela.analysis.conditions import column_names, find_column, incomplete_rows, observe
from miscela.analysis.dataset import Dataset, open_table
from miscela.analysis.options import Options
from miscela.analysis.planning import check_cells
from miscela.analysis.predictions import BATCH_VALUES, Assigner, beside
from miscela.analysis.values import check_whole
from miscela.arrays import Integers
from miscela.data.categories import name_of, numbers_among
from miscela.errors import FitWarning, InputError
from miscela.files import AnyPath, local_path
from miscela.models.loading import load
from miscela.models.model import FittedModel
from miscela.models.predictors import Observations
from miscela.models.rules import Rules
from miscela.progress import Progress
from miscela.tables import (
    Table,
    TableStream,
    can_stream,
    check_table_output,
    choose_columns,
    write_table,
)
from miscela.tables.table import RowNote, listing
from miscela.tables.tidying import Tidying
from miscela.words import counted, percent

_LEAST_BYTES = 4  # that a written value takes

_warn = partial(warnings.warn, category=FitWarning)


def predict(saved: AnyPath, path: AnyPath, options: Options, progress: Progress) -> None:
    """Write the file's rows beside what the saved model says of them."""
    out = "-" if options.out is None else options.out
    check_table_output(out, [saved, path])
    model = load(saved)
    # What is printed cannot be taken back, so all the rows are checked first.
    dataset = _open(model, path, options, os.fspath(out) != "-")
    Assigner(model, dataset, options.unusual).write(out, progress)
    _tell_of_rows(dataset.file)


def _open(model: FittedModel, path: AnyPath, options: Options, may_stream: bool) -> Dataset:
    if not (predictors := model._predictors):
        stream = options.stream or (may_stream and can_stream(path))
        return match_columns(model, open_table(path, options, stream, model), options)
    if options.stream:
        raise InputError(
            "A model that depends on other columns cannot be combined with --stream. "
            "It needs the whole table in memory."
        )
    file = open_table(path, options, False, model)
    table = file.head
    if options.columns is None and not any(_has(table, name) for name in model.columns):
        _warn(f"{table.name} lacks {listing(model.columns)}, so only its other columns are used.")
        gaps = (pl.lit(None, pl.Float64).alias(name) for name in model.columns)
        file.head = replace(table, frame=table.frame.with_columns(gaps))
    dataset = match_columns(model, file, options)
    rows = _predictors_in(dataset.file, model)
    for which in incomplete_rows(table, predictors, rows, ~predictors.is_complete(rows)):
        _warn(f"{which}, so less is known of them.")
    return dataset


def _predictors_in(file: TableStream, model: FittedModel) -> Observations:
    """The table's rows, without their responses."""
    height = file.head.frame.height
    return observe(file, model._predictors, np.empty((height, 0)), np.ones(height))


def _has(table: Table, name: str) -> bool:
    try:
        return bool(table.find([name]))
    except InputError:
        return False


def _tell_of_rows(file: TableStream) -> None:
    """These commands print no summary, in which to say what became of a row."""
    for note in file.notes:
        if isinstance(note, RowNote):
            _warn(note)


def match_columns(model: FittedModel, file: TableStream, options: Options) -> Dataset:
    """The file's columns that stand for the model's: those given, or else those of their names."""
    given = column_names(file.head, options.columns)
    file, wanted = file.with_vectors(given or model.columns)
    head = file.head
    weights = find_column(head, options.weights)
    names = head.find(wanted if given else _namesakes(model, head, weights))
    if not len(set(names)) == len(names) == len(model.columns):
        raise InputError(
            f"The model takes {listing(model.columns)}, which does not match {listing(names)} in "
            f"{file.name}. Name one column for each, in that order, with --columns."
        )
    own = (tuple(numbers_among(model._schema.missing_in(at))) for at in range(len(names)))
    file = file.with_tidying(Tidying({name: x for name, x in zip(names, own, strict=True) if x}))
    check_cells(file.head, dict(zip(names, model._families, strict=True)))
    # A few new rows may hold only those categories that pass for numbers or gaps: 1, 2 or None.
    known = zip(names, model._schema.categories, strict=True)
    file = file.with_text([name for name, categories in known if _has_words(categories)])
    return Dataset(file, tuple(names), weights)


def _has_words(categories: tuple[str, ...] | None) -> bool:
    """Or numbers such as 1.10, which reading would spell another way."""
    return [*map(name_of, numbers_among(categories or ()))] != [*(categories or ())]


def _namesakes(model: FittedModel, table: Table, weights: str | None) -> list[str]:
    if model._schema.named or set(model.columns) <= set(table.frame.columns):
        return model.columns
    others = [name for name in table.frame.columns if name not in (weights, *table.index)]
    if len(others) == len(model.columns):
        return others
    return list(choose_columns(table, reserved=filter(None, [weights])).used)


def score(saved: AnyPath, path: AnyPath, options: Options, progress: Progress) -> dict[str, Any]:
    """How well the saved model describes the rows, and whether they are like those it fitted."""
    if isinstance(model := load(saved), Rules):
        raise InputError("Rules cannot be scored. Score the model that they were made for.")
    dataset = _open(model, path, options, may_stream=True)
    names, scores, cells = dataset.names, Scores(), Cells(len(model.columns))
    check = None if model._predictors else DriftCheck(model, names)
    for predictions in Assigner(model, dataset).predictions():
        scores.add(predictions.scores, predictions.batch.weights * predictions.is_scored)
        cells.add(predictions)
        if check:
            check.add(predictions)
        progress("Scoring rows", cells.n_rows, None)
    _tell_of_rows(dataset.file)
    if not scores.weight:
        raise InputError(f"No row of {dataset.file.name} has a value in the model's columns.")
    if n_empty := cells.n_empty:
        _warn(
            f"{counted(n_empty, 'row')} ({percent(n_empty / cells.n_rows)}) had no value in any of "
            "the model's columns, and so counted neither in the scores nor towards drift."
        )
    figures: dict[str, Any] = {"n_rows": cells.n_rows, "columns": list(names)}
    if model._is_scored:
        figures |= {model._score.total: scores.total, model._score.mean: scores.mean}
        if not (model._predictors.subject or model._predictors.time):  # or its rows are dependent
            figures["standard_error"] = scores.error if scores.size > 1 else math.nan
    return figures | {"drift": check and check.result()}


def sample(
    saved: AnyPath,
    n_rows: int | None,
    at: AnyPath | None,
    path: AnyPath,
    seed: int,
    with_groups: bool,
    progress: Progress,
) -> None:
    """Write new rows: so many, a batch at a time, or one at the predictors of each of a table's."""
    if (n_rows is None) == (at is None):
        raise InputError("Give either -n, for so many rows, or --at, for a table's predictors.")
    check_table_output(path, [saved, at], n_rows or 0)
    model, rng = load(saved), np.random.default_rng(check_whole("--seed", seed))

    def as_asked(rows: pl.DataFrame, groups: Integers) -> pl.DataFrame:
        return beside(rows, pl.DataFrame({"group": groups})) if with_groups else rows

    if n_rows is None:
        wanted = _predictors_in(open_table(at, Options(), stream=False), model)
        write_table(as_asked(*model._draw_at(wanted, rng)), path)
        return
    if not (model._density or model._predictors):
        raise InputError(
            "K-means, clusters and rules have no distribution to draw from. Save a mixture with "
            "`miscela fit FILE --save MODEL`."
        )
    if n_rows < 1:
        raise InputError(f"-n must be a whole number from 1, not {n_rows}.")
    if os.fspath(path) != "-":
        free = shutil.disk_usage(local_path(path).parent).free
        if n_rows > (most := free // (_LEAST_BYTES * len(model.columns))):
            raise InputError(f"The disk has room for at most {most:,} rows. Lower -n.")
    step = max(BATCH_VALUES // len(model.columns), 1)

    def batch_from(start: int) -> pl.DataFrame:
        progress("Drawing rows", start, n_rows)
        return as_asked(*model._draw_table(min(step, n_rows - start), rng, start))

    write_table(map(batch_from, range(0, n_rows, step)), path)
