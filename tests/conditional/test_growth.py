import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import miscela
from miscela import InputError, plots

OPTIONS = {"columns": "y", "given": "time", "subject": "id"}


def trajectories(seed=0, n=150, gap=2.0, spreads=(2.0, 0.4), visits=6):
    """At uneven times, with missed visits."""
    rng = np.random.default_rng(seed)
    who, group, sex = np.arange(n).repeat(visits), rng.random(n) < 0.35, rng.integers(2, size=n)
    time = np.tile(np.arange(visits), n) + rng.uniform(-0.3, 0.3, len(who))
    effects = rng.normal(0, spreads, (n, 2))[who]
    y = 10 + effects[:, 0] + (effects[:, 1] + gap * group[who]) * time + 1.5 * sex[who]
    table = {"id": who, "time": time, "sex": sex[who], "y": rng.normal(y)}
    return pl.DataFrame(table).filter(rng.random(len(who)) < 0.85)


@pytest.fixture(scope="module")
def found():
    return miscela.fit(trajectories(), "1-3", common="sex", **OPTIONS)


@pytest.mark.parametrize("at", range(6))
def test_the_reference_cases_reach_their_maxima_with_lcmms_errors(shared, at):
    cases = json.loads((shared / "reference/growth_mixtures.json").read_text())["cases"]
    case = [*(cases.values() if isinstance(cases, dict) else cases)][at]
    terms = {
        "given": case["by_group"][1:],
        "common": case["common"],
        "random_effects": case["random"],
    }
    record = miscela.fit(
        shared / "reference" / case["file"],
        case["k"],
        columns=case["response"],
        subject="id",
        covariance="EEI",
        **terms,
    ).to_dict()
    assert record["log_likelihood"] == pytest.approx(case["loglik"], abs=0.01)
    assert record["n_parameters"] == case["n_params"]
    assert np.array(record["random_covariance"]) == pytest.approx(
        np.array(case["params"]["random_covariance"]), rel=0.01
    )
    for each in record["coefficients"]:
        nearest = min(case["package_estimates"], key=lambda x: abs(x[1] - each["estimate"]))
        assert each["standard_error"] == pytest.approx(nearest[2], rel=0.01)


def test_the_groups_and_the_random_effects_are_chosen(found):
    record = found.to_dict()
    assert (record["n_components"], record["random_effects"]) == (2, ["intercept", "time"])
    assert np.sqrt(np.diag(record["random_covariance"])) == pytest.approx([2, 0.4], rel=0.25)
    assert np.ptp(found.model.coefficients["y"]["sex"]) == 0
    assert record["n_parameters"] == 1 + 2 * 2 + 1 + 3 + 1


@pytest.mark.parametrize(("spreads", "random"), [((2, 0), ["intercept"]), ((0, 0), [])])
def test_one_population_is_one_group_with_the_effects_that_it_has(spreads, random):
    table = trajectories(1, gap=0, spreads=spreads)
    record = miscela.fit(table, common="sex", effort="quick", **OPTIONS).to_dict()
    assert (record["n_components"], record["random_effects"]) == (1, random)


def test_the_likelihood_and_the_predictions_are_those_of_a_multivariate_normal():
    table = trajectories(2, n=60).with_columns(
        z=pl.when(pl.col("time") < 4).then(pl.col("y") * pl.col("time").cos()),
        time=pl.col("time") + 2000,
    )
    asked = {"columns": "y,z", "random_effects": "time,intercept", "covariance": "VVI"}
    found = miscela.fit(table, 2, **OPTIONS | asked)
    model, total = found.model, 0.0
    predicted = model.predict_response(table, by_group=True)
    for (_,), own in table.with_row_index().group_by("id"):
        joint = np.log(model.weights)
        for at, name in enumerate(model.columns):
            seen = own.drop_nulls(name)
            design = np.column_stack([seen["time"], np.ones(len(seen))])
            between = design @ model.random_covariance[at] @ design.T
            for group in range(2 * bool(len(seen))):
                mean = design @ [model.coefficients[name][x][group] for x in ("time", "intercept")]
                covariance = between + np.eye(len(seen)) * model.residual_sd[name][group] ** 2
                joint[group] += multivariate_normal(mean, covariance).logpdf(seen[name].to_numpy())
                best = mean + between @ np.linalg.solve(covariance, seen[name].to_numpy() - mean)
                assert predicted[seen["index"], group, at] == pytest.approx(best, abs=1e-4)
        total += logsumexp(joint)
    assert found.to_dict()["log_likelihood"] == pytest.approx(total, abs=1e-4)
    assert model.log_density(table).sum() == pytest.approx(total, abs=1e-4)


