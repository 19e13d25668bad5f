"""Many groups in more dimensions than any view keeps."""

import pickle

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import miscela
from miscela.clustering import islands
from miscela.clustering.proposals import Proposer


def topics(rng, n=8000, k=120, d=256, apart=0.6):
    truth = rng.choice(k, n, p=rng.dirichlet(np.full(k, 4)))
    rows = rng.normal(rng.normal(0, apart, (k, d))[truth])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), truth


def test_faint_topics_are_found_in_all_the_columns():
    rows, truth = topics(np.random.default_rng(0))
    assert (
        adjusted_rand_score(truth, miscela.cluster(rows, effort="quick").model.predict(rows)) > 0.97
    )


def test_plain_groups_need_no_proposals_until_the_alternatives_are_looked_at(monkeypatch):
    rows, truth = topics(np.random.default_rng(0), 3000, 60, 64, 1.5)
    with monkeypatch.context() as patch:
        patch.delattr(Proposer, "shape")
        found = miscela.cluster(rows, effort="quick")
        assert adjusted_rand_score(truth, found.assign()["group"]) > 0.97
    alternatives = pickle.loads(pickle.dumps(found)).to_dict()["alternatives"]
    timed = miscela.cluster(rows, effort="quick", time_limit=1e4)
    assert alternatives == timed.to_dict()["alternatives"] != []


def test_groups_that_span_the_columns_are_not_projected_and_threads_change_nothing(tmp_path):
    rows = topics(np.random.default_rng(1), 6000, 80, 100, 0.9)[0]
    alone, shared = (miscela.cluster(rows, effort="quick", n_jobs=n).model for n in (1, 3))
    assert alone.dumps() == shared.dumps()
    alone.save(tmp_path / "model.json")
    loaded = miscela.load(tmp_path / "model.json")
    space = loaded._core.root.space
    assert space.keeps_columns
    assert np.allclose(space.transform(rows), (space.code(rows) - space.centre) @ space.axes)
    assert np.array_equal(loaded.predict(rows), alone.predict(rows))


def test_cosine_k_means_comes_near_the_true_centres():
    rows, truth = topics(np.random.default_rng(1), 20_000, 150)
    centres = [rows[truth == each].mean(0) for each in range(150)]
    best = miscela.KMeans(150, metric="cosine", init=np.array(centres)).fit(rows).inertia_
    assert miscela.KMeans(150, metric="cosine", random_state=0).fit(rows).inertia_ < 1.005 * best


@pytest.mark.parametrize("dimensions", [1, 2, 5, 20, 100])
def test_tiles_of_one_curved_population_are_not_plain(dimensions):
    rng = np.random.default_rng(0)
    rows = np.sin(
        rng.random((6000, dimensions)) @ rng.normal(0, 3, (dimensions, 100)) + rng.random(100)
    )
    labels, _, is_plain = islands._as_communities(rng.normal(rows, 0.01).astype(np.float32), rng)
    assert is_plain[labels].mean() < 0.2
