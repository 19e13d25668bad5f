"""Sampling weights count for the rows that they are worth, on whatever scale."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import miscela

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")


def survey(seed, n=800):
    rng = np.random.default_rng(seed)
    chances = np.where(rng.random(n) < 0.4, 0.75, 0.2)
    items = {f"q{at}": np.where(rng.random(n) < chances, "yes", "no") for at in range(5)}
    return pl.DataFrame(items | {"region": rng.choice([*"abcd"], n), "w": rng.lognormal(0, 1, n)})


def record(table, k, **options):
    return miscela.fit(table, k, weights="w", exclude="region", effort="quick", **options).to_dict()


@pytest.mark.parametrize("scale", [1e-3, 1e5])
def test_their_scale_changes_no_criterion_or_test(scale):
    weights = (table := survey(0))["w"]
    scaled = table.with_columns(w=(weights * scale).round(0 if scale > 1 else 12))
    found, plain = record(scaled, "1-3"), record(table, "1-3")
    assert found["n_components"] == 2
    assert found["bic"] == pytest.approx(plain["bic"], rel=1e-5)
    assert found["log_likelihood"] == pytest.approx(scale * plain["log_likelihood"], rel=1e-5)
    assert found["total_weight"] == pytest.approx(scaled["w"].sum())
    size = weights.sum() ** 2 / (weights**2).sum()
    fit = plain["log_likelihood"] * size / weights.sum()
    assert plain["bic"] == pytest.approx(11 * np.log(size) - 2 * fit)


def test_tests_of_a_true_model_have_even_p_values():
    records = [record(survey(seed), 2) for seed in range(30)]
    rows = [each["fit_table"][0] for each in records]
    of_fit = [stats.chi2.sf(row["g_squared"], row["df"]) for row in rows]
    for p_values in of_fit, [each["comparisons"][0]["p_value"] for each in records]:
        assert stats.kstest(p_values, "uniform").pvalue > 0.005


def test_counts_stay_counts():
    patterns = survey(0, 200_000).group_by(pl.exclude("w")).len("w").sort(pl.all())
    items = [name for name in patterns.columns if name != "w"]
    found = miscela.fit(patterns, 1, columns=items, weights="w").to_dict()
    assert found["bic"] == pytest.approx(8 * np.log(200_000) - 2 * found["log_likelihood"])
    large = survey(0).with_columns(w=(pl.col("w") * 1000).round() + 5)
    found = record(large, 1, weight_kind="frequency")
    assert found["bic"] == pytest.approx(5 * np.log(large["w"].sum()) - 2 * found["log_likelihood"])
