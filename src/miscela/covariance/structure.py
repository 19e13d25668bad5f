"""What the rest of the package may ask of covariance matrices, however they are stored."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.covariance import estimation
from miscela.covariance.decomposition import Decomposition
from miscela.covariance.matrices import Covariances, expand, factorize
from miscela.fields import Fields
from miscela.kernels import gaussian


class Structure(Decomposition, ABC):
    """A constraint on the k matrices, with a form to store them in. Each form is a subclass.

    Matrices, whiteners and second moments are all in that form, unless a shape is given.
    """

    is_diagonal: ClassVar[bool] = False
    is_low_rank: ClassVar[bool] = False
    """Whether d × d matrices are to be avoided, in the fit and in all that surrounds it."""
    since_format: ClassVar[int] = 1
    slowness: ClassVar[int] = 1
    """As for a family."""
    n_factors = 0
    kernel: ClassVar[Any] = gaussian
    """The passes over a block that take this form."""

    @property
    def label(self) -> str:
        """Unlike the name, it differs between any two structures."""
        return self.name

    @property
    def details(self) -> dict[str, Any]:
        """What a candidate's row says of it, beyond its name."""
        return {"n_factors": self.n_factors} if self.n_factors else {}

    def count_dimensions(self, n_columns: int) -> int:
        """How many a component's rows must span, for its matrix not to be singular."""
        return n_columns

    @abstractmethod
    def factorize(self, matrices: Floats, n_components: int) -> Covariances:
        """Raises `CollapseError` unless the matrices are positive definite."""

    def start(
        self, rows: Floats, responsibilities: Floats, added: Floats
    ) -> tuple[Floats, Floats] | None:
        """Means and matrices to begin with, if `update` could not find them from scratch."""
        return None

    @abstractmethod
    def update(
        self,
        means: Floats,
        first: Floats,
        second: Floats,
        scaled_counts: Floats,
        counts: Floats,
        floor: Floats,
        ridge: float,
        previous: Covariances | None,
    ) -> tuple[Floats, Covariances]:
        """The M-step, with the arguments of `estimation.update`."""

    @abstractmethod
    def recentre(
        self, sums: tuple[Floats, Floats, Floats], step: Floats, old: Covariances, new: Covariances
    ) -> Floats:
        """Second moments about means that have moved, from counts and first and second moments."""

    @abstractmethod
    def dense(self, matrices: Floats, n_components: int) -> Floats:
        """(k, d, d)."""

    @abstractmethod
    def scaled(self, matrices: Floats, multiples: Floats) -> Floats:
        """Each component's covariance, times its one of (k,) numbers."""

    def attributes(self, covariances: Covariances) -> dict[str, Any]:
        """Values for those of a model's attributes that only this form has."""
        return {}

    @abstractmethod
    def count_matrices(self, n_components: int) -> int:
        """How many d × d matrices are stored."""

    @abstractmethod
    def diagonals(self, matrices: Floats) -> Floats:
        """(d,) for each stored matrix."""

    def select(self, covariances: Covariances, order: Integers) -> Covariances:
        matrices, whiteners, log_dets, axes = covariances
        return Covariances(matrices[order], whiteners[order], log_dets[order], axes)

    @abstractmethod
    def whiten(self, whiteners: Floats, offsets: Floats) -> Floats:
        """(k, d) W x, for an offset x from each component."""

    @abstractmethod
    def precisions(self, whiteners: Floats) -> tuple[Floats, Floats]:
        """Σ⁻¹ = Wᵀ W, and its factor Wᵀ, as matrices or their diagonals."""

    @abstractmethod
    def precision_diagonals(self, whiteners: Floats) -> Floats:
        """(d,) for each stored matrix: one over a column's variance given the others."""

    @abstractmethod
    def count_narrower(self, whiteners: Floats, floor: Floats, limit: float) -> Integers:
        """For each stored matrix, the eigenvalues of Σ⁻¹ diag(floor) that exceed the limit."""

    @abstractmethod
    def relative_variances(self, covariances: Covariances, reference: int) -> Floats:
        """(k, d) principal variances, as multiples of those of one component."""

    @abstractmethod
    def movement(self, whiteners: Floats, shift: Floats, change: Floats) -> Floats:
        """(k, p) W Δμ and W ΔΣ Wᵀ / √2."""

    @abstractmethod
    def draw(self, matrices: Floats, groups: Integers, rng: np.random.Generator) -> Floats:
        """(n, d) Gaussian deviations, one from each of the given components."""

    @abstractmethod
    def marginal(self, matrices: Floats, kept: Integers) -> Floats: ...

    @abstractmethod
    def regress(
        self, matrices: Floats, kept: Integers, given: Integers, offsets: Floats
    ) -> tuple[Floats | float, Floats]:
        """The shifts in the kept columns' means, and their matrices, at (k, given) offsets."""

    @abstractmethod
    def encode(self, matrices: Floats) -> dict[str, Any]:
        """As members of a model file."""

    @abstractmethod
    def decode(
        self, fields: Fields, n_components: int, n_columns: int
    ) -> tuple["Structure", Floats]:
        """The inverse of `encode`, with the structure of this name that the matrices have."""

    def check(self, matrices: Floats) -> None:
        """Refuse matrices from outside for any fault that factoring them would not show."""

    def symmetrized(self, matrices: Floats) -> Floats:
        return matrices


class Entrywise(Structure):
    """A form that stores entries of the matrices, and of the scatter: those of the 14."""

    update = estimation.update

    @abstractmethod
    def shape(self, n_columns: int) -> tuple[int, ...]:
        """Of one stored matrix."""

    @abstractmethod
    def compact(self, dense: Floats, counts: Floats) -> Floats:
        """From (k, d, d) matrices, of components with these (k,) counts."""

    @abstractmethod
    def from_diagonals(self, diagonals: Floats) -> Floats:
        """A matrix for each of (k, d) diagonals, not yet pooled."""

    @abstractmethod
    def outer(self, first: Floats, second: Floats) -> Floats:
        """The outer products of (k, d) vectors, not yet pooled."""

    def pool(self, sums: Floats) -> Floats:
        """Add up the sums of components that share a matrix."""
        return sums

    @abstractmethod
    def independent(self, variances: Floats, counts: Floats) -> Covariances:
        """Uncorrelated columns with (k, d) variances."""

    @abstractmethod
    def traces(self, whiteners: Floats, matrix: Floats) -> Floats:
        """tr(Σ⁻¹ matrix) for each stored matrix."""

    def factorize(self, matrices: Floats, n_components: int) -> Covariances:
        return factorize(matrices, n_components)

    def recentre(
        self, sums: tuple[Floats, Floats, Floats], step: Floats, old: Covariances, new: Covariances
    ) -> Floats:
        scaled_counts, first, second = sums
        moved = first - scaled_counts[:, None] * step
        return second - self.pool(self.outer(first, step) + self.outer(step, moved))

    def dense(self, matrices: Floats, n_components: int) -> Floats:
        return expand(matrices, n_components)

    def scaled(self, matrices: Floats, multiples: Floats) -> Floats:
        return (matrices.T * multiples).T
