"""Covariates with the families that are not Gaussian, and with censored cells."""

import numpy as np
import polars as pl
import pytest
from conditional.test_likelihood import check
from numpy.testing import assert_array_equal
from scipy import stats
from scipy.special import expit

import miscela

RNG = np.random.default_rng(0)
Z = RNG.normal(size=300)
GROUP = RNG.random(300) < expit(Z - 0.7)
POSITIVE = RNG.gamma(6, 1 + 5 * GROUP)
COUNTS = RNG.negative_binomial(8, 8 / (10 + 25 * GROUP)) * (RNG.random(300) < 0.9)
LEVEL = RNG.normal(4 * GROUP).round(3)
CENSORED = [f"{x}" if x >= -0.5 else "<-0.5" for x in LEVEL]
RATINGS = {name: RNG.binomial(3, 0.2 + 0.6 * GROUP) for name in "abc"}


def fit(columns, **options):
    table = pl.DataFrame(columns | {"z": Z})
    return table, miscela.fit(table, 2, columns=list(columns), effort="quick", **options)


def mixed(p, densities):
    share = expit(p[0] + p[1] * Z)
    return np.log((1 - share) * densities[:, 0] + share * densities[:, 1]).sum()


def test_gamma_groups_against_direct_maximisation():
    def log_likelihood(p):
        return mixed(p, stats.gamma.pdf(POSITIVE[:, None], np.exp(p[2:4]), scale=np.exp(p[4:])))

    _, analysis = fit({"y": POSITIVE}, family="gamma", covariates="z")
    check(analysis, log_likelihood, np.array([-0.7, 1, 1.8, 1.8, 0, 1.8]))


def test_censored_groups_against_direct_maximisation():
    def log_likelihood(p):
        normal, y = stats.norm(p[2:4], np.exp(p[4:])), LEVEL[:, None]
        return mixed(p, np.where(y < -0.5, normal.cdf(-0.5), normal.pdf(y)))

    _, analysis = fit({"y": CENSORED}, covariates="z")
    check(analysis, log_likelihood, np.array([-0.7, 1, 0, 4, 0, 0]))


@pytest.mark.parametrize(
    ("columns", "family"),
    [
        ({"y": POSITIVE}, "lognormal"),
        ({"y": COUNTS}, "negative_binomial"),
        ({"y": COUNTS}, "zero_inflated_poisson"),
        ({"y": COUNTS}, "zero_inflated_negative_binomial"),
        (RATINGS, "ordinal"),
        ({"y": CENSORED}, "gaussian"),
    ],
)
def test_a_family_takes_covariates_but_is_not_regressed(columns, family, tmp_path):
    table, analysis = fit(columns, family=family, covariates="z", report=tmp_path / "page.html")
    record = analysis.to_dict()
    slope = record["coefficients"][1]
    assert abs(abs(slope["estimate"]) - 1) < 3 * slope["standard_error"] < 1
    analysis.model.save(path := tmp_path / "model.json")
    model = miscela.load(path)
    assert model.log_density(table).sum() == pytest.approx(record["log_likelihood"])
    assert_array_equal(model.predict(table), analysis.assign()["group"])
    assert model.sample(5, 0).columns == table.columns
    with pytest.raises(miscela.InputError, match=f"--given cannot be .*({family}|censored)"):
        fit(columns, family=family, given="z")


@pytest.mark.parametrize("option", ["given", "covariates", "outcomes"])
def test_a_limit_does_not_pass_for_a_predictor_or_an_outcome(option):
    table = pl.DataFrame({"y": POSITIVE, "dose": CENSORED})
    with pytest.raises(miscela.InputError, match=r"'dose'.*<-0\.5.* is censored"):
        miscela.fit(table, 1, columns="y", **{option: "dose"})


def test_a_regression_takes_no_limit_for_a_new_response():
    model = fit({"y": LEVEL}, given="z")[1].model
    with pytest.raises(miscela.InputError, match="is censored"):
        model.predict(pl.DataFrame({"y": CENSORED, "z": Z}))


def test_a_better_family_is_named_whatever_the_counts_depend_on():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    rates = np.exp(0.5 + 0.3 * x)
    table = {"x": x, "even": rng.poisson(rates), "wide": rng.poisson(rates * rng.gamma(1, 2, 400))}

    def advice(column, **options):
        return " ".join(miscela.fit(table, 1, columns=column, **options).warnings)

    assert "--family negative_binomial" in advice("wide", covariates="x", family="poisson")
    assert "Try --family poisson" in advice("wide", given="x")
    assert "times the variance" in advice("wide", given="x", family="poisson")
    assert not advice("even", given="x", family="poisson")
