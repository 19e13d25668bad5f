"""Arrays in the shapes that scikit-learn gives them under its four names of structures."""

from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.covariance.matrices import expand
from miscela.data.blocks import to_host
from miscela.errors import InputError


def from_named_shape(label: str, values: Any, covariance_type: Any, k: int, d: int) -> Floats:
    """(k, d, d) matrices from the shape that scikit-learn gives to this covariance type."""
    name = str(covariance_type).lower()
    shapes = {"tied": (d, d), "diag": (k, d), "spherical": (k,)}
    matrices = shaped(label, values, shapes.get(name, (k, d, d)))
    if name in ("diag", "spherical"):
        matrices = np.broadcast_to(matrices.reshape(k, -1), (k, d))
    return expand(matrices[None] if name == "tied" else matrices, k)


def to_named_shape(compact: Floats, covariance_type: Any, k: int) -> Floats:
    """Scikit-learn's shape under its four names, and (k, d, d) under the others."""
    name = str(covariance_type).lower()
    if name == "diag":
        return compact.copy()
    if name == "spherical":
        return compact[:, 0].copy()
    return expand(compact[:1], 1)[0] if name == "tied" else expand(compact, k)


def shaped(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    array = np.array(to_host(values), np.float64)
    if array.shape != shape:
        raise InputError(f"{name} should have the shape of {shape}, but got {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite numbers.")
    return array
