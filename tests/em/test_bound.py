"""EM is coordinate ascent on J(Q, θ)."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.datasets import load_iris

import miscela
from miscela import InputError, em

X = load_iris().data
WEIGHTS = np.random.default_rng(0).integers(4, size=len(X))


@pytest.mark.filterwarnings("ignore:The fit did not converge")
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_the_e_step_makes_it_tight_and_both_steps_raise_it(weights):
    mixture = miscela.GaussianMixture(3, means_init=X[::50], tol=0, max_iter=1, warm_start=True)
    memberships = np.random.default_rng(0).dirichlet(np.ones(3), len(X))
    bound = -np.inf
    for _ in range(6):
        model = mixture.fit(X, sample_weight=weights).model_
        after_m_step = em.lower_bound(model.log_joint(X), memberships, weights)
        memberships = model.predict_proba(X)
        after_e_step = em.lower_bound(model.log_joint(X), memberships, weights)
        assert bound < after_m_step < after_e_step
        assert after_e_step == pytest.approx(mixture.log_likelihood_, abs=1e-9)
        bound = after_e_step


def test_it_falls_short_of_the_likelihood_by_a_divergence():
    rng = np.random.default_rng(0)
    joint, memberships = rng.normal(size=(20, 3)), rng.dirichlet(np.ones(3), 20)
    memberships[0] = 0, 1, 0
    divergence = stats.entropy(memberships, special.softmax(joint, axis=1), axis=1).sum()
    expected = special.logsumexp(joint, axis=1).sum() - divergence
    assert em.lower_bound(joint, memberships) == pytest.approx(expected)


def test_an_impossible_component_counts_only_if_it_has_a_share():
    assert em.lower_bound([[-1.0, -np.inf]], [[1, 0]]) == -1
    assert em.lower_bound([[-1.0, -np.inf]], [[0.5, 0.5]]) == -np.inf


@pytest.mark.parametrize(
    ("memberships", "message"),
    [([[1.0]], "shapes"), ([[0.7, 0.7]], "Row 0"), ([[2, -1]], "Row 0"), ([[np.nan, 1]], "Row 0")],
)
def test_memberships_must_be_probabilities(memberships, message):
    with pytest.raises(InputError, match=message):
        em.lower_bound([[0.0, 0.0]], memberships)
