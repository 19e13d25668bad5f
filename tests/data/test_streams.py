import numpy as np
import polars as pl
import pytest

import miscela
from miscela.data.dask.scheduler import read_on_workers
from miscela.data.inputs import as_rows
from miscela.errors import InputError

pytestmark = pytest.mark.usefixtures("small_pieces")


def test_read_options_and_default_columns(tmp_path):
    (path := tmp_path / "table.csv").write_text("x;n;y\n1,5;2;-9\n2,5;1;4\n")
    rows = as_rows(miscela.stream(path, weights="N", missing="-9"))
    assert rows.columns.names == ("x", "y")
    block = rows.take(np.arange(2))
    np.testing.assert_array_equal(block.rows, [[1.5, np.nan], [2.5, 4]])
    assert block.weights.tolist() == [2, 1]


@pytest.mark.parametrize("read", [as_rows, read_on_workers])
def test_a_file_that_changes_between_passes(read, survey, tmp_path):
    survey.write_parquet(path := tmp_path / "table.parquet")
    rows = read(miscela.stream(path, ["a"]))
    assert rows.census.n_rows == 3000
    survey[:2000].write_parquet(path)
    with pytest.raises(InputError, match=r"table\.parquet changed"):
        rows.sum(lambda block: 1)


@pytest.mark.parametrize("read", [as_rows, read_on_workers])
def test_a_part_with_other_columns(read, tmp_path):
    pl.DataFrame({"a": np.arange(110_000)}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"b": [1]}).write_parquet(tmp_path / "2.parquet")
    with pytest.raises(InputError, match=r"2\.parquet has other columns.*lacks 'a'"):
        read(miscela.stream(tmp_path)).check_fittable()


@pytest.mark.parametrize(
    ("cell", "extras", "message"),
    [
        ("-1", {}, "line 3, column 'n': '-1' cannot be a weight"),
        ("", {}, "line 3, column 'n'.*cannot be a weight"),
        ("1", {"weights": [1, 1]}, "already takes its weights"),
        ("1", {"labels": [0]}, "2 rows"),
    ],
)
def test_bad_weights_and_labels(cell, extras, message, tmp_path):
    (path := tmp_path / "table.csv").write_text(f"x,n\n1.5,2\n2.5,{cell}\n")
    with pytest.raises(InputError, match=message):
        as_rows(miscela.stream(path, weights="n"), **extras).check_fittable()
