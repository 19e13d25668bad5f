"""A test for more than one mode in a column."""

import numpy as np

from miscela.arrays import Floats, Mask

# In standard errors. The deepest of a unimodal column's chance dips seldom passes it.
_VALLEY_DEPTH = 4.2


def valley_depth(column: Floats) -> float:
    """How far some window's count falls below those of an equal window on each side of it.

    Under a unimodal density it can do so only by chance. The depth is in standard errors.
    """
    values = np.sort(column[~np.isnan(column)])
    if len(values) < 2 or values[0] == values[-1]:
        return 0.0
    depth = 0.0
    for width in values.std() * 2.0 ** np.arange(-3, 1.5, 0.5):
        edges = np.arange(values[0] - width, values[-1] + 1.25 * width, width / 4)
        below = np.searchsorted(values, edges)
        roots = np.sqrt(below[4:] - below[:-4] + 3 / 8)  # Anscombe: the variance is 1/4.
        left, right = np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1]
        sides = np.minimum(left, right)
        # Shallower dips come of heaping on round numbers, or of a sloping floor.
        deep = roots**2 < sides**2 / 2
        depth = max(depth, np.sqrt(2) * (sides - roots)[deep].max(initial=0))
    return float(depth)


def find_valleys(columns: Floats) -> Mask:
    """Which columns have a valley, allowing for the number that are looked at."""
    threshold = np.sqrt(_VALLEY_DEPTH**2 + 2 * np.log(max(columns.shape[1], 1)))
    return np.array([valley_depth(column) > threshold for column in columns.T], bool)
