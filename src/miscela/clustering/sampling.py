"""The equally weighted sample in which groups are sought."""

import numpy as np

from miscela.arrays import Floats, Integers

# The search holds a few n × n matrices, and factorises two of them.
SAMPLE_SIZES = 1000, 2000, 3000  # by effort
# Columns with fewer steps than this are coarse enough for many rows to be truly alike.
_COARSE = 200


def draw(rows: Floats, weights: Floats | None, size: int, rng: np.random.Generator) -> Integers:
    """Positions of at most `size` rows, in order. A heavy row may be there more than once."""
    if weights is None:
        return np.sort(rng.choice(len(rows), min(size, len(rows)), replace=False))
    order = rng.permutation(np.flatnonzero(weights))
    weights = weights[order]
    # Copies of a finely measured row would look like a group, so weights add no rows to those.
    if (weights % 1).any() or not _is_coarse(rows[order[:size]]):
        # Nor may a few heavy rows leave too small a sample to show any group.
        weights = np.minimum(weights / np.sort(weights)[-max(min(size, len(weights)) // 2, 1)], 1)
        worth = weights.sum() ** 2 / (weights**2).sum()
    else:
        worth = weights.sum()
    count = round(min(size, worth))
    marks = (np.arange(count) + rng.random()) / count * weights.sum()
    return np.sort(order[np.searchsorted(np.cumsum(weights)[:-1], marks, side="right")])


def _is_coarse(rows: Floats) -> bool:
    columns = (np.unique(column[~np.isnan(column)]) for column in rows.T)
    return all(len(v) < 2 or np.ptp(v) <= _COARSE * np.diff(v).min() for v in columns)
