"""KMeans among scikit-learn's tools, and its fitted model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from kmeans.groups import blobs, squared_distances
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from miscela import KMeans, load

X, TRUTH = blobs((100, 60, 40))
FRAME = pd.DataFrame(X, columns=list("abc"), index=np.arange(200) + 7)


@pytest.mark.filterwarnings("ignore::miscela.FitWarning")
@estimator_checks.parametrize_with_checks([KMeans(3)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_scikit_learns_checks_on_frames(check):
    getattr(estimator_checks, check)("KMeans", KMeans(2))


def test_a_grid_search_over_a_pipeline_finds_the_groups():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), KMeans(random_state=0)),
        {"kmeans__n_clusters": [2, 3, 4]},
        scoring="adjusted_rand_score",
        cv=KFold(2, shuffle=True, random_state=0),
    )
    assert search.fit(FRAME, TRUTH).best_params_ == {"kmeans__n_clusters": 3}


def test_weights_are_routed_through_a_pipeline():
    weights = np.arange(200.0)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(KMeans(1).set_fit_request(sample_weight=True))
        pipeline.fit(X, sample_weight=weights)
    assert_allclose(pipeline[-1].cluster_centers_[0], np.average(X, 0, weights))


def test_clones_and_pickles_give_the_same_frame():
    model = KMeans(3, random_state=0).set_output(transform="pandas").fit(FRAME)
    expected = model.transform(FRAME)
    assert expected.columns.tolist() == ["kmeans0", "kmeans1", "kmeans2"]
    assert expected.index.equals(FRAME.index)
    assert expected.equals(clone(model).fit_transform(FRAME))
    assert expected.equals(pickle.loads(pickle.dumps(model)).transform(FRAME))


def test_predictions_follow_edited_centres():
    model = KMeans(3, random_state=0).fit(X)
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert_array_equal(model.predict(X), 2 - TRUTH)


def test_a_given_start_is_run_once():
    with pytest.warns(RuntimeWarning, match="only one init"):
        KMeans(3, init=X[:3], n_init=5).fit(X)


def test_verbose_prints_each_iteration(capsys):
    model = KMeans(3, init=X[:3], verbose=1).fit(X)
    *steps, last = capsys.readouterr().out.splitlines()
    assert steps[-1] == f"Iteration {model.n_iter_}, inertia {model.inertia_}."
    assert "converged" in last


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_saved_model_matches_columns_by_name(dtype, tmp_path):
    frame = FRAME.astype(dtype)
    fit = KMeans(3, random_state=0).fit(frame)
    fit.model_.save(tmp_path / "model.json")
    model, shuffled = load(tmp_path / "model.json"), frame[["c", "a", "b"]]
    squared = squared_distances(frame.to_numpy(), fit.cluster_centers_)
    assert model.means.dtype == dtype
    assert_array_equal(model.means, fit.cluster_centers_)
    assert_allclose(model.weights, [0.5, 0.3, 0.2])
    assert_array_equal(model.predict(shuffled), TRUTH)
    assert_allclose(model.distances(shuffled), np.sqrt(squared), 1e-6)
    assert_allclose(model.distance(shuffled), np.sqrt(squared.min(1)))
    assert_allclose(model.inertia(shuffled), fit.inertia_)
    assert "3 clusters in 3 columns" in repr(model)
