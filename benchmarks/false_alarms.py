"""How often sound data draws a warning: `python benchmarks/false_alarms.py [FOLDER]`.

The folder holds `index.csv` (name, classes) and `data/NAME.csv.gz`, whose last column is `label`.
Each table is fitted with its number of classes. Without a folder, only typos are measured.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import page
import polars as pl

import miscela
from miscela.analysis.typos import find_fences
from miscela.data.memory import MemoryRows

TRIALS = 500
RNG = np.random.default_rng(1)
TAILS = {
    "normal": lambda shape: RNG.normal(size=shape),
    "t, 3 dof": lambda shape: RNG.standard_t(3, shape),
    "Cauchy": RNG.standard_cauchy,
    "lognormal": lambda shape: RNG.lognormal(0, 1.5, shape),
    "Pareto": lambda shape: RNG.pareto(1.5, shape),
}


def with_slip(shape):
    """Ages, of which one has a zero too many."""
    rows = RNG.normal(40, 12, shape)
    rows[0, 0] *= 10
    return rows


def typos():
    def rate(draw, shape):
        return f"{np.mean([bool(find_fences(MemoryRows(draw(shape)))) for _ in range(TRIALS)]):.0%}"

    shapes = [(30, 1), (100, 1), (100, 4), (500, 1), (500, 4), (5000, 4)]
    draws = [*TAILS.values(), with_slip]
    rows = [[f"{n:,} × {d}", *(rate(draw, (n, d)) for draw in draws)] for n, d in shapes]
    return page.table(["Table", *TAILS, "a real slip"], rows)


def tables(folder):
    index, warned = pl.read_csv(folder / "index.csv"), defaultdict(set)
    for name, k in index.select("name", "classes").iter_rows():
        table = pl.read_csv(folder / "data" / f"{name}.csv.gz", infer_schema_length=None)
        for warning in miscela.fit(table.drop("label"), k, covariance="diag").warnings:
            plain = re.sub(r"'[^']*'|[-\d.,%]+", "", warning)
            warned[" ".join(plain.split()[:6])].add(name)
    rows = [[start, len(names), ", ".join(sorted(names))] for start, names in warned.items()]
    return page.table(["Warning", f"Of {len(index)} tables", ""], sorted(rows))


if __name__ == "__main__":
    print(typos(), flush=True)
    for folder in sys.argv[1:]:
        print(f"\n{tables(Path(folder))}")
