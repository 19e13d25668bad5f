"""Stepwise EM: a mixture that learns from one batch at a time (Cappé and Moulines, 2009)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from miscela.data.blocks import join
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.errors import CollapseError
from miscela.fitting.mixture import MixtureFit
from miscela.fitting.sample import weights_of
from miscela.kernels.mixing import Block
from miscela.models.mixture import MixtureEM, MixtureParams, MixtureStats
from miscela.trees import map_leaves

_FORGETTING = 0.7  # below 1, statistics gathered under early, poor parameters fade faster
_WARM_UP_ROWS = 200  # for each component


@dataclass(frozen=True)
class Online:
    fit: MixtureFit
    """The last fit in full, from which the steps set out."""
    model: MixtureEM
    params: MixtureParams
    stats: MixtureStats
    """A running average, scaled to all the weight seen."""
    weight: float
    early_rows: Block | None
    """All rows so far, for as long as they are too few to trust the search."""
    n_searched: int

    @classmethod
    def begin(cls, fit: MixtureFit, data: Rows, warm_up: bool) -> "Online":
        model, params, n_rows = fit.run.model, fit.run.params, data.census.n_used
        stats = fit.run.result.stats
        is_early = warm_up and n_rows < _WARM_UP_ROWS * len(params.weights)
        early_rows = _whole(data) if is_early else None
        return cls(fit, model, params, stats, data.total_weight, early_rows, n_rows)

    def absorb(self, batch: Rows, refit: Callable[[Rows], MixtureFit]) -> "Online":
        """Take one step. While rows are few, fit them all afresh each time that they double."""
        if batch.census.n_used == 0:
            return self
        if self.early_rows is None:
            return self._step(batch)
        rows = join([self.early_rows, _whole(batch)])
        if len(rows.rows) < 2 * self.n_searched:
            return replace(self._step(batch), early_rows=rows)
        data = MemoryRows(rows.rows, rows.weights, rows.labels, batch.columns, batch.threads)
        return Online.begin(refit(data), data, warm_up=True)

    def _step(self, batch: Rows) -> "Online":
        weight = self.weight + batch.total_weight
        rate = (batch.total_weight / weight) ** _FORGETTING
        keep, take = (1 - rate) * weight / self.weight, rate * weight / batch.total_weight
        new = batch.sum(partial(self.model.expect, self.params))[1]
        stats = map_leaves(lambda old, fresh: keep * old + take * fresh, self.stats, new)
        model = self.model
        try:
            params = model.maximize(self.params, stats)
        except CollapseError:
            model = self.fit.guarded
            params = model.maximize(self.params, stats)
        moved = model.family.recentre(stats.components, self.params.components, params.components)
        stats = stats._replace(components=moved)
        return replace(self, model=model, params=params, stats=stats, weight=weight)


def _whole(data: Rows) -> Block:
    block = data.take(np.arange(data.census.n_used))
    labels = np.full(len(block.rows), -1) if block.labels is None else block.labels
    return block._replace(weights=weights_of(block), labels=labels)
