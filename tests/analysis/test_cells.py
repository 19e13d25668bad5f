"""Cells as people type them give the fit of a clean table, and a model reads new rows alike."""

import json
import subprocess
import sys
from datetime import date

import duckdb
import numpy as np
import onnxruntime
import polars as pl
import pytest

import miscela
from miscela.answers import synonyms
from miscela.tables.codes import find_codes

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(0, 2, 300)
PEOPLE = pl.DataFrame(
    {"height": RNG.normal(160 + 18 * TRUTH, 3), "mass": RNG.normal(55 + 20 * TRUTH, 3)}
)
ITEMS = pl.DataFrame(
    {f"q{at}": np.where(RNG.random(300) < 0.1 + 0.8 * TRUTH, "yes", "no") for at in range(4)}
)
TIED = {"k": 2, "covariance": "EEI"}


def changed(table, column, rows, value):
    return table.with_columns(table[column].clone().scatter(rows, value))


def retyped(table):
    ways = str.title, str.upper, lambda word: f"{word} ", lambda word: word[0].upper(), str, str
    return pl.DataFrame({x.name: [ways[at % 6](y) for at, y in enumerate(x)] for x in table})


@pytest.mark.parametrize(
    ("names", "alike"),
    [
        ("yes|Yes|Y|no|N", ["N|no", "Y|Yes|yes"]),
        ("TRUE|yes|0|no", ["0|no", "TRUE|yes"]),
        ("M|male|F|Female", ["F|Female", "M|male"]),
        ("New York|new  york|McCoy|mccoy", ["McCoy|mccoy", "New York|new  york"]),
        ("AA|Aa|aa", []),
        ("AaBb|aabb|AABB", []),
        ("A|B|AB|O", []),
        ("A|A-|B|B+", []),
        ("N|NE|S|SW", []),
        ("aB3x|Ab3X|aB3X", []),
    ],
)
def test_which_spellings_are_one_answer(names, alike):
    assert sorted("|".join(sorted(each)) for each in synonyms(names.split("|"))) == alike


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (RNG.normal(10, 1, 300), [-9999]),
        (RNG.normal(10, 1, 300), [98, 99] * 9),
        (RNG.integers(18, 86, 300), [99] * 30),
        (RNG.integers(1, 6, 300), [8, 9] * 6),
        (RNG.integers(1, 8, 300), [9] * 10),
        (RNG.integers(1, 6, 300), [-1] * 10),
        (RNG.integers(1, 3, 300), [-(2**31)] * 10),
        (RNG.lognormal(10, 1, 300), [-99]),
        (RNG.normal(size=300), [np.finfo(np.float32).max, np.float32(-999.9)]),
        (RNG.normal(90, 5, 300).round().clip(max=99), []),
        (RNG.integers(-1, 8, 300), []),
        (RNG.choice([-3, -2, -1, 1, 2, 3], 300), []),
        (RNG.choice([19, 29, 49, 99], 300), []),
        (RNG.normal(-80, 8, 300).round().clip(-99), []),
        (np.append(RNG.poisson(2, 300).clip(max=7), 9), []),
        (np.append(RNG.lognormal(1.5, 1, 300).round().clip(max=45), 99), []),
    ],
)
def test_which_numbers_are_codes(values, codes):
    found = find_codes(*np.unique(np.append(values, codes).astype(float), return_counts=True))
    assert found == sorted({*map(float, codes)})


@pytest.mark.parametrize("verb", [miscela.fit, miscela.cluster])
@pytest.mark.parametrize("stream", [False, True])
def test_spellings_give_the_clean_fit(verb, stream, tmp_path):
    retyped(ITEMS).write_csv(path := tmp_path / "rows.csv")
    found, clean = verb(path, 2, stream=stream), verb(ITEMS, 2)
    assert found.assign()["group"].to_list() == clean.assign()["group"].to_list()
    assert "for one answer in q0, q1, q2 and q3" in " ".join(str(found).split())
    assert len(verb(path, 2, as_typed=True).model._schema.categories[0]) == 8


