import numpy as np
import pytest

from miscela.report.drawing.bins import aligned_edges

WIDTHS = [0.3, 1.3, 2.7, 7.0]


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(
    "grid",
    [
        np.arange(140.0, 200),
        np.arange(140.25, 200, 0.5),
        np.arange(1400, 2000).astype(np.float32) / np.float32(10),
        np.round(np.arange(55, 80) * 2.54, 1),
    ],
    ids=["whole", "offset", "single precision", "converted inches"],
)
def test_every_bin_holds_equally_many_points_of_the_grid(grid, width):
    grid = grid.astype(np.float64)
    counts, _ = np.histogram(grid, aligned_edges(np.repeat(grid, 3), width))
    assert counts.sum() == len(grid)
    assert len(set(counts[1:-1])) == 1


@pytest.mark.parametrize("width", WIDTHS[:2])
@pytest.mark.parametrize("n_rows", [150, 934])
def test_heights_heaped_on_whole_inches_get_bins_around_whole_inches(examples, width, n_rows):
    heights = np.loadtxt(examples / "heights.csv", delimiter=",", skiprows=1, usecols=0)[:n_rows]
    edges = aligned_edges(heights, width)
    np.testing.assert_allclose(np.diff(edges), 1)
    np.testing.assert_allclose(edges % 1, 0.45)


@pytest.mark.parametrize(
    "values", [[3.0], [1e20], [0.0, 1.0], np.random.default_rng(0).normal(size=500)]
)
@pytest.mark.parametrize("width", [0.0, 1e9])
def test_any_values_are_covered_by_a_readable_number_of_bins(values, width):
    edges = aligned_edges(np.array(values), width)
    assert edges[0] <= min(values) <= max(values) <= edges[-1]
    assert (np.diff(edges) > 0).all()
    assert 2 <= len(edges) <= 130
