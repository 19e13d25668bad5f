"""Standard errors and intervals for the figures in the table of groups."""

from collections.abc import Callable, Iterator

import numpy as np

from miscela.fitting.bootstrap import Bootstrap
from miscela.models.mixture import MixtureModel
from miscela.objectives.mixture import MixtureParams
from miscela.report.findings import Estimate, Intervals, Quantity

_LEVEL = 0.95
_FEWEST_REFITS = 50

_Figure = tuple[int, Quantity, str | None, str | None, float]


def intervals(
    model_of: Callable[[MixtureParams], MixtureModel], params: MixtureParams, resampled: Bootstrap
) -> Intervals | None:
    """Percentile intervals, or None if too few refits converged to give any."""
    if len(resampled.refits) < _FEWEST_REFITS:
        return None
    fitted, centre, *refits = (
        np.array([figure[-1] for figure in _figures(model_of(each))])
        for each in (params, resampled.centre, *resampled.refits)
    )
    draws = np.array(refits) + (fitted - centre)
    errors = draws.std(0, ddof=1).tolist()
    lows, highs = np.quantile(draws, [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=0).tolist()
    estimates = [
        Estimate(group, quantity, column, value, error, low, high, category)
        for (group, quantity, column, category, value), error, low, high in zip(
            _figures(model_of(params)), errors, lows, highs, strict=True
        )
    ]
    return Intervals(estimates, len(refits), resampled.n_failed, _LEVEL)


def _figures(model: MixtureModel) -> Iterator[_Figure]:
    means, probabilities, families = model.means.tolist(), model.probabilities, model._families
    spreads = model._spreads.tolist()
    for group, share in enumerate(model.weights.tolist()):
        yield group, "share", None, None, share
        for at, column in enumerate(model.columns):
            for category, chances in probabilities.get(column, {}).items():
                yield group, "probability", column, category, float(chances[group])
            if families[at].domain.is_ordered:
                ranked = enumerate(probabilities[column].values(), 1)
                yield group, "mean score", column, None, float(sum(n * p[group] for n, p in ranked))
            if column not in probabilities:
                yield group, "mean", column, None, means[group][at]
            if families[at].has_free_spread:
                yield group, "spread", column, None, spreads[group][at]
