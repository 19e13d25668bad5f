"""A fitted mixture, as a probability distribution."""

from dataclasses import replace
from functools import partial
from typing import Any

from miscela import covariance
from miscela.arrays import Array, Floats
from miscela.data.columns import Columns
from miscela.data.inputs import as_rows
from miscela.kernels.mixing import Assignment
from miscela.models.mixture import MixtureEM, MixtureParams


class MixtureModel:
    """A finite mixture that knows its columns and holds no training rows."""

    def __init__(self, em: MixtureEM, params: MixtureParams, columns: Columns) -> None:
        self._em = replace(em.unguarded(), hard=False)
        self._params = params
        self.schema = columns

    @property
    def n_components(self) -> int:
        return len(self._params.weights)

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    @property
    def weights(self) -> Floats:
        return self._params.weights.copy()

    @property
    def means(self) -> Floats:
        return self._em.family.expectations(self._params.components).copy()

    @property
    def covariances(self) -> Floats:
        return covariance.expand(self._params.components.covariances.matrices, self.n_components)

    def predict(self, X: Any) -> Array:
        return self.evaluate(X).groups

    def predict_proba(self, X: Any) -> Array:
        return self.evaluate(X, with_memberships=True).memberships

    def log_density(self, X: Any) -> Array:
        return self.evaluate(X).log_density

    def evaluate(self, X: Any, with_memberships: bool = False) -> Assignment:
        """Groups, log densities, certainties and optionally memberships, from one pass."""
        rows = as_rows(X, columns=self.schema, one_column=len(self.schema) == 1)
        return rows.map(partial(self._em.assign, self._params, with_memberships))
