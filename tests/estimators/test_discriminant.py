import json
import pickle
import subprocess
import sys
import tracemalloc
import warnings

import array_api_strict as xp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats
from scipy.special import log_softmax, softmax
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import miscela
from miscela import DiscriminantAnalysis, FitWarning, GaussianMixture, InputError
from miscela.covariance import STRUCTURES
from miscela.kernels import classes
from miscela.kernels.mixing import Block

pytestmark = pytest.mark.filterwarnings("error::miscela.FitWarning")

X, Y = load_wine(return_X_y=True)
IRIS, SPECIES = load_iris(return_X_y=True)


def textbook_log_joint(rows, priors=None):
    """Quadratic discriminant analysis of the wines, over the cells that each row has."""
    joint = np.zeros((len(rows), 3)) + np.log(priors or np.bincount(Y) / len(Y))
    for label in range(3):
        mean, matrix = X[label == Y].mean(0), np.cov(X[label == Y].T, bias=True)
        for row, own in zip(rows, joint, strict=True):
            seen = ~np.isnan(row)
            law = stats.multivariate_normal(mean[seen], matrix[np.ix_(seen, seen)])
            own[label] += law.logpdf(row[seen])
    return joint


@pytest.mark.parametrize("priors", [None, [0.7, 0.2, 0.1]])
def test_quadratic_analysis_is_the_textbook_formula(priors):
    fitted, joint = DiscriminantAnalysis(priors=priors).fit(X, Y), textbook_log_joint(X, priors)
    assert_allclose(fitted.decision_function(X), joint, rtol=1e-8)
    assert_allclose(fitted.predict_proba(X), softmax(joint, axis=1), atol=1e-8)
    assert_allclose(fitted.predict_log_proba(X), log_softmax(joint, axis=1), rtol=1e-7, atol=1e-8)
    assert fitted.log_likelihood_ == pytest.approx(joint[np.arange(len(Y)), Y].sum(), abs=1e-6)
    assert fitted.n_parameters_ == 3 * (13 + 91) + 2 * (priors is None)
    assert fitted.covariances_.shape == (3, 13, 13)


@pytest.mark.parametrize(
    ("name", "peer"),
    [("tied", LinearDiscriminantAnalysis(solver="lsqr")), ("diag", GaussianNB(var_smoothing=0))],
)
@pytest.mark.parametrize("columns", [slice(None), slice(1)])
def test_linear_analysis_and_naive_bayes_are_scikit_learns(name, peer, columns):
    rows = X[:, columns]
    fitted = DiscriminantAnalysis(name).fit(rows, Y)
    assert_allclose(fitted.predict_proba(rows), peer.fit(rows, Y).predict_proba(rows), atol=1e-7)
    assert_allclose(fitted.covariances_, peer.covariance_ if name == "tied" else peer.var_)


def test_quadratic_analysis_is_scikit_learns():
    expected = QuadraticDiscriminantAnalysis().fit(IRIS, SPECIES).predict_proba(IRIS)
    found = DiscriminantAnalysis().fit(IRIS, SPECIES).predict_proba(IRIS)
    assert_allclose(found, expected, atol=1e-200)  # the kernel flushes smaller shares to zero


@pytest.mark.parametrize("name", STRUCTURES)
@pytest.mark.parametrize("gaps", [0.0, 0.1])
def test_every_structure_is_the_limit_of_em_with_all_labels_known(name, gaps):
    rows = np.where(np.random.default_rng(0).random(IRIS.shape) < gaps, np.nan, IRIS)
    fitted = DiscriminantAnalysis(name).fit(rows, SPECIES)
    iterated = GaussianMixture(3, covariance_type=name, tol=1e-12).fit(rows, labels=SPECIES)
    assert fitted.log_likelihood_ == pytest.approx(iterated.log_likelihood_, abs=1e-6)
    assert fitted.n_parameters_ == iterated.n_parameters_
    assert_allclose(fitted.covariances_, iterated.covariances_, atol=1e-4)


def test_bic_chooses_the_structure_that_made_the_data():
    rng = np.random.default_rng(0)
    labels = np.arange(900) % 3
    rows = rng.normal(size=(900, 3)) * [1, 3, 9] * (1 + labels[:, None]) + 5 * labels[:, None]
    fitted = DiscriminantAnalysis("auto").fit(rows, labels)
    assert fitted.covariance_type_ == "VEI"
    assert [row["status"] for row in fitted.selection_] == ["converged"] * 14


