"""What censored cells hide from a fit, or say about its family."""

from collections.abc import Iterator

import numpy as np

from miscela import censoring
from miscela.arrays import Floats
from miscela.domains import REAL
from miscela.families.measures.lognormal import LognormalFamily
from miscela.fitting.sample import weights_of
from miscela.kernels.mixing import Block
from miscela.models.model import Grouping
from miscela.policy import DECISIVE
from miscela.tables.table import listing

_FEWEST_EXACT = 5  # values, to place a group by
_STEPS = 10  # of EM, from the Gaussian fit's groups


def diagnose_limits(model: Grouping, sample: Block, n_rows: float, most: int) -> Iterator[str]:
    """Sentences that each name at most so many columns."""
    if not (model._density and censoring.has_censored(sample.rows)):
        return
    weights = weights_of(sample) * (n_rows / weights_of(sample).sum())
    shares = model._density.memberships(sample) * weights[:, None]
    censored = shares.T @ censoring.is_censored(sample.rows)
    exact = shares.T @ ~np.isnan(censoring.exact_only(sample.rows))
    for group, own in enumerate(exact < np.minimum(_FEWEST_EXACT, censored / _FEWEST_EXACT)):
        if names := [model.columns[at] for at in np.flatnonzero(own)]:
            yield (
                f"Group {group} has next to no exact values in {listing(names, most)}. It lies "
                "beyond the limit there, but how far is not known: distrust its mean and spread."
            )
    is_gaussian = [family.domain for family in model._families] == [REAL]
    if is_gaussian and np.nanmin(censoring.at_limits(sample.rows)) > 0:
        fitted = np.logaddexp.reduce(model._density.log_joint(sample), 1)
        rival = LognormalFamily.for_data(model._schema, sample)  # Its floor rules out a collapse.
        gain = weights @ (_lognormal_scores(rival, sample, shares, weights) - fitted)
        if 2 * gain > DECISIVE:
            yield (
                f"The values of {listing(model.columns, most)} are described far better on a "
                "logarithmic scale. Try --family lognormal."
            )


def _lognormal_scores(
    family: LognormalFamily, sample: Block, shares: Floats, weights: Floats
) -> Floats:
    """The rows' log densities. Limits cut off the tail by which skewness would show."""
    curves = family.start(sample, shares)
    for _ in range(_STEPS):
        counts = shares.sum(0) + 1e-300
        curves = family.update(curves, family.statistics(curves, sample, shares), counts)
        joint = family.log_densities(curves, sample) + np.log(counts / counts.sum())
        scores: Floats = np.logaddexp.reduce(joint, 1)
        shares = np.exp(joint - scores[:, None]) * weights[:, None]
    return scores
