"""Against poLCA, flexmix and StepMix."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import miscela

FAMILIES = {
    "covariates_cheating": "categorical",
    "regression_npreg": "auto",
    "poisson_regression_biochemists": "poisson",
    "growth_chickweight": "auto",
    "distal_sim": "categorical",
}


def fitted(shared, name, seed):
    case = json.loads((shared / "reference" / "models.json").read_text())[name]
    options = {key: case.get(key) for key in ("k", "columns", "covariates", "given", "subject")}
    options |= {"family": FAMILIES[name], "outcomes": case.get("outcome"), "seed": seed}
    record = miscela.fit(
        shared / "reference" / case["file"], random_effects=[], **options
    ).to_dict()
    assert record["log_likelihood"] == pytest.approx(case["loglik"], abs=0.01)
    assert record["n_parameters"] == case["n_params"]
    return case, record


def column(record, name):
    return np.array([each[name] for each in record["coefficients"]])


@pytest.mark.parametrize("seed", range(3))
def test_covariates(shared, seed):
    case, record = fitted(shared, "covariates_cheating", seed)
    errors = np.ravel(case["se_hessian"])
    assert_allclose(column(record, "standard_error"), errors, rtol=1e-3)
    assert (
        abs(column(record, "estimate") - case["params"]["coefficients"][1]) < errors / 100
    ).all()
    assert_allclose(record["weights"], case["params"]["weights"], atol=1e-3)
    labels = [(each["group"], each["response"], each["term"]) for each in record["coefficients"]]
    assert labels == [(1, "share", "intercept"), (1, "share", "GPA")]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", list(FAMILIES)[1:4])
def test_regressions(shared, name, seed):
    case, record = fitted(shared, name, seed)
    misses = abs(column(record, "estimate") - np.ravel(case["params"]["coefficients"]))
    assert (misses < column(record, "standard_error") / 100).all()
    assert_allclose(record["weights"], case["params"]["weights"], atol=1e-3)
    assert_allclose(np.ravel([*record["residual_sd"].values()]), case["params"].get("sd", []), 1e-3)
    charge = case["n_params"] * np.log(case.get("n_subjects", case["n"]))
    assert record["bic"] == pytest.approx(charge - 2 * case["loglik"], abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_outcomes(shared, seed):
    case, record = fitted(shared, "distal_sim", seed)
    order, found = np.argsort(record["weights"])[::-1], record["outcomes"]["outcome"]
    misses = abs(np.take(found["means"], order) - case["bch_means"])
    assert (misses < np.divide(case["bch_se"], 100)).all()
    # The reference takes the table of errors as known.
    ratios = np.take(found["standard_errors"], order) / case["bch_se"]
    assert ((ratios > 1) & (ratios < 2)).all()
    assert (found["wald"] < case["wald"], found["df"]) == (True, case["wald_df"])
