"""What a model says of each input row, and those rows written out beside it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from miscela.analysis.dataset import Batch, Dataset
from miscela.arrays import Floats
from miscela.data.pieces import Vocabulary
from miscela.errors import InputError
from miscela.files import AnyPath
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
        self.assignment = model._evaluate(self._rows, with_memberships=True)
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
                "--unusual needs a mixture. K-means gives each row's distance instead."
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
        for batch in self.dataset.batches(vocabulary, len(self.model.weights), whole):
            yield Predictions(self.model, batch)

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
        columns |= self.model._outputs(predictions.assignment)
        if self.unusual is not None:
            typicality = predictions.typicality
            assert typicality is not None
            columns |= {"typicality": typicality, "unusual": typicality < self.unusual}
        # A row with no value would get the largest group, and pass for the most typical of all.
        is_known, nothing = pl.Series(~predictions.batch.is_blank), {"group": -1, "unusual": False}
        blanked = (pl.when(is_known).then(name).otherwise(nothing.get(name)) for name in columns)
        return pl.DataFrame(columns).select(blanked)


def renaming(own: list[Any], added: list[str]) -> dict[str, str]:
    """Programs rely on the added names, so an input's `group` gives way, as `input_group`."""
    renamed: dict[str, str] = {}
    for name in added:
        while (new := renamed.get(name, name)) in own:
            renamed[name] = f"input_{new}"
    return renamed
