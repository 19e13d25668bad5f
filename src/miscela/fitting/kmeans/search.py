"""Good centres for rows in memory: seeding, breathing k-means (Fritzke, 2020), and shaking.

Lloyd's algorithm cannot carry a centre from one group to another. A breath does: it adds centres
where the error is largest, lets them settle, and takes away as many where they matter least.
A shake is a random change, which finds the small gains that breaths pass over.
"""

import math
from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np

from miscela import em
from miscela.arrays import Array, Floats, Integers
from miscela.data.source import Items
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import dense, errors, nearest
from miscela.kernels.nearest.seeds import spread_rows
from miscela.objectives.kmeans import KMeansEM

_DEPTH = 5  # centres in a breath, at first
_NUDGE = 0.05  # of the way from a centre to a row
_WORTHWHILE = 1e-4  # a breath that lowers the inertia by a smaller share has failed
_MOST_SWAPPED = 3
_SLACK = 0.02  # of the inertia: the way to a better optimum can lead through a worse one
_ROUNDING = 1e-12  # of the inertia
_SETTLED = 1e-4  # squared step over a cluster's scatter
_MOST_STEPS = 30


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


def settle(block: Block, centres: Array, spherical: bool = False) -> em.Result:
    """Run Lloyd's algorithm for as long as it takes to compare one optimum with another."""
    model = KMeansEM(overshoot=True, spherical=spherical)
    return em.fit(
        model,
        Items([block], len(block.rows), 1),
        model.start(centres),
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
    spherical: bool = False,
) -> Array:
    """Improve the centres until two breaths of each depth have failed.

    Breaths take turns to split clusters and to put centres on rows that have none nearby.
    """
    best = current = settle(block, centres, spherical)
    deepest = min(_DEPTH, len(centres) // 2, len(block.rows) - len(centres))
    n_failures = n_passes = 0
    for n_breaths, breathe_in in enumerate(cycle((_split, _colonise)), 1):
        depth = deepest - n_failures // 2
        if depth <= 0 or n_passes >= most_passes or not _can_improve(best):
            break
        added = breathe_in(block, current.params.centres, depth, rng)
        grown = settle(block, np.concatenate((current.params.centres, added)), spherical)
        current = settle(block, _breathe_out(block, grown.params.centres, depth), spherical)
        n_passes += grown.n_passes + current.n_passes
        n_failures += current.log_likelihood < best.log_likelihood * (1 - _WORTHWHILE)
        if current.log_likelihood > best.log_likelihood:
            best = current
        if on_breath:
            on_breath(n_breaths)
    return best.params.centres


def shake(
    block: Block, centres: Array, rng: np.random.Generator, n_trials: int, spherical: bool = False
) -> Array:
    """Change the centres at random and let them settle, going on from any good outcome."""
    best = current = settle(block, centres, spherical)
    for trial in range(n_trials if _can_improve(best) else 0):
        shaken = _swap(block, current, rng) if trial % 2 else _jitter(current, rng)
        result = settle(block, shaken, spherical)
        if result.log_likelihood > best.log_likelihood * (1 + _SLACK):
            current = result
        if result.log_likelihood > best.log_likelihood * (1 - _ROUNDING):
            best = result
    return best.params.centres


def _can_improve(fit: em.Result) -> bool:
    """Neither perfect nor overflowed."""
    return -math.inf < fit.log_likelihood < 0


def _jitter(fit: em.Result, rng: np.random.Generator) -> Array:
    """Move every centre by about the spread of its cluster."""
    centres, spreads = fit.params.centres, fit.stats.totals.spreads
    return (centres + spreads * rng.standard_normal(centres.shape)).astype(centres.dtype)


def _swap(block: Block, fit: em.Result, rng: np.random.Generator) -> Array:
    """Move a few centres to rows drawn by their errors (Lattanzi and Sohler, 2019)."""
    centres = fit.params.centres.copy()
    count = int(rng.integers(min(_MOST_SWAPPED, len(centres), len(block.rows)))) + 1
    centres[rng.choice(len(centres), count, replace=False)] = _colonise(block, centres, count, rng)
    return centres


def _split(block: Block, centres: Array, count: int, rng: np.random.Generator) -> Array:
    """New centres right beside those of largest error, each towards a row drawn by its error.

    In many dimensions a centre on the row itself would win that row and no other.
    """
    labels, losses = _losses(block, centres)
    worst = np.argsort(-np.bincount(labels, losses, len(centres)), kind="stable")[:count]
    rows = block.rows[np.where(labels == worst[:, None], _race(losses, rng), -1).argmax(1)]
    return centres[worst] + _NUDGE * np.nan_to_num(rows - centres[worst])


def _colonise(block: Block, centres: Array, count: int, rng: np.random.Generator) -> Array:
    """New centres on rows drawn by their errors, which finds small groups."""
    labels, losses = _losses(block, centres)
    at = np.argpartition(-_race(losses, rng), count - 1)[:count]
    return np.where(np.isnan(block.rows[at]), centres[labels[at]], block.rows[at])


def _losses(block: Block, centres: Array) -> tuple[Integers, Floats]:
    labels = nearest(centres, block)
    return labels, _weighted(errors(centres, block, labels), block)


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
