"""Categories and labels that could pass for numbers or gaps."""

import io
import json

import numpy as np
import polars as pl
import pytest


def write_groups(path, n_rows=200, **columns):
    """Two groups in `size`, the first half of the rows and the second."""
    sizes = np.random.default_rng(0).normal(size=n_rows) + np.repeat([0, 6], n_rows // 2)
    pl.DataFrame({"size": sizes, **columns}).write_csv(path)


@pytest.mark.parametrize("out", ["-", "out.csv"])
@pytest.mark.parametrize("new", [["None"], ["1", "2", "3+"]])
def test_a_prediction_does_not_depend_on_the_other_rows(new, out, run):
    write_groups("old.csv", grade=["None", "3+"] * 50 + ["1", "2", "high", "top"] * 25)
    run("fit old.csv -k 2 --columns size,grade --save model.json")

    def predict(grades):
        pl.DataFrame({"size": 3.0, "grade": grades}).write_csv("new.csv")
        printed = run(f"predict model.json new.csv --out {out}").stdout
        return pl.read_csv(io.StringIO(printed) if out == "-" else out)["log_density"].to_list()

    assert predict(new) == pytest.approx(predict([*new, *["high"] * 9])[: len(new)])


@pytest.mark.parametrize("family", ["children=categorical", "categorical,size=gaussian"])
def test_declared_categories_may_mix_words_with_numbers(family, run):
    write_groups("a.csv", children=["0", "1", "2", "3+"] * 50)
    command = "fit a.csv -k 2 --columns size,children --json"
    assert "'3+' is not a number" in run(command, 2).stderr
    found = json.loads(run(f"{command} --family {family}").stdout)
    assert list(found["probabilities"]["children"]) == ["0", "1", "2", "3+"]


@pytest.mark.parametrize("gap", ["-1", None])
@pytest.mark.parametrize("names", [["case", "control"], ["1", "2"]])
def test_labels_that_start_late_are_read_alike_in_a_stream(names, gap, run, folder):
    (folder / "parts").mkdir()
    write_groups("parts/1.csv", 50_000, known=pl.Series([gap] * 50_000, dtype=pl.String))
    write_groups("parts/2.csv", 20, known=np.repeat(names, 10))
    for option in ("", "--stream"):
        printed = run(f"fit parts -k 2 --covariance full --labels known --json {option}").stdout
        assert json.loads(printed)["group_names"] == names


def test_text_that_was_guarded_against_spreadsheets_is_read_back(run):
    write_groups("old.csv", **{"-log p": ["-ve", "+ve"] * 100})
    run("fit old.csv -k 2 --columns 'size,-log p' --save model.json --out out.csv")
    before, after = (run(f"score model.json {name}.csv --json") for name in ("old", "out"))
    assert json.loads(after.stdout)["log_likelihood"] == json.loads(before.stdout)["log_likelihood"]
    assert "has not seen" not in after.stderr


def test_a_saved_model_keeps_the_names_of_its_groups(run):
    write_groups("a.csv", known=["small"] * 5 + [None] * 190 + ["large"] * 5)
    run("fit a.csv -k 2 --labels known --save model.json")
    pl.DataFrame({"size": [0.1, 6.1]}).write_csv("new.csv")
    predicted = pl.read_csv(io.StringIO(run("predict model.json new.csv").stdout))
    assert predicted["group_name"].to_list() == ["small", "large"]
