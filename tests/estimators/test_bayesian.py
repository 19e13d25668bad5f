import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from miscela import BayesianGaussianMixture, FitWarning, InputError

pytestmark = pytest.mark.filterwarnings("error::miscela.FitWarning")

X, Y = make_blobs([150, 90, 60], centers=[[0, 0], [5, 1], [1, 6]], random_state=0)
SHOWN = (
    "weight_concentration mean_precision means degrees_of_freedom covariances "
    "weights precisions precisions_cholesky weight_concentration_prior mean_prior "
    "mean_precision_prior degrees_of_freedom_prior covariance_prior"
)
COVARIANCE_PRIORS = {"full": np.eye(2) + 1, "tied": np.eye(2), "diag": [1, 2], "spherical": 0.5}


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On tiny matrices, scikit-learn's threads mostly wait for each other."""
    with threadpool_limits(1):
        yield


def n_used(fitted):
    return int(np.sum(fitted.weights_ > 0.01))


def assert_is_scikit_learns_fixed_point(rows, **settings):
    """Converge scikit-learn from a start of its own, and ours from there."""
    theirs = mixture.BayesianGaussianMixture(tol=0, max_iter=60, random_state=0, **settings)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        theirs.fit(rows)
    ours = BayesianGaussianMixture(warm_start=True, param_tol=1e-11, **settings)
    for name in ("means_", "covariances_", "mean_precision_", "mean_precision_prior_"):
        setattr(ours, name, getattr(theirs, name))
    ours.fit(rows)
    for name in SHOWN.split():
        found, expected = getattr(ours, f"{name}_"), getattr(theirs, f"{name}_")
        assert np.shape(found) == np.shape(expected), name
        assert_allclose(found, expected, rtol=1e-7, atol=1e-9, err_msg=name)
    assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=1e-8)
    assert np.ptp(ours.score_samples(rows) - theirs.score_samples(rows)) < 1e-7


@pytest.mark.parametrize("covariance_type", COVARIANCE_PRIORS)
@pytest.mark.parametrize("kind", ["dirichlet_process", "dirichlet_distribution"])
def test_a_fixed_point_of_scikit_learns_is_ours(covariance_type, kind):
    settings = {"covariance_type": covariance_type, "weight_concentration_prior_type": kind}
    assert_is_scikit_learns_fixed_point(X, n_components=3, reg_covar=0, **settings)


@pytest.mark.parametrize("covariance_type", COVARIANCE_PRIORS)
def test_the_same_with_given_priors_and_a_ridge_or_one_column(covariance_type):
    assert_is_scikit_learns_fixed_point(
        X,
        n_components=3,
        covariance_type=covariance_type,
        reg_covar=0.05,
        weight_concentration_prior=3.0,
        mean_precision_prior=0.2,
        mean_prior=[1.0, -1.0],
        degrees_of_freedom_prior=4.5,
        covariance_prior=COVARIANCE_PRIORS[covariance_type],
    )
    settings = {"n_components": 2, "covariance_type": covariance_type, "reg_covar": 0}
    assert_is_scikit_learns_fixed_point(X[:, 1:], **settings)


def test_the_default_fit_is_scikit_learns_once_that_has_converged():
    settings = {"n_components": 3, "weight_concentration_prior_type": "dirichlet_distribution"}
    ours = BayesianGaussianMixture(random_state=0, **settings).fit(X)
    theirs = mixture.BayesianGaussianMixture(tol=1e-10, reg_covar=0, random_state=0, **settings)
    order = np.argsort(-theirs.fit(X).weights_)
    assert_allclose(ours.means_, theirs.means_[order], atol=1e-4)
    assert_allclose(ours.covariances_, theirs.covariances_[order], atol=1e-4)


@pytest.mark.parametrize("covariance_type", COVARIANCE_PRIORS)
def test_the_density_integrates_to_one(covariance_type):
    fitted = BayesianGaussianMixture(4, covariance_type=covariance_type, random_state=0).fit(X[:40])
    axis = np.arange(-25, 30, 0.25)
    grid = np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2)
    assert np.exp(fitted.score_samples(grid)).sum() * 0.25**2 == pytest.approx(1, abs=1e-9)
    assert fitted.log_likelihood_ == pytest.approx(40 * fitted.score(X[:40]))


