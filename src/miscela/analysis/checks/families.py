"""Columns that plainly call for another family than the one that they were fitted with."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from miscela.analysis.checks.columns import MOST_NAMED
from miscela.arrays import Floats
from miscela.domains import COUNT, REAL
from miscela.families.counts.negative_binomial import NegativeBinomialFamily
from miscela.families.counts.zero_inflated import (
    ZeroInflatedNegativeBinomialFamily,
    ZeroInflatedPoissonFamily,
)
from miscela.families.family import FamilyType
from miscela.families.measures.gamma import GammaFamily
from miscela.families.measures.lognormal import LognormalFamily
from miscela.families.poisson import PoissonFamily
from miscela.fitting.sample import weights_of
from miscela.kernels.mixing import Block
from miscela.models.conditional import Observations, RegressionModel
from miscela.models.mixture import MixtureModel
from miscela.policy import DECISIVE
from miscela.tables.table import listing

OVERDISPERSED = 1.5  # times the model's variance, which would make standard errors a fifth larger

_LEANING, _SKEWED, _EVEN = 0.5, 2.0, 1.0  # skewnesses
_FEWEST_VALUES = 5  # distinct ones. With fewer, a column is more of a code than a count.
_HIGHEST_RATING = 10
_HEAP = 0.1  # of the rows, at zero
_SURPLUS, _SURPLUS_ERRORS = 0.03, 4.0  # of zeros: as a share of the rows, and in standard errors
_NOTHING = 0.05  # a group's mean count, if it only holds zeros
_INFLATED: dict[FamilyType, FamilyType] = {
    PoissonFamily: ZeroInflatedPoissonFamily,
    NegativeBinomialFamily: ZeroInflatedNegativeBinomialFamily,
}


def diagnose_families(model: MixtureModel, sample: Block, row_weight: float) -> Iterator[str]:
    weights = weights_of(sample) / row_weight
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for at, family in enumerate(model._families):
        is_seen = ~np.isnan(sample.rows[:, at])
        values = sample.rows[is_seen, at].astype(np.float64)
        if len(np.unique(values)) < _FEWEST_VALUES:
            continue
        column = model, at, values, weights[is_seen]
        if family in _INFLATED:
            advice = _excess_zeros(*column)
        elif family.domain is REAL and not family.is_directional:
            advice = _long_tail(*column) if values.min() > 0 else _counts(*column[2:])
        else:
            continue
        if advice:
            found[advice].append(model.columns[at])
    for (what, better), names in found.items():
        own = f"{names[0]}=" * (len(names) < len(model.columns))
        option = f"--family {own}{better}" + " and so on" * bool(own and names[1:])
        yield f"{what.format(listing(names, MOST_NAMED))} Try {option}."


def diagnose_responses(model: RegressionModel, rows: Observations) -> Iterator[str]:
    """Counts that were regressed as if they were Gaussian, or that spread more than Poisson's."""
    memberships, means = np.asarray(model._assess(rows).memberships), model._group_means(rows)
    for at, (name, family) in enumerate(zip(model.columns, model._families, strict=True)):
        is_seen = ~np.isnan(rows.responses[:, at])
        values, weights = rows.responses[is_seen, at], rows.weights[is_seen]
        if len(np.unique(values)) < _FEWEST_VALUES:
            continue
        if family.domain is REAL and (advice := _counts(values, weights)):
            yield f"{advice[0].format(listing([name]))} Try --family {name}=poisson."
        if family.domain is not COUNT:
            continue
        # Pearson's residuals, whose squares average 1 if the model is right.
        rates = np.maximum(means[is_seen, :, at], _NOTHING)
        squares = (memberships[is_seen] * (values[:, None] - rates) ** 2 / rates).sum(1)
        ratio = np.average(squares, weights=weights)
        if ratio > OVERDISPERSED + _SURPLUS_ERRORS * (2 / len(values)) ** 0.5:
            yield (
                f"The counts in {listing([name])} have {ratio:.1f} times the variance that a "
                f"Poisson regression allows, so its standard errors are about {ratio**0.5:.1f} "
                "times too small. Try more groups, or more --given columns."
            )


def _long_tail(
    model: MixtureModel, at: int, values: Floats, weights: Floats
) -> tuple[str, str] | None:
    """Several bell curves will line up along a long tail, whether or not there are groups."""
    skewness = _skewness(values, weights)
    is_alone = len(model.columns) == 1
    # A lone censored column is judged by its likelihood, in `limits`.
    if (
        skewness < _LEANING
        or values.max() <= 2 * values.min()
        or (is_alone and model._schema.censored)
    ):
        return None
    scores = {kind: _one_curve(kind, values, weights) for kind in (LognormalFamily, GammaFamily)}
    best = max(scores, key=scores.__getitem__)
    evened = np.log(values) if best is LognormalFamily else np.cbrt(values)
    is_plain = skewness > _SKEWED and abs(_skewness(evened, weights)) < _EVEN
    if not is_plain and is_alone:
        k, fitted = model.n_components, weights @ model.log_density(values)
        # At least two parameters for each further group.
        is_plain = 2 * (scores[best] - fitted) + 2 * (k - 1) * math.log(weights.sum()) > DECISIVE
    if not is_plain:
        return None
    harm = "so the groups may only be tracing that tail"
    harm = harm if model.n_components > 1 else "which a bell curve lacks"
    return f"The values of {{}} have a long tail on one side, {harm}.", best.name


def _counts(values: Floats, weights: Floats) -> tuple[str, str] | None:
    is_heaped = np.average(values == 0, weights=weights) > _HEAP
    if not is_heaped or COUNT.outside(values).any():
        return None
    zeros, ones, twos = (weights @ (values == count) for count in range(3))
    # A negative binomial that falls from zero to one goes on falling.
    is_inflated = zeros > 2 * ones and twos >= ones
    is_scale = values.max() <= _HIGHEST_RATING
    if _skewness(values, weights) < _EVEN and (is_scale or not is_inflated):
        return None
    better = ZeroInflatedNegativeBinomialFamily if is_inflated else NegativeBinomialFamily
    what = "The values of {} are counts that pile up at zero, which no bell curve does."
    return what, better.name


def _excess_zeros(
    model: MixtureModel, at: int, values: Floats, weights: Floats
) -> tuple[str, str] | None:
    better, n_rows = _INFLATED[model._families[at]].name, weights.sum()
    share = float(np.average(values == 0, weights=weights))
    expected = math.exp(model.marginal(at).log_density([0.0])[0])
    error = math.sqrt(share * (1 - share) / n_rows)
    if share - expected > max(_SURPLUS, _SURPLUS_ERRORS * error):
        return "There are more zeros in {} than the model allows.", better
    is_empty = (model.means[:, at] < _NOTHING) & (model.weights > _SURPLUS)
    if len(model.columns) == 1 and is_empty.any() and not is_empty.all():
        return "One group holds nothing but the zeros of {}, which may be structural.", better
    return None


def _one_curve(kind: FamilyType, values: Floats, weights: Floats) -> float:
    """The log-likelihood of a single component, which a start already has at its best."""
    block, family = Block(values[:, None]), kind(1)  # type: ignore[call-arg]
    return float(weights @ family.log_densities(family.start(block, weights[:, None]), block)[:, 0])


def _skewness(values: Floats, weights: Floats) -> float:
    offsets = values - np.average(values, weights=weights)
    offsets /= abs(offsets).max()
    second, third = (np.average(offsets**power, weights=weights) for power in (2, 3))
    return float(third / second**1.5)
