"""Short, regularised runs of k-means and EM, for a sample of points with unit mean variance.

A table needs a hundred rough fits of at most a few thousand rows. Matrix products do them all in
less time than the compiled kernels take to load.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats
from miscela.clustering.partitions import Partition, centroids, indicators, renumber

_VARIANCE_FLOOR = 1e-3
# How far the prior covariance moves from the pooled one towards a sphere.
_SHRINKAGE = 0.2
_MOST_STEPS = 20
_TOLERANCE = 1e-3

_pairs = cache(np.triu_indices)


class Ellipsoids(NamedTuple):
    """A Gaussian mixture: (k,) weights, (k, d) means and (k, d, d) covariances."""

    weights: Floats
    means: Floats
    covariances: Floats

    def coefficients(self) -> Floats:
        """Each log(weight × density), as a linear function of `quadratic_terms`."""
        d = self.means.shape[1]
        precisions = np.linalg.inv(self.covariances)
        linear = np.einsum("kij,kj->ki", precisions, self.means)
        constant = np.linalg.slogdet(self.covariances)[1] + (linear * self.means).sum(1)
        constant = np.log(self.weights) - (constant + d * np.log(2 * np.pi)) / 2
        i, j = _pairs(d)
        return np.column_stack([constant, linear, precisions[:, i, j] * np.where(i == j, -0.5, -1)])


def quadratic_terms(points: Floats) -> Floats:
    """(terms, n): 1, each coordinate, and the product of each pair."""
    n, d = points.shape
    terms = np.empty(((d + 1) * (d + 2) // 2, n))
    terms[0], terms[1 : d + 1] = 1, points.T
    start = d + 1
    for i in range(1, d + 1):
        stop = start + d + 1 - i
        np.multiply(terms[i], terms[i : d + 1], out=terms[start:stop])
        start = stop
    return terms


def normalise(log_joint: Floats) -> tuple[Floats, Floats]:
    """(k, n) responsibilities, and (n,) log densities."""
    top = log_joint.max(0)
    # Subnormal numbers would slow every product that follows.
    joint = np.exp(np.maximum(log_joint - top, -200))
    total = joint.sum(0)
    return joint / total, top + np.log(total)


def kmeans(points: Floats, labels: Partition) -> Partition:
    """Lloyd's algorithm from a partition."""
    for _ in range(_MOST_STEPS):
        means = centroids(points, labels)
        previous, labels = labels, renumber(((means**2).sum(1) - 2 * points @ means.T).argmin(1))
        if np.array_equal(previous, labels):
            break
    return labels


class MixtureFitter:
    """Points, with the products of their coordinates that every fit to them needs."""

    def __init__(self, points: Floats) -> None:
        self.points, self.terms = points, quadratic_terms(points)

    def estimate(self, responsibilities: Floats, tied: bool = False) -> Ellipsoids:
        """The M step. Each covariance has a prior worth d rows, so no group is too small."""
        n, d = self.points.shape
        sums = responsibilities @ self.terms.T
        sizes = sums[:, 0]
        means = sums[:, 1 : d + 1] / sizes[:, None]
        scatter = np.empty((len(sizes), d, d))
        i, j = _pairs(d)
        scatter[:, i, j] = scatter[:, j, i] = sums[:, d + 1 :]
        scatter -= sizes[:, None, None] * means[:, :, None] * means[:, None, :]
        pooled = scatter.sum(0) / n
        sphere = np.trace(pooled) / d * np.eye(d)
        floor = _VARIANCE_FLOOR * np.eye(d)
        if tied:
            covariances = np.tile((n * pooled + d * sphere) / (n + d) + floor, (len(sizes), 1, 1))
        else:
            prior = (1 - _SHRINKAGE) * pooled + _SHRINKAGE * sphere + floor
            covariances = (scatter + d * prior) / (sizes + d)[:, None, None]
        return Ellipsoids(sizes / sizes.sum(), means, covariances)

    def fit(self, labels: Partition, tied: bool = False) -> tuple[Partition, float]:
        """EM from a partition: the partition that it ends at, and the log-likelihood."""
        responsibilities, previous = indicators(labels).T, -np.inf
        for _ in range(_MOST_STEPS):
            mixture = self.estimate(responsibilities[responsibilities.sum(1) > 0.5], tied)
            responsibilities, densities = normalise(mixture.coefficients() @ self.terms)
            if densities.mean() - previous < _TOLERANCE:
                break
            previous = densities.mean()
        return renumber(responsibilities.argmax(0)), float(densities.sum())
