"""Small models whose optimum can be found without EM."""

import numpy as np
from scipy import optimize, stats


class Share:
    """The share of N(0, 1) in a mixture with N(shift, 1). The smaller the shift, the slower EM."""

    def __init__(self, shift=0.5):
        self.shift = shift

    def expect(self, share, x):
        first = share * np.exp(-(x**2) / 2)
        density = first + (1 - share) * np.exp(-((x - self.shift) ** 2) / 2)
        return np.log(density).sum(), ((first / density).sum(), len(x))

    def maximize(self, share, sums):
        return sums[0] / sums[1]

    def simulate(self, n_rows, share=0.3, seed=0):
        rng = np.random.default_rng(seed)
        return rng.normal(size=n_rows) + self.shift * (rng.random(n_rows) > share)

    def optimum(self, x):
        """The best share, and its log-likelihood."""
        best = optimize.minimize_scalar(
            lambda share: -self.expect(share, x)[0], bounds=(0, 1), options={"xatol": 1e-12}
        )
        return best.x, -best.fun


class Normals:
    """A mixture on the line, with parameters (weights, means, variances)."""

    def expect(self, params, x):
        weights, means, variances = params
        joint = weights * stats.norm.pdf(x[:, None], means, np.sqrt(variances))
        shares = joint / joint.sum(1, keepdims=True)
        return np.log(joint.sum(1)).sum(), (shares.sum(0), x @ shares, x**2 @ shares)

    def maximize(self, params, sums):
        counts, first, second = sums
        return counts / counts.sum(), first / counts, second / counts - (first / counts) ** 2


NORMALS_START = np.array([0.5, 0.5]), np.array([-1.0, 2.0]), np.array([1.0, 1.0])
