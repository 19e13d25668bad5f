"""Skewed, overdispersed, zero-inflated, ordinal and censored columns, against SciPy."""

import json
import pickle
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats

import miscela
from miscela import FitWarning, InputError, censoring
from miscela.families.counts.negative_binomial import NegativeBinomialFamily, NegativeBinomials
from miscela.families.measures.base import Curves
from miscela.families.measures.gamma import GammaFamily
from miscela.kernels.mixing import Block


def binomial(log_mean, log_size):
    return stats.nbinom(np.exp(log_size), special.expit(log_size - log_mean))


class Case(NamedTuple):
    """Two groups in two columns. `of` gives SciPy's distribution, from free parameters."""

    of: object
    truth: list
    zeros: float = 0.0


CASES = {
    "lognormal": Case(
        lambda a, b: stats.lognorm(np.exp(b), scale=np.exp(a)),
        [[[0, 1], [2, 2.5]], [[-0.7, -0.3], [-0.5, -1]]],
    ),
    "gamma": Case(
        lambda a, b: stats.gamma(np.exp(b), scale=np.exp(a - b)),
        [[[0, 1], [2, 2.5]], [[-0.3, 1], [2, 3]]],
    ),
    "gaussian": Case(
        lambda a, b: stats.norm(a, np.exp(b)), [[[0, 1], [3, 4]], [[0, 0.2], [-0.3, 0.1]]]
    ),
    "negative_binomial": Case(binomial, [[[1, 4], [3, 6.5]], [[0.5, 0], [1.5, 2]]]),
    "zero_inflated_poisson": Case(lambda a: stats.poisson(np.exp(a)), [[[0.7, 1], [2, 2.5]]], 0.25),
    "zero_inflated_negative_binomial": Case(
        binomial, [[[1.5, 2], [3.5, 4]], [[1, 1], [1.5, 2]]], 0.25
    ),
}
NAMED = [name for name in CASES if name != "gaussian"]
CENSORED = ["gaussian", "lognormal", "gamma"]
N = 400


def drawn(name):
    """Rows with gaps, and their weights."""
    of, truth, zeros = CASES[name]
    rng = np.random.default_rng(0)
    groups = (rng.random(N) < 0.4).astype(int)
    rows = of(*np.array(truth, float)[:, groups]).rvs(random_state=rng)
    rows = rows * (rng.random(rows.shape) >= zeros)
    return np.where(rng.random(rows.shape) < 0.05, np.nan, rows), rng.integers(1, 4, N)


def with_limits(rows):
    """Two lower limits in each column and an upper one, as values, sides and text."""
    low, higher, high = np.nanquantile(rows, [0.1, 0.2, 0.9], axis=0).round(3)
    low = np.where(np.arange(len(rows))[:, None] % 2, low, higher)
    sides, values = (rows > high) * 1 - (rows < low), np.clip(rows, low, high)
    text = [
        [None if x != x else ["", ">", "< "][side] + repr(x) for x, side in zip(*pair, strict=True)]
        for pair in zip(values.T.tolist(), sides.T, strict=True)
    ]
    return values, sides, pl.DataFrame(dict(zip("ab", text, strict=True)))


def maximum(name, rows, weights, sides=0):
    """The log-likelihood and number of parameters, from a general optimiser."""
    of, truth, zeros = CASES[name]
    shape, cells = np.shape(truth), np.nan_to_num(rows, nan=1)[:, None]

    def cost(free):
        each = of(*free[1 : 1 + np.prod(shape)].reshape(shape))
        if hasattr(each, "pmf"):
            chances = special.expit(free[-2:]) if zeros else 0
            terms = chances * (cells == 0) + (1 - chances) * each.pmf(cells)
        else:
            side = np.broadcast_to(sides, rows.shape)[:, None]
            terms = np.select(
                [side < 0, side > 0], [each.cdf(cells), each.sf(cells)], each.pdf(cells)
            )
        joint = np.where(np.isnan(rows)[:, None], 1, terms).prod(2)
        return -weights @ np.log(joint @ special.expit([-free[0], free[0]])) / N

    start = [-0.4, *np.ravel(truth), *[-1.0] * (2 * bool(zeros))]
    return -optimize.minimize(cost, start, method="BFGS").fun * N, len(start)


def mixture(family, k=2, **options):
    return miscela.Mixture(k, families=family, random_state=0, **options)


