"""A space and its components as members of a model file. docs/model-file.md gives the format."""

from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.clustering.gaussians import Ellipsoids
from miscela.clustering.model import GroupModel
from miscela.clustering.partitions import Partition
from miscela.clustering.space import SCALINGS, Space
from miscela.fields import Fields

_SPACE = (
    "scaling",
    "numeric",
    "levels",
    "logged",
    "origins",
    "bounds",
    "scales",
    "donors",
    "centre",
    "axes",
    "explained",
)


def encode(model: GroupModel) -> dict[str, Any]:
    """The members `space` and `components`. An array that is empty is left out."""
    members = {key: getattr(model.space, key) for key in _SPACE}
    weights, means, covariances = model.components
    components = {"weights": weights, "means": means, "covariances": covariances}
    return {
        "space": {key: value for key, value in members.items() if np.size(value)},
        "components": components | {"groups": model.owners},
    }


def decode(fields: Fields, n_columns: int, n_groups: int) -> GroupModel:
    space, record = _space(fields.record("space"), n_columns), fields.record("components")
    weights, q = record.shares("weights", None), space.axes.shape[1]
    m = len(weights)
    means, covariances = record.numbers("means", m, q), record.numbers("covariances", m, q, q)
    if not weights.all() or np.linalg.eigvalsh(covariances).min() <= 0:
        raise record.complaint("covariances", "and weights must be positive")
    owners = _positions(record, "groups", n_groups, m)
    if len(set(owners)) < n_groups:
        raise record.complaint("groups", "must name every group")
    return GroupModel(space, Ellipsoids(weights, means, covariances), owners)


def _space(record: Fields, n_columns: int) -> Space:
    def numbers(key: str, *shape: int) -> Floats:
        return record.numbers(key, *shape) if all(shape) else np.zeros(shape)

    numeric = _positions(record, "numeric", n_columns, None)
    logged = _positions(record, "logged", len(numeric), None)
    levels = _positions(record, "levels", np.array([n_columns, np.inf]), None, 2).reshape(-1, 2)
    width = len(numeric) + len(levels)
    return Space(
        scaling=record.choice("scaling", SCALINGS),
        numeric=numeric,
        levels=levels,
        logged=logged,
        origins=numbers("origins", len(logged)),
        bounds=numbers("bounds", 2, len(numeric)),
        scales=numbers("scales", width),
        donors=record.numbers("donors", None, width) if width else np.zeros((1, 0)),
        centre=numbers("centre", width),
        axes=record.numbers("axes", width, None) if width else np.zeros((0, 1)),
        explained=float(record.numbers("explained")),
    )


def _positions(record: Fields, key: str, limit: Any, *shape: int | None) -> Partition:
    if key not in record:
        return np.empty(0, np.intp)
    values = record.positive(key, *shape, or_zero=True)
    if (values % 1).any() or (values >= np.minimum(limit, 2**31)).any():
        raise record.complaint(key, "must hold positions that exist")
    return values.astype(np.intp)
