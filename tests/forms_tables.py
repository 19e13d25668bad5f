"""Tables whose columns are not bell curves, and default fits of them."""

from functools import cache

import numpy as np
import polars as pl

import miscela


def bells(seed, n=400, k=2):
    """Three correlated columns of unit variance within each of k groups, and the groups."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, k, n)
    rows = rng.multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), n)
    return rows + np.outer(truth - (k - 1) / 2, [3, -2, 2]), truth, rng


CHANGES = {
    "skew": lambda x, _: np.c_[np.exp(3 + 0.6 * x[:, :2]), x[:, 2]],
    "long tail below": lambda x, _: np.c_[100 - np.exp(2 + 0.5 * x[:, :2]), (9 + x[:, 2]) ** 3],
    "limits": lambda x, _: np.c_[(x[:, 0] + 1.5).clip(0), x[:, 1].clip(-1.5, 1.5), x[:, 2]].round(
        2
    ),
    "zeros": lambda x, rng: np.c_[
        np.where(rng.random((len(x), 2)) < 0.3, 0, np.exp(4 + 0.5 * x[:, :2])), x[:, 2]
    ].round(2),
}


def table(kind, seed=0, **sizes):
    rows, truth, rng = bells(seed, **sizes)
    return pl.DataFrame(CHANGES[kind](rows, rng), schema=["a", "b", "c"], orient="row"), truth


@cache
def analysed(kind):
    return miscela.fit(table(kind)[0], k="1-3")
