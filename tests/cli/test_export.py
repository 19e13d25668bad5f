"""`miscela export`."""

import duckdb
import pytest

import miscela


@pytest.fixture
def model(folder):
    model = miscela.gaussian_mixture([0.5, 0.5], [38, 48], [9, 9], "bill_length_mm")
    model.save("model.json")
    return model


def test_files_hold_what_the_methods_give_and_may_be_written_again(run, folder, model):
    for _ in range(2):
        run("export model.json --to onnx --out model.onnx")
        run("export model.json --to sql --out model.sql")
    assert (folder / "model.onnx").read_bytes() == model.to_onnx().SerializeToString()
    assert (folder / "model.sql").read_text() == model.to_sql("data") + "\n"


def test_sql_is_printed_with_the_outputs_asked_for(run, model):
    query = run("export model.json --to sql --table t --outputs group=size,p_1").stdout
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE t AS SELECT 43 + 10 AS bill_length_mm")
        found = connection.sql(query)
        assert found.columns == ["bill_length_mm", "size", "p_1"]
        assert found.fetchall() == [(53, 1, pytest.approx(model.predict_proba([53.0])[0, 1]))]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--to onnx", "Name a file with --out"),
        ("--to onnx --out m.onnx --dialect spark", "only with --to sql"),
        ("--to sql --out model.json", "also an input"),
        ("--to sql --out mine.sql", "not a miscela sql export"),
        ("--to sql --dialect oracle --out m.sql", "no dialect 'oracle'"),
    ],
)
def test_a_refusal_leaves_every_file_as_it_was(run, folder, model, options, message):
    (folder / "mine.sql").write_text("SELECT 1")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert message in run(f"export model.json {options}", status=2).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
