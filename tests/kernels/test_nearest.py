"""The compiled kernels against the plain ones, and the plain ones against the definition."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from kmeans.groups import overlapping, squared_distances, with_gaps
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from miscela.kernels import devices, nearest
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import dense, plain, screen
from miscela.kernels.nearest.seeds import largest, spread_rows

OPTIONS = ("single", "weights", "gaps", "offset", "ties", "outlier", "tiny")
options, seeds = st.sets(st.sampled_from(OPTIONS)), st.integers(0, 999)


def make_case(n, d, k, options, seed):
    rng = np.random.default_rng(seed)
    points = overlapping(n + k, d, k, seed)
    if "ties" in options:
        points = points.round()
    if "outlier" in options:
        points[rng.integers(n + k), 0] = 1e6  # Further out, float64 itself cannot break a tie.
    points = (points + 1e5 * ("offset" in options)) * 2.0 ** (-70 * ("tiny" in options))
    centres, rows = np.split(points.astype("f4" if "single" in options else "f8"), [k])
    weights = rng.exponential(size=n) if "weights" in options else None
    has_missing = "gaps" in options
    return centres, Block(with_gaps(rows, 0.3 * has_missing, seed), weights, None, has_missing)


def check_against_plain(centres, block, dense_block):
    labels = plain.nearest(centres, dense_block)
    assert_array_equal(nearest.nearest(centres, block), labels)
    expected = nearest.ClusterTotals(*plain.totals(centres, dense_block, labels))
    found = nearest.totals(centres, block)
    assert_allclose(found.counts, expected.counts, 1e-12)
    assert_allclose(np.broadcast_to(found.observed, centres.shape), expected.observed, 1e-12)
    assert_allclose(found.squares, expected.squares, 1e-11)
    # A sum cancels, so its error goes by the size of its terms.
    size = np.sqrt(expected.squares * expected.observed)
    assert (abs(found.sums - expected.sums) <= 1e-12 * size).all()
    errors = plain.errors(centres, dense_block, labels)
    assert_allclose(nearest.errors(centres, block), errors, 1e-11)
    distances = nearest.distances(centres, block)
    assert distances.dtype == centres.dtype
    tolerance = 2e-7 if centres.dtype == np.float32 else 1e-11
    assert_allclose(distances, plain.distances(centres, dense_block), tolerance)


@settings(max_examples=150)
@given(st.integers(0, 300), st.integers(1, 21), st.integers(1, 13), options, seeds)
@example(0, 3, 2, set(), 0)
@example(1, 1, 1, set(), 0)
@example(1, 1, 1, set(OPTIONS), 0)
@example(701, 5, 300, {"weights"}, 0)
@example(129, 4, 300, {"single", "ties"}, 0)
@example(67, 257, 3, {"gaps"}, 0)
def test_dense_kernels_agree_with_the_plain_ones(n, d, k, options, seed):
    centres, block = make_case(n, d, k, options, seed)
    check_against_plain(centres, block, block)


@settings(max_examples=30)
@given(st.integers(512, 900), st.integers(8, 41), st.integers(48, 75), options, seeds)
@example(600, 129, 300, {"single"}, 0)
def test_screening_in_integers_changes_no_label(n, d, k, options, seed):
    centres, block = make_case(n, d, k, options - {"gaps"}, seed)
    assert_array_equal(nearest.nearest(centres, block), plain.nearest(centres, block))


def test_screening_decides_nearly_every_row(monkeypatch):
    if not screen.is_worth_screening(2000, 64, 16):
        pytest.skip("this processor does not multiply pairs of 16-bit integers")
    ranked, left = dense._ranked, []
    monkeypatch.setattr(dense, "_ranked", lambda *a: left.append(len(a[0])) or ranked(*a))
    nearest.nearest(*make_case(2000, 16, 64, {"single", "offset"}, 0))
    assert sum(left) < 40


@settings(max_examples=60)
@given(st.integers(1, 200), st.integers(1, 21), st.integers(1, 13), options, seeds)
@example(1, 1, 1, set(), 0)
@example(200, 1, 9, set(), 0)
@example(333, 50, 300, {"weights"}, 0)
def test_sparse_kernels_agree_with_the_plain_ones(n, d, k, options, seed):
    centres, block = make_case(n, d, k, options & {"single", "weights", "tiny"}, seed)
    rows = np.nan_to_num(with_gaps(block.rows, 0.7, seed))
    if "offset" in options:
        rows[:, 0], centres[:, 0] = rows[:, 0] + 1e5, centres[:, 0] + 1e5
    check_against_plain(centres, Block(csr_array(rows), block.weights), Block(rows, block.weights))


@given(st.integers(1, 100), st.integers(1, 9), st.integers(1, 9), options, seeds)
def test_plain_kernels_follow_the_definition(n, d, k, options, seed):
    centres, block = make_case(n, d, k, options, seed)
    squared = squared_distances(block.rows, centres)
    labels, weights = squared.argmin(1), np.ones(n) if block.weights is None else block.weights
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "_TILE_VALUES", 300)
        assert_array_equal(plain.nearest(centres, block), labels)
        assert_allclose(plain.errors(centres, block, labels), squared.min(1), 1e-12)
        assert_allclose(plain.distances(centres, block), np.sqrt(squared), 1e-7)
        counts, observed, sums, squares = plain.totals(centres, block, labels)
    for cluster, centre in enumerate(centres):
        offsets, own = block.rows.astype(float) - centre, weights * (labels == cluster)
        seen, offsets = ~np.isnan(offsets), np.nan_to_num(offsets)
        assert_allclose(counts[cluster], own @ seen.any(1))
        assert_allclose(observed[cluster], own @ seen)
        assert (abs(sums[cluster] - own @ offsets) <= 1e-12 * (own @ abs(offsets))).all()
        assert_allclose(squares[cluster], own @ offsets**2)


@pytest.mark.parametrize("options", [set(), {"gaps"}, {"single", "ties"}])
def test_a_lead_is_the_margin_over_the_runner_up(options):
    centres, block = make_case(333, 5, 7, options, 0)
    squared = squared_distances(block.rows, centres)
    labels, leads = dense.leads(centres, block)
    assert_array_equal(labels, squared.argmin(1))
    assert_allclose(leads, np.diff(np.sort(squared))[:, 0], atol=1e-4)


@given(st.integers(1, 600), st.integers(1, 9), st.integers(1, 9), options, seeds)
def test_seeding_is_greedy_k_means_plus_plus(n, d, k, options, seed):
    _, block = make_case(n + 4 * k, d, k, options & {"single", "offset"}, seed)
    rng, rows = np.random.default_rng(seed), block.rows
    weights, draws = rng.exponential(size=len(rows)), rng.random((k, 3))
    closest = np.full(len(rows), np.inf)
    for step, chosen in enumerate(spread_rows(rows, weights, draws)):
        running = np.cumsum(weights * closest if step else weights)
        drawn = np.searchsorted(running, running[-1] * draws[step, : 3 if step else 1], "right")
        after = np.minimum(squared_distances(rows, rows[drawn]), closest[:, None])
        assert chosen == drawn[(weights @ after).argmin()]
        closest = after[:, (weights @ after).argmin()]


@given(st.lists(st.integers(0, 6), max_size=30), st.integers(1, 40))
def test_largest_keeps_ties_in_order_and_leaves_out_zeros(values, count):
    values = np.array(values, float)
    order = np.argsort(-values, kind="stable")[: min(count, np.count_nonzero(values))]
    assert_array_equal(largest(values, count), order)
