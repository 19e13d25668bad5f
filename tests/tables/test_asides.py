"""Rows and columns that are not data, and text that is easy to misread."""

import csv
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tables.two_groups import KEPT, SIDE, SITED, TABLE, N, fit, text

from miscela import InputError
from miscela.tables import ReadOptions, TableStream, choose_columns, delimited, read_table


def assert_clean(table):
    assert_array_equal(table.numbers(choose_columns(table).used), TABLE)


@pytest.mark.parametrize(
    ("table", "lines", "told"),
    [
        (TABLE, ["# scale recalibrated"], "a comment"),
        (TABLE, ["#47.0,19.9"], "a comment"),
        (TABLE, ["#one, two, three", "## four"], "1 more, marked as a comment"),
        (SITED, ["# north,47.0,19.9"], "a comment"),
        (TABLE, ["length,depth"], "header again"),
        (TABLE, ['\ufeff"length","depth"'], "header again"),
        (TABLE, ["Total,900"], "statistics"),
        (SITED, ["Mean,44.9,16.0", "SD,5.1,2.2", "N,19,19"], "2 more, taken for statistics"),
        (SITED, ["north Total,850,300"], "statistics"),
        (SITED[["length", "depth", "site"]], ["850,300,Subtotal"], "statistics"),
    ],
)
def test_rows_that_are_not_data_are_skipped_and_named(table, lines, told, saved, monkeypatch):
    path = saved(text(table, *lines))
    assert_clean(whole := read_table(path))
    assert re.search(f"line 21.*{told}", whole.notes[-1])
    assert whole.place(19).endswith(f"line {21 + len(lines)}")
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 500)
    stream = TableStream(path)
    assert sum(batch.frame.height for batch in stream.batches()) == N
    assert stream.notes == whole.notes


def test_comments_in_aligned_text(saved):
    assert_clean(read_table(saved("# " + text(TABLE, "# 47.0 19.9", "# a few words", sep=" "))))


@pytest.mark.parametrize("line", ["#north,47.0,19.9", "Average,44.9,16.0"])
def test_a_row_that_may_be_data_is_kept_with_a_warning(line, saved):
    found = fit(saved(text(SITED, line))).to_dict()
    assert found["n_rows"] == N + 1
    assert re.match("Kept .*line 21", found["warnings"][0])


def test_totals_can_be_kept(saved):
    path = saved(text(SITED, "Total,44.9,16.0"))
    assert "--skip-footer 0" in fit(path).warnings[0]
    assert read_table(path, ReadOptions(skip_footer=0)).frame.height == N + 1


@pytest.mark.parametrize(
    "names",
    [
        [f"#{row * 99991:06x}" for row in range(N)],
        ["Good", "Average", "Poor"] * 50,
        ["mean", "median", "sum"] * 50,
        ["SD", "paid in total", "Summer", "#N/A", *["TX"] * 146],
    ],
    ids=["colours", "ratings", "statistics", "near misses"],
)
def test_names_like_asides_are_data(names, saved):
    table = read_table(saved(text(SITED.assign(site=names))))
    assert_clean(table)
    assert len(table.notes) == 1


@pytest.mark.parametrize(
    "comments",
    [["# Survey, north shore", "# units: mm, mm"], ["#a,b", "#c, d"], ["# range, 1, 2"] * 400],
    ids=len,
)
def test_comments_above_the_header(comments, saved):
    assert_clean(table := read_table(saved("\n".join([*comments, text()]))))
    assert table.frame.columns == ["length", "depth"]


def test_a_qualtrics_export(saved):
    ids = ",".join(f'"{{""ImportId"":""QID{at}""}}"' for at in range(3))
    rows = text(SITED).split("\n", 1)[1]
    table = read_table(saved(f"Site,Q1,Q2\nWhere?,How long?,How deep?\n{ids}\n{rows}"))
    assert_clean(table)
    assert table.frame.columns == ["Site", "Q1", "Q2"]


@pytest.mark.parametrize("note", ['5" nail', 'say "hi", then go', '"a"'])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize("every", [40, 149])
def test_backslashes_before_quotation_marks(note, quoting, every, saved):
    notes = ["fine" if row % every else note for row in range(1, N + 1)]
    content = text(TABLE.assign(note=notes), quoting=quoting, doublequote=False, escapechar="\\")
    assert read_table(saved(content)).frame["note"].to_list() == notes


def test_backslashes_in_a_long_file_lose_no_rows(saved, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 1000)
    table = TABLE.assign(note='5" by 2"')
    content = text(table, quoting=csv.QUOTE_NONNUMERIC, doublequote=False, escapechar="\\")
    assert read_table(saved(content)).frame["note"].to_list() == [*table["note"]]


