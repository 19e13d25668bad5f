"""The compiled pass against the plain one, and both against the textbook."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from kernels.gaussian_cases import FORMS, OPTIONS, Textbook, assert_close, make_case

from miscela.kernels import gaussian, gaussian_plain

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
@example(20, 70, 2, "full", set(), 0.4, 0)
@example(300, 9, 2, "tied", set(), 0.02, 0)
def test_gaps_agree_with_the_textbook(n, d, k, form, options, gaps, seed):
    case = shapes, _, block = make_case(n, d, k, form, options, seed=seed, spread=3, gaps=gaps)
    book, shares = Textbook(*case), np.random.default_rng(seed).dirichlet(np.ones(k), n)
    assert_close(gaussian.expect(*case), book.expect(), 1e-10)
    assert_close(gaussian.assign(*case, True), book.assign(), 1e-10)
    assert_close(gaussian.log_densities(shapes, block), book.log_densities, 1e-10)
    assert_close(gaussian.distances(shapes, block), book.distances, 1e-10)
    assert_close(gaussian.moments(shapes, block, shares), book.moments(shares), 1e-10)
    imputed, seen = gaussian.impute(shapes, block, shares), ~np.isnan(block.rows)
    assert_close(imputed, np.einsum("nk,nki->ni", shares, book.filled), 1e-10)
    assert np.array_equal(imputed[seen], block.rows[seen])
