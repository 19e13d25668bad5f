"""Gaussian parameters as scikit-learn's attributes, which its users read and also write."""

from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.covariance import Structure, structure_named
from miscela.covariance.forms import structures_named
from miscela.covariance.forms.factor import FactorAnalyser
from miscela.covariance.shapes import from_named_shape, shaped, to_named_shape
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.families.gaussian import GaussianFamily, Gaussians
from miscela.families.student import StudentFamily
from miscela.models.density import Density, factor
from miscela.models.mixture import MixtureModel

DENSE = ("covariances_", "precisions_", "precisions_cholesky_")
_OF_FACTORS = ("loadings_", "noise_variances_")
_EDITABLE = ("weights_", "means_", "covariances_", "precisions_cholesky_")


def show_gaussians(estimator: Any, gaussians: Gaussians, name: str, data: Rows) -> None:
    """Set the attributes, shaped for this covariance type and in the data's precision."""
    means, (matrices, whiteners, _, _), _ = gaussians
    dtype = np.float32 if data.is_single else np.float64
    estimator.weights_, estimator.means_ = estimator.weights_.astype(dtype), means.astype(dtype)
    if not hasattr(estimator, "loadings_"):
        precisions, factors = structures_named(name, means.shape[1])[0].precisions(whiteners)
        estimator.covariances_, estimator.precisions_, estimator.precisions_cholesky_ = (
            to_named_shape(compact, name, len(means)).astype(dtype)
            for compact in (matrices, precisions, factors)
        )
    estimator._shown = _fingerprints(estimator)


def dense_attribute(model: MixtureModel, name: str) -> Floats:
    """One of `DENSE`, as (k, d, d)."""
    (((family, _), gaussians),) = model._density.factors
    assert isinstance(family, GaussianFamily)
    if name == DENSE[0]:
        return family.covariances(gaussians)
    return family.structure.precisions(gaussians.covariances.whiteners)[name == DENSE[2]]


def model_as_edited(estimator: Any) -> MixtureModel:
    """`model_`, unless the attributes have been reordered or replaced: then predictions follow."""
    shown, now = getattr(estimator, "_shown", {}), _fingerprints(estimator)
    if shown == now:
        unedited: MixtureModel = estimator.model_
        return unedited
    means = np.array(estimator.means_, np.float64)
    k, d = means.shape
    name = getattr(estimator, "covariance_type_", estimator.covariance_type)
    structure: Structure = structure_named("full", d)
    if "loadings_" in now and not (now["covariances_"] or now["precisions_cholesky_"]):
        q = np.shape(estimator.loadings_)[-1]
        loadings = shaped("loadings_", estimator.loadings_, (k, d, q))
        structure = FactorAnalyser(n_factors=q)
        variances = shaped("noise_variances_", estimator.noise_variances_, (k, d))
        matrices = structure.stack(loadings, variances)
    elif now["precisions_cholesky_"] == shown.get("precisions_cholesky_"):
        matrices = from_named_shape("covariances_", estimator.covariances_, name, k, d)
    else:
        factors = from_named_shape(_EDITABLE[-1], estimator.precisions_cholesky_, name, k, d)
        matrices = np.linalg.inv(factors @ factors.mT).astype(np.float64)
    dofs, noise = getattr(estimator, "dof_", None), None
    kind = GaussianFamily if dofs is None else StudentFamily
    stored = matrices if d > 1 else matrices[:, 0]
    gaussians = factor(range(d), *kind.of(structure, means, stored, dofs))
    if hasattr(estimator, "model_") and (fitted := estimator.model_._density.noise):
        noise = fitted._replace(weight=float(estimator.noise_weight_))
    columns = estimator._columns or Columns.numbered(d)
    return MixtureModel._of(Density(estimator.weights_, [gaussians], columns, noise))


def _fingerprints(estimator: Any) -> dict[str, bytes | None]:
    values = vars(estimator)
    names = *_EDITABLE, *(name for name in _OF_FACTORS if name in values)
    return {name: np.asarray(values[name]).tobytes() if name in values else None for name in names}
