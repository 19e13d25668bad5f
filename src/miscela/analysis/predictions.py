"""What a model says of each input row, and those rows written out beside it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from miscela.analysis.conditions import observe
from miscela.analysis.dataset import Batch, Dataset, Mask
from miscela.arrays import Floats
from miscela.data.pieces import Vocabulary
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.kernels.mixing import Assignment
from miscela.models.conditional import ConditionalModel, Observations
from miscela.models.conditional.predictors import Units
from miscela.models.model import FittedModel
from miscela.progress import Progress, silent
from miscela.tables import Table, cells_to_write, write_table


class Predictions:
    """A model's view of one batch.

    Attributes
    ----------
    groups : (n,) the likeliest group, or -1 for noise. A known label is certain.
    scores : (n,) log densities, or for k-means squared distances.
    certainty : (n,) the membership of that group.
    memberships : (n, k), with one more column for any noise. K-means has no columns.
    """

    def __init__(self, model: FittedModel, batch: Batch) -> None:
        self.model, self.batch, self._rows = model, batch, batch.rows(model._schema)
        self.assignment = self._evaluate()
        self.groups, self.scores, self.certainty, memberships = self.assignment
        self.memberships = np.asarray(memberships)
        if batch.labels is not None:
            known = batch.labels >= 0
            self.groups[known], self.certainty[known] = batch.labels[known], 1
            every = np.arange(self.memberships.shape[1])
            self.memberships[known] = batch.labels[known, None] == every

    @cached_property
    def typicality(self) -> Floats | None:
        density = self.model._density
        return (
            self._rows.map(density.typicality) if density and density.offers("surprises") else None
        )

    @property
    def is_blank(self) -> Mask:
        """The rows of whose group nothing is known."""
        return self.batch.is_blank

    @property
    def is_scored(self) -> Mask:
        return ~self.batch.is_empty

    @property
    def units(self) -> Units:
        return Units(np.arange(len(self.groups)))

    @property
    def unit_weights(self) -> Floats:
        """(n,) the rows' weights in a comparison of groups, in which a subject counts once."""
        return self.batch.weights * ~self.is_blank

    def outputs(self) -> dict[str, Any]:
        """The columns to write after each row's group."""
        return self.model._outputs(self.assignment)

    def _evaluate(self) -> Assignment:
        return self.model._evaluate(self._rows, with_memberships=True)


class ConditionalPredictions(Predictions):
    """Of a whole table, since a subject's rows may lie anywhere in it."""

    model: ConditionalModel

    def __init__(self, model: ConditionalModel, batch: Batch, observed: Observations) -> None:
        self.observed = observed
        super().__init__(model, batch)

    @cached_property
    def is_blank(self) -> Mask:
        return ~self.model._is_informed(self.observed)

    @cached_property
    def is_scored(self) -> Mask:
        return self.model._predictors.has_density(self.observed)

    @property
    def units(self) -> Units:
        return self.observed.units

    @cached_property
    def unit_weights(self) -> Floats:
        """A row that was left out of the fit is left out of these too, so that all have one n."""
        is_fitted = self.is_scored & self.model._predictors.is_complete(self.observed)
        weights, units = self.batch.weights * is_fitted, self.units
        sizes = np.bincount(units.of_rows, weights > 0)[units.of_rows]
        return np.asarray(weights / np.maximum(sizes, 1))

    def outputs(self) -> dict[str, Any]:
        scores = {"log_density": np.where(self.is_scored, self.scores, np.nan)}
        own = scores | self.model._fitted(self.observed, self.memberships)
        return super().outputs() | {name: pl.Series(x, nan_to_null=True) for name, x in own.items()}

    def _evaluate(self) -> Assignment:
        return self.model._assess(self.observed)


@dataclass(frozen=True)
class Assigner:
    """Every input row, in order, with the model's columns beside its own."""

    model: FittedModel
    dataset: Dataset
    unusual: float | None = None
    """The typicality below which a row is flagged."""

    def __post_init__(self) -> None:
        if self.unusual is not None and not self.model._density:
            raise InputError(
                "--unusual needs a mixture that is not of regressions. K-means gives each row's "
                "distance instead, and a regression its fitted value."
            )
        for family in self.model._families if self.unusual else ():
            if not family.offers("surprises"):
                raise InputError(
                    f"--unusual needs typicality, which the {family.name} family lacks."
                )

    def predictions(self, whole: bool = False) -> Iterator[Predictions]:
        stream = self.dataset.stream
        columns = replace(self.model._schema, names=stream.names, named=True)
        has_names = stream.classes is not None and not stream.numbered
        vocabulary = Vocabulary(columns, self.model._group_names if has_names else None)
        model, file = self.model, self.dataset.file
        batches = self.dataset.batches(vocabulary, len(model.weights), whole)
        if not isinstance(model, ConditionalModel):
            yield from (Predictions(model, batch) for batch in batches)
            return
        arrays = zip(*((each.values, each.weights, each.held) for each in batches), strict=True)
        values, weights, held = map(np.concatenate, arrays)
        observed = observe(file, model._predictors, values, weights)
        yield ConditionalPredictions(model, Batch(file.head, values, weights, None, held), observed)

    def frames(
        self, cells: Callable[[Table], pl.DataFrame], progress: Progress = silent
    ) -> Iterator[pl.DataFrame]:
        n_done = 0
        for predictions in self.predictions(whole=True):
            added, own = self.added(predictions), cells(predictions.batch.table)
            yield own.rename(renaming(own.columns, added.columns)).hstack(added)
            n_done += added.height
            progress("Writing rows", n_done, None)

    def write(self, path: AnyPath, progress: Progress = silent) -> None:
        used = self.dataset.stream.names
        frames = self.frames(lambda table: cells_to_write(table, path, used), progress)
        write_table(frames, path, like=self.dataset.file.head)

    def added(self, predictions: Predictions) -> pl.DataFrame:
        columns: dict[str, Any] = {"group": predictions.groups}
        k = len(self.model.weights)
        if names := self.model._group_names:
            padded = pl.Series(names).extend_constant(None, k + 1 - len(names))
            columns["group_name"] = padded.gather(predictions.groups % (k + 1))
        columns |= predictions.outputs()
        if self.unusual is not None:
            typicality = predictions.typicality
            assert typicality is not None
            columns |= {"typicality": typicality, "unusual": typicality < self.unusual}
        # A row with no value would get the largest group, and pass for the most typical of all.
        is_known, nothing = pl.Series(~predictions.is_blank), {"group": -1, "unusual": False}
        blanked = (pl.when(is_known).then(name).otherwise(nothing.get(name)) for name in columns)
        return pl.DataFrame(columns).select(blanked)


def renaming(own: list[Any], added: list[str]) -> dict[str, str]:
    """Programs rely on the added names, so an input's `group` gives way, as `input_group`."""
    renamed: dict[str, str] = {}
    for name in added:
        while (new := renamed.get(name, name)) in own:
            renamed[name] = f"input_{new}"
    return renamed
