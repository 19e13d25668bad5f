"""Good centres for rows in memory: seeding, breathing k-means (Fritzke, 2020), and shaking.

Lloyd's algorithm cannot carry a centre from one group to another. A breath does: it adds centres
where the error is largest, lets them settle, and takes away as many where they matter least.
A shake is a random change, which finds the small gains that breaths pass over.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from miscela import em
from miscela.arrays import Array, Floats, Integers
from miscela.data.source import Items
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import dense, errors, nearest
from miscela.kernels.nearest.seeds import spread_rows
from miscela.models.kmeans import KMeansEM, KMeansParams

_DEPTH = 5  # centres in a breath, at first
_WORTHWHILE = 1e-4  # a breath that lowers the inertia by a smaller share has failed
_ROUNDING = 1e-12  # of the inertia
_SETTLED = 1e-4  # squared step over a cluster's scatter
_MOST_STEPS = 30
_MODEL = KMeansEM(overshoot=True)


def seed_centres(rows: Array, weights: Floats | None, k: int, rng: np.random.Generator) -> Array:
    """(k, d) centres among (n, d) rows without NaN, by greedy k-means++."""
    draws = rng.random((k, 2 + int(math.log(k))))
    return rows[spread_rows(rows, np.ones(len(rows)) if weights is None else weights, draws)]


def random_centres(rows: Array, weights: Floats, k: int, rng: np.random.Generator) -> Array:
    """(k, d) centres drawn by weight, with no row twice unless there are fewer than k."""
    return rows[np.resize(np.argsort(-_race(weights, rng)), k)]


def partition(
    rows: Floats, weights: Floats | None, k: int, rng: np.random.Generator, *, search: bool
) -> Integers:
    """(n,) k-means labels for rows without NaN. Too few distinct rows leave labels unused."""
    block = Block(np.ascontiguousarray(rows), weights)
    centres = seed_centres(block.rows, weights, k, rng)
    centres = breathe(block, centres, rng) if search else settle(block, centres).params.centres
    labels: Integers = nearest(centres, block).astype(np.int64)
    return labels


def settle(block: Block, centres: Array) -> em.Result:
    """Run Lloyd's algorithm for as long as it takes to compare one optimum with another."""
    return em.fit(
        _MODEL,
        Items([block], len(block.rows), 1),
        KMeansParams.at(centres),
        accelerate=False,
        param_tol=_SETTLED,
        max_iter=_MOST_STEPS,
    )


def breathe(
    block: Block,
    centres: Array,
    rng: np.random.Generator,
    most_passes: float = math.inf,
    on_breath: Callable[[int], Any] | None = None,
) -> Array:
    """Improve the centres until a breath of each depth has failed."""
    best = current = settle(block, centres)
    depth, n_passes, n_breaths = min(_DEPTH, len(centres), len(block.rows) - len(centres)), 0, 0
    while depth > 0 and len(centres) > 1 and _can_improve(best) and n_passes < most_passes:
        grown = settle(block, _breathe_in(block, current.params.centres, depth, rng))
        current = settle(block, _breathe_out(block, grown.params.centres, depth))
        n_passes, n_breaths = n_passes + grown.n_passes + current.n_passes, n_breaths + 1
        if current.log_likelihood < best.log_likelihood * (1 - _WORTHWHILE):
            depth -= 1
        if current.log_likelihood > best.log_likelihood:
            best = current
        if on_breath:
            on_breath(n_breaths)
    return best.params.centres


def shake(block: Block, centres: Array, rng: np.random.Generator, n_trials: int) -> Array:
    """Change the centres at random and let them settle, keeping each change that helps."""
    best = settle(block, centres)
    for trial in range(n_trials if _can_improve(best) else 0):
        result = settle(block, _swap(block, best, rng) if trial % 2 else _jitter(best, rng))
        if result.log_likelihood > best.log_likelihood * (1 - _ROUNDING):
            best = result
    return best.params.centres


def _can_improve(fit: em.Result) -> bool:
    """Neither perfect nor overflowed."""
    return -math.inf < fit.log_likelihood < 0


def _jitter(fit: em.Result, rng: np.random.Generator) -> Array:
    """Move every centre by about the spread of its cluster."""
    centres, spreads = fit.params.centres, fit.stats.tally.spreads
    return (centres + spreads * rng.standard_normal(centres.shape)).astype(centres.dtype)


def _swap(block: Block, fit: em.Result, rng: np.random.Generator) -> Array:
    """Move one centre to a row drawn by its error (Lattanzi and Sohler, 2019)."""
    centres, cluster = fit.params.centres.copy(), rng.integers(len(fit.params.centres))
    row = block.rows[_race(_weighted(errors(centres, block), block), rng).argmax()]
    centres[cluster] = np.where(np.isnan(row), centres[cluster], row)
    return centres


def _breathe_in(block: Block, centres: Array, depth: int, rng: np.random.Generator) -> Array:
    """Add a centre to each of the clusters of largest error, on a row drawn by its own error."""
    labels = nearest(centres, block)
    losses = _weighted(errors(centres, block, labels), block)
    worst = np.argsort(-np.bincount(labels, losses, len(centres)), kind="stable")[:depth]
    rows = block.rows[np.where(labels == worst[:, None], _race(losses, rng), -1).argmax(1)]
    return np.concatenate((centres, np.where(np.isnan(rows), centres[worst], rows)))


def _breathe_out(block: Block, centres: Array, depth: int) -> Array:
    """Remove the centres whose rows would lose least, sparing the nearest neighbour of each."""
    labels, leads = dense.leads(centres, block)
    utility = np.bincount(labels, _weighted(leads, block), len(centres))
    kept = np.ones(len(centres), bool)
    for _ in range(depth):
        index = np.flatnonzero(kept)[utility[kept].argmin()]
        kept[index] = False
        offsets = np.subtract(centres[kept], centres[index], dtype=np.float64)
        utility[np.flatnonzero(kept)[np.vecdot(offsets, offsets).argmin()]] = np.inf
    return centres[kept]


def _weighted(values: Floats, block: Block) -> Floats:
    return values if block.weights is None else values * block.weights


def _race(rates: Floats, rng: np.random.Generator) -> Floats:
    """Random speeds, of which each is the highest with a chance in proportion to its rate."""
    return rates / rng.standard_exponential(len(rates))
