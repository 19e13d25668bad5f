"""Drift, refits and parts on the command line."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import miscela

FITS = {
    "mixture": "fit old.parquet -k 2 --covariance spherical --columns a,b,plan",
    "kmeans": "kmeans old.parquet -k 2",
    "cluster": "cluster old.parquet --effort quick",
}


def rows(n_rows, seed):
    """Skewed, and with ties, so that two spheres fit them only roughly."""
    rng = np.random.default_rng(seed)
    a = rng.lognormal(0, 0.6, n_rows) + 8 * (rng.random(n_rows) < 0.4)
    plan = rng.choice(["basic", "gold"], n_rows, p=[0.7, 0.3])
    return pl.DataFrame({"a": a, "b": rng.exponential(4, n_rows).round(), "plan": plan})


@pytest.fixture
def drift(run):
    rows(1500, 0).write_parquet("old.parquet")

    def of(new, options=""):
        new.write_parquet("new.parquet")
        return json.loads(run(f"score model.json new.parquet --json {options}").stdout)["drift"]

    return of


@pytest.mark.parametrize("has_baseline", [True, False])
@pytest.mark.parametrize("kind", FITS)
def test_unchanged_rows_raise_no_alarm_and_a_shift_is_placed(run, drift, kind, has_baseline):
    run(f"{FITS[kind]} --save model.json")
    if not has_baseline:
        document = json.loads(Path("model.json").read_text()) | {"checksum": None}
        del document["baseline"]
        Path("model.json").write_text(json.dumps(document))
    for seed, n_rows in enumerate((1, 5, 200, 100_000), 1):
        assert not drift(rows(n_rows, seed))["differs"]
    found = drift(rows(1000, 9).with_columns(pl.col("b") + 3))
    assert (found["columns"], found["has_baseline"]) == (["b"], has_baseline)
    printed = run("score model.json new.parquet").stdout
    assert "These rows differ from those that were fitted, in b." in printed
    assert ("only means" in printed) != has_baseline


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("plan", pl.lit("trial"), "are of a new category"),
        ("plan", pl.lit(None), "have no value"),
        ("b", pl.lit(None), "have no value"),
        ("b", pl.lit(-999.0), "lie below"),
    ],
)
def test_a_change_in_a_tenth_of_the_rows_is_described(run, drift, column, change, words):
    run(f"{FITS['mixture']} --save model.json")
    changed = pl.when(pl.int_range(1000) < 100).then(change).otherwise(column).alias(column)
    found = drift(rows(1000, 1).with_columns(changed))
    assert found["columns"] == [column]
    first = found["differences"][0]
    assert first["rows"].startswith(words)
    assert (first["before"], first["now"]) == (0, pytest.approx(0.1))


@pytest.mark.parametrize("column", ["b", "plan"])
def test_an_empty_column_shows_without_a_baseline(run, drift, column):
    miscela.Mixture(2, random_state=0).fit(rows(300, 0)).model_.save("model.json")
    assert drift(rows(200, 1).with_columns(pl.lit(None).alias(column)))["columns"] == [column]
    printed = run("score model.json new.parquet").stdout
    assert f"{column}: 100% of the rows have no value." in printed


def test_rows_with_no_value_are_not_passed_over_in_silence(run, drift):
    run("fit old.parquet -k 2 --columns a --save model.json")
    drift(rows(200, 1).with_columns(pl.when(pl.int_range(200) >= 50).then("a").alias("a")))
    assert "50 rows (25%) had no value" in run("score model.json new.parquet").stderr


def test_a_broken_relation_shows_though_no_column_changes(run, drift):
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    (old := pl.DataFrame({"x": x, "y": x + noise / 3})).write_parquet("old.parquet")
    run("fit old.parquet -k 1 --save model.json")
    found = drift(old.with_columns(pl.col("y").shuffle(0)))
    assert ([each["kind"] for each in found["differences"]], found["columns"]) == (["fit"], [])


def test_counts_count_as_rows_and_other_weights_do_not(run, drift):
    run(f"{FITS['mixture']} --save model.json")
    few = rows(30, 1)
    assert drift(few.with_columns(n=1000), "--weights n")["differs"]
    assert not drift(few.with_columns(n=1000.5), "--weights n")["differs"]


def test_a_damaged_baseline_is_refused(run, drift):
    run(f"{FITS['kmeans']} --save model.json")
    document = json.loads(Path("model.json").read_text()) | {"checksum": None}
    document["baseline"]["columns"][0]["counts"].pop()
    Path("model.json").write_text(json.dumps(document))
    with pytest.raises(miscela.InputError, match=r"baseline.columns\[0\].counts must be"):
        miscela.load("model.json")


@pytest.mark.parametrize("kind", ["mixture", "kmeans"])
def test_a_refit_in_place_takes_the_new_rows_as_its_baseline(run, drift, kind):
    run(f"{FITS[kind]} --save model.json")
    new = rows(1000, 1).with_columns(pl.col("a") + 1)
    assert drift(new)["differs"]
    verb = FITS[kind].split()[0]
    assert "Moved most in" in run(f"{verb} new.parquet --start model.json --save model.json").stdout
    assert not drift(new)["differs"]


def test_by_writes_one_table_and_a_model_and_a_report_for_each_part(run, folder):
    command = "fit penguins.csv --by species -k 1 --covariance full"
    printed = run(f"{command} --out rows.csv --save m.json --report r.html").stdout
    assert "fitted by species, in 3 parts" in printed
    given, written = ((folder / x).read_text().splitlines() for x in ("penguins.csv", "rows.csv"))
    assert all(new.startswith(old + ",") for old, new in zip(given, written, strict=True))
    means = pl.read_csv("penguins.csv", null_values="NA").drop("island", "sex")
    means = means.group_by("species").mean()
    for part in json.loads(run(f"{command} --json").stdout)["parts"]:
        expected = means.filter(species=part["value"])[part["columns"]].to_numpy()
        np.testing.assert_allclose(miscela.load(f"m-{part['value']}.json").means, expected)
        assert (folder / f"r-{part['value']}.html").exists()
