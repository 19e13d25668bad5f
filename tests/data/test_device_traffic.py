"""What a pass asks of a device, counted on the array API's reference library.

A GPU is slow when it gets many small operations, or when the host waits for it. Neither needs a
GPU to count.
"""

from collections import Counter
from typing import NamedTuple

import array_api_strict as xp
import numpy as np
import pytest
from array_api_strict._array_object import Array
from numpy.testing import assert_allclose, assert_array_equal

import miscela
from miscela.data import device
from miscela.data.blocks import to_host
from miscela.kernels import devices
from miscela.kernels.gaussian import plain
from miscela.kernels.mixing import Block

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")

DEVICE = xp.Device("device1")
K, D = 4, 6
MEANS = 3 * np.eye(K, D)
ROWS = np.random.default_rng(0).normal(size=(6000, D)) + np.tile(MEANS, (1500, 1))
PLAIN = {"tol": 0, "max_iter": 4, "accelerate": False, "search": False, "random_state": 0}
STARTED = PLAIN | {"means_init": MEANS}
ESTIMATORS = {
    "full": miscela.GaussianMixture(K, **STARTED),
    "tied": miscela.GaussianMixture(K, covariance_type="tied", **STARTED),
    "diagonal with noise": miscela.GaussianMixture(K, covariance_type="diag", noise=True, **PLAIN),
    "factor": miscela.GaussianMixture(K, covariance_type="factor", n_factors=2, **STARTED),
    "student": miscela.StudentMixture(K, **STARTED),
    "bayesian": miscela.BayesianGaussianMixture(n_components=K, **PLAIN),
    "vmf": miscela.Mixture(K, families="vmf", **PLAIN),
    "two families": miscela.Mixture(K, families={0: "vmf", 1: "vmf", 2: "vmf"}, **PLAIN),
    "k-means": miscela.KMeans(K, init=MEANS / 3, tol=0, max_iter=4),
    "cosine": miscela.KMeans(K, init=MEANS + 1, metric="cosine", tol=0, max_iter=4),
}


class Traffic(NamedTuple):
    operations: int = 0
    waits: int = 0
    fetched: int = 0
    """Values that came to the host."""
    sends: int = 0
    sent: int = 0
    """Values that went to the device."""


@pytest.fixture
def passes(monkeypatch):
    """A list that gets the traffic of each pass over rows on the device."""
    counts, found = Counter(), []

    def watch(owner, name, count, kind=lambda method: method):
        original = getattr(owner, name)

        def watched(*arguments, **settings):
            counts.update(count(*arguments))
            return original(*arguments, **settings)

        monkeypatch.setattr(owner, name, kind(watched))

    for name in "__dlpack__", "__bool__", "__float__", "__int__", "__index__":
        watch(Array, name, lambda array: {"waits": 1, "fetched": array.size})
    # The shape of what a mask selects is known only once the device has caught up.
    watch(Array, "__getitem__", lambda _, at: {"waits": getattr(at, "dtype", None) == xp.bool})
    watch(Array, "_new", lambda *_: {"operations": 1}, staticmethod)
    watch(xp, "asarray", lambda x: {} if isinstance(x, Array) else {"sends": 1, "sent": np.size(x)})
    total = device.DeviceRows.sum

    def counted(self, function):
        _ = self.census
        counts.clear()
        result = total(self, function)
        found.append(Traffic(**counts))
        return result

    monkeypatch.setattr(device.DeviceRows, "sum", counted)
    return found


@pytest.fixture
def set_memory(monkeypatch):
    return lambda n_bytes: monkeypatch.setattr(device, "memory_of", lambda _: n_bytes)


def placed(values):
    return xp.asarray(values, device=DEVICE)


def commonest(passes):
    traffic, count = Counter(passes).most_common(1)[0]
    assert count >= 3
    passes.clear()
    return traffic


