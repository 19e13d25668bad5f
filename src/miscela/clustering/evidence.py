"""Signs that a table holds more than one group, each as its excess over what chance gives.

One population may have any skew, tails, rounding and correlation. What it seldom has is a valley
in a column, columns that depend on each other in a way that no ellipse describes, or, as in latent
class analysis, categories that go together.
"""

import numpy as np
from scipy import special

from miscela.arrays import Floats, Integers
from miscela.clustering.axes import principal_axes
from miscela.clustering.gaussians import fit_mixtures, kmeans
from miscela.clustering.partitions import renumber
from miscela.clustering.sampling import unround
from miscela.clustering.space import Space
from miscela.clustering.survey import Survey
from miscela.clustering.valleys import valley_excess
from miscela.clustering.views import are_two_valued

SIGNS = {
    "valley": "a column has a valley",
    "association": "categories go together",
    "mixture": "the columns are related as in a mixture",
    "tied mixture": "the columns are related as in a mixture",
    "slanted valley": "a combination of the columns has a valley",
}

_DIMENSIONS = (1, 2, 4, 8)
_COMPONENTS = (2, 3, 5)
_CHANCE = 0.001
_MOST_FLAGS = 1000
# More rows than this reveal the slight misfit of an ellipse to one heavy-tailed population.
_SMALL = 300
_NONE = -10.0


def weigh_evidence(survey: Survey, rng: np.random.Generator) -> dict[str, float]:
    """Each of SIGNS, which is above 0 where it shows, and how correlated the columns are."""
    rows, space = survey.observations, survey.spaces[0]
    coded, p, sources = space.code(rows), len(space.numeric), space.sources
    binary = are_two_valued(coded)
    flags = (coded == coded.max(0))[:, binary]
    numbers = unround(np.hstack([space.straighten(rows), _unwrapped(rows, space)]), rng)

    # A categorical column counts as a number: its levels' means along the first axis.
    levels, owners = (coded[:, p : p + len(space.levels)] > 0) * 1.0, space.levels[:, 0]
    along = levels * (space.project(coded)[:, 0] @ levels / levels.sum(0))
    places = [along[:, owners == at].sum(1).round(9) for at in dict.fromkeys(owners)]
    scores = _normal_scores(np.column_stack([numbers, *places]), rng)
    axes = scores @ principal_axes(scores, max(_DIMENSIONS))
    # Below the Marchenko-Pastur edge, an axis may be noise.
    over_noise = np.log(axes.std(0) / (1 + np.sqrt(scores.shape[1] / len(scores))))
    gains = np.full(2, _NONE)
    if scores.shape[1] > 1:
        white = axes / axes.std(0)
        gains = np.max(
            [_gains(white[:, :d]) for d in {min(d, len(white.T)) for d in _DIMENSIONS}], 0
        )
    return {
        "valley": valley_excess(numbers).max(initial=_NONE),
        "slanted valley": valley_excess(_slanted(survey)).max(),
        "ring": valley_excess(_log_radii(survey))[0],
        "association": association_excess(flags * 1.0, sources[binary]),
        "mixture": gains[0],
        "tied mixture": gains[1],
        **{f"axis {at + 1}": over_noise[: at + 1][-1] for at in range(3)},
    }


def association_excess(flags: Floats, sources: Integers) -> float:
    """By how many standard errors two yes-or-no columns of different sources go together."""
    # The normal approximation needs an expected count of 5 in every cell.
    rarer = np.minimum(flags.sum(0), (1 - flags).sum(0))
    common = np.flatnonzero(rarer >= np.sqrt(5 * len(flags)))[:_MOST_FLAGS]
    pairs = sources[common, None] < sources[common]
    if not pairs.any():
        return _NONE
    centred = flags[:, common] - flags[:, common].mean(0)
    squares = centred**2
    scores = np.abs(centred.T @ centred) / np.sqrt(squares.T @ squares + 1e-12)
    return float(scores[pairs].max() + special.ndtri(_CHANCE / (2 * pairs.sum())))


def _slanted(survey: Survey) -> Floats:
    """The points along the most bimodal directions, if the table has those among its spaces."""
    at = survey.views.index("independent") if "independent" in survey.views else 0
    points = survey.proposers[at].points[:, :3]
    return points if survey.sample.is_coarse else points[survey.sample.firsts]


def _log_radii(survey: Survey) -> Floats:
    """(n, 1). Groups that share a centre and differ in spread leave a valley between shells."""
    points = survey.plainest.transform(survey.observations)
    points = points[:, : max(2, len(points) // 10)]
    squares = (((points - np.median(points, 0)) / (points.std(0) + 1e-9)) ** 2).mean(1)
    return unround(np.log(squares[:, None] + 1e-3).round(9), np.random.default_rng(0))


def _unwrapped(rows: Floats, space: Space) -> Floats:
    """The cyclic columns, each cut open opposite its mean direction."""
    turns = rows[:, space.cyclic] / space.periods
    middles = np.angle(np.exp(2j * np.pi * turns).sum(0)) / (2 * np.pi)
    return np.asarray((turns - middles + 0.5) % 1)


def _normal_scores(columns: Floats, rng: np.random.Generator) -> Floats:
    ranks = np.lexsort((rng.random(columns.shape), columns), axis=0).argsort(0)
    return np.asarray(special.ndtri((np.arange(len(columns)) + 0.5) / len(columns))[ranks])


def _gains(points: Floats) -> list[float]:
    """By how much a free mixture and a tied one beat one ellipse, after a penalty."""
    (n, d), squares = points.shape, (points**2).sum(1)
    single = _student_log_likelihoods(squares, d, np.array([3, 5, 8, 15, 30, 1e6])).max()
    ranks = points.T[:2].argsort().argsort()
    counts = np.repeat(_COMPONENTS, len(ranks))
    starts = [kmeans(points, renumber(axis * k // n), 3) for k in _COMPONENTS for axis in ranks]
    gains = []
    for tied in False, True:
        fitted = np.array([total for _, total in fit_mixtures(points, starts, tied)])
        n_parameters = (counts - 1) * (1 + d + (0 if tied else d * (d + 1) / 2))
        gains.append(float(np.max(2 * (fitted - single) - _penalties(n_parameters, n))))
    return gains


def _penalties(n_parameters: Floats, n: int) -> Floats:
    """BIC's, but in a small table at most 2 log n standard deviations above the mean of χ².

    With many parameters, BIC asks for far more than chance gives, and than few rows can show.
    """
    beyond_chance = n_parameters + 2 * np.log(n) * np.sqrt(2 * n_parameters)
    return np.asarray(
        np.minimum(n_parameters * np.log(n), beyond_chance if n <= _SMALL else np.inf)
    )


def _student_log_likelihoods(squares: Floats, d: int, dof: Floats) -> Floats:
    """Of the best spherical t about the origin, from the points' squared lengths."""
    scale, squares = np.ones(len(dof)), squares[:, None]
    for _ in range(15):
        scale = np.mean(squares * (dof + d) / (dof + squares / scale), 0) / d
    constant = special.gammaln((dof + d) / 2) - special.gammaln(dof / 2)
    constant -= d / 2 * np.log(dof * np.pi * scale)
    return np.asarray(np.sum(constant - (dof + d) / 2 * np.log1p(squares / (scale * dof)), 0))
