"""Factor analysers, against SciPy's densities, scikit-learn's FactorAnalysis and dense algebra."""

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.decomposition import FactorAnalysis
from sklearn.metrics import adjusted_rand_score

import miscela
from miscela import GaussianMixture, InputError
from miscela.covariance import STRUCTURES
from miscela.covariance.forms.factor import FactorAnalyser
from miscela.families.gaussian import GaussianFamily
from miscela.families.student import StudentFamily
from miscela.kernels.mixing import Block


def simulated(n, d, q, k, seed=0, apart=2.0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(k, size=n)
    means, loadings = rng.normal(0, apart, (k, d)), rng.normal(size=(k, q, d))
    rows = means[groups] + rng.normal(size=(n, d)) * rng.uniform(0.4, 1, d)
    for group in range(k):
        rows[groups == group] += rng.normal(size=(np.sum(groups == group), q)) @ loadings[group]
    return rows, groups


def analyser(k=2, q=2, kind=GaussianMixture, **options):
    return kind(k, covariance_type="factor", n_factors=q, random_state=0, **options)


ROWS, GROUPS = simulated(400, 8, 2, 2)
GAPPED = np.where(np.random.default_rng(1).random(ROWS.shape) < 0.15, np.nan, ROWS)
GAPPED[3] = np.nan


@pytest.fixture(scope="module")
def fit():
    return analyser().fit(ROWS)


@pytest.mark.parametrize("name", ["factor_sim", "factor_wine"])
def test_the_reference_likelihoods(name, shared):
    case = json.loads((shared / "reference" / "models.json").read_text())[name]
    rows = pd.read_csv(shared / "reference" / case["file"])[case["columns"]]
    found = analyser(case["k"], case["q"]).fit(rows)
    assert found.n_parameters_ == case["n_params"]
    assert found.converged_
    assert found.log_likelihood_ > case.get("loglik_floor_1e-6", case["loglik"]) - 1e-3
    if case["noise_floor"] is None:
        assert found.log_likelihood_ == pytest.approx(case["loglik"], abs=1e-4)


def test_one_component_is_factor_analysis():
    rows = simulated(500, 12, 3, 1)[0]
    theirs = FactorAnalysis(3, tol=1e-10, max_iter=10_000, svd_method="lapack").fit(rows)
    ours = analyser(1, 3).fit(rows)
    assert ours.score(rows) == pytest.approx(theirs.score(rows), abs=1e-8)
    assert_allclose(ours.noise_variances_[0], theirs.noise_variance_, rtol=1e-3)
    assert_allclose(abs(ours.loadings_[0]), abs(theirs.components_.T), atol=1e-3)
    assert_allclose(ours.precisions_[0], theirs.get_precision(), atol=1e-3)


def test_the_density_is_scipys_over_the_observed_cells(fit):
    wanted = np.zeros((30, 2))
    for at, row in enumerate(GAPPED[:30]):
        for group, (mean, matrix) in enumerate(zip(fit.means_, fit.covariances_, strict=True)):
            if (seen := ~np.isnan(row)).any():
                normal = stats.multivariate_normal(mean[seen], matrix[np.ix_(seen, seen)])
                wanted[at, group] = normal.logpdf(row[seen])
    assert_allclose(fit.model_.log_joint(GAPPED[:30]), wanted + np.log(fit.weights_), atol=1e-10)


def test_every_query_agrees_with_the_dense_model(fit):
    model = fit.model_
    dense = miscela.gaussian_mixture(model.weights, model.means, model.covariances)
    for method in "impute", "typicality", "predict_proba":
        assert_allclose(getattr(model, method)(GAPPED), getattr(dense, method)(GAPPED), atol=1e-9)
    for narrow in (
        lambda each: each.marginal([5, 0, 2, 3]),
        lambda each: each.marginal([4, 1]),
        lambda each: each.marginal(6),
        lambda each: each.condition({1: 0.5}),
        lambda each: each.condition(dict.fromkeys([0, 2, 3, 7], 0.5)),
        lambda each: each.condition(dict.fromkeys(range(7), 0.5)),
    ):
        for name in "weights", "means", "covariances":
            assert_allclose(getattr(narrow(model), name), getattr(narrow(dense), name), atol=1e-9)
    assert model.marginal([5, 0, 2]).covariance_type == "factor"


def test_samples_have_the_covariances(fit):
    rows, groups = fit.model_.sample(100_000, seed=0, with_groups=True)
    for group, matrix in enumerate(fit.covariances_):
        assert_allclose(np.cov(rows[groups == group].T), matrix, atol=0.03 * matrix.max())


@pytest.mark.parametrize("kind", [GaussianFamily, StudentFamily])
@pytest.mark.parametrize("rows", [ROWS, GAPPED], ids=["whole", "gaps"])
def test_the_sums_are_projections_of_the_dense_scatter(fit, kind, rows):
    structure, dofs = FactorAnalyser(n_factors=2), None if kind is GaussianFamily else [4.0, 9.0]
    stored = structure.stack(fit.loadings_[:, :, ::-1], fit.noise_variances_)
    shares = np.random.default_rng(0).random((len(rows), 2))
    block = Block(rows, has_missing=rows is GAPPED)
    ours, dense = (
        family.statistics(components, block, shares)
        for family, components in (
            kind.of(structure, fit.means_, stored, dofs),
            kind.of(STRUCTURES["VVV"], fit.means_, fit.covariances_, dofs),
        )
    )
    for name in "scaled_counts", "first", "log_scale":
        assert_allclose(getattr(ours, name), getattr(dense, name), atol=1e-8)
    to_z = stored[:, 1:] @ fit.precisions_
    to_e = np.eye(8) - stored[:, 1:].mT @ to_z
    assert_allclose(ours.second[:, 0, :8], np.einsum("kii->ki", to_e @ dense.second @ to_e.mT))
    assert_allclose(ours.second[:, 1:, :8], to_z @ dense.second @ to_e.mT, atol=1e-8)
    assert_allclose(ours.second[:, 1:, 8:], to_z @ dense.second @ to_z.mT, atol=1e-8)


@pytest.mark.parametrize("noise", [1.0, 1e-3, 1e-9])
def test_the_density_keeps_its_digits_far_from_the_origin_and_with_little_noise(noise):
    """With the first column as the factor, the others are regressions on it."""
    means, slopes = np.array([[0.0, 0, 0], [1e7, -1e7, 1e7]]), np.array([2.0, -1.0])
    stored = np.tile([[noise * 1e-9, 1, 1], [1, *slopes]], (2, 1, 1))
    family, components = GaussianFamily.of(FactorAnalyser(n_factors=1), means, stored)
    wanted = stats.norm.logpdf([ROWS[:, 0], *(ROWS[:, 1:3] - ROWS[:, :1] * slopes).T]).sum(0)
    found = family.log_densities(components, Block(ROWS[:, :3] + means[1]))[:, 1]
    assert_allclose(found, wanted, rtol=1e-7)


def test_the_floors_terms_are_those_of_the_dense_matrices(fit):
    structure, full = FactorAnalyser(n_factors=2), STRUCTURES["VVV"]
    ours = structure.factorize(structure.stack(fit.loadings_, fit.noise_variances_), 2)
    dense = full.factorize(fit.covariances_, 2)
    assert_allclose(ours.log_dets, dense.log_dets)
    for floor in np.random.default_rng(0).exponential(size=(9, 8)) * np.logspace(-1, 2, 9)[:, None]:
        for method, more in ("precision_diagonals", ()), ("count_narrower", (floor, 0.5)):
            assert_allclose(
                getattr(structure, method)(ours.whiteners, *more),
                getattr(full, method)(dense.whiteners, *more),
            )


@pytest.mark.parametrize("rows", [ROWS, GAPPED], ids=["whole", "gaps"])
@pytest.mark.parametrize("kind", [GaussianMixture, miscela.StudentMixture])
def test_with_as_many_parameters_it_is_the_full_fit(kind, rows):
    """One factor gives any 2 × 2 matrix."""
    ours, full = analyser(2, 1, kind).fit(rows[:, :2]), kind(2, random_state=0).fit(rows[:, :2])
    assert ours.n_parameters_ == full.n_parameters_
    assert ours.log_likelihood_ == pytest.approx(full.log_likelihood_, abs=0.02)


def test_a_noise_variance_can_reach_zero():
    """These correlations would need a loading above one, so the factor is the first column."""
    correlations = np.array([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]])
    rows = np.random.default_rng(0).multivariate_normal(np.zeros(3), correlations, 500)
    found, scatter = analyser(1, 1, accelerate=False).fit(rows), np.cov(rows.T, ddof=0)
    loadings = scatter[0] / np.sqrt(scatter[0, 0])
    best = np.outer(loadings, loadings) + np.diag(scatter.diagonal() - loadings**2)
    wanted = stats.multivariate_normal(rows.mean(0), best).logpdf(rows).sum()
    assert found.log_likelihood_ == pytest.approx(wanted, abs=1e-4)
    assert np.diff(found.lower_bounds_).min() > -1e-12
    assert found.n_iter_ < 200


