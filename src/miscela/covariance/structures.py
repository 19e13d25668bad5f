"""Which of volume, shape and orientation the components share.

Write Σ_k = λ_k D_kᵀ A_k D_k, with volume λ_k, a diagonal shape A_k of determinant one, and
orthonormal axes D_k. A name has a letter for each of the three, in that order: E for equal in all
components, V for varying, I for the identity (Celeux and Govaert, 1995).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Final, Literal

from miscela.errors import InputError

# The letters as numbers, which compiled code can compare, from least free to most.
IDENTITY: Final = 0
EQUAL: Final = 1
VARYING: Final = 2


@dataclass(frozen=True)
class Structure:
    name: str
    description: str

    @cached_property
    def sharing(self) -> tuple[int, int, int]:
        """`IDENTITY`, `EQUAL` or `VARYING`, for volume, shape and orientation."""
        volume, shape, orientation = map("IEV".index, self.name.ljust(3, "I"))
        return volume, shape, orientation

    @cached_property
    def form(self) -> Literal["full", "tied", "diagonal"]:
        """How k matrices are stored: as (k, d, d), (1, d, d) or (k, d)."""
        if self.sharing[2] == IDENTITY:
            return "diagonal"
        return "tied" if self.name == "EEE" else "full"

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

    def contains(self, other: "Structure") -> bool:
        """Whether matrices of the other structure always satisfy this one too."""
        return all(own >= its for own, its in zip(self.sharing, other.sharing, strict=True))


STRUCTURES = {
    name: Structure(name, description)
    for name, description in {
        "EII": "spherical, equal volume",
        "VII": "spherical, varying volume",
        "EEI": "axis-aligned, equal volume and shape",
        "VEI": "axis-aligned, equal shape",
        "EVI": "axis-aligned, equal volume",
        "VVI": "axis-aligned, varying volume and shape",
        "EEE": "ellipsoidal, equal volume, shape and orientation",
        "VEE": "ellipsoidal, equal shape and orientation",
        "EVE": "ellipsoidal, equal volume and orientation",
        "VVE": "ellipsoidal, equal orientation",
        "EEV": "ellipsoidal, equal volume and shape",
        "VEV": "ellipsoidal, equal shape",
        "EVV": "ellipsoidal, equal volume",
        "VVV": "ellipsoidal, varying volume, shape and orientation",
    }.items()
}
_ONE_COLUMN = {"E": Structure("E", "equal variance"), "V": Structure("V", "varying variance")}
_ALIASES = {"FULL": "VVV", "TIED": "EEE", "DIAG": "VVI", "SPHERICAL": "VII"}


def structure_named(name: str, n_columns: int) -> Structure:
    """Look up a name of mclust's or scikit-learn's. One column has only a volume: E or V."""
    letters = str(name).upper()
    letters = _ALIASES.get(letters, letters)
    if letters not in STRUCTURES and letters not in _ONE_COLUMN:
        raise InputError(
            f"Unknown covariance_type {name!r}. Use 'full', 'tied', 'diag', 'spherical', "
            f"or one of {', '.join(STRUCTURES)} (E or V for one column)."
        )
    if n_columns == 1:
        return _ONE_COLUMN[letters[0]]
    if letters in _ONE_COLUMN:
        raise InputError(
            f"covariance_type {name!r} is for one column, but there are {n_columns}. "
            f"Use {letters * 3!r}, or another name of three letters."
        )
    return STRUCTURES[letters]
