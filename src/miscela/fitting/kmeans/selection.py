"""A suggested number of clusters, by the gap statistic (Tibshirani, Walther and Hastie, 2001).

More centres always lower the inertia W_k. The gap is how much further it falls than it does on
reference rows that have no groups: gap(k) = E log(W*_k / W*_1) − log(W_k / W_1). The reference is
uniform, with the data's variance along each principal axis.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from miscela import policy
from miscela.arrays import Array, Floats
from miscela.budget import Budget
from miscela.fitting.kmeans.sample import KMeansSample
from miscela.fitting.kmeans.search import seed_centres
from miscela.kernels.directions import on_sphere
from miscela.kernels.mixing import Block
from miscela.kernels.nearest.moves import search, settle

_REFERENCES = 4, 8, 24  # by effort
_FEWEST_REFERENCES = 2
_FEWEST_ROWS = 1000
_ROWS_PER_CLUSTER = 30
_NEGLIGIBLE = 1e-12  # of W_1: keeps the logarithm of a perfect fit finite


def measure_gaps(
    sample: KMeansSample,
    fits: Sequence[Array],
    total_weight: float,
    rng: np.random.Generator,
    budget: Budget,
    spherical: bool = False,
) -> tuple[Floats, Floats]:
    """The gap and its standard error for each of the sample's sets of centres, the most last."""
    rows, weights = sample.filled, sample.block.weights
    assert weights is not None
    size = max(_FEWEST_ROWS, _ROWS_PER_CLUSTER * len(fits[-1]))
    # Fewer rows are fitted more closely, so the data and the reference need as many each.
    size = min(size, max(len(rows), round(total_weight)))
    if len(rows) > size:
        at = np.sort(rng.choice(len(rows), size, replace=False, p=weights / weights.sum()))
        rows, weights = rows[at], np.ones(size)
    offsets = rows - np.average(rows, 0, weights)
    scales = np.linalg.svd(offsets * np.sqrt(weights)[:, None], compute_uv=False)
    if not scales.any():
        return np.zeros(len(fits)), np.zeros(len(fits))
    found = _falls(Block(rows, weights), fits, spherical)
    draw = _directions_like(rows, weights) if spherical else lambda cube: cube * scales

    def may_go_on(*_: float) -> bool:
        return budget.allows("better fits to the reference samples")

    expected: list[Floats] = []
    while len(expected) < budget.pick(*_REFERENCES):
        if len(expected) >= _FEWEST_REFERENCES and not budget.allows("more reference samples"):
            break
        block = Block(draw(rng.random((size, len(scales)))))
        seeds = [seed_centres(block.rows, None, len(centres), rng) for centres in fits]
        searched = [search(block, each, rng, spherical, may_go_on).centres for each in seeds]
        expected.append(_falls(block, searched, spherical))
    errors = np.std(expected, 0, ddof=1) * math.sqrt(1 + 1 / len(expected))
    return np.mean(expected, 0) - found, errors


def suggest(gaps: Floats, errors: Floats) -> int:
    """The position of the first gap that is within two standard errors of the largest."""
    best = gaps.argmax()
    return int(np.argmax(gaps >= gaps[best] - policy.GAP_ERRORS * errors[best]))


def _directions_like(rows: Floats, weights: Floats) -> Callable[[Floats], Floats]:
    """From the unit cube to the directions of a box with these rows' mean and variances.

    The rows fill only a surface, which any centres cover better than they do a solid box.
    """
    mean, shares = np.average(rows, 0, weights), weights / weights.sum()
    _, spreads, axes = np.linalg.svd((rows - mean) * np.sqrt(shares)[:, None], full_matrices=False)
    centre = axes @ mean
    height = np.linalg.norm(mean - centre @ axes)

    def draw(cube: Floats) -> Floats:
        box = centre + (cube - 0.5) * math.sqrt(12) * spreads
        directions: Floats = on_sphere(np.column_stack((box, np.full(len(box), height))))
        return directions

    return draw


def _falls(block: Block, fits: Sequence[Array], spherical: bool) -> Floats:
    """log(W_k / W_1) after Lloyd's algorithm from each set of centres."""
    starts = block.rows[:1], *fits
    whole, *parts = (settle(block, start, spherical).inertia for start in starts)
    falls: Floats = np.log(np.maximum(np.array(parts) / whole, _NEGLIGIBLE))
    return falls
