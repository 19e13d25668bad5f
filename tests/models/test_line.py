"""Models of one column: distribution functions, quantiles and cut-offs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models.specimens import DOFS, FULL, MEANS, RATES, SPECIMENS, WEIGHTS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from miscela import InputError, gaussian_mixture

SPREADS = np.sqrt(FULL[:, 0, 0])
LAWS = {
    "gaussian": stats.norm(MEANS[:, 0], SPREADS),
    "noise": stats.norm(MEANS[:, 0], SPREADS),
    "student": stats.t(DOFS, MEANS[:, 0], SPREADS),
    "poisson": stats.poisson(RATES[:, 0]),
}


@pytest.mark.parametrize("name", LAWS)
def test_the_distribution_function_is_scipys(name):
    points = np.array([-np.inf, -30, -1.5, 0, 0.3, 2, 7.5, 40, np.inf, np.nan])
    expected = LAWS[name].cdf(points[:, None]) @ WEIGHTS
    assert_allclose(SPECIMENS[name].model.marginal(0).cdf(points), expected, rtol=1e-10)


@pytest.mark.parametrize("name", ["gaussian", "noise", "student"])
def test_quantiles_are_exact_in_both_tails(name):
    model, levels = SPECIMENS[name].model.marginal(0), np.array([1e-100, 1e-9, 0.2, 0.5])
    assert_allclose(LAWS[name].cdf(model.quantile(levels)[:, None]) @ WEIGHTS, levels, rtol=1e-10)
    assert_allclose(LAWS[name].sf(model.quantile(1 - 2.0**-45)) @ WEIGHTS, 2.0**-45, rtol=1e-10)
    assert_array_equal(model.quantile([0, 1, np.nan]), [-np.inf, np.inf, np.nan])


def test_each_count_is_its_own_quantile():
    model, counts = SPECIMENS["poisson"].model.marginal(0), np.arange(25)
    assert_array_equal(model.quantile(model.cdf(counts)), counts)
    assert_array_equal(model.quantile(model.cdf(counts) + 1e-9), counts + 1)


def test_the_median_of_two_distant_groups_lies_halfway():
    assert gaussian_mixture([0.5, 0.5], [0, 1000], 1).quantile(0.5) == pytest.approx(500)


def test_answers_have_the_shape_of_the_question():
    model = gaussian_mixture([1], [10], [4])
    assert isinstance(model.cdf(10), float)
    assert model.quantile(0.975) == pytest.approx(10 + 2 * 1.959963984540054)
    assert model.cdf(np.zeros((2, 3))).shape == model.quantile(np.zeros((2, 3))).shape == (2, 3)
    assert model.cutoffs().shape == model.quantile([]).shape == (0,)


def test_equal_variances_have_one_cutoff_in_closed_form():
    model = gaussian_mixture([0.25, 0.75], [160, 175], 36)
    assert_allclose(model.cutoffs(), [167.5 + 36 * np.log(1 / 3) / 15])


def assert_cutoffs_are_where_predictions_change(model, grid):
    cutoffs, groups = model.cutoffs(), model.predict(grid)
    stretches = np.searchsorted(cutoffs, grid)
    for step in np.flatnonzero(np.diff(stretches) < 2):
        assert (groups[step] != groups[step + 1]) == (stretches[step] != stretches[step + 1])


@pytest.mark.parametrize("name", ["gaussian", "tied", "noise", "student", "student-tied-noise"])
@pytest.mark.parametrize("column", [0, 2])
def test_cutoffs_are_where_predictions_change(name, column):
    grid = np.sinh(np.linspace(-9, 9, 3000))
    assert_cutoffs_are_where_predictions_change(SPECIMENS[name].model.marginal(column), grid)


def test_cutoffs_of_counts_lie_between_whole_numbers():
    model = SPECIMENS["poisson"].model.marginal(1)
    changes = np.flatnonzero(np.diff(model.predict(np.arange(200))))
    assert_array_equal(model.cutoffs(), changes + 0.5)


@given(st.integers(2, 6), st.integers(0, 1000), st.sampled_from([1e-9, 1, 1e9]))
def test_cutoffs_of_any_gaussian_mixture_in_any_units(k, seed, unit):
    rng = np.random.default_rng(seed)
    means, spreads = unit * rng.normal(0, 3, k), unit * rng.choice([0.3, 1, 1, 2.5], k)
    model = gaussian_mixture(rng.dirichlet(np.ones(k)), means, spreads**2)
    assert_cutoffs_are_where_predictions_change(model, unit * np.sinh(np.linspace(-7, 7, 500)))


def test_questions_without_an_answer_are_refused():
    with pytest.raises(InputError, match=r"model.marginal\(\['g0'\]\)"):
        SPECIMENS["gaussian"].model.cdf(0)
    with pytest.raises(InputError, match="has no order"):
        SPECIMENS["categorical"].model.marginal(0).cutoffs()
    with pytest.raises(InputError, match=r"between 0 and 1, not 50"):
        gaussian_mixture([1], [0], 1).quantile(50)
