"""Axis-aligned components, stored as (k, d) variances."""

from typing import Any, Self

import numpy as np

from miscela import policy
from miscela.arrays import Array, Floats, Integers
from miscela.covariance.matrices import Covariances, factorize
from miscela.covariance.structure import Entrywise
from miscela.fields import Fields


class Diagonal(Entrywise):
    is_diagonal = True

    def count_matrices(self, n_components: int) -> int:
        return 0

    def count_dimensions(self, n_columns: int) -> int:
        return min(n_columns, policy.DIAGONAL_SPAN)

    def shape(self, n_columns: int) -> tuple[int, ...]:
        return (n_columns,)

    def compact(self, dense: Floats, counts: Floats) -> Floats:
        return np.array(np.diagonal(dense, axis1=1, axis2=2), np.float64, order="C")

    def diagonals(self, matrices: Floats) -> Floats:
        return matrices

    def from_diagonals(self, diagonals: Floats) -> Floats:
        return diagonals

    def outer(self, first: Floats, second: Floats) -> Floats:
        return first * second

    def independent(self, variances: Floats, counts: Floats) -> Covariances:
        return factorize(variances, len(counts))

    def whiten(self, whiteners: Floats, offsets: Floats) -> Floats:
        return whiteners * offsets

    def precisions(self, whiteners: Floats) -> tuple[Floats, Floats]:
        return whiteners**2, whiteners

    def precision_diagonals(self, whiteners: Floats) -> Floats:
        return whiteners**2

    def traces(self, whiteners: Floats, matrix: Floats) -> Floats:
        return whiteners**2 @ matrix

    def count_narrower(self, whiteners: Floats, floor: Floats, limit: float) -> Array:
        return (whiteners**2 * floor > limit).sum(1)

    def relative_variances(self, covariances: Covariances, reference: int) -> Array:
        return covariances.matrices * covariances.whiteners[reference] ** 2

    def movement(self, whiteners: Floats, shift: Floats, change: Floats) -> Floats:
        return np.concatenate((whiteners * shift, 0.5**0.5 * whiteners**2 * change), axis=1)

    def draw(self, matrices: Floats, groups: Integers, rng: np.random.Generator) -> Array:
        return rng.standard_normal((len(groups), matrices.shape[1])) * np.sqrt(matrices)[groups]

    def marginal(self, matrices: Floats, kept: Integers) -> Floats:
        return matrices[:, kept]

    def regress(
        self, matrices: Floats, kept: Integers, given: Integers, offsets: Floats
    ) -> tuple[float, Floats]:
        return 0.0, matrices[:, kept]

    def encode(self, matrices: Floats) -> dict[str, Any]:
        return {"variances": matrices}

    def decode(self, fields: Fields, n_components: int, n_columns: int) -> tuple[Self, Floats]:
        return self, fields.positive("variances", n_components, n_columns)
