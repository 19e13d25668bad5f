"""The path for GPUs, on the array API's reference library, whose "device" NumPy cannot read."""

import array_api_strict as xp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from miscela import (
    DiscriminantAnalysis,
    FitWarning,
    GaussianMixture,
    InputError,
    KMeans,
    Mixture,
    StudentMixture,
)
from miscela.covariance import STRUCTURES
from miscela.data.blocks import to_host

pytestmark = [
    pytest.mark.usefixtures("small_pieces"),
    pytest.mark.filterwarnings("ignore:The fit did not converge"),
]

DEVICE = xp.Device("device1")
START = {"means_init": 2 * np.eye(3), "tol": 0, "max_iter": 3, "random_state": 0}


@pytest.fixture
def rows(survey):
    return survey[list("abc")].fill_nan(0.0).to_numpy(order="c")


def placed(values):
    return xp.asarray(np.array(values), device=DEVICE)


def fetched(array):
    assert array.device == DEVICE
    return to_host(array)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_every_structure_agrees_with_the_compiled_pass(structure, rows, survey):
    found, expected = (
        GaussianMixture(3, covariance_type=structure, **START).fit(
            place(rows), sample_weight=place(survey["w"]), labels=place(survey["label"])
        )
        for place in (placed, np.asarray)
    )
    assert_allclose(found.means_, expected.means_, rtol=0, atol=1e-9)
    assert_allclose(found.covariances_, expected.covariances_, rtol=0, atol=1e-9)
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, rel=1e-12)


@pytest.mark.parametrize(
    ("mixture", "dtype"),
    [
        (GaussianMixture(3), np.float32),
        (GaussianMixture([2, 3], noise=True), np.float64),
        (StudentMixture(3, dof=5), np.int64),
    ],
    ids=["default", "selection with noise", "student"],
)
def test_a_mixture_searches_and_predicts_on_the_device(mixture, dtype, rows):
    rows = (100 * rows).astype(dtype)
    X = placed(rows)
    expected = mixture.set_params(random_state=0).fit(rows).log_likelihood_
    assert mixture.fit(X).log_likelihood_ == pytest.approx(expected, abs=0.02)
    assert_array_equal(fetched(mixture.predict(X)), mixture.predict(rows))
    assert_allclose(fetched(mixture.predict_proba(X)), mixture.predict_proba(rows), atol=1e-4)
    assert_allclose(fetched(mixture.score_samples(X)), mixture.score_samples(rows), rtol=1e-5)
    assert mixture.score(X) == pytest.approx(mixture.score(rows))


@pytest.mark.parametrize("init", ["k-means++", np.array([[0, 0, 0], [1, 1, 1], [99, 99, 99]])])
def test_k_means_with_gaps_and_weights(init, survey):
    rows, weights = survey[list("abc")].to_numpy(), survey["w"].to_numpy()
    found, expected = (
        KMeans(3, init=init, random_state=0).fit(place(rows), sample_weight=place(weights))
        for place in (placed, np.asarray)
    )
    assert_allclose(found.cluster_centers_, expected.cluster_centers_, rtol=0, atol=1e-9)
    assert_array_equal(fetched(found.labels_), expected.labels_)
    assert_allclose(fetched(found.transform(placed(rows))), expected.transform(rows), atol=1e-9)


def test_batches_may_be_on_the_device(rows):
    batches = np.array_split(np.random.default_rng(0).permutation(rows), 10)
    found, expected = GaussianMixture(3, random_state=0), GaussianMixture(3, random_state=0)
    for batch in batches:
        found.partial_fit(placed(batch))
        expected.partial_fit(batch)
    assert_allclose(found.means_, expected.means_, atol=1e-6)


def test_gaps_in_a_mixture_are_refused_by_name(survey):
    with pytest.raises(InputError, match=r"Missing values.*on a device"):
        GaussianMixture(3).fit(placed(survey[list("abc")].to_numpy()))


def test_a_start_may_be_on_the_device(rows):
    start = {"weights": [0.2, 0.3, 0.5], "means": 2 * np.eye(3), "precisions": [np.eye(3)] * 3}
    found, expected = (
        GaussianMixture(3, **START | {f"{name}_init": place(x) for name, x in start.items()})
        for place in (placed, np.asarray)
    )
    assert_allclose(found.fit(placed(rows)).means_, expected.fit(rows).means_, atol=1e-9)


def test_counts_are_refused_by_name():
    with pytest.raises(InputError, match=r"poisson family.*on a device"):
        Mixture(2, families="poisson").fit(placed(np.arange(60).reshape(30, 2)))


def test_rows_with_nothing_observed_are_left_out(rows):
    rows = rows.copy()
    rows[::9] = np.nan
    found, expected = (GaussianMixture(3, **START).fit(place(rows)) for place in (placed, np.array))
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, rel=1e-12)


@pytest.mark.parametrize("structure", ["full", "tied", "diag"])
@pytest.mark.parametrize(("origin", "apart"), [(1e6, 0), (0, 300), (0, 1e7)])
def test_far_groups_keep_their_digits(structure, origin, apart, rows):
    shifts = origin + apart * np.eye(3)
    rows = rows + shifts.repeat(1000, axis=0)
    settings = START | {"covariance_type": structure, "means_init": shifts + 2 * np.eye(3)}
    found, expected = (
        GaussianMixture(3, **settings).fit(place(rows)) for place in (placed, np.asarray)
    )
    assert_allclose(found.covariances_, expected.covariances_, rtol=0, atol=1e-9)
    assert_allclose(fetched(found.score_samples(placed(rows))), found.score_samples(rows), 0, 1e-9)


def test_typicality_and_a_classifiers_score_take_arrays_on_a_device(rows):
    classes, weights = (rows[:, 0] > 0).astype(int), 1.0 + np.arange(len(rows)) % 3
    rows = np.c_[rows, np.ones(len(rows))]
    with pytest.warns(FitWarning, match="is constant"):
        fitted = DiscriminantAnalysis().fit(placed(rows), placed(classes))
    right = np.average(fitted.predict(rows) == classes, weights=weights)
    assert fitted.score(*map(placed, (rows, classes, weights))) == pytest.approx(right)
    rows[::7, 1] = np.nan
    for model in fitted.model_, fitted.model_.mixture:
        assert_allclose(fetched(model.typicality(placed(rows))), model.typicality(rows))
