"""A real cluster: a scheduler and two worker processes on this machine."""

import os
import socket
import sys

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import miscela
from miscela.data import scheduler
from miscela.data.inputs import as_rows
from miscela.errors import InputError


def local_cluster(n_workers):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def test_rows_are_loaded_once_and_stay_on_the_workers(client, tmp_path):
    def load(chunk, block_id):
        with (tmp_path / "loads").open("a") as log:
            log.write(f"{block_id}\n")
        return chunk

    X = da.ones((400_000, 4), chunks=(50_000, 4)).map_blocks(load, meta=np.empty((0, 0)))
    rows = as_rows(X)
    for _ in range(3):
        total, processes = rows.sum(lambda block: (block.rows.sum(), [os.getpid()]))
        assert total == 1_600_000
        assert os.getpid() not in processes
    assert len((tmp_path / "loads").read_text().splitlines()) == 8
    held = client.run(lambda dask_worker: dask_worker.state.nbytes)
    assert sum(held.values()) >= X.nbytes


def test_workers_read_a_file_for_themselves(cluster, survey, tmp_path, small_pieces):
    survey.write_parquet(tmp_path / "all.parquet")
    stream = miscela.stream(tmp_path / "all.parquet", list("abc"), "w")
    with scheduler.connect(cluster.scheduler_address):
        rows = scheduler.read_on_workers(stream)
        assert os.getpid() not in rows.sum(lambda block: [os.getpid()])
        assert rows.census.total_weight == survey["w"].sum()
        assert_array_equal(rows.map(lambda block: block.rows), survey[list("abc")].to_numpy())


def test_a_worker_names_a_bad_value(client):
    X = np.ones((100, 3))
    X[77, 2] = np.inf
    with pytest.raises(InputError, match="infinity in column 2, row 77"):
        as_rows(da.from_array(X, (30, 3))).check_fittable()


def test_losing_a_worker_changes_nothing(cluster, client):
    class Location:
        """The centre of a Cauchy distribution."""

        def expect(self, centre, x):
            weights = 1 / (1 + (x - centre) ** 2)
            return np.log(weights).sum(), (weights @ x, weights.sum())

        def maximize(self, centre, stats):
            return stats[0] / stats[1]

    def end_a_worker(step):
        if step.iteration == 2:
            held = client.run(lambda dask_worker: dask_worker.state.nbytes)
            busiest = max(held, key=held.get)
            ended.append(busiest)
            client.restart_workers([busiest])

    x = da.random.default_rng(0).standard_cauchy(40_000, chunks=4000) + 3
    settings = {"accelerate": False, "tol": 0, "max_iter": 5}
    ended = []
    calm = miscela.em.fit(Location(), x, 0.0, **settings)
    troubled = miscela.em.fit(Location(), x, 0.0, callback=end_a_worker, **settings)
    assert len(ended) == 1
    assert ended[0] not in client.nthreads()
    assert_array_equal(troubled.trace, calm.trace)
    assert troubled.params == calm.params
    in_memory = miscela.em.fit(Location(), x.compute(), 0.0, **settings)
    assert_allclose(calm.params, in_memory.params, rtol=1e-12)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(scheduler, "_PATIENCE_SECONDS", 0.3)


@pytest.mark.parametrize("is_listening", [False, True])
def test_an_unreachable_scheduler(is_listening, impatient):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if is_listening:
            held.listen()
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(InputError, match="Cannot reach"), scheduler.connect(address):
            pass


def test_a_scheduler_without_workers(monkeypatch):
    monkeypatch.setattr(scheduler, "_WORKER_PATIENCE_SECONDS", 0.2)
    with (
        local_cluster(0) as idle,
        pytest.raises(InputError, match="no workers"),
        scheduler.connect(idle.scheduler_address),
    ):
        pass


def test_missing_extras(cluster, monkeypatch):
    import array_api_strict as xp

    monkeypatch.setitem(sys.modules, "distributed", None)
    with (
        pytest.raises(InputError, match=r"miscela\[dask\]"),
        scheduler.connect(cluster.scheduler_address),
    ):
        pass
    monkeypatch.setitem(sys.modules, "array_api_compat", None)
    with pytest.raises(InputError, match=r"miscela\[gpu\]"):
        as_rows(xp.ones((2, 2)))
