"""A real cluster: a scheduler and two worker processes on this machine."""

import os
import signal
import socket
import sys

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import miscela
from miscela.data.dask import scheduler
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


def end_the_busiest_worker(client):
    """With no chance to hand over its rows. Its nanny then starts another."""
    held = client.run(lambda dask_worker: dask_worker.state.nbytes)
    busiest = max(held, key=held.get)
    os.kill(client.run(os.getpid, workers=[busiest])[busiest], signal.SIGTERM)
    return busiest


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


def test_a_model_of_ones_own_travels_to_the_workers(client):
    class Location:
        """The centre of a Cauchy distribution."""

        def expect(self, centre, x):
            weights = 1 / (1 + (x - centre) ** 2)
            return np.log(weights).sum(), (weights @ x, weights.sum())

        def maximize(self, centre, stats):
            return stats[0] / stats[1]

    x = da.random.default_rng(0).standard_cauchy(40_000, chunks=10_000) + 3
    found, expected = (
        miscela.em.fit(Location(), each, 0.0, tol=0, max_iter=3) for each in (x, x.compute())
    )
    assert_allclose(found.trace, expected.trace, rtol=1e-12)


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_a_mixture_outlives_a_worker_and_agrees_with_memory(client, survey):
    class Troubled(miscela.GaussianMixture):
        def _report(self, stage, done, total):
            if done == 2:
                ended.append(end_the_busiest_worker(client))

    rows, weights, ended = survey[list("abc")].to_numpy(), survey["w"].to_numpy(), []
    X = da.from_array(rows, ((0, 1, 1099, 0, 1150, 750), 3))
    settings = {"means_init": 2 * np.eye(3), "tol": 0, "max_iter": 4, "random_state": 0}
    # First, so that the kernels are compiled once and not by each worker.
    expected = miscela.GaussianMixture(3, **settings).fit(rows, sample_weight=weights)
    found = Troubled(3, **settings).fit(X, sample_weight=weights)
    assert len(ended) == 1
    assert ended[0] not in client.nthreads()
    assert_allclose(found.lower_bounds_, expected.lower_bounds_, rtol=1e-12)
    assert_allclose(found.covariances_, expected.covariances_, rtol=0, atol=1e-9)
    assert_array_equal(found.predict(X).compute(), expected.predict(rows))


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
        pytest.raises(InputError, match=r"pip install .dask"),
        scheduler.connect(cluster.scheduler_address),
    ):
        pass
    monkeypatch.setitem(sys.modules, "array_api_compat", None)
    with pytest.raises(InputError, match=r"pip install .*array-api-compat"):
        as_rows(xp.ones((2, 2)))


def test_a_cluster_without_miscela_is_named(cluster, monkeypatch):
    monkeypatch.setattr(scheduler, "import_module", lambda name: __import__(f"{name}_absent"))
    with pytest.raises(InputError, match="cannot import miscela"):
        scheduler.connect(cluster.scheduler_address).__enter__()
