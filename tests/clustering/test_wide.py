"""Many groups in more dimensions than any view keeps."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import miscela
from miscela.clustering import islands


def topics(rng, n=8000, k=120, d=256):
    truth = rng.choice(k, n, p=rng.dirichlet(np.full(k, 4)))
    rows = rng.normal(rng.normal(0, 0.6, (k, d))[truth])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), truth


def test_faint_topics_are_found_in_all_the_columns():
    rows, truth = topics(np.random.default_rng(0))
    assert (
        adjusted_rand_score(truth, miscela.cluster(rows, effort="quick").model.predict(rows)) > 0.97
    )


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