def test_a_row_with_gaps_is_classified_by_the_cells_that_it_has():
    rows = np.where(np.random.default_rng(0).random((30, 13)) < 0.5, np.nan, X[::6])
    expected = softmax(textbook_log_joint(rows), axis=1)
    assert_allclose(DiscriminantAnalysis().fit(X, Y).predict_proba(rows), expected, atol=1e-8)


@pytest.mark.parametrize(
    "settings", [{}, {"covariance_type": "VEV"}, {"n_components": 2}, {"shrinkage": "auto"}]
)
def test_weights_are_repeated_rows(settings):
    weights = np.random.default_rng(0).integers(4, size=150) * (SPECIES > 0)
    model = DiscriminantAnalysis(random_state=0, **settings)
    weighted = sklearn.clone(model).fit(IRIS[:, :2], SPECIES, weights)
    repeated = model.fit(IRIS[:, :2].repeat(weights, 0), SPECIES.repeat(weights))
    assert_array_equal(weighted.classes_, [1, 2])
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=0.02)
    assert_allclose(weighted.means_, repeated.means_, atol=1e-6)


def test_a_mixture_for_each_class_separates_what_one_gaussian_cannot():
    rng = np.random.default_rng(0)
    cells = rng.integers(5, size=600)
    rows, labels = rng.normal(8 * cells, 1)[:, None], np.array(["even", "odd"])[cells % 2]
    fitted = DiscriminantAnalysis(n_components=range(1, 5), random_state=0).fit(rows, labels)
    assert fitted.n_components_.tolist() == [3, 2]
    assert (
        fitted.score(rows, labels)
        == 1
        > 0.8
        > DiscriminantAnalysis().fit(rows, labels).score(rows, labels)
    )
    own = fitted.model_.log_joint(rows)[np.arange(600), cells % 2]
    assert fitted.log_likelihood_ == pytest.approx(own.sum())
    assert_allclose(np.exp(fitted.predict_log_proba(rows)), fitted.predict_proba(rows), atol=1e-12)
    assert_allclose(fitted.covariances_.ravel(), [rows[labels == x].var() for x in ("even", "odd")])
    assert [row["class"] for row in fitted.selection_] == ["even"] * 4 + ["odd"] * 4


def test_thousands_of_classes():
    rng = np.random.default_rng(0)
    labels, centres = np.arange(6000) % 3000, rng.normal(0, 100, (3000, 6))
    rows = centres[labels] + rng.normal(size=(6000, 6))
    fitted = DiscriminantAnalysis("tied").fit(rows, labels)
    assert_allclose(fitted.means_, (rows[:3000] + rows[3000:]) / 2)
    assert_array_equal(fitted.predict(centres), np.arange(3000))


