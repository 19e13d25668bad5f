"""The same fit beyond memory: other sources, batches and checkpoints."""

import array_api_strict
import dask.array as da
import numpy as np
import polars as pl
import pytest
from kmeans.groups import blobs, overlapping, with_gaps
from numpy.testing import assert_allclose, assert_array_equal

import miscela
from miscela import InputError, KMeans
from miscela.data import source
from miscela.data.inputs import as_rows
from miscela.fitting.kmeans import KMeansSettings, fit_kmeans
from miscela.kernels.devices import to_host

X = overlapping(9000, 3, 5)


def memory_map(rows, folder):
    np.save(folder / "rows.npy", rows)
    return np.load(folder / "rows.npy", mmap_mode="r")


def stream(rows, folder):
    for number, part in enumerate(np.split(rows, [700, 5000])):
        pl.DataFrame(part).write_parquet(folder / f"{number}.parquet")
    return miscela.stream(folder)


def dask(rows, _):
    return da.from_array(rows, ((700, 0, 4300, 4000), -1))


def device(rows, _):
    return array_api_strict.asarray(rows)


@pytest.mark.parametrize("wrap", [memory_map, stream, dask, device])
@pytest.mark.parametrize("is_messy", [False, True])
def test_every_source_gives_the_fit_in_memory(wrap, is_messy, tmp_path, monkeypatch):
    rows, weights, init = X[X[:, 0].argsort()], None, "k-means++"
    if is_messy:
        # Two of these centres win no row at first.
        rows, weights, init = (
            with_gaps(rows, 0.1),
            np.arange(9000) % 4,
            X[:5] * [[1], [1], [1], [50], [90]],
        )
    model = KMeans(5, init=init, tol=1e-3, random_state=0)
    expected = KMeans(**model.get_params()).fit(rows, sample_weight=weights)
    monkeypatch.setattr(source, "FEWEST_VALUES", 4096)
    wrapped = wrap(rows, tmp_path)
    model.fit(wrapped, sample_weight=weights)
    fetch = to_host if wrap is device else np.asarray
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, 1e-9)
    assert_allclose(model.inertia_, expected.inertia_, 1e-9)
    assert_array_equal(fetch(model.labels_), expected.labels_)
    assert_allclose(fetch(model.transform(wrapped)), expected.transform(rows), 1e-9)
    if wrap in (dask, device):
        assert type(model.labels_) is type(wrapped)


def test_one_pass_of_batches_comes_close_to_the_whole_fit():
    rows, online = overlapping(50_000, 3, 5), KMeans(5, random_state=0)
    for batch in np.split(rows, 50):
        online.partial_fit(batch)
    assert -online.score(rows) < 1.005 * KMeans(5, random_state=0).fit(rows).inertia_
    assert_array_equal(online.labels_, online.predict(batch))


@pytest.mark.parametrize("is_given", [False, True])
def test_a_centre_is_the_mean_of_all_the_rows_it_has_won(is_given):
    rows, _ = blobs((100, 300, 200), d=9)
    start, weights = rows[[100, 400, 0]], 1.0 + np.arange(600) % 3
    rows = np.random.default_rng(0).permutation(with_gaps(rows, 0.05))
    online = KMeans(3, init=start if is_given else "k-means++", random_state=0)
    for at in np.split(np.arange(600), [200, 201, 350]):
        online.partial_fit(rows[at], sample_weight=weights[at])
    online.partial_fit(rows[:5] + 99, sample_weight=np.zeros(5))
    whole = KMeans(3, init=start).fit(rows, sample_weight=weights)
    for name in "means", "spreads", "weights":
        assert_allclose(getattr(online.model_, name), getattr(whole.model_, name))


def test_a_centre_that_has_won_nothing_moves_to_the_rows():
    rows, _ = blobs((100, 100), d=2)
    online = KMeans(2, init=[[5, 5], [1e6, 1e6]])
    for _ in range(2):
        online.partial_fit(rows)
    assert np.bincount(online.labels_).tolist() == [100, 100]


def test_an_interrupted_fit_resumes(tmp_path):
    def interrupt(step):
        if step.iteration == 4:
            raise KeyboardInterrupt

    path = tmp_path / "progress.npz"
    settings, rng = KMeansSettings(5, X[:5], checkpoint=path), np.random.default_rng(0)
    with pytest.raises(KeyboardInterrupt):
        fit_kmeans(as_rows(X), settings, rng, callback=interrupt)
    steps = []
    resumed = fit_kmeans(as_rows(X), settings, rng, callback=steps.append)
    whole = KMeans(5, init=X[:5]).fit(X)
    assert steps[0].iteration == 5
    assert resumed.n_iter == whole.n_iter_
    assert_array_equal(resumed.model.means, whole.cluster_centers_)
    with pytest.raises(InputError, match="other data"):
        KMeans(5, checkpoint=path).fit(2 * X)


def test_several_runs_save_a_checkpoint_each(tmp_path):
    rows, _ = blobs()
    model = KMeans([3, 4], n_init=2, checkpoint=tmp_path / "progress.npz", random_state=0)
    first = model.fit(rows).cluster_centers_
    assert len(list(tmp_path.iterdir())) == 4
    assert_allclose(model.fit(rows).cluster_centers_, first)
