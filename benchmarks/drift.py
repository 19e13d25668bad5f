"""How often `miscela score` says that rows have drifted: when they have not, and when they have.

uv run python benchmarks/drift.py [--fits N]
"""

import argparse
import tempfile
import warnings
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import page
import polars as pl

import miscela
from miscela.analysis.applying import score
from miscela.analysis.options import Options
from miscela.progress import silent

_FITTED, _NEW = (60, 300, 5_000), (3, 50, 1_000, 30_000)


def _grouped(rng, n_rows, n_columns=4):
    return 4.0 * rng.integers(3, size=(n_rows, 1))[:, [0] * n_columns]


def _gaussian(rng, n):
    return rng.normal(_grouped(rng, n))


def _wide(rng, n):
    return rng.normal(_grouped(rng, n, 20))


def _skewed(rng, n):
    return _grouped(rng, n) + rng.lognormal(0, 1, (n, 4))


def _heavy(rng, n):
    return _grouped(rng, n) + rng.standard_t(2.5, (n, 4))


def _counts(rng, n):
    return rng.poisson(rng.gamma(2, 1 + _grouped(rng, n)))


def _with_gaps(rng, n):
    return np.where(rng.random((n, 4)) < 0.15, np.nan, _skewed(rng, n).round())


def _categories(rng, n):
    return np.char.add("c", np.minimum(rng.zipf(1.6, (n, 4)), 200).astype(str))


_CASES = {
    "Gaussian groups, the true model": (_gaussian, {"covariance": "full"}),
    "The same in 20 columns": (_wide, {"covariance": "full", "k": 2}),
    "Skewed, fitted as spheres": (_skewed, {"covariance": "spherical", "k": 2}),
    "Skewed, fitted by k-means": (_skewed, {"method": "kmeans", "k": 8}),
    "Heavy tails, fitted as Gaussians": (_heavy, {"covariance": "full"}),
    "Overdispersed, fitted as Poisson": (_counts, {"family": "poisson"}),
    "Rounded, with gaps": (_with_gaps, {"covariance": "diag"}),
    "Many rare categories": (_categories, {"family": "categorical", "k": 2}),
}
_CHANGES = {
    "moves by 0.25 of its standard deviation": lambda x: x + 0.25 * x.std(),
    "moves by 0.5": lambda x: x + 0.5 * x.std(),
    "spreads by half as much again": lambda x: x.mean() + 1.5 * (x - x.mean()),
    "loses 5% of its values": lambda x: np.where(np.arange(len(x)) % 20, x, np.nan),
}


class _Bench:
    def __init__(self, folder):
        self._folder = Path(folder)

    def fit(self, rows, options):
        """Saved with its baseline, and as an estimator or an earlier release would save it."""
        table = pl.DataFrame(rows)
        model = miscela.fit(
            table, **{"k": 3, "effort": "quick"} | options, columns=table.columns
        ).model
        model.save(self._folder / "True.json")
        model._baseline = None
        model.save(self._folder / "False.json")

    def drifts(self, rows):
        pl.DataFrame(rows).write_parquet(path := self._folder / "new.parquet")
        for has_baseline in True, False:
            saved = self._folder / f"{has_baseline}.json"
            yield has_baseline, score(saved, path, Options(), silent)["drift"]


def false_alarms(bench, rng, n_fits):
    rows = []
    for name, (draw, options) in _CASES.items():
        alarms = defaultdict(list)
        for n_fitted, _ in product(_FITTED, range(n_fits)):
            bench.fit(draw(rng, n_fitted), options)
            for n_new in _NEW:
                for has_baseline, drift in bench.drifts(draw(rng, n_new)):
                    alarms[has_baseline].append(bool(drift.differences))
        rows.append([name, *(f"{sum(x)} of {len(x)}" for x in alarms.values())])
    return page.table(["Unchanged rows", "False alarms", "Without a baseline"], rows)


def power(bench, rng, n_fits):
    found, sizes = defaultdict(list), (200, 1_000)
    for _ in range(n_fits):
        bench.fit(_gaussian(rng, 2_000), {"covariance": "full"})
        for (name, change), n_new in product(_CHANGES.items(), sizes):
            rows = _gaussian(rng, n_new)
            rows[:, 0] = change(rows[:, 0])
            found[name, n_new].append(next(bench.drifts(rows))[1].columns == ["column_0"])
    rows = [[name, *(f"{np.mean(found[name, n]):.0%}" for n in sizes)] for name in _CHANGES]
    return page.table(["One column of four", *(f"Named, in {n:,} rows" for n in sizes)], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fits", type=int, default=10, help="for each kind and size of table")
    n_fits, rng = parser.parse_args().fits, np.random.default_rng(0)
    warnings.simplefilter("ignore", miscela.FitWarning)
    with tempfile.TemporaryDirectory() as folder:
        print(false_alarms(_Bench(folder), rng, n_fits), flush=True)
        print(f"\n{power(_Bench(folder), rng, 3 * n_fits)}")


if __name__ == "__main__":
    main()
