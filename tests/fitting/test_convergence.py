"""On overlapping groups, a fit ends at the optimum and takes few passes to get there."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special, stats

from miscela import GaussianMixture


def overlapping(n_rows, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(2.0 * (rng.random((n_rows, 1)) < 0.25))


def maximum_near(mixture, X):
    def loss(values):
        groups = stats.norm(values[1:3], np.exp(values[3:]))
        return -np.log(groups.pdf(X) @ special.softmax([0, values[0]])).sum()

    log_odds, log_spreads = np.diff(np.log(mixture.weights_)), np.log(mixture.covariances_) / 2
    start = np.concatenate([log_odds, mixture.means_, log_spreads], axis=None)
    return -optimize.minimize(loss, start).fun


@pytest.mark.parametrize("n_rows", [500, 5000])
def test_a_quarter_of_the_passes_to_within_the_promised_gap(n_rows, monkeypatch):
    monkeypatch.setattr("miscela.fitting.finish._POLISH_WORK", 0)  # as on large data
    passes = {True: 0, False: 0}
    for seed, accelerate in itertools.product(range(3), passes):
        X = overlapping(n_rows, seed)
        mixture = GaussianMixture(2, search=False, accelerate=accelerate, random_state=0).fit(X)
        assert mixture.converged_
        assert mixture.log_likelihood_ == pytest.approx(maximum_near(mixture, X), abs=0.01)
        assert np.diff(mixture.lower_bounds_).min() >= -1e-14
        passes[accelerate] += mixture.n_passes_
    assert 4 * passes[True] <= passes[False]
