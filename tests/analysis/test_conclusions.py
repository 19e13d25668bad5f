"""What a statistician would object to is said, and sound data draws no warning."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import miscela
from miscela.analysis.checks.association import association
from miscela.analysis.typos import find_fences
from miscela.data.memory import MemoryRows


def blobs(k, rows, d, spread=15, seed=0):
    rng = np.random.default_rng(seed)
    centres = np.repeat(rng.normal(size=(k, d)) * spread, rows, 0)
    return pd.DataFrame(centres + rng.normal(size=(k * rows, d))).add_prefix("m")


def answers(n, d):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.random((n, d)) < rng.choice([0.1, 0.9], (n, 1))).add_prefix("q") * 1


def told(table, k=2, **options):
    return " ".join(miscela.fit(table, k, **{"covariance": "tied"} | options).warnings)


def test_a_strong_association_is_not_dismissed():
    table, rng = blobs(4, 500, 2), np.random.default_rng(0)
    table["churned"] = np.where(rng.random(2000) < np.repeat([0.1, 0.15, 0.3, 0.4], 500), "y", "n")
    table["branch"] = rng.choice(list("abc"), 2000)
    found = miscela.fit(table, 4, covariance="tied")
    summary, churned = " ".join(str(found).split()), found.to_dict()["comparisons"][0]
    assert re.search(r"are \w+ related to churned", summary)
    assert "show no clear relation to branch" in summary
    counts = np.array(churned["counts"], int)
    assert churned["cramers_v"] == pytest.approx(stats.contingency.association(counts), abs=0.01)
    assert np.log(churned["p_value"]) == pytest.approx(
        np.log(stats.chi2_contingency(counts).pvalue), rel=0.02
    )


def test_the_test_of_association_keeps_its_size_in_a_sparse_table():
    rng, groups = np.random.default_rng(0), np.repeat(range(4), [40, 12, 5, 3])
    levels = np.repeat(range(8), [25, 15, 8, 4, 3, 2, 2, 1])
    tables = (
        stats.contingency.crosstab(groups, rng.permutation(levels)).count for _ in range(3000)
    )
    assert np.mean([association(table * 1.0)[1] < 0.05 for table in tables]) == pytest.approx(
        0.05, abs=0.015
    )


@pytest.mark.parametrize("options", [{"covariance": "full", "unusual": 0.01}, {"method": "kmeans"}])
def test_empty_rows_count_for_nothing_and_get_no_group(options):
    table = blobs(2, 60, 2).assign(site=["north", "south"] * 60)
    padded = table.reindex(range(300)).fillna({"site": "west"})
    plain, found = (miscela.fit(each, 2, **options) for each in (table, padded))
    for name in "bic", "icl", "inertia", "total_weight", "comparisons":
        assert found.to_dict().get(name) == plain.to_dict().get(name)
    added = found.assign().drop(columns=[*table.columns, "unusual"], errors="ignore")
    assert (added.pop("group")[120:] == -1).all()
    assert added[120:].isna().all().all()
    assert added[:120].notna().all().all()


def test_an_estimator_does_not_count_empty_rows_wherever_they_lie():
    rows = blobs(2, 40_000, 2).to_numpy()
    padded = np.insert(rows, np.arange(0, len(rows), 3), np.nan, axis=0)
    plain, fit = (miscela.GaussianMixture(2, random_state=0).fit(each) for each in (rows, padded))
    assert fit.bic(padded) == pytest.approx(plain.bic(rows))
    assert np.isnan(fit.model_.typicality(padded[:1]))


@pytest.mark.parametrize(
    ("name", "n", "d"),
    [("full", 200, 40), ("tied", 80, 30), ("diag", 30, 200), ("VII", 30, 200), ("factor", 60, 150)],
)
def test_typicality_keeps_its_promise_with_few_rows_for_the_columns(tmp_path, name, n, d):
    rates = []
    for seed in range(8):
        rows = np.random.default_rng(seed).normal(size=(n + 2000, d))
        rows += rows[:, :1] * (name == "factor")
        model = miscela.GaussianMixture(covariance_type=name, n_factors=1).fit(rows[:n]).model_
        rates.append(np.mean(model.typicality(rows[n:]) < 0.01))
    assert 0.004 < np.mean(rates) < 0.02
    model.save(tmp_path / "model.json")
    assert_allclose(miscela.load(tmp_path / "model.json").typicality(rows), model.typicality(rows))


def test_typicality_with_a_full_matrix_is_hotellings():
    n, d = 50, 8
    rows = np.random.default_rng(0).normal(size=(n + 5, d))
    offsets = rows[n:] - rows[:n].mean(0)
    squares = np.sum(offsets @ np.linalg.inv(np.cov(rows[:n].T)) * offsets, axis=1)
    expected = stats.f.sf(squares * n / (n + 1) * (n - d) / (d * (n - 1)), d, n - d)
    assert_allclose(miscela.GaussianMixture().fit(rows[:n]).model_.typicality(rows[n:]), expected)


@pytest.mark.parametrize("options", [{}, {"method": "kmeans", "covariance": None}])
def test_a_choice_at_an_edge_of_the_range_is_warned_of(options):
    assert "iden the range" in told(blobs(8, 30, 4), "2-4", **options)
    assert "smallest that was allowed" in told(blobs(1, 200, 2), "2-4", **options)
    assert not told(blobs(2, 100, 4), "2-4", **options)


def test_repeated_rows_are_told_from_coarse_ones():
    assert "67% of the rows repeat" in told(pd.concat([blobs(2, 50, 3)] * 3))
    assert "Many of the rows repeat" in told(pd.concat([blobs(2, 10_000, 3)] * 2))
    assert not told(blobs(2, 500, 3).round(), columns="m0,m1,m2")
    assert not told(answers(800, 4))
    rng = np.random.default_rng(0)
    heights = rng.normal(170, 9, 1000)
    assert not told({"a": heights.round(), "b": rng.normal(heights, 2).round()}, 1)
    assert "of the rows repeat" in told(pd.concat([answers(60, 12)] * 4))


@pytest.mark.parametrize(("d", "k", "free"), [(3, 2, None), (3, 3, 7), (4, 3, 13), (5, 3, None)])
def test_classes_that_the_items_cannot_identify_are_warned_of(d, k, free):
    """Goodman (1974) gives the rank of 13 for three classes of four items."""
    found = re.search(r"can pin down only (\d+)", told(answers(600, d), k))
    assert (found and int(found[1])) == free


def test_overdispersed_counts_are_not_quietly_cut_into_groups():
    rng = np.random.default_rng(0)
    wide = {"visits": rng.negative_binomial(2, 2 / 52, 1000)}
    assert "slices of it" in told(wide, "auto", family="poisson")
    assert "spread more than the model allows" in told(wide, 1, family="poisson")
    assert "slices of it" in told(
        wide | {"x": rng.normal(size=1000)}, "auto", family={"visits": "poisson"}
    )
    assert not told({"visits": rng.poisson([10, 60] * 300)}, "1-3", family="poisson")


def test_a_group_wider_than_its_column_is_distrusted():
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 200)
    # One group has ages only where x is near 0, and there they rise steeply.
    first = pd.DataFrame(
        {"x": x, "age": np.where(abs(x) < 0.1, 50 + 250 * x + rng.normal(size=200), np.nan)}
    )
    second = pd.DataFrame({"x": rng.normal(9, 1, 200), "age": rng.uniform(20, 80, 200)})
    assert "In 'age', a group is wider" in told(pd.concat([first, second]), covariance="full")


@pytest.mark.parametrize(("dof", "shape"), [(2, (100, 4)), (3, (1000, 1))])
def test_heavy_tails_seldom_pass_for_typos(dof, shape):
    rng = np.random.default_rng(0)
    tables = (MemoryRows(rng.standard_t(dof, shape)) for _ in range(300))
    assert np.mean([bool(find_fences(table)) for table in tables]) < 0.06
