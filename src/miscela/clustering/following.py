"""An earlier model's groups, carried over to new rows."""

from dataclasses import replace

import numpy as np

from miscela.arrays import Floats
from miscela.clustering.hierarchy import Division, Hierarchy
from miscela.clustering.model import Ellipsoids, GroupModel
from miscela.clustering.modelling import FEWEST_IN_PART, ellipsoids
from miscela.clustering.partitions import renumber
from miscela.data.categories import find_codes
from miscela.data.columns import Columns
from miscela.words import NOISE

# Enough to follow a group that has moved, and too few for it to wander.
_STEPS = 3


def followed(earlier: Hierarchy, rows: Floats, weights: Floats) -> Hierarchy:
    """The same components in the same spaces, moved to these rows."""
    root = _moved(earlier.root, rows, weights)
    model = replace(earlier, root=root, divisions=())
    for leaves, division in earlier.divisions:
        own = np.isin(model.leaves(rows), leaves)
        moved = _moved(division, rows[own], weights[own]) if own.any() else division
        model = replace(model, divisions=(*model.divisions, Division(leaves, moved)))
    return model


def recoded(model: Hierarchy, old: Columns, new: Columns) -> Hierarchy:
    """For rows whose categories have the new codes."""

    def of(own: GroupModel) -> GroupModel:
        levels = own.space.levels.copy()
        for at in np.unique(levels[:, 0]):
            # A category that has gone gets a code that no row has, and so does any such code.
            names, is_own = new.categories[at] or (), levels[:, 0] == at
            codes = find_codes([*(old.categories[at] or ()), None], names)
            levels[is_own, 1] = np.fmin(codes, len(names)).take(levels[is_own, 1], mode="clip")
        return replace(own, space=replace(own.space, levels=levels))

    divisions = tuple(Division(leaves, of(own)) for leaves, own in model.divisions)
    return replace(model, root=of(model.root), divisions=divisions)


def _moved(model: GroupModel, rows: Floats, weights: Floats) -> GroupModel:
    """By classification EM. A component with too few rows stays, so that its group can return."""
    points, weights, m = model.space.transform(rows), weights / weights.mean(), len(model.owners)
    for _ in range(_STEPS):
        parts = model.likeliest(points)
        shares = np.bincount(parts, weights, m) + model.components.weights
        is_moved = (np.bincount(parts, None, m) >= FEWEST_IN_PART) & (model.owners != NOISE)
        means, covariances = (each.copy() for each in model.components[1:])
        if (own := is_moved[parts]).any():
            given = points[own], renumber(parts[own]), weights[own], model.components.are_spheres
            _, means[is_moved], covariances[is_moved] = ellipsoids(*given)
        model = replace(model, components=Ellipsoids(shares, means, covariances).normalised())
    return model
