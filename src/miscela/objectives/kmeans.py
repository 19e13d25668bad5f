"""K-means as a model for the EM loop: Lloyd's algorithm, whose objective is minus the inertia."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats
from miscela.data.worst import NO_ROWS, Worst
from miscela.kernels import nearest
from miscela.kernels.devices import fetch, rarely
from miscela.kernels.directions import on_sphere
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import ClusterTotals
from miscela.kernels.nearest.stepwise import advance

_TINY = float(np.finfo(np.float64).tiny)
_ROUNDING = 1e-24  # of a cluster's mean squared radius: a squared step below it is no step


class KMeansParams(NamedTuple):
    centres: Array
    """(k, d), in the precision of the rows."""
    scatter: Floats
    """(k,) mean squared distance of each cluster's rows, which gives its steps a scale."""
    steps: Floats
    """(k, d) the way from the previous centres to their clusters' means."""

    @classmethod
    def at(cls, centres: Array) -> "KMeansParams":
        return cls(centres, np.zeros(len(centres)), np.zeros(centres.shape))


class KMeansStats(NamedTuple):
    totals: ClusterTotals
    farthest: Worst
    """A row for each empty cluster."""


@dataclass(frozen=True)
class KMeansEM:
    """Minimises Σ_i w_i min_k |x_i − c_k|², over the observed cells."""

    overshoot: bool = False
    """Send a centre that keeps its direction up to twice as far as its cluster's mean."""
    relative: bool = True
    """Whether `movement` is on each cluster's own scale, or scikit-learn's Σ_k |Δc_k|²."""
    spherical: bool = False
    """Keep the centres at length one, so that the nearest has the greatest cosine."""

    def start(self, centres: Array) -> KMeansParams:
        return KMeansParams.at(on_sphere(centres) if self.spherical else centres)

    def expect(self, params: KMeansParams, block: Block) -> tuple[float, KMeansStats]:
        labels = nearest.nearest(params.centres, block)
        totals = nearest.totals(params.centres, block, labels)
        farthest = NO_ROWS
        # A cluster is empty only if it is empty in every block.
        if rarely(is_empty := totals.counts == 0):
            errors = partial(nearest.errors, params.centres, labels=labels)
            n_empty = int(fetch(is_empty).sum())
            farthest = Worst.of(errors, n_empty, block._replace(labels=labels), above=0.0)
        return -totals.inertia, KMeansStats(totals, farthest)

    def maximize(self, params: KMeansParams, stats: KMeansStats) -> KMeansParams:
        centres, totals = params.centres, stats.totals
        if stats.farthest.count:
            centres, totals = _refill(centres, totals, stats.farthest)
        moved, steps = advance(centres, totals, params.steps * self.overshoot, self.spherical)
        scatter = totals.squares.sum(1) / (totals.counts + _TINY)
        return KMeansParams(moved.astype(centres.dtype, copy=False), scatter, steps)

    def movement(self, before: KMeansParams, after: KMeansParams) -> Floats:
        """Squared steps: each as a share of its cluster's scatter, or else their sum."""
        moves = np.subtract(after.centres, before.centres, dtype=np.float64)
        squared: Floats = np.vecdot(moves, moves)
        if self.relative:
            return squared / (after.scatter + squared + _TINY)
        return np.array([squared[squared > _ROUNDING * after.scatter].sum()])


def _refill(centres: Array, totals: ClusterTotals, farthest: Worst) -> tuple[Array, ClusterTotals]:
    """Move a far row to each empty cluster, which can only lower the inertia."""
    centres, sums, counts = centres.copy(), totals.sums.copy(), totals.counts.copy()
    observed = np.broadcast_to(totals.observed, sums.shape).copy()
    empty = np.flatnonzero(counts == 0)
    rows, weights, donors, _ = farthest.block
    assert weights is not None
    assert donors is not None
    for cluster, row, weight, donor in zip(empty, rows, weights, donors, strict=False):
        seen = ~np.isnan(row)
        centres[cluster] = np.where(seen, row, centres[donor])
        sums[donor] -= weight * np.subtract(centres[cluster], centres[donor], dtype=np.float64)
        observed[donor] -= weight * seen
    # What is left of a donor that gave all it had is rounding error.
    sums[observed <= 1e-12 * totals.observed] = 0
    return centres, ClusterTotals(counts, np.maximum(observed, 0), sums, totals.squares)
