import numpy as np
import polars as pl
import pytest

from miscela.data import device, source
from miscela.tables import delimited, sources


@pytest.fixture
def small_pieces(monkeypatch):
    """Several blocks, batches and shares in a few thousand rows."""
    monkeypatch.setattr(source, "FEWEST_VALUES", 512)
    monkeypatch.setattr(sources, "BATCH_CELLS", 8 * 1100)
    monkeypatch.setattr(sources, "SHARE_CELLS", 8 * 900)
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 60_000)
    monkeypatch.setattr(device, "_BLOCK_VALUES", 3 * 1300)


@pytest.fixture(scope="session")
def survey():
    """Three sorted groups, with gaps, a long run of zero weights, and a few known labels."""
    rng = np.random.default_rng(0)
    groups = np.sort(rng.integers(3, size=3000))
    X = rng.normal(size=(3000, 3)) + 2.5 * np.eye(3)[groups]
    X[rng.integers(3000, size=200), rng.integers(3, size=200)] = np.nan
    weights = rng.integers(4, size=3000).astype(float)
    weights[1100:2250] = 0
    labels = np.where(rng.random(3000) < 0.02, groups, -1)
    weights[1080], labels[1080] = 1, 1
    return pl.DataFrame(X, list("abc")).with_columns(
        w=weights,
        label=labels,
        kind=np.array(["wren", "owl", "auk"])[groups],
    )
