"""A model with some of its rows: what every picture of data is drawn from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from miscela import censoring
from miscela.arrays import Array, Floats, Integers
from miscela.kernels.mixing import Assignment
from miscela.models.model import Grouping
from miscela.report.findings import UNCERTAIN_BELOW, Findings, PlotSample
from miscela.report.traits import Trait, traits_of

_TAIL = 0.01
_FEWEST_IN_A_GROUP = 3
_MOST_SIMULATED = 1_000_000  # cells


@dataclass(frozen=True)
class Scene:
    model: Grouping
    sample: PlotSample
    total_weight: float
    """Of all the rows, of which the sample may be a part."""
    rings_doubts: bool = True

    @staticmethod
    def of(findings: Findings) -> "Scene":
        return Scene(findings.model, findings.sample, findings.total_weight)

    @cached_property
    def rows(self) -> Floats:
        return self.model._as_modelled(self.sample.rows)

    @cached_property
    def weights(self) -> Floats:
        """(n,) how many rows of the whole each one stands for."""
        weights = np.ones(len(self.rows)) if self.sample.weights is None else self.sample.weights
        return weights * (self.total_weight / float(weights.sum()))

    @property
    def groups(self) -> Integers:
        return self._assignment.groups if self.sample.groups is None else self.sample.groups

    @property
    def is_uncertain(self) -> Array:
        if not self.rings_doubts:
            return np.zeros(len(self.rows), bool)
        return self._assignment.certainty < UNCERTAIN_BELOW

    @cached_property
    def _assignment(self) -> Assignment:
        return self.model._evaluate(self.model._coded(self.rows), with_memberships=False)

    @cached_property
    def numeric(self) -> dict[int, Trait]:
        """The columns that are not categories, by position."""
        return {trait.position: trait for trait in traits_of(self.model) if trait.category is None}

    def simulated(self, seed: int) -> "Scene":
        """As many rows as these stand for, drawn from the model, with the same gaps and limits."""
        assert self.model._density
        rng, missing = np.random.default_rng(seed), np.isnan(self.rows)
        if self.sample.weights is not None:
            n_rows, width = missing.shape
            size = min(max(round(self.total_weight), n_rows), _MOST_SIMULATED // width)
            missing = rng.choice(missing, size, p=self.weights / self.weights.sum())
        rows, _ = self.model._density.draw(len(missing), rng)
        lows, highs = censoring.exact_range(self.sample.rows)
        np.clip(rows, lows, highs, out=rows, where=lows < highs)
        rows[missing] = np.nan
        return replace(self, sample=PlotSample(rows))

    def extent(self, values: Floats, centres: Floats) -> tuple[float, float]:
        """The range of the values, less any so far out that they would squash the picture."""
        values = values[~np.isnan(values)]
        if not len(values):
            return centres.min(), centres.max()
        is_real = self.model.weights * self.total_weight >= _FEWEST_IN_A_GROUP
        bulk = np.append(
            np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest"), centres[is_real]
        )
        reach = np.ptp(bulk) or np.inf
        near = values[(values >= bulk.min() - reach) & (values <= bulk.max() + reach)]
        return near.min(), near.max()