def test_naive_bayes_on_wide_data_builds_no_square_matrix():
    rows, labels = np.random.default_rng(0).normal(size=(60, 4000)), np.arange(60) % 3
    DiscriminantAnalysis("diag").fit(rows[:, :5], labels).predict(rows[:, :5])  # compiles
    tracemalloc.start()
    score = DiscriminantAnalysis("diag").fit(rows, labels).score(rows, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score == 1
    assert peak < 20 * rows.nbytes


def test_tight_classes_far_apart_keep_their_digits():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    rows = rng.normal(size=(400, 2)) * 1e-3 + 1e7 * labels[:, None]
    expected = [np.cov(rows[labels == label].T, bias=True) for label in (0, 1)]
    assert_allclose(DiscriminantAnalysis().fit(rows, labels).covariances_, expected, atol=1e-12)


def test_a_singular_class_is_named_and_reg_covar_settles_it():
    rows, labels = IRIS[:102], np.array(["a", "b", "rare"])[SPECIES[:102]]
    with pytest.warns(FitWarning, match="matrix of class 'rare' is singular"):
        assert DiscriminantAnalysis().fit(rows, labels).score(rows, labels) == 1
    with pytest.raises(InputError, match="matrix of class 'rare' is singular"):
        DiscriminantAnalysis(reg_covar=0).fit(rows, labels)
    ridged = DiscriminantAnalysis(reg_covar=0.5).fit(rows, labels)
    assert_allclose(ridged.covariances_[2], np.cov(rows[100:].T, bias=True) + 0.5 * np.eye(4))
    assert DiscriminantAnalysis(["VVV", "EEE"]).fit(rows, labels).covariance_type_ == "EEE"


def test_a_constant_column_does_not_decide_the_structure():
    with pytest.warns(FitWarning, match=r"singular \(in column 4\)"):
        fitted = DiscriminantAnalysis(["EII", "EEE"]).fit(np.c_[IRIS, np.ones(150)], SPECIES)
    assert fitted.covariance_type_ == "EEE"


def test_a_prior_of_zero_rules_a_class_out():
    fitted = DiscriminantAnalysis(priors=[1, 1, 0]).fit(IRIS, SPECIES)
    assert_array_equal(fitted.priors_, [0.5, 0.5, 0])
    assert fitted.predict(IRIS).max() == 1
    assert_allclose(fitted.means_[2], IRIS[100:].mean(0))


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"priors": [0.5, 0.5]}, SPECIES, "priors must be 3 numbers"),
        ({"priors": [2, -1, 0]}, SPECIES, "none negative"),
        ({"n_components": 60}, SPECIES, "In class 0: .*60 components"),
        ({"covariance_type": "linear"}, SPECIES, "Unknown covariance_type"),
        ({}, ["a", None] * 75, "y is missing, NaN or infinity in row 1"),
        ({}, np.where(np.arange(150) == 7, np.nan, SPECIES), "NaN or infinity in row 7"),
        ({"shrinkage": 1.5}, SPECIES, "shrinkage must be None, 'auto' or a number"),
        ({"shrinkage": "oas"}, SPECIES, "shrinkage must be"),
        ({"shrinkage": True}, SPECIES, "shrinkage must be"),
        ({"shrinkage": 0.1, "n_components": 2}, SPECIES, "shrinkage cannot.*a mixture"),
        ({}, SPECIES[:100], "the data has 150 rows"),
        ({}, IRIS[:, 0], "continuous"),
    ],
)
def test_bad_input_is_refused(settings, y, message):
    with pytest.raises(ValueError, match=message):
        DiscriminantAnalysis(**settings).fit(IRIS, y)


def test_a_stream_and_a_table_give_the_same_classifier(examples):
    table = pd.read_csv(examples / "penguins.csv")
    columns = ["bill_length_mm", "bill_depth_mm", "body_mass_g"]
    stream = miscela.stream(examples / "penguins.csv", columns=columns)
    streamed = DiscriminantAnalysis().fit(stream, table["species"])
    in_memory = DiscriminantAnalysis().fit(table[columns], table["species"])
    assert_allclose(streamed.means_, in_memory.means_)
    assert_array_equal(streamed.predict(stream), in_memory.predict(table[columns]))
    assert_array_equal(in_memory.model_.predict(table), in_memory.predict(table[columns]))


@pytest.mark.parametrize("priors", [None, [1, 1, 1]])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_class_that_a_streams_own_weights_leave_empty_is_refused(has_gaps, priors, tmp_path):
    table = pd.DataFrame(IRIS, columns=list("abcd"))
    table.mask(has_gaps & (table > 7)).assign(w=SPECIES).to_parquet(path := tmp_path / "x.parquet")
    with pytest.raises(InputError, match="There are no rows of class 0"):
        DiscriminantAnalysis(priors=priors).fit(miscela.stream(path, weights="w"), SPECIES)


@pytest.mark.parametrize("library", ["dask.array", "array_api_strict"])
@pytest.mark.parametrize("n_components", [1, 2])
def test_other_kinds_of_array_give_the_same_classifier(library, n_components):
    rows = pytest.importorskip(library).asarray(IRIS[:, :2])
    labels = np.array(["a", "b", "c"])[SPECIES]
    model = DiscriminantAnalysis("tied", n_components=n_components, random_state=0)
    expected = sklearn.clone(model).fit(IRIS[:, :2], labels)
    model.fit(rows, labels)
    assert_array_equal(np.asarray(model.predict(rows)), expected.predict(IRIS[:, :2]))
    found = np.asarray(model.predict_log_proba(rows))
    assert_allclose(found, expected.predict_log_proba(IRIS[:, :2]), atol=1e-6)


