import gzip
import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from miscela.errors import InputError
from miscela.tables import ReadOptions, choose_columns, read_table


def fitted(source, **options):
    table = read_table(source, ReadOptions(**options))
    return table.numbers(choose_columns(table).used)


def each_line(change):
    return lambda text: "".join(change(i, line) + "\n" for i, line in enumerate(text.splitlines()))


def accented(text):
    return text.replace("Dream", "Île Rêve")


def european(text):
    return text.replace(",", ";").replace(".", ",")


def below_header(line):
    return lambda text: text.replace("\n", f"\n{line}\n", 1)


def gaps_as(spelling):
    return each_line(lambda i, line: ",".join(c or spelling for c in line.split(",")))


SAVED_AS = {
    "plain": lambda text: text,
    "windows": lambda text: accented(text).replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "byte order mark": lambda text: accented(text).encode("utf-8-sig"),
    "utf-16 tabs": lambda text: accented(text).replace(",", "\t").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "decimal commas": european,
    "spaced thousands": lambda text: re.sub(r";(\d)(\d{3});", ";\\1\u00a0\\2;", european(text)),
    "thousands commas": lambda text: re.sub(r",(\d)(\d{3}),", r',"\1,\2",', text),
    "bars": lambda text: text.replace(",", "|"),
    "all quoted": each_line(lambda i, line: '"' + line.replace(",", '","') + '"'),
    "spaced quotes": lambda text: text.replace("Dream", '"Dream, the"').replace(",", ", "),
    "inch marks": lambda text: text.replace("Torgersen", 'Torgersen 5"'),
    "line breaks in text": lambda text: text.replace("Torgersen", '"Tor\ngersen"'),
    "nul": lambda text: text.replace("Torgersen", "Torgersen\0"),
    "aligned": each_line(lambda i, line: "".join(f"{c or 'NA':>19}" for c in line.split(","))),
    "aligned phrases": each_line(
        lambda i, line: "".join(f"{c or 'NA':<20}" for c in line.replace("Tor", "A ").split(","))
    ),
    "no header": lambda text: text.split("\n", 1)[1],
    "title": lambda text: "Penguins, Palmer\nExported 2024-01-05\n\n" + text,
    "padded title": lambda text: "Penguins,,,,,,,\nRows,,344,,,,,\n,,,,,,,\n" + text,
    "group names": lambda text: "Bird,Bird,Bill,Bill,Body,Body,Other,Other\n" + text,
    "units": below_header(",,mm,mm,mm,g,,"),
    "units in cells": lambda text: re.sub(
        r"(\.\d),", r"\1 mm,", re.sub(r",(\d\d),", r",\1.0,", text)
    ),
    "empty rows": lambda text: below_header("\n  \n,,,,,,,")(text) + ",,,,,,,\n\n",
    "footer": lambda text: text + "\nCollected at Palmer Station\nSource: LTER,,,,,,,\n",
    "totals": lambda text: text + "Total,,15021.3,5865.7,68713,1437000,,\n",
    "statistics": lambda text: (
        text + "".join(f"{name},,1,2,3,4,,\n" for name in ("Min", "Max", "Mean", "Std. Dev.", "N"))
    ),
    "row names": each_line(lambda i, line: f'"{i or ""}",{line}'),
    "row names, short header": each_line(lambda i, line: f'"{3 * i}",{line}' if i else line),
    "trailing separator": each_line(lambda i, line: line + "," * (i > 0)),
    **{f"missing as {gap}": gaps_as(gap) for gap in ("NA", ".", "n/a", "NaN", "-", "#N/A", "NULL")},
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_way_a_file_is_saved_does_not_matter(form, penguins, measurements, saved):
    assert_array_equal(fitted(saved(SAVED_AS[form](penguins))), measurements)


def test_shared_files_agree(shared):
    expected = np.genfromtxt(
        shared / "files/plain.csv", delimiter=",", skip_header=1, usecols=(2, 3, 4), encoding="utf8"
    )
    for path in (shared / "files").iterdir():
        decimal = "," if "ambiguous" in path.name else None
        assert_array_equal(fitted(path, decimal=decimal), expected, path.name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("170\n165.5\n", {"x0": [170, 165.5]}),
        ("Height in cm\n170\nNA\n165.5\n", {"Height in cm": [170, None, 165.5]}),
        ("Survey\n\nh\n170,5\n165\n180,25\n", {"h": [170.5, 165, 180.25]}),
        ("city\nNew York\nSan Jose\n", {"city": ["New York", "San Jose"]}),
        ("a,a,,a_2\n1,2,3,4\n", {"a": [1], "a_3": [2], "x2": [3], "a_2": [4]}),
        ("sep=,\nh\n1\n2\n", {"h": [1, 2]}),
        ("a,b\n-,-\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4]}),
        ("0,1\n1.5,2\n3,4\n", {"0": [1.5, 3], "1": [2, 4]}),
        ("land,2019,2020\nA,1,2\nB,3,4\n", {"land": ["A", "B"], "2019": [1, 3], "2020": [2, 4]}),
        ("n,x\nRex,1\nMax,2\nTotal,3\n", {"n": ["Rex", "Max"], "x": [1, 2]}),
        ('# "x a" "y"\n1 2.5\n3 4\n', {"x a": [1, 3], "y": [2.5, 4]}),
        ("# x y\n1e0 2.5\n3 4\n", {"x": [1, 3], "y": [2.5, 4]}),
        ('p,q\n"$1,200.50",5%\n-$3,7.5%\n', {"p": [1200.5, -3], "q": [5, 7.5]}),
        ("n,x\na,1\nb,2\nc,\n", {"n": ["a", "b", "c"], "x": [1, 2, None]}),
        ("a,\nb,2\nc,3\n", {"x0": ["a", "b", "c"], "x1": [None, 2, 3]}),
        ("sign,x\n-,1\nNone,2\nNA,3\n+,4\n", {"sign": ["-", "None", None, "+"], "x": [1, 2, 3, 4]}),
        ("^a.*$,*\n1,u\n2,v\n", {"(^a.*$)": [1, 2], "(*)": ["u", "v"]}),
        ("|a|b|\n|---|---|\n|1|2|\n|3|5|\n", {"a": [1, 3], "b": [2, 5]}),
    ],
)
def test_small_tables(text, expected, saved):
    assert read_table(saved(text)).frame.to_dict(as_series=False) == expected


@pytest.mark.parametrize(
    ("first", "is_header"),
    [
        ("land,1990,2005,2010", True),
        ("land,2020,2015,2010", True),
        ("sample,1,2,3", True),
        ("sample,400.5,401.0,401.5", True),
        ("plot,2020-01-01,2020-01-02,2020-01-03", True),
        ("mouse,5mg,10mg,50mg", True),
        ("a,1990,2010,2005", False),
        ("a,1.5,2.5,3.6", False),
    ],
)
def test_names_that_look_like_figures(first, is_header, saved):
    table = read_table(saved(first + "\nb,4.1,7.3,5.5\nc,6.2,8.4,9.9\nd,4.7,7.7,5.1\n"))
    assert (table.frame.columns == first.split(",")) == is_header
    assert table.frame.height == 4 - is_header


@pytest.mark.parametrize("text", ["1901,1950,1980\n1920,1944,1999\n", "1,2,3,4\n.5,1.5,2.5,3.5\n"])
def test_a_first_row_like_the_others_is_data(text, saved):
    assert read_table(saved(text)).frame.height == 2


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a:b\n1:2\n", {"separator": ":"}, {"a": [1], "b": [2]}),
        ("a;b\n1,5;3.750\n", {"decimal": ","}, {"a": [1.5], "b": [3750]}),
        ("a\n-999\n-999.0\nnd\n2\n", {"missing": ("-999", "nd")}, {"a": [None, None, None, 2]}),
        ("7,3\n1,2\n", {"header": True}, {"7": [1], "3": [2]}),
        ("a,b\nc,d\n", {"header": False}, {"x0": ["a", "c"], "x1": ["b", "d"]}),
        ("5,6\na,b\n1,2\n9,9\n", {"skip_rows": 1, "skip_footer": 1}, {"a": [1], "b": [2]}),
        ("n,x\na,1\nTotal,2\n", {"skip_footer": 0}, {"n": ["a", "Total"], "x": [1, 2]}),
        ("a,b\n1,2\n3\n5,6\n", {"pad_rows": True}, {"a": [1, 3, 5], "b": [2, None, 6]}),
        ("身長\n1\n".encode("shift_jis"), {"encoding": "shift_jis"}, {"身長": [1]}),
    ],
)
def test_each_guess_can_be_overridden(text, options, expected, saved):
    table = read_table(saved(text), ReadOptions(**options))
    assert table.frame.to_dict(as_series=False) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "line 3 has 3 fields"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8,9\n3,4", "line 5 has 2 fields.*--pad-rows"),
        ("a,b\n1,5,2,5\n3,1,4,2\n", "line 2 has 4 fields"),
        ('T\n\nn,x\n"a\nb",1\n\nc,2\nd,3o.5\ne,4\n', "line 8, column 'x': '3o.5' is not a number"),
        ("h\n170\n165\n180\nabc\n", "line 5, column 'h': 'abc'"),
        ("a,b\n1,2\n3,-inf\n", "line 3, column 'b': '-inf' is infinite"),
        ("a;b\n1,5;950\n2,5;3.750\n", "line 3, column 'b': '3.750'.*--decimal"),
        ("a\tb\n1,500\t2\n2,500\t3\n", "line 2, column 'a'.*--decimal"),
        ("n,x\n" + "a,1\n" * 200 + '"b,2\nc,3\n', "line 202 has a quotation mark"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-9], "Cannot read"),
        (bytes(range(256)) * 9, "--encoding"),
        (("a,b\n" + "1.25,-3.5\n" * 50).encode("utf-32-le"), "--encoding"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults_are_named(text, message, saved):
    with pytest.raises(InputError, match=message):
        fitted(saved(text))


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.npy", "a.json"])
def test_files_that_are_not_what_they_claim(name, saved):
    with pytest.raises(InputError, match=name):
        read_table(saved("a,b\n1,2\n", name))


@pytest.mark.parametrize("name", ["", "~$book.xlsx", "1,2\n" * 100], ids=len)
def test_names_of_no_file(name):
    with pytest.raises(InputError, match="There is no file"):
        read_table(name)


@pytest.mark.parametrize(
    "options", [{"separator": "::"}, {"decimal": ";"}, {"encoding": "nope"}, {"skip_rows": -1}]
)
def test_bad_options(options):
    with pytest.raises(InputError):
        ReadOptions(**options)


def test_a_bad_cell_blocks_only_its_own_column(saved):
    table = read_table(saved("a,b\n1.5,2\n2.5,oops\n3.5,4\n"))
    assert choose_columns(table, ["a"]).used == ("a",)
    with pytest.raises(InputError, match="'oops'"):
        choose_columns(table, ["b"])


def test_cells_and_notes(saved):
    table = read_table(saved("Title\nid;x\n007;1,50\n\n008;NA\nSource: me\n"))
    assert table.cells.rows() == [("007", "1,50"), ("008", "NA")]
    assert table.place(1).endswith("table.csv, line 5")
    for fact in ("UTF-8", "semicolons", "'Title'", "'Source: me'", "1 empty row", "decimal commas"):
        assert fact in " ".join(table.notes)


def test_standard_input(penguins, measurements, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(penguins.encode())))
    assert_array_equal(fitted("-"), measurements)


