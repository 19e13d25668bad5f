import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from miscela.kernels import e_step
from miscela.kernels.mixing import Block, Mixing


@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 3, 50)])
@pytest.mark.parametrize("labels", [None, np.arange(50) % 2 - 1])
def test_shares_are_the_weighted_softmax(weights, labels):
    log_densities = np.random.default_rng(0).normal(size=(50, 4)) * np.logspace(0, 4, 50)[:, None]
    log_weights = np.array([-1.0, -0.5, -np.inf, -2.0])
    joint = log_densities + log_weights
    if labels is not None:
        joint[labels == 0, 1:] = -np.inf
    block = Block(np.empty((50, 0)), weights, labels)
    totals, shares = e_step.expect(log_densities, Mixing(log_weights), block)
    weights = np.ones(50) if weights is None else weights
    np.testing.assert_allclose(shares, softmax(joint, 1) * weights[:, None], atol=1e-15)
    np.testing.assert_allclose(totals.counts, shares.sum(0))
    assert totals.log_likelihood == pytest.approx(weights @ logsumexp(joint, 1), rel=1e-14)
