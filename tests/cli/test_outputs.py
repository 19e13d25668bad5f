"""What is written loses nothing: not another file, not the model, and not the input's form."""

import codecs
import datetime as dt
import html
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from tables.two_groups import SITED, TABLE, N, fit, text

import miscela

FIT = "-k 2 --covariance full"
MISCELA = shlex.join([sys.executable, "-m", "miscela"])
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs bash and its limits")


@pytest.fixture(autouse=True)
def _table(folder):
    Path("t.csv").write_text(text())


def shell(script):
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True)


def test_an_output_replaces_only_its_own_kind(run):
    for _ in range(2):
        run(f"fit t.csv {FIT} --out o.csv --save m.json --report r.html")
    for name, content in {"d.txt": text(), "d.json": '{"a": 1}', "d.html": "<p>"}.items():
        Path(name).write_text(content)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for option, own in (("--save", "r.html"), ("--report", "m.json")):
        for name in ("d.txt", "d.json", "d.html", own):
            assert f"{name} would replace" in run(f"fit t.csv {option} {name}", status=2).stderr
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_standard_input_is_not_replaced(monkeypatch):
    with Path("t.csv").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        with pytest.raises(miscela.InputError, match="also the standard input"):
            fit("-", out="t.csv")


@linux
@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.xlsx"])
def test_a_full_disk_keeps_the_model_and_leaves_no_drafts(name):
    fit("t.csv", report="r.html")  # so that the limit falls on no cache
    Path("r.html").unlink()
    done = shell(f"ulimit -f 3; {MISCELA} fit t.csv {FIT} --out {name} --report r.html --save m")
    assert done.returncode == 2
    assert re.fullmatch(f"Error: .*{name}.*r.html.*Wrote m .*", done.stderr.splitlines()[-1])
    assert {path.name for path in Path().iterdir()} == {"penguins.csv", "t.csv", "m"}
    assert miscela.load("m").n_components == 2


@linux
@pytest.mark.parametrize("option", ["--json", "--out -"])
def test_a_full_standard_output(option):
    done = shell(f"{MISCELA} fit t.csv {FIT} {option} > /dev/full")
    assert done.returncode == 2
    assert re.fullmatch("Error: Cannot write to standard output.*\n", done.stderr)


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_permissions_are_kept(mode):
    outputs = {"out": "o.parquet", "save": "m.json"}
    for name in outputs.values():
        Path(name).touch()
        Path(name).chmod(mode)
    fit(TABLE, **outputs)
    assert {Path(name).stat().st_mode & 0o777 for name in outputs.values()} == {mode}


def test_a_workbook_keeps_its_dates_and_times():
    day, time, moment = dt.date(2024, 1, 2), dt.time(8, 30), dt.datetime(2024, 1, 2, 3, 4, 5)
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        for at, name in enumerate(TABLE):
            sheet.write_column(0, at, [name, *TABLE[name]])
        forms = [(day, "d/m/yy"), (time, "hh:mm"), (moment, "d/m/yy hh:mm")]
        for at, (value, form) in enumerate(forms, 2):
            sheet.write_column(
                0, at, [f"c{at}", *[value] * N], book.add_format({"num_format": form})
            )
    analysis = fit("t.xlsx", out="o.xlsx")
    assert analysis.assign().row(0)[2:5] == (day, time, moment)
    written = pl.read_excel("o.xlsx").row(0)
    assert (written[2], written[3].time(), written[4]) == (day, time, moment)
    analysis.write("o.csv")
    assert ",2024-01-02,08:30:00,2024-01-02 03:04:05," in Path("o.csv").read_text()


@pytest.mark.parametrize("stream", [False, True])
def test_decimal_commas_go_out_as_they_came(stream):
    Path("t.csv").write_text(text(sep=";", decimal=","))
    fit("t.csv", out="o.csv", stream=stream)
    rows = pd.read_csv("o.csv", sep=";", decimal=",")
    assert rows[list(TABLE)].equals(TABLE)
    assert (rows["p_0"] + rows["p_1"]).tolist() == pytest.approx([1] * N)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_excel_can_tell_the_encoding_if_it_could_before(encoding):
    Path("t.csv").write_text(text(TABLE.assign(town="Köln")), encoding)
    fit("t.csv", out="o.csv")
    assert Path("o.csv").read_bytes().startswith(codecs.BOM_UTF8) == (encoding != "utf-8")


def test_predict_names_the_rows_that_it_leaves_out(run):
    fit(TABLE, save="m.json")
    Path("t.csv").write_text(text(SITED, "# north,47.0,19.9"))
    assert "line 21, marked as a comment" in run("predict m.json t.csv --out o.csv").stderr


def test_predict_unpacks_the_lists_that_were_fitted(run):
    pl.DataFrame({"v": TABLE.to_numpy().tolist()}).write_parquet("t.parquet")
    groups = fit("t.parquet", columns="v", save="m.json").assign()["group"]
    run("predict m.json t.parquet --out o.parquet")
    assert pl.read_parquet("o.parquet")["group"].equals(groups)


@linux
def test_the_command_in_a_report_repeats_the_fit():
    Path("-t.txt").write_text(text(sep="\x01"))
    expected = fit("-t.txt", separator="\x01", columns=[1, 0], report="r.html").to_dict()
    shown = re.search(r"To repeat this.*?<pre[^>]*>(.*?)</pre>", Path("r.html").read_text(), re.S)
    command = html.unescape(re.sub("<[^>]+>", "", shown[1])).replace("miscela", MISCELA, 1)
    done = shell(f"MPLBACKEND=Qt4Agg {command} --json")  # as an old notebook would pass it on
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["columns"] == ["depth", "length"]
    assert found["log_likelihood"] == pytest.approx(expected["log_likelihood"])