def test_workbook(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("About").write_column(0, 0, ["dose", 1, 2])
        sheet = book.add_worksheet("Data")
        sheet.write(1, 0, "Title")
        for row, cells in enumerate([["id", "x"], ["007", 1 / 3], ["008", 1.25e-12], ["009", "5"]]):
            sheet.write_row(3 + row, 1, cells)
    table = read_table(path)
    assert table.frame["x"].to_list() == [1 / 3, 1.25e-12, 5]
    assert table.cells["id"].to_list() == ["007", "008", "009"]
    assert table.place(0).endswith("sheet 'Data', row 5")
    for sheet in ("about", 1):
        assert read_table(path, ReadOptions(sheet=sheet)).frame.columns == ["dose"]
    with pytest.raises(InputError, match="'About', 'Data'"):
        read_table(path, ReadOptions(sheet="Other"))


def test_frames_and_arrays(examples, measurements, tmp_path):
    frame = pd.read_csv(examples / "penguins.csv")
    np.save(tmp_path / "a.npy", measurements)
    frame.to_parquet(tmp_path / "a [1].parquet")
    polars = pl.from_pandas(frame)
    others = [frame.convert_dtypes(), frame.astype(object), pa.table(frame), polars, polars.lazy()]
    for source in (frame, *others, measurements, tmp_path / "a.npy", tmp_path / "a [1].parquet"):
        assert_array_equal(fitted(source), measurements)
    assert read_table([1.5, np.nan]).frame.to_dict(as_series=False) == {"x0": [1.5, None]}
    with pytest.raises(InputError, match="3 dimensions"):
        read_table(np.zeros((2, 2, 2)))


def test_pandas_needs_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import pandas as pd
from miscela.tables import read_table
print(read_table(pd.DataFrame({
    "a": ["u", None], "b": pd.array([1, None]), "c": pd.Categorical(["1", None]),
    "d": pd.array([True, None]), "e": pd.to_datetime(["2024-01-02", None], utc=True),
})).frame.rows())"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    expected = "[('u', 1, '1', True, datetime.datetime(2024, 1, 2, 0, 0)), (None, None, None, None,"
    assert result.stdout.startswith(expected), result.stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n,\n1,2\n\n,\n3,4\n,\n", [None, 1, None, 3]),
        ('a\n""\n1\n\n""\n3\n', [None, 1, None, 3]),
        ("a,name\n1,Ann\n,\n3,Bo\n", [1, 3]),
    ],
)
def test_a_table_of_numbers_keeps_its_rows_of_missing_values(saved, text, expected):
    assert read_table(saved(text)).frame["a"].to_list() == expected


def test_full_width_digits(saved):
    assert read_table(saved("a,b\n３９．１,1\n－２,2\n4,3\n")).frame["a"].to_list() == [39.1, -2, 4]


def test_one_number_can_be_declared_missing():
    table = read_table({"a": [1.5, -999]}, ReadOptions(missing=-999))
    assert table.frame["a"].to_list() == [1.5, None]


def test_a_declared_number_is_found_in_single_precision():
    table = read_table({"a": np.float32([1.5, -999.9])}, ReadOptions(missing=-999.9))
    assert table.frame["a"].to_list() == [1.5, None]


def test_none_in_an_array_of_objects_is_missing():
    table = read_table(np.array([["None", "a"], [None, "b"], ["Mild", "c"]], dtype=object))
    assert table.frame["x0"].to_list() == ["None", None, "Mild"]