def test_new_rows_may_be_spelt_another_way():
    model, rows = miscela.fit(ITEMS, 2).model, retyped(ITEMS)
    assert (model.predict(rows) == model.predict(ITEMS)).all()
    scored = duckdb.sql(model.to_sql("rows")).pl()
    assert scored["group"].to_list() == model.predict(ITEMS).tolist()


def test_parts_labels_and_subjects_have_one_spelling():
    sites = retyped(pl.DataFrame({"site": np.where(TRUTH, "north", "south")}))["site"]
    table = PEOPLE.with_columns(sites)
    assert [*miscela.fit(table, 1, by="site")] == ["north", "south"]
    assert miscela.fit(table, labels="site").model.group_names == ["north", "south"]
    names = [f"{'pP'[at % 2]}{at // 4}" for at in range(300)]
    assert (
        miscela.fit(PEOPLE.with_columns(who=pl.Series(names)), 1, subject="who").to_dict()[
            "n_subjects"
        ]
        == 75
    )


@pytest.mark.parametrize("options", [TIED, {"k": 2, "method": "kmeans"}])
def test_a_code_is_a_gap_in_the_fit_and_wherever_the_model_goes(options, tmp_path):
    rows, gappy = (changed(PEOPLE, "mass", range(20), x) for x in (-9999, None))
    found, clean = miscela.fit(rows, **options), miscela.fit(gappy, **options).model
    assert "Read as missing: -9999 in mass" in " ".join(str(found).split())
    model, expected = miscela.loads(found.model.dumps()), clean.predict(gappy).tolist()
    np.testing.assert_allclose(model.means, clean.means)
    assert model.predict(rows).tolist() == model.predict(rows.to_numpy()).tolist() == expected
    assert duckdb.sql(model.to_sql("rows")).pl()["group"].to_list() == expected
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert session.run(["label"], {"X": rows.to_numpy()})[0].tolist() == expected
    assert miscela.fit(rows, as_typed=True, **options).model.means.min() == pytest.approx(-9999)


def test_a_saved_model_remembers_what_was_declared_missing(tmp_path):
    rows = changed(PEOPLE.cast(pl.String), "mass", range(40), ["n.k.", "0"] * 20)
    rows.write_csv(path := tmp_path / "rows.csv")
    found = miscela.fit(path, missing=["n.k.", "0"], save=tmp_path / "model.json", **TIED)
    command = [sys.executable, "-m", "miscela", "predict", tmp_path / "model.json", path]
    printed = pl.read_csv(subprocess.run(command, capture_output=True, check=True).stdout)
    assert printed["p_0"].to_list() == pytest.approx(found.assign()["p_0"].to_list())
    assert found.model.predict_proba(rows)[:, 0] == pytest.approx(printed["p_0"].to_numpy())


def test_a_code_that_first_shows_far_down_a_stream_is_found(tmp_path):
    values = np.random.default_rng(0).normal(50, 5, 150_000)
    for part, own in enumerate([values, np.append(values[:500], [-999.0] * 50)]):
        pl.DataFrame({"level": own}).write_parquet(tmp_path / f"{part}.parquet")
    assert miscela.fit(tmp_path, 1, stream=True).model.means[0, 0] == pytest.approx(50, abs=0.1)


@pytest.mark.parametrize("option", ["given", "covariates", "outcomes"])
@pytest.mark.parametrize("slips", [[-99] * 12, [4500]])
def test_a_code_or_a_typo_stays_out_of_related_columns(option, slips):
    table = PEOPLE.with_columns(age=np.random.default_rng(1).integers(18, 60, 300) + 10 * TRUTH)

    def figures(values):
        rows = changed(table, "age", range(len(slips)), values)
        record = miscela.fit(rows, 2, columns="mass", covariance="E", **{option: "age"}).to_dict()
        if option == "outcomes":
            return record["outcomes"]["age"]["means"]
        return [each["estimate"] for each in record["coefficients"]]

    assert figures(slips) == pytest.approx(figures(None), rel=1e-3)


