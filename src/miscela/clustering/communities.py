"""Many groups in many dimensions, where each has its own direction and no projection keeps all.

The density tells little there, since a few points are near all the others. But a group is still a
community of the nearest-neighbour graph.
"""

from typing import Any

import numpy as np
from scipy import sparse

from miscela.arrays import Floats, Integers
from miscela.clustering.gaussians import kmeans
from miscela.clustering.graph import adjacency
from miscela.clustering.partitions import (
    Partition,
    centroids,
    count_groups,
    group_means,
    members,
    renumber,
    squared_distances,
)

_RESOLUTION = 60  # so high that large groups are cut up, rather than small ones joined
_SWEEPS, _MOVING = 8, 0.6  # If all the nodes moved at once, pairs would swap for ever.
_MOST_REJOININGS = 12
_ENTWINED = 0.1  # edges between two parts of one group, as a share of the density within them


def communities(points: Floats, near: Integers, rng: np.random.Generator) -> Partition:
    """`near` has each point's neighbours."""
    graph = adjacency(near, np.ones(near.size))
    labels = kmeans(points, _louvain(graph, rng), steps=2)
    return kmeans(points, _rejoined(graph, labels), steps=1)


def separations(points: Floats, labels: Partition) -> Floats:
    """From each group to the nearest, in its own standard deviations along the way."""
    means = centroids(points, labels)
    nearest = (squared_distances(means, means) + np.diag(np.full(len(means), np.inf))).argmin(1)
    ways = means[nearest] - means
    squares = group_means(labels, np.vecdot(points - means[labels], ways[labels]) ** 2)
    return np.asarray((ways**2).sum(1) / np.sqrt(squares + 1e-30))


def _louvain(graph: Any, rng: np.random.Generator) -> Partition:
    """Blondel and others (2008), with many nodes moving at a time."""
    found = np.arange(graph.shape[0])
    while True:
        m, degrees = graph.shape[0], graph.sum(1)
        # A node can always stay where it is.
        others, labels = graph + sparse.diags_array(1e-9 - graph.diagonal()), np.arange(m)
        for _ in range(_SWEEPS):
            votes = (others @ members(labels, m).T).tocsr()
            nodes, choices = np.arange(m).repeat(np.diff(votes.indptr)), votes.indices
            volumes = (
                np.bincount(labels, degrees)[choices] - (choices == labels[nodes]) * degrees[nodes]
            )
            gains = votes.data - _RESOLUTION * degrees[nodes] * volumes / degrees.sum()
            is_best = gains == np.maximum.reduceat(gains, votes.indptr[:-1])[nodes]
            is_taken = is_best & (rng.random(m) < _MOVING)[nodes]
            labels[nodes[is_taken]] = choices[is_taken]
        if count_groups(labels := renumber(labels)) == m:
            return found
        found, graph = labels[found], _between(graph, labels)


def _rejoined(graph: Any, labels: Partition) -> Partition:
    """Parts that are each other's most entwined are merged, until none is entwined enough."""
    for _ in range(_MOST_REJOININGS):
        sizes = np.bincount(labels)
        densities, own = (
            _between(graph, labels).toarray() / np.outer(sizes, sizes),
            np.arange(len(sizes)),
        )
        within = densities.diagonal() + 1e-9
        ratios = densities / np.minimum.outer(within, within) * (own[:, None] != own)
        partners = ratios.argmax(1)
        is_merged = (ratios.max(1) > _ENTWINED) & (partners[partners] == own) & (partners < own)
        if not is_merged.any():
            break
        labels = renumber(np.where(is_merged, partners, own)[labels])
    return labels


def _between(graph: Any, labels: Partition) -> Any:
    flags = members(labels, count_groups(labels))
    return (flags @ graph @ flags.T).tocsr()
