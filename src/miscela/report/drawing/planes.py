"""Which two directions to draw, out of any number of columns."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.models.model import Grouping
from miscela.report.drawing.scene import Scene
from miscela.report.traits import most_telling

_MOST_FOR_A_PAIR = 6  # with more columns than this, any two of them tend to hide the groups
_MOST_PROJECTED, _MOST_GROUPS = 100, 30
_RIDGE = 1e-9


class Plane(NamedTuple):
    labels: tuple[str, str]
    points: Floats
    """(n, 2), with NaN for a row that has no place."""
    centres: Floats
    """(k, 2)."""
    covariances: Floats
    """(k, 2, 2)."""
    positions: tuple[int, int] | None = None
    """Its columns, unless it is a projection."""


def of_columns(scene: Scene, first: int, second: int) -> Plane:
    model = scene.model._marginal((first, second))
    labels = {trait.position: trait.label() for trait in scene.numeric}
    return Plane(
        (labels[first], labels[second]),
        scene.rows[:, [first, second]],
        np.asarray(model.means, np.float64),
        model._covariances,
        (first, second),
    )


def of_points(scene: Scene, points: Floats) -> Plane:
    """A map that is given. Rows that fall on one spot, as with categories, are spread a little."""
    if len(np.unique(points, axis=0)) < len(points) / 2:
        points = points + np.random.default_rng(0).normal(0, 0.04, points.shape) * points.std()
    points[np.isnan(scene.rows).all(1)] = np.nan
    members = (points[scene.groups == group] for group in range(len(scene.model.weights)))
    centres = np.array([np.median(each, axis=0) if len(each) else [0, 0] for each in members])
    labels = (
        f"Blend of {len(scene.model._schema):,} columns that best parts the groups",
        "Second blend",
    )
    return Plane(labels, points, centres, np.zeros((len(centres), 2, 2)))


def clearest(scene: Scene) -> Plane:
    """Two columns where there are few, and otherwise a projection."""
    if len(scene.numeric) > _MOST_FOR_A_PAIR and len(scene.model.weights) > 1:
        return _projection(scene)
    return of_columns(scene, *clearest_columns(scene))


def clearest_columns(scene: Scene) -> Sequence[int]:
    """The two numeric columns that best part the groups, or as many as there are."""
    positions = telling_columns(scene, _MOST_FOR_A_PAIR)
    confusion = partial(_confusion, scene.model)
    return min(combinations(positions, 2), key=confusion, default=positions)


def telling_columns(scene: Scene, most: int) -> list[int]:
    return [trait.position for trait in most_telling(scene.numeric, scene.model.weights, most)]


def _confusion(whole: Grouping, pair: Sequence[int]) -> float:
    """Σ √(π_a π_b) exp(-D²/8) over pairs of groups: roughly Bhattacharyya's bound on errors."""
    model = whole._marginal(pair)
    largest = np.argsort(-model.weights)[:_MOST_GROUPS]
    first, second = (largest[each] for each in np.triu_indices(len(largest), 1))
    covariances, scale = model._covariances, _scale(model)
    pooled = (covariances[first] + covariances[second]) / (2 * np.outer(scale, scale))
    offsets = (model.means[first] - model.means[second]) / scale
    solved = np.linalg.solve(pooled + _RIDGE * np.eye(2), offsets[:, :, None])[:, :, 0]
    shares = np.sqrt(model.weights[first] * model.weights[second])
    return float(shares @ np.exp(-np.sum(offsets * solved, axis=1) / 8))


def _scale(model: Grouping) -> Floats:
    scale = np.sqrt(np.einsum("kii->i", model._covariances)) + np.ptp(model.means, axis=0)
    return np.where(scale > 0, scale, 1.0)


def _projection(scene: Scene) -> Plane:
    """Fisher's discriminant directions, or for k-means the principal axes of the centres."""
    positions = telling_columns(scene, _MOST_PROJECTED)
    model, rows = scene.model._marginal(positions), scene.rows[:, positions]
    shares, covariances = model.weights / model.weights.sum(), model._covariances
    whitening = np.eye(len(positions))
    if not model._density:
        rows = np.where(np.isnan(rows), model.means[scene.groups], rows)
    else:
        rows = model._coded(rows).map(model._density.impute)
        whitening = np.linalg.inv(np.linalg.cholesky(np.tensordot(shares, covariances, 1))).T
    origin = shares @ model.means
    offsets = model.means - origin
    axes = np.linalg.svd(np.sqrt(shares)[:, None] * offsets @ whitening)[2][:2]
    directions = whitening @ axes.T
    points = (rows - origin) @ directions
    points[np.isnan(scene.rows[:, positions]).all(1)] = np.nan
    labels = f"Blend of {len(positions)} columns that best parts the groups", "Second blend"
    return Plane(labels, points, offsets @ directions, directions.T @ covariances @ directions)
