"""Random problems for the Gaussian passes, and their answers worked out row by row with SciPy."""

import math

import numpy as np
from scipy import special, stats

from miscela.kernels.gaussian.shapes import Moments, Shapes
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals

FORMS = ["full", "tied", "diagonal"]
OPTIONS = ["weights", "labels", "noise", "hard", "student"]


def make_case(n, d, k, form="full", options=(), *, seed=0, spread=1.0, gaps=0.0, dtype=float):
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(k, d)) * spread
    diagonals = rng.uniform(0.6, 1.6, (1 if form == "tied" else k, d))
    whiteners = diagonals
    if form != "diagonal":
        below = np.tril(rng.normal(size=(len(diagonals), d, d)), -1) / (2 * math.sqrt(d))
        whiteners = below + diagonals[:, :, None] * np.eye(d)
    dofs = rng.uniform(1, 30, k) if "student" in options else None
    shapes = Shapes(means, whiteners, np.log(diagonals).sum(1) + np.zeros(k), dofs)

    log_weights, log_ranges = np.log(rng.dirichlet(np.full(k, 5))), rng.uniform(1, 2, d)
    log_noise = math.log(0.1) - log_ranges.sum() if "noise" in options else -math.inf
    mixing = Mixing(log_weights, log_noise, "hard" in options, log_ranges)

    rows = (means[rng.integers(k, size=n)] + rng.normal(size=(n, d))).astype(dtype)
    rows[rng.random((n, d)) < gaps] = np.nan
    weights = rng.exponential(size=n) if "weights" in options else None
    labels = np.maximum(rng.integers(-2 * k, k, n), -1) if "labels" in options else None
    return shapes, mixing, Block(rows, weights, labels, gaps > 0)


def assert_close(actual, expected, tolerance):
    """Compare trees of arrays, each relative to its largest entry, or to one."""
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, tolerance)
    else:
        assert np.shape(actual) == np.shape(expected)
        scale = np.abs(expected).max(initial=1)
        np.testing.assert_allclose(actual, expected, 0, tolerance * scale, equal_nan=False)


class Textbook:
    """Every quantity from the covariance matrices, by the formulas for conditioning."""

    def __init__(self, shapes, mixing, block):
        self.shapes, self.mixing, self.block = shapes, mixing, block
        (n, d), k = block.rows.shape, len(shapes.means)
        self.log_densities, self.distances = np.zeros((2, n, k))
        self.filled, self.covariances = np.zeros((n, k, d)), np.zeros((n, k, d, d))
        for c in range(k):
            whitener = shapes.whiteners[min(c, len(shapes.whiteners) - 1)]
            whitener = np.diag(whitener) if whitener.ndim == 1 else whitener
            for i, row in enumerate(block.rows.astype(float)):
                self._condition(i, c, row, np.linalg.inv(whitener.T @ whitener))

    def _condition(self, i, c, row, covariance):
        seen, mean = ~np.isnan(row), self.shapes.means[c]
        marginal, offset = covariance[np.ix_(seen, seen)], (row - mean)[seen]
        regression = covariance[:, seen] @ np.linalg.inv(marginal)
        self.filled[i, c] = mean + regression @ offset
        self.covariances[i, c] = covariance - regression @ covariance[seen]
        self.distances[i, c] = offset @ np.linalg.solve(marginal, offset)
        if seen.any() and self.shapes.dofs is None:
            self.log_densities[i, c] = stats.multivariate_normal.logpdf(offset, cov=marginal)
        elif seen.any():
            dof = self.shapes.dofs[c]
            self.log_densities[i, c] = stats.multivariate_t.logpdf(offset, shape=marginal, df=dof)

    def assign(self):
        mixing, labels = self.mixing, self.block.labels
        joint = self.log_densities + mixing.log_weights
        if mixing.log_noise > -math.inf:
            noise = mixing.log_noise + np.isnan(self.block.rows) @ mixing.log_ranges
            joint = np.column_stack([joint, noise])
        for i, row in enumerate(joint):
            known = labels is not None and labels[i] >= 0
            if known or mixing.hard:
                row[np.arange(len(row)) != (labels[i] if known else row.argmax())] = -math.inf
        shares, groups = special.softmax(joint, axis=1), joint.argmax(1)
        groups[groups == len(mixing.log_weights)] = -1
        return Assignment(groups, special.logsumexp(joint, axis=1), shares.max(1), shares)

    def expect(self):
        assignment, k = self.assign(), len(self.shapes.means)
        weights = self.block.weights
        weights = np.ones(len(self.block.rows)) if weights is None else weights
        shares = assignment.memberships * weights[:, None]
        counts = shares.sum(0)
        totals = Totals(assignment.log_density @ weights, counts[:k], counts[k:].sum())
        return totals, self.moments(shares[:, :k])

    def moments(self, shares):
        means, whiteners, _, dofs = self.shapes
        scaled, log_scale = shares, np.zeros(len(means))
        if dofs is not None:
            # Given a row, u is gamma distributed with this shape and rate.
            shape = (dofs + (~np.isnan(self.block.rows)).sum(1)[:, None]) / 2
            rate = (dofs + self.distances) / 2
            scaled = shares * shape / rate
            log_scale = (shares * (special.digamma(shape) - np.log(rate)) - scaled).sum(0)
        offsets = self.filled - means
        second = np.einsum("nk,nki,nkj->kij", scaled, offsets, offsets)
        second += np.einsum("nk,nkij->kij", shares, self.covariances)
        if whiteners.ndim == 2:
            second = np.einsum("kii->ki", second)
        elif len(whiteners) == 1:
            second = second.sum(0, keepdims=True)
        return Moments(scaled.sum(0), np.einsum("nk,nki->ki", scaled, offsets), second, log_scale)