@pytest.mark.parametrize("name", NAMED)
def test_gaps_and_weights_reach_the_maximum(name):
    rows, weights = drawn(name)
    fit = mixture(name).fit(rows, sample_weight=weights)
    best, n_parameters = maximum(name, rows, weights)
    assert (fit.log_likelihood_, fit.n_parameters_) == (pytest.approx(best, abs=1e-3), n_parameters)
    assert weights @ fit.score_samples(rows) == pytest.approx(fit.log_likelihood_)


@pytest.mark.parametrize("name", CENSORED)
def test_censored_cells_reach_the_maximum(name):
    rows, weights = drawn(name)
    values, sides, text = with_limits(rows)
    fit = mixture({"a": name, "b": name}, covariance_type="diag").fit(text, sample_weight=weights)
    best, n_parameters = maximum(name, values, weights, sides)
    assert (fit.log_likelihood_, fit.n_parameters_) == (pytest.approx(best, abs=1e-3), n_parameters)
    assert weights @ fit.score_samples(text) == pytest.approx(fit.log_likelihood_)
    assert fit.families_ == {"a": name, "b": name}


def ratings(sizes=(5, 5, 3, 2)):
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=600)
    tables = [
        special.softmax(np.outer([-1.2, 0, 1.5], range(c)) + rng.normal(size=c), 1) for c in sizes
    ]
    rows = np.column_stack([rng.multinomial(1, each[groups]).argmax(1) for each in tables])
    return np.where(rng.random(rows.shape) < 0.05, np.nan, rows), sizes


def test_ordinal_reaches_the_maximum_of_the_adjacent_category_model():
    (rows, sizes), k = ratings(), 3

    def cost(free):
        joint, rest = (
            np.tile(special.log_softmax([0, *free[: k - 1]]), (len(rows), 1)),
            free[k - 1 :],
        )
        for codes, size in zip(rows.T, sizes, strict=True):
            slopes, intercepts, rest = np.split(rest, [k - 1, k + size - 2])
            logits = np.outer(range(size), [0, *slopes]) + np.append(0, intercepts)[:, None]
            seen = ~np.isnan(codes)
            joint[seen] += special.log_softmax(logits, 0)[codes[seen].astype(int)]
        return -special.logsumexp(joint, 1).mean()

    start = [0, 0, *(x for size in sizes for x in (1.2, 2.7, *-1.2 * np.arange(1, size)))]
    best = -optimize.minimize(cost, start, method="BFGS", tol=1e-7).fun * len(rows)
    fit = mixture("ordinal", k).fit(rows)
    assert (fit.log_likelihood_, fit.n_parameters_) == (pytest.approx(best, abs=1e-3), len(start))
    odds = np.diff(np.log([*fit.probabilities_["x0"].values()]), axis=0)
    assert_allclose(odds - odds[:, :1], [fit.model_.parameters["x0"]["slope"]] * 4, atol=1e-9)


def test_two_ordered_categories_are_just_categories():
    rows = ratings((2,) * 5)[0]
    ordinal, plain = (mixture(name).fit(rows) for name in ("ordinal", "categorical"))
    assert ordinal.bic(rows) == pytest.approx(plain.bic(rows), abs=1e-3)


@pytest.fixture(scope="module", params=[*CASES, "ordinal"])
def table(request):
    name = request.param
    if name == "ordinal":
        return name, pl.DataFrame(ratings()[0], ["a", "b", "c", "d"], nan_to_null=True)
    rows = drawn(name)[0]
    return name, with_limits(rows)[2] if name in CENSORED else pl.DataFrame(rows, ["a", "b"])


def test_textbook_steps_never_fall(table):
    name, frame = table
    options = {
        "search": False,
        "accelerate": False,
        "init_params": "random",
        "tol": 0,
        "max_iter": 60,
    }
    with pytest.warns(FitWarning):
        fit = mixture(name, 3, **options).fit(frame)
    assert np.diff(fit.lower_bounds_).min() > -1e-12


def test_a_file_a_stream_a_report_and_a_saved_model_agree(table, tmp_path):
    name, frame = table
    frame = frame.with_columns(z=np.random.default_rng(1).normal(size=len(frame)))
    frame.write_csv(path := tmp_path / "rows.csv")
    families = dict.fromkeys(frame.columns[:-1], name)
    options = {"columns": frame.columns, "family": families, "covariance": "full"}
    outputs = {"save": tmp_path / "model.json", "report": tmp_path / "report.html"}
    whole = miscela.fit(path, "1-2", **options, **outputs)
    streamed = miscela.fit(path, "1-2", stream=True, **options)
    assert whole.model.n_components == 2
    assert streamed.to_dict()["bic"] == pytest.approx(whole.to_dict()["bic"], abs=1e-6)
    assert whole.to_dict()["families"] == families | {"z": "gaussian"}
    assert whole.model._families[0].title in outputs["report"].read_text()
    loaded = miscela.load(outputs["save"])
    assert json.loads(outputs["save"].read_text())["format_version"] == (
        5 if whole.model.forms else 3
    )
    assert_array_equal(loaded.predict_proba(frame), whole.model.predict_proba(frame))
    assert loaded.log_density(frame).sum() == pytest.approx(whole.to_dict()["log_likelihood"])


