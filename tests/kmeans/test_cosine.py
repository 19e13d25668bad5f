"""Spherical k-means, against the textbook iteration and exhaustive search."""

import json
import pickle
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

import miscela
from miscela import InputError, KMeans


def bundles(n, d, k, spread=0.15, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(k, size=n)
    rows = normalize(rng.normal(size=(k, d)))[groups] + rng.normal(0, spread, (n, d))
    return rows * rng.lognormal(0, 1.5, (n, 1)), groups


def cosine(k=4, **options):
    return KMeans(k, metric="cosine", random_state=0, **options)


ROWS, GROUPS = bundles(400, 10, 4, spread=0.1)


@pytest.fixture(scope="module")
def fit():
    return cosine().fit(ROWS)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_the_iterations_are_the_textbooks(kind):
    rows, weights = bundles(300, 6, 3, spread=0.6)[0], np.random.default_rng(0).random(300)
    unit, centres = normalize(rows), normalize(rows[:5])
    for _ in range(4):
        members = (unit @ centres.T).argmax(1) == np.arange(5)[:, None]
        centres = normalize((members * weights) @ unit)
    found = cosine(5, init=rows[:5], max_iter=4, tol=0).fit(kind(rows), sample_weight=weights)
    assert_allclose(found.cluster_centers_, centres, atol=1e-12)
    distances = cdist(rows, centres, "cosine")
    assert_allclose(found.transform(kind(rows)) ** 2, 2 * distances, atol=1e-10)
    assert_array_equal(found.labels_, distances.argmin(1))
    assert found.inertia_ == pytest.approx(2 * weights @ distances.min(1))
    assert found.score(kind(rows), sample_weight=weights) == pytest.approx(-found.inertia_)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_the_best_of_all_partitions(seed):
    unit = normalize(np.random.default_rng(seed).normal(size=(9, 3)))
    members = np.array(list(product(range(3), repeat=9)))[:, None] == np.arange(3)[:, None]
    best = 2 * (9 - np.linalg.norm(members @ unit, axis=2).sum(1).max())
    assert cosine(3).fit(unit).inertia_ == pytest.approx(best)


def test_the_search_finds_each_of_many_groups():
    rows, groups = bundles(2000, 16, 40, spread=0.05)
    assert adjusted_rand_score(groups, cosine(40).fit(rows.astype(np.float32)).labels_) == 1


def test_wide_sparse_counts():
    rng, groups = np.random.default_rng(0), np.arange(300) % 5
    topics = rng.dirichlet(np.full(3000, 0.01), 5)
    counts = sparse.csr_matrix(rng.multinomial(rng.integers(20, 500, 300), topics[groups]))
    before = counts.copy()
    found = cosine(5).fit(counts)
    assert adjusted_rand_score(groups, found.labels_) == 1
    assert_allclose(np.linalg.norm(found.cluster_centers_, axis=1), 1)
    assert (counts != before).nnz == 0


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_lengths_do_not_matter_and_zeros_count_nowhere(fit, kind):
    rows = np.vstack([np.zeros((8000, 10)), ROWS * np.logspace(-200, 200, 400)[:, None]])
    found = cosine().fit(kind(rows))
    assert_allclose(found.cluster_centers_, fit.cluster_centers_, atol=1e-10)
    assert found.inertia_ == pytest.approx(fit.inertia_)
    assert not found.labels_[:8000].any()
    assert found.partial_fit(kind(rows[:5])).inertia_ == 0


def test_the_gap_counts_bundles_and_finds_none_on_an_even_circle():
    assert cosine(range(1, 7)).fit(ROWS).n_clusters_ == 4
    assert cosine(range(1, 5)).fit(bundles(300, 2, 1, spread=100)[0]).n_clusters_ == 1


def test_a_batch_moves_each_centre_to_the_direction_of_all_its_rows(fit):
    online = cosine()
    for batch in np.split(ROWS, 4):
        online = pickle.loads(pickle.dumps(online.partial_fit(batch)))
    order = fit.predict(online.cluster_centers_)
    assert_allclose(online.cluster_centers_, fit.cluster_centers_[order], atol=1e-10)
    assert_allclose(online.model_.spreads, fit.model_.spreads[order], atol=1e-10)


def test_only_its_files_are_of_format_2(fit, tmp_path):
    path = tmp_path / "model.json"
    for model, version in (KMeans(2).fit(ROWS).model_, 1), (fit.model_, 2):
        model.save(path)
        assert json.loads(path.read_text())["format_version"] == version
        assert miscela.load(path).metric == model.metric
        assert_array_equal(miscela.load(path).distances(ROWS), model.distances(ROWS))


def test_predictions_follow_edited_centres(fit):
    edited = pickle.loads(pickle.dumps(fit))
    edited.cluster_centers_ = fit.cluster_centers_[::-1] * [[1], [9], [0.1], [3]]
    assert_array_equal(edited.predict(ROWS), 3 - fit.labels_)


@pytest.mark.parametrize("d", [2, 3, 10])
def test_an_analysis(d, tmp_path):
    rows, groups = bundles(300, d, 2, spread=0.03, seed=4)
    found = miscela.fit(rows, 2, method="kmeans", metric="cosine", report=tmp_path / "page.html")
    assert adjusted_rand_score(groups, found.assign()["group"]) == 1
    assert "Cosine k-means" in str(found)
    assert found.to_dict()["metric"] == "cosine"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KMeans(2, metric="city").fit(ROWS), "metric must be one of"),
        (lambda: cosine().fit(np.where(np.eye(400, 10), np.nan, ROWS)), "has no direction"),
        (lambda: cosine().fit(0 * ROWS), "none has a direction"),
        (lambda: cosine().fit(ROWS[:, :1]), "at least two columns"),
        (lambda: miscela.fit(ROWS, metric="cosine"), "use --family vmf"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
