"""`by=` gives what a loop over the parts would, and loses no row."""

import json
import os
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import miscela
from miscela import FitWarning, InputError
from miscela.analysis import pipeline
from miscela.analysis.parts import fitting

QUICK = {"k": 2, "covariance": "full"}


@pytest.fixture
def sales():
    """Three stores in turns, whose two groups lie at different places."""
    rng, rows = np.random.default_rng(0), np.arange(360)
    store = np.array([7, 30, 112])[rows % 3]
    a, b = rng.normal(size=(2, 360))
    return pl.DataFrame({"store": store, "a": a + 9 * (rows % 2) + store, "b": b})


@pytest.fixture(params=["here", "in processes"])
def anywhere(request, monkeypatch):
    for name in "_SLOW_PART", "_SLOW_REST":
        monkeypatch.setattr(fitting, name, np.inf if request.param == "here" else 0)


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize(
    "options",
    [
        QUICK,
        {"k": "1-3", "covariance": "diag", "seed": 5},
        {"k": 2, "method": "kmeans"},
        QUICK | {"holdout": 0.2, "holdout_by": "random"},
        QUICK | {"weights": "n", "unusual": 0.05},
        QUICK | {"columns": ["a", "kind"]},
        {"k": 2, "given": "b"},
    ],
    ids=str,
)
def test_each_part_is_what_its_rows_alone_give(sales, options):
    sales = sales.with_columns(
        n=pl.int_range(360) % 2 + 1, kind=pl.format("k{}", pl.int_range(360) % 2 + pl.col("store"))
    )
    parts = miscela.fit(sales, by="store", n_jobs=2, **options)
    assert list(parts) == [7, 30, 112]
    assigned = parts.assign()
    assert assigned[sales.columns].equals(sales)
    for store, part in parts.items():
        alone = miscela.fit(sales.filter(store=store), n_jobs=1, **options)
        assert isinstance(part, miscela.Analysis)
        assert part.model.columns == alone.model.columns
        assert_array_equal(part.model.means, alone.model.means)
        assert part.to_dict()["selection"] == alone.to_dict()["selection"]
        assert part.assign().equals(alone.assign())
        assert assigned.filter(store=store).equals(alone.assign())


@pytest.mark.usefixtures("anywhere")
def test_cluster_takes_it_too(sales):
    parts = miscela.cluster(sales, by="store")
    assert [part.to_dict()["n_groups"] for part in parts.values()] == [2, 2, 2]
    assert len(parts[30].regroup(3).model.weights) == 3
    assert "3 with 2 groups" in str(parts)


@pytest.mark.usefixtures("anywhere")
def test_one_start_gives_all_the_parts_the_same_numbers(sales):
    sales = sales.with_columns(a=pl.col("a") - pl.col("store"))
    start = miscela.gaussian_mixture([0.5, 0.5], [[9.0, 0], [0, 0]], [np.eye(2)] * 2)
    for part in miscela.fit(sales, by="store", start=start, columns="a,b").values():
        assert_allclose(part.model.means[:, 0], [9, 0], atol=0.5)


@pytest.mark.usefixtures("anywhere")
def test_parts_that_fail_are_told_and_the_others_go_on(sales, tmp_path):
    lines = ["5,1.5,2.5", "6,oops,1", "6,1,2", "8,inf,1", "8,1,2", "9,,1", "9,,2", "9,,3"]
    (path := tmp_path / "sales.csv").write_text(sales.write_csv() + "\n".join(lines))
    with pytest.warns(FitWarning, match="could not be fitted") as caught:
        parts = miscela.fit(path, by="store", out=tmp_path / "out.csv", **QUICK)
    assert (list(parts), list(parts.failures), len(caught)) == ([7, 30, 112], [5, 6, 8, 9], 4)
    assert "2 groups need at least as many rows" in parts.failures[5]
    assert "line 363, column 'a': 'oops'" in parts.failures[6]
    assert "line 365, column 'a': 'inf'" in parts.failures[8]
    assert 5 not in parts
    with pytest.raises(KeyError, match="store = 5 could not be fitted"):
        parts[5]
    written = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert written["group"].is_null().to_list() == [False] * 360 + [True] * 8
    assert written["a"][361] == "oops"
    assert_array_equal(
        parts[112].model.means, miscela.fit(sales, by="store", **QUICK)[112].model.means
    )
    assert [each["n_rows"] for each in parts.to_dict()["failures"]] == [1, 2, 2, 3]
    assert "4 that failed" in str(parts)


def test_it_is_an_error_if_every_part_fails(sales):
    with pytest.raises(InputError, match=r"No part could be fitted.*200 groups need"):
        miscela.fit(sales, 200, by="store")


def test_rows_with_no_value_are_a_part_and_text_stays_text(sales):
    frame = sales.to_pandas().set_axis(np.arange(360)[::-1])
    frame["store"] = frame["store"].map({7: "NA", 30: "007", 112: None})
    with pytest.warns(FitWarning, match="120 rows had no value of store"):
        parts = miscela.fit(frame, by="store", **QUICK)
    given = frame.copy()
    frame["a"] = 0.0
    assert list(parts) == ["007", "NA", None]
    pd.testing.assert_frame_equal(parts.assign()[given.columns], given)
    pd.testing.assert_frame_equal(parts[None].assign(), parts.assign()[given["store"].isna()])


