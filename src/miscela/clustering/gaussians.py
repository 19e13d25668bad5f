"""Short, regularised runs of k-means and EM, for a sample of points with unit mean variance.

A table needs hundreds of rough fits of at most a few thousand rows. Matrix products do them all
in less time than the compiled kernels take to load.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from miscela.arrays import Array, Floats
from miscela.clustering.blocks import by_blocks
from miscela.clustering.partitions import Partition, centroids, count_groups, renumber

# As a share of the pooled variance.
_VARIANCE_FLOOR = 5e-3
# How far the prior covariance moves from the pooled one towards a sphere.
_SHRINKAGE = 0.2
_SIZE_PRIOR = 2  # rows
_MOST_STEPS = 30
_TOLERANCE = 5e-4

_pairs = cache(np.triu_indices)


def nearest(points: Array, centres: Array) -> Partition:
    halves = (centres**2).sum(1) / 2
    return by_blocks(lambda own: (own @ centres.T - halves).argmax(1), points, len(centres))


def cells(points: Array, centres: Array) -> Partition:
    """The points by their nearest centres, of which some may get none."""
    return renumber(nearest(points, centres))


def kmeans(points: Array, labels: Partition, steps: int = 10) -> Partition:
    """Lloyd's algorithm from a partition."""
    for _ in range(steps):
        previous, labels = labels, cells(points, centroids(points, labels))
        if np.array_equal(previous, labels):
            break
    return labels


def quadratic_terms(points: Array) -> Array:
    """(terms, n): 1, each coordinate, and the product of each pair."""
    n, d = points.shape
    terms = np.empty(((d + 1) * (d + 2) // 2, n), points.dtype)
    terms[0], terms[1 : d + 1] = 1, points.T
    start = d + 1
    for i in range(1, d + 1):
        stop = start + d + 1 - i
        np.multiply(terms[i], terms[i : d + 1], out=terms[start:stop])
        start = stop
    return terms


def moments(sums: Floats, d: int) -> tuple[Floats, Floats, Floats]:
    """Sizes, means and scatter matrices, from (..., terms) sums of `quadratic_terms`."""
    sizes = sums[..., 0] + 1e-9
    means = sums[..., 1 : d + 1] / sizes[..., None]
    scatter = np.empty((*sizes.shape, d, d))
    i, j = _pairs(d)
    scatter[..., i, j] = scatter[..., j, i] = sums[..., d + 1 :]
    scatter -= sums[..., 1 : d + 1, None] * means[..., None, :]
    return sizes, means, scatter


def shrink(scatter: Floats, sizes: Floats, pooled: Floats) -> Floats:
    """Covariances whose shape has a prior worth d rows, so that no group is too small.

    Their size needs far fewer rows, and groups may differ much in it.
    """
    d, sizes = scatter.shape[-1], sizes[..., None, None]
    own, usual = (np.einsum("...ii", each)[..., None, None] + 1e-9 for each in (scatter, pooled))
    prior = (1 - _SHRINKAGE) * pooled + _SHRINKAGE * usual / d * np.eye(d)
    size = (own / usual + _SIZE_PRIOR) / (sizes + _SIZE_PRIOR)
    return np.asarray((scatter + d * size * prior) / (sizes + d) + _VARIANCE_FLOOR * prior)


def coefficients(weights: Floats, means: Floats, precisions: Array, log_dets: Floats) -> Floats:
    """Each log(weight × density), as a linear function of `quadratic_terms`."""
    d = means.shape[1]
    linear = np.einsum("kij,kj->ki", precisions, means)
    constant = np.log(weights) - (log_dets + (linear * means).sum(1) + d * np.log(2 * np.pi)) / 2
    i, j = _pairs(d)
    return np.column_stack([constant, linear, precisions[:, i, j] * np.where(i == j, -0.5, -1)])


def normalise(log_joint: Array) -> Array:
    """Turn (k, n) log joint densities into responsibilities, and return the (n,) log densities."""
    top = log_joint.max(0)
    log_joint -= top
    # Subnormal numbers would slow every product that follows.
    np.exp(np.maximum(log_joint, -60, out=log_joint), out=log_joint)
    total = log_joint.sum(0)
    log_joint /= total
    return top + np.log(total)


def fit_mixtures(
    points: Floats, starts: Sequence[Partition], tied: bool
) -> list[tuple[Partition, float]]:
    """EM from each partition, all in step: where each ends, and its log-likelihood."""
    (n, d), terms = points.shape, quadratic_terms(points)
    ends = {}
    live = {at: np.eye(count_groups(labels))[:, labels] for at, labels in enumerate(starts)}
    totals = np.full(len(starts), -np.inf)
    for step in range(_MOST_STEPS):
        if not live:
            break
        counts = [*map(len, live.values())]
        edges, owners = np.cumsum([0, *counts]), np.repeat(np.arange(len(live)), counts)
        sizes, means, scatter = moments(np.concatenate([*live.values()]) @ terms.T, d)
        pooled = np.add.reduceat(scatter, edges[:-1]) / n
        if tied:
            covariances, own = shrink(n * pooled, np.array(n), pooled), owners
        else:
            covariances, own = shrink(scatter, sizes, pooled[owners]), np.arange(len(sizes))
        precisions, log_dets = np.linalg.inv(covariances), np.linalg.slogdet(covariances)[1]
        joint = coefficients(sizes / n, means, precisions[own], log_dets[own]) @ terms
        for at, (first, last) in zip([*live], pairwise(edges), strict=True):
            live[at] = joint[first:last]
            previous, totals[at] = totals[at], normalise(live[at]).sum()
            if totals[at] - previous < _TOLERANCE * n or step == _MOST_STEPS - 1:
                ends[at] = renumber(live.pop(at).argmax(0)), totals[at]
    return [ends[at] for at in sorted(ends)]
