"""What a model says of each input row, and those rows written out beside it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from miscela.analysis.dataset import Batch, Dataset
from miscela.arrays import Floats, Integers
from miscela.data.pieces import Vocabulary
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.fitting.progress import Progress, silent
from miscela.models.centres import Centres
from miscela.models.classifier import Classifier
from miscela.models.mixture import MixtureModel
from miscela.tables import Table, cells_to_write, write_table

AnyModel: TypeAlias = MixtureModel | Centres | Classifier


class Predictions:
    """A model's view of one batch.

    Attributes
    ----------
    groups : (n,) the likeliest group, or -1 for noise. A known label is certain.
    scores : (n,) log densities, or for k-means squared distances.
    certainty : (n,) the membership of that group.
    memberships : (n, k), with one more column for any noise. K-means has no columns.
    """

    def __init__(self, model: AnyModel, batch: Batch) -> None:
        self.model, self.batch, self._rows = model, batch, batch.rows(model._schema)
        self.groups, self.scores, self.certainty, self.memberships = _evaluate(model, self._rows)
        if batch.labels is not None:
            known = batch.labels >= 0
            self.groups[known], self.certainty[known] = batch.labels[known], 1
            every = np.arange(self.memberships.shape[1])
            self.memberships[known] = batch.labels[known, None] == every

    @cached_property
    def typicality(self) -> Floats:
        assert not isinstance(self.model, Centres)
        return np.asarray(self.model.typicality(self._rows))


def _evaluate(model: AnyModel, rows: Rows) -> tuple[Integers, Floats, Floats, Floats]:
    if isinstance(model, Centres):
        groups, distances = model.predict(rows), model.distance(rows).astype(np.float64)
        n_rows = len(groups)
        return groups.astype(np.int64), distances**2, np.ones(n_rows), np.empty((n_rows, 0))
    if isinstance(model, Classifier):
        shares = model.predict_proba(rows)
        return shares.argmax(1), model.log_density(rows), shares.max(1), shares
    groups, log_density, certainty, memberships = model.evaluate(rows, with_memberships=True)
    return groups, log_density, certainty, np.asarray(memberships)


def count_groups(model: AnyModel) -> int:
    return len(model.means)


@dataclass(frozen=True)
class Assigner:
    """Every input row, in order, with the model's columns beside its own."""

    model: AnyModel
    dataset: Dataset
    unusual: float | None = None
    """The typicality below which a row is flagged."""

    def __post_init__(self) -> None:
        if self.unusual is not None and isinstance(self.model, Centres):
            raise InputError("--unusual needs a mixture. For k-means, look at the distance column.")

    @property
    def group_names(self) -> list[Any]:
        if isinstance(self.model, Classifier):
            return list(self.model.classes.tolist())
        return [] if isinstance(self.model, Centres) else self.model.group_names

    def predictions(self, whole: bool = False) -> Iterator[Predictions]:
        stream = self.dataset.stream
        columns = replace(self.model._schema, names=stream.names, named=True)
        has_names = stream.classes is not None and not stream.numbered
        vocabulary = Vocabulary(columns, tuple(self.group_names) if has_names else None)
        for batch in self.dataset.batches(vocabulary, count_groups(self.model), whole):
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
        write_table(self.frames(lambda table: cells_to_write(table, path, used), progress), path)

    def added(self, predictions: Predictions) -> pl.DataFrame:
        columns: dict[str, Any] = {"group": predictions.groups}
        if isinstance(self.model, Centres):
            distances = np.where(predictions.batch.is_empty, np.nan, np.sqrt(predictions.scores))
            return pl.DataFrame(columns | {"distance": distances}, nan_to_null=True)
        k = count_groups(self.model)
        if names := self.group_names:
            padded = pl.Series(names).extend_constant(None, k + 1 - len(names))
            columns["group_name"] = padded.gather(predictions.groups % (k + 1))
        for group, shares in enumerate(predictions.memberships.T):
            columns[f"p_{group if group < k else 'noise'}"] = shares
        columns |= {"uncertainty": 1 - predictions.certainty, "log_density": predictions.scores}
        if self.unusual is not None:
            typicality = predictions.typicality
            columns |= {"typicality": typicality, "unusual": typicality < self.unusual}
        return pl.DataFrame(columns)


def renaming(own: list[Any], added: list[str]) -> dict[str, str]:
    """Programs rely on the added names, so an input's `group` gives way, as `input_group`."""
    renamed: dict[str, str] = {}
    for name in added:
        while (new := renamed.get(name, name)) in own:
            renamed[name] = f"input_{new}"
    return renamed
