"""The mixture of multivariate t distributions as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from miscela.data.rows import Rows
from miscela.estimators.gaussian import GaussianMixture
from miscela.families.student import StudentFamily
from miscela.models.mixture import MixtureModel


@dataclass(eq=False, repr=False, kw_only=True)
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
    families = StudentFamily.name  # a setting of the fit, and no argument

    dof: float | Literal["estimate"] = "estimate"

    def _show(self, model: MixtureModel, data: Rows) -> None:
        super()._show(model, data)
        self.dof_ = np.array(model.dofs)
