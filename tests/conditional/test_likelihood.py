"""Against likelihoods that are written out and maximised directly."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, log_softmax, logsumexp

import miscela
from miscela.context import Context
from miscela.fitting.conditional.data import ConditionalData
from miscela.fitting.conditional.problem import ConditionalProblem
from miscela.fitting.finish import finish
from miscela.fitting.selection.select import select
from miscela.fitting.settings import Settings


def maximised(log_likelihood, start):
    """The maximum, where it is, and standard errors from second differences."""
    best = optimize.minimize(lambda x: -log_likelihood(x), start, jac="3-point", tol=1e-7)
    steps = np.diag(0.02 * np.sqrt(best.hess_inv.diagonal()))

    def second(a, b):
        corners = (s * t * log_likelihood(best.x + s * a + t * b) for s in (1, -1) for t in (1, -1))
        return sum(corners) / (4 * a.sum() * b.sum())

    hessian = np.array([[second(a, b) for b in steps] for a in steps])
    return -best.fun, best.x, np.sqrt(np.linalg.inv(-hessian).diagonal())


def check(analysis, log_likelihood, start, n_held=0):
    """The coefficients come first in `start`, which is the truth."""
    record, (maximum, estimates, errors) = analysis.to_dict(), maximised(log_likelihood, start)
    assert record["log_likelihood"] == pytest.approx(maximum, abs=1e-3)
    assert record["n_parameters"] == len(start) + n_held
    found = np.array([(c["estimate"], c["standard_error"]) for c in record["coefficients"]], float)
    errors = errors[: len(found)]
    assert (abs(found[:, 0] - estimates[: len(found)]) < errors / 100).all()
    assert_allclose(found[:, 1], errors, rtol=0.005)


def test_every_feature_at_once(visits, everything):
    level, events, cured, dose = (visits[x].to_numpy()[:, None] for x in visits.columns[:4])
    people, who = visits.unique("patient").sort("patient"), visits["patient"].to_numpy()
    z = np.c_[np.ones(150), people["age"], people["site"] == "south", people["site"] == "west"]
    weights = people["n"].to_numpy()

    def log_likelihood(x):
        a, b = x[4:16].reshape(2, 3, 2).T
        cells = [
            stats.norm.logpdf(level, a[0] + b[0] * dose, np.exp(x[16:])),
            stats.poisson.logpmf(events, np.exp(a[1] + b[1] * dose)),
            np.log(expit((2 * cured - 1) * (a[2] + b[2] * dose))),
        ]
        joint = log_softmax(np.c_[np.zeros(150), z @ x[:4]], axis=1)
        np.add.at(joint, who, np.nansum(cells, 0))
        return weights @ logsumexp(joint, axis=1)

    truth = [-3.8, 0.06, 0, 0.7, 10, 1, 0.3, 0.2, -1, 0.8, 10, -1, 0.8, -0.1, -1, 0.1, 0.4, 0.9]
    check(everything, log_likelihood, np.array(truth))
    record = everything.to_dict()
    terms = [each["term"] for each in record["coefficients"][:4]]
    assert terms == ["intercept", "age", "site=south", "site=west"]
    assert record["bic"] == pytest.approx(18 * np.log(weights.sum()) - 2 * record["log_likelihood"])


def test_lines_that_share_a_variance(crossing):
    y, x = (crossing[name].to_numpy()[:, None] for name in "yx")

    def log_likelihood(p):
        densities = stats.norm.logpdf(y, p[0:4:2] + p[1:4:2] * x, np.exp(p[4]))
        return logsumexp(densities + log_softmax([0, p[5]]), axis=1).sum()

    analysis = miscela.fit(crossing, 2, columns="y", given="x", covariance="tied")
    check(analysis, log_likelihood, np.array([0, 2, 0, -2, -0.7, -0.6]))


@pytest.fixture(scope="module")
def three_classes():
    rng = np.random.default_rng(3)
    z = rng.normal(size=400)
    return z, (np.c_[0 * z, z - 0.6, -0.8 * z - 1.2] + rng.gumbel(size=(400, 3))).argmax(1)


def mixed(z, p, densities):
    shares = log_softmax(np.c_[0 * z, p[0] + p[1] * z, p[2] + p[3] * z], axis=1)
    return logsumexp(shares + densities, axis=1).sum()


def test_covariates_with_a_constrained_covariance_and_counts(three_classes):
    (z, group), rng = three_classes, np.random.default_rng(4)
    means, rates = np.array([[0, 0], [3, 0], [0, 3.0]]), np.array([2, 5, 1.0])
    rows = means[group] + rng.normal(size=(400, 2)) @ [[1, 0.5], [0, 1]]
    counts = rng.poisson(rates[group])

    def log_likelihood(p):
        root = np.array([[p[13], 0], [p[14], p[15]]])
        normal = stats.multivariate_normal(cov=root @ root.T)
        densities = normal.logpdf(rows[:, None] - p[4:10].reshape(3, 2))
        return mixed(z, p, densities + stats.poisson.logpmf(counts[:, None], np.exp(p[10:13])))

    table = pl.DataFrame({"a": rows[:, 0], "b": rows[:, 1], "c": counts, "z": z})
    analysis = miscela.fit(table, 3, covariates="z", covariance="tied", family={"c": "poisson"})
    truth = np.r_[-0.6, 1, -1.2, -0.8, means.ravel(), np.log(rates), 1, 0.5, 1]
    check(analysis, log_likelihood, truth)


def test_a_probability_on_the_boundary_leaves_the_errors_sound():
    rng = np.random.default_rng(8)
    z = rng.normal(size=500)
    chances = np.array([[0.0, 0.2, 0.2, 0.3], [0.7, 0.8, 0.7, 0.8]])
    items = rng.random((500, 4)) < chances[(rng.random(500) < expit(z - 1)).astype(int)]
    items[items[:, 1:].sum(1) < 2, 0] = False

    def log_likelihood(p):
        yes = np.append(0, expit(p[2:])).reshape(2, 4)
        joint = np.where(items[:, None], yes, 1 - yes).prod(2)
        return np.log(joint[:, 0] + expit(p[0] + p[1] * z) * (joint[:, 1] - joint[:, 0])).sum()

    analysis = miscela.fit(
        pl.DataFrame(items).with_columns(z=z), 2, covariates="z", family="categorical"
    )
    assert analysis.model.probabilities["column_0"]["True"][0] < 1e-6
    check(analysis, log_likelihood, np.r_[-1, 1, -1.4, -1.4, -0.8, 1, 1, 1, 1], n_held=1)


def test_subjects_without_predictors():
    rng = np.random.default_rng(5)
    y = rng.normal(1.5 * (rng.random((80, 1)) < 0.3), 1, (80, 4))

    def log_likelihood(p):
        densities = stats.norm.logpdf(y[..., None], p[:2], np.exp(p[2])).sum(1)
        return logsumexp(densities + log_softmax([0, p[3]]), axis=1).sum()

    table = pl.DataFrame({"y": y.ravel(), "who": np.repeat(np.arange(80), 4)})
    record = miscela.fit(table, subject="who").to_dict()
    assert (record["n_components"], record["covariance_type"], record["n_subjects"]) == (2, "E", 80)
    assert record["log_likelihood"] == pytest.approx(maximised(log_likelihood, [0, 1, 0, -1])[0])


def test_one_group_is_least_squares_in_any_units(crossing):
    table = crossing.with_columns(y=1e9 + 1e-2 * pl.col("y"), x=1.7e9 + 1e4 * pl.col("x"))
    slope = miscela.fit(table, 1, columns="y", given="x").to_dict()["coefficients"][1]
    line = stats.linregress(table["x"], table["y"])
    assert slope["estimate"] == pytest.approx(line.slope, rel=1e-3)
    assert slope["standard_error"] == pytest.approx(line.stderr * (198 / 200) ** 0.5, rel=0.01)


def test_the_number_of_lines_is_chosen(crossing):
    record = miscela.fit(crossing, columns="y", given="x").to_dict()
    fitted = [each["n_components"] for each in record["selection"] if each["bic"] is not None]
    assert fitted == [1, 2, 3, 4]
    assert (record["n_components"], record["warnings"]) == (2, [])


def test_weights_are_repeats(crossing):
    table = crossing.with_columns(n=np.arange(200) % 3)
    options = {"k": 2, "columns": "y", "given": "x", "covariates": "z", "effort": "quick"}
    weighted = miscela.fit(table, weights="n", **options).to_dict()
    repeated = miscela.fit(table[np.repeat(np.arange(200), table["n"])], **options).to_dict()
    assert weighted["bic"] == pytest.approx(repeated["bic"], abs=1e-3)
    for one, other in zip(weighted["coefficients"], repeated["coefficients"], strict=True):
        assert one["standard_error"] == pytest.approx(other["standard_error"], rel=1e-3)


def test_a_table_too_large_to_search_whole():
    rng = np.random.default_rng(6)
    who = np.repeat(np.arange(3_000), 4)
    x, sign = rng.normal(size=12_000), np.where(rng.random(3_000) < 0.7, 1, -1)[who]
    table = pl.DataFrame({"y": rng.normal(sign * x), "x": x, "who": who})
    analysis = miscela.fit(table, 2, given="x", subject="who", effort="quick")
    assert_allclose(analysis.model.coefficients["y"]["x"], [1, -1], atol=0.05)
    assert analysis.to_dict()["log_likelihood"] == pytest.approx(
        analysis.model.log_density(table).sum()
    )


def test_a_replicate_keeps_the_predictors_and_can_be_fitted_again(visits, everything):
    model, rng = everything.model, np.random.default_rng(0)
    rows = model._read(visits)._replace(weights=visits["n"].to_numpy() * 1.0)
    table = ConditionalData(model._schema, model._predictors, rows)
    problem = ConditionalProblem(table, Settings(2, "V", families=model.families), rng)
    fit = select(problem, Context(rng))
    again, sample = problem.replicator(fit.chosen)(rng)
    assert len(sample) == table.units.total_weight
    # A regression's rows hold its responses and then its design.
    design = len(model.columns) + np.arange(len(table.given.basis))
    old, new = fit.floored.family.panel.block.rows, again.family.panel.block.rows
    assert_allclose(table.fitted.weights @ np.isnan(old), np.isnan(new).sum(0))
    assert_allclose(table.fitted.weights @ old[:, design] ** 4, (new[:, design] ** 4).sum(0))
    refit = finish(again, fit.run.params, sample.rows, problem.settings)
    slopes = [each.params.components.own.coefficients[:, 0, 1] for each in (fit.run, refit)]
    assert_allclose(*slopes, atol=0.4)
    assert not np.allclose(*slopes)


@pytest.mark.parametrize("scale", [1, 500, 1 / 500])
def test_sampling_weights_give_the_sandwich_in_any_units(crossing, scale):
    y, x, z = (crossing[name].to_numpy()[:, None] for name in "yxz")
    weights = np.random.default_rng(0).lognormal(0, 0.7, 200)

    def terms(t):
        lines = stats.norm.logpdf(y, t[2:6:2] + t[3:6:2] * x, np.exp(t[6:]))
        return weights * logsumexp(log_softmax(np.c_[0 * z, t[0] + t[1] * z], 1) + lines, 1)

    def scores(t):
        return np.array([terms(t + step) - terms(t - step) for step in 1e-4 * np.eye(8)]) / 2e-4

    best = maximised(lambda t: terms(t).sum(), np.array([-0.6, 1, 0, 2, 0, -2, -0.7, -0.7]))[1]
    bread = np.linalg.inv(optimize.approx_fprime(best, lambda t: scores(t).sum(1), 1e-5))
    errors = np.linalg.norm(bread @ scores(best), axis=1)
    options = {"columns": "y", "given": "x", "covariates": "z", "effort": "quick"}
    analysis = miscela.fit(crossing.with_columns(w=weights * scale), 2, weights="w", **options)
    found = [each["standard_error"] for each in analysis.to_dict()["coefficients"]]
    assert_allclose(found, errors[:6], rtol=0.005)
    assert "taken for sampling weights" in " ".join(str(analysis).split())
