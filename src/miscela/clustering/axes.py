"""Linear maps that reduce centred, coded rows to a few coordinates."""

import numpy as np
from scipy import linalg, special

from miscela.arrays import Floats, Integers, Mask

# The chance that an unrelated category is taken for a related one.
_CHANCE = 0.01
# A column's indicators sum to 1, so a regression on them needs at least a little ridge.
_LEAST_RIDGE = 0.01
_SKETCH_STEPS, _SPARE_AXES = 4, 10
_ICA_STEPS = 40
_BLOCK = 512


def skew_signs(points: Floats) -> Integers:
    """What turns each axis towards the longer tail, since a solver may give it either sign."""
    return np.where((points * points * points).sum(0) < 0, -1, 1)


def principal_axes(centred: Floats, most: int) -> Floats:
    """(w, q) orthonormal axes of most variance, or a column of zeros if nothing varies."""
    n, width = centred.shape
    if not centred.any():
        return np.zeros((width, 1))
    basis, reduced = None, centred
    if width > min(n, 4 * (most + _SPARE_AXES)):
        # Subspace iteration from the first rows (Halko, Martinsson and Tropp, 2011).
        basis, size = centred.T, most + _SPARE_AXES
        for _ in range(_SKETCH_STEPS if n > size else 0):
            basis = centred.T @ linalg.lu(centred @ basis[:, :size], permute_l=True)[0]
        basis = linalg.qr(basis, mode="economic")[0]
        reduced = centred @ basis
    squares, vectors = np.linalg.eigh(reduced.T @ reduced)
    vectors = vectors[:, np.flatnonzero(squares > 1e-10 * squares[-1])[::-1][:most]]
    vectors = vectors * skew_signs(reduced @ vectors)
    return np.asarray(vectors if basis is None else basis @ vectors)


def axes_between(means: Floats) -> Floats:
    """Those along which some groups' means differ."""
    return principal_axes(means - means.mean(0), len(means) - 1)


def independent_axes(centred: Floats, most: int) -> Floats:
    """Independent components (Hyvärinen, 1999), the most bimodal first and stretched the most.

    Groups may differ in a direction of little variance, which this finds in any units.
    """
    axes = principal_axes(centred, most)
    axes = axes / np.maximum((centred @ axes).std(0), 1e-150)
    white, turn = centred @ axes, np.eye(axes.shape[1])
    for _ in range(_ICA_STEPS):
        bent = np.tanh(white @ turn)
        left, _, right = np.linalg.svd(white.T @ bent / len(white) - turn * (1 - bent**2).mean(0))
        turn = left @ right
    sources = white @ turn
    squares = sources**2
    # Sarle's coefficient is 1/3 for a Gaussian, and 1 for two points.
    bimodality = ((squares * sources).mean(0) ** 2 + 1) / np.maximum((squares**2).mean(0), 1)
    stretch = bimodality / (1.1 - bimodality)
    return np.asarray((axes @ turn * stretch)[:, np.argsort(-stretch)])


def relevance(centred: Floats, sources: Integers) -> Floats:
    """The root of each column's strongest correlation with another. Groups correlate columns."""
    unit = (centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)).astype(np.float32)
    strongest = np.empty(len(sources))
    for start in range(0, len(sources), _BLOCK):
        block = slice(start, start + _BLOCK)
        correlations = np.abs(unit[:, block].T @ unit)
        strongest[block] = (correlations * (sources[block, None] != sources)).max(1)
    # Correlations that chance could give are all alike.
    return np.sqrt(np.maximum(strongest, min(1, 3 / np.sqrt(len(centred)))))


def images(centred: Floats, sources: Integers, discrete: Mask) -> Floats:
    """The linear map that replaces each discrete column by its regression on the other columns.

    This is the column's *image* (Guttman, 1953). What the column shares with the rest is kept,
    and the remainder, which would only cut the rows into its cells, is not.
    """
    n, d = centred.shape
    lengths = np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    correlations = centred.T @ centred / lengths / lengths[:, None]
    related = ~discrete
    for source in np.unique(sources[discrete]):
        own = sources == source
        pairs = np.abs(correlations[np.ix_(own, ~own)])
        limit = -special.ndtri(_CHANCE / (2 * max(pairs.size, 1))) / np.sqrt(n)
        related[own] = (pairs > limit).any()
    if not related.any():
        return np.eye(d)

    kept = np.flatnonzero(related)
    ridge = max(len(kept) / n, _LEAST_RIDGE) * np.eye(len(kept))
    precision = np.linalg.inv(correlations[np.ix_(kept, kept)] + ridge)
    images = np.diag(1.0 * ~discrete)
    for source in np.unique(sources[discrete & related]):
        own = sources[kept] == source
        slopes = -np.linalg.solve(precision[np.ix_(own, own)], precision[np.ix_(own, ~own)])
        images[np.ix_(kept[~own], kept[own])] = slopes.T
    return np.asarray(images * lengths / lengths[:, None])
