"""The operations of a fitted mixture, against SciPy and closed forms."""

import itertools

import numpy as np
import pytest
from models.specimens import DOFS, FULL, MEANS, RATES, SPECIMENS, TABLES, WEIGHTS, WIDTHS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import softmax

import miscela
from miscela import InputError


@pytest.mark.parametrize("gaps", [0.0, 0.4])
def test_predictions_are_scipys(specimen, gaps):
    codes = specimen.codes(25, gaps)
    model, table, joint = specimen.model, specimen.table(codes), specimen.log_joint(codes)
    assert_allclose(model.log_density(table), specimen.log_density(codes), atol=1e-10)
    assert_allclose(model.log_joint(table), joint[:, :3], atol=1e-10)
    assert_allclose(model.predict_proba(table), softmax(joint, axis=1), atol=1e-12)
    assert_array_equal(model.predict(table), np.where(joint.argmax(1) == 3, -1, joint.argmax(1)))


def test_a_row_with_nothing_observed_gets_the_weights(specimen):
    model, blank = specimen.model, specimen.table(specimen.codes(1, gaps=1.0))
    assert_allclose(model.predict_proba(blank)[0, :3], specimen.weights)
    assert model.log_density(blank)[0] == pytest.approx(0, abs=1e-12)
    assert np.isnan(model.typicality(blank)[0])


def test_a_row_far_from_everything_has_memberships_but_is_not_typical(specimen):
    codes = specimen.codes(1)
    codes[:, specimen.smooth], codes[:, specimen.counted] = 1e200, 1e9
    model, far = specimen.model, specimen.table(codes)
    assert model.predict_proba(far).sum() == pytest.approx(1)
    assert (model.typicality(far)[0] < 1e-12) == (specimen.kinds != "cc")


def test_the_parameters_read_back():
    mixed, noisy = SPECIMENS["mixed"].model, SPECIMENS["student-tied-noise"].model
    assert_array_equal(mixed.weights, WEIGHTS)
    assert_array_equal(mixed.means[:, [1, 3, 4]], MEANS)
    assert_array_equal(mixed.covariances[np.ix_(range(3), [1, 3, 4], [1, 3, 4])], FULL)
    assert_array_equal(mixed.covariances[:, 6, 6], RATES[:, 1])
    assert_array_equal(mixed.rates["p2"], RATES[:, 0])
    assert_array_equal(mixed.probabilities["c5"]["yes"], TABLES[1][:, 1])
    assert list(mixed.families.values())[:3] == ["categorical", "gaussian", "poisson"]
    assert (mixed.dofs, mixed.noise_density, mixed.noise_weight) == (None, None, 0)
    assert_array_equal(noisy.dofs, DOFS)
    assert_array_equal(noisy.covariances, [FULL[0]] * 3)
    assert noisy.noise_density == pytest.approx(1 / WIDTHS.prod())
    assert noisy.weights.sum() + noisy.noise_weight == pytest.approx(1)


def test_a_marginal_is_the_density_with_the_other_cells_missing(specimen):
    codes, width = specimen.codes(8), len(specimen.kinds)
    for kept in ([width - 1], [width - 1, 0], list(range(width))[::-1]):
        names = [specimen.names[at] for at in kept]
        marginal = specimen.model.marginal(names)
        blanked = np.where(np.isin(range(width), kept), codes, np.nan)
        assert marginal.columns == names
        assert_allclose(marginal.log_density(specimen.table(codes)), specimen.log_density(blanked))


def test_a_conditional_density_is_the_joint_over_the_marginal(specimen):
    width = len(specimen.kinds)
    for given in [[0], [width - 1, 1], [width - 1]][:: 1 if width > 2 else 2]:
        codes = specimen.codes(8)
        codes[:, given] = codes[0, given]
        table = specimen.table(codes)
        values = {specimen.names[at]: table[specimen.names[at]][0] for at in given}
        rest, known = specimen.model.condition(values), np.isin(range(width), given)
        evidence = specimen.log_density(np.where(known, codes, np.nan)[:1])
        assert rest.columns == [name for name in specimen.names if name not in values]
        assert_allclose(rest.log_density(table), specimen.log_density(codes) - evidence)
        assert_allclose(rest.predict_proba(table), softmax(specimen.log_joint(codes), axis=1))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"c0": "pink"}, "has not seen 'pink'"),
        ({"g1": np.nan}, "Give one value for column 'g1'"),
        ({"g1": [1, 2]}, "Give one value"),
        ({"g1": np.inf}, "infinity in column 'g1'"),
        ({"g1": "tall"}, "text in column 'g1'"),
        ({"p2": 1.5}, "whole numbers"),
        ({"g9": 1}, "no column 'g9'"),
        ({"g1": 1, 1: 2}, "named twice"),
        ([("g1", 1)], "as a dict"),
    ],
)
def test_impossible_conditions_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        SPECIMENS["mixed"].model.condition(values)


