"""An ordinary mixture whose shares depend on covariates, or whose groups hold whole subjects."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.fields import Fields
from miscela.kernels.mixing import Block
from miscela.models.conditional.model import ConditionalModel, Conditions
from miscela.models.density import Density
from miscela.models.mixture import MixtureModel


class CovariateModel(ConditionalModel):
    """What `miscela.fit` gives with `covariates` or `subject`, but without `given`."""

    _kind = "covariates"
    _density: Density

    def __init__(self, mixture: MixtureModel, conditions: Conditions) -> None:
        super().__init__(mixture._schema, conditions)
        self._mixture, self._density = mixture, mixture._density

    @property
    def mixture(self) -> MixtureModel:
        """The same groups at their mean shares, as a model of single rows with no covariates."""
        return self._mixture

    @property
    def weights(self) -> Array:
        """(k,) mean shares: of the subjects, if there are any."""
        return self._mixture.weights

    @property
    def means(self) -> Array:
        """(k, d) means. A categorical column has the position of its likeliest category."""
        return self._mixture.means

    @property
    def probabilities(self) -> dict[str, dict[str, Array]]:
        """For each categorical column, and each of its categories, the (k,) probabilities."""
        return self._mixture.probabilities

    @property
    def parameters(self) -> dict[str, dict[str, Array]]:
        """For each column whose family has parameters of its own, their (k,) values by name."""
        return self._mixture.parameters

    def _log_densities(self, responses: Floats, design: Floats) -> Floats:
        block = Block(responses, has_missing=bool(np.isnan(responses).any()))
        return np.asarray(self._density.log_densities(block))

    def _draw(self, groups: Integers, design: Floats, rng: np.random.Generator) -> Floats:
        return self._density.draw_from(groups, rng)

    def _marginal(self, kept: Sequence[int]) -> MixtureModel:
        return self._mixture._marginal(kept)

    def _form(self) -> Iterator[str]:
        yield " ".join(self._mixture._form())
        yield from super()._form()

    def _record(self) -> dict[str, Any]:
        return self._mixture._record() | super()._record() | {"cutoffs": None}

    def _encode(self) -> dict[str, Any]:
        return self._mixture._encode() | self._conditions.encode()

    @classmethod
    def _decode(cls, fields: Fields, columns: Columns) -> Self:
        mixture = MixtureModel._decode(fields, columns)
        conditions = Conditions.decode(fields, mixture.n_components, columns)
        if conditions.predictors.given or mixture.noise_density:
            raise fields.complaint("given", "and noise must be null in this kind of model")
        return cls(mixture, conditions)

    def _title(self) -> str:
        return self._with_conditions(self._mixture._title())
