"""Which of volume, shape and orientation the components share.

Write Σ_k = λ_k D_kᵀ A_k D_k, with volume λ_k, a diagonal shape A_k of determinant one, and
orthonormal axes D_k. A name has a letter for each of the three, in that order: E for equal in all
components, V for varying, I for the identity (Celeux and Govaert, 1995).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np

from miscela.arrays import Floats, Integers

# The letters as numbers, which compiled code can compare, from least free to most.
IDENTITY: Final = 0
EQUAL: Final = 1
VARYING: Final = 2


@dataclass(frozen=True)
class Decomposition:
    name: str
    description: str

    @cached_property
    def sharing(self) -> tuple[int, int, int]:
        """`IDENTITY`, `EQUAL` or `VARYING`, for volume, shape and orientation."""
        volume, shape, orientation = map("IEV".index, self.name.ljust(3, "I"))
        return volume, shape, orientation

    @property
    def is_spherical(self) -> bool:
        """Whether there are several columns, and one variance for them all."""
        return self.name in ("EII", "VII")

    @property
    def is_shared(self) -> bool:
        """Whether all the components have one matrix."""
        return VARYING not in self.sharing

    @property
    def is_unconstrained(self) -> bool:
        return set(self.name) == {"V"}

    @cached_property
    def plain(self) -> bool:
        """False for the five structures whose axes must be solved for."""
        return self.name not in ("VEE", "EVE", "VVE", "EEV", "VEV")

    @cached_property
    def keeps_axes(self) -> bool:
        """Whether `Covariances.axes` is used."""
        return self.sharing[1:] == (VARYING, EQUAL)

    @cached_property
    def has_own_shapes(self) -> bool:
        """Whether the components differ in more than position and size."""
        return VARYING in self.sharing[1:]

    def count_parameters(self, n_components: int, n_columns: int) -> int:
        """Free parameters of the covariance matrices alone."""
        copies = {IDENTITY: 0, EQUAL: 1, VARYING: n_components}
        sizes = (1, n_columns - 1, n_columns * (n_columns - 1) // 2)
        return sum(copies[kind] * size for kind, size in zip(self.sharing, sizes, strict=True))

    def estimation_error(
        self, counts: Floats, groups: Integers, d: Integers
    ) -> tuple[Floats, Floats]:
        """How estimates from (k,) counts change a new row's squared distance over d columns.

        It is about `scale` · d · F(d, dof), and exactly so for full and tied matrices (Hotelling's
        T²). Returns `scale` and `dof` for each row.
        """
        own, shared = counts[groups], np.full(len(groups), counts.sum())
        rows = {IDENTITY: own * d, EQUAL: shared, VARYING: own}
        lost = {IDENTITY: d, EQUAL: len(counts), VARYING: 1}
        free = {kind: np.maximum(rows[kind] - lost[kind], 3) for kind in rows}
        volume, shape, orientation = self.sharing
        variances = free[shape if shape or len(self.name) > 1 else volume]
        mean = (1 + 1 / np.maximum(own, 1)) * (1 + lost[volume] / free[volume])
        mean, dof = mean * variances / (variances - 2), variances * (d + 2) / 3
        if orientation != IDENTITY:
            axes = np.maximum(free[orientation] - d + 1, 3)
            mean, dof = mean * (axes + d - 3) / (axes - 2), 1 / (1 / dof + (d - 1) / (d + 2) / axes)
            dof = np.minimum(dof, axes) if shape == orientation else dof
        return mean * (dof - 2) / dof, dof

    def contains(self, other: "Decomposition") -> bool:
        """Whether matrices of the other structure always satisfy this one too."""
        return all(own >= its for own, its in zip(self.sharing, other.sharing, strict=True))
