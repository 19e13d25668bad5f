"""A mixture from parameters that are already known."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from miscela.arrays import Floats
from miscela.covariance import structure_named
from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.families.gaussian import GaussianFamily
from miscela.fields import SUM_TOLERANCE
from miscela.models.density import Density, factor
from miscela.models.mixture import MixtureModel, numbers


def gaussian_mixture(
    weights: ArrayLike,
    means: ArrayLike,
    covariances: ArrayLike,
    columns: str | Iterable[str] | None = None,
) -> MixtureModel:
    """Build a Gaussian mixture from its parameters.

    Parameters
    ----------
    weights : array-like of shape (k,)
        The groups' shares, which sum to 1.
    means : array-like of shape (k, d), or (k,) for one column
    covariances : array-like of shape (k, d, d)
        Or one matrix for all groups (d, d), variances for each group and column (k, d), a variance
        for each group (k,), or one for all. These are variances, not standard deviations.
    columns : list of str, optional
        Names by which a table's columns are matched. Without them, they match by position.
    """
    shares, centres = np.atleast_1d(_finite(weights, "weights")), _finite(means, "means")
    if shares.ndim != 1 or (shares < 0).any() or abs(shares.sum() - 1) > SUM_TOLERANCE:
        raise InputError(
            "weights must be a list of shares, none negative, that sum to 1. These have shape "
            f"{shares.shape} and sum to {shares.sum():.7g}."
        )
    k = len(shares)
    if centres.ndim < 2 and k in (1, centres.size):
        centres = centres.reshape(k, -1)
    if centres.ndim != 2 or len(centres) != k or not centres.size:
        raise InputError(f"For {k} weights, means must have shape ({k}, d), not {centres.shape}.")
    d = centres.shape[1]
    name, matrices = _compact(_finite(covariances, "covariances"), k, d)
    gaussians = factor(
        range(d), *GaussianFamily.checked(structure_named(name, d), centres, matrices)
    )
    return MixtureModel._of(Density(shares, [gaussians], _named(columns, d)))


def _finite(values: ArrayLike, name: str) -> Floats:
    array = numbers(values, name)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, with no NaN.")
    return array


def _compact(values: Floats, k: int, d: int) -> tuple[str, Floats]:
    """The structure that the shape implies, and the matrices in its form."""
    shape = values.shape
    if d > 1 and shape == (k, d, d):
        return "VVV", values
    if d > 1 and shape == (d, d):
        if k == d and (values > 0).all():
            raise InputError(
                f"With {k} groups and {d} columns, covariances of shape {shape} could be one "
                f"matrix or each group's variances. Give all the matrices, as {(k, d, d)}."
            )
        return "EEE", values[None]
    names = {(k, d, d): "VVV", (d, d): "EEE", (k, d): "VVI", (k,): "VII", (1,): "EII", (): "EII"}
    if shape not in names:
        raise InputError(
            f"For {k} groups and {d} columns, covariances must have shape {(k, d, d)}, {(d, d)}, "
            f"{(k, d)} or {(k,)}, not {shape}."
        )
    if (values <= 0).any():
        raise InputError(f"covariances of shape {shape} are variances, and must be positive.")
    return names[shape], np.broadcast_to(values.reshape(shape[0] if shape else 1, -1), (k, d))


def _named(columns: str | Iterable[str] | None, d: int) -> Columns:
    if columns is None:
        return Columns.numbered(d)
    names = tuple(map(str, [columns] if isinstance(columns, str) else columns))
    if len(names) != d or len(set(names)) != d:
        raise InputError(f"columns must be {d} different names, not {list(names[:12])}.")
    return Columns(names, (None,) * d)