def test_a_search_over_a_pipeline_routes_weights_and_pickles():
    frame = pd.DataFrame(IRIS, columns=list("abcd"))
    weights = np.where(SPECIES == 0, 2.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_output(transform="pandas")
        last = DiscriminantAnalysis().set_fit_request(sample_weight=True)
        steps = (
            scaler.set_fit_request(sample_weight=False),
            last.set_score_request(sample_weight=True),
        )
        grid = {"discriminantanalysis__covariance_type": ["spherical", "tied"]}
        search = GridSearchCV(make_pipeline(*steps), grid, cv=3)
        search = pickle.loads(pickle.dumps(search.fit(frame, SPECIES, sample_weight=weights)))
    best = search.best_estimator_[-1]
    assert (best.covariance_type_, best.feature_names_in_.tolist()) == ("tied", list("abcd"))
    assert_allclose(best.priors_, [0.5, 0.25, 0.25])
    assert np.mean(search.predict(frame) == SPECIES) == 0.98


@pytest.mark.parametrize("kind", [int, float, str, object])
def test_rare_labels_are_found_among_many_rows(kind):
    codes = np.r_[np.arange(5000) % 2 * 2 + 3, [1, 1, 4, 4, 9, 9]]
    codes = np.random.default_rng(0).permutation(codes)
    y = codes.astype(str).astype(object) if kind is object else codes.astype(kind)
    rows = (codes + np.random.default_rng(0).normal(0, 0.01, len(y)))[:, None]
    fitted = DiscriminantAnalysis("tied").fit(rows, y)
    assert_array_equal(fitted.classes_, np.unique(y), strict=True)
    assert_array_equal(fitted.predict(rows), y)


@pytest.mark.parametrize("shape", [(4, 3), (1, 3, 3), (4, 3, 3)])
@pytest.mark.parametrize("kernel", [classes.sums, classes.plain_sums])
def test_class_sums_follow_their_definition(kernel, shape):
    rng = np.random.default_rng(0)
    rows, centres = rng.normal(size=(50, 3)).astype(np.float32), rng.normal(size=(4, 3))
    weights, labels = rng.random(50), rng.choice([0, 1, 3], 50)
    found = kernel(centres, shape, Block(rows, weights, labels))
    shares, offsets = np.eye(4)[labels].T * weights, rows - centres[labels]
    second = np.einsum("kn,ni,nj->kij", shares, offsets, offsets)
    expected = {(4, 3): second.diagonal(0, 1, 2), (1, 3, 3): second.sum(0)[None]}.get(shape, second)
    for ours, theirs in zip(found, (shares.sum(1), shares @ offsets, expected), strict=True):
        assert_allclose(ours, theirs, 1e-12)


TABLES = {
    "wine": (X, Y),
    "two classes": (X[Y > 0], Y[Y > 0]),
    "wide, with constant columns": tuple(each[:60] for each in load_digits(return_X_y=True)),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("shrinkage", ["auto", 0.3, 1])
def test_shrinkage_is_scikit_learns(shrinkage, table):
    rows, y = TABLES[table]
    ours = DiscriminantAnalysis("tied", shrinkage=shrinkage).fit(rows, y)
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage).fit(rows, y)
    assert_allclose(ours.covariances_, theirs.covariance_, 1e-9, 1e-12)
    assert_allclose(ours.coef_, theirs.coef_, 1e-7, 1e-9)
    assert_allclose(ours.intercept_, theirs.intercept_, 1e-7)
    ours = DiscriminantAnalysis(shrinkage=shrinkage).fit(rows, y)
    theirs = QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=shrinkage).fit(rows, y)
    assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=1e-8)
    own = ours.model_.log_joint(rows)[np.arange(len(y)), ours.classes_.searchsorted(y)]
    assert ours.log_likelihood_ == pytest.approx(own.sum())


@pytest.mark.parametrize("shrinkage", ["auto", 0.3])
def test_diagonal_shrinkage_is_the_diagonal_of_the_full_one(shrinkage):
    full, diagonal = (
        DiscriminantAnalysis(name, shrinkage=shrinkage).fit(X, Y).covariances_
        for name in ("full", "diag")
    )
    assert_allclose(diagonal, full.diagonal(0, 1, 2))


