"""Hartigan's rule: move one row at a time, if that lowers the inertia once both means have moved.

A row of weight w costs its own cluster w |x − c|² W / (W − w), and would cost another
w |x − c|² W / (W + w). So a partition that no transfer improves is one that Lloyd's algorithm
leaves alone, and with few rows to a cluster or many columns it is a much better one.
"""

import math
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels.jit import jit
from miscela.kernels.mixing import Block, fixed
from miscela.kernels.nearest.bench import Workbench
from miscela.kernels.nearest.layout import OVERHANG, chunks
from miscela.kernels.staging import View, either, loop, staged, when
from miscela.kernels.strips import totals
from miscela.kernels.values import (
    FLOAT32,
    FLOAT64,
    INT64,
    Value,
    Variable,
    maximum,
    minimum,
    vector,
    where,
)

_ROUNDING = 1e-9  # of a cost, or of a cluster's weight
_TILE = 8


class Listed(NamedTuple):
    """What is kept for each row of a block."""

    labels: Array
    """(n,) int32."""
    shortlists: Array
    """(n, length) uint16 clusters to which it may move."""
    odds: Array
    """(n,) float32: when it was last offered, the greater of its best two costs over the lesser."""


def sweep(
    block: Block,
    listed: Listed,
    means: Floats,
    counts: Floats,
    limit: float = math.inf,
    looks_ahead: bool = True,
) -> int:
    """Offer each row whose odds are within `limit` to its shortlist, and count those that move.

    The labels, odds, means and counts are kept up to date. Unless it `looks_ahead`, a row moves
    only to a centre that is nearer already (MacQueen, 1967).
    """
    return _sweep(*fixed(block)[:2], *listed, means, counts, limit, looks_ahead)


@jit
def _sweep(
    rows: Array,
    weights: Floats,
    labels: Array,
    shortlists: Array,
    odds: Array,
    means: Floats,
    counts: Floats,
    limit: float,
    looks_ahead: bool,
) -> int:
    n_moved, listed = np.empty(1, np.int64), Listed(labels, shortlists, odds)
    _emit_sweep(rows, weights, listed, means, counts, limit, looks_ahead, n_moved)
    return int(n_moved[0])


@staged
def _emit_sweep(
    rows: View,
    weights: View,
    listed: Listed,
    means: View,
    counts: View,
    limit: Value,
    looks_ahead: Value,
    n_moved: View,
) -> None:
    labels, shortlists, odds = listed
    n_moved[0], length = 0, shortlists.shape[1]

    def offer_all(tile: int) -> None:
        for row in loop(rows.shape[0]):
            with when(odds[row] <= limit):
                weight = Variable(1.0)
                with when(weights.shape[0] > 0):
                    weight.set(weights[row])
                own = labels[row].to(INT64)
                offer = Offer(rows[row], where(looks_ahead, weight, 0), own, means, counts)
                for first in loop(0, length, tile):
                    found = (shortlists[row, first + i] for i in range(tile))
                    offer.consider([other.to(INT64) & 0xFFFF for other in found])
                cost, saving = offer.cost, offer.saving
                ratio = maximum(cost, saving) / minimum(cost, saving)
                odds[row] = minimum(ratio.to(FLOAT32), math.inf)
                with when(offer.is_gain & (weight < (1 - _ROUNDING) * counts[own])):
                    labels[row] = offer.accept(weight)
                    n_moved.add(0, Variable(1))

    with either((length % _TILE).equals(0)) as (then, otherwise):
        with then:
            offer_all(_TILE)
        with otherwise:
            offer_all(1)


def transfer(bench: Workbench, labels: Array, means: Floats, counts: Floats) -> bool:
    """In NumPy, offer to every cluster each row whose lead is slight. True if any row moved."""
    weights, has_moved = bench.weights, False
    is_close = bench.leads * (counts.min() - weights) < 2 * weights * bench.errors
    for row in np.flatnonzero(is_close & (weights > 0)):
        own, weight, offsets = labels[row], weights[row], bench.rows[row] - means
        squares, left = np.vecdot(offsets, offsets), counts[own] - weight
        saving = 0 if left <= _ROUNDING * counts[own] else squares[own] * counts[own] / left
        costs = squares * counts / (counts + weight)
        costs[own] = math.inf
        if costs.min() < saving * (1 - _ROUNDING):
            labels[row], has_moved = costs.argmin(), True
            for cluster, change in (own, -weight), (labels[row], weight):
                counts[cluster] += change
                means[cluster] += offsets[cluster] * change / counts[cluster]
    return has_moved


class Offer:
    """The best of some other clusters for a row without gaps. Costs are for a unit of weight."""

    def __init__(self, row: View, weight: Value, own: Value, means: View, counts: View) -> None:
        self._row, self._weight, self._own = row, weight, own
        self._means, self._counts = means, counts
        left = counts[own] - weight
        is_alone = left <= _ROUNDING * counts[own]
        self.saving = where(is_alone, 0, self._squares([own])[0] * (counts[own] / left))
        self.cost, self._best = Variable(math.inf), Variable(own)

    def consider(self, others: list[Value]) -> None:
        """Several at once, so that no sum waits for another."""
        counts = vector(self._counts[other] for other in others)
        costs = self._squares(others) * (counts / (counts + self._weight))
        costs = where(vector(others).equals(self._own), math.inf, costs)
        for lane, other in enumerate(others):
            self._best.set(where(costs[lane] < self.cost, other, self._best))
            self.cost.set(minimum(costs[lane], self.cost))

    @property
    def is_gain(self) -> Value:
        return self.cost < self.saving * (1 - _ROUNDING)

    def accept(self, weight: Value) -> Value:
        """Move the row, and give its new label."""
        for cluster, change in (self._own, -weight), (self._best, weight):
            self._counts.add(cluster, change)
            share = change / self._counts[cluster]
            for j, lanes in chunks(self._row.shape[0]):
                self._means.add((cluster, j), self._offset(cluster, j, lanes) * share)
        return self._best

    def _squares(self, clusters: list[Value]) -> Value:
        """A lane for each cluster."""
        sums = {lanes: [Variable(0, FLOAT64, lanes) for _ in clusters] for lanes in (OVERHANG, 0)}
        for j, lanes in chunks(self._row.shape[0]):
            for cluster, squared in zip(clusters, sums[lanes], strict=True):
                offset = self._offset(cluster, j, lanes)
                squared.add_product(offset, offset)
        return totals(sums[OVERHANG]) + vector(sums[0])

    def _offset(self, cluster: Value, j: Value, lanes: int) -> Value:
        return self._row.load(j, lanes).to(FLOAT64) - self._means.load((cluster, j), lanes)
