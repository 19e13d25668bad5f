"""Ordinary inputs on which mixture software is often silently wrong. All at the defaults."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from miscela import FitWarning, GaussianMixture, InputError, Mixture

RNG = np.random.default_rng(0)


def blobs(sizes=(200, 200, 200), d=3, separation=10.0):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    means = separation * (np.arange(d) % len(sizes) == groups[:, None])
    return means + np.random.default_rng(1).normal(size=means.shape), groups


X, TRUTH = blobs()
HALVES = np.repeat([0, 1], 300)


def poked(index, value):
    rows = X.copy()
    rows[index] = value
    return rows


def read_only(rows):
    rows.flags.writeable = False
    return rows


SOUND = {
    "tiny units": (X * 1e-6, TRUTH),
    "timestamps": (X + 1.7e9, TRUTH),
    "mixed units": (np.column_stack([X * [1e-4, 1, 1e-2], RNG.normal(5e4, 2e4, 600)]), TRUTH),
    "offset in float32": ((X + 1e5).astype(np.float32), TRUTH),
    "degrees": (blobs(d=2, separation=2000)[0] * 5e-5 + [48.85, 2.35], TRUTH),
    "parallel cigars": (RNG.normal(size=(600, 2)) * [20, 1] + np.outer(HALVES, [0, 10]), HALVES),
    "one column": blobs((200, 200), d=1),
    "integers": ((X * 12).astype(np.int64), TRUTH),
    "strided": (read_only(np.asfortranarray(X.repeat(2, 0))[::2, ::-1]), TRUTH),
}
AWKWARD = {
    "column of totals": (np.column_stack([X, X.sum(1)]) * 1e6, TRUTH),
    "one-hot nuisance": (np.column_stack([X, np.eye(3)[RNG.integers(3, size=600)]]), TRUTH),
    "coarsely rounded": (np.round(X / 2.5), TRUTH),
    "booleans": ((np.arange(30) % 3 == TRUTH[:, None]) ^ (RNG.random((600, 30)) < 0.03), TRUTH),
    "more columns than rows": blobs((15, 15), d=60),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize("seed", range(2))
def test_distinct_groups_get_their_own_moments_without_a_warning(name, seed):
    rows, truth = SOUND[name]
    fit = GaussianMixture(truth.max() + 1, random_state=seed).fit(rows)
    groups = fit.predict(rows)
    assert adjusted_rand_score(truth, groups) == 1
    for group, (mean, covariance) in enumerate(zip(fit.means_, fit.covariances_, strict=True)):
        own = rows[groups == group].astype(float)
        assert (abs(mean - own.mean(0)) < 0.01 * own.std(0)).all()
        assert_allclose(np.diag(covariance), own.var(0), rtol=0.01)


@pytest.mark.filterwarnings("ignore::miscela.FitWarning")
@pytest.mark.parametrize("name", AWKWARD)
def test_data_with_flat_directions_gives_a_finite_fit_of_the_right_groups(name):
    rows, truth = AWKWARD[name]
    fit = GaussianMixture(truth.max() + 1, random_state=0).fit(rows)
    assert adjusted_rand_score(truth, fit.predict(rows)) > 0.99
    assert np.isfinite(fit.score_samples(rows)).all()


def test_a_constant_column_is_named():
    rows = np.column_stack([X, np.full(600, 7.0)])
    with pytest.warns(FitWarning, match="no spread in column 3"):
        assert adjusted_rand_score(TRUTH, GaussianMixture(3, random_state=0).fit_predict(rows)) == 1
    with pytest.raises(InputError, match="not positive definite"):
        GaussianMixture(3, reg_covar=0, random_state=0).fit(rows)


def test_a_sentinel_gets_the_spare_component_and_a_warning():
    with pytest.warns(FitWarning, match="Component 3"):
        fit = GaussianMixture(4, random_state=0).fit(poked((0, 0), 999_999_999))
    assert adjusted_rand_score(TRUTH[1:], fit.predict(X[1:])) == 1
    assert_allclose(np.einsum("kii->ki", fit.covariances_[:3]), 1, atol=0.3)


def test_a_heap_of_one_value_is_called_a_spike():
    rows = np.append(np.zeros(100), np.random.default_rng(0).normal(10, 2, 300))[:, None]
    with pytest.warns(FitWarning, match="Component 0 is a spike"):
        GaussianMixture(2, random_state=0).fit(rows)


@pytest.mark.filterwarnings("ignore::miscela.FitWarning")
def test_no_whole_number_gets_a_probability_above_one():
    answers = np.clip(np.round(np.random.default_rng(0).normal(3, 1, (600, 2))), 1, 5)
    assert GaussianMixture(4, random_state=0).fit(answers).score_samples(answers).max() <= 0


def test_fewer_distinct_rows_than_components():
    rows = np.array([[0.0, 1], [5, 2], [9, 9]])[TRUTH]
    with pytest.warns(FitWarning):
        assert adjusted_rand_score(TRUTH, GaussianMixture(5, random_state=0).fit_predict(rows)) == 1


def test_a_change_of_units_changes_only_the_jacobian():
    rows, units = blobs(separation=3)[0], np.array([1e-3, 60.0, 1e3])
    plain, scaled = (GaussianMixture(3, random_state=0).fit(each) for each in (rows, rows * units))
    shifted = scaled.score_samples(rows * units) + np.log(units).sum()
    assert_allclose(shifted, plain.score_samples(rows), atol=1e-6)


def test_overlapping_groups_are_fitted_to_the_optimum():
    rng = np.random.default_rng(0)
    rows = rng.normal(2.0 * (rng.random(20_000) < 0.15))[:, None]
    fit = GaussianMixture(2, random_state=0).fit(rows)
    reached = fit.log_likelihood_
    fit.set_params(warm_start=True, param_tol=1e-9).fit(rows)
    assert fit.log_likelihood_ - reached < 0.01
    assert reached > np.log(stats.norm.pdf(rows, [0, 2]) @ [0.85, 0.15]).sum()


def test_a_far_point_gets_its_exact_density():
    fit, point = GaussianMixture(3, random_state=0).fit(X), np.full((1, 3), 1e4)
    laws = map(stats.multivariate_normal, fit.means_, fit.covariances_)
    exact = special.logsumexp([law.logpdf(point) for law in laws], b=fit.weights_)
    assert fit.score_samples(point)[0] == pytest.approx(exact, rel=1e-9)
    assert fit.predict_proba(point).sum() == pytest.approx(1)


def test_rows_of_weight_zero_have_no_effect():
    weights = np.repeat([0.0, 1.0], [30, 570])
    fit = GaussianMixture(3, random_state=0).fit(poked(slice(30), 1e12), sample_weight=weights)
    assert_allclose(fit.means_, GaussianMixture(3, random_state=0).fit(X[30:]).means_)


def test_a_row_with_nothing_observed_gets_the_mixing_weights():
    rows = poked(5, np.nan)
    fit = GaussianMixture(3, random_state=0).fit(rows)
    assert_allclose(fit.predict_proba(rows)[5], fit.weights_)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (X, {"sample_weight": np.repeat([-1.0, 1.0], 300)}, "Negative"),
        (X, {"labels": TRUTH + 1}, "Label 3 is out of range"),
        (poked((slice(None), 2), np.nan), {}, "column 2 is missing"),
        (poked((7, 2), np.inf), {}, "column 2, row 7"),
        (X[:0], {}, "empty"),
        (X[:2], {}, "3 components need at least as many rows"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rows, arguments, message):
    with pytest.raises(InputError, match=message):
        GaussianMixture(3).fit(rows, **arguments)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_every_one_of_many_uneven_groups(seed):
    rng = np.random.default_rng(seed)
    centres = np.indices((6, 6)).reshape(2, -1).T * 6.0
    rows = centres.repeat(rng.integers(30, 150, len(centres)), 0)
    fit = GaussianMixture(36, random_state=seed).fit(rows + rng.normal(size=rows.shape))
    assert cdist(centres, fit.means_).min(1).max() < 1


@pytest.mark.parametrize(("seed", "counts"), [(0, 8), (1, 8), (2, [7, 8])])
def test_the_search_is_not_misled_by_the_noise_of_its_sample(seed, counts):
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(8, 16)) / np.sqrt(2)
    rows = rng.standard_normal((100_000, 16)) + means[rng.integers(8, size=100_000)]
    from_truth = GaussianMixture(8, means_init=means).fit(rows)
    fit = GaussianMixture(counts, random_state=seed).fit(rows)
    assert fit.bic(rows) < from_truth.bic(rows) + 1


@pytest.mark.parametrize("usual", [0.0, np.nan])
@pytest.mark.parametrize("unit", [1e-6, 1.0])
def test_a_column_whose_values_a_sample_would_miss_keeps_its_spread(usual, unit):
    rows = np.random.default_rng(0).normal(size=(100_000, 2)) * unit
    rows[20:, 1] = usual
    fit = GaussianMixture(covariance_type="diag", random_state=1).fit(rows)
    assert_allclose(fit.covariances_[0], np.nanvar(rows, axis=0), rtol=0.05)


def test_a_flag_that_is_seldom_raised_is_categorical():
    rows = np.column_stack([blobs([15_000, 15_000])[0], np.arange(30_000) < 3])
    assert list(Mixture(2, random_state=0).fit(rows).probabilities_) == ["x3"]


@pytest.mark.parametrize("seed", range(4))
def test_given_weights_go_to_the_groups_of_their_size(seed):
    rows, groups = blobs([100, 600, 300])
    mixture = GaussianMixture(3, weights_init=[0.1, 0.6, 0.3], fixed=["weights"], random_state=seed)
    assert (mixture.fit_predict(rows) == groups).all()
