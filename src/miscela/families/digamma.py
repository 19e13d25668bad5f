"""The equation for the shape a of a gamma distribution, and so for Student's ν = 2 a."""

# mypy: no-warn-return-any

import numpy as np

from miscela.arrays import Floats

LARGE_SHAPE = 1e3
"""From here on, series keep the digits that differences of log Γ lose."""


def log_less_digamma(shapes: Floats) -> Floats:
    from scipy.special import digamma

    series = (0.5 + 1 / (12 * shapes)) / shapes
    return np.where(shapes < LARGE_SHAPE, np.log(shapes) - digamma(shapes), series)


def inverse_shapes(target: Floats) -> Floats:
    """Solve log a - ψ(a) = target for 1 / a, by Newton's method (Minka, 2002)."""
    from scipy.special import zeta

    inverses = 12 * target / (3 - target + np.sqrt((target - 3) ** 2 + 24 * target))
    for _ in range(3):
        shapes = 1 / inverses
        slopes = np.where(shapes < LARGE_SHAPE, shapes * (shapes * zeta(2, shapes) - 1), 0.5)
        inverses = inverses - (log_less_digamma(shapes) - target) / slopes
    return inverses
