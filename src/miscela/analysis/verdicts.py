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
from miscela.distributions.centres import Centres
from miscela.distributions.classifier import Classifier
from miscela.distributions.mixture import MixtureModel
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.fitting.progress import Progress, silent
from miscela.tables import Table, cells_to_write, write_table

AnyModel: TypeAlias = MixtureModel | Centres | Classifier


class Verdict:
    """A model's view of one batch. Nothing is worked out until it is asked for."""

    def __init__(self, model: AnyModel, batch: Batch) -> None:
        self.model, self.batch, self._rows = model, batch, batch.rows(model.schema)

    @cached_property
    def groups(self) -> Integers:
        """(n,) the likeliest group, or -1 for noise."""
        if isinstance(self.model, Centres):
            return np.asarray(self.model.predict(self._rows), np.int64)
        groups = self.memberships.argmax(1)
        return np.where(groups == count_groups(self.model), -1, groups)

    @cached_property
    def memberships(self) -> Floats:
        """(n, k), with one more column for any noise. A known label is certain."""
        assert not isinstance(self.model, Centres)
        memberships: Floats = self.model.predict_proba(self._rows)
        if (labels := self.batch.labels) is not None:
            known = labels >= 0
            memberships[known] = labels[known, None] == np.arange(memberships.shape[1])
        return memberships

    @cached_property
    def certainty(self) -> Floats:
        certainty: Floats = self.memberships.max(1)
        return certainty

    @cached_property
    def scores(self) -> Floats:
        """(n,) log densities, or for k-means squared distances."""
        if isinstance(self.model, Centres):
            return np.asarray(self.model.distance(self._rows), np.float64) ** 2
        return np.asarray(self.model.log_density(self._rows))

    @cached_property
    def typicality(self) -> Floats:
        assert not isinstance(self.model, Centres)
        return np.asarray(self.model.typicality(self._rows))


def count_groups(model: AnyModel) -> int:
    return len(model.means)


@dataclass(frozen=True)
class Assigner:
    """Every input row, in order, with the model's columns beside its own."""

    model: AnyModel
    dataset: Dataset
    classes: tuple[str, ...] | None = None
    """The names of the first groups, if the dataset has a column of labels."""
    unusual: float | None = None
    """The typicality below which a row is flagged."""

    def __post_init__(self) -> None:
        if self.unusual is not None and isinstance(self.model, Centres):
            raise InputError("--unusual needs a mixture. For k-means, look at the distance column.")

    def verdicts(self, whole: bool = False) -> Iterator[Verdict]:
        columns = replace(self.model.schema, names=self.dataset.stream.names, named=True)
        vocabulary = Vocabulary(columns, self.classes)
        for batch in self.dataset.batches(vocabulary, count_groups(self.model), whole):
            yield Verdict(self.model, batch)

    def frames(
        self, cells: Callable[[Table], pl.DataFrame], progress: Progress = silent
    ) -> Iterator[pl.DataFrame]:
        n_done = 0
        for verdict in self.verdicts(whole=True):
            added, own = self.added(verdict), cells(verdict.batch.table)
            yield own.rename(renaming(own.columns, added.columns)).hstack(added)
            n_done += added.height
            progress("Writing rows", n_done, None)

    def write(self, path: AnyPath, progress: Progress = silent) -> None:
        used = self.dataset.stream.names
        write_table(self.frames(lambda table: cells_to_write(table, path, used), progress), path)

    def added(self, verdict: Verdict) -> pl.DataFrame:
        columns: dict[str, Any] = {"group": verdict.groups}
        if isinstance(self.model, Centres):
            return pl.DataFrame(columns | {"distance": np.sqrt(verdict.scores)})
        k = count_groups(self.model)
        names = self.model.classes.tolist() if isinstance(self.model, Classifier) else self.classes
        if names:
            padded = pl.Series(names).extend_constant(None, k + 1 - len(names))
            columns["group_name"] = padded.gather(verdict.groups % (k + 1))
        for group, shares in enumerate(verdict.memberships.T):
            columns[f"p_{group if group < k else 'noise'}"] = shares
        columns |= {"uncertainty": 1 - verdict.certainty, "log_density": verdict.scores}
        if self.unusual is not None:
            typicality = verdict.typicality
            columns |= {"typicality": typicality, "unusual": typicality < self.unusual}
        return pl.DataFrame(columns)


def renaming(own: list[Any], added: list[str]) -> dict[str, str]:
    """Programs rely on the added names, so an input's `group` gives way, as `input_group`."""
    renamed: dict[str, str] = {}
    for name in added:
        while (new := renamed.get(name, name)) in own:
            renamed[name] = f"input_{new}"
    return renamed
