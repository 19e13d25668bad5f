"""The bootstrap likelihood-ratio test. `benchmarks/inference.py` measures its level."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import miscela
from miscela import InputError, censoring
from miscela.budget import Budget
from miscela.context import Context
from miscela.data.inputs import as_rows
from miscela.fitting.inference import lrt
from miscela.fitting.problem import Problem
from miscela.fitting.selection.select import select
from miscela.fitting.settings import Settings
from miscela.fitting.support import UNSUPPORTED_OPTIONS, limits_of

rng = np.random.default_rng(0)
GROUPS = np.arange(120) % 2
TABLE = pl.DataFrame(
    {
        "x": rng.normal(10 + 5 * GROUPS).round(3),
        "n": rng.poisson(2 + 12 * GROUPS),
        "z": (Z := rng.normal(size=120)),
        "y": rng.normal(Z * (6 * GROUPS - 3), 0.5),
        "id": np.arange(120) % 30,
        "share": rng.random(120),
        "many": 1000,
    }
)
quick = partial(miscela.fit, lrt=True, effort="quick")


def results_of(analysis):
    names = "n_components", "lrt_statistic", "lrt_p", "lrt_replicates"
    return [tuple(map(row.get, names)) for row in analysis.to_dict()["fit_table"]]


def fitted(data, k, shape, rng, **settings):
    return select(Problem(data, Settings(k, shape, **settings), rng), Context(rng))


def test_banknote_agrees_with_the_multistart_bootstrap(shared):
    case = json.loads((shared / "reference" / "models.json").read_text())["lrt_banknote"]
    options = {"columns": case["columns"], "covariance": case["model"], "lrt": True}
    analysis = miscela.fit(shared / "reference" / case["file"], "1-4", **options)
    first, *others = results_of(analysis)
    assert first == (1, None, None, None)
    for (_, statistic, p, n_replicates), theirs in zip(others, case["tests"], strict=True):
        assert statistic == pytest.approx(theirs["statistic"], abs=0.01)
        expected = theirs["p_value_multistart"]
        assert p == pytest.approx(expected, abs=3 * (2 * expected * (1 - expected) / 999) ** 0.5)
        assert n_replicates == 999
    assert "supports 3 groups" in str(analysis)


@pytest.mark.parametrize(("k", "shape"), [(1, "E"), (2, "E"), (2, "V")])
def test_a_replicate_is_searched_as_well_as_a_real_table(k, shape):
    real = [
        fitted(as_rows(TABLE.select("x")), n, shape, np.random.default_rng(0)) for n in (k, k + 1)
    ]
    test = lrt._tally(real[0].problem, real[0].chosen, real[1].chosen, Budget(), 999)
    n_short = n_beyond = 0
    for seed in range(20):
        replicate = test.draw(own := np.random.default_rng(seed))
        rows = as_rows(replicate.sample.block.rows)
        fewer, more = (fitted(rows, n, shape, own).chosen for n in (k, k + 1))
        if not more.is_sound:
            continue
        gain = more.log_likelihood - fewer.log_likelihood + fewer.run.verdict.penalty
        n_short += not lrt.reaches(replicate, test.null, max(gain - 0.2, 0), test.plan, own)
        n_beyond += lrt.reaches(replicate, test.null, gain + 3, test.plan, own)
    assert n_short <= 2
    assert n_beyond <= 1


def test_a_replicate_has_the_gaps_of_each_repeated_row():
    rows = np.where(rng.random((120, 2)) < [0.3, 0], np.nan, TABLE.select("x", "z"))
    repeats = np.arange(120) % 3
    fit = fitted(as_rows(rows, repeats), 2, "VVV", rng)
    drawn = fit.problem.replicator(fit.chosen)(rng).sample.block
    assert_array_equal(np.isnan(drawn.rows), np.isnan(rows.repeat(repeats, 0)))


def test_new_values_are_censored_where_the_real_ones_were():
    cells = censoring.censored(
        np.array([[0.5, 3], [2, 9], [4, 1]]), np.array([[-1, 0], [0, 1], [0, 0]])
    )
    limits = limits_of(cells, as_rows(np.ones((1, 2))).columns)
    drawn = censoring.within(np.array([[0.1, -5], [70, 10]]), limits)
    assert_array_equal(drawn, [[cells[0, 0], -5], [70, cells[1, 1]]])


@pytest.mark.parametrize(
    "options", [{"columns": "x", "covariance": "V"}, {"columns": "n", "family": "poisson"}]
)
def test_a_seed_gives_the_same_test_on_any_number_of_threads(options, monkeypatch):
    monkeypatch.setattr("miscela.fitting.problem._THREADED_WORK", 0)
    first, second, other = (
        results_of(quick(TABLE, 3, n_jobs=n_jobs, seed=seed, **options))
        for n_jobs, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert first == second != other


@pytest.mark.parametrize(
    "options",
    [
        {"columns": "x,n", "family": {"n": "poisson"}},
        {"columns": "x", "family": "gamma"},
        {"columns": "x", "covariates": "z"},
        {"columns": "x", "subject": "id", "covariance": "E"},
        {"columns": "y", "given": "z"},
        {"columns": "limited"},
    ],
    ids=["mixed", "gamma", "covariates", "subjects", "regressions", "censored"],
)
def test_each_kind_of_model_finds_its_two_groups(options, monkeypatch):
    monkeypatch.setattr(lrt, "_REPLICATES", (39, 39, 39))
    limited = pl.when(pl.col("x") < 9).then(pl.lit("<9")).otherwise(pl.col("x").cast(str))
    two, three = results_of(quick(TABLE.with_columns(limited=limited), "2-3", **options))
    assert two[2:] == (1 / 40, 39)
    assert three[2] > 0.05
    assert three[2] * three[3] == pytest.approx(2)


def test_a_time_limit_leaves_fewer_replicates_and_says_so(monkeypatch):
    allows, asked = Budget.allows, []

    def runs_out(budget, step, share=1.0):
        asked.append(step)
        return allows(budget, step, 0.0 if asked.count("more replicates of the test") > 100 else 1)

    monkeypatch.setattr(Budget, "allows", runs_out)
    analysis = miscela.fit(TABLE, "1-3", columns="x", lrt=True, time_limit=1e6, n_jobs=1)
    assert [each[3] for each in results_of(analysis)] == [None, 50, 50]
    assert results_of(analysis)[1][2] == 1 / 51
    assert "Not tried: more replicates of the test" in analysis.warnings[0]


REFUSALS = {
    "labels": ({"labels": "id"}, "--labels"),
    "noise": ({"noise": True}, "--noise"),
    "fractional weights": ({"weights": "share"}, "fractional weights"),
    "very many rows": ({"weights": "many"}, "120,000 rows"),
    "limits that vary": ({"columns": "varied"}, "limits that vary, .*'varied'"),
}


@pytest.mark.parametrize("other", [other for names, other in UNSUPPORTED_OPTIONS if "lrt" in names])
def test_what_cannot_be_drawn_again_is_refused_by_name(other):
    options, words = REFUSALS[other]
    table = TABLE.with_columns(varied=pl.Series(["<9", "<12", *map(str, TABLE["x"][2:])]))
    with pytest.raises(InputError, match=f"--lrt cannot be combined with {words}"):
        miscela.fit(table, 2, lrt=True, **{"columns": "x"} | options)
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text("utf-8")
    assert re.search(rf"^\| `--lrt` \| .*{other}", page, re.MULTILINE)


def test_a_checkpoint_does_not_cost_the_test(tmp_path):
    options = {"columns": ["x"], "covariance": "E"}
    saved = quick(TABLE, 2, checkpoint=tmp_path / "fit.checkpoint", **options)
    assert results_of(saved)[-1][2] == results_of(quick(TABLE, 2, **options))[-1][2] == 1 / 200
