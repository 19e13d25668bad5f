"""A space and its components as members of a model file. docs/model-file.md gives the format."""

from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.clustering.model import NOISE, Ellipsoids, GroupModel
from miscela.clustering.partitions import Partition
from miscela.clustering.space import SCALINGS, Space
from miscela.fields import Fields

_SPACE = (
    "scaling",
    "numeric",
    "levels",
    "cyclic",
    "periods",
    "logged",
    "origins",
    "bounds",
    "scales",
    "donors",
    "centre",
    "axes",
    "explained",
)


def version(model: GroupModel) -> int:
    """The oldest format that can hold it."""
    space = model.space
    is_newer = model.has_noise or model.components.are_spheres or space.is_directional
    return 4 if is_newer or len(space.cyclic) or SCALINGS[space.scaling].since_format > 2 else 2


def encode(model: GroupModel) -> dict[str, Any]:
    """The members `space` and `components`. An array that is empty is left out."""
    members = {key: getattr(model.space, key) for key in _SPACE}
    weights, means, covariances = model.components
    spread = "variances" if model.components.are_spheres else "covariances"
    components = {"weights": weights, "means": means, spread: covariances}
    members |= {"directional": 1} if model.space.is_directional else {}
    return {
        "space": {key: value for key, value in members.items() if np.size(value)},
        "components": components | {"groups": model.owners},
    }


def decode(fields: Fields, n_columns: int, n_groups: int) -> GroupModel:
    space, record = _space(fields.record("space"), n_columns), fields.record("components")
    weights, q = record.shares("weights", None), space.axes.shape[1]
    m = len(weights)
    if "variances" in record:
        covariances = record.positive("variances", m)
    elif np.linalg.eigvalsh(covariances := record.numbers("covariances", m, q, q)).min() <= 0:
        raise record.complaint("covariances", "must be positive definite")
    if not weights.all():
        raise record.complaint("weights", "must be positive")
    owners = record.numbers("groups", m)
    if {*owners} - {NOISE} != {*range(n_groups)}:
        raise record.complaint("groups", "must name every group, and no other")
    components = Ellipsoids(weights, record.numbers("means", m, q), covariances)
    return GroupModel(space, components, owners.astype(np.intp))


def _space(record: Fields, n_columns: int) -> Space:
    def numbers(key: str, *shape: int) -> Floats:
        return record.numbers(key, *shape) if all(shape) else np.zeros(shape)

    numeric = _positions(record, "numeric", n_columns, None)
    logged = _positions(record, "logged", len(numeric), None)
    levels = _positions(record, "levels", np.array([n_columns, np.inf]), None, 2).reshape(-1, 2)
    cyclic = _positions(record, "cyclic", n_columns, None)
    width = len(numeric) + len(levels) + 2 * len(cyclic)
    return Space(
        scaling=record.choice("scaling", SCALINGS),
        numeric=numeric,
        levels=levels,
        cyclic=cyclic,
        periods=record.positive("periods", len(cyclic)) if len(cyclic) else np.empty(0),
        logged=logged,
        origins=numbers("origins", len(logged)),
        bounds=numbers("bounds", 2, len(numeric)),
        scales=numbers("scales", width),
        donors=record.numbers("donors", None, width) if width else np.zeros((1, 0)),
        centre=numbers("centre", width),
        axes=record.numbers("axes", width, None) if width else np.zeros((0, 1)),
        explained=float(record.numbers("explained")),
        is_directional="directional" in record and bool(record.numbers("directional")),
    )


def _positions(record: Fields, key: str, limit: Any, *shape: int | None) -> Partition:
    if key not in record:
        return np.empty(0, np.intp)
    values = record.positive(key, *shape, or_zero=True)
    if (values % 1).any() or (values >= np.minimum(limit, 2**31)).any():
        raise record.complaint(key, "must hold positions that exist")
    return values.astype(np.intp)
