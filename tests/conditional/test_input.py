"""Awkward tables get the right answer or a clear message."""

import re
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import miscela
from miscela import InputError
from miscela.analysis.options import CONDITIONS
from miscela.fitting.support import UNSUPPORTED_OPTIONS

LINES = {"k": 2, "columns": "y", "given": "x", "effort": "quick"}
OTHERS = {
    "stream": {"stream": True},
    "scheduler": {"scheduler": "unused"},
    "checkpoint": {"checkpoint": "unused.npz"},
    "noise": {"noise": True},
    "labels": {"labels": "z"},
    "intervals": {"intervals": True},
    "holdout": {"holdout": 0.1},
    "criterion heldout": {"criterion": "heldout"},
    "unusual": {"unusual": 0.01},
    "lrt": {"lrt": True},
    **{name: {name: "z"} for name in ("outcomes", "given", "common", "covariates")},
    "kmeans": {"method": "kmeans"},
    "cluster": {},
}
REFUSED = [(x, other) for names, other in UNSUPPORTED_OPTIONS for x in names]
REFUSED = [(x, other) for x, other in REFUSED if x in CONDITIONS]
REFUSED += [(name, verb) for name in CONDITIONS for verb in ("kmeans", "cluster")]
REFUSED += [("outcomes", "kmeans")]
BY_RESPONSE = (
    "other families",
    "censored responses",
    "more than two categories",
    "correlated responses",
)


def says(analysis, pattern):
    return any(re.search(pattern, warning) for warning in analysis.warnings)


@pytest.mark.parametrize(("name", "other"), [x for x in REFUSED if x[1] not in BY_RESPONSE])
def test_an_unsupported_pair_is_refused_by_name(crossing, name, other, monkeypatch):
    monkeypatch.setattr("miscela.data.dask.scheduler.connect", lambda _: pytest.fail("connected"))
    call = miscela.cluster if other == "cluster" else miscela.fit
    with pytest.raises(InputError, match=f"--{name} cannot be combined with -*{other}"):
        call(crossing, **{name: "x"}, **OTHERS[other])


def test_the_manual_lists_each_refusal():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text("utf-8")
    rows = page.split("## Options")[1].splitlines()
    for name, other in REFUSED:
        assert any(re.search(rf"`--{name}`.* \| .*{other}", row) for row in rows), (name, other)


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        (pl.lit(3), {"given": "x,w"}, "'w' is the same in every fitted row"),
        (pl.lit("a"), {"covariates": "w"}, "'w' has 1 different value"),
        (pl.col("x") - 2 * pl.col("z"), {"given": "x,z,w"}, "'w' follows from 'x', 'z'"),
        (1 - pl.col("z"), {"covariates": "z,w"}, "'w' follows from 'z'.*--covariates"),
        (pl.lit(None, float), {"covariates": "w"}, "'w' of the data is empty"),
        (pl.lit(date(2020, 1, 1)), {"outcomes": "w"}, "The type of column 'w' is Date"),
        (pl.lit(np.inf), {"outcomes": "w"}, "column 'w'.* is infinite"),
        (pl.format("p{}", pl.row_index()), {"given": "w"}, "200 different values"),
        (pl.row_index() // 2, {"subject": "w", "covariates": "z"}, "Subject '0' has more than one"),
        (pl.row_index() // 2, {"subject": "w", "given": "w"}, "both the subject and a predictor"),
        (pl.when(pl.row_index() != 7).then(1), {"subject": "w"}, "row 7.* names no subject"),
        (pl.lit(1), {"subject": "w"}, "2 groups need at least as many subjects"),
        (pl.row_index() % 3, {"columns": "w", "family": "categorical"}, "response of 3 categories"),
        (pl.lit("a"), {"columns": "w"}, "'w' has only one value"),
        (pl.lit(1), {"family": "student"}, "--given cannot be combined with the student family"),
        (pl.lit(1), {"columns": "y,level", "covariance": "full"}, "with --covariance full"),
        (pl.lit(1), {"given": "x,x"}, "--given names 'x' more than once"),
        (pl.lit(1), {"given": "y"}, "'y' has another job"),
        (pl.lit(1), {"given": "levl"}, "no column 'levl'. The nearest: 'level'"),
    ],
)
def test_what_cannot_be_fitted_is_named(crossing, column, options, message):
    with pytest.raises(InputError, match=message):
        miscela.fit(crossing.with_columns(w=column), **LINES | options)


def test_a_subject_has_one_weight(visits, options):
    with pytest.raises(InputError, match="more than one value of the weight"):
        miscela.fit(visits.with_columns(n=pl.row_index() + 1), **options)


