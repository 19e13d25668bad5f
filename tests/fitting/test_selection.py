"""The choice of the number of components and of the structure."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

from miscela import FitWarning, GaussianMixture

IRIS = load_iris().data


def groups_of(centres, size, seed=0):
    rows = np.repeat(np.array(centres, float), size, 0)
    return rows + np.random.default_rng(seed).normal(size=rows.shape)


def select(rows, n_components="auto", **settings):
    settings = {"covariance_type": "auto", "random_state": 0} | settings
    return GaussianMixture(n_components, **settings).fit(rows)


def test_iris_gives_mclusts_choice_and_a_row_for_each_candidate():
    fit = select(IRIS, range(1, 4))
    assert (fit.covariance_type_, fit.n_components_, len(fit.selection_)) == ("VEV", 2, 42)
    assert fit.bic(IRIS) == pytest.approx(561.73, abs=0.01)
    best = min(fit.selection_, key=lambda row: row["bic"])
    for criterion in ("bic", "icl", "aic"):
        assert best[criterion] == pytest.approx(getattr(fit, criterion)(IRIS))


@pytest.mark.parametrize("criterion", ["bic", "icl", "aic", "heldout"])
def test_each_criterion_finds_clear_groups(criterion):
    rows = groups_of([[0, 0], [8, 0], [0, 8]], 100)
    fit = select(rows, [1, 2, 3, 9], covariance_type="full", criterion=criterion)
    assert fit.n_components_ == 3


def test_icl_merges_overlapping_groups_that_bic_tells_apart():
    rows = groups_of([[0], [2.2]], 1000)
    assert [select(rows, [1, 2], criterion=by).n_components_ for by in ("bic", "icl")] == [2, 1]


@pytest.mark.filterwarnings("error")
def test_galtons_rounded_heights_are_two_groups(examples):
    fit = select(pd.read_csv(examples / "heights.csv")[["height"]])
    assert fit.n_components_ == 2
    assert all(row["status"] != "converged" for row in fit.selection_ if row["bic"] < 5025)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n_rows", "step"), [(300, 0.5), (2000, 1), (2000, 2), (25_000, 1)])
def test_one_rounded_gaussian_is_one_group(n_rows, step):
    assert select(np.round(groups_of([[170]], n_rows) / step) * step).n_components_ == 1


def test_auto_goes_past_nine_while_the_largest_wins():
    rows = groups_of(np.indices((4, 3)).reshape(2, -1).T * 12, 40)
    fit = select(rows, covariance_type=["EII", "VVV"])
    assert (fit.covariance_type_, fit.n_components_) == ("EII", 12)


def test_a_lone_outlier_is_no_group_but_is_remarked():
    heights = np.append(np.random.default_rng(0).normal(170, 7, 200).round(), 57)[:, None]
    with pytest.warns(FitWarning, match="ruled out.*outliers"):
        assert select(heights).n_components_ == 1


@pytest.mark.parametrize("size", [100, 8000])
def test_a_far_outlier_does_not_hide_the_groups(size):
    rows = np.vstack([groups_of([[0, 0], [8, 0], [0, 8]], size), [[1e6, 3]]])
    with pytest.warns(FitWarning, match="Component 3"):
        fit = select(rows, range(1, 6), covariance_type=["EII", "VVV"])
    assert adjusted_rand_score(np.repeat([0, 1, 2], size), fit.predict(rows[:-1])) > 0.99


def test_structures_that_the_rows_cannot_span_are_left_out():
    fit = select(groups_of([[0] * 60, [2] * 60], 15), [1, 2, 3])
    assert (fit.covariance_type_, fit.n_components_) == ("EII", 2)
    statuses = {row["status"] for row in fit.selection_ if row["covariance_type"] == "VVE"}
    assert statuses == {"too few rows for its parameters"}


def test_large_data_is_chosen_on_a_sample_and_finished_on_all_rows():
    rows = groups_of([[0, 0], [4, 0], [0, 4]], 10_000)
    fit = select(rows, range(1, 6), covariance_type=["EII", "VVV"])
    assert (fit.covariance_type_, fit.n_components_) == ("EII", 3)
    assert fit.log_likelihood_ == pytest.approx(fit.score_samples(rows).sum())
    assert any(row["status"].startswith("screened out") for row in fit.selection_)


def test_a_seeded_selection_repeats_on_any_number_of_threads():
    rows = groups_of([[0, 0, 0], [3, 0, 0], [0, 3, 0]], 1000)
    one, two = (select(rows, [3, 4], covariance_type=["VEI", "VVV"], n_jobs=n) for n in (1, 2))
    assert one.selection_ == two.selection_
    assert_array_equal(one.means_, two.means_)


def test_a_degenerate_choice_is_fitted_to_all_the_rows_of_a_large_table():
    rows = groups_of([[0, 0], [6, 0]], 15_000)
    rows[5] = 1e9
    with pytest.warns(FitWarning, match="spike"):
        fit = select(rows, [2, 3], covariance_type="full")
    assert fit.log_likelihood_ == pytest.approx(fit.score_samples(rows).sum(), abs=1e-3)
    assert fit.weights_ == pytest.approx(fit.predict_proba(rows).mean(0), abs=1e-4)


def test_the_seed_does_not_decide_among_many_optima():
    rows = np.random.default_rng(0).lognormal(size=(150, 4))
    first, *others = (select(rows, random_state=seed) for seed in range(3))
    assert first.n_components_ > 2
    assert {(x.n_components_, x.covariance_type_, x.bic(rows)) for x in others} == {
        (first.n_components_, first.covariance_type_, first.bic(rows))
    }


@pytest.mark.filterwarnings("ignore:A fit with .* was ruled out")
def test_a_collapsed_run_does_not_hide_a_sound_one_of_the_same_candidate():
    rows = np.vstack([groups_of([[0, 0], [7, 0]], 100), np.full((12, 2), [1.0, 1.0])])
    fit = select(rows, [1, 2], covariance_type=["VVV", "VII"])
    assert fit.n_components_ == 2
    assert adjusted_rand_score(np.repeat([0, 1], 100), fit.predict(rows[:200])) > 0.95


@pytest.mark.parametrize("seed", range(2))
def test_the_noise_of_a_sample_earns_overlapping_groups_no_further_components(seed):
    centres = np.random.default_rng(seed).normal(0, 0.9, (7, 10))
    fit = select(groups_of(centres, 8000, seed))
    assert (fit.covariance_type_, fit.n_components_) == ("EII", 7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(2))
def test_a_group_that_is_a_handful_of_the_sample_is_chosen_among_all_the_rows(seed):
    rows = groups_of([[0, 0, 0], [9, 0, 0], [0, 9, 0]], 100_000, seed)
    rows[:60] += 25
    fit = select(rows, range(1, 6), covariance_type="full")
    assert_array_equal(np.sort(np.bincount(fit.predict(rows)))[:1], [60])
    assert fit.n_components_ == 4
