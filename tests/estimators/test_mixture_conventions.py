"""The three maximum-likelihood mixtures as members of scikit-learn's ecosystem."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from miscela import GaussianMixture, InputError, Mixture, StudentMixture

FRAME = load_iris(as_frame=True).data
IRIS = FRAME.to_numpy()
KINDS = [GaussianMixture, StudentMixture, Mixture]


@pytest.mark.filterwarnings("ignore::miscela.FitWarning")
@parametrize_with_checks([kind(2) for kind in KINDS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_pickle_and_clone_keep_the_predictions(kind):
    fit = kind(3, random_state=0).fit(FRAME)
    for twin in (pickle.loads(pickle.dumps(fit)), clone(fit).fit(FRAME)):
        assert_array_equal(twin.predict_proba(FRAME), fit.predict_proba(FRAME))
        assert list(twin.feature_names_in_) == list(FRAME)


def test_a_grid_search_over_a_pipeline_runs_on_worker_processes():
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(random_state=0))
    grid, folds = {"gaussianmixture__n_components": [1, 2]}, KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, grid, cv=folds, n_jobs=2).fit(FRAME)
    assert search.best_estimator_[-1].n_components_ == 2


@pytest.mark.parametrize("kind", KINDS)
def test_weights_are_routed_through_a_pipeline(kind):
    weights = np.arange(150.0)
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler(with_mean=False, with_std=False).set_fit_request(
            sample_weight=False
        )
        pipeline = make_pipeline(scaler, kind().set_fit_request(sample_weight=True))
        routed = pipeline.fit(IRIS, sample_weight=weights)[-1]
    assert_allclose(routed.means_, kind().fit(IRIS, sample_weight=weights).means_)


def test_fits_on_several_threads_at_once_agree():
    with ThreadPoolExecutor(4) as pool:
        means = list(
            pool.map(lambda _: GaussianMixture(4, random_state=0).fit(IRIS).means_, "abcd")
        )
    assert all(np.array_equal(each, means[0]) for each in means)


@pytest.mark.filterwarnings("ignore::miscela.FitWarning")
@pytest.mark.parametrize("kind", [GaussianMixture, StudentMixture])
def test_a_warm_start_goes_on_where_it_stopped(kind):
    settings = {"search": False, "tol": 0, "random_state": 0, "noise": True}
    twice = kind(3, max_iter=2, warm_start=True, **settings).fit(IRIS).fit(IRIS)
    assert_allclose(twice.means_, kind(3, max_iter=4, **settings).fit(IRIS).means_)


@pytest.mark.parametrize("covariance_type", ["full", "diag", "spherical", "VEV"])
def test_predictions_follow_reordered_attributes(covariance_type):
    fit = GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(IRIS)
    before = fit.predict_proba(IRIS)
    for name in ("weights_", "means_", "covariances_", "precisions_cholesky_"):
        setattr(fit, name, getattr(fit, name)[::-1])
    assert_allclose(fit.predict_proba(IRIS), before[:, ::-1], atol=1e-12)


def test_components_are_sorted_by_their_first_mean():
    means = GaussianMixture(5, random_state=0).fit(IRIS).means_[:, 0]
    assert_array_equal(means, np.sort(means))


def test_samples_come_from_the_fitted_components():
    fit = GaussianMixture(2, random_state=0).fit(IRIS)
    rows, groups = fit.sample(20_000)
    assert_allclose(np.bincount(groups) / 20_000, fit.weights_, atol=0.01)
    assert_allclose(np.cov(rows[groups == 1].T), fit.covariances_[1], atol=0.02)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_components": 0},
        {"n_components": "many"},
        {"covariance_type": "round"},
        {"criterion": "mdl"},
        {"tol": -1},
        {"reg_covar": "some"},
        {"max_iter": 1.5},
        {"assignment": "fuzzy"},
        {"prior": "flat"},
        {"noise": -1},
        {"fixed": ["shapes"]},
        {"means_init": [[0.0]]},
        {"weights_init": [0.5]},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        GaussianMixture(**settings).fit(IRIS)


def test_an_impossible_size_is_refused_with_the_limit():
    with pytest.raises(InputError, match=r"limit of 50,000,000.*'diag'"):
        GaussianMixture(2).fit(np.zeros((5, 20_000)))


@pytest.mark.filterwarnings("ignore::miscela.FitWarning")
def test_warm_starts_of_one_iteration_reach_convergence():
    fit = GaussianMixture(3, tol=1e-3, max_iter=1, warm_start=True, search=False, random_state=0)
    assert any(fit.fit(IRIS).converged_ for _ in range(50))
