"""Fisher's discriminant axes."""

import numpy as np

from miscela.arrays import Floats


def fisher_axes(means: Floats, weights: Floats) -> Floats:
    """As rows, the directions that part the classes most, from their centred and whitened means.

    There is one fewer than there are classes, and along each the last class lies above the first.
    """
    axes = np.linalg.svd(np.sqrt(weights)[:, None] * means, full_matrices=False).Vh
    axes = axes[: len(means) - 1]
    return np.where((axes @ (means[-1] - means[0]) < 0)[:, None], -axes, axes)
