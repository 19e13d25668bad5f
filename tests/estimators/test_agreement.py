"""The same numbers as scikit-learn, SciPy and closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn import mixture as peer
from sklearn.datasets import load_iris

from miscela import FitWarning, GaussianMixture, KMeans, StudentMixture

IRIS, SPECIES = load_iris(return_X_y=True)
PRECISIONS = {
    "full": np.tile(np.eye(4), (3, 1, 1)),
    "tied": np.eye(4),
    "diag": np.ones((3, 4)),
    "spherical": np.ones(3),
}


def same_start(covariance_type):
    return {
        "n_components": 3,
        "covariance_type": covariance_type,
        "weights_init": [0.2, 0.3, 0.5],
        "means_init": IRIS[[0, 60, 120]],
        "precisions_init": PRECISIONS[covariance_type],
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("covariance_type", PRECISIONS)
@pytest.mark.parametrize(("reg_covar", "tol"), [(0, 0), (1e-2, 0), (1e-6, 1e-3)])
def test_scikit_learn_agrees_from_the_same_start(covariance_type, reg_covar, tol):
    settings = same_start(covariance_type) | {"reg_covar": reg_covar, "tol": tol, "max_iter": 25}
    ours = GaussianMixture(**settings, accelerate=False).fit(IRIS)
    theirs = peer.GaussianMixture(**settings).fit(IRIS)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-12)
    for name in ("predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(ours, name)(IRIS), getattr(theirs, name)(IRIS), 1e-8, 1e-12)


def test_one_component_is_the_sample_mean_and_variance(examples):
    heights = pd.read_csv(examples / "heights.csv")[["height"]].to_numpy()
    fit = GaussianMixture().fit(heights)
    assert fit.means_.item() == pytest.approx(heights.mean(), rel=1e-12)
    assert fit.covariances_.item() == pytest.approx(heights.var(), rel=1e-12)
    expected = stats.norm.logpdf(heights, heights.mean(), heights.std()).sum()
    assert fit.log_likelihood_ == pytest.approx(expected, rel=1e-12)


def test_student_agrees_with_direct_maximisation_of_scipys_density():
    rng = np.random.default_rng(0)
    X = np.vstack(
        [
            stats.multivariate_t([0, 0], [[1, 0.5], [0.5, 2]], 3).rvs(250, rng),
            stats.multivariate_t([6, 3], [[1, -0.3], [-0.3, 1]], 6).rvs(150, rng),
        ]
    )

    def cost(theta):
        log_weights, terms = np.log(special.softmax([0, theta[0]])), []
        for x, y, a, b, c, log_dof in theta[1:].reshape(2, 6):
            factor = np.array([[a, 0], [b, c]])
            terms.append(stats.multivariate_t.logpdf(X, [x, y], factor @ factor.T, np.exp(log_dof)))
        return -special.logsumexp(np.transpose(terms) + log_weights, axis=1).sum()

    direct = optimize.minimize(cost, [0, 0, 0, 1, 0, 1, 1, 6, 3, 1, 0, 1, 1])
    fit = StudentMixture(2, random_state=0).fit(X)
    assert fit.log_likelihood_ == pytest.approx(-direct.fun, abs=1e-5)
    assert_allclose(fit.dof_, np.exp(direct.x[[6, 12]]), rtol=2e-3)
    assert fit.n_parameters_ == len(direct.x)


def test_kmeans_is_the_limit_of_a_vanishing_shared_variance():
    centres = IRIS[[0, 60, 120]]
    lloyd = KMeans(3, init=centres, tol=0).fit(IRIS)
    distances = []
    for variance in (1e-1, 1e-2, 1e-5):
        soft = GaussianMixture(
            3,
            covariance_type="spherical",
            means_init=centres,
            precisions_init=np.full(3, 1 / variance),
            fixed=("weights", "covariances"),
            reg_covar=0,
        ).fit(IRIS)
        distances.append(abs(soft.means_ - lloyd.cluster_centers_).max())
    assert distances == sorted(distances, reverse=True)
    assert distances[-1] < 1e-10
    assert_array_equal(soft.predict(IRIS), lloyd.labels_)


def test_hard_assignment_ends_at_the_moments_of_its_own_groups():
    fit = GaussianMixture(3, assignment="hard", random_state=0).fit(IRIS)
    groups = fit.predict(IRIS)
    for group in range(3):
        assert_allclose(fit.means_[group], IRIS[groups == group].mean(0))
        assert_allclose(fit.covariances_[group], np.cov(IRIS[groups == group].T, bias=True))


def test_all_labels_give_the_moments_of_the_classes():
    fit = GaussianMixture(3).fit(IRIS, labels=2 - SPECIES)
    assert_allclose(fit.means_, [IRIS[species == SPECIES].mean(0) for species in (2, 1, 0)])


@pytest.mark.parametrize("held", ["weights", "means", "covariances"])
def test_a_fixed_parameter_stays_and_the_rest_move(held):
    start = same_start("full")
    given = {
        "weights": start["weights_init"],
        "means": start["means_init"],
        "covariances": start["precisions_init"],
    }
    fit = GaussianMixture(**start, fixed=[held]).fit(IRIS)
    for name, values in given.items():
        assert np.allclose(getattr(fit, f"{name}_"), values) == (name == held)


def test_the_iteration_cap_is_not_convergence():
    with pytest.warns(FitWarning, match="max_iter"):
        fit = GaussianMixture(**same_start("full"), max_iter=3).fit(IRIS)
    assert (fit.converged_, fit.n_iter_) == (False, 3)


def test_param_tol_stops_nearer_the_optimum_the_smaller_it_is():
    best = GaussianMixture(**same_start("full"), param_tol=1e-12).fit(IRIS).means_
    fits = [GaussianMixture(**same_start("full"), param_tol=tol).fit(IRIS) for tol in (1e-2, 1e-6)]
    coarse, fine = (abs(fit.means_ - best).max() for fit in fits)
    assert fine < 1e-5 < coarse