def test_units_do_not_matter(fit):
    units = np.logspace(-6, 6, 8)
    scaled = analyser().fit(ROWS * units + 1e3 * units)
    assert scaled.log_likelihood_ == pytest.approx(fit.log_likelihood_, abs=1e-4)
    assert_array_equal(scaled.predict(ROWS * units + 1e3 * units), fit.predict(ROWS))


@pytest.mark.parametrize("extra", [np.ones(400), 2 * ROWS[:, 0]], ids=["constant", "copy"])
def test_a_redundant_column_gets_the_floor_and_a_warning(extra):
    rows = np.column_stack((ROWS, extra))
    with pytest.warns(miscela.FitWarning, match="next to no spread"):
        found = analyser().fit(rows)
    assert adjusted_rand_score(GROUPS, found.predict(rows)) == 1


def test_noise_below_the_spacing_of_a_few_rows_is_no_collapse():
    rng, groups = np.random.default_rng(0), np.arange(60) % 2
    spectra = (rng.normal(size=(60, 2))[:, None] @ rng.normal(size=(2, 2, 50))[groups])[:, 0]
    found = analyser([1, 2]).fit(spectra + rng.normal(0, 5e-3, (60, 50)))
    assert [row["status"] for row in found.selection_] == ["converged"] * 2
    assert adjusted_rand_score(groups, found.predict(spectra)) == 1


