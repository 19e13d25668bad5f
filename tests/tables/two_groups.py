"""A small table with two plain groups, and its lines as text."""

import numpy as np
import pandas as pd

import miscela

N = 150
SIDE = np.arange(N) % 2
_NOISE = np.random.default_rng(0).normal(size=(2, N))
TABLE = pd.DataFrame({"length": 40 + 10 * SIDE + 2 * _NOISE[0], "depth": 18 - 4 * SIDE + _NOISE[1]})
TABLE = TABLE.round(1)
SITED = TABLE.assign(site=["north", "south", "east"] * (N // 3))[["site", "length", "depth"]]
KEPT = np.sort(np.random.default_rng(1).choice(500, N, replace=False))  # after a filter


def text(table=TABLE, *inserted, **options):
    """As CSV, with further lines from line 21 on."""
    lines = table.to_csv(index=False, **options).splitlines()
    return "\n".join([*lines[:20], *inserted, *lines[20:], ""])


def fit(source, **options):
    return miscela.fit(source, **{"k": 2, "covariance": "full"} | options)
