"""What the rest of the package may ask of covariance matrices, however they are stored."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.covariance import estimation
from miscela.covariance.decomposition import Decomposition
from miscela.covariance.matrices import Covariances
from miscela.fields import Fields
from miscela.kernels import gaussian


class Structure(Decomposition, ABC):
    """A constraint on the k matrices, with a form to store them in. Each form is a subclass.

    Matrices, whiteners and second moments are all in that form, unless a shape is given.
    """

    is_diagonal: ClassVar[bool] = False
    kernel = gaussian
    """The module whose passes over a block take this form."""
    update = estimation.update

    @abstractmethod
    def count_matrices(self, n_components: int) -> int:
        """How many d × d matrices are stored."""

    @abstractmethod
    def shape(self, n_columns: int) -> tuple[int, ...]:
        """Of one stored matrix."""

    @abstractmethod
    def compact(self, dense: Floats, counts: Floats) -> Floats:
        """From (k, d, d) matrices, of components with these (k,) counts."""

    @abstractmethod
    def diagonals(self, matrices: Floats) -> Floats:
        """(d,) for each stored matrix."""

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

    def select(self, covariances: Covariances, order: Integers) -> Covariances:
        matrices, whiteners, log_dets, axes = covariances
        return Covariances(matrices[order], whiteners[order], log_dets[order], axes)

    @abstractmethod
    def whiten(self, whiteners: Floats, offsets: Floats) -> Floats:
        """(k, d) W x, for an offset x from each component."""

    @abstractmethod
    def precisions(self, whiteners: Floats) -> tuple[Floats, Floats]:
        """Σ⁻¹ = Wᵀ W, and its factor Wᵀ."""

    @abstractmethod
    def precision_diagonals(self, whiteners: Floats) -> Floats:
        """(d,) for each stored matrix: one over a column's variance given the others."""

    @abstractmethod
    def traces(self, whiteners: Floats, matrix: Floats) -> Floats:
        """tr(Σ⁻¹ matrix) for each stored matrix."""

    @abstractmethod
    def floor_eigenvalues(self, whiteners: Floats, floor: Floats) -> Floats:
        """(d,) for each stored matrix: the eigenvalues of Σ⁻¹ diag(floor)."""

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
    def decode(self, fields: Fields, n_components: int, n_columns: int) -> Floats: ...

    def check(self, matrices: Floats) -> None:
        """Refuse matrices from outside for any fault that factoring them would not show."""

    def symmetrized(self, matrices: Floats) -> Floats:
        return matrices
