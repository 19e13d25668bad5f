"""Skew, floors and heaps belong to the columns, and do not become groups."""

import pickle

import numpy as np
import polars as pl
import pytest
from forms_tables import CHANGES, analysed, bells, table
from scipy import integrate, optimize, stats
from sklearn.metrics import adjusted_rand_score

import miscela

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")


def count(data, k="1-4", **options):
    return len(miscela.fit(data, k, **options).model.weights)


def scale_scores(rng):
    answers = rng.normal(2.5, 0.75, (500, 3, 1)) + rng.normal(0, 0.15, (500, 3, 4))
    return answers.round().clip(1, 4).mean(2)


POPULATIONS = {
    "lognormal": lambda rng: rng.lognormal(10, 0.7, (500, 1)).round(),
    "exponential": lambda rng: 100 + rng.exponential(5, (500, 2)),
    "heavy tails": lambda rng: rng.standard_t(3, (500, 2)),
    "counts": lambda rng: rng.negative_binomial(2, 0.3, (500, 2)),
    "floor": lambda rng: (bells(3, k=1)[0] + 0.5).clip(0).round(2),
    "zeros": lambda rng: (rng.normal(100, 15, (500, 1)) * (rng.random((500, 1)) > 0.3)).round(2),
    "scale scores": scale_scores,
}


@pytest.mark.parametrize("name", POPULATIONS)
def test_one_population_is_one_group(name):
    rows = pl.DataFrame(POPULATIONS[name](np.random.default_rng(5)))
    assert count(rows) == 1
    assert count(rows, family="gaussian") > 1


@pytest.mark.parametrize("kind", CHANGES)
def test_groups_are_found_and_described_in_the_columns_own_units(kind):
    (rows, truth), found = table(kind), analysed(kind)
    model, memberships = found.model, found.model.predict_proba(rows)
    assert model.n_components == 2
    assert adjusted_rand_score(truth, found.assign()["group"]) > 0.85
    assert "It allows for" in str(found)
    means = memberships.T @ rows.to_numpy() / memberships.sum(0)[:, None]
    assert (abs(model.means - means) < 0.1 * model._spreads).all()
    assert found.to_dict()["log_likelihood"] == pytest.approx(model.log_density(rows).sum())


@pytest.mark.parametrize("kind", CHANGES)
def test_draws_have_the_models_moments(kind):
    model = analysed(kind).model
    rows, groups = model.sample(200_000, 0, with_groups=True)
    for group, (mean, covariance) in enumerate(zip(model.means, model.covariances, strict=True)):
        own, spreads = rows[groups == group], np.sqrt(covariance.diagonal())
        assert (abs(own.mean(0) - mean) < 0.02 * spreads).all()
        assert (abs(np.cov(own.T) - covariance) < 0.06 * np.outer(spreads, spreads)).all()


@pytest.mark.parametrize("kind", CHANGES)
def test_a_stored_model_is_the_same(kind):
    model, rows = analysed(kind).model, table(kind, seed=1)[0]
    for other in miscela.loads(model.dumps()), pickle.loads(pickle.dumps(model)):
        assert other.dumps() == model.dumps()
        assert (other.log_density(rows) == model.log_density(rows)).all()


@pytest.mark.parametrize("kind", CHANGES)
def test_one_column_has_the_distribution_of_its_draws(kind):
    model = analysed(kind).model.marginal("a")
    drawn, levels = model.sample(100_000, 0)[:, 0], np.array([0.05, 0.5, 0.8, 0.95])
    points = model.quantile(levels)
    assert (model.cdf(points) >= levels - 1e-9).all()
    assert model.cdf(points) == pytest.approx([np.mean(drawn <= x) for x in points], abs=0.01)
    for cutoff in model.cutoffs():
        assert len({*model.predict(cutoff + np.array([-1e-6, 1e-6]) * max(abs(cutoff), 1))}) == 2


def test_a_curved_scale_has_a_density_and_gaps_get_its_conditional_mean():
    model = analysed("skew").model
    given = model.condition({"b": 25.0, "c": 0.3})

    def moment(power):
        return integrate.quad(
            lambda x: x**power * np.exp(given.log_density([x])[0]), 0, 3000, points=[20, 100]
        )[0]

    assert moment(0) == pytest.approx(1, abs=1e-5)
    assert model.impute(np.array([[np.nan, 25.0, 0.3]]))[0, 0] == pytest.approx(moment(1), rel=1e-4)


