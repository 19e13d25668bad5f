"""The mixture of multivariate t distributions as a scikit-learn estimator."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from miscela.data.rows import Rows
from miscela.estimators.gaussian import GaussianMixture
from miscela.families.student import StudentFamily
from miscela.files import AnyPath
from miscela.fitting.settings import Settings
from miscela.models.mixture import MixtureModel


class StudentMixture(GaussianMixture):
    """A mixture of multivariate t distributions, whose heavy tails absorb outliers.

    It has the arguments and attributes of `GaussianMixture`, and those below. `covariances_` are
    scale matrices: a component's covariance is ν / (ν − 2) times its scale, if ν > 2.

    Parameters
    ----------
    dof : float or "estimate", default="estimate"
        The degrees of freedom ν. Each component gets its own estimate, between 0.5 and 200.

    Attributes
    ----------
    dof_ : ndarray of shape (n_components_,)
    """

    __module__ = "miscela"

    def __init__(
        self,
        n_components: int | Iterable[int] | Literal["auto"] = 1,
        *,
        dof: float | Literal["estimate"] = "estimate",
        covariance_type: str | Sequence[str] = "full",
        criterion: Literal["bic", "icl", "aic", "heldout"] = "bic",
        tol: float | Literal["auto"] = "auto",
        param_tol: float | None = None,
        reg_covar: float | Literal["auto"] = "auto",
        max_iter: int = 10_000,
        accelerate: bool = True,
        search: bool = True,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        assignment: Literal["soft", "hard"] = "soft",
        prior: str | Mapping[str, Any] | None = None,
        noise: bool | float = False,
        fixed: str | Collection[str] | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        checkpoint: AnyPath | None = None,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
        n_factors: int | Iterable[int] | Literal["auto"] = "auto",
    ) -> None:
        self._keep_arguments(locals())

    def _settings(self, data: Rows) -> Settings:
        return replace(super()._settings(data), families=StudentFamily.name)

    def _show(self, model: MixtureModel, data: Rows) -> None:
        super()._show(model, data)
        self.dof_ = np.array(model.dofs)
