"""The priors that a user gives, checked, with the rest taken from the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from miscela import covariance
from miscela.arrays import Floats
from miscela.covariance.shapes import shaped
from miscela.errors import InputError, check_choice
from miscela.families.variational import NormalWishart, VariationalFamily
from miscela.fitting.continuous import Continuous
from miscela.fitting.settings import check_number
from miscela.objectives.variational import Dirichlet, StickBreaking, VariationalEM

_COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
_WEIGHT_PRIORS: dict[str, type[Dirichlet | StickBreaking]] = {
    "dirichlet_process": StickBreaking,
    "dirichlet_distribution": Dirichlet,
}


@dataclass(frozen=True)
class Priors:
    """The arguments of `BayesianGaussianMixture`, under the same names."""

    covariance_type: str = "full"
    weight_concentration_prior_type: str = "dirichlet_process"
    weight_concentration_prior: float | None = None
    mean_precision_prior: float | None = None
    mean_prior: Any = None
    degrees_of_freedom_prior: float | None = None
    covariance_prior: Any = None

    def __post_init__(self) -> None:
        check_choice("covariance_type", self.covariance_type, _COVARIANCE_TYPES)
        kind = self.weight_concentration_prior_type
        check_choice("weight_concentration_prior_type", kind, tuple(_WEIGHT_PRIORS))
        for name in ("weight_concentration", "mean_precision", "degrees_of_freedom"):
            check_number(f"{name}_prior", getattr(self, f"{name}_prior"), None, positive=True)

    def model(self, n_components: int, continuous: Continuous) -> VariationalEM:
        """The model, with the variance floor."""
        d = len(continuous.positions)
        dof = self.degrees_of_freedom_prior or d
        if dof <= d - 1:
            raise InputError(
                f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, but "
                f"got {dof:.3f}. It must exceed the number of columns less one."
            )
        mean, scale = self._mean_and_scale(continuous)
        prior = NormalWishart(mean, self.mean_precision_prior or 1.0, dof, scale)
        gaussian = continuous.family(covariance.structure_named(self.covariance_type, d))
        concentration = self.weight_concentration_prior or 1 / n_components
        weight_prior = _WEIGHT_PRIORS[self.weight_concentration_prior_type](concentration)
        return VariationalEM(VariationalFamily(gaussian, prior), weight_prior=weight_prior)

    def _mean_and_scale(self, continuous: Continuous) -> tuple[Floats, Floats]:
        """By default, the mean and the unbiased covariance of all the data."""
        data, d = continuous.data, len(continuous.positions)
        mean = None if self.mean_prior is None else shaped("mean_prior", self.mean_prior, (d,))
        scale = None if self.covariance_prior is None else self._given_scale(d)
        if mean is not None and scale is not None:
            return mean, scale
        means, covariances, _ = continuous.one_group(
            covariance.structure_named(self.covariance_type, d)
        )
        if scale is None:
            count = data.total_weight / data.row_weight
            scale = covariances.matrices[0] * (count / max(count - 1, 1))
        return means[0] if mean is None else mean, scale

    def _given_scale(self, d: int) -> Floats:
        shape = {"diag": (d,), "spherical": ()}.get(self.covariance_type, (d, d))
        scale = shaped("covariance_prior", self.covariance_prior, shape)
        if scale.ndim == 2 and d > 1:
            if not covariance.is_positive_definite(scale[None]):
                raise InputError("covariance_prior must be symmetric and positive definite.")
            return (scale + scale.T) / 2
        if (scale <= 0).any():
            raise InputError("covariance_prior must be positive.")
        return scale.ravel() * np.ones(d)
