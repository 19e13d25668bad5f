"""What a reader is shown of a grouping: its typical rows, and a flat view."""

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.clustering.axes import skew_signs
from miscela.clustering.hierarchy import Hierarchy
from miscela.clustering.partitions import centroids, renumber, rows_by_group, squared_distances

_EXEMPLARS = 3
_MOST_COMPARED = 1000


def exemplars(model: Hierarchy, rows: Floats) -> list[Floats]:
    """For each group, the few of these rows that are closest to the rest of it."""
    found = []
    for own in filter(len, rows_by_group(model.predict(rows) + 1)[1:]):
        candidates = rows[own[:_MOST_COMPARED]]
        points = model.root.space.transform(candidates)
        remoteness = np.sqrt(squared_distances(points, points)).sum(1).round(6)
        # A gap is filled with a mean, which would make its row look typical.
        found.append(candidates[np.lexsort((remoteness, np.isnan(candidates).sum(1)))[:_EXEMPLARS]])
    return found


def map_axes(points: Floats, labels: Integers) -> Floats:
    """(q, 2): points @ axes is a map, on the plane through which the groups spread most.

    The projection is orthogonal, so it never draws groups further apart than they are.
    """
    if (q := points.shape[1]) <= 2:
        return np.eye(q, 2)
    labels, points = renumber(labels + 1), points - points.mean(0)
    means = centroids(points, labels)[labels]
    # The total scatter chooses any direction that the means leave open.
    axes = np.linalg.eigh(means.T @ means + 0.05 * points.T @ points)[1][:, :-3:-1]
    return np.asarray(axes * skew_signs(points @ axes))
