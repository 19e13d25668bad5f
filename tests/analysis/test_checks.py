import json

import numpy as np
import polars as pl
import pytest

import miscela
from miscela.fitting.inference.bootstrap import match_groups


def errors_of(analysis, quantity):
    estimates = analysis.to_dict()["intervals"]["estimates"]
    return np.array([each["error"] for each in estimates if each["quantity"] == quantity])


def test_holdout_fits_the_first_rows_and_scores_the_rest(pair):
    analysis = miscela.fit(pair, k=2, covariance="full", holdout=0.1)
    first = miscela.fit(pair[:270], k=2, covariance="full").model
    np.testing.assert_allclose(analysis.model.means, first.means, atol=1e-6)
    check = analysis.to_dict()["holdout"]
    assert check["n_rows"] == 30
    assert check["held_score"] == pytest.approx(first.log_density(pair[270:]).mean())
    assert check["fitted_score"] == pytest.approx(first.log_density(pair[:270]).mean())
    assert [column["differs"] for column in check["columns"]] == [False, False]
    assert analysis.assign().height == 300


def test_holdout_by_time_finds_a_drift_that_a_random_one_hides(pair):
    age = np.random.default_rng(0).permutation(300)
    days = (np.datetime64("2024-12-31") - age).astype(str)
    data = pair.with_columns(when=days, b=pair["b"] + 2 * (age < 60))

    def drifts(by):
        check = miscela.fit(data, 2, covariance="full", holdout=0.2, holdout_by=by).to_dict()
        return [column["differs"] for column in check["holdout"]["columns"]]

    assert drifts("when") == [False, True]
    assert drifts("random") == [False, False]


def test_rounded_values_are_no_misfit():
    values = np.random.default_rng(0).normal(0, 1.5, 4_000).round()
    check = miscela.fit(values, k=1, holdout=0.5).to_dict()["holdout"]
    assert not check["columns"][0]["differs"]


def test_errors_of_groups_apart_are_the_textbook_ones(pair):
    analysis = miscela.fit(pair, k=2, covariance="full", intervals=True)
    spreads = np.ravel(analysis.to_dict()["spreads"])
    np.testing.assert_allclose(errors_of(analysis, "share"), np.sqrt(0.25 / 300), rtol=0.1)
    np.testing.assert_allclose(errors_of(analysis, "mean"), spreads / np.sqrt(150), rtol=0.1)
    for each in analysis.to_dict()["intervals"]["estimates"]:
        assert each["low"] < each["value"] < each["high"]
        assert each["high"] - each["low"] == pytest.approx(3.92 * each["error"], rel=0.1)


def test_errors_of_large_data_come_from_a_sample_at_the_full_size(monkeypatch):
    monkeypatch.setattr("miscela.fitting.inference.bootstrap._FEWEST_ROWS", 2_000)
    analysis = miscela.fit(np.random.default_rng(0).normal(size=40_000), 1, intervals=True)
    assert errors_of(analysis, "mean") == pytest.approx(1 / 200, rel=0.1)
    mean = analysis.to_dict()["intervals"]["estimates"][1]
    assert (mean["low"] + mean["high"]) / 2 == pytest.approx(mean["value"], abs=0.002)


def test_refits_are_matched_to_the_groups_one_to_one():
    shared = np.array([[5.0, 0, 4], [6, 1, 0], [0, 7, 0]])
    assert match_groups(np.eye(3), shared).tolist() == [2, 0, 1]


def test_faithful_agrees_with_mclust(shared):
    reference = json.loads((shared / "reference/discriminant.json").read_text())["bootstrap"]
    data = pl.read_csv(shared / "reference" / reference["file"])
    analysis = miscela.fit(data, k=2, covariance="full", intervals=True)
    errors = {name: np.array(values)[::-1] for name, values in reference["se_bootstrap"].items()}
    spreads = np.sqrt(np.einsum("kii->ki", reference["covariances"]))[::-1]
    expected = {
        "share": errors["weights"],
        "mean": errors["means"],
        "spread": np.einsum("kii->ki", errors["covariances"]) / (2 * spreads),
    }
    for quantity, values in expected.items():
        np.testing.assert_allclose(errors_of(analysis, quantity), values.ravel(), rtol=0.15)


@pytest.mark.parametrize("method", ["mixture", "kmeans"])
def test_a_far_held_out_row_does_not_pass_for_a_good_fit(method):
    rows = np.random.default_rng(0).normal(size=(400, 2))
    options = {"k": 1, "holdout": 0.1, "method": method}
    assert "about as well" in " ".join(str(miscela.fit(rows, **options)).split())
    rows[390, 0] = 900
    assert "unevenly" in str(miscela.fit(rows, **options))
