from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import miscela
from miscela.data.columns import GUESSED, Coding, Columns
from miscela.data.inputs import as_rows
from miscela.errors import FitWarning, InputError

NAN = np.nan
CELLS = {
    "size": [1.5, None, 3.0, 4.0],
    "count": [10, 2, None, 2],
    "colour": ["red", "blue", None, "red"],
    "alive": [True, None, False, True],
}
CODED = [[1.5, 10, 1, 1], [NAN, 2, 0, NAN], [3, NAN, NAN, 0], [4, 2, 1, 1]]
TABLES = {
    "pandas": lambda: pd.DataFrame(CELLS),
    "pandas nullable": lambda: pd.DataFrame(CELLS).convert_dtypes(),
    "pandas on arrow": lambda: pd.DataFrame(CELLS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas category": lambda: pd.DataFrame(CELLS).astype({"colour": "category"}),
    "pandas object": lambda: pd.DataFrame(CELLS).convert_dtypes().astype(object),
    "polars": lambda: pl.DataFrame(CELLS),
    "polars lazy": lambda: pl.LazyFrame(CELLS),
    "polars category": lambda: pl.DataFrame(CELLS).cast({"colour": pl.Categorical}),
    "polars enum": lambda: pl.DataFrame(CELLS).cast({"colour": pl.Enum(["red", "tan", "blue"])}),
    "arrow": lambda: pa.table(CELLS),
    "arrow dictionary": lambda: pa.table(
        CELLS | {"colour": pa.array(CELLS["colour"]).dictionary_encode()}
    ),
    "mapping": lambda: CELLS,
    "objects": lambda: pd.DataFrame(CELLS).convert_dtypes().to_numpy(),
    "lists": lambda: [list(row) for row in zip(*CELLS.values(), strict=True)],
}


def values(rows):
    return rows.map(lambda block: block.rows)


@pytest.mark.parametrize("kind", TABLES)
def test_every_table_is_coded_alike(kind):
    rows = as_rows(TABLES[kind](), coding=GUESSED)
    assert rows.columns.categories == (None, None, ("blue", "red"), ("False", "True"))
    assert rows.columns.named == (kind not in ("objects", "lists"))
    assert_array_equal(values(rows), CODED)
    assert_array_equal(rows.take(np.array([1, 3])).rows, np.array(CODED)[[1, 3]])
    assert rows.census.n_missing.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("kind", TABLES)
def test_numbers_as_categories_sort_by_value(kind):
    rows = as_rows(TABLES[kind](), coding=Coding([0, 1, 2]))
    assert rows.columns.categories[:2] == (("1.5", "3", "4"), ("2", "10"))
    assert_array_equal(values(rows)[:, [1, 3]].T, [[1, 0, NAN, 0], [1, NAN, 0, 1]])


@pytest.mark.parametrize("kind", TABLES)
def test_text_among_numbers_is_named(kind):
    with pytest.raises(InputError, match=r"text in column (2|'colour').*'red'"):
        as_rows(TABLES[kind]())


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int64", "float16", "float32", ">f4", ">f8", "longdouble", "object"]
)
@pytest.mark.parametrize("order", "CF")
def test_arrays_become_c_ordered_floats(dtype, order):
    X = np.array([[1, 0], [0, 1], [1, 1]], dtype, order=order)
    X.setflags(write=False)
    found = values(as_rows(X))
    assert found.dtype == (np.float32 if dtype in ("float32", ">f4") else np.float64)
    assert found.flags.c_contiguous
    assert_array_equal(found, X)


def test_masks_records_and_single_precision_frames():
    masked = np.ma.masked_equal([[1, -9], [2, 3]], -9)
    assert_array_equal(values(as_rows(masked)), [[1, NAN], [2, 3]])
    assert_array_equal(values(as_rows(masked, coding=Coding([1]))), [[1, NAN], [2, 0]])
    records = as_rows(np.array([(1, 2.5)], [("a", "i4"), ("b", "f8")]))
    assert (records.columns.names, values(records).tolist()) == (("a", "b"), [[1, 2.5]])
    frame = as_rows(pd.DataFrame(np.ones((2, 2), np.float32)))
    assert (values(frame).dtype, frame.columns.named) == (np.float32, False)


@pytest.mark.parametrize(
    "make",
    [pd.DataFrame, pa.table, pl.DataFrame, partial(pl.DataFrame, schema={"v": pl.Array(float, 2)})],
)
def test_a_column_of_lists_is_as_many_columns(make):
    rows = as_rows(make({"v": [None, [1.0, 2.0], [3.0, 4.0]]}))
    assert rows.columns.names == ("v[0]", "v[1]")
    assert_array_equal(values(rows), [[NAN, NAN], [1, 2], [3, 4]])