@pytest.mark.usefixtures("anywhere")
def test_a_typo_is_judged_within_its_part_and_named_by_its_line(sales, tmp_path):
    sales[300, "a"] = 112.0
    sales.write_csv(tmp_path / "sales.csv")
    parts = miscela.fit(tmp_path / "sales.csv", by="store", **QUICK)
    assert parts.warnings[0].startswith("store = 7: Possible typo at line 302")


def test_several_columns_give_tuples_and_safe_file_names(sales, tmp_path):
    sales = sales.with_columns(region=pl.Series(["../up", "x"])[np.arange(360) // 180])
    parts = miscela.fit(sales, by=["region", "store"], save=tmp_path / "m.json", **QUICK)
    assert len(list(tmp_path.iterdir())) == len(parts) == 6
    saved = miscela.load(tmp_path / "m-..%2Fup,30.json")
    assert_array_equal(saved.means, parts["../up", 30].model.means)
    assert json.loads(json.dumps(parts.to_dict()))["parts"][0]["value"] == ["../up", 7]


def test_parts_can_be_sent_to_another_process(sales):
    parts = miscela.fit(sales, 2, by="store", method="kmeans")
    assert pickle.loads(pickle.dumps(parts)).to_dict() == parts.to_dict()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "a"}, "360 rows into 360 parts"),
        ({"by": "shop"}, "no column 'shop'"),
        ({"columns": "store,a"}, "another job"),
        ({"stream": True}, "--by cannot be combined with --stream"),
        ({"checkpoint": "c"}, "--by cannot be combined with --checkpoint"),
        ({"by": "name", "save": "m.json", "as_typed": True}, "ignores letter case"),
    ],
)
def test_refusals(sales, options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sales = sales.with_columns(name=pl.Series(["n", "N"] * 180))
    with pytest.raises(InputError, match=cause):
        miscela.fit(sales, 2, **{"by": "store"} | options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("bad", "family"), [("ERR", "gaussian"), ("-1", "poisson")])
def test_many_parts_with_bad_cells_are_each_named_after_one_pass(bad, family, monkeypatch):
    cells = [bad if at in range(40, 60) else str(at % 7) for at in range(400)]
    table = pl.DataFrame({"sensor": np.arange(400) % 40, "count": cells})
    plans, plan = [], pipeline.plan
    monkeypatch.setattr(pipeline, "plan", lambda *given: plans.append(1) or plan(*given))
    with pytest.warns(FitWarning):
        parts = miscela.fit(table, 1, by="sensor", columns="count", family=family)
    assert (list(parts), len(plans)) == (list(range(20, 40)), 2)
    for sensor in range(20):
        assert f"row {40 + sensor}, column 'count': '{bad}' is not" in parts.failures[sensor]


def test_long_names_get_files_of_their_own(sales, tmp_path):
    names = [f"Магазин на Ленинградском проспекте, {'второй ' * 30}этаж {at}" for at in range(3)]
    sales = sales.with_columns(store=pl.Series(names * 120))
    parts = miscela.fit(sales, by="store", save=tmp_path / "m.json", **QUICK)
    saved = {path.read_text("utf-8") for path in tmp_path.glob("m-Магазин_на_*.json")}
    assert saved == {parts[name].model.dumps() for name in names}


@pytest.mark.filterwarnings("ignore::miscela.FitWarning")
def test_a_failed_part_loses_its_earlier_files_and_no_others(sales, tmp_path):
    files = {"save": "m.json", "rules": "r.json", "report": "p.html"}
    options = {"by": "store", "k": 2, "effort": "quick"} | {x: tmp_path / files[x] for x in files}
    sales = sales.filter(pl.col("store") < 100)
    miscela.cluster(sales, **options)
    sales[1, "a"] = np.inf
    assert "m-30.json" in miscela.cluster(sales, **options).failures[30]
    assert {path.name for path in tmp_path.iterdir()} == {"m-7.json", "r-7.json", "p-7.html"}
    (other := tmp_path / "r-30.json").write_text('{"mine": 1}')
    with pytest.raises(InputError, match="not a miscela model"):
        miscela.cluster(sales, **options)
    assert other.exists()


def test_the_parts_of_a_lost_worker_are_fitted_here(sales, monkeypatch):
    expected = miscela.fit(sales, by="store", **QUICK).to_dict()
    for name in "_SLOW_PART", "_SLOW_REST":
        monkeypatch.setattr(fitting, name, 0)
    monkeypatch.setattr(fitting, "count_threads", lambda _: 2)
    monkeypatch.setattr(fitting, "_attempt_in_worker", lambda *_: os._exit(1))
    assert miscela.fit(sales, by="store", **QUICK).to_dict() == expected
