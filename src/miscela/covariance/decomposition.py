"""Which of volume, shape and orientation the components share.

Write Σ_k = λ_k D_kᵀ A_k D_k, with volume λ_k, a diagonal shape A_k of determinant one, and
orthonormal axes D_k. A name has a letter for each of the three, in that order: E for equal in all
components, V for varying, I for the identity (Celeux and Govaert, 1995).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Final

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

    def contains(self, other: "Decomposition") -> bool:
        """Whether matrices of the other structure always satisfy this one too."""
        return all(own >= its for own, its in zip(self.sharing, other.sharing, strict=True))