@pytest.mark.parametrize("kind", ["skew", "zeros"])
def test_a_stream_gives_the_fit_in_memory(kind, tmp_path):
    table(kind)[0].write_parquet(path := tmp_path / "rows.parquet")
    streamed = miscela.fit(path, k="1-3", stream=True).to_dict()
    assert streamed["bic"] == pytest.approx(analysed(kind).to_dict()["bic"], abs=0.05)


@pytest.mark.parametrize("kind", ["skew", "limits", "zeros"])
def test_a_refit_keeps_the_forms_and_the_groups(kind):
    earlier, rows = analysed(kind).model, table(kind, seed=2)[0]
    refit = miscela.fit(rows, start=earlier)
    assert refit.model.forms.keys() == earlier.forms.keys()
    assert np.mean(refit.model.predict(rows) == earlier.predict(rows)) > 0.97
    assert refit.to_dict()["log_likelihood"] == pytest.approx(refit.model.log_density(rows).sum())


def test_covariates_and_intervals_take_forms():
    rows, truth = table("zeros")
    age = np.random.default_rng(0).normal(40 + 5 * truth, 5)
    found = miscela.fit(
        rows.with_columns(age=age), 2, covariates="age", intervals=True, effort="quick"
    )
    record = found.to_dict()
    assert record["forms"]["a"]["heap"] == 0
    assert abs(record["coefficients"][1]["estimate"]) == pytest.approx(0.2, abs=0.05)
    means = [x for x in record["intervals"]["estimates"] if x["quantity"] == "mean"]
    assert all(x["low"] < x["value"] < x["high"] for x in means)


def test_two_groups_that_are_asked_for_may_be_the_zeros_and_the_rest():
    rows = POPULATIONS["zeros"](np.random.default_rng(0))
    found = miscela.fit({"spend": rows[:, 0]}, k=2)
    assert adjusted_rand_score(rows[:, 0] == 0, found.assign()["group"]) == 1


def test_gaussian_groups_keep_their_values_as_they_are():
    rng = np.random.default_rng(0)
    unequal = np.append(rng.normal(10, 1, 800), rng.normal(13.5, 1, 200))
    narrow = rng.normal(rng.integers(1, 5, 600), 0.08).round(1)
    for values, k in (unequal, 2), (narrow, 4):
        model = miscela.fit({"level": values}, k="1-5").model
        assert (model.n_components, model.forms) == (k, {})


def test_a_named_family_or_covariance_does_just_what_it_says():
    rows = table("skew")[0]
    assert not miscela.fit(rows, 2, covariance="full").model.forms
    assert [*miscela.fit(rows, 2, family={"a": "gaussian"}).model.forms] == ["b"]


def test_lognormal_columns_are_correlated():
    logs = 3 + 0.6 * bells(0, k=1)[0]
    found = miscela.fit(pl.DataFrame(np.exp(logs)), "1-2", family="lognormal")
    exact = stats.multivariate_normal(logs.mean(0), np.cov(logs.T, ddof=0)).logpdf(logs).sum()
    assert found.to_dict()["log_likelihood"] == pytest.approx(exact - logs.sum())
    assert found.to_dict()["n_parameters"] == 9
    assert found.model.parameters["column_0"]["sdlog"] == pytest.approx([logs[:, 0].std()])
    with pytest.raises(miscela.InputError, match="above 0"):
        found.model.predict(np.array([[0.0, 1, 1]]))


def test_a_censored_column_stays_correlated_and_reaches_the_maximum():
    x, y = bells(0, k=1)[0].T[:2]
    cells = {"x": ["<-0.5" if value < -0.5 else repr(value) for value in x.tolist()], "y": y}

    def cost(values):
        given = stats.norm(values[0] + values[1] * y, np.exp(values[2]))
        return -np.where(x < -0.5, given.logcdf(-0.5), given.logpdf(x)).sum()

    best = stats.norm(y.mean(), y.std()).logpdf(y).sum() - optimize.minimize(cost, [0, 0, 0]).fun
    record = miscela.fit(cells, "1-2").to_dict()
    assert record["n_components"] == 1
    assert record["log_likelihood"] == pytest.approx(best, abs=1e-3)
