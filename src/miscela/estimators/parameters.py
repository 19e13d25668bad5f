"""Gaussian parameters as scikit-learn's attributes, which its users read and also write."""

from dataclasses import replace
from typing import Any

import numpy as np

from miscela.covariance import structure_named
from miscela.covariance.shapes import from_named_shape, to_named_shape
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.families.gaussian import GaussianFamily, Gaussians
from miscela.models.mixture import MixtureModel
from miscela.objectives.mixture import MixtureEM, MixtureParams

_EDITABLE = ("weights_", "means_", "covariances_", "precisions_cholesky_")


def show_gaussians(estimator: Any, gaussians: Gaussians, name: str, data: Rows) -> None:
    """Set the attributes, shaped for this covariance type and in the data's precision."""
    means, (matrices, whiteners, _, _), _ = gaussians
    precisions, factors = structure_named(name, means.shape[1]).precisions(whiteners)
    dtype = np.float32 if data.is_single else np.float64
    estimator.weights_, estimator.means_ = estimator.weights_.astype(dtype), means.astype(dtype)
    estimator.covariances_, estimator.precisions_, estimator.precisions_cholesky_ = (
        to_named_shape(compact, name, len(means)).astype(dtype)
        for compact in (matrices, precisions, factors)
    )
    estimator._shown = _fingerprints(estimator)


def model_as_edited(estimator: Any) -> MixtureModel:
    """`model_`, unless the attributes have been reordered or replaced: then predictions follow."""
    shown, now = getattr(estimator, "_shown", {}), _fingerprints(estimator)
    if shown == now:
        unedited: MixtureModel = estimator.model_
        return unedited
    means = np.array(estimator.means_, np.float64)
    k, d = means.shape
    name = getattr(estimator, "covariance_type_", estimator.covariance_type)
    if now["precisions_cholesky_"] == shown.get("precisions_cholesky_"):
        matrices = from_named_shape("covariances_", estimator.covariances_, name, k, d)
    else:
        factors = from_named_shape(_EDITABLE[-1], estimator.precisions_cholesky_, name, k, d)
        matrices = np.linalg.inv(factors @ factors.mT).astype(np.float64)
    weights, full = np.array(estimator.weights_, np.float64), structure_named("full", d)
    online = getattr(estimator, "_online", None)
    em = online.model if online else MixtureEM(GaussianFamily(full, d))
    family = replace(em.family, structure=full)  # type: ignore[type-var]
    assert isinstance(family, GaussianFamily)
    gaussians = family.from_arrays(means, matrices, weights)
    if gaussians.dofs is not None:
        gaussians = gaussians._replace(dofs=np.array(estimator.dof_, np.float64))
    params = MixtureParams(weights, gaussians, getattr(estimator, "noise_weight_", 0.0))
    columns = estimator._columns or Columns.numbered(d)
    return MixtureModel(replace(em, family=family), params, columns)


def _fingerprints(estimator: Any) -> dict[str, bytes | None]:
    values = vars(estimator)
    return {
        name: np.asarray(values[name]).tobytes() if name in values else None for name in _EDITABLE
    }
