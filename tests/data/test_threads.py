import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from miscela import InputError
from miscela.data.threads import add_up, count_threads, for_each, in_order
from miscela.tables import read_table


def together(function):
    """Make two threads each call `function` once."""
    barrier = threading.Barrier(2, timeout=20)

    def meet(item):
        barrier.wait()
        return [function()]

    return add_up(meet, range(2), 2)


def test_terms_are_added_in_order_whoever_finishes_first():
    last_is_done = threading.Event()

    def term(index):
        if index == 0:
            assert last_is_done.wait(20)
        if index == 9:
            last_is_done.set()
        return [index]

    assert add_up(term, range(10), 3) == list(range(10))


def test_the_earliest_error_is_raised():
    later_has_failed = threading.Event()

    def fail(index):
        if index == 0:
            later_has_failed.wait(20)
        later_has_failed.set()
        raise KeyError(index)

    with pytest.raises(KeyError, match="0"):
        for_each(fail, 100, 2)


def test_an_interrupt_stops_the_other_threads():
    started, interrupted = [], threading.Event()

    def work(index):
        started.append(index)
        if threading.current_thread() is threading.main_thread():
            interrupted.set()
            raise KeyboardInterrupt
        interrupted.wait(20)
        threading.Event().wait(0.01)

    with pytest.raises(KeyboardInterrupt):
        for_each(work, 2000, 2)
    assert len(started) < 1000


def test_threads_share_the_error_state_of_the_caller():
    with np.errstate(divide="raise"):
        assert together(lambda: np.geterr()["divide"]) == ["raise", "raise"]
        assert {*in_order(lambda _: np.geterr()["divide"], range(4), 2)} == {"raise"}


def test_blas_is_serial_during_a_pass_only():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    if not counts():
        pytest.skip("this BLAS has no thread pool to control")
    with threadpool_limits(2, "blas"):
        assert together(counts) == [{1}, {1}]
        assert counts() == {2}


def test_nested_and_concurrent_passes_finish():
    def nested(_):
        return sum(in_order(lambda n: add_up(lambda m: n * m, range(9), 2), range(9), 2))

    with ThreadPoolExecutor(4) as callers:
        assert {*callers.map(nested, range(8))} == {36 * 36}


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_threads_of_its_own():
    together(int)
    child = multiprocessing.get_context("fork").Process(target=together, args=(int,))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_any_thread_can_limit_blas_after_a_pass():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def limited():
        with threadpool_limits(1, "blas"):
            return counts()

    before = counts()
    together(int)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(limited).result() <= {1}
    assert counts() == before


@pytest.mark.parametrize(
    ("asked", "expected"), [("1", 1), ("3,2", 3), ("99", 8), ("", 8), ("0", 8)]
)
def test_the_default_obeys_the_environment_and_the_container(asked, expected, monkeypatch):
    monkeypatch.setattr("miscela.data.threads.usable_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert [count_threads(n_jobs) for n_jobs in (None, -1, -2, 5)] == [expected, 8, 7, 5]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_that_it_cannot_read_tables(examples):
    def read_again():
        with pytest.raises(InputError, match="spawn"):
            read_table(examples / "penguins.csv")

    read_table(examples / "penguins.csv")
    child = multiprocessing.get_context("fork").Process(target=read_again, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


FORKED = """
import multiprocessing, warnings, numpy as np, polars as pl, miscela
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
kind = rng.choice(["a", "b"], 100)
cells = {"x": rng.normal(9 * (kind == "a")), "kind": kind, "flag": kind == "b"}
model = miscela.Mixture(2, random_state=0).fit(cells).model_
table = pl.concat([pl.DataFrame(cells).with_columns(pl.col("kind").cast(pl.Categorical))] * 999)
table.group_by("kind").len()  # The user's own work starts Polars' threads.

def work():
    assert (model.predict(table) == np.tile(model.predict(cells), 999)).all()
    model.sample(100_000)
    for call in model.predict, model.impute, miscela.fit:
        try:
            call(table.lazy())
        except miscela.InputError as error:
            print("spawn" in str(error), flush=True)

child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
child.start()
child.join(120)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork, and the names of threads")
def test_a_forked_child_predicts_categories_and_refuses_what_needs_polars():
    assert (
        subprocess.check_output([sys.executable, "-c", FORKED], text=True).split() == ["True"] * 3
    )
