"""The pass over censored rows, against SciPy and against simulation."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from miscela import censoring
from miscela.kernels.gaussian import Shapes, censored
from miscela.kernels.mixing import Block

MEAN = np.array([1.0, -2.0, 0.5])
MATRIX = np.array([[2.0, 0.9, -0.5], [0.9, 1.0, -0.2], [-0.5, -0.2, 1.5]])


def shapes(matrix=MATRIX):
    whitener = np.linalg.inv(np.linalg.cholesky(matrix)) if matrix.ndim == 2 else matrix**-0.5
    diagonal = whitener.diagonal() if matrix.ndim == 2 else whitener
    return Shapes(MEAN[None].copy(), whitener[None].copy(), np.log(diagonal).sum(keepdims=True))


def row(values, sides):
    return Block(censoring.censored(np.array([values]), np.array([sides])), has_missing=True)


@pytest.mark.parametrize("limit", [0.3, -8.0, -70.0])
def test_one_censored_cell_beside_an_exact_one_and_a_gap_is_exact(limit):
    found = censored.log_densities(shapes(), row([limit, -1.2, np.nan], [-1, 0, 0]))
    given = norm(1 + 0.9 * 0.8, (2 - 0.81) ** 0.5)
    assert found[0, 0] == pytest.approx(norm(-2).logpdf(-1.2) + given.logcdf(limit), rel=1e-10)


def test_independent_columns_are_exact():
    found = censored.log_densities(shapes(MATRIX.diagonal()), row([0.3, -1.0, 2.0], [-1, 1, 0]))
    first, second, third = map(norm, MEAN, MATRIX.diagonal() ** 0.5)
    assert found[0, 0] == pytest.approx(first.logcdf(0.3) + second.logsf(-1) + third.logpdf(2))


def test_several_correlated_cells_are_near_the_true_chance_and_moments():
    limits = np.array([0.5, -2.2, 0.0])
    block = row(limits, [-1, -1, 1])
    chance = multivariate_normal(MEAN, MATRIX).cdf(
        [0.5, -2.2, np.inf], lower_limit=[-np.inf, -np.inf, 0], rng=0
    )
    assert censored.log_densities(shapes(), block)[0, 0] == pytest.approx(np.log(chance), abs=0.01)
    drawn = np.random.default_rng(0).multivariate_normal(MEAN, MATRIX, 400_000)
    offsets = drawn[((drawn - limits) * [-1, -1, 1] > 0).all(1)] - MEAN
    sums = censored.moments(shapes(), block, np.ones((1, 1)))
    np.testing.assert_allclose(sums.first[0], offsets.mean(0), atol=0.015)
    np.testing.assert_allclose(sums.second[0], offsets.T @ offsets / len(offsets), rtol=0.03)
