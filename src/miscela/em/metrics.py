"""How the accelerator measures steps, and tells whether parameters are still valid."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.em.packing import Packing

_BOUNDS = np.array([-1.0, 0.0, 1.0])
_FEW_VALUES = 32
_ROUNDING = 1e-12


class FisherMetric:
    """The model's own measure, in which a squared step times n is about its gain."""

    radius = 0.05
    """In spreads of a component. Longer steps more often stray to another optimum than EM's."""
    scales = None

    def __init__(self, movement: Callable[[Any, Any], Floats]) -> None:
        self.step = self.move = movement

    def admits(self, params: Any) -> bool:
        return True


class LearnedMetric:
    """For a model that says nothing of itself.

    Each parameter is measured by how far it has travelled, so units and offsets do not matter.
    One that has stayed on one side of 0, 1 or −1 may be a variance, a probability or a
    correlation, whose likelihood can look fine on the other side. Only plain EM may take it there.
    """

    radius = math.inf

    def __init__(self, params: Any) -> None:
        self._packing = Packing(params)
        self._low = self._high = values = self._packing.pack(params)
        self.scales = (_ROUNDING * values) ** 2 + np.finfo(float).tiny
        # In a large array some entry is always crossing, so only bounds on all of it count.
        self._large = [span for span in self._packing.spans if span.stop - span.start > _FEW_VALUES]

    def step(self, before: Any, after: Any) -> Floats:
        values = self._packing.pack(after)
        self._low, self._high = np.minimum(self._low, values), np.maximum(self._high, values)
        return values - self._packing.pack(before)

    def move(self, before: Any, after: Any) -> Floats:
        move = self.step(before, after)
        self.scales = self.scales + move**2
        return move

    def admits(self, params: Any) -> bool:
        for span in self._large:
            self._low[span], self._high[span] = self._low[span].min(), self._high[span].max()
        values, bounds = self._packing.pack(params), _BOUNDS[:, None]
        below = (values < bounds) & (self._low >= bounds)
        above = (values > bounds) & (self._high <= bounds)
        return bool(np.isfinite(values).all() and not (below | above).any())
