"""Good centres for rows in memory: seeding, and how long to search from there."""

import math

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.blocks import select
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import errors, moves, nearest
from miscela.kernels.nearest.bench import SMALL_WORK
from miscela.kernels.nearest.seeds import spread_rows

ROWS_PER_CLUSTER = 256
"""Enough for a search to tell the better optimum."""

_SHAKES_PER_PAIR = 14  # of clusters
_PATIENCE = 45_000  # rows × columns × clusters × passes without a gain, over clusters³
_ROW_WORK, _CENTRE_WORK = 4, 64  # what ranking a row and moving a centre cost, in columns and rows
_SEEDING_WORK = 2**26  # rows × columns × clusters, beyond which seeds are drawn in batches
_BATCH_SHARE, _BATCH_TRIALS = 6, 4


def seed_centres(rows: Array, weights: Floats | None, k: int, rng: np.random.Generator) -> Array:
    """(k, d) centres among (n, d) rows without NaN, by greedy k-means++.

    Where one at a time would take long, the later ones come in batches: of several times as many
    candidates, those that lower the inertia most when all are added.
    """
    weights = np.ones(len(rows)) if weights is None else weights
    n_single = min(k, max(_SEEDING_WORK // rows.size, 8 * _BATCH_SHARE))
    chosen = spread_rows(rows, weights, rng.random((n_single, 2 + int(math.log(n_single)))))
    block, closest, newest = Block(rows), math.inf, chosen
    while len(chosen) < k:
        closest = np.minimum(errors(rows[newest], block), closest)
        count = min(len(chosen) // _BATCH_SHARE, k - len(chosen))
        drawn = np.resize(np.argsort(-_race(closest * weights, rng)), _BATCH_TRIALS * count)
        labels = nearest(rows[drawn], block)
        falls = weights * np.fmax(closest - errors(rows[drawn], block, labels), 0)
        newest = drawn[np.argsort(-np.bincount(labels, falls, len(drawn)), kind="stable")[:count]]
        chosen = np.concatenate((chosen, newest))
    return rows[chosen]


def random_centres(rows: Array, weights: Floats, k: int, rng: np.random.Generator) -> Array:
    """(k, d) centres drawn by weight, with no row twice unless there are fewer than k."""
    return rows[np.resize(np.argsort(-_race(weights, rng)), k)]


def partition(
    rows: Floats, weights: Floats | None, k: int, rng: np.random.Generator, *, search: bool
) -> Integers:
    """(n,) k-means labels for rows without NaN. Too few distinct rows leave labels unused."""
    block = Block(np.ascontiguousarray(rows), weights)
    centres = seed_centres(block.rows, weights, k, rng)
    if search:
        few = np.arange(0, len(rows), max(len(rows) // (ROWS_PER_CLUSTER * k), 1))
        centres = moves.search(select(block, few), centres, rng).centres
    return moves.settle(block, centres).labels


def shakes_for(block: Block, k: int, effort: float) -> tuple[int, float]:
    """The shakes that the rows are worth, and the passes without a gain that end them."""
    n, d = block.rows.shape
    work = (n + _CENTRE_WORK) * (d + _ROW_WORK) * k
    n_shakes = round(effort * min(_SHAKES_PER_PAIR * math.comb(k, 2), SMALL_WORK // (n * d * k)))
    # With more clusters, there are more optima and each trial is less likely to help.
    return n_shakes, effort * _PATIENCE * k**3 / work


def _race(rates: Floats, rng: np.random.Generator) -> Floats:
    """Random speeds, of which each is the highest with a chance in proportion to its rate."""
    return rates / rng.standard_exponential(len(rates))
