import pytest

import miscela

FILES = {
    "empty.csv": "",
    "text.csv": "a,b\n1.5,2\n2.5,3o\n3.5,4\n",
    "infinite.csv": "a\n1.5\ninf\n2.5\n",
    "huge.csv": "a\n1.5\n1e200\n2.5\n",
}


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("fit absent.csv", "no file or folder 'absent.csv'"),
        ("fit file:///absent.csv", "Only local paths are read"),
        ("fit text.csv empty.csv", "put their pattern in quotes"),
        ("predict model.json text.csv empty.csv", "put their pattern in quotes"),
        ("fit empty.csv", "no rows of data in empty.csv"),
        ("fit text.csv", "line 3, column 'b': '3o' is not a number"),
        ("fit infinite.csv", "line 3, column 'a': 'inf' is infinite"),
        ("kmeans huge.csv -k 2", "line 3, column 'a': '1e200' is too large"),
        ("fit penguins.csv --columns mass", "no column 'mass'. The nearest: 'body_mass_g'"),
        ("fit penguins.csv -k 345", "only 342"),
        ("fit penguins.csv -k 0", "-k must be"),
        ("fit penguins.csv -k 5-2", "-k must be"),
        ("fit penguins.csv -k 1-999999999", "at most 200"),
        ("fit penguins.csv --covariance round", "Unknown --covariance 'round'"),
        ("fit penguins.csv --family weibull", "--family must be one of"),
        ("fit penguins.csv --family bill_depth_mm=poisson", "'18.7' is not a count"),
        ("kmeans penguins.csv -k 2 --columns sex", "line 2, column 'sex': 'male' is not a number"),
        ("fit penguins.csv --weights body_mass_g", "line 5, column 'body_mass_g': an empty cell"),
        ("fit penguins.csv --labels bill_depth_mm", "does not look like known groups"),
        ("fit penguins.csv --labels species -k 2", "names 3 groups"),
        ("fit penguins.csv --holdout 10", "between 0 and 1"),
        ("fit penguins.csv --holdout 0.0001", "leaves none to test on"),
        ("fit penguins.csv --holdout-by year", "needs --holdout"),
        ("fit penguins.csv --holdout 0.1 --holdout-by year --stream", "in memory"),
        ("fit penguins.csv --seed -1", "--seed must be"),
        ("fit penguins.csv --save ./penguins.csv", "also an input"),
        ("fit penguins.csv --report penguins.csv", "also an input"),
        ("fit penguins.csv --checkpoint penguins.csv", "also an input"),
        ("fit penguins.csv --save text.csv", "would replace a table"),
        ("fit penguins.csv --report text.csv", "would replace a table"),
        ("fit penguins.csv --report out.csv", "--out and --report both name"),
        ("fit penguins.csv --report absent/r.html", "no folder absent"),
        ("fit penguins.csv --json --out -", "would both print"),
        ("predict penguins.csv text.csv", "not a miscela model"),
        ("predict model.json penguins.csv", "penguins.csv has no column 'a'"),
        ("predict model.json infinite.csv", "line 3, column 'a'"),
        ("predict model.json text.csv --out text.csv", "also an input"),
        ("sample model.json -n 0", "-n must be"),
        ("sample model.json --at penguins.csv", "--at needs a model with"),
        ("sample model.json -n 1000000000000000000", "room for at most"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(run, folder, command, complaint):
    for name, text in FILES.items():
        (folder / name).write_text(text)
    miscela.gaussian_mixture([1.0], [[0.0]], [[[1.0]]], ["a"]).save("model.json")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run(command if "--out" in command else f"{command} --out out.csv", status=2)
    (message,) = [line for line in result.stderr.splitlines() if "compiling" not in line]
    assert message.startswith("Error: ")
    assert complaint in message
    assert not result.stdout
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_bad_cell_late_in_a_stream_is_named_and_leaves_no_output(run, folder, monkeypatch):
    monkeypatch.setattr("miscela.tables.delimited.CHUNK_CHARACTERS", 200_000)
    monkeypatch.setattr("miscela.analysis.predictions.BATCH_VALUES", 2**14)
    (folder / "long.csv").write_text("a\n" + "1.5\n" * 290_000 + "1.5x\n2.5\n")
    miscela.gaussian_mixture([1.0], [[0.0]], [[[1.0]]], ["a"]).save("model.json")
    before = set(folder.iterdir())
    assert "line 290002" in run("predict model.json long.csv --out out.csv", status=2).stderr
    assert set(folder.iterdir()) == before
