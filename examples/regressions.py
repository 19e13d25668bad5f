"""A mixture of linear regressions: each row follows one of several lines, and none says which."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

import miscela


class Lines(NamedTuple):
    weights: np.ndarray  # (k,)
    coefficients: np.ndarray  # (k, d)
    variances: np.ndarray  # (k,)


class Regressions:
    def expect(self, lines, block):
        X, y = block
        residuals = y[:, None] - X @ lines.coefficients.T
        log_scales = np.log(lines.weights / np.sqrt(2 * np.pi * lines.variances))
        log_joint = log_scales - residuals**2 / (2 * lines.variances)
        log_density = logsumexp(log_joint, axis=1, keepdims=True)
        shares = np.exp(log_joint - log_density).T
        weighted = shares[:, None, :] * X.T
        return log_density.sum(), (shares.sum(1), weighted @ X, weighted @ y, shares @ y**2)

    def maximize(self, lines, stats):
        counts, xx, xy, yy = stats
        coefficients = np.linalg.solve(xx, xy[:, :, None])[:, :, 0]
        variances = (yy - (coefficients * xy).sum(1)) / counts
        return Lines(counts / counts.sum(), coefficients, variances)


TRUTH = Lines(np.array([0.3, 0.7]), np.array([[1.0, 2.0], [0.0, 0.5]]), np.array([0.25, 1.0]))
START = Lines(np.array([0.5, 0.5]), np.array([[0.0, 1.0], [0.0, -1.0]]), np.array([1.0, 1.0]))


def simulate(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(n_rows), rng.normal(size=n_rows)])
    line = rng.choice(2, n_rows, p=TRUTH.weights)
    return X, rng.normal((X * TRUTH.coefficients[line]).sum(1), np.sqrt(TRUTH.variances[line]))


if __name__ == "__main__":
    # The arrays of a tuple are cut into blocks together.
    result = miscela.em.fit(Regressions(), simulate(20_000), START)
    for weight, (intercept, slope), variance in zip(*result.params, strict=True):
        print(f"{weight:.0%}: y = {intercept:.2f} + {slope:.2f} x, variance {variance:.2f}")