def test_shrinkage_takes_streams_and_any_scale_of_weights_but_no_gaps(tmp_path):
    pd.DataFrame(X).add_prefix("x").to_parquet(tmp_path / "wine.parquet")
    model = DiscriminantAnalysis(shrinkage="auto")
    covariances, projected = model.fit(X, Y).covariances_, model.transform(X)
    assert_allclose(model.fit(X, Y, np.full(len(Y), 1e-3)).covariances_, covariances)
    for rows in miscela.stream(tmp_path / "wine.parquet"), da.from_array(X, 50), xp.asarray(X):
        assert_allclose(np.asarray(model.fit_transform(rows, Y)), projected, atol=1e-9)
        assert_allclose(model.covariances_, covariances)
    with pytest.raises(InputError, match="shrinkage cannot be combined with missing values"):
        model.fit(np.where(X > 1500, np.nan, X), Y)


def assert_same_but_for_signs(found, expected):
    assert_allclose(found * np.sign(np.sum(found * expected, axis=0)), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("rows", "y", "priors"),
    [(X, Y, None), (X, Y, [0.7, 0.2, 0.1]), (X[:, :1], Y, None), (*TABLES["two classes"], None)],
)
def test_axes_and_coefficients_are_scikit_learns(rows, y, priors):
    ours = DiscriminantAnalysis("tied", priors=priors).fit(rows, y)
    theirs = LinearDiscriminantAnalysis(priors=priors).fit(rows, y)
    assert_same_but_for_signs(ours.transform(rows), theirs.transform(rows))
    assert_allclose(ours.coef_, theirs.coef_, 1e-8)
    assert_allclose(ours.intercept_, theirs.intercept_, 1e-8)
    assert (np.diff(ours.transform(ours.means_[[0, -1]]), axis=0) > 0).all()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"covariance_type": "diag"},
        {"shrinkage": "auto"},
        {"covariance_type": "tied", "n_components": 2},
    ],
)
def test_axes_solve_fishers_problem_for_the_mean_covariance(settings):
    fitted = DiscriminantAnalysis(random_state=0, **settings).fit(IRIS, SPECIES)
    between = np.cov(fitted.means_.T, bias=True)
    axes = linalg.eigh(between, fitted.model_.covariances.mean(0))[1][:, :-3:-1]
    assert_same_but_for_signs(fitted.transform(IRIS), (IRIS - fitted.means_.mean(0)) @ axes)
    with pytest.raises(AttributeError, match="covariance_type='tied'"):
        _ = fitted.coef_


@pytest.mark.parametrize("name", ["EII", "EEI", "EEE"])
def test_every_shared_covariance_has_a_linear_rule(name):
    fitted = DiscriminantAnalysis(name).fit(IRIS, SPECIES)
    found = softmax(IRIS @ fitted.coef_.T + fitted.intercept_, axis=1)
    assert_allclose(found, fitted.predict_proba(IRIS), atol=1e-10)


def test_axes_have_names_take_gaps_and_are_stored(tmp_path):
    frame = pd.DataFrame(IRIS, np.arange(150) + 7, list("abcd"))
    model = DiscriminantAnalysis("tied", shrinkage="auto").set_output(transform="pandas")
    projected = model.fit_transform(frame, SPECIES)
    assert projected.columns.tolist() == ["discriminantanalysis0", "discriminantanalysis1"]
    assert projected.index.equals(frame.index)
    holed = frame.mask(frame > 7)
    filled = pd.DataFrame(model.model_.mixture.impute(holed), columns=frame.columns)
    assert_allclose(model.transform(holed), model.transform(filled))
    revived = pickle.loads(pickle.dumps(model))
    assert revived.transform(frame).equals(projected)
    assert_array_equal(revived.coef_, model.coef_)
    model.model_.save(tmp_path / "model.json")
    loaded = miscela.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    assert_allclose(loaded.transform(frame[list("dcba")]), projected, atol=1e-12)
    assert_array_equal(model.set_params(shrinkage=None).coef_, revived.coef_)


def test_fitting_needs_no_scikit_learn():
    code = "import sys, miscela.fitting.discriminant.fit; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@parametrize_with_checks(
    [DiscriminantAnalysis(), DiscriminantAnalysis("tied", shrinkage="auto")],
    expected_failed_checks=lambda _: {"check_estimators_nan_inf": "predictions always take gaps"},
)
def test_scikit_learns_conventions(estimator, check):
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        check(estimator)


@pytest.fixture(params=["iris", "diabetes", "banknote"])
def reference(request, shared):
    """Training rows and classes, test rows, and what mclust found."""
    folder = shared / "reference"
    entry = json.loads((folder / "discriminant.json").read_text())["classification"][request.param]
    table = pd.read_csv(folder / entry["file"])
    train, test = table.iloc[entry["train_rows"]], table.iloc[entry["test_rows"]]
    columns = entry["columns"]
    return train[columns], train[entry["label_column"]], test[columns], entry["supervised"]