def test_far_predictors_that_are_kept_leave_the_other_line_alone():
    x = np.random.default_rng(0).uniform(0, 5, 300)
    y = np.random.default_rng(1).normal(1 + 3 * x * TRUTH)
    x[np.flatnonzero(TRUTH == 0)[0]] = 1e9
    model = miscela.fit({"x": x, "y": y}, 2, given="x", keep_typos=True).model
    assert sorted(model.coefficients["y"]["x"]) == pytest.approx([0, 3], abs=0.2)


def test_small_counts_of_rare_words_are_no_typos():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(0.3, 2, (300, 60))) + (rng.random((300, 60)) < 0.3)
    counts[7, 3] = 25
    assert not miscela.fit(counts, 1, family="poisson").to_dict()["typos"]


def test_genes_named_like_identifiers_are_fitted():
    rng = np.random.default_rng(0)
    genes = {name: rng.poisson(20 + 40 * TRUTH) for name in ("ID1", "ID2", "MYC")}
    record = miscela.fit({"id3": rng.permutation(900)[:300]} | genes, **TIED).to_dict()
    assert (record["columns"], record["skipped"]) == ([*genes], {"id3": "an identifier"})


@pytest.mark.parametrize("spelling", [None, "%Y-%m-%d", "%d/%m/%Y", "%d %b %Y"])
def test_dates_as_predictors_are_days(spelling):
    days = np.random.default_rng(2).integers(0, 700, 300)
    dates = pl.Series("day", np.datetime64("2021-03-01") + days)
    rows = {"day": dates if spelling is None else dates.dt.strftime(spelling)}
    rows["use"] = np.random.default_rng(1).normal(40 + np.where(TRUTH, 0.05, -0.02) * days)
    model = miscela.loads(miscela.fit(pl.DataFrame(rows), 2, given="day").model.dumps())
    assert sorted(model.coefficients["use"]["day"]) == pytest.approx([-0.02, 0.05], abs=0.002)
    when = date(2021, 3, 11)  # which the model knows how to read
    new = pl.DataFrame({"day": [when.strftime(spelling) if spelling else when]})
    assert sorted(model.predict_response(new, by_group=True).ravel()) == pytest.approx(
        [39.8, 40.5], abs=0.5
    )
    assert model.sample(50, 0)["day"].dt.year().is_between(2021, 2023).all()


def test_dates_that_can_be_read_two_ways_are_refused():
    rows = PEOPLE.with_columns(day=pl.Series([f"01/{1 + at % 12:02}/2021" for at in range(300)]))
    with pytest.raises(miscela.InputError, match="--day-first"):
        miscela.fit(rows, 1, columns="mass", given="day")
    assert miscela.fit(rows, 1, columns="mass", given="day", day_first=True)


def test_codes_keep_their_zeros():
    for codes in ["1.1", "1.10", "1.2"], ["01", "02", "06"]:
        rows = PEOPLE.with_columns(code=pl.Series(codes * 100))
        model = miscela.fit(rows, 1, family={"code": "categorical"}).model
        assert [*model.probabilities["code"]] == codes


def test_two_values_among_measurements_are_categories_unless_a_matrix_is_named():
    rows = PEOPLE.with_columns(flag=TRUTH ^ (np.arange(300) % 5 == 0))
    assert miscela.fit(rows, 2, columns=rows.columns).model.families["flag"] == "categorical"
    assert miscela.fit(rows, columns=rows.columns, **TIED).model.families["flag"] == "gaussian"
    ratings = np.random.default_rng(0).binomial(4, 0.3 + 0.4 * TRUTH[:, None], (300, 4))
    assert miscela.fit(ratings, **TIED).model.covariance_type == "EEI"


def test_the_summary_tells_only_what_the_rows_show():
    rows = PEOPLE.with_columns(wage=np.where(TRUTH, np.nan, RNG.normal(3000, 200, 300)))
    found = miscela.fit(pl.concat([rows, rows.clear(40)]), **TIED)
    assert str(found).startswith("The 300 rows")
    assert "no values" in str(found)
    assert json.dumps(found.to_dict()["means"]).count("null") == 1
