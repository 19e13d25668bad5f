"""scikit-learn's estimators, against the library."""

import pickle

import numpy as np
import pytest
from export.exported import FITS, MIXTURES, assert_close, fitted, frame, rows

import miscela

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning", "error::UserWarning:sklearn")

REFUSED = {"noise": "noise", "diagonal noise": "noise", "class mixtures": "several groups"}


@pytest.mark.parametrize("shift", [0.0, 200.0, 1e9])
@pytest.mark.parametrize("name", [name for name in FITS if name not in REFUSED])
def test_every_row_gets_the_librarys_answer(name, shift):
    model, X = fitted(name, shift), frame(rows(seed=1, shift=shift)[0])
    stored = pickle.dumps(model.to_sklearn())
    assert b"miscela" not in stored
    estimator = pickle.loads(stored)
    assert estimator.predict(X).tolist() == model.predict(X).tolist()
    if name in MIXTURES:
        assert_close(estimator.score_samples(X), model.log_density(X))
    if hasattr(model, "predict_proba"):
        assert_close(estimator.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("name", "kind"), {"VVV": "full", "EEE": "tied", "VII": "diag", "factor": "full"}.items()
)
def test_a_mixture_has_the_usual_attributes(name, kind):
    model = fitted(name)
    estimator = model.to_sklearn()
    assert (type(estimator).__name__, estimator.covariance_type) == ("GaussianMixture", kind)
    whole = model.covariances
    expected = {"full": whole, "tied": whole[0], "diag": whole.diagonal(0, 1, 2)}[kind]
    assert_close(estimator.covariances_, expected)
    assert estimator.sample(7)[0].shape == (7, 5)


def test_kmeans_transforms_and_takes_arrays_if_it_was_fitted_to_one():
    X = rows()[0]
    model = miscela.KMeans(3, random_state=0).fit(X).model_
    assert_close(model.to_sklearn().transform(X), model.distances(X))


@pytest.mark.parametrize("shift", [0.0, 1e9])
@pytest.mark.parametrize("name", ["linear", "two classes"])
def test_a_linear_classifier_keeps_its_axes(name, shift):
    model, X = fitted(name, shift), frame(rows(seed=1, shift=shift)[0])
    np.testing.assert_allclose(model.to_sklearn().transform(X), model.transform(X), atol=1e-5)


def test_a_missing_value_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        fitted("VVV").to_sklearn().predict(frame(np.full((1, 5), np.nan)))


@pytest.mark.parametrize(("name", "reason"), REFUSED.items())
def test_what_no_estimator_holds_is_refused(name, reason):
    with pytest.raises(miscela.InputError, match=reason):
        fitted(name).to_sklearn()
