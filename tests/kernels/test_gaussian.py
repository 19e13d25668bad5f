"""The compiled pass against the plain one, and both against the textbook."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from kernels.gaussian_cases import FORMS, OPTIONS, Textbook, assert_close, make_case

from miscela.data.memory import MemoryRows
from miscela.kernels import gaussian
from miscela.kernels.gaussian.plain import passes as gaussian_plain
from miscela.kernels.gaussian.shapes import Shapes

forms, options, seeds = (
    st.sampled_from(FORMS),
    st.sets(st.sampled_from(OPTIONS)),
    st.integers(0, 999),
)
spreads = st.sampled_from([0.3, 1, 5, 1000])


def check_against_plain(case, tolerance):
    shapes, _, block = case
    assert_close(gaussian.expect(*case), gaussian_plain.expect(*case), tolerance)
    ours, plain = gaussian.assign(*case, True), gaussian_plain.assign(*case, True)
    assert_close(ours[1:], plain[1:], tolerance)
    chosen = plain.memberships[np.arange(len(block.rows)), ours.groups]
    assert_close(chosen, plain.certainty, tolerance)
    return shapes, block, plain.memberships[:, : len(shapes.means)]


@settings(max_examples=150)
@given(st.integers(0, 600), st.integers(1, 21), st.integers(1, 12), forms, options, spreads, seeds)
@example(0, 3, 2, "full", set(OPTIONS), 1, 0)
@example(1, 1, 1, "full", set(), 1, 0)
@example(1, 9, 3, "tied", set(OPTIONS), 1, 0)
@example(700, 5, 300, "full", {"noise"}, 1, 0)
@example(700, 6, 300, "diagonal", {"weights"}, 5, 0)
@example(333, 150, 3, "full", set(), 0.1, 0)
@example(333, 150, 30, "tied", set(), 5, 0)
def test_float64_agrees_with_the_plain_pass(n, d, k, form, options, spread, seed):
    case = make_case(n, d, k, form, options, seed=seed, spread=spread)
    shapes, block, shares = check_against_plain(case, 1e-10)
    for name, more in ("log_densities", ()), ("distances", ()), ("moments", (shares,)):
        ours, plain = (getattr(m, name)(shapes, block, *more) for m in (gaussian, gaussian_plain))
        assert_close(ours, plain, 1e-10)


@settings(max_examples=100)
@given(st.integers(0, 1100), st.integers(1, 21), st.integers(1, 12), forms, options, spreads, seeds)
@example(1, 1, 1, "full", set(), 1, 0)
@example(1500, 39, 300, "diagonal", set(), 3, 0)
def test_float32_agrees_with_the_plain_pass(n, d, k, form, options, spread, seed):
    # Rounding may rightly tip a hard assignment, or a distant row's, which then counts in full.
    options = options - {"hard"}
    case = make_case(n, d, k, form, options, seed=seed, spread=spread, dtype=np.float32)
    check_against_plain(case, 3e-5)


@settings(max_examples=40)
@given(
    st.integers(1, 45),
    st.integers(1, 14),
    st.integers(1, 3),
    forms,
    options,
    st.sampled_from([0.05, 0.3, 0.8]),
    seeds,
)
@example(600, 3, 2, "full", {"student", "noise", "weights"}, 0.2, 0)
@example(1, 1, 1, "full", set(), 0.8, 0)
@example(3, 4, 300, "full", set(), 0.3, 0)
@example(20, 70, 2, "full", set(), 0.4, 0)
@example(300, 9, 2, "tied", set(), 0.02, 0)
def test_gaps_agree_with_the_textbook(n, d, k, form, options, gaps, seed):
    case = shapes, _, block = make_case(n, d, k, form, options, seed=seed, spread=3, gaps=gaps)
    book, shares = Textbook(*case), np.random.default_rng(seed).dirichlet(np.ones(k), n)
    for passes in gaussian, gaussian_plain:
        assert_close(passes.expect(*case), book.expect(), 1e-10)
        assert_close(passes.assign(*case, True), book.assign(), 1e-10)
        assert_close(passes.log_densities(shapes, block), book.log_densities, 1e-10)
        assert_close(passes.distances(shapes, block), book.distances, 1e-10)
        assert_close(passes.moments(shapes, block, shares), book.moments(shares), 1e-10)
        imputed, seen = passes.impute(shapes, block, shares), ~np.isnan(block.rows)
        assert_close(imputed, np.einsum("nk,nki->ni", shares, book.filled), 1e-10)
        assert np.array_equal(imputed[seen], block.rows[seen])


@settings(max_examples=25)
@given(st.integers(1, 20), st.integers(1, 9), st.integers(1, 3), forms, options, seeds)
def test_the_plain_pass_agrees_with_the_textbook(n, d, k, form, options, seed):
    case = make_case(n, d, k, form, options, seed=seed, spread=2)
    book = Textbook(*case)
    assert_close(gaussian_plain.expect(*case), book.expect(), 1e-10)
    assert_close(gaussian_plain.assign(*case, True), book.assign(), 1e-10)


@pytest.mark.parametrize("form", FORMS)
def test_hard_assignment_in_float32(form):
    case = make_case(777, 7, 5, form, {"hard", "weights", "noise"}, spread=4, dtype=np.float32)
    check_against_plain(case, 3e-5)


@pytest.mark.parametrize("form", FORMS)
def test_a_block_that_may_have_gaps_need_not(form):
    shapes, mixing, block = make_case(1111, 6, 300, form, set(OPTIONS) - {"hard"})
    wary = gaussian.expect(shapes, mixing, block._replace(has_missing=True))
    assert_close(wary, gaussian_plain.expect(shapes, mixing, block), 1e-10)


def in_other_units(case, unit, zero=0.0):
    (means, whiteners, log_scales, dofs), mixing, block = case
    log_scales = log_scales - means.shape[1] * math.log(unit)
    rows = (block.rows.astype(float) * unit + zero).astype(block.rows.dtype)
    shapes = Shapes(means * unit + zero, whiteners / unit, log_scales, dofs)
    return shapes, mixing, block._replace(rows=rows)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("dtype", "gaps", "unit"),
    [
        *((float, gaps, unit) for gaps in (0, 0.2) for unit in (1e-140, 1e140)),
        *((np.float32, 0, unit) for unit in (1e-25, 1e-7, 1e11, 1e25)),
    ],
)
def test_units_do_not_matter(form, dtype, gaps, unit):
    case = make_case(200, 5, 3, form, gaps=gaps, dtype=dtype)
    totals, moments = gaussian.expect(*case)
    own, scaled = gaussian.expect(*in_other_units(case, unit))
    n_cells = np.count_nonzero(~np.isnan(case[2].rows))
    tolerance = 1e-10 if dtype is float else 3e-5
    assert_close(own.log_likelihood, totals.log_likelihood - n_cells * math.log(unit), tolerance)
    ours = own.counts, scaled.first / unit, scaled.second / unit**2
    assert_close(ours, (totals.counts, moments.first, moments.second), tolerance)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("dtype", "zero", "tolerance"), [(float, 1e12, 1e-10), ("f", 1e5, 3e-5)])
def test_nothing_cancels_far_from_zero(form, dtype, zero, tolerance):
    check_against_plain(in_other_units(make_case(500, 6, 4, form, dtype=dtype), 1, zero), tolerance)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("dtype", "wild"), [(float, 1e300), (float, 1e30), (np.float32, 3e38)])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_wild_row_has_memberships_and_leaves_the_others_alone(form, dtype, wild, gaps):
    shapes, mixing, block = make_case(99, 6, 4, form, gaps=gaps, dtype=dtype)
    tame = gaussian.assign(shapes, mixing, block, True)
    block.rows[0, :5] = wild * np.array([1, -1, 1, -1, 1])
    ours = gaussian.assign(shapes, mixing, block, True)
    assert ours.memberships[0].sum() == pytest.approx(1)
    assert -np.inf < ours.log_density[0] < -1e50
    assert_close(ours.memberships[1:], tame.memberships[1:], 3e-5)


@pytest.mark.parametrize("dtype", [float, np.float32])
def test_a_component_of_weight_zero_gets_only_rows_that_are_labelled_so(dtype):
    shapes, mixing, block = make_case(70, 3, 3, dtype=dtype)
    mixing.log_weights[1] = -np.inf
    assert gaussian.expect(shapes, mixing, block)[0].counts[1] == 0
    labels = np.where(np.arange(70) < 4, 1, -1)
    assert gaussian.expect(shapes, mixing, block._replace(labels=labels))[0].counts[1] == 4


@pytest.mark.parametrize("form", FORMS)
def test_a_faint_component_keeps_its_own_accuracy(form):
    """Rows with a negligible share are skipped, but only next to the component's own mass."""
    shapes, mixing, block = make_case(3000, 12, 6, form, spread=4)
    mixing.log_weights[2] -= 300
    (_, ours), (_, plain) = (m.expect(shapes, mixing, block) for m in (gaussian, gaussian_plain))
    assert plain.scaled_counts[2] < 1e-20
    for sums, expected in zip(ours[:2], plain[:2], strict=True):
        assert_close(sums[2] / plain.scaled_counts[2], expected[2] / plain.scaled_counts[2], 1e-10)