@pytest.mark.parametrize("q", [1, 4])
def test_the_number_of_factors_is_chosen(q):
    rows, groups = simulated(400, 12, q, 2)
    found = analyser([1, 2], "auto").fit(rows)
    assert (found.n_components_, found.n_factors_, found.covariance_type_) == (2, q, "factor")
    assert adjusted_rand_score(groups, found.predict(rows)) == 1
    assert {q + 1, max(q - 1, 1)} <= {row["n_factors"] for row in found.selection_}


def test_wide_groups_that_differ_mostly_in_their_factors_are_found():
    rows, groups = simulated(150, 300, 3, 4, apart=0.3)
    known = analyser(4, 3).fit(rows, labels=groups)
    assert analyser(4, 3).fit(rows).score(rows) > known.score(rows) - 1e-3


def test_a_range_leaves_out_more_factors_than_the_columns_allow():
    assert [row["n_factors"] for row in analyser(1, [1, 8]).fit(ROWS).selection_] == [1]


def test_auto_still_means_the_fourteen():
    found = GaussianMixture(1, covariance_type="auto").fit(ROWS[:, :2])
    assert [row["covariance_type"] for row in found.selection_] == list(STRUCTURES)
    assert not hasattr(found, "loadings_")


def test_wide_rows_need_no_square_matrix(tmp_path):
    d = 3_000
    rows, groups = simulated(40, d, 2, 2, apart=0.5)
    rows[0, :50] = np.nan
    analyser().fit(GAPPED).model_.typicality(GAPPED)  # so that imports are not counted
    tracemalloc.start()
    found = pickle.loads(pickle.dumps(analyser().fit(rows)))
    found.model_.save(tmp_path / "model.json")
    model = miscela.load(tmp_path / "model.json")
    model.impute(rows), model.typicality(rows), model.sample(5), model.condition({0: 1.0})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * d**2 / 2
    assert adjusted_rand_score(groups, model.predict(rows)) == 1


