import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from miscela.analysis import pipeline
from miscela.analysis.dataset import open_table
from miscela.analysis.options import Options
from miscela.errors import InputError
from miscela.tables import TableStream, delimited, read_table, sources


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 1500)
    monkeypatch.setattr(sources, "BATCH_CELLS", 800)


def assert_streams_as_it_reads(path):
    stream, whole = TableStream(path), read_table(path)
    for _ in range(2):
        batches = list(stream.batches())
        assert len(batches) > 2
        assert_frame_equal(pl.concat(batch.frame for batch in batches), whole.frame)
        assert_frame_equal(pl.concat(batch.cells for batch in batches), whole.cells)
    assert batches[-1].place(0) == whole.place(344 - batches[-1].frame.height)
    counts = pl.concat(batch.frame for batch in stream.batches(["BODY_MASS_G"]))
    assert_frame_equal(counts, whole.frame[["body_mass_g"]])
    assert (counts.height, counts["body_mass_g"].sum()) == (344, 1_437_000)


def test_messy_text(penguins, saved):
    text = penguins.replace(",", ";").replace(".", ",").replace("Dream", '"Île\n;Rêve"')
    path = saved(f"Title\n\n{text}\nSource: LTER\n".encode("cp1252").replace(b"Tor", b"T\xf6r"))
    assert_streams_as_it_reads(path)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_folders(suffix, examples, tmp_path):
    frame = pl.read_csv(examples / "penguins.csv", null_values=["NA"])
    parts = {1: frame[:0], 2: frame[:250], 10: frame[250:, ::-1]}
    for number, part in parts.items():
        getattr(part, f"write_{suffix}")(tmp_path / f"part-{number}.{suffix}")
    (tmp_path / "_SUCCESS").touch()
    assert_streams_as_it_reads(tmp_path)
    assert read_table(tmp_path).frame["species"].equals(frame["species"])

    getattr(frame.rename({"sex": "s"}), f"write_{suffix}")(tmp_path / f"part-11.{suffix}")
    with pytest.raises(InputError, match=r"part-11.*lacks 'sex' and adds 's'"):
        list(TableStream(tmp_path).batches(["year"]))


def test_a_quoted_cell_may_span_several_chunks(saved):
    notes = [*["short"] * 200, "a line, and\n" * 500, *["one\ntwo"] * 400]
    table = read_table(saved("x,note\n" + "".join(f'1.5,"{note}"\n' for note in notes)))
    assert table.cells["note"].to_list() == notes
    assert table.place(600).endswith("line 1501")


def test_a_stray_quotation_mark_in_an_early_chunk_is_named(saved):
    with pytest.raises(InputError, match="line 202 has a quotation mark"):
        read_table(saved("n,x\n" + "a,1\n" * 200 + '5" b,2\n' + "c,3\n" * 2000))


def test_a_late_bad_cell_is_named(penguins, saved):
    stream = TableStream(saved(penguins + "Gentoo,Biscoe,4o.1,15,210,5000,male,2009\n"))
    assert sum(batch.frame.height for batch in stream.batches(["year"])) == 345
    with pytest.raises(InputError, match="line 346, column 'bill_length_mm'"):
        list(stream.batches(["bill_length_mm"]))


def test_a_changed_file_is_refused(penguins, saved):
    stream = TableStream(saved(penguins))
    saved(penguins[:-100])
    with pytest.raises(InputError, match=r"table\.csv changed"):
        next(stream.batches())


def test_what_cannot_stream(saved):
    for path in ("-", saved("", "book.xlsx")):
        with pytest.raises(InputError, match="cannot be streamed"):
            TableStream(path)


def test_the_files_that_a_folder_leaves_out_are_named(tmp_path):
    frame = pl.DataFrame({"a": [1.5, 2.5]})
    frame.write_parquet(tmp_path / "old.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).notes == ()
    frame.write_csv(tmp_path / "new.csv")
    assert read_table(tmp_path).notes == ("Did not read the folder's other files: 'new.csv'.",)


@pytest.mark.parametrize("verb", ["fit", "cluster"])
@pytest.mark.parametrize("source", ["dask", "files"])
def test_columns_are_not_judged_by_the_start_of_a_sorted_table(source, verb, tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    rng, is_late = np.random.default_rng(0), np.arange(18_000) >= 15_000
    values, words = rng.normal(size=(4, 18_000)), rng.choice(["north", "south"], 18_000)
    table = pd.DataFrame(
        {
            "plain": values[0],
            "empty": np.where(is_late, values[1], np.nan),
            "flat": np.where(is_late, values[2], 0),
            "coarse": np.where(is_late, values[3], values[3] > 0),
            "unsaid": np.where(is_late, words, None),
            "same": np.where(is_late, words, "north"),
            "remark": np.where(
                is_late, values[0].round(3).astype(str).astype(object) + "é1", words
            ),
            "never": np.nan,
        }
    )
    given = dd.from_pandas(table, npartitions=6)
    if source == "files":
        given.to_csv(given := str(tmp_path / "*.csv"), index=False)
    options = Options.of(verb, {})
    found, expected = (
        pipeline.plan(options, open_table(x, options, stream))
        for x, stream in [(given, True), (table, False)]
    )
    assert found.choice == expected.choice
    assert {"empty", "flat", "coarse"} <= {*found.choice.used}
    assert found.dataset.rows().columns == expected.dataset.rows().columns


def test_a_file_that_is_replaced_by_one_of_its_size_and_time_is_noticed(tmp_path):
    path, other = tmp_path / "rows.csv", tmp_path / "other.txt"
    path.write_text("x\n1\n2\n")
    other.write_text("x\n2\n1\n")
    shutil.copystat(path, other)
    stream = TableStream(path)
    other.replace(path)
    with pytest.raises(InputError, match="changed while"):
        list(stream.batches())