@pytest.mark.parametrize("name", ["EEE", "VVV"])
def test_mclusts_gaussian_classifiers_are_matched(reference, name):
    rows, labels, new_rows, fits = reference
    fitted, expected = DiscriminantAnalysis(name).fit(rows, labels), fits[f"EDDA_{name}"]
    assert fitted.log_likelihood_ == pytest.approx(expected["loglik_labelled"], abs=1e-6)
    assert fitted.model_.log_density(rows).sum() == pytest.approx(expected["loglik"], abs=1e-6)
    assert fitted.n_parameters_ == expected["n_params"]
    assert_allclose(fitted.predict_proba(new_rows), expected["test_posteriors"], atol=1e-7)


def test_mclusts_mixtures_for_each_class_are_matched_or_beaten(reference):
    rows, labels, _, fits = reference
    model = DiscriminantAnalysis("auto", n_components=[1, 2], random_state=0).fit(rows, labels)
    for label, found in zip(model.classes_, fits["MclustDA"]["class_models"], strict=True):
        own = rows[labels == label]
        theirs = miscela.gaussian_mixture(found["weights"], found["means"], found["covariances"])
        cell = (label, found["k"], found["model"].replace("X", "V"))
        keys = "class", "n_components", "covariance_type"
        (ours,) = (row for row in model.selection_ if tuple(map(row.get, keys)) == cell)
        assert ours["log_likelihood"] > theirs.log_density(own).sum() - 1e-3


def flags(has_gaps=False):
    """A measurement and four rare flags, whose variances are far below their rounding."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=1000)
    rows = np.c_[rng.normal(labels), rng.random((1000, 4)) < 0.04 + 0.12 * labels[:, None]]
    return np.where(has_gaps & (rng.random(rows.shape) < 0.1), np.nan, rows), labels


@pytest.mark.parametrize(
    "settings",
    [{"covariance_type": x} for x in ("spherical", "auto", *STRUCTURES)] + [{"n_components": 2}],
    ids=str,
)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_constant_column_changes_nothing(settings, has_gaps):
    rows, labels = flags(has_gaps)
    padded = np.c_[np.full(len(rows), 2024), rows]
    model = DiscriminantAnalysis(**settings, random_state=0)
    with pytest.warns(FitWarning):
        plain, fitted = (clone(model).fit(x, labels) for x in (rows, padded))
    assert_allclose(fitted.predict_proba(padded), plain.predict_proba(rows), atol=1e-9)
    assert fitted.covariance_type_ == plain.covariance_type_
    assert hasattr(fitted, "coef_") == hasattr(plain, "coef_")
    if settings == {"covariance_type": "spherical"}:
        assert_allclose(fitted.covariances_, plain.covariances_)
    if "n_components" not in settings:
        own = fitted.model_.log_joint(padded)[np.arange(len(rows)), labels]
        assert fitted.log_likelihood_ == pytest.approx(own.sum())


@pytest.mark.parametrize(
    ("name", "has_gaps"),
    [("tied", True), ("full", True), *((x, False) for x in STRUCTURES if not x.endswith("I"))],
)
def test_columns_that_follow_from_others_change_nothing(name, has_gaps):
    rows, labels = flags(has_gaps)
    padded = np.c_[rows, rows[:, 1], rows[:, 0], rows[:, 0] + 3 * rows[:, 2]]
    with pytest.warns(FitWarning, match="singular"):
        fitted = DiscriminantAnalysis(name).fit(padded, labels)
    plain = DiscriminantAnalysis(name).fit(rows, labels)
    most = 0.01 if has_gaps else 1e-6  # A copy's gaps are filled with the floor's noise.
    assert_allclose(fitted.predict_proba(padded), plain.predict_proba(rows), atol=most)


def test_a_column_that_is_constant_within_classes_leaves_the_other_slopes():
    rows, labels = flags()
    with pytest.warns(FitWarning, match=r"singular \(in column 5\)"):
        fitted = DiscriminantAnalysis("tied").fit(np.c_[rows, labels], labels)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(rows, labels).coef_
    assert_allclose(fitted.coef_[:, :5], expected, rtol=1e-6)