def test_a_backslash_may_end_a_field(saved):
    content = text(TABLE.assign(path="C:\\in\\"), quoting=csv.QUOTE_NONNUMERIC)
    assert read_table(saved(content)).frame["path"].to_list() == ["C:\\in\\"] * N


def test_stray_quotation_marks_join_no_rows(saved):
    with pytest.raises(InputError, match="line 202 has a quotation mark"):
        read_table(saved("n,x\n" + "a,1\n" * 200 + '5" b,2\nc,3\n6" d,4\n'))


def test_the_stray_quotation_mark_is_named_and_no_harmless_pair(saved):
    with pytest.raises(InputError, match="line 203 has a quotation mark"):
        read_table(saved("n,x\n" + "a,1\n" * 200 + 'a "b" c,2\n5" d,3\n'))


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Ж", "utf-8"), ("Ş", "utf-8"), ("Côté", "cp1252"), ("é", "utf-16"), ("é", "utf-32")],
)
def test_encodings(word, encoding, saved):
    path = saved(text(TABLE.assign(kind=[word, "M"] * 75)).encode(encoding))
    assert set(read_table(path).frame["kind"]) == {word, "M"}


@pytest.mark.parametrize("first", [1234567890123456781, 10**25])
def test_long_whole_numbers_stay_apart(first, saved):
    keys = [str(first + int(side)) for side in SIDE]
    found = fit(saved(text(TABLE.assign(kind=keys))), labels="kind").to_dict()
    assert found["group_names"] == keys[:2]


SHARED = 1000 + 7 * np.random.default_rng(2).integers(0, 40, N)


@pytest.mark.parametrize("name", ["uniqueid", "schoolid", "pid", "photoid", "ID2", "row_name"])
def test_shared_identifiers_are_set_aside(name):
    assert_clean(read_table(TABLE.assign(**{name: SHARED})))


@pytest.mark.parametrize("name", ["lipid", "humid", "uric_acid", "steroid", "amount_paid"])
def test_words_that_end_in_id_are_measurements(name):
    choice = choose_columns(read_table(TABLE.assign(**{name: SHARED})))
    assert (choice.used, choice.warnings) == (("length", "depth", name), ())


def test_row_numbers_with_gaps_are_set_aside():
    assert_clean(read_table(TABLE.assign(X=KEPT + 1)))


@pytest.mark.parametrize(
    ("name", "values", "advice"),
    [("count", SHARED, "--weights"), ("school_no", SHARED, "--columns"), ("k", KEPT, "--columns")],
)
def test_a_doubtful_column_is_warned_of_unless_named(name, values, advice):
    table = TABLE.assign(**{name: values})[[name, "length", "depth"]]
    assert re.search(f"'{name}'.*{advice}", fit(table).warnings[0])
    assert not choose_columns(read_table(table), list(table)).warnings


def lines_of(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


ANSWERS = np.random.default_rng(0).choice(["agree", "disagree"], (200, 3))


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("rows", [TABLE.to_numpy(), ANSWERS[:, :2]], ids=["numbers", "words"])
@pytest.mark.parametrize(
    "notes",
    [
        "// clinic 4, spring\n// cm, kg\n",
        "Clinic 4, spring\n",
        "Survey\nTaken by Ann, Bob, and Eve\nOslo, 2024\n",
        "% by Ann,Bob\n",
        "Source: ward,clinic\n\n",
    ],
)
def test_notes_above_the_header_may_hold_the_separator(notes, rows, separator, saved):
    content = notes.replace(",", separator) + lines_of([("left", "right"), *rows], separator)
    frame = read_table(saved(content)).frame
    assert (frame.columns, len(frame)) == (["left", "right"], len(rows))


@pytest.mark.parametrize("units", ["", "cm,kg\n"])
def test_a_header_with_spaces_is_no_note(units, saved):
    frame = read_table(saved("left, right\n" + units + lines_of(TABLE.to_numpy()))).frame
    assert (frame.columns, len(frame)) == (["left", "right"], N)


@pytest.mark.parametrize("width", [2, 3])
def test_joined_exports_of_words_keep_their_header(width, saved):
    names = ["tax", "rail", "parks"][:width]
    parts = (lines_of([names, *rows]) for rows in np.split(ANSWERS[:, :width], 4))
    frame = read_table(saved("".join(parts))).frame
    assert frame.columns == names
    assert_array_equal(frame.to_numpy(), ANSWERS[:, :width])


def test_words_that_always_go_together_are_no_header(saved):
    assert len(read_table(saved("cat,meow\ndog,woof\ncow,moo\n" * 20)).frame) == 60