def test_a_file_is_of_format_2_and_gives_the_same_numbers(fit, tmp_path):
    fit.model_.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    assert document["format_version"] == 2
    assert_array_equal(miscela.load(path).log_density(GAPPED), fit.score_samples(GAPPED))
    document["parts"][0]["noise_variances"][0][0] = 0
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="noise_variances must be positive"):
        miscela.load(path)


def test_batches_come_near_the_whole_fit_and_survive_a_pickle():
    rows = simulated(10_000, 8, 2, 2)[0]
    online = analyser()
    for batch in np.split(rows, range(4_000, 10_000, 500)):  # A pickle keeps no early rows.
        online = pickle.loads(stored := pickle.dumps(online.partial_fit(batch)))
    assert b"miscela." not in stored
    assert online.score(rows) == pytest.approx(analyser().fit(rows).score(rows), abs=2e-3)


def test_a_stream_gives_the_same_fit(fit, tmp_path):
    pd.DataFrame(ROWS).add_prefix("x").to_parquet(path := tmp_path / "rows.parquet")
    assert_allclose(analyser().fit(miscela.stream(path)).loadings_, fit.loadings_, atol=1e-8)


def test_a_warm_start_goes_on_with_the_chosen_factors():
    found = analyser(2, [1, 2, 3], warm_start=True).fit(ROWS)
    before = found.log_likelihood_
    assert found.fit(ROWS).log_likelihood_ == pytest.approx(before, abs=1e-4)
    assert found.n_factors_ == 2


def test_predictions_follow_reordered_attributes(fit):
    edited = pickle.loads(pickle.dumps(fit))
    for name in "weights_", "means_", "loadings_", "noise_variances_":
        setattr(edited, name, getattr(edited, name)[::-1])
    assert_allclose(edited.predict_proba(ROWS), fit.predict_proba(ROWS)[:, ::-1], atol=1e-12)
    assert_allclose(edited.covariances_, fit.covariances_[::-1])


def test_a_refit_leaves_no_attribute_of_the_other_form():
    found = analyser().fit(ROWS).set_params(covariance_type="diag").fit(ROWS)
    assert not hasattr(found, "n_factors_")
    assert found.set_params(covariance_type="factor").fit(ROWS).covariances_.shape == (2, 8, 8)


def test_beside_categories():
    table = pd.DataFrame(ROWS).add_prefix("x").assign(kind=np.array(["a", "b"])[GROUPS])
    found = analyser(kind=miscela.Mixture).fit(table)
    assert found.loadings_.shape == (2, 8, 2)
    assert found.covariances_.shape == (2, 9, 9)
    assert found.n_parameters_ == 1 + 2 * (8 + 8 + 16 - 1) + 2


def test_an_analysis_names_the_factors(tmp_path):
    options = {"covariance": "factor", "n_factors": "1-2", "report": tmp_path / "report.html"}
    found = miscela.fit(ROWS, k="1-2", **options)
    assert "2 factors in each group" in " ".join(str(found).split())
    assert "factor-2" in options["report"].read_text()
    assert np.shape(found.to_dict()["loadings"]) == (2, 8, found.to_dict()["n_factors"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analyser(q=8).fit(ROWS), "n_factors must be less than the 8"),
        (lambda: analyser(q=0).fit(ROWS), "n_factors must be a whole number from 1"),
        (lambda: miscela.fit(ROWS, n_factors=2), "--n-factors needs --covariance factor"),
        (lambda: miscela.fit(ROWS, covariance="factor", n_factors="x"), "--n-factors must be"),
        (
            lambda: miscela.DiscriminantAnalysis(covariance_type="factor").fit(ROWS, GROUPS),
            "'factor' is for GaussianMixture",
        ),
        (lambda: miscela.BayesianGaussianMixture(covariance_type="factor").fit(ROWS), "'factor'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
