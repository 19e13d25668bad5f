import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot

import miscela

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def heights(examples):
    return miscela.fit(examples / "heights.csv", k="1-3")


@pytest.fixture(scope="session")
def penguins(examples):
    return miscela.fit(examples / "penguins.csv", k="2-3", covariance="full", holdout=0.1)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """An analysis in which every text that a user controls would do harm if it were obeyed."""
    rng = np.random.default_rng(0)
    group = np.arange(200) % 2
    table = pl.DataFrame(
        {
            "<script>alert(1)</script>": rng.normal(5 * group),
            r"$x$ $\oops{$": rng.normal(3 * group),
            "[b]\x1b[31m": np.where(rng.random(200) < 0.2 + 0.6 * group, "$a^$", "\x07"),
            "known": [
                ["<i>$_$", "{{ 7 * 7 }}"][g] if at < 20 else None for at, g in enumerate(group)
            ],
            "<img src=x>": np.where(group, "</td>\u202e", "\x1b]0;title\x07"),
        }
    )
    path = tmp_path_factory.mktemp("hostile") / "a&amp;b.parquet"
    table.write_parquet(path)
    return miscela.fit(path, k=2, covariance="full", columns=table.columns[:3], labels="known")
