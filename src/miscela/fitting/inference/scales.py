"""Drawn rows put on the coarse scales of the real ones, such as ratings from 1 to 5.

Ties and the ends of a scale let one more component gain. Replicates that lack them gain less, and
a test would then find groups that are not there.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from miscela import censoring
from miscela.arrays import Floats, Integers
from miscela.families.rounding import column_steps

_COARSE = 0.1  # a step, in standard deviations
_PILED = 0.02  # of the rows, at a value that is therefore the scale's end
_ROUNDS = 20


class Scale(NamedTuple):
    origin: float
    step: float
    low: float
    high: float
    shift: float = 0.0
    stretch: float = 1.0
    """The model's moments are of recorded values, so draws are adjusted to keep them."""

    def record(self, values: Floats) -> Floats:
        steps = np.rint((self.shift + self.stretch * values - self.origin) / self.step)
        return (self.origin + self.step * steps).clip(self.low, self.high)


def coarse_scales(
    rows: Floats, positions: Integers, draw: Callable[[np.random.Generator], Floats]
) -> dict[int, Scale]:
    """Of these columns, where they have one. `draw` gives many rows from the model."""
    scales, drawn = {}, None
    for at in positions.tolist():
        values = censoring.exact_only(rows[:, at])
        values = values[~np.isnan(values)]
        step = float(column_steps(values[:, None])[0])
        if len(np.unique(values)) > len(values) / 2 or not step > _COARSE * values.std() > 0:
            continue
        least, most = values.min(), values.max()
        low = (
            least
            if np.mean(values == least) > _PILED
            else min(least, step)
            if least > 0
            else -np.inf
        )
        high = most if np.mean(values == most) > _PILED else np.inf
        drawn = draw(np.random.default_rng(0)) if drawn is None else drawn
        scale, own = Scale(least, step, low, high), drawn[~np.isnan(drawn[:, at]), at]
        for _ in range(_ROUNDS):
            recorded = scale.record(own)
            ratio = np.clip(own.std() / (recorded.std() or 1.0), 0.8, 1.25)
            shift = scale.shift + own.mean() * (1 + scale.stretch * (1 - ratio)) - recorded.mean()
            scale = scale._replace(shift=shift, stretch=scale.stretch * ratio)
        scales[at] = scale
    return scales


def on_scales(rows: Floats, scales: dict[int, Scale]) -> Floats:
    for at, scale in scales.items():
        rows[:, at] = scale.record(rows[:, at])
    return rows
