"""What programs written for scikit-learn do beyond its documented methods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, mixture
from sklearn.datasets import load_iris

import miscela

IRIS = load_iris().data


@pytest.mark.parametrize("name", ["full", "tied", "diag", "spherical"])
def test_a_mixture_may_be_built_by_hand_and_asked_by_private_names(name):
    theirs = mixture.GaussianMixture(3, covariance_type=name, random_state=0).fit(IRIS)
    ours = miscela.GaussianMixture(3, covariance_type=name)
    for attribute in "weights_", "means_", "precisions_cholesky_":
        setattr(ours, attribute, getattr(theirs, attribute))
    for method in "score_samples", "_estimate_log_prob", "_estimate_weighted_log_prob", "bic":
        assert_allclose(getattr(ours, method)(IRIS), getattr(theirs, method)(IRIS), 1e-9)
    assert ours._n_parameters() == theirs._n_parameters()
    assert ours.set_params(random_state=0).fit(IRIS)._n_parameters() == theirs._n_parameters()


def test_centres_may_be_set_with_no_fit():
    theirs, ours = cluster.KMeans(3, random_state=0).fit(IRIS), miscela.KMeans(3)
    ours.cluster_centers_ = theirs.cluster_centers_
    assert_array_equal(ours.predict(IRIS), theirs.labels_)
    assert_allclose(ours.transform(IRIS), theirs.transform(IRIS))


@pytest.mark.parametrize("library", [miscela, mixture])
def test_a_collapse_is_known_by_the_same_words(library):
    rows = np.repeat([[0.0, 0.0], [1.0, 1.0]], 5, axis=0)
    with pytest.raises(ValueError, match="ill-defined empirical covariance"):
        library.GaussianMixture(2, reg_covar=0, random_state=0).fit(rows)
