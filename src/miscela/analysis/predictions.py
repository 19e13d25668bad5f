"""What a model says of each input row, and those rows written out beside it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from miscela.analysis.conditions import observe, place
from miscela.analysis.dataset import Batch, Dataset, strays
from miscela.arrays import Floats, Mask
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.frames import renaming
from miscela.models.model import FittedModel
from miscela.models.predictors import Observations
from miscela.progress import Progress, silent
from miscela.report.findings import Row
from miscela.tables import Table, cells_to_write, write_table
from miscela.words import NOISE

BATCH_VALUES = 2**21


class Predictions:
    """A model's view of one batch.

    Attributes
    ----------
    groups : (n,) the likeliest group, or -1 for noise. A known label is certain.
    bins : (n,) the same, with k for noise.
    scores : (n,) log densities, or for k-means squared distances.
    membership : (n,) the probability of that group.
    memberships : (n, k), with one more column for any noise. K-means has no columns.
    texts : the column of free text, if there is one.
    """

    def __init__(
        self, model: FittedModel, batch: Batch, rows: Observations, text: str | None
    ) -> None:
        self.model, self.batch, self.rows = model, batch, rows
        self.texts = None if text is None else batch.table.frame[text].cast(pl.String)
        self.assignment = model._assess(rows)
        self.groups, self.scores, self.membership, memberships = self.assignment
        self.memberships = np.asarray(memberships)
        if batch.labels is not None:
            known = batch.labels >= 0
            self.groups[:], self.membership[known] = model._with_known(self.groups, batch.labels), 1
            self.memberships[known] = self.groups[known, None] == range(len(self.memberships.T))
        self.bins = self.groups % (len(model.weights) + 1)

    def without_covariates(self) -> "Predictions":
        """With the groups at their mean shares."""
        model: Any = self.model
        if not model._predictors.covariates:
            return self
        return Predictions(model._without_covariates(), self.batch, self.rows, None)

    def by_group(self, weights: Floats) -> Floats:
        """(k + 1,) sums over the rows of each group, and last over those of noise."""
        return np.bincount(self.bins, weights, len(self.model.weights) + 1).astype(np.float64)

    def row(self, at: int) -> Row:
        """One of the rows, for a reader."""
        model, k = self.model, len(self.model.weights)
        cells = model._as_modelled(self.batch.values[at, None])[0].tolist()
        values = [
            None if math.isnan(value) else value if names is None else names[int(value)]
            for value, names in zip(cells, model._schema.categories, strict=True)
        ]
        others = np.argsort(-self.memberships[at], kind="stable")[1:].tolist()
        return Row(
            place(self.batch.table, at),
            values,
            self.groups.item(at),
            self.membership.item(at),
            next((NOISE if group == k else group for group in others), None),
            self._typicality_of(at) if model._has_typicality else None,
            self.text(int(at)),
        )

    def text(self, at: int) -> str | None:
        return None if self.texts is None else self.texts[at]

    @cached_property
    def typicality(self) -> Floats:
        return self.model._typicality(self.model._coded(self.batch.values))

    def _typicality_of(self, at: int) -> float:
        """The whole batch's is worked out only if it is asked for."""
        if "typicality" in vars(self):
            return self.typicality.item(at)
        return self.model._typicality(self.model._coded(self.batch.values[at, None])).item()

    @cached_property
    def is_scored(self) -> Mask:
        return self.model._predictors.has_density(self.rows)

    @cached_property
    def is_blank(self) -> Mask:
        """The rows of whose group no more is known than the mean shares."""
        units, predictors, is_known = self.rows.units, self.model._predictors, self.is_scored
        is_known = is_known | self.model._places_empty_rows
        if predictors.subject:
            is_known = np.bincount(units.of_rows, is_known)[units.of_rows] > 0
        if predictors.covariates:
            is_known = is_known | predictors.has_covariates(self.rows)
        return ~is_known if self.batch.labels is None else ~is_known & (self.batch.labels < 0)

    @cached_property
    def unit_weights(self) -> Floats:
        """(n,) the rows' weights in a comparison of groups, in which a subject counts once.

        A row that was left out of the fit is left out of these too, so that all have one n.
        """
        if not (predictors := self.model._predictors) or predictors.time:
            return self.batch.weights * ~self.is_blank
        weights = self.batch.weights * (self.is_scored & predictors.is_complete(self.rows))
        units = self.rows.units.of_rows
        return np.asarray(weights / np.maximum(np.bincount(units, weights > 0)[units], 1))


