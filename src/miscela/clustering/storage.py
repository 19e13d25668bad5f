"""A space and its components as members of a model file. docs/model-file.md gives the format."""

import dataclasses
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.clustering.hierarchy import Division, Hierarchy
from miscela.clustering.model import Ellipsoids, GroupModel
from miscela.clustering.partitions import Partition
from miscela.clustering.reach import Reach
from miscela.clustering.space import SCALINGS, Space
from miscela.fields import Fields
from miscela.words import NOISE

SINCE_FORMAT = 4


def encode(model: Hierarchy, reach: Reach) -> dict[str, Any]:
    """An array that is empty is left out."""
    members = _encode(model.root) | {"reach": _filled(reach, "model")}
    if model.divisions:
        members["divisions"] = [{"leaves": x, **_encode(own)} for x, own in model.divisions]
    return members if model.is_plain else members | {"leaf_groups": model.groups}


def decode(fields: Fields, n_columns: int, n_groups: int) -> tuple[Hierarchy, Reach]:
    root, divisions = _decode(fields, n_columns), []
    n_leaves = root.n_groups
    for record in fields.records("divisions") if "divisions" in fields else ():
        model = _decode(record, n_columns)
        if model.has_noise:
            raise record.complaint("components", "must have no noise")
        divisions.append(Division(_positions(record, "leaves", n_leaves, None), model))
        n_leaves += model.n_groups
    if "leaf_groups" in fields:
        groups = _positions(fields, "leaf_groups", n_groups, n_leaves)
    elif len(groups := np.arange(n_leaves)) != n_groups:
        raise fields.complaint("components.groups", "must name every group, and no other")
    reach = _reach(fields.record("reach"), root) if "reach" in fields else Reach.assumed(root)
    return Hierarchy(root, tuple(divisions), groups, n_groups), reach


def _filled(record: Any, skipped: str) -> dict[str, Any]:
    """All but one of a dataclass's fields, unless they are empty."""
    members = {
        x.name: getattr(record, x.name) for x in dataclasses.fields(record) if x.name != skipped
    }
    return {key: value for key, value in members.items() if np.size(value)}


def _encode(model: GroupModel) -> dict[str, Any]:
    space = _filled(model.space, "is_directional")
    space |= {"directional": 1} if model.space.is_directional else {}
    weights, means, covariances = model.components
    spread = "variances" if model.components.are_spheres else "covariances"
    components = {"weights": weights, "means": means, spread: covariances, "groups": model.owners}
    return {"space": space, "components": components}


def _decode(fields: Fields, n_columns: int) -> GroupModel:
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
    if (named := {*owners} - {NOISE}) != {*range(max(len(named), 1))}:
        raise record.complaint("groups", "must name every group, and no other")
    components = Ellipsoids(weights, record.numbers("means", m, q), covariances)
    return GroupModel(space, components, owners.astype(np.intp))


def _reach(record: Fields, model: GroupModel) -> Reach:
    p = len(model.space.numeric)
    scales = record.positive("scales", p, or_zero=True) if p else np.empty(0)
    variances = record.positive("variances", len(model.space.donors))
    return Reach(
        model, scales, variances, float(record.positive("dof")), float(record.positive("unit"))
    )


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
