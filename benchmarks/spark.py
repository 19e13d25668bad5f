"""Fits of a cached Spark DataFrame beside MLlib's, on a local Spark with two cores.

uv run python benchmarks/spark.py [--rows 5000000]
"""

import argparse
import os
import sys
import tempfile
import time

import numpy as np
import polars as pl
from pyspark.ml import clustering
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

import miscela

K, WIDTH = 8, 10


def timed(function):
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def main(n_rows, folder):
    rng = np.random.default_rng(0)
    rows = rng.normal(rng.normal(0, 2, (K, WIDTH))[rng.integers(K, size=n_rows)])
    pl.DataFrame(rows).write_parquet(f"{folder}/rows.parquet")
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.driver.maxResultSize": "32m",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    frame = spark.read.parquet(f"{folder}/rows.parquet").cache()
    vectors = VectorAssembler(inputCols=frame.columns, outputCol="features").transform(frame)
    frame.count()
    # Both sides load their code, and miscela starts its Python workers.
    miscela.KMeans(K).fit(frame.sample(0.002))
    clustering.KMeans(k=K, maxIter=2).fit(vectors.sample(0.002))

    ours, found = timed(lambda: miscela.KMeans(K, random_state=0).fit(frame))
    theirs, peer = timed(lambda: clustering.KMeans(k=K, seed=0).fit(vectors))
    share = found.inertia_ / peer.summary.trainingCost
    print(f"KMeans: {ours:.1f} s against {theirs:.1f}; {share:.4f} of its inertia", flush=True)
    ours, found = timed(lambda: miscela.GaussianMixture(K, random_state=0).fit(frame))
    print(f"GaussianMixture: {ours:.1f} s", flush=True)
    theirs, peer = timed(lambda: clustering.GaussianMixture(k=K, seed=0).fit(vectors))
    gain = found.score(rows) - peer.summary.logLikelihood / n_rows
    print(f"MLlib's {peer.summary.numIter} iterations: {theirs:.1f} s; {gain:+.4f} a row behind")

    wide = pl.DataFrame(rng.normal(size=(2000, 50)))
    spark.createDataFrame(wide.to_arrow()).createOrReplaceTempView("wide")
    query = miscela.KMeans(20).fit(wide).model_.to_sql("wide", "spark")
    print(f"The SQL of 20 centres in 50 columns: {timed(spark.sql(query).collect)[0]:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().rows, scratch)
