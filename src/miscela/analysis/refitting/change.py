"""What becomes of an earlier model's groups on new rows, judged on a sample of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from miscela.analysis.job import Job
from miscela.analysis.refitting.comparison import changed_categories, movement
from miscela.arrays import Floats, Integers, Mask
from miscela.data.blocks import weights_of
from miscela.data.rows import Rows
from miscela.kernels.mixing import Block
from miscela.models.model import Grouping
from miscela.report.findings import Outcome
from miscela.words import group_label, group_title, percent

NOTABLE = 0.02
"""Of the rows, if they fit no earlier group."""

_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 10_000_000
_KEPT, _RECOGNISED = 0.75, 0.5  # of all the rows, and of a group's
_FEWEST_JUDGED, _MOST_NAMED = 10, 10


@dataclass(frozen=True)
class Change:
    earlier: Grouping
    job: Job

    @cached_property
    def sample(self) -> Block:
        size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(self.earlier.means.shape))
        return self.job.data.sample(size, self.job.context.rng)

    @cached_property
    def is_unlike(self) -> Mask:
        """The rows that fit none of the earlier groups."""
        return self.earlier._are_unlike(self._rows(self.earlier))

    @property
    def share_unlike(self) -> float:
        return float(np.average(self.is_unlike, weights=weights_of(self.sample)))

    def staying(self, model: Grouping) -> Floats:
        """The flows of the rows that fit an earlier group. If most rows do not, none counts."""
        return self._flows(model, ~self.is_unlike & (self.share_unlike <= 0.5))

    def keeps_groups(self, model: Grouping) -> bool:
        """Whether the rows that fit an earlier group are still in it."""
        flows = self.staying(model)[:-1]
        sizes, kept = flows.sum(1), flows.diagonal()
        is_judged = (model.weights > 0) & (sizes >= _FEWEST_JUDGED * self.job.data.row_weight)
        is_kept = (
            kept.sum() >= _KEPT * sizes.sum() and (kept >= _RECOGNISED * sizes)[is_judged].all()
        )
        return bool(is_kept)

    def origins(self, model: Grouping) -> Floats:
        """Of each group's rows, the share that the earlier model puts in it too."""
        flows = self._flows(model)[:, :-1]
        sizes = flows.sum(0)
        return np.where(sizes > 0, flows.diagonal() / np.where(sizes > 0, sizes, 1), 1.0)

    def told(self, outcome: Outcome) -> Outcome:
        """With how each group moved, and with warnings."""
        model = outcome.model
        warnings = [*self._warnings(model), *changed_categories(self.earlier, model)]
        moved = movement(self.earlier, model, self._flows(model), self.share_unlike)
        return replace(outcome, warnings=[*warnings, *outcome.warnings], movement=moved)

    def _warnings(self, model: Grouping) -> Iterator[str]:
        names, origins = self.earlier._group_names, self.origins(model)
        if self.share_unlike > NOTABLE:
            yield (
                f"{percent(self.share_unlike)} of the rows fit none of the earlier groups. Either "
                "groups have moved far, or there is a new one, which only a fit without --start "
                "can find."
            )
        for group in np.flatnonzero(model.weights == 0)[:_MOST_NAMED].tolist():
            yield (
                f"{group_title(group, names)} has vanished: too few of these rows are like it. "
                "It keeps its number with a share of 0, and a later refit can bring it back."
            )
        for group in np.flatnonzero(origins < _RECOGNISED)[:_MOST_NAMED]:
            yield (
                f"Group {group_label(group, names)} may not be the same group as before: the "
                f"earlier model puts {percent(1 - origins[group])} of its rows elsewhere."
            )

    def _flows(self, model: Grouping, is_counted: Mask | bool = True) -> Floats:
        """The sample's rows by their earlier group and their later. Noise, as -1, is last."""
        flows = np.zeros((len(model.weights) + 1,) * 2)
        after = model.predict(self._rows(model))
        np.add.at(flows, (self._before, after), weights_of(self.sample) * is_counted)
        return flows

    @cached_property
    def _before(self) -> Integers:
        return np.asarray(self.earlier.predict(self._rows(self.earlier)))

    def _rows(self, model: Grouping) -> Rows:
        return model._coded(self.job.data.columns.recoded(self.sample.rows, model._schema))
