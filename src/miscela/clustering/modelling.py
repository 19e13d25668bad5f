"""From labelled rows to the model that labels any row alike."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from miscela.arrays import Floats, Mask
from miscela.clustering.axes import axes_between, principal_axes
from miscela.clustering.gaussians import cells, kmeans, normalise, shrink
from miscela.clustering.model import Ellipsoids, GroupModel
from miscela.clustering.partitions import (
    Partition,
    centroids,
    count_groups,
    members,
    renumber,
    rows_by_group,
    squared_distances,
)
from miscela.clustering.space import Space
from miscela.words import NOISE

# Beyond this many dimensions, which only many groups need, the components are spheres.
_MOST_FULL = 20
#: Axes that would keep more than this share of the dimensions cost more time than they are worth.
MOST_KEPT = 0.75
_PER_GROUP = (1, 2, 4, 8, 16, 32)
FEWEST_IN_PART = 5
# A model may move this share of the rows: those on a boundary, which it is likely to judge better.
_MOVED = 0.015
_POLISHES, _MOST_COMPARED = 2, 1000
# The noise is as wide as the whole table, or wider by these factors in variance.
_BACKGROUNDS = np.array([1.0, 4.0])
_NOISE_STEPS, _FIRST_NOISE = 8, 0.1
# The groups' cores are at least so much denser than the noise, or it would take their own rows.
_DENSER = 20
# A component is itself noise if it is so much thinner than the table, and larger than the others.
_THINNER, _LARGER = 2, 10
# One Gaussian tells a group of any shape from strays only if they fill so many times its volume.
_TIGHTER = 100


class Labelled(NamedTuple):
    """Rows in random order, and their groups."""

    space: Space
    rows: Floats
    labels: Partition
    weights: Floats

    def only(self, is_kept: Mask) -> "Labelled":
        """Some of the rows, with their groups' numbers closed up."""
        labels = renumber(self.labels[is_kept])
        return Labelled(self.space, self.rows[is_kept], labels, self.weights[is_kept])


def fit_model(
    labelled: Labelled, most_parts: int = _PER_GROUP[-1], as_density: bool = False
) -> GroupModel:
    """The model with the fewest components that keeps the partition.

    `as_density`, they must also follow each group's shape.
    """
    space, rows, labels, weights = labelled
    coded, k = space.complete(rows), count_groups(labels)
    space = _narrowed(space, coded, labels)
    points, groups = space.project(coded), rows_by_group(labels)
    parts = labels.copy()
    tried: list[tuple[int, float, int, GroupModel]] = []
    fewest, to_divide = np.ones(k, np.intp), np.zeros(k, bool)
    for group, own in enumerate(groups if as_density else ()):
        fewest[group] = _needed_parts(points[own[:_MOST_COMPARED]])
        parts[own] = group + k * _divided(points[own], fewest[group])
    for most in (each for each in _PER_GROUP if each <= most_parts):
        before = parts.copy()
        for group in np.flatnonzero(to_divide & (fewest < most)).tolist():
            parts[groups[group]] = group + k * _divided(points[groups[group]], most)
        if tried and np.array_equal(parts, before):
            continue
        model = _estimate(space, coded, points, renumber(parts), labels, weights)
        given = model.label(points)
        is_moved, is_lost = given != labels, np.bincount(given, minlength=k) == 0
        tried.append((is_lost.sum(), max(is_moved.mean().round(2), _MOVED), most, model))
        if tried[-1][:2] <= (0, _MOVED):
            break
        to_divide[labels[is_moved]] = to_divide[given[is_moved]] = True
    return min(tried)[-1]


def polished(model: GroupModel, rows: Floats, weights: Floats) -> GroupModel:
    """After a few steps of classification EM on more rows than it was fitted to."""
    coded = model.space.complete(rows)
    points = model.space.project(coded)
    for _ in range(_POLISHES):
        parts = model.likeliest(points)
        if np.bincount(parts, minlength=len(model.owners)).min() == 0:
            break
        model = _estimate(model.space, coded, points, parts, model.owners[parts], weights)
    return model


def with_noise(model: GroupModel, rows: Floats, weights: Floats, may_drop: bool) -> GroupModel:
    """With wide components for the strays, and without any component that holds only those."""
    points, weights = model.space.transform(rows), weights / weights.mean()
    whole = ellipsoids(
        points, np.zeros(len(points), np.intp), weights, model.components.are_spheres
    )
    wide = Ellipsoids(
        np.full(len(_BACKGROUNDS), _FIRST_NOISE / len(_BACKGROUNDS)),
        np.repeat(whole.means, len(_BACKGROUNDS), 0),
        np.multiply.outer(_BACKGROUNDS, whole.covariances[0]),
    )
    model, wide = _against(wide, model, points, weights)
    is_kept = ~_are_scattered(model.components, whole)
    is_kept |= (not may_drop) & ~np.isin(model.owners, model.owners[is_kept])
    model, wide = _against(wide, model.only(is_kept), points, weights)
    components = Ellipsoids(*map(np.concatenate, zip(model.components, wide, strict=True)))
    owners = np.append(renumber(model.owners), np.full(len(_BACKGROUNDS), NOISE))
    return GroupModel(model.space, components.normalised(), owners)


