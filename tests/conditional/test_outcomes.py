"""The BCH correction, against its formulas written out row by row."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import miscela
from miscela.analysis.checks import outcomes

OPTIONS = {"k": 2, "columns": "level", "covariance": "E"}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    group = rng.random(600) < 0.4
    pay = np.where(rng.random(600) < 0.1, np.nan, rng.normal(1e8 + 0.3 * group))
    vote = np.where(rng.random(600) < 0.2 + 0.2 * group, "a", rng.choice(["b", "c"], 600))
    columns = {"level": rng.normal(2.5 * group), "pay": pay, "vote": vote}
    return pl.DataFrame(columns | {"n": rng.integers(1, 4, 600)}).fill_nan(None)


@pytest.fixture
def known_errors(monkeypatch):
    """Without the refits' part of the variance, so that the sandwich can be checked alone."""
    monkeypatch.setattr(outcomes, "_shifts", lambda _, means: 0 * means[None])


def corrected(memberships, values, weights, k=2, power=1):
    """(k, width) means, and their covariance."""
    assigned = np.eye(memberships.shape[1])[memberships.argmax(1)]
    errors = (memberships.T * weights) @ assigned / (weights @ memberships)[:, None]
    seen = ~np.isnan(values[:, 0])
    own, values, weights = (assigned @ np.linalg.inv(errors))[seen, :k], values[seen], weights[seen]
    own = own / (weights @ own)
    means = (own.T * weights) @ values
    scores = (own[:, :, None] * (values[:, None] - means)).reshape(len(own), -1)
    return means, (scores.T * weights**power) @ scores


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.usefixtures("known_errors")
def test_means_with_gaps_and_weights(table, noise):
    analysis = miscela.fit(table, outcomes="pay", weights="n", noise=noise, **OPTIONS)
    memberships = analysis.model.predict_proba(table)
    if noise and (memberships.argmax(1) < 2).all():
        memberships = memberships[:, :2]
    means, covariance = corrected(
        memberships, table[["pay"]].to_numpy() - 1e8, table["n"].to_numpy()
    )
    found = analysis.to_dict()["outcomes"]["pay"]
    assert_allclose(np.subtract(found["means"], 1e8), means[:, 0], atol=1e-6)
    assert_allclose(found["standard_errors"], covariance.diagonal() ** 0.5, rtol=1e-6)
    wald = np.diff(means[:, 0])[0] ** 2 / ([1, -1] @ covariance @ [1, -1])
    assert found["p_value"] == pytest.approx(stats.chi2.sf(wald, 1), rel=1e-5)
    assert found["n_missing"] == table["pay"].null_count()
    assert any(f"missing for {found['n_missing']} rows" in each for each in analysis.warnings)


@pytest.mark.usefixtures("known_errors")
def test_categories_give_proportions(table):
    analysis = miscela.fit(table, outcomes=["vote", "n"], family={"n": "categorical"}, **OPTIONS)
    indicators = table["vote"].to_numpy()[:, None] == ["a", "b", "c"]
    means, covariance = corrected(
        analysis.model.predict_proba(table), 1.0 * indicators, np.ones(600)
    )
    found = analysis.to_dict()["outcomes"]
    assert (found["vote"]["categories"], found["n"]["categories"]) == (list("abc"), list("123"))
    assert_allclose(found["vote"]["means"], means)
    assert_allclose(np.ravel(found["vote"]["standard_errors"]), covariance.diagonal() ** 0.5)
    contrasts = np.kron([1, -1], np.eye(3)[1:])
    gaps = contrasts @ means.ravel()
    wald = gaps @ np.linalg.solve(contrasts @ covariance @ contrasts.T, gaps)
    assert (found["vote"]["wald"], found["vote"]["df"]) == (pytest.approx(wald), 2)
    assert "proportions of vote" in str(analysis)


def test_too_many_means_to_test_have_the_same_errors(table, monkeypatch):
    options = OPTIONS | {"outcomes": "pay,vote", "effort": "quick"}
    tested = miscela.fit(table, **options).to_dict()["outcomes"]
    monkeypatch.setattr(outcomes, "_MOST_TESTED", 1)
    for name, found in miscela.fit(table, **options).to_dict()["outcomes"].items():
        assert_allclose(found["standard_errors"], tested[name]["standard_errors"])
        assert (found["p_value"], found["pairs"]) == (None, [])


