"""Patterns, Hive partitions and Delta tables, in memory and as streams."""

import datetime as dt
import json
import pickle
import sys
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import miscela
from miscela import InputError
from miscela.tables import TableStream, read_table, sources

ROWS = np.arange(240)
SALES = pl.DataFrame(
    {
        "amount": np.random.default_rng(0).normal(8.0 * (ROWS % 2)),
        "store": np.array([3, 14, 159, 2653, 58979, 323846])[ROWS % 6],
        "region": pl.Series(["north/east", "a=b c", None, "007"])[ROWS % 4],
    }
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "run=1").mkdir()
    monkeypatch.chdir(folder)


def write_hive(folder="sales", suffix="parquet"):
    """With Arrow, which leaves the keys out of the files."""
    from pyarrow import dataset

    keys = {"partitioning": ["store", "region"], "partitioning_flavor": "hive"}
    dataset.write_dataset(SALES.to_arrow(), folder, format=suffix, **keys)


def write_delta(folder="sales"):
    pytest.importorskip("deltalake")
    keys = {"partition_by": ["store"]}
    SALES.with_columns(amount=999.0).write_delta(folder, delta_write_options=keys)
    SALES[:100].write_delta(folder, mode="overwrite", delta_write_options=keys)
    SALES[100:].write_delta(folder, mode="append", delta_write_options=keys)


def whole(path):
    return read_table(path).frame


def streamed(path):
    return pl.concat(batch.frame for batch in TableStream(path).batches())


def in_shares(path):
    """As the workers of a cluster read it."""
    file = TableStream(path)
    light, shares = pickle.loads(pickle.dumps((file.without_rows(), file.shares())))
    return pl.concat(light.read_share(share, file.head.frame.columns).frame for share in shares)


def assert_same_rows(found, expected=SALES):
    assert_frame_equal(found, expected, check_row_order=False, check_column_order=False)


@pytest.mark.parametrize("read", [whole, streamed, in_shares])
@pytest.mark.parametrize(
    ("suffix", "path"),
    [("parquet", "sales"), ("csv", "sales"), ("parquet", "sales/**/*.parquet"), ("csv", "sales/*")],
)
def test_the_keys_of_partitions_become_columns(read, suffix, path):
    write_hive(suffix=suffix)
    Path("sales/_SUCCESS").touch()
    assert_same_rows(read(Path(path).absolute()))


def test_keys_that_the_files_hold_too_are_read_once():
    SALES.write_parquet("sales", partition_by="store")
    assert_same_rows(whole("sales"))


def test_a_pattern_picks_partitions():
    write_hive()
    assert_same_rows(whole("sales/store=1*"), SALES.filter(pl.col("store").is_in([14, 159])))


@pytest.mark.parametrize("stream", [False, True])
def test_keys_are_fitted_only_if_named_but_are_compared_and_written(stream):
    write_hive()
    analysis = miscela.fit("sales", k=2, stream=stream)
    record = analysis.to_dict()
    assert record["columns"] == ["amount"]
    assert record["skipped"] == dict.fromkeys(["store", "region"], "a partition key")
    assert {each["column"] for each in record["comparisons"]} == {"store", "region"}
    assert_same_rows(analysis.assign()[SALES.columns])
    assert miscela.stream("sales").names == ("amount",)
    named = miscela.fit("sales", k=1, columns=["store"], stream=stream)
    assert_allclose(named.model.means, [[SALES["store"].mean()]])


@pytest.mark.parametrize("suffix", ["csv", "txt"])
def test_a_pattern_reads_its_files_in_natural_order(suffix):
    for day, rows in zip((1, 2, 10), SALES[["amount"]].iter_slices(80), strict=True):
        rows.write_csv(f"day{day}.{suffix}")
    SALES.write_csv(f"other.{suffix}")
    assert_frame_equal(streamed(f"day*.{suffix}"), SALES[["amount"]])


def test_a_name_that_exists_is_no_pattern():
    SALES.write_parquet("a[1].parquet")
    SALES[:5].write_parquet("a1.parquet")
    assert_same_rows(whole("a[1].parquet"))
    with pytest.raises(InputError, match=r"no file or folder that matches 'b\*"):
        whole("b*.csv")


@pytest.mark.parametrize("pattern", ["*.csv", "**/*.csv"])
def test_no_output_may_fall_under_the_pattern(pattern):
    SALES.write_csv("a.csv")
    for out, cause in ("a.csv", "also an input"), ("groups.csv", "among the input files"):
        with pytest.raises(InputError, match=cause):
            miscela.fit(pattern, k=1, out=out)
    miscela.fit(pattern, k=1, out="groups.parquet")
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "groups.parquet"]


