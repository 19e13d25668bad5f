"""A whole matrix for each component, stored as (k, d, d)."""

from typing import Any, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.covariance.matrices import Covariances, factorize
from miscela.covariance.structure import Entrywise
from miscela.errors import InputError
from miscela.fields import Fields

_ASYMMETRY = 1e-6  # in units of correlation: what single-precision arithmetic leaves behind


class Full(Entrywise):
    def count_matrices(self, n_components: int) -> int:
        return n_components

    def shape(self, n_columns: int) -> tuple[int, ...]:
        return n_columns, n_columns

    def compact(self, dense: Floats, counts: Floats) -> Floats:
        return np.array(dense, np.float64, order="C")

    def diagonals(self, matrices: Floats) -> Array:
        return np.einsum("kii->ki", matrices)

    def from_diagonals(self, diagonals: Floats) -> Floats:
        return diagonals[:, :, None] * np.eye(diagonals.shape[1])

    def outer(self, first: Floats, second: Floats) -> Floats:
        return first[:, :, None] * second[:, None]

    def independent(self, variances: Floats, counts: Floats) -> Covariances:
        matrices = self.compact(self.from_diagonals(variances), counts)
        return factorize(matrices, len(counts))._replace(axes=np.eye(variances.shape[1]))

    def whiten(self, whiteners: Floats, offsets: Floats) -> Floats:
        return (whiteners @ offsets[:, :, None])[:, :, 0]

    def precisions(self, whiteners: Floats) -> tuple[Floats, Floats]:
        return whiteners.mT @ whiteners, whiteners.mT

    def precision_diagonals(self, whiteners: Floats) -> Array:
        return (whiteners * whiteners).sum(1)

    def traces(self, whiteners: Floats, matrix: Floats) -> Array:
        return (whiteners @ matrix * whiteners).sum((1, 2))

    def count_narrower(self, whiteners: Floats, floor: Floats, limit: float) -> Array:
        scaled = whiteners * np.sqrt(floor)
        return (np.linalg.eigvalsh(scaled.mT @ scaled) > limit).sum(1)

    def relative_variances(self, covariances: Covariances, reference: int) -> Array:
        whitener = covariances.whiteners[reference]
        return np.linalg.eigvalsh(whitener @ covariances.matrices @ whitener.T)

    def movement(self, whiteners: Floats, shift: Floats, change: Floats) -> Floats:
        k, d = shift.shape
        moves = np.empty((k, d + 1, d))
        moves[:, 0] = self.whiten(whiteners, shift)
        moves[:, 1:] = 0.5**0.5 * whiteners @ change @ whiteners.mT
        return moves.reshape(k, -1)

    def draw(self, matrices: Floats, groups: Integers, rng: np.random.Generator) -> Floats:
        deviations = rng.standard_normal((len(groups), matrices.shape[1]))
        factors = np.linalg.cholesky(matrices)
        for group in np.unique(groups):
            members = groups == group
            deviations[members] = deviations[members] @ factors[group % len(factors)].T
        return deviations

    def marginal(self, matrices: Floats, kept: Integers) -> Floats:
        return matrices[:, kept[:, None], kept]

    def regress(
        self, matrices: Floats, kept: Integers, given: Integers, offsets: Floats
    ) -> tuple[Floats, Floats]:
        """L₂₁L₁₁⁻¹(x₁ - μ₁) and L₂₂L₂₂ᵀ, from the Cholesky factor with x₁ first."""
        p = len(given)
        factors = np.linalg.cholesky(self.marginal(matrices, np.concatenate([given, kept])))
        whitened = np.linalg.solve(factors[:, :p, :p], offsets[:, :, None])
        shifts, rest = factors[:, p:, :p] @ whitened, factors[:, p:, p:]
        return shifts[:, :, 0], rest @ rest.mT

    def encode(self, matrices: Floats) -> dict[str, Any]:
        return {"covariances": matrices}

    def decode(self, fields: Fields, n_components: int, n_columns: int) -> tuple[Self, Floats]:
        return self, fields.numbers("covariances", n_components, n_columns, n_columns)

    def check(self, matrices: Floats) -> None:
        spreads = np.sqrt(abs(self.diagonals(matrices)))
        allowed = self.outer(_ASYMMETRY * spreads, spreads)
        for group in np.nonzero(abs(matrices / 2 - matrices.mT / 2) > allowed / 2)[0]:
            raise InputError(f"The covariance matrix of group {group} is not symmetric.")

    def symmetrized(self, matrices: Floats) -> Floats:
        return np.triu(matrices) + np.triu(matrices, 1).mT
