"""A user's model gets blocks of the kind of data that it was given, and one answer from all."""

from typing import NamedTuple

import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import miscela
from miscela.data.inputs import as_source
from miscela.errors import InputError

pytestmark = pytest.mark.usefixtures("small_pieces")


class Pair(NamedTuple):
    time: np.ndarray
    seen: np.ndarray


class Censored:
    """The rate of exponential lifetimes, some of which outlasted the study."""

    def __init__(self, unpack):
        self.unpack = unpack

    def expect(self, rate, block):
        time, seen = map(np.asarray, self.unpack(block))
        lifetimes = time.sum() + (1 - seen).sum() / rate
        return seen.sum() * np.log(rate) - rate * time.sum(), (len(time), lifetimes)

    def maximize(self, rate, stats):
        return stats[0] / stats[1]


LIFETIMES = np.random.default_rng(0).exponential(2, 3000)
PAIR = Pair(np.minimum(LIFETIMES, 3), 1.0 * (LIFETIMES < 3))
MATRIX = np.column_stack(PAIR)
FRAME = dd.from_dict(PAIR._asdict(), 3)
CHUNKS = (0, 1, 1999, 0, 1000)


def by_name(block):
    return block["time"], block["seen"]


def saved(folder):
    pl.DataFrame(PAIR._asdict()).write_parquet(folder / "times.parquet")
    return folder / "times.parquet"


def mapped(folder):
    np.save(folder / "times.npy", MATRIX)
    return np.load(folder / "times.npy", mmap_mode="r")


DATA = {
    "array": (lambda _: MATRIX, np.transpose),
    "memory map": (mapped, np.transpose),
    "list": (lambda _: np.array_split(MATRIX, 7), np.transpose),
    "tuple": (lambda _: PAIR, lambda block: (block.time, block.seen)),
    "pandas": (lambda _: pd.DataFrame(PAIR._asdict(), index=LIFETIMES), by_name),
    "polars": (lambda _: pl.DataFrame(PAIR._asdict()), by_name),
    "arrow": (lambda _: pa.table(PAIR._asdict()), by_name),
    "stream": (lambda folder: miscela.stream(saved(folder)), np.transpose),
    "dask array": (lambda _: da.from_array(MATRIX, (CHUNKS, 1)), np.transpose),
    "dask tuple": (lambda _: (PAIR.time, da.from_array(PAIR.seen, (CHUNKS,))), tuple),
    "dask frame": (lambda _: FRAME, by_name),
    "dask series": (lambda _: (FRAME["time"], FRAME["seen"]), tuple),
    "dask bag": (lambda _: db.from_sequence(np.array_split(MATRIX, 7), 3), np.transpose),
}


@pytest.mark.parametrize("kind", DATA)
def test_one_answer_from_every_kind_of_data(kind, tmp_path):
    make, unpack = DATA[kind]
    settings = {"accelerate": False, "tol": 0, "max_iter": 16}
    result = miscela.em.fit(Censored(unpack), make(tmp_path), 1.0, **settings)
    assert_allclose(result.params, PAIR.seen.sum() / PAIR.time.sum(), rtol=1e-9)
    expected = miscela.em.fit(Censored(np.transpose), [MATRIX], 1.0, **settings)
    assert_allclose(result.trace, expected.trace, rtol=1e-12)


def test_a_tuple_of_numbers_is_a_vector():
    assert as_source((125, 18, 20, 34)).sum(lambda block: block.sum()) == 197


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((row for row in MATRIX), "only once"),
        ((MATRIX, MATRIX[1:]), r"\[3000, 2999\]"),
        ((da.ones(3), np.ones(4)), "3 rows"),
        ("times.csv", r"miscela\.stream"),
        ({"time": LIFETIMES}, "tuple of arrays"),
        ([], "empty"),
        (np.ones((0, 2)), "empty"),
        (da.ones((0, 2)), "empty"),
    ],
)
def test_unusable_data(data, message):
    with pytest.raises(InputError, match=message):
        as_source(data).sum(len)


def test_a_weighted_stream_is_refused(tmp_path):
    with pytest.raises(InputError, match="plain arrays"):
        as_source(miscela.stream(saved(tmp_path), weights="seen"))