@pytest.mark.parametrize("kind", ["dirichlet_process", "dirichlet_distribution"])
def test_needless_components_are_emptied_and_come_last(kind, examples):
    penguins = pd.read_csv(examples / "penguins.csv")
    rows = penguins.filter(regex="_mm|_g")
    fitted = BayesianGaussianMixture(10, weight_concentration_prior_type=kind, random_state=0)
    assert adjusted_rand_score(penguins["species"], fitted.fit_predict(rows)) > 0.9
    assert (n_used(fitted), fitted.converged_) == (3, True)
    assert np.diff(fitted.mean_precision_).max() < 1e-6


def test_one_gaussian_uses_one_component():
    rows = np.random.default_rng(0).normal(size=(300, 3))
    assert n_used(BayesianGaussianMixture(8, random_state=0).fit(rows)) == 1


@pytest.mark.parametrize("k", [5, 12])
def test_distant_groups_stay_apart_though_the_bound_would_join_them(k):
    rows, labels = make_blobs(400, 30, centers=5, random_state=0)
    wide = {"covariance_prior": np.cov(rows.T), "mean_precision_prior": 1}
    for priors in {}, wide:
        fitted = BayesianGaussianMixture(k, random_state=0, **priors)
        assert adjusted_rand_score(labels, fitted.fit_predict(rows)) == 1
    assert BayesianGaussianMixture(1).fit(rows).lower_bound_ > fitted.lower_bound_


def test_many_rows_support_more_components_than_their_sample():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 30_000)
    ring = np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.02, (30_000, 2))
    few, many = (BayesianGaussianMixture(14, random_state=0).fit(x) for x in (ring[:2000], ring))
    assert n_used(many) > n_used(few) + 3


def test_weights_are_repeated_rows():
    weights = np.random.default_rng(0).integers(4, size=len(X))
    weighted = BayesianGaussianMixture(5, random_state=0).fit(X, sample_weight=weights)
    repeated = BayesianGaussianMixture(5, random_state=0).fit(X.repeat(weights, 0))
    assert_allclose(weighted.covariance_prior_, np.cov(X.T, fweights=weights))
    assert weighted.lower_bound_ == pytest.approx(repeated.lower_bound_, abs=1e-6)
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-4)


def test_the_fit_follows_the_units_of_the_columns():
    units = np.array([1e-8, 1e6])
    plain, scaled = (BayesianGaussianMixture(5, random_state=0).fit(x) for x in (X, X * units))
    assert_allclose(scaled.predict_proba(X * units), plain.predict_proba(X), atol=1e-4)


def test_a_constant_column_is_named_and_does_no_harm():
    rows = np.c_[X, np.full(len(X), 7.0)]
    with pytest.warns(FitWarning, match="no spread in column 2"):
        groups = BayesianGaussianMixture(6, random_state=0).fit_predict(rows)
    assert adjusted_rand_score(Y, groups) > 0.95


@pytest.mark.parametrize("covariance_type", COVARIANCE_PRIORS)
def test_the_default_prior_does_not_swamp_far_groups_and_a_given_one_stands(covariance_type):
    rows = make_blobs(200, centers=[[0, 0], [1000, 0]], random_state=0)[0]
    model = BayesianGaussianMixture(2, covariance_type=covariance_type, random_state=0)
    assert_allclose(model.fit(rows).model_.covariances[:, 0, 0], 1, rtol=0.3)
    given = {"covariance_prior": COVARIANCE_PRIORS[covariance_type], "mean_precision_prior": 1}
    assert_is_scikit_learns_fixed_point(
        rows, n_components=2, covariance_type=covariance_type, reg_covar=0, **given
    )


def test_a_prior_that_swamps_a_group_is_reported():
    rows = make_blobs(200, centers=[[0, 0], [1000, 0]], random_state=0)[0]
    with pytest.warns(FitWarning, match="10 times as wide as its rows are in column 0"):
        BayesianGaussianMixture(2, mean_precision_prior=1, random_state=0).fit(rows)


