"""A test for more than one mode in a column."""

import numpy as np

from miscela.arrays import Floats
from miscela.clustering.space import standard_scores

# In standard errors. The deepest of a unimodal column's chance dips seldom passes it.
_VALLEY_DEPTH = 4.2
# Of a window, in standard deviations.
_WIDTHS = 2.0 ** np.arange(-3, 1.5, 0.5)
_FARTHEST = 8


def valley_depths(columns: Floats) -> Floats:
    """How far some window's count falls below those of an equal window on each side of it.

    Under a unimodal density it can do so only by chance. The depth is in standard errors.
    """
    scores, d = standard_scores(columns).clip(-_FARTHEST, _FARTHEST), columns.shape[1]
    scores, depths = scores - scores.min(0), np.zeros(d)
    for width in _WIDTHS if d else ():
        bins = (scores * (4 / width)).astype(np.intp) + 4
        n_bins = bins.max() + 4
        counts = np.bincount((bins * d + np.arange(d)).ravel(), minlength=n_bins * d)
        below = counts.reshape(n_bins, d).cumsum(0)
        roots = np.sqrt(below[4:] - below[:-4] + 3 / 8)  # Anscombe: the variance is 1/4.
        left, right = np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1]
        sides = np.minimum(left, right)
        # Shallower dips come of heaping on round numbers, or of a sloping floor.
        deep = roots**2 < sides**2 / 2
        depths = np.maximum(depths, np.sqrt(2) * ((sides - roots) * deep).max(0))
    return depths


def valley_excess(columns: Floats) -> Floats:
    """By how much each column's valley is deeper than chance digs in so many columns."""
    chance = np.sqrt(_VALLEY_DEPTH**2 + 2 * np.log(max(columns.shape[1], 1)))
    return np.asarray(valley_depths(columns) - chance)
