"""Two steps, baselines, joint tests, pairs of groups and a survey's design."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

import miscela
from miscela import InputError
from miscela.analysis.methods import mixture

ITEMS = [f"q{at}" for at in range(6)]
CHANCES = np.array([[0.85] * 6, [0.85] * 3 + [0.15] * 3, [0.15] * 6])


def survey(seed=0, n_schools=40, size=25):
    rng, school = np.random.default_rng(seed), np.arange(n_schools).repeat(size)
    n, climate = len(school), rng.normal(size=n_schools)[school]
    x = rng.normal(size=n)
    group = (np.outer(x + climate, [0, 0.5, 1]) - [0, 0.5, 1] + rng.gumbel(size=(n, 3))).argmax(1)
    items = dict(zip(ITEMS, (rng.random((n, 6)) < CHANCES[group]).T.astype(int), strict=True))
    others = {
        "x": x,
        "grade": rng.normal(group + climate),
        "kind": rng.choice([*"abc"], n_schools)[school],
    }
    return pl.DataFrame(
        items | others | {"school": school // 2, "region": school % 2, "group": group}
    )


def fitted(table, **options):
    return miscela.fit(table, 3, columns=ITEMS, effort="quick", **options)


def shares(found, member):
    return np.array([each[member] for each in found.to_dict()["coefficients"]])


def test_two_steps_keep_the_classes_and_maximise_the_rest():
    table = survey().with_columns(x=pl.when(pl.col("school") > 1).then("x"))
    plain, found = fitted(table).model, fitted(table, covariates="x", steps=2)
    mixture, order = found.model.mixture, np.argsort(-plain.weights)
    assert mixture.weights == pytest.approx(plain.weights[order], abs=1e-3)
    assert mixture.probabilities["q0"]["1"] == pytest.approx(
        plain.probabilities["q0"]["1"][order], abs=1e-3
    )
    whole = table.drop_nulls()
    densities = mixture.log_joint(whole) - np.log(mixture.weights)
    design = np.column_stack([np.ones(len(whole)), whole["x"]])

    def cost(logits):
        return -logsumexp(
            densities + log_softmax(design @ np.append([0, 0], logits).reshape(3, 2).T, 1), 1
        ).sum()

    best = minimize(cost, np.zeros(4))
    assert shares(found, "estimate") == pytest.approx(best.x, abs=1e-3)
    # The classes' sizes are what the first step is least sure of.
    assert (
        shares(found, "standard_error")[::2] > 1.03 * np.sqrt(best.hess_inv.diagonal()[::2])
    ).all()


def test_a_baseline_changes_the_contrasts_and_not_the_joint_tests():
    usual, other = (fitted(survey(), covariates="x,kind", baseline=x) for x in (None, 2))
    before, after = (shares(x, "estimate").reshape(2, -1) for x in (usual, other))
    assert after == pytest.approx(np.array([-before[1], before[0] - before[1]]))
    assert shares(other, "standard_error")[:4] == pytest.approx(shares(usual, "standard_error")[4:])
    assert "rather than in group 2" in str(other)
    tests = usual.to_dict()["covariate_tests"]
    assert other.to_dict()["covariate_tests"]["kind"] == pytest.approx(tests["kind"])
    ratio = 2 * (
        usual.to_dict()["log_likelihood"]
        - fitted(survey(), covariates="x").to_dict()["log_likelihood"]
    )
    assert (tests["kind"]["df"], tests["kind"]["wald"]) == (4, pytest.approx(ratio, rel=0.05))


def test_pairs_of_groups_that_are_certain_are_compared_as_plain_means():
    table = survey().with_columns(far=pl.col("group") * 30 + pl.col("x").shuffle(0))
    found = miscela.fit(table, 3, columns="far", outcomes="grade,kind", covariance="E")
    record = found.to_dict()["outcomes"]
    assert [each["groups"] for each in record["grade"]["pairs"]] == [[0, 1], [0, 2], [1, 2]]
    for pair in record["grade"]["pairs"]:
        first, second = (table.filter(group=x)["grade"].to_numpy() for x in pair["groups"])
        error = np.hypot(stats.sem(first, ddof=0), stats.sem(second, ddof=0))
        assert pair["difference"] == pytest.approx(first.mean() - second.mean())
        assert pair["standard_error"] == pytest.approx(error)
        assert pair["p_value"] == pytest.approx(2 * stats.norm.sf(abs(pair["difference"]) / error))
    assert len(record["kind"]["pairs"][0]["difference"]) == 3
    assert "0 - 2" in str(found)


def test_one_regression_has_the_textbook_errors_of_a_stratified_cluster_sample():
    table = survey()
    found = miscela.fit(table, 1, columns="grade", given="x", strata="region", psu="school")
    design = np.column_stack([np.ones(len(table)), table["x"]])
    scores = design * (table["grade"].to_numpy() - design @ shares(found, "estimate"))[:, None]
    totals = scores.reshape(20, 2, 25, 2).sum(2)
    deviations = (totals - totals.mean(0)).reshape(-1, 2) @ np.linalg.inv(design.T @ design)
    errors = np.sqrt((deviations**2).sum(0) * 20 / 19)
    assert shares(found, "standard_error") == pytest.approx(errors, rel=1e-3)
    reach = shares(found, "high") - shares(found, "estimate")
    assert reach == pytest.approx(stats.t.ppf(0.975, 38) * errors, rel=1e-3)


def test_copies_within_a_sampling_unit_add_nothing_to_any_test():
    table = survey(size=8).with_columns(far=pl.col("group") * 30 + pl.col("x").shuffle(0))
    options = {
        "columns": "far",
        "outcomes": "grade",
        "covariance": "E",
        "intervals": True,
        "effort": "quick",
    }
    once, thrice = (
        miscela.fit(pl.concat([table] * n), 3, strata="region", psu="school", **options).to_dict()
        for n in (1, 3)
    )
    assert thrice["outcomes"]["grade"]["standard_errors"] == pytest.approx(
        once["outcomes"]["grade"]["standard_errors"]
    )
    errors = [[each["error"] for each in x["intervals"]["estimates"]] for x in (once, thrice)]
    assert errors[1] == pytest.approx(errors[0], rel=0.25)
    p_values = [
        next(c["p_value"] for c in x["comparisons"] if c["column"] == "kind")
        for x in (once, thrice)
    ]
    assert p_values[1] == pytest.approx(p_values[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 2}, "--steps needs --covariates"),
        ({"steps": 3, "covariates": "x"}, "1 or 2"),
        ({"baseline": 3, "covariates": "x"}, "no group 3"),
        ({"strata": "school", "psu": "school"}, "only one sampling unit"),
        ({"psu": "school", "lrt": True}, "--psu cannot be combined with --lrt"),
        ({"psu": "school", "subject": "region"}, "more than one value of the sampling unit"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        miscela.fit(survey(), 2, columns=ITEMS, **options)


def test_a_covariate_that_acts_on_an_outcome_does_not_bias_its_means():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    group = rng.logistic(size=len(x)) < 1.5 * x - 0.7
    table = {"x": x, "level": rng.normal(2.0 * group), "pay": 3 * x + rng.normal(size=len(x))}
    options = {"columns": "level", "covariance": "E", "covariates": "x", "outcomes": "pay"}
    means = miscela.fit(table, 2, effort="quick", **options).to_dict()["outcomes"]["pay"]["means"]
    assert means == pytest.approx([table["pay"][group == each].mean() for each in (0, 1)], abs=0.15)


def test_one_bootstrap_serves_two_steps_and_outcomes(monkeypatch):
    calls = []
    bootstrap = mixture.bootstrap
    monkeypatch.setattr(mixture, "bootstrap", lambda *x: calls.append(x) or bootstrap(*x))
    found = fitted(survey(), covariates="x", steps=2, outcomes="grade")
    assert len(calls) == 1
    assert np.isfinite(shares(found, "standard_error")).all()


def test_the_last_group_stands_in_for_a_baseline_that_is_not_there():
    options = {"columns": ITEMS, "covariates": "x", "effort": "quick"}
    found = miscela.fit(survey(), "3-5", baseline=4, **options)
    record = found.to_dict()
    assert (record["n_components"], record["baseline"]) == (3, 2)
    assert "so the baseline is group 2" in " ".join(record["warnings"])
    slopes = found.model.share_coefficients["x"]
    assert slopes == pytest.approx([*shares(found, "estimate")[1::2], 0])
