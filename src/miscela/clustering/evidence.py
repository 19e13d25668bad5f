"""Is there more than one group?

One population may have any skew, tails, rounding and correlation. What it cannot have is a valley
in a column, columns that depend on each other in a way that no ellipse describes, or, as in latent
class analysis, categories that go together.
"""

import numpy as np
from scipy import linalg, special

from miscela.arrays import Floats, Integers, Mask
from miscela.clustering.gaussians import MixtureFitter, kmeans
from miscela.clustering.partitions import renumber
from miscela.clustering.space import Space, are_two_valued, skew_signs, unround
from miscela.clustering.valleys import find_valleys

_DIMENSIONS = (1, 2, 4, 8)
_COMPONENTS = (2, 3, 5)
_CHANCE = 0.001
_MOST_FLAGS = 1000
_SWEEPS = 30
# More rows than this reveal the slight misfit of an ellipse to one heavy-tailed population.
_SMALL = 300


def find_evidence(sample: Floats, space: Space, rng: np.random.Generator) -> str | None:
    """Why the columns suggest more than one group, or None if they do not."""
    p, sources = len(space.numeric), space.sources
    numbers = space.straighten(unround(sample, space, rng))
    if find_valleys(numbers).any():
        return "a column has a valley"

    coded = space.code(sample)
    flags = np.where(np.isnan(coded), np.nan, coded == np.nanmax(coded, 0))
    binary = are_two_valued(coded)
    if are_associated(flags[:, binary], sources[binary]):
        return "categories go together"

    # A categorical column counts as a number: its levels' means along the first axis.
    members = space.fill(coded)[:, p:] / space.scales[p:]
    along = members * (space.project(coded)[:, 0] @ members / members.sum(0))
    places = [along[:, sources[p:] == i].sum(1).round(9) for i in dict.fromkeys(sources[p:])]
    columns = np.column_stack([numbers, *places])
    if columns.shape[1] > 1 and mixture_gain(columns, rng) > 0:
        return "the columns are related as in a mixture"
    return None


def mixture_gain(columns: Floats, rng: np.random.Generator) -> float:
    """By how much a mixture beats one ellipse, after a penalty, once each column is normal."""
    n = len(columns)
    ranks = np.lexsort((rng.random(columns.shape), columns), axis=0).argsort(0)  # NaN sorts last.
    present = ~np.isnan(columns)
    scores = special.ndtri(np.where(present, (ranks + 0.5) / present.sum(0), 0.5))
    if not present.all():
        scores = _impute(scores, present, rng)
    axes, spreads, _ = linalg.svd(scores, full_matrices=False)
    if columns.shape[1] > n / 2 and spreads[0] < np.sqrt(n) + np.sqrt(columns.shape[1]):
        return -np.inf  # Below the Marchenko-Pastur edge, the axes are noise.
    axes = axes[:, spreads > 1e-3 * spreads[0]] * np.sqrt(n)
    axes *= skew_signs(axes)
    dimensions = {min(d, axes.shape[1]) for d in _DIMENSIONS}
    return max(_gain(axes[:, :d]) for d in dimensions)


def are_associated(flags: Floats, sources: Integers) -> bool:
    """Whether some two yes-or-no columns from different sources go together beyond chance."""
    # The normal approximation needs an expected count of 5 in every cell.
    rarer = np.minimum(np.nansum(flags, 0), np.nansum(1 - flags, 0))
    common = np.flatnonzero(rarer >= np.sqrt(5 * len(flags)))[:_MOST_FLAGS]
    pairs = sources[common, None] < sources[common]
    if not pairs.any():
        return False
    centred = np.nan_to_num(flags[:, common] - np.nanmean(flags[:, common], 0))
    squares = centred**2
    scores = np.abs(centred.T @ centred) / np.sqrt(squares.T @ squares + 1e-12)
    return bool(scores[pairs].max() > -special.ndtri(_CHANCE / (2 * pairs.sum())))


def _impute(scores: Floats, present: Mask, rng: np.random.Generator) -> Floats:
    """Draw missing values as if there were one group, by Gibbs sampling, lest they suggest more."""
    n, d = scores.shape
    scores = np.where(present, scores, rng.normal(size=scores.shape))
    if d > n / 4:
        return scores
    for _ in range(_SWEEPS):
        precision = np.linalg.inv((scores.T @ scores + np.eye(d)) / n)
        for i in np.flatnonzero(~present.all(0)):
            missing = ~present[:, i]
            noise = rng.normal(size=missing.sum()) * np.sqrt(precision[i, i])
            scores[missing, i] += (noise - scores[missing] @ precision[i]) / precision[i, i]
    return scores


def _gain(points: Floats) -> float:
    n, d = points.shape
    fitter, squares = MixtureFitter(points), (points**2).sum(1)
    single = max(_student_log_likelihood(squares, d, dof) for dof in (3, 5, 8, 15, 30, 1e6))
    gains = []
    for k in _COMPONENTS:
        slices = [renumber(axis.argsort().argsort() * k // n) for axis in points.T[:2]]
        for start in (kmeans(points, labels) for labels in slices):
            for tied in (True, False):
                n_parameters = (k - 1) * (1 + d + (0 if tied else d * (d + 1) / 2))
                gains.append(2 * (fitter.fit(start, tied)[1] - single) - _penalty(n_parameters, n))
    return max(gains)


def _penalty(n_parameters: float, n: int) -> float:
    """BIC's, but in a small table at most 2 log n standard deviations above the mean of χ².

    With many parameters, BIC asks for far more than chance gives, and than few rows can show.
    """
    beyond_chance = n_parameters + 2 * np.log(n) * np.sqrt(2 * n_parameters)
    return float(min(n_parameters * np.log(n), beyond_chance if n <= _SMALL else np.inf))


def _student_log_likelihood(squares: Floats, d: int, dof: float) -> float:
    """Of the best spherical t about the origin, from the points' squared lengths."""
    scale = 1.0
    for _ in range(15):
        scale = np.mean(squares * (dof + d) / (dof + squares / scale)) / d
    constant = special.gammaln((dof + d) / 2) - special.gammaln(dof / 2)
    constant -= d / 2 * np.log(dof * np.pi * scale)
    return float(np.sum(constant - (dof + d) / 2 * np.log1p(squares / (scale * dof))))
