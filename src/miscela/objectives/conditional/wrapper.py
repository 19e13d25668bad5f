"""What is common to families that give another family's rows more structure."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.families.base import Components, Degeneracy, EMFamily


@dataclass(frozen=True, eq=False)
class WrappingFamily(EMFamily[Components]):
    """Its components have those of the inner family as `own`."""

    inner: EMFamily[Any]

    def draw(self, components: Any, groups: Integers, rng: np.random.Generator) -> Floats:
        return self.inner.draw(components.own, groups, rng)

    def expectations(self, components: Any) -> Floats:
        return self.inner.expectations(components.own)

    @property
    def monotone(self) -> bool:
        return self.inner.monotone

    @property
    def compares_columns(self) -> bool:
        return self.inner.compares_columns

    @property
    def is_for_wide_data(self) -> bool:
        return self.inner.is_for_wide_data

    @property
    def n_factors(self) -> int:
        return self.inner.n_factors

    def without_floor(self) -> Self:
        inner = self.inner.without_floor()
        return self if inner is self.inner else replace(self, inner=inner)

    def narrowness(self, components: Any) -> float:
        return self.inner.narrowness(components.own)

    def degeneracies(self, components: Any, counts: Floats) -> list[Degeneracy]:
        return self.inner.degeneracies(components.own, counts)
