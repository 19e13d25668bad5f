"""Default k-means: on small tables beside scikit-learn, and with many clusters beside faiss."""

from functools import partial

import numpy as np
import page
from speed_cases import DISTINCT, OVERLAPPING, Case, apart, fastest, timed

_KINDS = {DISTINCT: "distinct", OVERLAPPING: "overlapping", 0: "no groups"}
_SMALL = [
    Case("k-means", "float64", 200, 2, 3, DISTINCT),
    Case("k-means", "float64", 200, 2, 3),
    Case("k-means", "float64", 50, 2, 3),
    Case("k-means", "float64", 2_000, 2, 3),
    Case("k-means", "float64", 500, 4, 4),
]
_MANY = [
    Case("k-means", "float32", 200_000, 64, 1024, DISTINCT),
    Case("k-means", "float32", 200_000, 64, 1024, 0),
    Case("k-means", "float32", 100_000, 32, 512),
]
_SEEDS = range(50)
_FAISS_ITERATIONS = 25


def small(options):
    return _compare(_SMALL, _small_fits, "scikit-learn", options.threads)


def many(options):
    cases = [case.scaled(options.scale) for case in _MANY if "faiss" in options.peers]
    return _compare(cases, _large_fit, "faiss", options.threads)


def _compare(cases, fit, peer, threads):
    rows = []
    for case in cases:
        (ours, our_inertia), (theirs, their_inertia) = (
            apart(fit, case, is_ours, threads=threads) for is_ours in (True, False)
        )
        share, inertia = ours / theirs, our_inertia / their_inertia
        rows.append(
            [
                f"{case}, {_KINDS[case.separation]}",
                page.duration(ours),
                page.duration(theirs),
                page.judged(f"{share:.2f} (aim 1)", share <= 1),
                page.judged(f"{inertia:.4f}", inertia <= 1 + 1e-9),
            ]
        )
    return page.table(["Work", "miscela", peer, "Share of its time", "Share of its inertia"], rows)


def _small_fits(case, is_ours, threads):
    """The mean time and inertia over seeds."""
    from sklearn import cluster

    import miscela

    rows, _ = case.draw()
    library = partial(miscela.KMeans, n_jobs=threads) if is_ours else cluster.KMeans
    library(case.k).fit(rows)  # Loads or compiles whatever it needs.
    seconds, inertias = fastest(
        lambda: [library(case.k, random_state=seed).fit(rows).inertia_ for seed in _SEEDS], 0.5
    )
    return seconds / len(_SEEDS), np.mean(inertias)


def _large_fit(case, is_ours, threads):
    from sklearn.metrics import pairwise_distances_argmin

    rows, _ = case.draw()
    fit = partial(_ours, threads) if is_ours else _faiss
    fit(case.k, rows[: case.scaled(0).n_rows])  # Loads or compiles whatever it needs.
    seconds, centres = timed(partial(fit, case.k, rows))
    errors = rows - centres.astype(float)[pairwise_distances_argmin(rows, centres)]
    return seconds, (errors**2).sum()


def _ours(threads, k, rows):
    import miscela

    return miscela.KMeans(k, random_state=0, n_jobs=threads).fit(rows).cluster_centers_


def _faiss(k, rows):
    import faiss

    # Left to itself it would fit a sample.
    means = faiss.Kmeans(
        rows.shape[1], k, niter=_FAISS_ITERATIONS, max_points_per_centroid=len(rows)
    )
    means.train(rows)
    return means.centroids
