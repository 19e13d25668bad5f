"""A fit that is interrupted and resumed reaches the same optimum, in fewer further passes."""

import numpy as np
import polars as pl
import pytest

import miscela
from miscela import GaussianMixture, KMeans
from miscela.tables import TableStream

N_ROWS = 3000


@pytest.mark.parametrize(
    "estimator",
    [
        GaussianMixture(3),
        GaussianMixture(3, search=False, n_init=2),
        GaussianMixture([2, 3], covariance_type="EII"),
        KMeans(3, init=np.eye(3, 2)),
    ],
    ids=["search", "plain starts", "selection", "k-means"],
)
def test_resuming(estimator, tmp_path, monkeypatch):
    def count_or_interrupt(*given):
        passes.append(1)
        if len(passes) == fatal:
            raise KeyboardInterrupt
        return read(*given)

    rng = np.random.default_rng(0)
    rows = rng.normal(3.5 * np.eye(3, 2)[rng.integers(3, size=N_ROWS)])
    pl.DataFrame(rows).write_parquet(tmp_path / "rows.parquet")
    X, read = miscela.stream(tmp_path / "rows.parquet"), TableStream.batches
    # As if the file were large: too large to compare candidates on, or to polish the fit on.
    monkeypatch.setattr("miscela.fitting.selection.select._COMPARISON_ROWS", 2000)
    monkeypatch.setattr("miscela.fitting.finish._POLISH_WORK", 0)
    monkeypatch.setattr(TableStream, "batches", count_or_interrupt)

    passes, fatal = [], None
    calm = estimator.set_params(random_state=0).fit(X).model_
    n_passes, passes, fatal = len(passes), [], len(passes) - 2
    with pytest.raises(KeyboardInterrupt):
        estimator.set_params(checkpoint=tmp_path / "fit.npz").fit(X)
    passes, fatal = [], None
    estimator.fit(X)
    assert len(passes) < n_passes
    assert estimator.converged_
    np.testing.assert_allclose(estimator.model_.means, calm.means, atol=5e-3)