def test_conditions_that_leave_nothing_are_refused():
    with pytest.raises(InputError, match="none is left"):
        SPECIMENS["poisson"].model.condition({"p0": 1, "p1": 2})
    with pytest.raises(InputError, match="too far from every group"):
        SPECIMENS["noise"].model.condition({"g0": 1e6})


def test_imputed_values_are_conditional_means(specimen):
    codes = specimen.codes(12, gaps=0.4)
    filled = specimen.model.impute(specimen.table(codes))
    memberships = softmax(specimen.log_joint(codes)[:, :3], axis=1)
    expected = codes.copy()
    for row, shares in zip(expected, memberships, strict=True):
        guess = np.zeros(len(row))
        if specimen.smooth:
            cells = row[specimen.smooth]
            seen = ~np.isnan(cells)
            for share, mean, matrix in zip(shares, MEANS, specimen.covariances, strict=True):
                pull = np.linalg.solve(matrix[np.ix_(seen, seen)], (cells - mean)[seen])
                guess[specimen.smooth] += share * (mean + matrix[:, seen] @ pull)
        for at, table in zip(specimen.coded, TABLES, strict=False):
            guess[at] = np.argmax(shares @ table)
        guess[specimen.counted] = (shares @ RATES)[: len(specimen.counted)]
        row[np.isnan(row)] = guess[np.isnan(row)]
    for name, cells in specimen.table(expected).items():
        assert list(filled[name]) == pytest.approx(list(cells))


def test_samples_follow_the_model(specimen):
    model = specimen.model
    table, groups = model.sample(20_000, seed=1, table=True, with_groups=True)
    assert stats.chisquare(np.bincount(groups), WEIGHTS * len(groups)).pvalue > 1e-3
    assert abs(np.corrcoef(groups[1:], groups[:-1])[0, 1]) < 0.03
    for k in range(3):
        own = table.filter(groups == k)
        if specimen.smooth:
            offsets = own[:, specimen.smooth].to_numpy() - MEANS[k]
            squares = np.sum(offsets @ np.linalg.inv(specimen.covariances[k]) * offsets, axis=1)
            law = stats.f(3, DOFS[k], scale=3) if "s" in specimen.kinds else stats.chi2(3)
            assert stats.kstest(squares, law.cdf).pvalue > 1e-3
        for name, rates in model.rates.items():
            assert own[name].dtype.is_integer()
            assert own[name].mean() == pytest.approx(rates[k], rel=0.05)
        for name, chances in model.probabilities.items():
            for category, chance in chances.items():
                assert (own[name] == category).mean() == pytest.approx(chance[k], abs=0.03)


def test_a_sample_repeats_with_its_seed_and_can_be_scored(specimen):
    model = specimen.model
    rows = model.sample(6, seed=3)
    assert_array_equal(rows, model.sample(6, np.random.default_rng(3)))
    assert_array_equal(model.log_density(rows), model.log_density(model.sample(6, 3, table=True)))
    assert model.sample(0).shape == (0, len(specimen.kinds))


@pytest.mark.parametrize("arguments", [(-1,), (2.5,), (3, -1), (3, "seed")])
def test_bad_requests_for_samples_are_refused(arguments):
    with pytest.raises(InputError, match="must be"):
        SPECIMENS["gaussian"].model.sample(*arguments)