def centres(fitted):
    return fitted.model_.means


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pass_waits_once_and_sends_its_parameters_once(name, passes, set_memory):
    estimator, weights = ESTIMATORS[name], np.arange(len(ROWS)) % 7
    expected, found = centres(estimator.fit(ROWS, sample_weight=weights)), []
    for n_bytes in 2**34, 2**21:
        set_memory(n_bytes)
        estimator.fit(placed(ROWS), sample_weight=weights)
        assert_allclose(centres(estimator), expected, atol=1e-8)
        found.append(commonest(passes))
    roomy, cramped = found
    assert roomy.waits == cramped.waits == 1
    assert roomy.operations < 250
    assert cramped.operations > 4 * roomy.operations
    assert (cramped.sends, cramped.sent) == (roomy.sends, roomy.sent)
    assert max(cramped.sent, cramped.fetched) < 2 * K * D * D


@pytest.mark.parametrize("name", ["full", "k-means"])
def test_more_rows_and_components_take_no_more_operations(name, passes, set_memory):
    set_memory(2**34)
    rows, found = np.random.default_rng(0).normal(size=(20_000, 12)), []
    for part, k in (rows[:2000, :3], 5), (rows, 40):
        if name == "full":
            miscela.GaussianMixture(k, means_init=part[:k], **PLAIN).fit(placed(part))
        else:
            miscela.KMeans(k, init=part[:k], tol=0, max_iter=4).fit(placed(part))
        found.append(commonest(passes).operations)
    assert found[0] == found[1]


@pytest.mark.parametrize("settings", [{}, {"covariance_type": "tied", "shrinkage": "auto"}])
def test_discriminant_analysis_makes_a_few_passes(settings, passes):
    classes, estimator = np.arange(len(ROWS)) % K, miscela.DiscriminantAnalysis(**settings)
    expected = estimator.fit(ROWS, classes).covariances_
    assert_allclose(estimator.fit(placed(ROWS), classes).covariances_, expected, atol=1e-12)
    assert len(passes) <= 4
    assert {each.waits for each in passes} == {1}


@pytest.mark.parametrize("gigabytes", [8, 80])
def test_tiles_take_a_fixed_share_of_the_memory(gigabytes):
    n_bytes, k, d = gigabytes * 10**9, 100, 100
    block = Block(np.broadcast_to(0.0, (10**6, d)))
    sizes = devices.Workspace(n_bytes).run(
        lambda: [len(tile.rows) for _, tile in devices.tiles(block, k * d)]
    )
    assert sum(sizes) == 10**6
    assert n_bytes / 64 < 8 * k * d * max(sizes) < n_bytes / 16


def test_tiles_shrink_when_the_memory_runs_out(monkeypatch):
    squares, refused = plain.ProductTile._squares, []

    def within(limit):
        def limited(tile):
            if tile.block.rows.size > limit:
                refused.append(tile.block.rows.size)
                raise MemoryError
            return squares(tile)

        monkeypatch.setattr(plain.ProductTile, "_squares", limited)

    mixture = ESTIMATORS["full"]
    expected = mixture.fit(ROWS).log_likelihood_
    within(5000)
    assert mixture.fit(placed(ROWS)).log_likelihood_ == pytest.approx(expected, rel=1e-12)
    assert refused
    assert_array_equal(to_host(mixture.predict(placed(ROWS))), mixture.predict(ROWS))
    within(0)
    with pytest.raises(MemoryError):
        mixture.predict(placed(ROWS))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_ties_zeros_and_empty_clusters_are_worth_a_wait(metric, passes, set_memory):
    set_memory(2**22)
    rows = ROWS.copy()
    rows[::100] = 0
    start = np.vstack([MEANS, MEANS[:1]])
    found, expected = (
        miscela.KMeans(K + 1, init=start, metric=metric, tol=0, max_iter=5).fit(each)
        for each in (placed(rows), rows)
    )
    assert_allclose(found.cluster_centers_, expected.cluster_centers_, atol=1e-9)
    assert_array_equal(to_host(found.labels_), expected.labels_)
    assert max(each.waits for each in passes) > 1
