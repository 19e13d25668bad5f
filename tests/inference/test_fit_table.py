"""The fit table, against poLCA's values, its own definitions and direct maximisation."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax, xlogy
from scipy.stats import chi2_contingency

import miscela
from miscela.context import Context
from miscela.data.inputs import as_rows
from miscela.diagnostics import Status
from miscela.fitting.problem import Problem
from miscela.fitting.search.starts import from_memberships
from miscela.fitting.selection import select
from miscela.fitting.settings import Settings
from miscela.report.fit_table import verdicts

rng = np.random.default_rng(0)
GROUPS = rng.integers(2, size=500)
ANSWERS = rng.binomial([1, 1, 2, 1], np.where(GROUPS[:, None], 0.8, 0.25)).astype(float)
WITH_GAPS = np.where(rng.random(ANSWERS.shape) < 0.15, np.nan, ANSWERS)
SCORES = rng.normal(2.5 * GROUPS[:, None], size=(500, 2))


def classes(answers, k, **options):
    table = pl.DataFrame(answers, ["a", "b", "c", "d"]).fill_nan(None)
    return miscela.fit(table.cast(pl.Int64), k, family="categorical", **options)


@pytest.mark.parametrize("seed", range(3))
def test_carcinoma_agrees_with_polca(shared, seed):
    case = json.loads((shared / "reference" / "models.json").read_text())["fit_table_carcinoma"]
    record = miscela.fit(shared / "reference" / case["file"], case["k"], seed=seed).to_dict()
    names = {"k": "n_components", "loglik": "log_likelihood", "n_params": "n_parameters"}
    same = "aic bic sabic entropy smallest_share smallest_share_modal g_squared chi_squared df"
    for ours, theirs in zip(record["fit_table"], case["table"], strict=True):
        for name in [*names, *same.split(), "max_bvr"]:
            assert ours[names.get(name, name)] == pytest.approx(theirs[name], abs=0.01), name
    residuals = {tuple(each["pair"]): each for each in record["bivariate_residuals"]}
    for each in case["table"][2]["bivariate_residuals"]:
        assert residuals[tuple(each["pair"])]["bvr"] == pytest.approx(each["bvr"], abs=0.01)


def test_the_chosen_row_follows_from_the_assigned_rows():
    analysis = miscela.fit(SCORES, "1-3")
    record, memberships = analysis.to_dict(), analysis.assign().select("p_0", "p_1").to_numpy()
    assert [row["n_components"] for row in record["fit_table"]] == [1, 2, 3]
    assert {row["covariance_type"] for row in record["fit_table"]} == {record["covariance_type"]}
    row, assigned = record["fit_table"][1], memberships.argmax(1)
    assert (row["bic"], row["aic"]) == (record["bic"], record["aic"])
    assert row["sabic"] - row["bic"] == pytest.approx(row["n_parameters"] * np.log(502 / 24 / 500))
    spread = xlogy(memberships, memberships).sum()
    assert row["entropy"] == pytest.approx(1 + spread / (500 * np.log(2)))
    assert row["smallest_share_modal"] == pytest.approx(np.bincount(assigned).min() / 500)
    means = [memberships[assigned == group].mean(0) for group in range(2)]
    assert_allclose(record["classification_probabilities"], means)
    assert record["fit_table"][0]["entropy"] is None


def test_each_row_is_as_good_as_that_number_alone(examples):
    rows = miscela.fit(examples / "penguins.csv", "2-6").to_dict()["fit_table"]
    for row in rows:
        options = {"k": row["n_components"], "covariance": row["covariance_type"]}
        alone = miscela.fit(examples / "penguins.csv", **options).to_dict()
        assert row["status"] == "converged"
        assert row["log_likelihood"] > alone["log_likelihood"] - 0.01


@pytest.mark.parametrize(("counts", "rows"), [([1, 2], [1, 2]), ("auto", [1, 2, 3, 4])])
def test_the_table_follows_a_choice_that_a_better_optimum_changes(counts, rows, monkeypatch):
    def miss_every_group(table):
        for key in table.asked:
            even = np.full((len(SCORES), key.n_components), 1 / key.n_components)
            table.try_starts({key: [from_memberships(table.problem.sample, even)]})
        table.started.update(table.asked)
        assert table.ranked()[0].key.n_components == 1

    monkeypatch.setattr(select, "ascend", miss_every_group)
    rng = np.random.default_rng(0)
    problem = Problem(as_rows(SCORES), Settings(counts, "EII"), rng)
    fit = select.select(problem, Context(rng), every_count=True)
    alone = miscela.GaussianMixture(2, covariance_type="EII").fit(SCORES)
    assert (fit.model.n_components, fit.searched_counts) == (2, rows)
    assert fit.chosen.log_likelihood == pytest.approx(alone.log_likelihood_, abs=0.01)


def test_one_class_leaves_the_usual_tests_of_independence():
    record = classes(ANSWERS, 1).to_dict()
    counts = np.histogramdd(ANSWERS, (2, 2, 3, 2))[0]
    (row,), pearson = record["fit_table"], chi2_contingency(counts)
    assert (row["chi_squared"], row["df"]) == pytest.approx((pearson.statistic, pearson.dof))
    assert row["g_squared"] == pytest.approx(
        2 * xlogy(counts, counts / pearson.expected_freq).sum()
    )
    (pair,) = (each for each in record["bivariate_residuals"] if each["pair"] == ["a", "c"])
    assert pair["bvr"] == pytest.approx(chi2_contingency(counts.sum((1, 3))).statistic / 2)


def test_with_gaps_g_squared_is_against_the_saturated_model():
    (row,) = classes(WITH_GAPS, 2).to_dict()["fit_table"]
    patterns = np.array(list(product(range(2), range(2), range(3), range(2))))
    could_be = (np.isnan(WITH_GAPS[:, None]) | (WITH_GAPS[:, None] == patterns)).all(2)
    best = minimize(lambda x: -np.log(could_be @ softmax(x)).sum(), np.zeros(len(patterns)))
    assert row["g_squared"] == pytest.approx(2 * (-best.fun - row["log_likelihood"]), abs=0.01)
    assert row["chi_squared"] is None


def test_weights_count_as_repeats():
    patterns, counts = np.unique(ANSWERS, axis=0, return_counts=True)
    table = pl.DataFrame(patterns, ["a", "b", "c", "d"]).cast(pl.Int64).with_columns(n=counts)
    weighted = miscela.fit(table, "1-2", family="categorical", weights="n")
    rows = (each.to_dict()["fit_table"] for each in (weighted, classes(ANSWERS, "1-2")))
    for first, second in zip(*rows, strict=True):
        assert first == pytest.approx(second, abs=1e-3)


def test_the_summary_names_items_that_are_related_within_the_classes():
    assert "still related" not in str(classes(ANSWERS, 2))
    twins = ANSWERS.copy()
    twins[:, 1] = np.where(np.arange(500) % 3, twins[:, 0], twins[:, 1])
    assert "large: a with b (" in " ".join(str(classes(twins, 1)).split())


def test_an_open_table_ends_two_past_the_choice_and_a_named_one_is_whole():
    for k, last in ((None, 4), ("1-5", 5)):
        record = classes(ANSWERS, k).to_dict()
        assert record["n_components"] == 2
        assert [row["n_components"] for row in record["fit_table"]] == [*range(1, last + 1)]


def test_the_verdict_says_when_it_passes_over_a_lower_score():
    findings = classes(ANSWERS, "1-3")._findings
    *sound, last = findings.fit_table.rows
    rows = [*sound, last._replace(aic=0.0, status=Status.SPURIOUS)]
    said = next(verdicts(replace(findings, fit_table=findings.fit_table._replace(rows=rows))))
    assert said == "Of the fits that are not spurious, AIC, BIC and SABIC are lowest with 2 groups."


def test_named_yes_or_no_items_need_no_family():
    items = pl.DataFrame(ANSWERS[:, [0, 1, 3]] + 1, ["a", "b", "d"])
    table = items.with_columns(age=SCORES[:, 0])
    named = miscela.fit(table, 1, columns=items.columns).to_dict()
    counts = [np.unique(column, return_counts=True)[1] for column in items]
    assert named["log_likelihood"] == pytest.approx(xlogy(counts, np.divide(counts, 500)).sum())
    assert miscela.fit(table, 1, columns="a", given="age").model.families == {"a": "categorical"}
    assert miscela.fit(table, 1, columns="a", family="gaussian").model.families == {"a": "gaussian"}
