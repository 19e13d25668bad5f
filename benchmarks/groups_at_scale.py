"""Time and peak memory of `cluster` on large tables, each in a process of its own.

uv run python benchmarks/groups_at_scale.py
uv run --with evoc python benchmarks/groups_at_scale.py evoc
"""

import resource
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import polars as pl

import miscela


def measurements(rng):
    truth = rng.integers(8, size=1_000_000)
    return rng.normal(0, 2, (8, 20))[truth] + rng.normal(size=(len(truth), 20)), truth


def embeddings(rng):
    truth = rng.choice(300, 100_000, p=rng.dirichlet(np.full(300, 3)))
    rows = rng.standard_normal((len(truth), 384), np.float32)
    rows += rng.normal(0, 0.5, (300, 384)).astype(np.float32)[truth]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return pl.DataFrame({"embedding": rows}), truth


def spots(rng):
    centres = np.column_stack(np.divmod(rng.permutation(64**2)[:2000], 64))
    truth = rng.integers(2000, size=100_000)
    return rng.normal(centres[truth], 0.05), truth


def write_parts(folder):
    """Ten million rows of 20 columns."""
    rng, centres = np.random.default_rng(0), np.random.default_rng(1).normal(0, 2, (8, 20))
    for part in range(40):
        rows = rng.normal(centres[rng.integers(8, size=250_000)])
        pl.DataFrame(rows).write_parquet(f"{folder}/{part}.parquet")


def streamed():
    with tempfile.TemporaryDirectory() as folder:
        write_parts(folder)
        start = time.perf_counter()
        found = miscela.cluster(folder, stream=True)
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"streamed: {seconds:.1f} s, {peak:.2f} GB, {len(found.model.weights)} groups of 8")


def evoc():
    """The peer on the embeddings, once it has compiled its code."""
    from evoc import EVoC
    from sklearn.metrics import adjusted_rand_score

    table, truth = embeddings(np.random.default_rng(0))
    rows = table["embedding"].to_numpy().copy()
    EVoC().fit_predict(rows[:5000])
    start = time.perf_counter()
    groups = EVoC().fit_predict(rows)
    print(
        f"EVoC: {time.perf_counter() - start:.1f} s, ARI {adjusted_rand_score(truth, groups):.2f}"
    )


def measure(name):
    table, truth = globals()[name](np.random.default_rng(0))
    start = time.perf_counter()
    groups = miscela.cluster(table).assign()["group"]
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    from sklearn.metrics import adjusted_rand_score

    print(f"{name}: {seconds:.1f} s, {peak:.2f} GB, ARI {adjusted_rand_score(truth, groups):.2f}")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        {"streamed": streamed, "evoc": evoc}.get(name, partial(measure, name))()
    for name in () if sys.argv[1:] else ("measurements", "embeddings", "spots", "streamed"):
        subprocess.run([sys.executable, __file__, name], check=True)