@pytest.mark.parametrize("name", ["gaussian", "noise", "student"])
def test_typicality_is_the_tail_of_the_mahalanobis_distance(name):
    specimen = SPECIMENS[name]
    codes = specimen.codes(20, gaps=0.2)
    expected = []
    for row, k in zip(codes, specimen.log_joint(codes)[:, :3].argmax(1), strict=True):
        seen = ~np.isnan(row)
        offset, p = (row - MEANS[k])[seen], seen.sum()
        square = offset @ np.linalg.solve(FULL[k][np.ix_(seen, seen)], offset)
        law = stats.f(p, DOFS[k], scale=p) if name == "student" else stats.chi2(p)
        expected.append(law.sf(square) if p else 1)
    assert_allclose(specimen.model.typicality(codes), expected, rtol=1e-9)


@pytest.mark.parametrize("name", ["categorical", "poisson"])
def test_discrete_typicality_is_the_chance_of_a_row_no_likelier(name):
    specimen = SPECIMENS[name]
    codes = specimen.codes(20)
    found, counts = specimen.model.typicality(specimen.table(codes)), np.arange(150)
    for row, k, value in zip(codes, specimen.log_joint(codes).argmax(1), found, strict=True):
        each = [table[k] for table in TABLES]
        if name == "poisson":
            each = [stats.poisson.pmf(counts, rate) for rate in RATES[k]]
        chances = np.outer(*each)
        own = chances[tuple(row.astype(int))]
        # Probabilities are compared on a grid of 1/32 in their logarithms.
        low, high = (chances[chances <= own * np.exp(slack)].sum() for slack in (0, 2 / 32))
        assert chances[chances <= own * np.exp(-2 / 32)].sum() + own <= value * (1 + 1e-9)
        assert value <= max(low, high) * (1 + 1e-9)


def test_typicality_of_mixed_rows_is_nearly_uniform_within_a_group():
    model = SPECIMENS["mixed"].model
    table, groups = model.sample(3000, seed=0, table=True, with_groups=True)
    assert np.mean(model.predict(table) == groups) > 0.99
    assert stats.kstest(model.typicality(table), "uniform").statistic < 0.03


@pytest.mark.parametrize(
    ("covariances", "expected"),
    [
        (FULL[:2], FULL[:2]),
        (FULL[0], FULL[[0, 0]]),
        ([[1, 2, 3], [4, 5, 6]], [np.diag([1, 2, 3]), np.diag([4, 5, 6])]),
        ([1, 2], [np.eye(3), 2 * np.eye(3)]),
        (4, [4 * np.eye(3)] * 2),
    ],
)
def test_known_covariances_may_take_any_usual_shape(covariances, expected):
    model = miscela.gaussian_mixture([0.5, 0.5], MEANS[:2], covariances)
    assert_array_equal(model.covariances, expected)
    assert model.columns == ["x0", "x1", "x2"]


def test_one_column_may_be_given_flat_or_in_full():
    shapes = itertools.product([(2,), (2, 1)], [(2,), (2, 1), (2, 1, 1)])
    for of_means, of_variances in shapes:
        means, variances = np.reshape([0, 5], of_means), np.reshape([1, 4], of_variances)
        model = miscela.gaussian_mixture([0.3, 0.7], means, variances, "height")
        expected = 0.3 * stats.norm.pdf([1, 2]) + 0.7 * stats.norm.pdf([1, 2], 5, 2)
        assert_allclose(np.exp(model.log_density([1, 2])), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.5, 0.6], MEANS[:2], 1), "sum to 1"),
        (([1.5, -0.5], MEANS[:2], 1), "none negative"),
        (([0.5, 0.5], MEANS, 1), "means must have shape"),
        (([1], [np.nan], 1), "means must be finite"),
        (([1], ["one"], 1), "means must be a number"),
        (([1], [0], -1), "must be positive"),
        (([1], [[0, 0]], [[[1, 2], [2, 1]]]), "not positive definite"),
        (([1], [[0, 0]], [[[1, 0.5], [0.1, 1]]]), "not symmetric"),
        (([1], [[0, 0]], np.ones((3, 3))), "covariances must have shape"),
        (([0.5, 0.5], np.eye(2), [[2, 1], [1, 2]]), "could be one matrix or"),
        (([1], [[0, 0]], 1, ["a", "a"]), "different names"),
    ],
)
def test_impossible_parameters_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        miscela.gaussian_mixture(*arguments)
