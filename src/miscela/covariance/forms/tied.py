"""One whole matrix that all components share, stored as (1, d, d)."""

from typing import Any, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.covariance.forms.full import Full
from miscela.covariance.matrices import Covariances
from miscela.fields import Fields


class Tied(Full):
    def count_matrices(self, n_components: int) -> int:
        return 1

    def compact(self, dense: Floats, counts: Floats) -> Floats:
        return super().compact(np.average(dense, axis=0, weights=counts, keepdims=True), counts)

    def pool(self, sums: Floats) -> Array:
        return sums.sum(0, keepdims=True)

    def select(self, covariances: Covariances, order: Integers) -> Covariances:
        return covariances._replace(log_dets=covariances.log_dets[order])

    def relative_variances(self, covariances: Covariances, reference: int) -> Floats:
        return np.ones((len(covariances.log_dets), covariances.matrices.shape[1]))

    def encode(self, matrices: Floats) -> dict[str, Any]:
        return {"covariance": matrices[0]}

    def decode(self, fields: Fields, n_components: int, n_columns: int) -> tuple[Self, Floats]:
        return self, fields.numbers("covariance", n_columns, n_columns)[None]
