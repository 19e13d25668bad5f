"""The compiled loop and search of k-means, against the Python loop and the definitions."""

import numpy as np
import pytest
from kernel_calls import standing_in
from kmeans.groups import overlapping, squared_distances, with_gaps
from numpy.testing import assert_allclose, assert_array_equal

from miscela import em
from miscela.data.source import Items
from miscela.kernels.directions import on_sphere
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import moves
from miscela.kernels.nearest.bench import Pace, lay_out
from miscela.kernels.nearest.seeds import spread_rows
from miscela.objectives.kmeans import KMeansEM

SHAPES = [(37, 1, 3), (200, 2, 5), (301, 11, 4)]


def make_case(n, d, k, option=""):
    points = overlapping(n + k, d + (option == "sphere"), k, seed=n) + 1e4 * (option == "offset")
    centres, rows = np.split(on_sphere(points) if option == "sphere" else points, [k])
    weights = np.random.default_rng(n).exponential(size=n) if option == "weights" else None
    return centres, Block(
        with_gaps(rows, 0.2 * (option == "gaps")), weights, None, option == "gaps"
    )


def search(start, block, option):
    return moves.search(
        block, start, np.random.default_rng(0), option == "sphere", None, 20, np.inf
    )


def inertia_of(rows, weights, labels):
    groups = (labels == label for label in np.unique(labels))
    return sum(
        weights[at] @ ((rows[at] - np.average(rows[at], 0, weights[at])) ** 2).sum(1)
        for at in groups
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("option", ["", "weights", "gaps", "offset", "sphere"])
@pytest.mark.parametrize("n_steps", [1, 2, 4])
def test_the_compiled_loop_takes_the_steps_of_the_python_loop(shape, option, n_steps):
    centres, block = make_case(*shape, option)
    spherical = option == "sphere"
    model = KMeansEM(overshoot=not spherical, spherical=spherical)
    expected = em.fit(
        model, Items([block], shape[0], 1), model.start(centres.copy()), tol=0, max_iter=n_steps
    )
    inertia = moves.descend(lay_out(block, shape[2], spherical), centres, Pace(n_steps, 0.0, False))
    assert_allclose(centres, expected.params.centres, 1e-10, 1e-10)
    assert_allclose(inertia, -expected.log_likelihood, 1e-9)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("option", ["", "weights", "gaps", "sphere"])
def test_the_search_reports_what_its_centres_give_and_beats_its_start(shape, option):
    start, block = make_case(*shape, option)
    found = search(start, block, option)
    squared = squared_distances(block.rows, found.centres)
    weights = np.ones(shape[0]) if block.weights is None else block.weights
    assert_array_equal(found.labels, squared.argmin(1))
    assert_allclose(found.inertia, weights @ squared.min(1), 1e-10)
    assert found.inertia <= moves.settle(block, start, option == "sphere").inertia * (1 + 1e-12)


@pytest.mark.parametrize("option", ["", "weights"])
def test_after_the_search_no_row_would_gain_by_moving(option):
    start, block = make_case(60, 6, 5, option)
    found = moves.search(block, start, np.random.default_rng(0))
    weights = np.ones(60) if block.weights is None else block.weights
    assert_allclose(inertia_of(block.rows, weights, found.labels), found.inertia)
    for row, label in np.ndindex(60, 5):
        moved = np.where(np.arange(60) == row, label, found.labels)
        assert inertia_of(block.rows, weights, moved) >= found.inertia * (1 - 1e-9)


@pytest.mark.parametrize("shape", [*SHAPES, (90, 3, 14)])
@pytest.mark.parametrize("option", ["", "weights", "gaps", "offset", "sphere"])
def test_the_stand_ins_take_the_same_path(shape, option):
    start, block = make_case(*shape, option)
    start[-1] = start[0]  # so that a cluster begins empty

    def outcomes():
        draws, rows = np.random.default_rng(0).random((shape[2], 3)), np.nan_to_num(block.rows)
        seeds = spread_rows(rows, np.linspace(1, 2, len(rows)), draws)
        settled = moves.settle(block, start, option == "sphere")
        return seeds, *settled, *search(start, block, option)

    compiled = outcomes()
    with standing_in():
        for plain, expected in zip(outcomes(), compiled, strict=True):
            assert_allclose(plain, expected, 1e-9, 1e-9)


@pytest.mark.usefixtures("either_path")
def test_an_empty_cluster_gets_a_row():
    start, block = make_case(200, 2, 5)
    start[3:] = 1e3
    assert len(np.unique(moves.settle(block, start).labels)) == 5