def test_a_pickle_goes_on_learning_by_batches(table):
    name, frame = table
    fit = mixture(name).fit(frame)
    before, copy = fit.score(frame), pickle.loads(pickle.dumps(fit))
    for start in range(0, len(frame), 100):
        fit.partial_fit(frame[start : start + 100]), copy.partial_fit(frame[start : start + 100])
    assert_array_equal(copy.means_, fit.means_)
    assert before - 0.01 < fit.score(frame) < before


def test_samples_have_the_models_moments_and_few_are_atypical(table):
    model = mixture(table[0]).fit(table[1]).model_
    rows, groups = model.sample(20_000, seed=0, with_groups=True)
    assert 0.005 < np.mean(model.typicality(rows) < 0.05) < 0.055
    own = rows[groups == 1, 0]
    if chances := model.probabilities.get("a"):
        assert_allclose(np.bincount(own) / len(own), [x[1] for x in chances.values()], atol=0.02)
    else:
        expected = model.means[1, 0], model.covariances[1, 0, 0] ** 0.5
        assert_allclose([own.mean(), own.std()], expected, rtol=0.05)


@pytest.mark.parametrize("name", NAMED)
def test_one_column_has_scipys_cdf_with_quantiles_and_cutoffs_to_match(name):
    model = mixture(name).fit(drawn(name)[0]).model_.marginal(0)
    own, points = model.parameters["x0"], np.array([-1, 0, 1, 2.5, 9, 40, np.inf])
    if "size" in own:
        each = binomial(np.log(own["mean"]), np.log(own["size"]))
    elif "mean" in own:
        each = stats.poisson(own["mean"])
    elif "shape" in own:
        each = stats.gamma(own["shape"], scale=own["scale"])
    else:
        each = stats.lognorm(own["sdlog"], scale=np.exp(own["meanlog"]))
    zeros = own.get("zero_probability", 0)
    expected = zeros * (points[:, None] >= 0) + (1 - zeros) * each.cdf(points[:, None])
    assert_allclose(model.cdf(points), expected @ model.weights, atol=1e-12)
    assert_allclose(model.quantile([0, *model.cdf([2, 9])]), [0, 2, 9])
    grid = np.arange(200) if hasattr(each, "pmf") else np.geomspace(1e-3, 200, 20_000)
    changes, cutoffs = np.flatnonzero(np.diff(model.predict(grid))), model.cutoffs()
    inside = cutoffs[(cutoffs > grid[0]) & (cutoffs < grid[-1])]
    assert_allclose(inside, (grid[changes] + grid[changes + 1]) / 2, rtol=1e-3)
    assert len(inside)


@pytest.mark.parametrize("name", ["lognormal", "gamma"])
def test_a_heap_of_one_value_is_named_as_a_spike(name):
    values = np.append(np.random.default_rng(0).lognormal(1, 0.6, 200).round(1), [0.3] * 100)
    with pytest.warns(FitWarning, match="Component 0 is a spike"):
        fit = mixture(name).fit(values[:, None])
    assert fit.covariances_[0, 0, 0] > 0.9 * 0.1**2 / 12


@pytest.mark.parametrize("name", ["lognormal", "gamma"])
def test_coarse_rounding_makes_no_groups(name):
    each = CASES[name].of(0.3, -0.5 if name == "lognormal" else 1.2)
    values = np.maximum(each.rvs(500, random_state=0).round(1), 0.1)
    assert miscela.fit(values, "1-3", family=name).model.n_components == 1


@pytest.mark.parametrize("name", ["lognormal", "gamma"])
def test_zero_is_refused_by_its_place(name):
    with pytest.raises(InputError, match=r"row 2, column 'x'.* needs numbers above 0"):
        miscela.fit({"x": [1.5, 2.5, 0.0, 4.1]}, 1, family=name)
    with pytest.raises(InputError, match="must be numbers above 0"):
        mixture(name, 1).fit([[1.5], [2.5], [-1.0]])


