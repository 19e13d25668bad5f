"""Stepwise EM: a mixture that learns from one batch at a time (Cappé and Moulines, 2009)."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from miscela.data.blocks import join
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.errors import CollapseError
from miscela.fitting.mixture import MixtureFit, fit_mixture
from miscela.fitting.run import Run, finish
from miscela.fitting.sample import weights_of
from miscela.fitting.settings import Settings
from miscela.kernels.mixing import Block
from miscela.objectives.mixture import MixtureEM, MixtureParams, MixtureStats
from miscela.trees import map_leaves

_FORGETTING = 0.7  # below 1, statistics gathered under early, poor parameters fade faster
_WARM_UP_ROWS = 2000  # for each component
_MOST_KEPT_VALUES = 2**22
_CLEAR_GAIN = 1.0  # in log-likelihood: less is no reason to renumber the components


@dataclass(frozen=True)
class StepwiseState:
    fit: MixtureFit
    """The last fit in full."""
    settings: Settings
    model: MixtureEM
    params: MixtureParams
    stats: MixtureStats
    """A running average, scaled to all the weight seen."""
    weight: float
    n_rows: int
    n_searched: int
    early_rows: Block | None
    """All rows so far, for as long as they are too few to trust the search."""

    @classmethod
    def begin(
        cls, fit: MixtureFit, data: Rows, settings: Settings, warm_up: bool
    ) -> "StepwiseState":
        run, n_rows = fit.run, data.census.n_used
        enough = min(_WARM_UP_ROWS * len(run.counts), _MOST_KEPT_VALUES // len(data.columns))
        early_rows = _whole(data) if warm_up and n_rows < enough else None
        seen = run.result.stats, data.total_weight, n_rows, n_rows, early_rows
        return cls(fit, replace(settings, checkpoint=None), run.model, run.params, *seen)

    def absorb(self, batch: Rows, make_rng: Callable[[], np.random.Generator]) -> "StepwiseState":
        """Take one step. While rows are few, search them all afresh each time that they double."""
        if batch.census.n_used == 0:
            return self
        if self.early_rows is None:
            return self._step(batch)
        rows = join([self.early_rows, _whole(batch)])
        if len(rows.rows) < 2 * self.n_searched:
            return replace(self._step(batch), early_rows=rows)
        labels = rows.labels if rows.labels is not None and rows.labels.max() >= 0 else None
        data = MemoryRows(rows.rows, rows.weights, labels, batch.columns, batch.threads)
        fit = fit_mixture(data, self.settings, make_rng())
        fit = replace(fit, run=self._better_run(fit, data))
        return StepwiseState.begin(fit, data, self.settings, warm_up=True)

    def _better_run(self, fresh: MixtureFit, data: Rows) -> Run:
        """That of the new search, or else the one that goes on from the present parameters."""
        old, new = self.fit.chosen, fresh.chosen
        if (old.n_components, old.structure) == (new.n_components, new.structure):
            with suppress(CollapseError):
                run = finish(fresh.floored, self.params, data, self.settings)
                if (
                    not run.faults
                    and run.penalised_objective
                    > fresh.run.penalised_objective - _CLEAR_GAIN * run.row_weight
                ):
                    return run
        return fresh.run

    def _step(self, batch: Rows) -> "StepwiseState":
        weight, n_rows = self.weight + batch.total_weight, self.n_rows + batch.census.n_used
        # Small batches move as slowly as the same rows would in one of the size that was searched.
        n_steps = n_rows / max(batch.census.n_used, self.n_searched)
        haste = n_steps ** (1 - _FORGETTING)
        keep = weight / (self.weight + haste * batch.total_weight)
        new = batch.sum(partial(self.model.expect, self.params))[1]
        stats = map_leaves(lambda old, fresh: keep * (old + haste * fresh), self.stats, new)
        model = self.model
        try:
            params = model.maximize(self.params, stats)
        except CollapseError:
            if not self.settings.allows_floor:
                raise
            model = self.fit.floored
            params = model.maximize(self.params, stats)
        moved = model.family.recentre(stats.components, self.params.components, params.components)
        stats = stats._replace(components=moved)
        return replace(self, model=model, params=params, stats=stats, weight=weight, n_rows=n_rows)


def _whole(data: Rows) -> Block:
    block = data.take(np.arange(data.census.n_used))
    labels = np.full(len(block.rows), -1) if block.labels is None else block.labels
    return block._replace(weights=weights_of(block), labels=labels)
