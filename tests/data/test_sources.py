"""Every source keeps the contract of `Rows`, and gives what NumPy gives."""

import array_api_strict as xp
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import miscela
from miscela.data.blocks import to_host
from miscela.data.columns import GUESSED
from miscela.data.dask.scheduler import read_on_workers
from miscela.data.inputs import as_rows
from miscela.data.streams import Stream
from miscela.errors import InputError
from miscela.tables import TableStream

pytestmark = pytest.mark.usefixtures("small_pieces")

UNEVEN = (0, 1, 1099, 0, 1150, 750, 0)
DEVICE = xp.Device("device1")


def uneven(array):
    return da.from_array(array, (UNEVEN, *array.shape[1:]))


def arguments(kind, survey, folder):
    X, weights, labels = (
        survey[list("abc")].to_numpy(),
        *(survey[x].to_numpy() for x in ("w", "label")),
    )
    if kind == "parquet":
        survey.write_parquet(folder / "all.parquet")
        return miscela.stream(folder / "all.parquet", list("abc"), "w"), None, labels
    if kind == "csv folder":
        for at, part in enumerate([survey[:0], survey[:7], survey[7:]]):
            part.write_csv(folder / f"{at}.csv", separator=";")
        return Stream(TableStream(folder), tuple("abc"), None, "label"), weights, None
    if kind.endswith("by workers"):
        for at, part in enumerate([survey[:7], survey[:0], survey[7:]]):
            suffix = kind.split()[0]
            getattr(part, f"write_{suffix}")(folder / f"{at}.{suffix}")
        return (read_on_workers(Stream(TableStream(folder), tuple("abc"), "w", "label")),)
    if kind == "dask array":
        return uneven(X), da.from_array(weights, 700), labels
    if kind == "dask grid":
        return da.from_array(X, (250, 2)), weights, uneven(labels)
    if kind == "dask unknown":
        everything = da.ones(3000, dtype=bool, chunks=800)
        return (
            da.from_array(X, (800, 3))[everything],
            da.from_array(weights, 800)[everything],
            labels,
        )
    if kind == "dask frame":
        frame = dd.from_pandas(survey.to_pandas(), npartitions=4)
        return frame[list("abc")], frame["w"], frame["label"]
    assert kind == "device"
    return xp.asarray(X, device=DEVICE), xp.asarray(weights, device=DEVICE), labels


KINDS = [
    *("parquet", "csv folder", "parquet by workers", "csv by workers"),
    *("dask array", "dask grid", "dask unknown", "dask frame", "device"),
]


def moments(block):
    rows, weights, labels = map(to_host, block[:3])
    assert len(rows)
    assert weights.all()
    assert block.has_missing == np.isnan(rows).any()
    return weights @ np.nan_to_num(rows), weights @ labels


@pytest.mark.parametrize("kind", KINDS)
def test_a_source_agrees_with_memory(kind, survey, tmp_path):
    rows = as_rows(*arguments(kind, survey, tmp_path))
    X = survey[list("abc")].to_numpy()
    memory = as_rows(X, survey["w"], survey["label"])
    for found, expected in zip(rows.census, memory.census, strict=True):
        assert_array_equal(found, expected)
    for found, expected in zip(rows.sum(moments), memory.sum(moments), strict=True):
        assert_allclose(found, expected, rtol=1e-12)
    assert_array_equal(rows.ranges, memory.ranges)
    samples = (each.sample(200, np.random.default_rng(1)) for each in (rows, memory))
    for found, expected in zip(*samples, strict=True):
        assert_array_equal(found, expected)

    cells, (nothing, labels) = rows.map(lambda block: (block.rows, (None, block.labels)))
    assert isinstance(cells, da.Array) == ("dask" in kind or "workers" in kind)
    assert nothing is None
    assert_array_equal(to_host(cells), X)
    assert_array_equal(to_host(labels), survey["label"])