def test_counts_that_spread_too_little_become_poisson():
    counts = np.random.default_rng(0).binomial(10, 0.5, (300, 1))
    wider, plain = (mixture(name, 1).fit(counts) for name in ("negative_binomial", "poisson"))
    assert wider.converged_
    assert wider.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-4)


def test_no_group_is_spent_on_the_structural_zeros():
    rng = np.random.default_rng(0)
    counts = binomial(np.log(rng.choice([3, 9, 30], N)), 1.7).rvs(random_state=rng)
    fit = mixture("zero_inflated_negative_binomial", 3, search=False)
    own = fit.fit((counts * (rng.random(N) > 0.25))[:, None]).model_.parameters["x0"]
    assert own["mean"].min() > 1
    assert own["zero_probability"][0] == pytest.approx(0.25, abs=0.06)


def test_counts_without_zeros_need_no_inflation():
    counts = np.random.default_rng(0).poisson(30, (300, 1))
    inflated, plain = (
        mixture(name, 1).fit(counts) for name in ("zero_inflated_poisson", "poisson")
    )
    assert inflated.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-6)


def test_negative_binomial_probabilities_hold_at_every_scale():
    counts, means = np.array([[0.0], [3], [255], [256], [1e6]]), np.array([[0.1], [300], [1e6]])
    for size in 1e-3, 1.0, 40.0, 1e12:
        components = NegativeBinomials(means, np.full((3, 1), np.log(size)))
        each = stats.poisson(means.T) if size > 1e9 else binomial(np.log(means.T), np.log(size))
        found = NegativeBinomialFamily(1).log_densities(components, Block(counts))
        assert_allclose(found, each.logpmf(counts), rtol=1e-5 if size > 1e9 else 1e-8)


@pytest.mark.parametrize(("limit", "side"), [(1e-3, -1), (0.9, -1), (1.1, 1), (30.0, 1)])
def test_gamma_tails_do_not_underflow(limit, side):
    each, components = (
        stats.gamma(200, scale=1 / 200),
        Curves(np.zeros((1, 1)), np.full((1, 1), 0.005)),
    )
    ends = (0, limit) if side < 0 else (limit, limit + 1)
    area = integrate.quad(lambda x: np.exp(each.logpdf(x) - each.logpdf(limit)), *ends)[0]
    cell = censoring.censored(np.array([[limit]]), np.array([[side]]))
    found = GammaFamily(1).log_densities(components, Block(cell))
    assert found[0, 0] == pytest.approx(np.log(area) + each.logpdf(limit), rel=1e-8)


def test_a_file_of_format_3_means_what_the_manual_says():
    """It must load in every later release, so never write it again."""
    path = Path(__file__).parents[1] / "models/format_3/families.json"
    document = json.loads(path.read_text())
    parts = {
        part["family"]: {key: np.squeeze(values) for key, values in part.items()}
        for part in document["parts"]
    }

    def counts(own):
        plain = binomial(np.log(own["means"]), own["log_sizes"]) if "means" in own else None
        return (plain or stats.poisson(own["rates"])).pmf(3) * (
            1 - own.get("zero_probabilities", 0)
        )

    normal, logged, gamma = (parts[name] for name in ("censored_gaussian", "lognormal", "gamma"))
    terms = [
        stats.norm.cdf(3, normal["centres"], normal["variances"] ** 0.5),
        stats.lognorm.pdf(3, logged["variances"] ** 0.5, 0, np.exp(logged["centres"])),
        stats.gamma.pdf(
            3, 1 / gamma["variances"], 0, np.exp(gamma["centres"]) * gamma["variances"]
        ),
        special.softmax(parts["ordinal"]["logits"], 1)[:, 3],
        *(counts(parts[name]) for name in NAMED[2:]),
    ]
    row = {name: [3] for name in (*NAMED, "ordinal")} | {"gaussian": ["<3"]}
    expected = np.log(np.prod(terms, 0) @ document["weights"])
    assert miscela.load(path).log_density(row)[0] == pytest.approx(expected)


def test_an_ordinal_column_needs_memory_linear_in_its_answers():
    def fit(n_answers):
        answers = np.tile(np.arange(n_answers), 2)[:, None]
        return miscela.Mixture(1, families="ordinal", random_state=0).fit(answers), answers

    fit(5)
    tracemalloc.start()
    fitted, answers = fit(4000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000**2 / 10
    assert fitted.score(answers) == pytest.approx(-np.log(4000))
