"""Parquet files, folders, workbooks and frames, with the types that other programs give them."""

import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tables.two_groups import KEPT, SITED, TABLE, N, fit

import miscela
from miscela import InputError
from miscela.tables import read_table

ARROW = pa.table({name: TABLE[name].to_numpy() for name in TABLE})
pytestmark = pytest.mark.usefixtures("in_own_folder")


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_clean(analysis, columns=("length", "depth")):
    assert analysis.model.columns == list(columns)
    assert_allclose(analysis.model.means, fit(TABLE).model.means)


@pytest.mark.parametrize(
    ("log", "kind"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_table_with_a_log_is_refused(log, kind, tmp_path):
    for file in (tmp_path / "t" / log, tmp_path / "t/year=1/a.parquet"):
        file.parent.mkdir(parents=True)
        TABLE.to_parquet(file)
    for folder in (".", "t", "t/year=1"):
        with pytest.raises(InputError, match=kind):
            read_table(folder)


def test_a_file_beside_its_gzipped_copy_is_refused():
    for name in ("a.csv", "a.csv.gz"):
        TABLE.to_csv(name, index=False)
    with pytest.raises(InputError, match=r"a\.csv\.gz would repeat"):
        read_table(".")


def test_another_format_under_the_name_csv(tmp_path):
    TABLE.to_parquet("a.csv")
    TABLE.to_excel("b.xlsx")
    (tmp_path / "b.xlsx").rename("b.csv")
    for name, kind in (("a.csv", "parquet"), ("b.csv", "spreadsheet")):
        with pytest.raises(InputError, match=f"is not text but .*{kind}"):
            read_table(name)


@pytest.mark.parametrize("name", [None, "bird"])
def test_a_stored_index_is_not_fitted(name):
    frame = TABLE.set_axis(pd.Index(np.sort(np.tile(KEPT[:75], 2)), name=name))
    frame.to_parquet("t.parquet")
    frame.rename_axis(None).to_csv("t.csv")
    dd.from_pandas(frame, npartitions=3).to_parquet("t")
    for source in ("t.parquet", "t.csv", "t"):
        assert miscela.stream(source).names == ("length", "depth")
        assert_clean(fit(source, stream=True))
    assert_clean(analysis := fit(pa.table(frame)))
    assert analysis.assign()[2].to_pylist() == list(frame.index)


def test_a_time_zone_that_is_an_offset():
    seen = pa.array(1_700_000_000_000 + KEPT, pa.timestamp("ms", "+05:30"))
    pq.write_table(table := ARROW.append_column("seen", seen), "t.parquet")
    before = dict(os.environ)
    for source in (table, "t.parquet"):
        assert_clean(fit(source, out="o.csv"))
        assert pd.to_datetime(pd.read_csv("o.csv")["seen"]).tolist() == seen.to_pylist()
    assert os.environ == before


def test_pandas_types_in_parquet():
    periods = {name: pd.period_range("2010-01", periods=N, freq=name) for name in "MQD"}
    TABLE.assign(**periods, band=pd.interval_range(0, periods=N)).to_parquet("t.parquet")
    assert_clean(fit("t.parquet", out="o.csv"))
    written = pd.read_csv("o.csv")
    assert written["band"].nunique() == N
    for name, values in periods.items():
        assert written[name].tolist() == list(map(str, values))


def test_views_of_text():
    table = ARROW.append_column("site", pa.array(list(SITED["site"]), pa.string_view()))
    assert "site" in miscela.Mixture(2, random_state=0).fit(table).probabilities_
    assert_clean(fit(table.to_pandas(types_mapper=pd.ArrowDtype)))


def test_arrow_integers_past_the_precision_of_floats():
    values = 2**60 + KEPT * 2**50
    expected = miscela.KMeans(2, random_state=0).fit(values[:, None]).cluster_centers_
    table = pa.table({"size": values})
    for X in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert_allclose(miscela.KMeans(2, random_state=0).fit(X).cluster_centers_, expected)


@pytest.mark.parametrize("size", [-1, 2])
def test_a_named_column_of_lists_is_fitted_as_many(size):
    vectors = pa.array(TABLE.to_numpy().tolist(), pa.list_(pa.float64(), size))
    pq.write_table(pa.table({"v": vectors}), "t.parquet")
    for source, stream in ((pd.read_parquet("t.parquet"), False), ("t.parquet", True)):
        assert_clean(analysis := fit(source, columns="v", stream=stream), ["v[0]", "v[1]"])
        assert list(analysis.assign().columns[:2]) == ["v", "group"]
    assert miscela.stream("t.parquet").names == ("v[0]", "v[1]")


def test_lists_of_unequal_length_are_refused():
    with pytest.raises(InputError, match=r"row 9.*length is not 2"):
        fit(
            pl.DataFrame({"v": [[row, 1.5 * row] for row in map(float, range(9))] + [[1.0]]}),
            columns="v",
        )


def test_a_lone_value_in_a_mapping_fills_its_column():
    assert read_table({"a": [1, 2], "b": 3}).frame.rows() == [(1, 3), (2, 3)]


def test_a_column_may_have_the_name_of_a_method():
    frame = TABLE.set_axis(["to_frame", "iloc"], axis=1)
    assert_clean(fit(frame), frame.columns)
    assert miscela.KMeans(2).fit(frame).feature_names_in_.tolist() == ["to_frame", "iloc"]


def test_a_dask_frame_keeps_its_names():
    assert_clean(fit(dd.from_pandas(TABLE, npartitions=2)))


@pytest.mark.parametrize(
    "view",
    [
        lambda X: X,
        lambda X: X[:, 0],
        lambda X: {"a": X[:, 0]},
        lambda X: pl.DataFrame({"a": X[:, 0]}),
        lambda X: pa.table({"a": X[:, 0]}),
        lambda X: pd.DataFrame(X, copy=False),
    ],
)
def test_an_analysis_does_not_follow_its_array(view):
    X = TABLE.to_numpy().copy("F")
    analysis = fit(view(X))
    before = np.array(analysis.assign())
    X[:] = X[::-1].copy()
    assert_array_equal(np.array(analysis.assign()), before)
