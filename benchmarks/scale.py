"""Memory and time beyond the array in memory: files, memory maps and a Dask cluster.

    uv run python benchmarks/scale.py                   # growth, map and dask
    uv run python benchmarks/scale.py huge              # writes 6.4 GB, and deletes it again

All fits have 8 columns and 16 components with full covariances, in float64.
"""

import argparse
import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import page

import miscela

N_COLUMNS, N_COMPONENTS = 8, 16
PART_ROWS = 1_000_000


def truth():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(N_COMPONENTS, N_COLUMNS, N_COLUMNS)) / np.sqrt(N_COLUMNS)
    return miscela.gaussian_mixture(
        rng.dirichlet(np.full(N_COMPONENTS, 5.0)),
        2 * rng.normal(size=(N_COMPONENTS, N_COLUMNS)),
        factors @ factors.mT + 0.2 * np.eye(N_COLUMNS),
    )


def parts(n_rows):
    """The size and seed of each part."""
    return [(min(PART_ROWS, n_rows - start), start) for start in range(0, n_rows, PART_ROWS)]


def draw(n_rows, seed):
    return truth().sample(n_rows, seed)


def in_memory(n_rows):
    return np.concatenate([draw(*part) for part in parts(n_rows)])


def write_parquet(folder, n_rows):
    for index, (size, seed) in enumerate(parts(n_rows)):
        part = truth().sample(size, seed, table=True)
        part.write_parquet(folder / f"part-{index}.parquet", compression="lz4")


def streamed_fit(n_rows):
    """The peak resident memory, in MB, of the whole command with its default search."""
    with tempfile.TemporaryDirectory() as folder:
        if shutil.disk_usage(folder).free < 1.2 * n_rows * N_COLUMNS * 8:
            sys.exit(f"{folder} has no room for {n_rows:,} rows. Set TMPDIR, or lower --scale.")
        # Elsewhere, because a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_parquet, (Path(folder), n_rows))
        command = [Path(sys.executable).with_name("miscela"), "fit", folder, "--stream", "--json"]
        command += ["-k", str(N_COMPONENTS), "--covariance", "full"]
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            output = child.stdout.read()
            usage = os.wait4(child.pid, 0)[2]
        seconds = time.perf_counter() - began
    fit = json.loads(output)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    error = np.abs(np.array(fit["means"])[:, None] - truth().means).max(2).min(0).max()
    outcome = "converged" if fit["converged"] else "not converged"
    return peak, (
        f"{peak:,.0f} MB; {outcome} in {seconds:,.0f} s ({usage.ru_utime + usage.ru_stime:,.0f} s "
        f"of CPU), means within {error:.4f} of the truth"
    )


def growth(scale):
    streamed_fit(100_000)  # compiles the kernels, which takes memory of its own
    peaks = []
    for n_rows in (round(2e6 * scale), round(20e6 * scale)):
        peak, summary = streamed_fit(n_rows)
        peaks.append(peak)
        yield f"{n_rows:,} rows of Parquet", summary
    rise = peaks[1] / peaks[0] - 1
    yield "Growth of peak memory", page.judged(f"{rise:.0%} (aim 25%)", rise < 0.25)


def huge(scale):
    streamed_fit(100_000)
    n_rows = round(100e6 * scale)
    peak, summary = streamed_fit(n_rows)
    yield f"{n_rows:,} rows of Parquet (aim 1,000 MB)", page.judged(summary, peak < 1000)


class TimedMixture(miscela.GaussianMixture):
    """Notes the time whenever it reports an iteration."""

    def _report(self, stage, done, total):
        self.times.append(time.perf_counter())


def time_pass(X, n_passes=7):
    """The median seconds for one iteration of a fit, on two threads unless Dask runs it."""
    mixture = TimedMixture(
        N_COMPONENTS, means_init=truth().means, tol=0, max_iter=n_passes + 1, n_jobs=2
    )
    mixture.times = []
    mixture.fit(X)
    return float(np.median(np.diff(mixture.times)))


def memory_map(scale):
    X = in_memory(round(10e6 * scale))
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "rows.npy", X)
        sources = X, np.load(path, mmap_mode="r")
        held, mapped = np.min([[time_pass(each) for each in sources] for _ in range(3)], axis=0)
        write_parquet(Path(folder), len(X))
        streamed = time_pass(miscela.stream(folder))
    yield f"A pass over {len(X):,} rows in memory", f"{held:.3f} s"
    speed = f"{mapped:.3f} s, {held / mapped:.0%} of the speed (aim 80%)"
    yield "Memory map, in the page cache", page.judged(speed, held >= 0.8 * mapped)
    yield "Parquet, in the page cache", f"{streamed:.3f} s, {held / streamed:.0%} of the speed"


def on_workers(sizes_and_seeds):
    import dask
    import dask.array as da

    chunks = [
        da.from_delayed(dask.delayed(draw)(size, seed), (size, N_COLUMNS), np.float64)
        for size, seed in sizes_and_seeds
    ]
    return da.concatenate(chunks)


def traffic():
    """The bytes of one partition's task and of its result, which do not depend on its rows."""
    from miscela.context import Context
    from miscela.data.inputs import as_rows
    from miscela.fitting.problem import Problem
    from miscela.fitting.selection.select import select
    from miscela.fitting.settings import Settings

    rows = as_rows(draw(20_000, 0))
    rng = np.random.default_rng(0)
    run = select(Problem(rows, Settings(N_COMPONENTS), rng), Context(rng)).run
    task = partial(run.model.expect, run.params)
    return len(pickle.dumps(task)), len(pickle.dumps(rows.sum(task)))


def cluster(scale):
    from distributed import Client, LocalCluster

    n_rows = round(20e6 * scale)
    threads = time_pass(in_memory(n_rows))
    n_tiny = 250
    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as local, Client(local):
        workers = time_pass(on_workers(parts(n_rows)))
        overhead = time_pass(on_workers([(100, seed) for seed in range(n_tiny)]), 3) / n_tiny
    yield f"A pass over {n_rows:,} rows, two threads", f"{threads:.3f} s"
    cost = f"{workers:.3f} s, {workers / threads:.2f}× the time (aim 1.5×)"
    yield "Dask, two one-thread workers", page.judged(cost, workers <= 1.5 * threads)
    per_row, (out, back) = 2 * workers / n_rows, traffic()
    yield "A worker's time for a row", f"{per_row * 1e9:.0f} ns"
    yield "Dask's time for a partition", f"{overhead * 1e3:.1f} ms"
    yield "Traffic for a partition", f"{out / 1e3:.0f} kB out, {back / 1e3:.0f} kB back"


# Those that measure memory come first, while this process is still small.
SECTIONS = {"growth": growth, "huge": huge, "map": memory_map, "dask": cluster}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    options = parser.parse_args()
    chosen = set(options.sections or ["growth", "map", "dask"])
    if unknown := chosen - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)!r}")
    warnings.filterwarnings("ignore", "The fit did not converge")
    for name in filter(chosen.__contains__, SECTIONS):
        text = page.table(["Figure", "Measured"], list(SECTIONS[name](options.scale)))
        print(text, end="\n\n", flush=True)
        if options.scale == 1:
            page.write(f"scale {name}", text)


if __name__ == "__main__":
    main()
