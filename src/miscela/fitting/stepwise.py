"""Stepwise EM: a mixture that learns from one batch at a time (Cappé and Moulines, 2009)."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from miscela import policy
from miscela.context import Context
from miscela.data.blocks import join, weights_of
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.errors import CollapseError
from miscela.families.product import Part, joined, parts_of
from miscela.fitting.columns import check_domains
from miscela.fitting.finish import finish
from miscela.fitting.problem import Fit, Problem
from miscela.fitting.run import Run
from miscela.fitting.selection.select import select
from miscela.fitting.settings import GivenStart, Settings
from miscela.kernels.mixing import Block
from miscela.models.density import Density
from miscela.objectives.mixture import MixtureEM, MixtureParams, MixtureStats
from miscela.trees import leaves, map_leaves, with_leaves

_FORGETTING = 0.7  # below 1, statistics gathered under early, poor parameters fade faster
_WARM_UP_ROWS = 2000  # for each component
_MOST_KEPT_VALUES = 2**22

# Pickles hold these names. If a field is renamed, its key here must stay.
_STORED_PROGRESS = ("structure", "is_floored", "stats", "weight", "n_rows", "n_searched")
_STORED_MODEL = ("noise_density", "hard", "fixed_weights", "noise_box")
_STORED_SETTINGS = (
    "n_components", "covariance_type", "n_factors", "families", "criterion", "reg_covar", "tol",
    "param_tol", "max_iter", "accelerate", "search", "n_init", "init_params", "assignment", "prior",
    "noise", "fixed", "dof",
)  # fmt: skip


@dataclass(frozen=True)
class StepwiseState:
    settings: Settings
    structure: str
    floored: MixtureEM
    is_floored: bool
    """Whether the floor has been needed so far."""
    params: MixtureParams
    stats: list[Any]
    """The leaves of a running average, scaled to all the weight seen."""
    weight: float
    n_rows: int
    n_searched: int
    early_rows: Block | None
    """All rows so far, for as long as they are too few to trust the search."""

    @property
    def model(self) -> MixtureEM:
        return self.floored if self.is_floored else self.floored.without_floor()

    @classmethod
    def begin(cls, fit: Fit, data: Rows, settings: Settings, warm_up: bool) -> "StepwiseState":
        run, n_rows = fit.run, data.census.n_used
        enough = min(_WARM_UP_ROWS * len(run.counts), _MOST_KEPT_VALUES // len(data.columns))
        early_rows = _whole(data) if warm_up and n_rows < enough else None
        seen = leaves(run.result.stats), data.total_weight, n_rows, n_rows, early_rows
        settings = replace(settings, checkpoint=None) if settings.checkpoint else settings
        structure = fit.chosen.structure.label
        return cls(settings, structure, fit.floored, run.is_floored, run.params, *seen)

    def encode(self) -> dict[str, Any]:
        """As plain data for a pickle, less what the fitted model has, and with no rows."""
        start, parts = self.settings.start, parts_of(self.floored.family, 0)
        families = [family.options() for family, _ in parts]
        return _attributes(self, _STORED_PROGRESS) | {
            "settings": _attributes(self.settings, _STORED_SETTINGS)
            | {"start": start and tuple(start)},
            "floored": _attributes(self.floored, _STORED_MODEL) | {"family": families},
            "params": leaves(self.params),
            "early_rows": None,
        }

    @classmethod
    def decode(cls, saved: dict[str, Any], density: Density) -> "StepwiseState":
        """The inverse of `encode`. An earlier release may have stored more keys, or fewer."""
        settings, floored, early_rows = saved["settings"], saved["floored"], saved["early_rows"]
        start = settings["start"] and GivenStart(*settings["start"])
        pairs = zip(density.parts, floored["family"], strict=True)
        parts = [Part(family.with_options(own), columns) for (family, columns), own in pairs]
        # joblib gives arrays that are read-only, which the kernels do not take.
        arrays = (np.array(x) if isinstance(x, np.ndarray) else x for x in saved["params"])
        return cls(
            settings=Settings(start=start, **_entries(settings, _STORED_SETTINGS)),
            floored=MixtureEM(joined(parts), **_entries(floored, _STORED_MODEL)),
            params=with_leaves(MixtureParams(density.weights, density.components), arrays),
            early_rows=early_rows and Block(*early_rows),
            **_entries(saved, _STORED_PROGRESS),
        )

    def absorb(
        self, batch: Rows, make_rng: Callable[[], np.random.Generator]
    ) -> "tuple[StepwiseState, Fit | None]":
        """Take one step. While rows are few, fit them all afresh each time that they double."""
        check_domains(self.floored.family, batch)
        rows = self.early_rows and join([self.early_rows, _whole(batch)])
        if rows is None or len(rows.rows) < 2 * self.n_searched:
            return replace(self._step(batch), early_rows=rows), None
        labels = rows.labels if rows.labels is not None and rows.labels.max() >= 0 else None
        data = MemoryRows(rows.rows, rows.weights, labels, batch.columns, batch.threads)
        rng = make_rng()
        fit = select(Problem(data, self.settings, rng), Context(rng))
        fit = replace(fit, run=self._better_run(fit, data))
        return StepwiseState.begin(fit, data, self.settings, warm_up=True), fit

    def _better_run(self, fresh: Fit, data: Rows) -> Run:
        """That of the new search, or else the one that goes on from the present parameters."""
        k, structure = fresh.chosen.key
        if k == len(self.params.weights) and structure.label == self.structure:
            with suppress(CollapseError):
                run = finish(fresh.floored, self.params, data, self.settings)
                gain = fresh.run.penalised_objective - run.penalised_objective
                if run.is_sound and gain < policy.CLEAR_GAIN * run.row_weight:
                    return run
        return fresh.run

    def _step(self, batch: Rows) -> "StepwiseState":
        weight, n_rows = self.weight + batch.total_weight, self.n_rows + batch.census.n_used
        # Small batches move as slowly as the same rows would in one of the size that was searched.
        n_steps = n_rows / max(batch.census.n_used, self.n_searched)
        haste = n_steps ** (1 - _FORGETTING)
        keep = weight / (self.weight + haste * batch.total_weight)
        new = batch.sum(partial(self.model.expect, self.params))[1]
        stats = map_leaves(
            lambda old, fresh: keep * (old + haste * fresh), with_leaves(new, self.stats), new
        )
        state = replace(self, weight=weight, n_rows=n_rows)
        try:
            return state._maximized(stats)
        except CollapseError:
            if not self.settings.allows_floor:
                raise
            return replace(state, is_floored=True)._maximized(stats)

    def _maximized(self, stats: MixtureStats) -> "StepwiseState":
        params, family = self.model.maximize(self.params, stats), self.model.family
        moved = family.recentre(stats.components, self.params.components, params.components)
        return replace(self, params=params, stats=leaves(stats._replace(components=moved)))


def _whole(data: Rows) -> Block:
    block = data.take_all()
    labels = np.full(len(block.rows), -1) if block.labels is None else block.labels
    return block._replace(weights=weights_of(block), labels=labels)


def _attributes(record: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: getattr(record, key) for key in keys}


def _entries(saved: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: saved[key] for key in keys if key in saved}
