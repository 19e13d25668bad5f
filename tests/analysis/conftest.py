import numpy as np
import polars as pl
import pytest

import miscela


@pytest.fixture(scope="session")
def penguins(examples):
    return examples / "penguins.csv"


@pytest.fixture(scope="session")
def three_groups(penguins):
    return miscela.fit(penguins, k=3, covariance="full")


@pytest.fixture
def pair():
    """Two groups that lie well apart, in turns."""
    rng = np.random.default_rng(0)
    side = np.arange(300) % 2
    a, b = rng.normal(size=(2, 300))
    return pl.DataFrame({"a": a + 10 * side, "b": b, "side": np.where(side, "right", "left")})