def test_columns_match_by_name_or_else_by_position():
    columns = Columns(("a", "b"), (None, None))
    frame = pd.DataFrame({"note": ["x"], "b": [2], "a": [1]})
    assert values(as_rows(frame, columns=columns)).tolist() == [[1, 2]]
    assert values(as_rows([[2, 1]], columns=columns)).tolist() == [[2, 1]]
    assert values(as_rows(frame[["b", "a"]], columns=Columns.numbered(2))).tolist() == [[2, 1]]
    with pytest.raises(InputError, match="lacks the model's column 'a'"):
        as_rows(frame[["note", "b"]], columns=columns)
    with pytest.raises(InputError, match="X has 3 features, but the model is expecting 2"):
        as_rows(np.ones((1, 3)), columns=columns)


def test_an_unseen_category_is_missing():
    columns = Columns(("colour", "alive"), (("blue", "red"), ("False", "True")))
    frame = pl.DataFrame({"colour": ["red", "tan"], "alive": ["TRUE", "false"]})
    with pytest.warns(FitWarning, match="'tan' in column 'colour'"):
        assert_array_equal(values(as_rows(frame, columns=columns)), [[1, 1], [NAN, 0]])


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("kind", [pa.string(), pa.float32(), pa.int64(), pa.bool_(), pa.null()])
@pytest.mark.parametrize("height", [0, 2])
def test_a_column_of_categories_may_have_no_value(make, kind, height):
    table = make(pa.table({"a": pa.nulls(height, kind)}))
    found = values(as_rows(table, columns=Columns(("a",), (("0", "1"),))))
    assert_array_equal(found, np.full((height, 1), NAN))


@pytest.mark.filterwarnings("error")
def test_a_weightless_row_adds_no_category():
    rows = as_rows([["a"], ["b"], ["c"]], [1, 0, 2], coding=GUESSED)
    assert rows.columns.categories == (("a", "c"),)


@pytest.mark.parametrize("vector", [[1, 2], np.array([1, 2]), pd.Series([1, 2]), pl.Series([1, 2])])
def test_a_vector_is_a_column_only_on_request(vector):
    rows = as_rows(vector, one_column=True)
    assert (values(rows).tolist(), rows.columns.named) == ([[1], [2]], False)
    with pytest.raises(InputError, match="Reshape your data"):
        as_rows(vector)


@pytest.mark.parametrize(
    ("X", "extras", "message"),
    [
        ([[1, 2, 3], [4, 5, -np.inf]], {}, "infinity in column 2, row 1"),
        (pd.DataFrame({"a": [1, np.inf]}), {}, "infinity in column 'a', row 1"),
        (pd.DataFrame({"a": pd.to_datetime(["2020-01-01"])}), {}, "type of column 'a'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "same name"),
        (pd.DataFrame({"a": [1j]}), {}, "Complex data not supported"),
        (np.array([[1j]]), {}, "Complex data not supported"),
        (np.ones((2, 2, 2)), {}, "dim 3"),
        (np.ones((2, 0)), {}, "0 feature"),
        (np.ones((0, 2)), {}, "empty"),
        ([[1, 2], [3]], {}, "equally long"),
        ([[1, NAN]], {}, "Every value in column 1 is missing"),
        ("birds.csv", {}, r"miscela\.fit\(path\)"),
        (iter([[1.0]]), {}, "only once"),
        (sparse.eye_array(2), {}, "Sparse"),
        (sparse.csr_array([[0, NAN]]), {"sparse": True}, "NaN in column 1"),
        (sparse.csr_array([[0, np.inf]]), {"sparse": True}, "infinity in column 1"),
        ([[1]], {"coding": Coding(["sex"])}, "no column 'sex'"),
        ([[1], [2]], {"weights": [1, -1]}, "Negative.*row 1"),
        ([[1], [2]], {"weights": [NAN, 1]}, "NaN.*row 0"),
        ([[1], [2]], {"weights": [1]}, r"shape \(1,\).*2 rows"),
        ([[1], [2]], {"weights": 0}, "weight is zero"),
        ([[1], [2]], {"labels": [0, 0.5]}, "whole numbers.*row 1"),
        ([[1], [2]], {"labels": [0, -2]}, "whole numbers.*row 1"),
        ([[1], [2]], {"labels": ["a", "b"]}, "labels must be numbers"),
        ([[1], [2]], {"labels": [0, 1, 2]}, "2 rows"),
        ([[1], [2]], {"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input(X, extras, message):
    with pytest.raises(InputError, match=message):
        as_rows(X, **extras).check_fittable()


@pytest.mark.parametrize("kind", ["relation", "reader"])
@pytest.mark.parametrize("options", [{}, {"method": "kmeans"}, {"covariates": "kind"}], ids=str)
def test_an_arrow_stream_is_taken_wherever_a_frame_is(kind, options):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": rng.normal([0, 9] * 50), "kind": rng.choice(["a", "b"], 100)})

    def stream():
        table = frame.to_arrow()
        return table.to_reader() if kind == "reader" else duckdb.connect().from_arrow(table)

    model = miscela.fit(stream(), 2, **options).model
    assert_array_equal(model.predict(stream()), model.predict(frame))
    mixture = miscela.Mixture(2, random_state=0).fit(stream())
    assert mixture.score(stream()) == mixture.score(frame)
    assert mixture.model_.impute(stream()).equals(frame)