def test_a_stream_gives_the_same(table, tmp_path):
    table.write_parquet(path := tmp_path / "table.parquet")
    held, streamed = (
        miscela.fit(path, outcomes="pay,vote", stream=stream, **OPTIONS).to_dict()["outcomes"]
        for stream in (False, True)
    )
    for name in ("pay", "vote"):
        assert_allclose(held[name]["standard_errors"], streamed[name]["standard_errors"], rtol=1e-6)


@pytest.mark.usefixtures("known_errors")
def test_a_subject_counts_once(visits):
    options = {"columns": "level", "given": "dose", "subject": "patient", "effort": "quick"}
    table = visits.drop_nulls("level")
    analysis = miscela.fit(table, 2, outcomes="age", **options)
    people = analysis.assign().unique("patient")
    memberships, ages = people["p_0", "p_1"].to_numpy(), people[["age"]].to_numpy()
    means, covariance = corrected(memberships, ages, np.ones(len(ages)))
    found = analysis.to_dict()["outcomes"]["age"]
    assert_allclose(found["means"], means[:, 0])
    assert_allclose(found["standard_errors"], covariance.diagonal() ** 0.5)
    with pytest.raises(miscela.InputError, match="more than one value of the outcome 'events'"):
        miscela.fit(table, 2, outcomes="events", **options)


def test_one_group_has_its_mean_and_no_test(table):
    found = miscela.fit(table, 1, columns="level", outcomes="n").to_dict()["outcomes"]["n"]
    assert (found["means"], found["p_value"]) == ([pytest.approx(table["n"].mean())], None)


def test_a_group_without_the_outcome_is_told(table):
    lopsided = table.with_columns(pay=pl.when(pl.col("level") < 0).then("pay"))
    analysis = miscela.fit(lopsided, outcomes="pay", **OPTIONS)
    assert analysis.to_dict()["outcomes"]["pay"]["means"] == [None, None]
    assert any("cannot be compared" in each for each in analysis.warnings)


@pytest.mark.usefixtures("known_errors")
def test_sampling_weights_count_squared_in_the_errors(table):
    weights = np.random.default_rng(0).lognormal(0, 0.7, 600)
    analysis = miscela.fit(table.with_columns(w=weights), outcomes="n,vote", weights="w", **OPTIONS)
    indicators = 1.0 * (table["vote"].to_numpy()[:, None] == ["a", "b", "c"])
    for name, values in {"n": 1.0 * table[["n"]].to_numpy(), "vote": indicators}.items():
        covariance = corrected(analysis.model.predict_proba(table), values, weights, power=2)[1]
        found = analysis.to_dict()["outcomes"][name]["standard_errors"]
        assert_allclose(np.ravel(found), covariance.diagonal() ** 0.5)


def test_rows_that_were_left_out_of_the_fit_are_not_compared(table):
    options = OPTIONS | {"covariates": "pay", "outcomes": "n", "effort": "quick"}
    whole, complete = (
        miscela.fit(each, **options).to_dict()["outcomes"]["n"]
        for each in (table, table.drop_nulls("pay"))
    )
    assert_allclose(whole["standard_errors"], complete["standard_errors"], rtol=1e-5)


def test_errors_match_the_scatter_of_means_where_groups_overlap():
    """Taking the table of errors as known would give about two thirds of it."""
    means, errors = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        group = rng.random(400) < 0.4
        rows = {"level": rng.normal(2.0 * group), "pay": rng.normal(4.0 * group)}
        found = miscela.fit(rows, outcomes="pay", effort="quick", **OPTIONS).to_dict()["outcomes"]
        means.append(found["pay"]["means"])
        errors.append(found["pay"]["standard_errors"])
    assert np.mean(abs(np.subtract(means, [0, 4])) < 1.96 * np.array(errors)) > 0.9
    assert np.std(np.subtract(means, [0, 4]) / errors, 0) == pytest.approx(1, rel=0.35)