@pytest.mark.parametrize("kind", ["stream", "workers", "dask"])
def test_categories_are_coded_alike_in_every_piece(kind, survey, tmp_path):
    survey.write_parquet(path := tmp_path / "all.parquet")
    stream = Stream(TableStream(path), ("a", "kind"), classes="kind")
    if kind == "dask":
        frame = dd.from_pandas(survey[["a", "kind"]].to_pandas(), npartitions=5)
        rows = as_rows(frame, coding=GUESSED)
    else:
        rows = (as_rows if kind == "stream" else read_on_workers)(stream, coding=GUESSED)
        assert rows.classes == ("auk", "owl", "wren")
        assert rows.sum(lambda block: int((block.labels == block.rows[:, 1]).sum())) == 3000
    assert rows.columns.categories == (None, ("auk", "owl", "wren"))
    codes = np.asarray(rows.map(lambda block: block.rows[:, 1])).astype(int)
    assert_array_equal(np.array(["auk", "owl", "wren"])[codes], survey["kind"])


@pytest.mark.parametrize("kind", ["stream", "dask"])
def test_a_model_finds_its_columns_by_name(kind, survey, tmp_path):
    survey.write_csv(path := tmp_path / "all.csv")
    X = miscela.stream(path) if kind == "stream" else dd.read_csv(path, blocksize=50_000)
    expected = as_rows(survey[["kind", "c"]], coding=GUESSED)
    found = as_rows(X, columns=expected.columns)
    assert_allclose(*(np.asarray(x.map(lambda block: block.rows)) for x in (found, expected)))
    with pytest.raises(InputError, match="lacks the model's column 'd'"):
        as_rows(X, columns=as_rows({"d": [1]}).columns)
    with pytest.raises(InputError, match="text in column 'kind'"):
        as_rows(X).check_fittable()


def test_weights_stay_with_their_rows_in_a_dask_frame(survey, tmp_path):
    """Dask fuses the partitions of few columns, and may order those of a shuffle in any way."""
    table = survey.with_columns(w=np.arange(1.0, 3001), a=np.arange(1.0, 3001))
    for at, part in enumerate(table.iter_slices(500)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    read = dd.read_parquet(tmp_path)
    shuffled = read.map_partitions(lambda part: part.sample(frac=1))
    for frame, weights in [
        (read, read["w"]),
        (read, dd.read_parquet(tmp_path, columns=["w"])["w"].repartition(npartitions=4)),
        (shuffled, shuffled["w"]),
    ]:
        rows = as_rows(frame[list("abc")], weights, np.zeros(3000))
        assert rows.sum(lambda block: (block.rows[:, 0] == block.weights).sum()) == 3000
    with pytest.raises(InputError, match="partitioned unlike"):
        as_rows(read[["a"]], read["w"][read["w"] > 1]).check_fittable()


@pytest.mark.parametrize("wrap", [uneven, xp.asarray])
def test_bad_values_are_placed(wrap):
    X, weights = np.ones((3000, 3)), np.ones(3000)
    X[2500, 2] = np.inf
    with pytest.raises(InputError, match="infinity in column 2, row 2500"):
        as_rows(wrap(X)).check_fittable()
    weights[2500] = 0
    rows = as_rows(wrap(X), wrap(weights))
    assert rows.census.n_missing.sum() == 0
    assert np.isnan(to_host(rows.map(lambda block: block.rows))).sum() == 1
    weights[2400] = -1
    with pytest.raises(InputError, match=r"Negative.*row 2400"):
        as_rows(wrap(X), wrap(weights)).check_fittable()
    with pytest.raises(InputError, match="3000 rows"):
        as_rows(wrap(X), wrap(weights)[:-1])
    with pytest.raises(InputError, match="Reshape your data"):
        as_rows(wrap(weights))
    assert as_rows(wrap(weights), one_column=True).census.n_rows == 3000


def test_blocks_and_outputs_stay_on_their_device():
    rows = as_rows(xp.ones((3000, 3), dtype=xp.int8, device=DEVICE), 2, np.zeros(3000))
    placed = rows.sum(lambda block: [(part.device, part.dtype) for part in block[:3]])
    assert placed == [(DEVICE, xp.float64), (DEVICE, xp.float64), (DEVICE, xp.int64)] * 3
    assert rows.map(lambda block: block.rows).device == DEVICE


def test_dask_predictions_are_lazy():
    def refuse(chunk):
        raise ZeroDivisionError

    X = da.ones((10, 2), chunks=5).map_blocks(refuse, meta=np.empty((0, 0)))
    sums = as_rows(X).map(lambda block: block.rows.sum(1))
    assert (sums.shape, sums.dtype, sums.chunks) == ((10,), np.float64, ((5, 5),))
    with pytest.raises(ZeroDivisionError):
        sums.compute()