def test_a_model_is_stored_and_its_samples_give_it_back(found):
    model, table = found.model, trajectories(3, n=1500)
    for copy in miscela.loads(model.dumps()), pickle.loads(pickle.dumps(model)):
        assert (copy.predict_proba(table) == model.predict_proba(table)).all()
    drawn = model.sample(table, seed=0)
    again = miscela.fit(
        drawn, 2, common="sex", random_effects=model.random_effects, covariance="E", **OPTIONS
    ).model
    assert np.diag(again.random_covariance) == pytest.approx(
        np.diag(model.random_covariance), rel=0.15
    )
    assert model.sample(12, seed=0).height == 12


def test_a_common_coefficient_of_counts_is_that_of_direct_maximisation():
    from scipy.optimize import minimize
    from scipy.stats import poisson

    rng = np.random.default_rng(0)
    x, group = rng.normal(size=600), rng.random(600) < 0.4
    y = rng.poisson(np.exp(0.5 + 1.8 * group + 0.4 * x))
    record = miscela.fit({"x": x, "y": y}, 2, columns="y", family="poisson", common="x").to_dict()

    def cost(p):
        each = poisson.logpmf(y[:, None], np.exp(p[:2] + p[2] * x[:, None]))
        return -logsumexp(each + np.array([0, p[3]]) - np.logaddexp(0, p[3]), 1).sum()

    assert record["log_likelihood"] == pytest.approx(
        -minimize(cost, [0.5, 2, 0.4, 0]).fun, abs=1e-3
    )
    assert record["n_parameters"] == 4


def test_a_variance_on_its_boundary_is_named():
    table = trajectories(4, gap=0, spreads=(0, 0))
    table = table.with_columns(pl.col("y") - 0.9 * pl.col("y").mean().over("id"))
    record = miscela.fit(table, 1, random_effects=["intercept"], **OPTIONS).to_dict()
    plain = miscela.fit(table, 1, random_effects=[], **OPTIONS).to_dict()
    assert record["converged"]
    assert record["log_likelihood"] == pytest.approx(plain["log_likelihood"], abs=1e-4)
    assert any("boundary" in each for each in record["warnings"])


def test_subjects_of_one_row_get_no_random_effects_unless_others_have_more():
    table = trajectories(visits=1)
    assert miscela.fit(table, 1, **OPTIONS).to_dict()["random_effects"] == []
    with pytest.raises(InputError, match="No subject has more than 1 row"):
        miscela.fit(table, 1, random_effects="intercept", **OPTIONS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"random_effects": "sex"}, "name it in --given or --common"),
        ({"random_effects": "sex", "common": "sex"}, "does not change within any subject"),
        ({"random_effects": "time", "subject": None}, "needs --subject"),
        (
            {"random_effects": "intercept", "columns": "sex", "family": "categorical"},
            "all Gaussian",
        ),
    ],
)
def test_effects_that_cannot_be_fitted_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        miscela.fit(trajectories(), 2, **OPTIONS | options)


def test_trajectories_have_bands_as_wide_as_their_intervals(found):
    bands = [x for x in plots.regressions(found).collections if x.get_zorder() == 2.5]
    vertices = bands[0].get_paths()[0].vertices
    at_zero = vertices[abs(vertices[:, 0]) == abs(vertices[:, 0]).min(), 1]
    intercept = found.to_dict()["coefficients"][0]
    assert len(bands) == 2
    assert 0.5 < np.ptp(at_zero) / (intercept["high"] - intercept["low"]) < 1  # at the mean sex
