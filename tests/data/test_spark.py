"""On a real local Spark, whose driver may receive only a small part of the table."""

import shutil
import sys

import numpy as np
import polars as pl
import pytest

import miscela
from miscela import InputError

pytestmark = pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")
NAMES = [f"x.{at}" for at in range(8)]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    session = pytest.importorskip("pyspark.sql").SparkSession
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.maxResultSize": "10m",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.files.maxPartitionBytes": "8m",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with session.builder.master("local[2,2]").config(map=settings).getOrCreate() as started:
            yield started


@pytest.fixture(scope="module")
def table():
    """32 MB of numbers, sorted by their groups."""
    rng, n = np.random.default_rng(0), 500_000
    truth = np.sort(rng.choice(3, n, p=[0.5, 0.3, 0.2]))
    rows = rng.normal(rng.normal(0, 3, (3, 8))[truth])
    others = {"id": np.arange(n), "kind": np.array([*"abc"])[truth], "pay": rng.normal(truth)}
    return pl.DataFrame(rows, NAMES).with_columns(**others)


@pytest.fixture(scope="module")
def frame(spark, table, tmp_path_factory):
    path = tmp_path_factory.mktemp("spark") / "table.parquet"
    table.write_parquet(path, row_group_size=50_000)
    return spark.read.parquet(str(path))


def labels(frame):
    """Of every 50th row."""
    some = pl.DataFrame(frame.where("id % 50 = 0").select("id", "group").toArrow())
    return some.sort("id")["group"].to_list()


def by_query(spark, frame, model, **options):
    frame.createOrReplaceTempView("rows")
    return spark.sql(model.to_sql("rows", "spark", **options))


def test_a_fit_is_that_in_memory_and_so_are_all_its_labels(spark, frame, table):
    options = {"covariance": "full", "outcomes": "pay"}
    found, local = (miscela.fit(each, 3, **options) for each in (frame, table))
    record, wanted = found.to_dict(), local.to_dict()
    assert record["log_likelihood"] == pytest.approx(wanted["log_likelihood"], abs=0.05)
    for name in "n_rows", "columns", "skipped":
        assert record[name] == wanted[name]
    assert record["unusual"]["n_rows"] == wanted["unusual"]["n_rows"]
    assert record["unusual"]["rows"][0]["place"] == wanted["unusual"]["rows"][0]["place"]
    assert record["comparisons"][0]["counts"] == wanted["comparisons"][0]["counts"]
    assert record["outcomes"]["pay"]["means"] == pytest.approx(wanted["outcomes"]["pay"]["means"])
    groups, some = local.model.predict(table)[::50].tolist(), frame.where("id % 50 = 0")
    assert found.assign().columns == local.assign().columns
    assert labels(found.assign()) == labels(found.model.predict(some)) == groups
    queried = by_query(spark, some, found.model, outputs=["group", "uncertainty"])
    assert (queried.columns, labels(queried)) == ([*table.columns, "group", "uncertainty"], groups)


def test_clusters_are_those_in_memory(spark, frame, table, tmp_path):
    found, local = (
        miscela.cluster(each, columns=NAMES[:5], effort="quick") for each in (frame, table)
    )
    groups = local.model.predict(table)[::50].tolist()
    assert found.model.weights == pytest.approx(local.model.weights)
    assert found.to_dict()["exemplars"] == local.to_dict()["exemplars"]
    assert labels(found.assign()) == groups
    for model in found.model, found.rules():
        queried = by_query(spark, frame.where("id % 50 = 0"), model)
        assert labels(queried) == model.predict(table)[::50].tolist()
    found.report(tmp_path / "page.html")


def test_a_task_that_fails_once_changes_nothing(frame, table, tmp_path):
    mark = tmp_path / "failed"

    def fail_once(batches):
        from pyspark import TaskContext

        task = TaskContext.get()
        for at, batch in enumerate(batches):
            if (at, task.partitionId(), task.attemptNumber()) == (1, 1, 0):
                mark.touch()
                raise OSError("a lost disk")
            yield batch

    numbers = frame.drop("id", "kind", "pay").toDF(*"abcdefgh")
    flaky = numbers.mapInArrow(fail_once, numbers.schema)
    found, local = (miscela.KMeans(3, random_state=0).fit(each) for each in (flaky, table[NAMES]))
    assert mark.exists()
    assert found.inertia_ == pytest.approx(local.inertia_, rel=1e-9)
    assert found.labels_.columns == [*"abcdefgh", "group"]


def test_gaps_categories_and_weights_are_read_as_in_memory(spark, examples, tmp_path):
    birds = pl.read_csv(examples / "penguins.csv", null_values="NA").with_row_index("id")
    birds = birds.with_columns(
        pl.col("id").cast(pl.Int64), w=1 + pl.col("id").cast(pl.Int64) % 3, group=pl.lit("own")
    )
    frame = spark.createDataFrame(birds.to_arrow(compat_level=pl.CompatLevel.oldest())).repartition(
        3
    )
    options = {"columns": "bill_length_mm,body_mass_g,island", "weights": "w", "covariance": "VVI"}
    found, local = (miscela.fit(each, 2, **options) for each in (frame, birds))
    assert found.to_dict()["log_likelihood"] == pytest.approx(
        local.to_dict()["log_likelihood"], abs=1e-3
    )
    assigned = pl.DataFrame(found.assign().toArrow()).sort("id")
    assert assigned["input_group", "group"].equals(local.assign()["input_group", "group"])
    found.write(tmp_path / "rows.parquet")
    assert pl.read_parquet(tmp_path / "rows.parquet").sort("id")["group"].equals(assigned["group"])


def test_bad_input_gets_its_own_message(spark):
    frame = spark.range(100).selectExpr("rand(0) AS x", "IF(id = 7, double('inf'), id) AS y")
    with pytest.raises(InputError, match="'y'"):
        miscela.GaussianMixture(2).fit(frame)
    with pytest.raises(InputError, match="--given cannot be combined with a Spark DataFrame"):
        miscela.fit(frame, given="x")
    with pytest.raises(InputError, match="no order"):
        miscela.KMeans(2).fit(frame, sample_weight=np.ones(100))


def test_the_query_knows_large_codes_that_are_held_as_doubles(spark):
    code = np.resize([1e7, 2.5e8], 120)
    rows = pl.DataFrame(
        {"id": range(0, 6000, 50), "code": code, "x": np.log(code) + np.arange(120) / 999}
    )
    model = miscela.Mixture(2, families={"code": "categorical"}).fit(rows.drop("id")).model_
    queried = by_query(spark, spark.createDataFrame(rows.to_arrow()), model)
    assert labels(queried) == model.predict(rows).tolist()
