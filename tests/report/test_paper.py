"""The figures and tables that go into a paper."""

from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binomtest

import miscela
from miscela import InputError, plots
from miscela.report.page import render

ITEMS = ["alcohol", "binge", "smoking", "cannabis", "parties", "truancy", "fights"]


@pytest.fixture(scope="module")
def survey(examples):
    return miscela.fit(examples / "survey.sav", "1-4", columns=ITEMS, intervals=True)


def heights_of(ax, k):
    return np.array([line.get_ydata() for line in ax.lines[:k]])


def test_the_profile_plot_shows_each_probability_with_its_interval(survey):
    ax, record = plots.profile_lines(survey), survey.to_dict()
    chances = np.transpose([record["probabilities"][item]["Yes"] for item in ITEMS])
    assert_allclose(heights_of(ax, 3), chances)
    estimates = [each for each in record["intervals"]["estimates"] if each["category"] == "Yes"]
    bars = [segment[:, 1] for group in ax.collections for segment in group.get_segments()]
    assert_allclose(bars, [(each["low"], each["high"]) for each in estimates])
    assert ax.get_ylabel() == "Probability of Yes"
    assert [label.get_text() for label in ax.get_xticklabels()] == ITEMS


def test_columns_on_different_scales_are_standardised(examples):
    table = pl.read_csv(examples / "wine.csv").select(pl.selectors.numeric())
    model = miscela.fit(table, 3, covariance="VVI").model
    scores = (model.means - table.to_numpy().mean(0)) / table.to_numpy().std(0)
    assert_allclose(heights_of(plots.profile_lines(model), 3), scores, atol=1e-3)


@pytest.mark.parametrize("lowest", [0, 1])
def test_ratings_show_their_mean_scores(lowest):
    rng, groups = np.random.default_rng(0), np.arange(200) % 2
    ratings = lowest + rng.binomial(4, 0.15 + 0.7 * groups[:, None], (200, 5))
    fit = miscela.fit(ratings, 2, family="ordinal", intervals=True, effort="quick")
    ax = plots.profile_lines(fit)
    means = [ratings[groups == group].mean(0) for group in range(2)]
    assert_allclose(heights_of(ax, 2), means, atol=0.02)
    assert (ax.get_ylabel(), len(ax.collections)) == ("Mean score", 2)
    middles = [[bar[:, 1].mean() for bar in group.get_segments()] for group in ax.collections]
    assert_allclose(middles, means, atol=0.05)


def test_a_long_questionnaire_is_summed_up_in_the_summary_and_whole_in_the_report():
    rng, groups = np.random.default_rng(0), np.arange(200) % 2
    scale = ["Strongly disagree", "Disagree", "Neither", "Agree", "Strongly agree"]
    codes = rng.binomial(4, 0.2 + 0.6 * groups, (8, 200))
    table = {f"trust_in_institution_{at}": np.take(scale, own) for at, own in enumerate(codes)}
    fit = miscela.fit(table, 2, family="ordinal", order=scale, effort="quick")
    line = next(x for x in str(fit).splitlines() if x.startswith("trust_in_institution_0"))
    means = [1 + codes[0, groups == group].mean() for group in range(2)]
    assert_allclose(sorted(map(float, line.split()[1:])), means, atol=0.02)
    html = render("page.html", fit._findings)
    assert all(f"{name} = {answer}" in html for name in table for answer in scale)
    labels = plots.profiles(miscela.fit(table, 2, effort="quick")).get_yticklabels()
    assert {label.get_text().split(" = ")[1] for label in labels} <= {*scale}


def test_the_bootstrap_keeps_each_rows_sampling_weight():
    values, weights = np.random.default_rng(0).normal(size=(2, 400))
    weights = 1000 * np.exp(0.8 * weights)
    fit = miscela.fit({"x": values, "w": weights}, 1, weights="w", intervals=True)
    mean = next(x for x in fit.to_dict()["intervals"]["estimates"] if x["quantity"] == "mean")
    pulls = weights * (values - np.average(values, weights=weights)) / weights.sum()
    assert mean["error"] == pytest.approx(np.linalg.norm(pulls), rel=0.1)


def test_a_probability_of_zero_is_not_taken_for_certain():
    answers = np.repeat([[0, 0, 0], [1, 1, 1]], [60, 40], axis=0)
    record = miscela.fit(answers, 2, intervals=True, effort="quick").to_dict()
    never = next(x for x in record["intervals"]["estimates"] if x["category"] == "1")
    wilson = binomtest(0, 60).proportion_ci(method="wilson")
    assert (never["low"], never["high"]) == pytest.approx(wilson, abs=1e-6)


def test_covariates_leave_intervals_like_those_without_them(examples, survey):
    options = {"columns": ITEMS, "covariates": "age", "intervals": True, "effort": "quick"}
    errors = [
        sorted(each["error"] for each in fit.to_dict()["intervals"]["estimates"])
        for fit in (survey, miscela.fit(examples / "survey.sav", 3, **options))
    ]
    assert_allclose(*errors, rtol=0.3)


def test_the_elbow_plot_shows_the_fit_table(survey):
    rows = survey.to_dict()["fit_table"]
    scores = [[row[name] for row in rows] for name in ("aic", "bic", "sabic")]
    assert_allclose(heights_of(plots.elbow(survey), 3), scores)
    with pytest.raises(InputError, match="analysis of a mixture"):
        plots.elbow(survey.model)


def test_the_reports_tables_are_plain_grids_of_text(survey):
    html = render("page.html", survey._findings)
    tables = [f"<table{each.split('</table>')[0]}</table>" for each in html.split("<table")[1:]]
    grids = {}
    for table in map(ElementTree.fromstring, tables):
        assert not any(len(cell) for row in table.iter("tr") for cell in row)
        assert len({len(row) for row in table.iter("tr")}) == 1
        grids[table.findtext("caption")] = [[x.text for x in row] for row in table.iter("tr")]
    header, *rows = grids["Fit by number of groups"]
    shown = [float(row[header.index("BIC")].replace(",", "")) for row in rows]
    assert_allclose(shown, [row["bic"] for row in survey.to_dict()["fit_table"]], atol=0.05)
    assert "Was in a fight = Yes" in html