@settings(max_examples=60)
@given(
    st.integers(1024, 1600),
    st.integers(1, 12),
    st.integers(6, 17),
    options,
    st.sampled_from([0.3, 3, 10]),  # all components are near the mixture's mean, or only some
    st.sampled_from([(float, 1e-11), (np.float32, 3e-5)]),
    seeds,
)
def test_many_components_in_few_columns(n, d, k, options, spread, precision, seed):
    dtype, tolerance = precision
    options = options - {"student"} - ({"hard"} if dtype is np.float32 else set())
    case = make_case(n, d, k, "full", options, seed=seed, spread=spread, dtype=dtype)
    check_against_plain(case, tolerance)


@pytest.mark.parametrize(("unit", "zero"), [(1e-140, 0), (1e140, 0), (1, 1e12)])
def test_many_components_in_any_units(unit, zero):
    case = in_other_units(make_case(1100, 5, 8), unit, zero)
    (totals, ours), (expected, plain) = (m.expect(*case) for m in (gaussian, gaussian_plain))
    assert_close(totals, expected, 1e-11)
    assert_close(ours.second / unit**2, plain.second / unit**2, 1e-11)


@pytest.mark.parametrize("oddity", ["far", "narrow", "flat"])
def test_an_odd_component_among_many_keeps_its_own_accuracy(oddity):
    shapes, mixing, block = make_case(1100, 4, 8)
    mixing.log_weights[3] = -20
    shapes.means[3] += 1e6 * (oddity == "far")
    shapes.whiteners[3] *= 1e5 if oddity == "narrow" else 1
    shapes.whiteners[3, 1] *= 1e5 if oddity == "flat" else 1
    shapes.log_scales[3] = np.log(shapes.whiteners[3].diagonal()).sum() + 20
    noise = np.random.default_rng(0).normal(size=(4, 50))
    block.rows[:50] = shapes.means[3] + np.linalg.solve(shapes.whiteners[3], noise).T
    check_against_plain((shapes, mixing, block), 1e-10)
    ours, plain = (m.expect(shapes, mixing, block)[1].second[3] for m in (gaussian, gaussian_plain))
    np.testing.assert_allclose(ours, plain, 1e-9)