@pytest.mark.parametrize("read", [whole, streamed, in_shares])
def test_a_delta_table_gives_only_its_live_rows(read, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_CELLS", 1)
    monkeypatch.setattr(sources, "SHARE_CELLS", 1)
    write_delta()
    Path("sales").rename("our [sales]")
    assert_same_rows(read("our [sales]"))


def test_a_stream_keeps_to_its_version_of_a_delta_table():
    write_delta()
    stream = miscela.stream("sales", ["amount"])
    SALES.with_columns(amount=999.0).write_delta("sales", mode="append")
    assert_allclose(miscela.KMeans(1).fit(stream).cluster_centers_, [[SALES["amount"].mean()]])
    assert "Read version 3 of the Delta Lake table" in str(miscela.fit("sales", k=1))


@pytest.mark.parametrize("path", ["sales/store=3", "sales/*/*.parquet", "*/*/*.parquet", "."])
def test_the_files_of_a_delta_table_are_not_read_past_its_log(path):
    write_delta()
    with pytest.raises(InputError, match="Name the table's own folder"):
        whole(path)


def test_a_delta_table_that_lacks_a_file_is_refused():
    write_delta()
    for file in Path("sales/store=3").iterdir():
        file.unlink()
    with pytest.raises(InputError, match="Cannot read"):
        whole("sales")


def test_the_missing_extra_is_named(monkeypatch):
    Path("sales/_delta_log").mkdir(parents=True)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match='pip install "deltalake>='):
        whole("sales")


@pytest.mark.parametrize("size", [0, 100, -1])
def test_a_delta_table_with_a_cut_file_is_refused(size):
    SALES.write_delta("sales", delta_write_options={"partition_by": ["region"]})
    part = next(Path("sales").glob("region=a*/*.parquet"))
    part.write_bytes(part.read_bytes()[:size])
    with pytest.raises(InputError, match="cut short"):
        whole("sales")


@pytest.mark.parametrize("read", [whole, streamed])
def test_parquet_parts_need_no_ending(read):
    Path("sales").mkdir()
    for name, rows in ("000000_0", SALES[:100]), ("part-1.c000", SALES[100:]), ("old.bak", SALES):
        rows[["amount"]].write_parquet(f"sales/{name}")
    Path("sales/README").write_text("Sales")
    assert read("sales")["amount"].sort().equals(SALES["amount"].sort())
    assert len(read("sales/000000_0")) == 100


def test_linked_folders_are_read_once_and_not_written_to():
    for folder, rows in ("sales/year=1", SALES[:100]), ("archive", SALES[100:]), (".", SALES):
        Path(folder).mkdir(parents=True, exist_ok=True)
        rows.write_parquet(f"{folder}/part.parquet")
    for name, target in {"year=2": "../archive", "latest": "year=1", "up": "..", "me": "."}.items():
        Path("sales", name).symlink_to(target)
    assert whole("sales")["year"].to_list() == [1] * 100 + [2] * 140
    with pytest.raises(InputError, match="inside the input folder"):
        miscela.fit("sales", 1, out="archive/part.parquet")


@pytest.mark.parametrize("read", [whole, streamed])
def test_far_timestamps_from_spark_are_kept_and_so_are_nanoseconds(read):
    ends = [dt.datetime(9999, 12, 31, 1, 2, 3, 456789), dt.datetime(1, 1, 1), None]
    table = pa.table({"end": ends, "nested": [[{"end": end}] for end in ends]})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read("a.parquet").to_dicts() == table.to_pylist()
    fine = pl.DataFrame({"t": [1_700_000_000_123_456_789]}).cast(pl.Datetime("ns"))
    fine.write_parquet("b.parquet")
    assert_frame_equal(read("b.parquet"), fine)


@pytest.mark.parametrize("read", [whole, streamed])
@pytest.mark.parametrize("keys", [None, ["region", "store"]])
def test_far_timestamps_in_a_delta_table_from_spark_are_kept(read, keys):
    table = SALES.with_columns(
        end=dt.datetime(9999, 12, 31, tzinfo=dt.UTC), tags=pl.struct(a=pl.concat_list("store"))
    )
    table.write_delta("sales", delta_write_options={"partition_by": keys})
    [log] = Path("sales/_delta_log").glob("*.json")
    actions = [*map(json.loads, log.read_text().splitlines())]
    for added in (action["add"] for action in actions if "add" in action):
        part = Path("sales", unquote(added["path"]))
        as_spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        pq.write_table(pq.ParquetFile(part).read(), part, **as_spark)
        added["size"] = part.stat().st_size
    log.write_text("\n".join(map(json.dumps, actions)))
    found = read("sales").sort("amount")
    assert_frame_equal(
        found["amount", "end", "tags"], table.sort("amount")["amount", "end", "tags"]
    )
