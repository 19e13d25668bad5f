"""Fisher's linear discriminants."""

from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats


class Discriminants(NamedTuple):
    """Gaussian classes that share a covariance."""

    means: Floats
    priors: Floats
    whitener: Floats
    """(d, d), or (d,) if it is diagonal."""

    @property
    def centre(self) -> Floats:
        return self.priors @ self.means

    def axes(self) -> Floats:
        """(d, axes) the directions that part the classes most. The variance within classes is 1.

        There is one fewer than there are classes, and along each the last lies above the first.
        """
        white = _times(self.means - self.centre, self.whitener.T)
        axes = np.linalg.svd(np.sqrt(self.priors)[:, None] * white, full_matrices=False).Vh
        axes = axes[: len(white) - 1]
        axes[axes @ (white[-1] - white[0]) < 0] *= -1
        return _times(axes, self.whitener).T

    def linear_rule(self, origin: Floats) -> tuple[Floats, Floats]:
        """(c, d) slopes and (c,) intercepts of the log posteriors, or of two classes' log odds.

        All classes leave out the same term, which is the log density of a class at `origin`.
        """
        white = _times(self.means - origin, self.whitener.T)
        slopes = _times(white, self.whitener)
        with np.errstate(divide="ignore"):
            intercepts = np.log(self.priors) - np.vecdot(white, white) / 2 - slopes @ origin
        if len(slopes) == 2:
            return np.diff(slopes, axis=0), np.diff(intercepts)
        return slopes, intercepts


def _times(rows: Floats, matrix: Floats) -> Floats:
    """A vector stands for a diagonal matrix."""
    return rows * matrix if matrix.ndim == 1 else rows @ matrix
