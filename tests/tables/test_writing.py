import csv
import zipfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from miscela.errors import InputError
from miscela.tables import cells_to_write, check_output, check_table_output, read_table, write_table

SUFFIXES = [".csv", ".tsv", ".parquet", ".xlsx"]
RISKY = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "{=1+1}"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip(suffix, saved, tmp_path):
    table = read_table(saved('id;x;n\n007;-3,5;"a\n""b"""\n1.50;NA;Île\n12;0,25;\n'))
    path = tmp_path / f"out{suffix}"
    write_table(cells_to_write(table, path, ["x"]).iter_slices(2), path)
    again = read_table(path)
    assert again.cells["id"].to_list() == ["007", "1.50", "12"]
    assert_frame_equal(again.frame, table.frame)


def test_text_cannot_run_from_csv(capsysbinary):
    write_table(pl.DataFrame({"=h": [*RISKY[:5], "-3.5", "-1,5e-3"], "x": [-3.5] * 7}), "-")
    header, *rows = csv.reader(capsysbinary.readouterr().out.decode().splitlines())
    assert header == ["'=h", "x"]
    assert [row[0] for row in rows] == [*(f"'{text}" for text in RISKY[:5]), "-3.5", "-1,5e-3"]
    assert {row[1] for row in rows} == {"-3.5"}


def test_text_cannot_run_from_a_workbook(tmp_path):
    path = tmp_path / "out.xlsx"
    write_table(pl.DataFrame({"=h": RISKY, "x": ["-3.5"] * 6}), path)
    with zipfile.ZipFile(path) as book:
        sheet = book.read("xl/worksheets/sheet1.xml").decode()
    assert "<f" not in sheet
    assert sheet.count("<v>-3.5</v>") == 6
    assert read_table(path).cells["=h"].to_list() == RISKY


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_interruption_leaves_the_old_file(suffix, saved, tmp_path):
    def batches():
        yield pl.DataFrame({"x": [1]})
        raise KeyboardInterrupt

    path = saved("old", f"out{suffix}")
    with pytest.raises(KeyboardInterrupt):
        write_table(batches(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_outputs_are_checked(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    source = saved("x\n1\n", "in/a.csv")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    for output, given, message in [
        ("in/../in/a.csv", source, "also an input"),
        ("soft.csv", source, "also an input"),
        ("in/a.csv", "~/in/a.csv", "also an input"),
        ("a" * 250 + ".csv", source, "at most 230 bytes"),
        ("hard.csv", source, "also an input"),
        ("hard.csv", source.parent, "also an input"),
        ("in/new.csv", source.parent, "inside the input folder"),
        ("in", source, "is a folder"),
        ("absent/a.csv", source, "no folder"),
        ("a.doc", source, "end its name"),
        ("a.xlsx", source, "at most 1,048,575 rows"),
    ]:
        with pytest.raises(InputError, match=message):
            check_table_output(tmp_path / output, [given], n_rows=2_000_000)
    check_output(tmp_path / "report.html", [source, "-", pl.DataFrame()])
