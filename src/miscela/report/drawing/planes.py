"""Which two directions to draw, out of any number of columns."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from miscela import censoring
from miscela.arrays import Array, Floats
from miscela.kernels.mixing import Block
from miscela.models.model import Grouping
from miscela.report.drawing.scene import Scene
from miscela.report.traits import largest, telling_positions

_MOST_FOR_A_PAIR = 6  # with more columns than this, any two of them tend to hide the groups
_MOST_PROJECTED, _MOST_GROUPS = 100, 30
_MARGIN = 0.06
_RIDGE = 1e-9 * np.eye(2)


class Plane(NamedTuple):
    labels: Sequence[str]
    points: Floats
    """(n, 2), with NaN for a row that has no place."""
    centres: Floats
    """(k, 2)."""
    covariances: Floats
    """(k, 2, 2)."""
    positions: Sequence[int] = ()
    """Its two columns, or none if it is a projection."""
    has_scale: bool = True
    """Whether distances along the axes mean anything."""
    is_flat: bool = True

    def limits(self, scene: Scene) -> Array:
        """(2, 2) the ends of each axis."""
        low, high = np.transpose([*map(scene.extent, self.points.T, self.centres.T)])
        margin = _MARGIN * np.where(high > low, high - low, abs(high) + 1)
        return np.transpose([low - margin, high + margin])


def of_columns(scene: Scene, pair: Sequence[int]) -> Plane:
    model, labels = scene.model._marginal(pair), [scene.numeric[at].label() for at in pair]
    return Plane(labels, scene.rows[:, pair], model.means, model._covariances, pair)


def of_points(scene: Scene, points: Floats, is_flat: bool = True) -> Plane:
    """A map that is given."""
    points[np.isnan(scene.rows).all(1)] = np.nan
    members = (points[scene.groups == group] for group in range(len(scene.model.weights)))
    centres = np.array([np.median(each, axis=0) if len(each) else [0, 0] for each in members])
    labels = _blends(len(scene.model.columns)) if is_flat else ["", ""]
    return Plane(labels, points, centres, np.zeros((len(centres), 2, 2)), (), False, is_flat)


def _blends(n_columns: int) -> list[str]:
    return [f"Blend of {n_columns:,} columns that best parts the groups", "Second blend"]


def clearest(scene: Scene) -> Plane:
    """Two columns where there are few, and otherwise a projection."""
    if len(scene.numeric) > _MOST_FOR_A_PAIR and len(scene.model.weights) > 1:
        return _projection(scene)
    return of_columns(scene, clearest_columns(scene))


def clearest_columns(scene: Scene) -> Sequence[int]:
    """The two numeric columns that best part the groups, or as many as there are."""
    positions = telling_columns(scene, _MOST_FOR_A_PAIR)
    confusion = partial(_confusion, scene.model)
    return min(combinations(positions, 2), key=confusion, default=positions)


def telling_columns(scene: Scene, most: int) -> list[int]:
    return telling_positions([*scene.numeric.values()], most)


def _confusion(whole: Grouping, pair: Sequence[int]) -> float:
    """Σ √(π_a π_b) exp(-D²/8) over pairs of groups: roughly Bhattacharyya's bound on errors."""
    model = whole._marginal(pair)
    shares, means, covariances = model.weights, model.means, model._covariances
    groups = largest(shares, _MOST_GROUPS)
    first, second = groups[np.array(np.triu_indices(len(groups), 1))]
    scale = np.sqrt(np.einsum("kii->i", covariances)) + np.ptp(means, axis=0)
    scale[scale == 0] = 1
    pooled = (covariances[first] + covariances[second]) / (2 * np.outer(scale, scale))
    offsets = (means[first] - means[second]) / scale
    squares = np.einsum("pi,pij,pj->p", offsets, np.linalg.inv(pooled + _RIDGE), offsets)
    return float(np.sqrt(shares[first] * shares[second]) @ np.exp(-squares / 8))


def _projection(scene: Scene) -> Plane:
    """Fisher's discriminant directions, or for k-means the principal axes of the centres."""
    positions = telling_columns(scene, _MOST_PROJECTED)
    model, rows = scene.model._marginal(positions), scene.rows[:, positions]
    shares, covariances = model.weights / model.weights.sum(), model._covariances
    gaps, means = np.isnan(rows), model.means
    if density := model._density:
        hidden = censoring.at_limits(density.forms.hidden(Block(rows))[0].rows)
        rows = model._coded(hidden).map(density.latent.impute)
        means, covariances = density.latent.means, density.latent.covariances
        whitening = np.linalg.inv(np.linalg.cholesky(np.tensordot(shares, covariances, 1))).T
    else:
        rows, whitening = np.where(gaps, means[scene.groups], rows), np.eye(len(positions))
    origin = shares @ means
    offsets = means - origin
    axes = np.linalg.svd(np.sqrt(shares)[:, None] * offsets @ whitening)[2][:2]
    directions = whitening @ axes.T
    points = (rows - origin) @ directions
    points[gaps.all(1)] = np.nan
    labels = _blends(len(positions))
    return Plane(labels, points, offsets @ directions, directions.T @ covariances @ directions)