def fit_among_strays(labelled: Labelled) -> GroupModel:
    """A model that is ready for `with_noise`, and spends no components on plain strays.

    Tight groups grow from their densest rows, since one may have more strays than members.
    """
    space, rows, labels, weights = labelled
    points, is_dense = space.transform(rows), np.zeros(len(rows), bool)
    each, whole = (ellipsoids(points, x, weights, True) for x in (labels, 0 * labels))
    if (whole.log_dets - np.median(each.log_dets)) / 2 < np.log(_TIGHTER):
        return fit_model(labelled, as_density=True)
    for own in rows_by_group(labels):
        some = own[:_MOST_COMPARED]
        squares = np.sort(squared_distances(points[some], points[some]), 1)
        reaches = squares[:, : FEWEST_IN_PART + 1].sum(1)
        is_dense[some[reaches.argsort()[: max(len(some) // 4, 2 * FEWEST_IN_PART)]]] = True
    cores = fit_model(labelled.only(is_dense), 1)
    is_stray = with_noise(cores, rows, weights, may_drop=False).predict(rows) == NOISE
    is_lost = np.bincount(labels, ~is_stray) < FEWEST_IN_PART
    return fit_model(labelled.only(~is_stray | is_lost[labels]))


def _against(
    wide: Ellipsoids, model: GroupModel, points: Floats, weights: Floats
) -> tuple[GroupModel, Ellipsoids]:
    """EM in which a row belongs to its likeliest component or to the wide ones."""
    used, parts = np.unique(model.likeliest(points), return_inverse=True)
    own, n = model.only(used).components, len(points)
    terms = own.terms(points)
    for _ in range(_NOISE_STEPS):
        inside = np.einsum("nt,tn->n", own.coefficients()[parts], terms)
        outside = wide.coefficients() @ terms
        lead = np.quantile(inside - special.logsumexp(outside, 0), 0.75)
        outside -= max(np.log(_DENSER) - lead, 0)
        shares = special.softmax(np.vstack([inside, outside]), 0) * weights
        own = ellipsoids(points, parts, shares[0] + 1e-9, own.are_spheres)
        own = own._replace(weights=own.weights * shares[0].sum() / n)
        wide = wide._replace(weights=(shares[1:].sum(1) + 1e-3) / n)
    return GroupModel(model.space, own, model.owners[used]), wide


def _are_scattered(components: Ellipsoids, whole: Ellipsoids) -> Mask:
    """Which components hold no more than strays."""
    weights, volumes = components.weights, components.log_dets / 2
    typical = np.quantile(volumes, 0.5, weights=weights, method="inverted_cdf")
    is_thin = np.log(_THINNER * weights) - volumes < -whole.log_dets / 2
    return np.asarray(is_thin & (volumes > typical + np.log(_LARGER)))


def _narrowed(space: Space, coded: Floats, labels: Partition) -> Space:
    """With the axes along which the groups differ, and as many others as full covariances allow."""
    k, q = count_groups(labels), space.axes.shape[1]
    if q <= _MOST_FULL or k > max(_MOST_FULL, MOST_KEPT * q):
        return space
    turn = axes_between(centroids(space.project(coded), labels)) if k > 1 else np.empty((q, 0))
    if (spare := _MOST_FULL - turn.shape[1]) > 0:
        points = (coded - space.centre) @ space.axes
        turn = np.hstack([turn, principal_axes(points - points @ turn @ turn.T, spare)])
    return space.along(space.axes @ turn, coded)


def _divided(points: Floats, most: int) -> Partition:
    """Parts that are large enough for their means to be no row's values."""
    fewest = max(FEWEST_IN_PART, min(points.shape[1], _MOST_FULL) // 2)
    seeds = points[: max(min(most, len(points) // (2 * fewest)), 1)]
    if len(seeds) == 1:
        return np.zeros(len(points), np.intp)
    parts = kmeans(points, cells(points, seeds))
    sizes = np.bincount(parts[np.unique(points[:, 0], return_index=True)[1]], None, parts.max() + 1)
    large = centroids(points, parts)[(sizes >= FEWEST_IN_PART) | (sizes == sizes.max())]
    return cells(points, large)


def _needed_parts(points: Floats) -> int:
    """By BIC."""
    (n, q), costs = points.shape, {}
    for most in _PER_GROUP[: 1 if q > _MOST_FULL else None]:
        parts = ellipsoids(points, _divided(points, most), np.ones(n), False)
        fitted = normalise(parts.coefficients() @ parts.terms(points)).sum()
        costs[most] = parts.coefficients().size * np.log(n) - 2 * fitted
    return min(costs, key=costs.__getitem__)


def _estimate(
    space: Space,
    coded: Floats,
    points: Floats,
    parts: Partition,
    labels: Partition,
    weights: Floats,
) -> GroupModel:
    """A component for each part, whose mean fills the gaps of the rows that are nearest to it."""
    owners = np.empty(count_groups(parts), np.intp)
    owners[parts] = labels
    are_spheres = count_groups(labels) > _MOST_FULL and points.shape[1] > _MOST_FULL
    components = ellipsoids(points, parts, weights / weights.mean(), are_spheres)
    return GroupModel(replace(space, donors=centroids(coded, parts)), components, owners)


def ellipsoids(points: Floats, parts: Partition, weights: Floats, are_spheres: bool) -> Ellipsoids:
    flags = members(parts, count_groups(parts), weights)
    sizes = flags.sum(1)
    means = flags @ points / sizes[:, None]
    if are_spheres:
        lengths = flags @ np.vecdot(points, points) - sizes * np.vecdot(means, means)
        squares = lengths.clip(0) / points.shape[1]
        pooled = squares.sum() / sizes.sum() + 1e-9
        covariances = (squares + FEWEST_IN_PART * pooled) / (sizes + FEWEST_IN_PART)
    else:
        offsets = (points - means[parts]) * np.sqrt(weights)[:, None]
        scatter = np.array([offsets[rows].T @ offsets[rows] for rows in rows_by_group(parts)])
        covariances = shrink(scatter, sizes, scatter.sum(0) / sizes.sum())
    return Ellipsoids(sizes / sizes.sum(), means, covariances)
