"""Data for the k-means tests, and the textbook's answer."""

import numpy as np


def blobs(sizes=(200, 200, 200), d=3, separation=10.0, seed=0):
    """Round groups of unit variance, in order, and the group of each row."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    means = separation * (np.arange(d) % len(sizes) == truth[:, None])
    return means + np.random.default_rng(seed).normal(size=means.shape), truth


def overlapping(n=2000, d=4, k=6, seed=0):
    rng = np.random.default_rng(seed)
    return 1.5 * rng.normal(size=(k, d))[rng.integers(k, size=n)] + rng.normal(size=(n, d))


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X).astype(X.dtype)


def squared_distances(X, centres):
    """(n, k), over each row's observed cells."""
    X = X.astype(np.float64)
    return np.column_stack([np.nansum((X - centre) ** 2, axis=1) for centre in centres])