@pytest.mark.parametrize(("dtype", "wild"), [(float, 1e300), (float, 1e9), (np.float32, 3e38)])
def test_a_wild_row_among_many_components(dtype, wild):
    shapes, mixing, block = make_case(1100, 6, 8, dtype=dtype)
    tame = gaussian.assign(shapes, mixing, block, True)
    block.rows[0, :5] = wild * np.array([1, -1, 1, -1, 1])
    ours = gaussian.assign(shapes, mixing, block, True)
    assert ours.memberships[0].sum() == pytest.approx(1)
    assert_close(ours.memberships[1:], tame.memberships[1:], 3e-5)
    if wild < 1e10:
        check_against_plain((shapes, mixing, block), 1e-10)


def test_student_tends_to_gaussian():
    shapes, _, block = make_case(50, 7, 2)
    nearly = gaussian.log_densities(shapes._replace(dofs=np.full(2, 1e14)), block)
    assert_close(nearly, gaussian.log_densities(shapes, block), 1e-10)


@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_sums_are_identical_for_any_number_of_threads(dtype, gaps):
    shapes, mixing, block = make_case(40_000, 6, 5, "full", {"weights"}, gaps=gaps, dtype=dtype)
    expect = partial(gaussian.expect, shapes, mixing)
    one, *others = (MemoryRows(*block[:2], n_jobs=n_jobs).sum(expect) for n_jobs in (1, 2, 5))
    for other in others:
        assert_close(other, one, 0)
