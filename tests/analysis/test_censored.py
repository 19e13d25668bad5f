"""Cells such as <0.5, from the file to the summary and back out."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import miscela
from miscela import InputError, censoring
from miscela.analysis import applying
from miscela.analysis.options import Options
from miscela.progress import silent
from miscela.tables import ReadOptions, read_table, sources

RNG = np.random.default_rng(0)
GROUPS = RNG.integers(2, size=300)
VALUES = RNG.normal(2 + 5 * GROUPS).round(2)
CELLS = ["<1.5" if x < 1.5 else ">8" if x > 8 else str(x) for x in VALUES]
OTHERS = {name: RNG.normal(3 * GROUPS).round(2) for name in "yz"}


def words(analysis):
    return " ".join(str(analysis).split())


def test_a_cell_keeps_its_side_and_its_limit():
    values, sides = (
        np.array([0.0, -3.3, 1e-300, 1e150, 0.5, np.nan]),
        np.array([-1, 1, -1, 1, 0, 0]),
    )
    cells = censoring.censored(values, sides)
    assert_array_equal(censoring.is_censored(cells), sides != 0)
    assert_array_equal(censoring.is_above(cells[:4]), sides[:4] > 0)
    assert_allclose(censoring.at_limits(cells), values, rtol=2e-12)
    assert not censoring.has_censored(np.array([1e300, 1e308, np.inf, np.nan]))


@pytest.mark.parametrize(
    ("text", "values", "sides"),
    [
        ("x\n<0.5\n1\n2\n3.5\n>200\n", [0.5, 1, 2, 3.5, 200], [-1, 0, 0, 0, 1]),
        ("x\n< 0,5\n1\n2\n3,5\n≥ 9\n", [0.5, 1, 2, 3.5, 9], [-1, 0, 0, 0, 1]),
        ("x;y\n< 0,5;1\n1;1\n2;1\n3;1\n", [0.5, 1, 2, 3], [-1, 0, 0, 0]),
        (
            "x\n<=1\n≤2\n<-3\n>=1e3\n4\n5\n6\nNA\n",
            [1, 2, -3, 1e3, 4, 5, 6, None],
            [-1, -1, -1, 1] + [0] * 4,
        ),
        ("x,y\n<0.5 mg,1\n1 mg,1\n2 mg,1\n3 mg,1\n", [0.5, 1, 2, 3], [-1, 0, 0, 0]),
        ("x\n" + "<1\n" * 2500 + "2\n3\n4\n", [1] * 2500 + [2, 3, 4], [-1] * 2500 + [0] * 3),
    ],
    ids=range(6),
)
def test_spellings(tmp_path, text, values, sides):
    (path := tmp_path / "a.csv").write_text(text, encoding="utf-8")
    table = read_table(path)
    assert (table.frame["x"].to_list(), table.sides("x").tolist()) == (values, sides)


@pytest.mark.parametrize("bands", [["<=50K", ">50K"], ["<50", ">=50"], ["<18", "18-64", ">64"]])
def test_the_names_of_bands_stay_text(bands):
    assert read_table({"x": bands * 20}).frame["x"].to_list() == bands * 20


def test_a_top_coded_answer_is_a_category_where_it_is_fitted_as_one():
    table = {name: RNG.choice(["0", "1", "2", ">2"], 100) for name in "abc"}
    for model in miscela.fit(table, 1).model, miscela.Mixture().fit(table).model_:
        assert [*model.probabilities["a"]] == ["0", "1", "2", ">2"]


def test_a_missing_code_is_not_a_limit():
    table = read_table({"x": ["1", "2", "3", "99", ">99", "<1"]}, ReadOptions(missing=("99", "<1")))
    assert table.frame["x"].to_list() == [1, 2, 3, None, 99, None]


def test_frames_of_text_and_of_mixed_objects_agree_with_no_option():
    mixed = pd.DataFrame({"x": [cell if cell[0] in "<>" else float(cell) for cell in CELLS]})
    expected = miscela.fit({"x": CELLS}, 2).model.means
    assert_allclose(expected[:, 0], [VALUES[group == GROUPS].mean() for group in (0, 1)], atol=0.1)
    assert_allclose(miscela.fit(mixed, 2).model.means, expected)
    assert_allclose(miscela.Mixture(2, random_state=0).fit(mixed).means_, expected, atol=1e-4)


def test_the_summary_counts_them_and_they_stay_correlated():
    found = miscela.fit({"x": CELLS, **OTHERS}, 2, covariance="full")
    assert f"{CELLS.count('<1.5')} below and {CELLS.count('>8')} above a limit" in words(found)
    assert not found.warnings
    assert found.model.covariances.all()


def test_a_tied_covariance_ties_a_censored_column_too():
    found = miscela.fit({"x": CELLS}, 2, covariance="tied")
    assert found.to_dict()["n_parameters"] == 4
    assert found.model.covariances[0] == found.model.covariances[1]


def test_a_group_that_is_all_censored_is_distrusted():
    cells = [str(x) if group else "<0.5" for x, group in zip(VALUES, GROUPS, strict=True)]
    assert "next to no exact values in 'x'" in words(miscela.fit({"x": cells}, 2))


def test_they_are_written_as_they_came_and_scored(tmp_path):
    pl.DataFrame({"x": CELLS}).write_csv(path := tmp_path / "rows.csv")
    found = miscela.fit(path, 2, save=tmp_path / "model.json")
    for name, read in ("out.csv", pl.read_csv), ("out.parquet", pl.read_parquet):
        found.write(tmp_path / name)
        assert read(tmp_path / name)["x"].to_list() == CELLS
    assert found.assign()["x"].to_list() == CELLS
    scored = applying.score(tmp_path / "model.json", path, Options(), silent)
    assert scored["log_likelihood"] == pytest.approx(found.to_dict()["log_likelihood"])
    path.write_text("x\n<1\n<1\n")
    scored = applying.score(tmp_path / "model.json", path, Options(), silent)
    assert scored["mean_log_density"] == pytest.approx(np.log(found.model.cdf(1)))


def test_held_out_rows_are_compared_within_the_limits():
    values = np.random.default_rng(0).normal(size=2000).round(2)
    cells = ["<0" if x < 0 else str(x) for x in values]
    assert "look like them in every column" in words(miscela.fit({"x": cells}, 1, holdout=0.5))


def test_a_stream_finds_them_far_down_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_CELLS", 400_000)
    values = np.sort(np.random.default_rng(0).normal(size=120_000).round(3))
    cells = pl.Series("x", np.where(values > 1.5, ">1.5", values.astype(str)))
    cells.to_frame().write_parquet(path := tmp_path / "rows.parquet")
    assert not miscela.stream(path).file.head.censored
    found = miscela.fit(path, 1, stream=True)
    assert_allclose([found.model.means[0, 0], found.model.covariances[0, 0, 0]], [0, 1], atol=0.01)
    assert f"{np.sum(values > 1.5):,} censored cells, above a limit" in words(found)


def test_a_model_of_exact_values_takes_one_given_the_others():
    covariance = [[1.0, 0.6], [0.6, 2.0]]
    model = miscela.gaussian_mixture([1.0], [[0.0, 1.0]], [covariance], ["a", "b"])
    found = model.log_density({"a": ["0.5", "<0.5", "0.5"], "b": [">2", None, "2"]})
    expected = [
        stats.norm.logpdf(0.5) + stats.norm.logsf(2, 1.3, 1.64**0.5),
        stats.norm.logcdf(0.5),
        stats.multivariate_normal.logpdf([0.5, 2], [0, 1], covariance),
    ]
    assert_allclose(found, expected)
    both = stats.multivariate_normal([0, 1], covariance).cdf([0, np.inf], lower_limit=[-np.inf, 2])
    assert model.log_density({"a": ["<0"], "b": [">2"]}) == pytest.approx([np.log(both)], abs=0.01)


@pytest.mark.parametrize(
    "call",
    [
        lambda table: miscela.fit(table, 2, method="kmeans"),
        lambda table: miscela.cluster(table),
        lambda table: miscela.fit(table, 2, family="student"),
        lambda table: miscela.fit(table, 2, noise=True),
        lambda table: miscela.fit(table, 2, weights="x"),
        lambda table: miscela.KMeans(2).fit(table),
        lambda table: miscela.GaussianMixture(2).fit(table),
        lambda table: miscela.Mixture(2, families="poisson").fit(table),
        lambda table: miscela.Mixture(2).fit({**table, "x": VALUES}).partial_fit(table),
        lambda table: miscela.StudentMixture().fit({**table, "x": VALUES}).model_.predict(table),
        lambda table: miscela.fit(table, 1).model.impute(table),
    ],
)
def test_where_they_cannot_be_used_the_cause_is_named(call):
    with pytest.raises(InputError, match=r"[Cc]ensored"):
        call({"x": CELLS, **OTHERS})


@pytest.mark.parametrize(("letter", "n_parameters"), [("E", 4), ("V", 5)])
def test_a_lone_censored_column_takes_the_names_for_one_column(letter, n_parameters):
    found = miscela.fit({"x": CELLS}, 2, covariance=letter)
    assert found.to_dict()["n_parameters"] == n_parameters
    with pytest.raises(miscela.InputError, match="for a Gaussian column, and there is none"):
        miscela.fit({"x": [1, 2, 3, 5]}, 1, family="poisson", covariance=letter)
