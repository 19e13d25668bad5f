"""Standard errors and intervals for the figures in the table of groups."""

import math
from collections.abc import Iterator
from functools import partial
from statistics import NormalDist

import numpy as np

from miscela.data.categories import scores_of
from miscela.fitting.inference.bootstrap import Bootstrap
from miscela.fitting.problem import Fit
from miscela.models.mixture import MixtureModel
from miscela.report.findings import Estimate, Intervals, Quantity

_LEVEL = 0.95
_FEWEST_REFITS = 50

_Figure = tuple[int, Quantity, str | None, str | None, float]


def intervals(fit: Fit, resampled: Bootstrap) -> Intervals | None:
    """Percentile intervals, or None if too few refits converged to give any."""
    problem, params, n_rows = fit.problem, fit.run.params, float(fit.run.counts.sum())
    model_of = partial(problem.mixture_of, fit.run.model)
    if len(resampled.refits) < _FEWEST_REFITS:
        return None
    fitted, centre, *refits = (
        np.array([figure[-1] for figure in _figures(model_of(each))])
        for each in (params, resampled.centre, *resampled.refits)
    )
    draws, tails = np.array(refits) + (fitted - centre), [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2]
    errors = draws.std(0, ddof=1).tolist()
    lows, highs = np.quantile(draws, tails, axis=0, method="weibull").tolist()
    estimates = [
        Estimate(group, quantity, column, value, error, low, high, category)
        for (group, quantity, column, category, value), error, low, high in zip(
            _figures(model_of(params)), errors, lows, highs, strict=True
        )
    ]
    widened = [_off_the_boundary(x, n_rows * params.weights.item(x.group)) for x in estimates]
    return Intervals(widened, len(refits), resampled.n_failed, _LEVEL)


def _off_the_boundary(estimate: Estimate, n_rows: float) -> Estimate:
    """A probability of 0 or 1 is so in every refit, which would claim that it is known exactly.

    So its interval takes in Wilson's (1927), which would hold if the group's rows were known.
    """
    if estimate.quantity != "probability":
        return estimate
    p, square = min(max(estimate.value, 0), 1), NormalDist().inv_cdf((1 + _LEVEL) / 2) ** 2
    middle = (n_rows * p + square / 2) / (n_rows + square)
    reach = math.sqrt(square * (n_rows * p * (1 - p) + square / 4)) / (n_rows + square)
    low, high = min(estimate.low, middle - reach), max(estimate.high, middle + reach)
    return estimate._replace(low=max(low, 0.0), high=min(high, 1.0))


def _figures(model: MixtureModel) -> Iterator[_Figure]:
    means, probabilities, families = model.means.tolist(), model.probabilities, model._families
    spreads = model._spreads.tolist()
    for group, share in enumerate(model.weights.tolist()):
        yield group, "share", None, None, share
        for at, column in enumerate(model.columns):
            for category, chances in probabilities.get(column, {}).items():
                yield group, "probability", column, category, float(chances[group])
            if families[at].domain.is_ordered:
                score = scores_of([*probabilities[column]]) @ [*probabilities[column].values()]
                yield group, "mean score", column, None, float(score[group])
            if column not in probabilities:
                yield group, "mean", column, None, means[group][at]
            if families[at].has_free_spread:
                yield group, "spread", column, None, spreads[group][at]
