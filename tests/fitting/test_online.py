"""`partial_fit` ends close to the batch fit, and its running sums are the right ones."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import miscela
from miscela import GaussianMixture, InputError, KMeans, Mixture, StudentMixture
from miscela.fitting import stepwise

TRUTH = miscela.gaussian_mixture(
    [0.1, 0.2, 0.3, 0.4],
    [[0, 0], [3, 0], [0, 3], [3, 4]],
    [[[1, 0.6], [0.6, 1]], [[0.5, 0], [0, 2]], [[2, -0.5], [-0.5, 0.5]], [[1, 0], [0, 1]]],
)


def in_batches(estimator, X, size, **extras):
    for start in range(0, len(X), size):
        at = slice(start, start + size)
        estimator.partial_fit(X[at], **{name: values[at] for name, values in extras.items()})
    return estimator


def test_one_pass_over_a_million_rows():
    X = TRUTH.sample(1_000_000, seed=0)
    mixture = in_batches(GaussianMixture(4, random_state=0), X, 2000)
    assert mixture.score(X) > GaussianMixture(4, random_state=0).fit(X).score(X) - 0.001
    kmeans = in_batches(KMeans(4, random_state=0), X, 5000)
    assert -kmeans.score(X) < 1.001 * KMeans(4, random_state=0).fit(X).inertia_


@pytest.mark.filterwarnings("ignore::miscela.FitWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        GaussianMixture(4, covariance_type="tied"),
        GaussianMixture(4, covariance_type="diag", prior="default"),
        GaussianMixture(4, covariance_type="VEV", noise=True),
        GaussianMixture(4, means_init=TRUTH.means + 0.5),
        StudentMixture(4, dof=8),
    ],
    ids=["tied", "prior", "noise", "given start", "student"],
)
def test_small_batches_with_gaps_weights_and_labels(estimator, monkeypatch):
    monkeypatch.setattr(stepwise, "_WARM_UP_ROWS", 200)  # so that most rows come in steps
    rng = np.random.default_rng(0)
    X, groups = TRUTH.sample(12_000, seed=1, with_groups=True)
    X[rng.random(X.shape) < 0.05] = np.nan
    weights = rng.integers(3, size=len(X))
    extras = {"sample_weight": weights, "labels": np.where(rng.random(len(X)) < 0.05, groups, -1)}
    estimator.set_params(random_state=0)
    found = in_batches(estimator, X, 100, **extras).score(X, sample_weight=weights)
    assert found > estimator.fit(X, **extras).score(X, sample_weight=weights) - 0.01


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag"])
def test_without_forgetting_labelled_batches_give_the_batch_fit(covariance_type, monkeypatch):
    monkeypatch.setattr(stepwise, "_FORGETTING", 1.0)
    X, groups = TRUTH.sample(3000, seed=0, with_groups=True)
    found, expected = (
        GaussianMixture(4, covariance_type=covariance_type).fit(X[:n], labels=groups[:n])
        for n in (200, 3000)
    )
    in_batches(found, X[200:], 400, labels=groups[200:])
    assert_allclose(found.means_, expected.means_, atol=1e-9)
    assert_allclose(found.covariances_, expected.covariances_, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_same_rows_again_leave_a_fit_of_mixed_columns_where_it_is(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(3, size=600)
    kinds = np.array(list("abcd"))[groups + (rng.random(600) < 0.3)]
    table = pl.DataFrame(
        {"x": rng.normal(5.0 * groups), "kind": kinds, "n": rng.poisson(1 + groups)}
    )
    mixture = Mixture(3, families={"n": "poisson"}, random_state=seed).fit(table)
    before = mixture.predict_proba(table)
    assert_allclose(mixture.partial_fit(table).predict_proba(table), before, atol=1e-3)


def test_single_rows_empty_batches_and_a_pause():
    X = TRUTH.sample(2400, seed=0)
    mixture = GaussianMixture(4, random_state=0).partial_fit(X[:2000])
    means = mixture.means_
    assert_array_equal(mixture.partial_fit(X[:5], sample_weight=np.zeros(5)).means_, means)
    thawed = pickle.loads(pickle.dumps(mixture))
    assert_array_equal(*(each.partial_fit(X[2000:2100]).means_ for each in (mixture, thawed)))
    in_batches(mixture, X[2100:], 1)
    assert mixture.score(X) > GaussianMixture(4, random_state=0).fit(X).score(X) - 0.002
    assert not mixture.converged_


def test_a_bad_batch_is_refused_and_changes_nothing():
    X = TRUTH.sample(500, seed=0)
    mixture = GaussianMixture(2, random_state=0).partial_fit(X)
    state = mixture._online
    with pytest.raises(InputError, match="1 features"):
        mixture.partial_fit(X[:, :1])
    with pytest.raises(InputError, match="infinity"):
        mixture.partial_fit(X + np.inf)
    with pytest.raises(InputError, match="Labels must be below"):
        mixture.partial_fit(X, labels=np.full(500, 2))
    assert mixture._online is state