@pytest.mark.parametrize("gappy", ["x", "z"])
def test_rows_with_a_gap_in_a_predictor_are_left_out_aloud(crossing, gappy):
    table = crossing.with_columns(pl.when(pl.row_index() >= 5).then(gappy).alias(gappy))
    analysis, whole = (miscela.fit(x, covariates="z", **LINES) for x in (table, crossing[5:]))
    assert says(analysis, rf"5 rows have no value of {gappy} \(row 0, .* left out")
    assert analysis.to_dict()["bic"] == pytest.approx(whole.to_dict()["bic"])
    assert str(analysis).startswith("The 195 rows")
    rows = analysis.assign()
    assert rows["group"].is_between(0, 1).sum() == 200
    assert rows["log_density"].null_count() == 5 * (gappy == "x")


def test_a_covariate_need_only_be_in_one_row_of_a_subject(visits, options, everything):
    sparse = visits.with_columns(
        pl.when(pl.col("patient").is_last_distinct()).then(pl.col("age", "site"))
    )
    analysis = miscela.fit(sparse, **options)
    assert analysis.to_dict()["bic"] == pytest.approx(everything.to_dict()["bic"])
    assert not says(analysis, "left out")


def test_subjects_of_one_row_are_rows(crossing):
    table = crossing.with_columns(who=pl.format("{}", pl.row_index()))
    plain, named = (miscela.fit(table, subject=who, **LINES).to_dict() for who in (None, "who"))
    assert named["bic"] == pytest.approx(plain["bic"])


def test_subjects_are_told_apart_by_their_text(crossing, tmp_path):
    keys = ["7", "007", "12345678901234567890", "12345678901234567891", "A7"]
    crossing.with_columns(who=pl.Series(keys * 40)).write_csv(path := tmp_path / "table.csv")
    assert miscela.fit(path, subject="who", **LINES).to_dict()["n_subjects"] == 5


def test_a_separated_share_has_no_error_and_spoils_no_other(crossing):
    rare = (pl.col("level") < 3) & (pl.row_index() % 5 == 0)
    table = crossing.with_columns(rare=rare)
    analysis = miscela.fit(table, 2, columns="level", covariates="z,rare", covariance="E")
    errors = {each["term"]: each["standard_error"] for each in analysis.to_dict()["coefficients"]}
    assert errors["rare=True"] is None
    rest = miscela.fit(table.filter(~rare), 2, columns="level", covariates="z", covariance="E")
    assert errors["z"] == pytest.approx(rest.to_dict()["coefficients"][1]["standard_error"], 0.02)
    assert says(analysis, "no bound on 1 coefficient.*rare=True")
    assert "unbounded" in str(analysis)


def test_a_separated_response_is_told(crossing):
    analysis = miscela.fit(crossing.with_columns(y=pl.col("x") > 0.2), **LINES | {"k": 1})
    assert says(analysis, "no bound on 2 coefficients")
    assert analysis.to_dict()["converged"]


def test_a_model_that_is_not_identified_gives_no_errors(crossing):
    table = crossing.with_columns(y=pl.col("z") > 0, x=pl.col("x") > 0)
    record = miscela.fit(table, **LINES).to_dict()
    assert [each["standard_error"] for each in record["coefficients"]] == [None] * 4


def test_no_line_collapses_onto_a_few_rows():
    for seed in range(3):
        x, y = np.random.default_rng(seed).normal(size=(2, 60))
        model = miscela.fit(pl.DataFrame({"x": x, "y": y}), **LINES).model
        assert model.weights.min() * 60 > 5
        assert model.residual_sd["y"].min() > 0.05


def test_an_exact_line_is_told(crossing):
    analysis = miscela.fit(crossing.with_columns(y=2 * pl.col("x")), **LINES | {"k": "auto"})
    assert analysis.model.coefficients["y"]["x"] == pytest.approx([2])
    assert analysis.warnings == [next(w for w in analysis.warnings if "follows exactly" in w)]


def test_a_spent_time_limit_still_gives_an_answer(crossing):
    analysis = miscela.fit(crossing, time_limit=1e-9, **LINES | {"k": "2-4"})
    assert says(analysis, "time limit.*3 or more groups")
    assert analysis.model.n_components == 2
    assert analysis.to_dict()["converged"]


def test_a_fit_that_was_cut_short_gives_no_standard_errors(crossing):
    analysis = miscela.fit(pl.concat([crossing] * 120), time_limit=1e-9, **LINES)
    assert says(analysis, "time limit.*until it converged; standard errors")
    assert {each["standard_error"] for each in analysis.to_dict()["coefficients"]} == {None}
    assert not says(analysis, "callback|no bound")
