"""SPSS and Stata files, and the order of categories."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import miscela
from miscela import InputError
from miscela.analysis import applying
from miscela.analysis.options import Options
from miscela.progress import silent
from miscela.tables import read_table

RNG = np.random.default_rng(0)
GROUPS = RNG.integers(2, size=200)
ANSWERS = ["never", "sometimes", "often", "always"]
CODES = {name: 1.0 + RNG.binomial(3, 0.25 + 0.5 * GROUPS) for name in ("q1", "q2", "q3", "q4")}
TEXT = {name: [ANSWERS[int(code) - 1] for code in codes] for name, codes in CODES.items()}
AGES = RNG.integers(18, 80, 200).astype(float)


@pytest.fixture(params=[".sav", ".zsav", ".dta"])
def survey(request, tmp_path):
    """The first five rows refuse q1 and age. `trust` has labels only at its ends."""
    is_stata, path = request.param == ".dta", tmp_path / f"survey{request.param}"
    refused = "a" if is_stata else 99
    trust = 1.0 + np.arange(200) * 3 % 7
    frame = pd.DataFrame({"id": np.arange(200.0), **CODES, "age": AGES, "trust": trust})
    if is_stata:
        frame = frame.astype({"q1": object, "age": object})
    frame.loc[:4, ["q1", "age"]] = refused
    labels = {name: dict(enumerate(ANSWERS, 1)) | {refused: "Refused"} for name in CODES}
    labels |= {"age": {refused: "Refused"}, "trust": {1: "none", 7: "complete"}}
    described = {"column_labels": {"q1": "Do you vote?"}, "variable_value_labels": labels}
    missing = {name: [refused] for name in (*CODES, "age")}
    if is_stata:
        pyreadstat.write_dta(frame, path, missing_user_values=missing, **described)
    else:
        compress = request.param == ".zsav"
        pyreadstat.write_sav(frame, path, missing_ranges=missing, compress=compress, **described)
    return path


def test_declared_codes_are_gaps_and_numbers_stay_numbers(survey):
    table = read_table(survey)
    assert table.frame["age"].to_list() == [None] * 5 + AGES[5:].tolist()
    assert table.codebook["q1"].label == "Do you vote?"


def test_a_survey_is_fitted_on_its_labels_in_the_order_of_their_codes(survey, tmp_path):
    found = miscela.fit(survey, 2, out=tmp_path / "out.csv", save=tmp_path / "model.json")
    kinds = dict.fromkeys(CODES, "categorical") | {"age": "gaussian", "trust": "gaussian"}
    assert found.model.families == kinds
    assert [*found.model.probabilities["q1"]] == ANSWERS
    assert "q1 is 'Do you vote?'" in str(found)
    written = pl.read_csv(tmp_path / "out.csv")
    assert written["q1"].to_list() == [None] * 5 + TEXT["q1"][5:]
    for path in survey, tmp_path / "out.csv":
        scored = applying.score(tmp_path / "model.json", path, Options(), silent)
        assert scored["log_likelihood"] == pytest.approx(found.to_dict()["log_likelihood"])


def test_a_family_decides_between_labels_and_codes(survey, tmp_path):
    families = {"q2": "gaussian", "q3": "ordinal", "trust": "ordinal"}
    found = miscela.fit(survey, 1, columns=[*families], family=families, save=tmp_path / "m.json")
    assert found.model.means[0, 0] == pytest.approx(CODES["q2"].mean())
    assert [*found.model.probabilities["trust"]] == ["none", *"23456", "complete"]
    scored = applying.score(tmp_path / "m.json", survey, Options(), silent)
    assert scored["log_likelihood"] == pytest.approx(found.to_dict()["log_likelihood"])


def test_a_labelled_refusal_is_a_gap_though_it_is_not_declared(tmp_path):
    frame = pd.DataFrame({"age": [*AGES[:-3], 99, 99, 99], "sex": ["m", "f", "x", "f"] * 50})
    labels = {"age": {99: "Don't know"}, "sex": {"m": "man", "f": "woman"}}
    options = {"variable_value_labels": labels, "missing_ranges": {"sex": ["x"]}}
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", **options)
    assert miscela.fit(path, 1, as_typed=True).model.means[0, 0] == pytest.approx(frame.age.mean())
    found = miscela.fit(path, 1)
    assert not found.warnings
    assert found.model.means[0, 0] == pytest.approx(AGES[:-3].mean())
    assert read_table(path).frame["sex"][:4].to_list() == ["man", "woman", None, "woman"]


def test_a_damaged_file_and_a_stream_are_refused(survey):
    with pytest.raises(InputError, match="cannot be streamed"):
        miscela.fit(survey, stream=True)
    for content in survey.read_bytes()[:-400], b"a,b\n1,2\n", b"":
        survey.write_bytes(content)
        with pytest.raises(InputError, match=r"Cannot read .* as an? S"):
            read_table(survey)


ORDERED = {
    "pandas": pd.DataFrame({x: pd.Categorical(TEXT[x], ANSWERS, ordered=True) for x in TEXT}),
    "polars": pl.DataFrame(TEXT).cast(pl.Enum(["unused", *ANSWERS])),
    "numbered": {x: [f"{ANSWERS.index(y)} - {y}" for y in TEXT[x]] for x in TEXT},
}


@pytest.fixture(scope="module")
def bic():
    return miscela.fit(CODES, 2, family="ordinal").to_dict()["bic"]


@pytest.mark.parametrize("table", ORDERED.values(), ids=ORDERED)
def test_ordinal_text_takes_the_order_that_the_data_has(table, bic):
    assert miscela.fit(table, 2, family="ordinal").to_dict()["bic"] == pytest.approx(bic)
    fit = miscela.Mixture(2, families="ordinal", random_state=0).fit(table)
    assert fit.bic(table) == pytest.approx(bic)


@pytest.mark.parametrize("stream", [False, True])
def test_any_other_order_is_asked_for(tmp_path, bic, stream):
    pl.DataFrame(TEXT).write_csv(path := tmp_path / "a.csv")
    for order in None, ANSWERS[:3]:
        with pytest.raises(InputError, match="needs the order of the answers in column 'q1'"):
            miscela.fit(path, 2, family="ordinal", order=order, stream=stream)
    found = miscela.fit(path, 2, family="ordinal", order=",".join(ANSWERS), stream=stream)
    assert found.to_dict()["bic"] == pytest.approx(bic)


def test_an_unordered_categorical_gives_no_order():
    with pytest.raises(InputError, match="needs the order"):
        miscela.Mixture(families="ordinal").fit(pd.DataFrame(TEXT, dtype="category"))


def test_predictors_and_outcomes_keep_the_order_of_their_codes(survey, tmp_path):
    options = {"columns": "q1,q2", "covariates": "q3", "outcomes": "q4", "effort": "quick"}
    found = miscela.fit(survey, 2, out=tmp_path / "out.csv", **options)
    ordered = miscela.fit(TEXT, 2, order=ANSWERS, **options)
    for each in found, ordered:
        assert [*each.model.share_coefficients][1:] == [f"q3={answer}" for answer in ANSWERS[1:]]
        assert each.to_dict()["outcomes"]["q4"]["categories"] == ANSWERS
    written = pl.read_csv(tmp_path / "out.csv")
    assert written["id"].dtype == pl.Int64
    found.model.save(tmp_path / "model.json")
    again = miscela.load(tmp_path / "model.json").predict_proba(written)
    assert again[:, 0] == pytest.approx(written["p_0"].to_numpy())


def waves(folder, *contents):
    """A pattern for files of one column, each from its codes and its labels."""
    for at, (codes, labels) in enumerate(contents):
        frame, path = pd.DataFrame({"q": codes}), folder / f"wave{at}.sav"
        pyreadstat.write_sav(frame, path, variable_value_labels={"q": labels} if labels else None)
    return folder / "wave*.sav"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({1: "yes", 2: "no"}, {1: "no", 2: "yes"}),
        ({1: "yes", 2: "no"}, {0: "no", 1: "yes"}),
        ({1: "yes", 2: "no"}, {1: "yes", 3: "maybe"}),
        ({"a": "yes", "b": "no"}, {"a": "no", "c": "maybe"}),
        ({"a": "yes", "b": "no"}, {"a": "yes", "c": "maybe"}),
    ],
)
def test_each_file_of_a_pattern_keeps_its_own_labels(first, second, tmp_path):
    table = read_table(waves(tmp_path, ([*first], first), ([*second], second)))
    assert table.cells["q"].to_list() == [*first.values(), *second.values()]


def test_scales_that_run_in_opposite_ways_are_not_fitted_as_one(tmp_path):
    codes = [*range(1, 8)] * 5
    pattern = waves(tmp_path, (codes, {1: "none", 7: "all"}), (codes, {1: "all", 7: "none"}))
    assert "label column 'q' differently" in " ".join(read_table(pattern).notes)
    with pytest.raises(InputError, match="'all' is not a number"):
        miscela.fit(pattern, 1, columns="q")


@pytest.mark.parametrize("unit", ["tc", "td", "tw", "tm", "tq", "th", "ty"])
def test_stata_dates_in_any_display_format_are_those_that_pandas_reads(unit, tmp_path):
    frame = pd.DataFrame({"when": pd.to_datetime(["2024-11-30 14:30", "1931-03-05 00:00", None])})
    frame.to_stata(path := tmp_path / "a.dta", convert_dates={"when": unit}, write_index=False)
    expected = pd.read_stata(path)["when"].to_numpy("datetime64[us]")
    counts = pd.read_stata(path, convert_dates=False)
    for display in f"%{unit}", f"%-{unit}CCYY":
        pyreadstat.write_dta(counts, path, variable_format={"when": display})
        found = read_table(path).frame["when"]
        assert found.dtype.is_temporal()
        np.testing.assert_array_equal(found.to_numpy().astype("datetime64[us]"), expected)


@pytest.mark.parametrize(
    ("display", "seconds", "written"),
    [
        ("TIME8", 30 * 3600, "30:00:00"),
        ("DTIME11", 100 * 3600 + 0.5, "100:00:00.500"),
        ("MTIME5", 90, "0:01:30"),
        ("ADATE10", 13_900_000_000, "2023-04-04"),
        ("MOYR8", 13_900_000_000, "2023-04-04"),
        ("DATETIME20", 13_900_000_000, "2023-04-04 15:06:40"),
    ],
)
def test_spss_times_are_not_fitted_and_go_out_whole(display, seconds, written, tmp_path):
    frame, path = pd.DataFrame({"age": AGES, "t": seconds + 1e5 * GROUPS}), tmp_path / "a.sav"
    pyreadstat.write_sav(frame, path, variable_format={"t": display})
    assert miscela.fit(path, 1, out=tmp_path / "out.csv").model.columns == ["age"]
    assert pl.read_csv(tmp_path / "out.csv")["t"][int(GROUPS.argmin())] == written


@pytest.mark.parametrize("days", [3e6, 99_999_999])
def test_a_date_past_the_calendar_is_refused(days, tmp_path):
    path = tmp_path / "a.dta"
    pyreadstat.write_dta(pd.DataFrame({"t": [1.0, days]}), path, variable_format={"t": "%td"})
    with pytest.raises(InputError, match="date out of range"):
        read_table(path)