@dataclass(frozen=True)
class Assigner:
    """Every input row, in order, with the model's columns beside its own."""

    model: FittedModel
    dataset: Dataset
    unusual: float | None = None
    """The typicality below which a row is flagged."""
    classes: tuple[str, ...] | None = None
    """What the column of labels calls the first groups."""
    text: str | None = None
    """The column whose text is shown with a row."""

    def __post_init__(self) -> None:
        if not self.unusual or self.model._has_typicality:
            return
        if not self.model._density:
            raise InputError(
                "--unusual needs clusters, or a mixture that is not of regressions. K-means gives "
                "each row's distance instead, and a regression its fitted value."
            )
        for family in self.model._families:
            if not family.offers("surprises"):
                raise InputError(
                    f"--unusual needs typicality, which the {family.name} family lacks."
                )

    def predictions(self, whole: bool = False) -> Iterator[Predictions]:
        model, dataset, predictors = self.model, self.dataset, self.model._predictors
        size = max(BATCH_VALUES // (len(model.weights) + len(dataset.names)), 100)
        if predictors:  # A subject's rows may lie anywhere in the table.
            size = dataset.file.head.frame.height
        for batch in dataset.batches(model._schema, self.classes, size, whole):
            values = batch.values
            # A typo must not sway the other rows of its subject or its chain.
            for fence in dataset.fences if predictors.subject or predictors.time else ():
                values = np.where(strays(batch.table, fence)[:, None], np.nan, values)
            rows = observe(dataset.file, predictors, values, batch.weights)
            yield Predictions(model, batch, rows, self.text if whole else None)

    def frames(
        self, cells: Callable[[Table], pl.DataFrame], progress: Progress = silent
    ) -> Iterator[pl.DataFrame]:
        for predictions in self.predictions(whole=True):
            yield beside(cells(predictions.batch.table), self._added(predictions))
            progress("Writing rows", predictions.batch.rows.stop, None)

    def write(self, path: AnyPath, progress: Progress = silent) -> None:
        used = self.dataset.names
        frames = self.frames(lambda table: cells_to_write(table, path, used), progress)
        write_table(frames, path, like=self.dataset.file.head)

    def added(self) -> pl.DataFrame:
        """Only the model's columns."""
        return pl.concat(map(self._added, self.predictions()))

    def _added(self, predictions: Predictions) -> pl.DataFrame:
        columns: dict[str, Any] = {"group": predictions.groups}
        if names := self.model._group_names:
            padded = pl.Series(names).extend_constant(None, len(self.model.weights))
            columns["group_name"] = padded.gather(predictions.bins)
        columns |= self.model._outputs(predictions.assignment, predictions.rows)
        if self.unusual:
            columns["typicality"] = predictions.typicality
            columns["unusual"] = columns["typicality"] < self.unusual
        # A row with no value would get the largest group, and pass for the most typical of all.
        is_known, nothing = pl.Series(~predictions.is_blank), {"group": -1, "unusual": False}
        blanked = (pl.when(is_known).then(name).otherwise(nothing.get(name)) for name in columns)
        return pl.DataFrame(columns, nan_to_null=True).select(blanked)


def beside(own: pl.DataFrame, added: pl.DataFrame) -> pl.DataFrame:
    return own.rename(renaming(own.columns, added.columns)).hstack(added)
