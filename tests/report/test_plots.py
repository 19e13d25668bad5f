import io

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.text import Text
from scipy import stats

import miscela
from miscela import plots
from miscela.report.drawing.style import colour_of

TWO = miscela.gaussian_mixture(
    [0.3, 0.7], [[0, 0], [3, 1]], [[[1, -0.8], [-0.8, 1]], [[2, 0.5], [0.5, 1]]], ["a", "b"]
)


def tagged(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def drawn_texts(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return [text for text in figure.findobj(Text) if text.get_text()]


def test_a_histograms_curves_are_the_expected_counts_of_its_bars():
    model = miscela.gaussian_mixture([0.4, 0.6], [160, 176], [36.0, 36.0], ["height"])
    values, counts = np.unique(model.sample(300_000, seed=0).round(), return_counts=True)
    ax = plots.histogram(model, values, sample_weight=counts)
    assert sum(bar.get_height() for bar in ax.patches) == pytest.approx(300_000)
    x, y = ax.lines[1].get_data()
    expected = 300_000 * ax.patches[0].get_width() * 0.6 * stats.norm.pdf(x, 176, 6)
    np.testing.assert_allclose(y, expected)
    (cutoff,) = tagged(ax, "cutoff")[0].get_segments()
    assert cutoff[0, 0] == pytest.approx(168 + 36 / 16 * np.log(0.4 / 0.6))


def test_a_sample_of_many_rows_is_scaled_up_to_all_of_them():
    ax = plots.histogram(TWO, TWO.sample(150_000, seed=0), "b")
    assert sum(bar.get_height() for bar in ax.patches) == pytest.approx(150_000)


def test_a_collapsed_group_neither_flattens_the_bars_nor_runs_through_the_legend():
    model = miscela.gaussian_mixture([0.8, 0.2], [0, 1], [1.0, 1e-6])
    ax = plots.histogram(model, model.sample(500, seed=0))
    tallest = max(bar.get_height() for bar in ax.patches)
    assert ax.get_ylim()[1] < 2.5 * tallest
    assert max(line.get_ydata().max() for line in ax.lines) <= 1.5 * tallest


@pytest.mark.parametrize("inches", [3, 6, 12])
def test_a_legend_wraps_to_fit_above_the_rows(inches):
    model = miscela.gaussian_mixture([1 / 6] * 6, np.arange(12.0).reshape(6, 2), 1.0)
    X = model.sample(200, seed=0)
    ax = plots.scatter(model, X, ax=Figure((inches, 6)).subplots())
    box = ax.get_legend().get_window_extent()
    assert box.width <= ax.bbox.width
    assert box.y0 > ax.transData.transform(X)[:, 1].max()


def test_rows_that_are_left_out_are_owned_up_to():
    X = np.vstack([TWO.sample(300, seed=0), [1e6, 0], [0, np.nan]])
    assert "1 row hidden by gaps" in legend_of(plots.scatter(TWO, X))
    for ax in (plots.histogram(TWO, X, "a"), plots.scatter(TWO, X)):
        assert ax.get_xlim()[1] < 20
        assert "1 row off the scale" in legend_of(ax)


@pytest.mark.parametrize("units", [(1, 1), (1e-9, 1e12)])
def test_an_ellipse_holds_nine_tenths_of_its_group(units):
    model = miscela.gaussian_mixture(
        TWO.weights, TWO.means * units, TWO.covariances * np.outer(units, units)
    )
    X, groups = model.sample(40_000, seed=0, with_groups=True)
    first, second = tagged(plots.scatter(model, X), "ellipse")
    for group, ellipse in enumerate([first, second]):
        inside = Path(ellipse.get_xydata() / units).contains_points(X[groups == group] / units)
        assert inside.mean() == pytest.approx(0.9, abs=0.01)


def test_a_heavy_tailed_groups_ellipse_holds_nine_tenths_too():
    X = stats.multivariate_t([0, 0], [[2, 1], [1, 1]], df=3).rvs(10_000, random_state=0)
    (ellipse,) = tagged(plots.scatter(miscela.StudentMixture(1).fit(X), X), "ellipse")
    assert Path(ellipse.get_xydata()).contains_points(X).mean() == pytest.approx(0.9, abs=0.01)


def test_exactly_the_uncertain_rows_are_ringed_with_columns_matched_by_name():
    X = TWO.sample(400, seed=0)
    ax = plots.scatter(TWO, pl.DataFrame({"b": X[:, 1], "id": range(400), "a": X[:, 0]}))
    (rings,) = tagged(ax, "uncertain")
    np.testing.assert_array_equal(rings.get_offsets(), X[TWO.predict_proba(X).max(1) < 0.8])
    assert legend_of(ax)[:3] == ["Group 0: 30%", "Group 1: 70%", "Uncertain"]


def test_the_default_columns_are_those_that_part_the_groups():
    means = np.zeros((3, 5))
    means[1, 1] = means[2, 4] = 6
    model = miscela.gaussian_mixture([1 / 3] * 3, means, 1.0)
    ax = plots.scatter(model, model.sample(100, seed=0))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x1", "x4")


def test_groups_that_no_two_of_many_columns_part_are_projected_apart():
    model = miscela.gaussian_mixture([0.5, 0.5], [[0] * 60, [1.5] * 60], 1.0)
    X = model.sample(300, seed=0)
    X[::7, 3] = np.nan
    drawn = plots.scatter(model, X).collections[:2]
    left, right = sorted((points.get_offsets()[:, 0] for points in drawn), key=np.mean)
    assert len(left) + len(right) == 300
    assert right.min() - left.max() > 3


def test_each_region_has_the_colour_of_its_nearest_centre():
    X = np.random.default_rng(0).random((300, 2)) * [1, 3]
    fit = miscela.KMeans(4, random_state=0).fit(X)
    (image,) = plots.regions(fit, X).images
    pixels, (left, right, bottom, top) = image.get_array(), image.get_extent()
    for group, (x, y) in enumerate(fit.cluster_centers_):
        row, column = (y - bottom) / (top - bottom), (x - left) / (right - left)
        shade = pixels[int(row * pixels.shape[0]), int(column * pixels.shape[1]), :3]
        assert "#" + bytes(np.round(255 * shade).astype(np.uint8)).hex() == colour_of(group)


def test_selection_draws_each_score_and_rings_the_choice():
    X = TWO.sample(300, seed=0)
    mixture = miscela.GaussianMixture([1, 2], random_state=0).fit(X)
    curve, ring = plots.selection(mixture).lines
    assert list(curve.get_ydata()) == [entry["bic"] for entry in mixture.selection_]
    assert ring.get_xydata().tolist() == [[2, pytest.approx(mixture.bic(X))]]
    kmeans = miscela.KMeans([1, 2, 3], random_state=0).fit(X)
    curve, _ = plots.selection(kmeans).lines
    assert curve.get_ydata()[0] == pytest.approx(300 * X.var(0).sum())


def test_the_trace_ends_at_the_fitted_log_likelihood(heights):
    (curve,) = plots.trace(heights).lines
    assert curve.get_ydata()[-1] == pytest.approx(heights.model.log_density(heights.assign()).sum())


def test_simulated_rows_come_from_the_model_and_share_the_real_rows_scales():
    real, simulated = plots.simulated(TWO, TWO.sample(2000, seed=1) + 10)
    assert (real.get_xlim(), real.get_ylim()) == (simulated.get_xlim(), simulated.get_ylim())
    points = simulated.collections[0].get_offsets()
    np.testing.assert_allclose(points.mean(0), TWO.weights @ TWO.means, atol=0.15)


def test_a_table_of_frequencies_is_simulated_row_by_row():
    model = miscela.gaussian_mixture([1], [0], 9.0)
    values = np.arange(-9.0, 10)
    frequencies = 20_000 * stats.norm.pdf(values, 0, 3)
    axes = plots.simulated(model, values, sample_weight=frequencies)
    real, simulated = ([bar.get_height() for bar in ax.patches] for ax in axes)
    np.testing.assert_allclose(simulated, real, atol=4 * np.sqrt(frequencies.max()))


def test_categories_are_drawn_as_shares_and_counts(examples):
    table = pl.read_csv(examples / "penguins.csv")["species", "island"]
    fit = miscela.Mixture(2, random_state=0).fit(table)
    shown = {text.get_text() for text in drawn_texts(plots.profiles(fit).figure)}
    assert {
        "island = Dream",
        *(f"{p:.0%}" for p in fit.model_.probabilities["island"]["Dream"]),
    } <= shown
    assert sum(bar.get_width() for bar in plots.histogram(fit, table, "island").patches) == 344


@pytest.mark.parametrize(
    "plot", [plots.scatter, plots.pairs, plots.profiles, lambda fit: plots.histogram(fit, column=2)]
)
def test_users_text_is_never_read_as_mathematics(hostile, plot):
    texts = drawn_texts(np.ravel(plot(hostile))[0].figure)
    with_dollars = [text for text in texts if "$" in text.get_text()]
    assert with_dollars
    assert not any(text.get_parse_math() for text in with_dollars)
    assert not any("\x1b" in text.get_text() for text in texts)


def test_given_axes_are_the_only_ones_drawn_on(penguins):
    from matplotlib import pyplot

    axes = Figure().subplots(2, 2)
    assert plots.pairs(penguins, columns=["body_mass_g", 0], ax=axes) is axes
    assert axes[1, 0].get_xlabel() == "body_mass_g"
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("plot", "complaint"),
    [
        (lambda: plots.scatter(TWO), "give the rows"),
        (lambda: plots.scatter(TWO, np.empty((0, 2))), "no rows"),
        (lambda: plots.scatter(TWO, np.eye(2), ["a", "c"]), "no column 'c'"),
        (lambda: plots.scatter(TWO.marginal("a"), [1, 2]), "use histogram"),
        (lambda: plots.pairs(TWO, np.eye(2), ax=Figure().subplots()), r"shape \(2, 2\)"),
        (lambda: plots.histogram(miscela.GaussianMixture(), np.eye(2)), "fitted estimator"),
        (lambda: plots.selection(TWO), "an analysis or a fitted estimator"),
        (lambda: plots.simulated(miscela.KMeans(1).fit(np.eye(2)), np.eye(2)), "Fit a mixture"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_a_way_forward(plot, complaint):
    with pytest.raises(miscela.InputError, match=complaint):
        plot()