@pytest.mark.parametrize(
    ("far", "spread", "d"),
    [(*x, d) for x in [(300, 1), (1e6, 1), (3000, 50)] for d in (1, 3, 10)] + [(300, 1e-3, 3)],
)
def test_a_far_group_does_not_merge_two_others(far, spread, d):
    labels = np.repeat([0, 1, 2], 200)
    noise = np.random.default_rng(d).normal(size=(600, d)) * np.array([1, 1, spread])[labels, None]
    rows = np.array([0, 8, far])[labels, None] * np.eye(d)[0] + noise
    with warnings.catch_warnings(action="ignore" if spread < 1 else "error", category=FitWarning):
        found = BayesianGaussianMixture(6, random_state=0).fit_predict(rows)
    assert adjusted_rand_score(labels, found) > 0.95


@pytest.mark.parametrize("search", [False, True])
def test_the_bound_never_falls(search):
    rows = load_iris().data
    fitted = BayesianGaussianMixture(6, search=search, n_init=2, random_state=0).fit(rows)
    assert np.diff(fitted.lower_bounds_).min() > -1e-9
    assert (len(fitted.lower_bounds_), fitted.lower_bounds_[-1]) == (
        fitted.n_iter_,
        fitted.lower_bound_,
    )


def test_warm_starts_of_one_step_follow_one_long_fit_and_converge():
    settings = {"n_components": 4, "search": False, "accelerate": False, "random_state": 0}
    stepped = BayesianGaussianMixture(warm_start=True, max_iter=1, tol=1e-3, **settings)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        bounds = [stepped.fit(X).lower_bound_]
        while not stepped.converged_ and len(bounds) < 500:
            bounds.append(stepped.fit(X).lower_bound_)
        whole = BayesianGaussianMixture(tol=0, max_iter=len(bounds), **settings).fit(X)
    assert_allclose(bounds, whole.lower_bounds_)
    assert np.diff(bounds)[-1] < 1e-3 <= np.diff(bounds)[-2]
    with pytest.raises(InputError, match="warm start"):
        stepped.set_params(n_components=5).fit(X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": "auto"}, "must be one number"),
        ({"n_components": 301}, "at least as many rows"),
        ({"covariance_type": "VEV"}, "covariance_type must be one of"),
        ({"weight_concentration_prior_type": "flat"}, "must be one of"),
        ({"weight_concentration_prior": 0}, "above 0"),
        ({"mean_precision_prior": -1}, "above 0"),
        ({"degrees_of_freedom_prior": 1}, "greater than 1"),
        ({"mean_prior": [0, 0, 0]}, "mean_prior should have the shape"),
        ({"covariance_prior": [[1, 2], [2, 1]]}, "positive definite"),
        ({"covariance_type": "diag", "covariance_prior": [1, 0]}, "must be positive"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        BayesianGaussianMixture(**settings).fit(X)


def test_a_search_over_a_pipeline_routes_weights_and_pickles():
    frame, weights = pd.DataFrame(X, columns=["a", "b"]), 1.0 + Y
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_output(transform="pandas")
        last = BayesianGaussianMixture(random_state=0).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(
            scaler.set_fit_request(sample_weight=False), last.set_score_request(sample_weight=True)
        )
        grid = {"bayesiangaussianmixture__n_components": [1, 3]}
        search = GridSearchCV(pipeline, grid, cv=KFold(2), error_score="raise")
        search = pickle.loads(pickle.dumps(search.fit(frame, sample_weight=weights)))
    best = search.best_estimator_[-1]
    assert_array_equal(best.feature_names_in_, best.model_.columns)
    assert best.mean_precision_.sum() == pytest.approx(3 + weights.sum())
    assert adjusted_rand_score(Y, search.predict(frame)) > 0.95


@parametrize_with_checks([BayesianGaussianMixture(), BayesianGaussianMixture(2)])
def test_scikit_learns_conventions(estimator, check):
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        check(estimator)
