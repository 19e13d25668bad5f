"""A Dask shuffle orders its rows anew each time that it runs."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from miscela import DiscriminantAnalysis, FitWarning, InputError, KMeans

_RNG = np.random.default_rng(0)
Y = _RNG.integers(0, 2, 600)
TABLE = pd.DataFrame({"a": _RNG.normal(12 * Y), "y": np.where(Y, "u", "t"), "w": 1.0 * Y})
TABLE = TABLE.assign(key=_RNG.integers(0, 40, 600), serial=_RNG.permutation(600))
FRAME = dd.from_pandas(TABLE, npartitions=4)
SHUFFLED = {
    "shuffle": FRAME.shuffle("key"),
    "sort": FRAME.sort_values("key"),
    "index": FRAME.set_index("key"),
}


@pytest.mark.parametrize("rows", [FRAME, *SHUFFLED.values()], ids=["plain", *SHUFFLED])
def test_classes_stay_with_their_rows(rows):
    fitted = DiscriminantAnalysis().fit(rows[["a"]], rows["y"], rows["w"] + 1)
    assert fitted.means_[:, 0] == pytest.approx(TABLE.groupby("y")["a"].mean())
    assert fitted.score(rows[["a"]], rows["y"]) == 1


def test_the_score_is_weighted():
    fitted = DiscriminantAnalysis().fit(TABLE[["a"]], TABLE["y"])
    y, weights = np.full(600, "u"), TABLE["key"].to_numpy()
    assert fitted.score(FRAME[["a"]], y, weights) == pytest.approx(np.average(Y, weights=weights))


@pytest.mark.parametrize("kind", SHUFFLED)
def test_what_is_matched_by_position_is_refused(kind):
    rows, fitted = SHUFFLED[kind], DiscriminantAnalysis().fit(TABLE[["a"]], TABLE["y"])
    for call in (
        lambda: KMeans(1).fit(rows[["a"]], sample_weight=rows["w"].to_dask_array()),
        lambda: DiscriminantAnalysis().fit(rows[["a"]], rows["y"].compute()),
        lambda: DiscriminantAnalysis().fit(TABLE[["a"]], rows["y"]),
        lambda: fitted.predict(rows[["a"]]),
    ):
        with pytest.raises(InputError, match="persist"):
            call()


def test_k_means_fits_and_warns_of_its_labels():
    rows = SHUFFLED["shuffle"]
    with pytest.warns(FitWarning, match="labels_"):
        fitted = KMeans(1).fit(rows[["a"]], sample_weight=rows["w"])
    assert fitted.cluster_centers_[0, 0] == pytest.approx(TABLE["a"][Y == 1].mean())


def test_predictions_line_up_where_the_order_is_fixed():
    fitted = DiscriminantAnalysis().fit(TABLE[["a"]], TABLE["y"])
    for rows in (SHUFFLED["shuffle"].persist(), FRAME.set_index("serial")):
        predicted, y = dask.compute(fitted.predict(rows[["a"]]), rows["y"])
        assert predicted.tolist() == y.tolist()
