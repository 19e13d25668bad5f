"""Good centres for rows in memory: seeding, and breathing k-means (Fritzke, 2020).

Lloyd's algorithm cannot carry a centre from one group to another. A breath does: it adds centres
where the error is largest, lets them settle, and takes away as many where they matter least.
Small data is searched in one compiled call, which also shakes the centres at random.
"""

import math
from collections.abc import Callable
from itertools import cycle

import numpy as np

from miscela import em
from miscela.arrays import Array, Floats, Integers
from miscela.data.source import Items
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import dense, errors, moves, nearest
from miscela.kernels.nearest.moves import DEPTH, MOST_STEPS, NUDGE, SETTLED, WORTHWHILE, Settled
from miscela.kernels.nearest.seeds import spread_rows
from miscela.objectives.kmeans import KMeansEM, on_sphere

_SMALL_WORK, _SMALL_VALUES = 2**23, 2**20  # rows × columns × clusters, and rows × columns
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
    return (breathe(block, centres, rng) if search else settle(block, centres)).labels


def is_small(block: Block, k: int) -> bool:
    """Whether the compiled search suits. Beyond this, a pass outlasts Python's part in it."""
    return bool(block.rows.size <= _SMALL_VALUES and block.rows.size * k <= _SMALL_WORK)


def settle(block: Block, centres: Array, spherical: bool = False) -> Settled:
    """Run Lloyd's algorithm for as long as it takes to compare one optimum with another."""
    if is_small(block, len(centres)):
        return moves.settle(block, on_sphere(centres) if spherical else centres, spherical)
    return _outcome(_lloyd(block, centres, spherical), block)


def breathe_and_shake(
    block: Block, centres: Array, rng: np.random.Generator, effort: float, spherical: bool = False
) -> Settled:
    """The whole search of small data. It goes on for as long as it gains, and a little longer."""
    (n, d), k = block.rows.shape, len(centres)
    work = (n + _CENTRE_WORK) * (d + _ROW_WORK) * k
    # With more clusters, there are more optima and each trial is less likely to help.
    patience = effort * _PATIENCE * k**3 / work
    n_shakes = round(effort * min(_SHAKES_PER_PAIR * math.comb(k, 2), _SMALL_WORK // (n * d * k)))
    start = on_sphere(centres) if spherical else centres
    return moves.search(block, start, _seed(rng), n_shakes, patience, spherical)


def breathe(
    block: Block,
    centres: Array,
    rng: np.random.Generator,
    may_go_on: Callable[[int, int], bool] | None = None,
    spherical: bool = False,
) -> Settled:
    """Improve the centres until two breaths of each depth have failed.

    Breaths take turns to split clusters and to put centres on rows that have none nearby.
    `may_go_on` is told the number of breaths and of passes so far.
    """
    if is_small(block, len(centres)):
        start = on_sphere(centres) if spherical else centres
        return moves.search(block, start, _seed(rng), 0, 0, spherical)
    best = current = _lloyd(block, centres, spherical)
    deepest = min(DEPTH, len(centres) // 2, len(block.rows) - len(centres))
    n_failures = n_passes = 0
    for n_breaths, breathe_in in enumerate(cycle((_split, _colonise))):
        depth = deepest - n_failures // 2
        if depth <= 0 or not -math.inf < best.log_likelihood < 0:  # perfect, or overflowed
            break
        if may_go_on and not may_go_on(n_breaths, n_passes):
            break
        added = breathe_in(block, current.params.centres, depth, rng)
        grown = _lloyd(block, np.concatenate((current.params.centres, added)), spherical)
        current = _lloyd(block, _breathe_out(block, grown.params.centres, depth), spherical)
        n_passes += grown.n_passes + current.n_passes
        n_failures += current.log_likelihood < best.log_likelihood * (1 - WORTHWHILE)
        if current.log_likelihood > best.log_likelihood:
            best = current
    return _outcome(best, block)


def _lloyd(block: Block, centres: Array, spherical: bool) -> em.Result:
    model = KMeansEM(overshoot=True, spherical=spherical)
    return em.fit(
        model,
        Items([block], len(block.rows), 1),
        model.start(centres),
        accelerate=False,
        param_tol=SETTLED,
        max_iter=MOST_STEPS,
    )


def _outcome(fit: em.Result, block: Block) -> Settled:
    centres = fit.params.centres
    return Settled(centres, -fit.log_likelihood, nearest(centres, block).astype(np.int64))


def _seed(rng: np.random.Generator) -> int:
    return int(rng.random() * 2**53)


def _split(block: Block, centres: Array, count: int, rng: np.random.Generator) -> Array:
    """New centres right beside those of largest error, each towards a row drawn by its error.

    In many dimensions a centre on the row itself would win that row and no other.
    """
    labels, losses = _losses(block, centres)
    worst = np.argsort(-np.bincount(labels, losses, len(centres)), kind="stable")[:count]
    rows = block.rows[np.where(labels == worst[:, None], _race(losses, rng), -1).argmax(1)]
    return centres[worst] + NUDGE * np.nan_to_num(rows - centres[worst])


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
