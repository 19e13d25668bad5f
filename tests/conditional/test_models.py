"""What a fitted model does: predicts, samples, saves, and is shown."""

import io
import json
import pickle
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, softmax
from typer.testing import CliRunner

import miscela
from miscela import InputError, plots
from miscela.cli import app


@pytest.fixture(params=["regression", "covariates"])
def fitted(request, everything, visits, profiles, crossing):
    return (everything, visits) if request.param == "regression" else (profiles, crossing)


def test_the_rows_scores_add_up_to_the_likelihood(fitted):
    analysis, table = fitted
    weights = table["n"].to_numpy() if "n" in table else np.ones(len(table))
    total = weights @ analysis.model.log_density(table)
    assert total == pytest.approx(analysis.to_dict()["log_likelihood"])
    assert_array_equal(analysis.assign()["group"], analysis.model.predict(table))


def test_a_model_comes_back_the_same(fitted, tmp_path):
    (analysis, table), path = fitted, tmp_path / "model.json"
    model = analysis.model
    model.save(path)
    for again in (miscela.load(path), pickle.loads(pickle.dumps(model))):
        assert_array_equal(again.predict_proba(table), model.predict_proba(table))
        assert again.sample(20, 0).equals(model.sample(20, 0))
        assert repr(again) == repr(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"share_coefficients": [[0, 0]]}, "share_coefficients must be an array of 2 by 4"),
        ({"given": ["other"]}, "predictors must be those of given and covariates"),
        ({"subject": "level"}, "columns must differ"),
    ],
)
def test_a_damaged_file_is_refused(everything, tmp_path, change, message):
    everything.model.save(path := tmp_path / "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        miscela.load(path)


def test_rows_without_a_response_follow_their_covariates(profiles):
    model, new = profiles.model, {"z": [-1, 2, np.nan]}
    intercept, slope = (each[1] for each in model.share_coefficients.values())
    expected = [*expit(intercept + slope * np.array([-1, 2])), model.weights[1]]
    assert_allclose(model.predict_proba(new)[:, 1], expected)
    assert_allclose(model.shares(new | {"level": [9, 9, 9]})[:, 1], expected)


def test_a_subjects_known_rows_inform_its_new_ones(everything):
    model, line = everything.model, everything.model.coefficients["level"]
    gaps = {"events": [np.nan] * 4, "cured": [np.nan] * 4, "age": [50] * 4, "site": ["west"] * 4}
    new = {"level": [4, 4, np.nan, np.nan], "dose": [4, 4, 3, 3], "patient": [1, 1, 1, 2]} | gaps
    each = line["intercept"] + 3 * line["dose"]
    assert_allclose(model.predict_response(new, by_group=True)[2, :, 0], each)
    assert_allclose(
        model.predict_response(new)[2:, 0], [each[1], model.shares(new)[3] @ each], 1e-6
    )


def test_samples_follow_the_model(everything, visits):
    model = everything.model
    rows, groups = model.sample(20_000, 0, with_groups=True)
    assert rows.columns == [*model.columns, "dose", "age", "site", "patient"]
    whole = rows.with_columns(group=groups).select("patient", "group", "age", "site").unique()
    assert whole.height == rows["patient"].n_unique()
    assert rows["age"].mean() == pytest.approx(visits["age"].mean(), abs=1)
    assert groups.mean() == pytest.approx(model.shares(rows)[:, 1].mean(), abs=0.02)
    means = model.predict_response(rows, by_group=True)[np.arange(20_000), groups]
    residuals = rows[model.columns].to_numpy() - means
    assert_allclose(residuals.mean(0), 0, atol=0.04)
    assert residuals[groups == 1, 0].std() == pytest.approx(model.residual_sd["level"][1], 0.03)
    assert model.sample(visits, 0)["dose", "site", "patient"].equals(
        visits["dose", "site", "patient"]
    )
    assert model.sample(0).height == 0


def test_the_command_line(visits, everything, tmp_path, monkeypatch):
    def run(command, status=0):
        result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    monkeypatch.chdir(tmp_path)
    visits.write_csv("visits.csv")
    visits.drop(everything.model.columns).write_csv("new.csv")
    record = json.loads(
        run(
            "fit visits.csv -k 2 --columns level,events,cured --given dose --covariates age,site "
            "--family events=poisson,cured=categorical --subject patient --weights n "
            "--effort quick --outcomes age --save model.json --out rows.csv --report page.html "
            "--json"
        ).stdout
    )
    assert record["bic"] == pytest.approx(everything.to_dict()["bic"])
    assert run("predict model.json visits.csv").stdout == (tmp_path / "rows.csv").read_text()
    scored = json.loads(run("score model.json visits.csv --weights n --json").stdout)
    assert scored["log_likelihood"] == pytest.approx(record["log_likelihood"])
    assert "lacks 'level'" in run("predict model.json new.csv --out new.parquet").stderr
    new = pl.read_parquet("new.parquet")
    assert_allclose(new["p_1"], everything.model.shares(visits)[:, 1], atol=1e-4)
    assert new["fitted_level"].null_count() == 0
    assert run("sample model.json -n 7 --with-groups").stdout.count("\n") == 8
    drawn = pl.read_csv(io.StringIO(run("sample model.json --at new.csv").stdout))
    assert drawn["dose"].equals(visits["dose"])
    assert "either -n" in run("sample model.json", 2).stderr
    assert "--stream" in run("predict model.json new.csv --stream", 2).stderr
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(text in page for text in ("Odds ratio", "Rate ratio", "BCH", "site=north"))


def test_odds_ratios_are_those_of_the_coefficients(profiles):
    slope = profiles.to_dict()["coefficients"][1]
    logs = slope["estimate"] + np.array([0, -1.96, 1.96]) * slope["standard_error"]
    ratios = [slope[f"odds_ratio{end}"] for end in ("", "_low", "_high")]
    assert_allclose(ratios, np.exp(logs), rtol=1e-4)
    assert "{:.2f}  {:.2f} to {:.2f}".format(*ratios) in str(profiles)
    assert "Odds ratio" in profiles._repr_html_()


def test_a_curve_follows_a_term_that_depends_on_its_axis(crossing):
    table = crossing.with_columns(square=pl.col("x") ** 2)
    analysis = miscela.fit(table, 1, columns="y", given="x,square,z")
    x, y = plots.regressions(analysis, ax=Figure().subplots()).lines[0].get_data()
    at = {"x": x, "square": x**2, "z": np.full(len(x), table["z"].mean())}
    assert_allclose(y, analysis.model.predict_response(at)[:, 0], atol=1e-9)


def test_a_legend_has_the_names_that_groups_were_given(profiles):
    ax = plots.shares(profiles.rename({0: "Calm"}), ax=Figure().subplots())
    assert ax.get_legend().get_texts()[0].get_text().startswith("Group 0 (Calm)")


def test_plots_suit_the_model(everything, profiles, crossing):
    x, y = plots.shares(profiles.model, crossing, ax=Figure().subplots()).lines[1].get_data()
    assert_allclose(y, profiles.model.shares({"z": x})[:, 1])
    assert plots.histogram(profiles, ax=Figure().subplots()).get_xlabel() == "level"
    with pytest.raises(InputError, match=r"Use plots\.regressions"):
        plots.scatter(everything)
    with pytest.raises(InputError, match="fitted with given"):
        plots.regressions(profiles)


@pytest.mark.parametrize("kind", ["regression", "covariates"])
def test_a_file_of_format_3_means_what_the_manual_says(kind, tmp_path):
    """They must load in every later release, so never write them again."""
    path = Path(__file__).parents[1] / "models" / "format_3" / f"{kind}.json"
    document, model = json.loads(path.read_text()), miscela.load(path)
    rows = {"pid": ["a", "a"], "arm": ["placebo"] * 2, "week": [0, 3]}
    rows |= {"score": [19.0, 17.5], "seizures": [5, 3], "relapse": ["yes", "no"]}
    scores, seizures = (np.array(rows[name])[:, None] for name in ("score", "seizures"))
    if kind == "regression":
        own = document["regressions"]
        line, rate, odds = ([[1, 0], [1, 3]] @ np.transpose(x["coefficients"]) for x in own)
        chances = stats.norm.pdf(scores, line, np.sqrt(own[0]["variances"]))
        chances *= stats.poisson.pmf(seizures, np.exp(rate)) * expit([[1], [-1]] * odds)
    else:
        chances = stats.poisson.pmf(seizures, np.ravel(document["parts"][0]["rates"]))
    joint = softmax(np.sum(document["share_coefficients"], 1)) * chances.prod(0)
    assert_allclose(model.predict_proba(rows), [joint / joint.sum()] * 2)
    assert model.log_density(rows).sum() == pytest.approx(np.log(joint.sum()))
    model.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == document
