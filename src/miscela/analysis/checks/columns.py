"""Ways in which the data, rather than the fit, can make the groups misleading."""

import re
from collections.abc import Iterator

import numpy as np

from miscela.arrays import Floats
from miscela.domains import REAL
from miscela.fitting.sample import weights_of
from miscela.kernels.mixing import Block
from miscela.models.centres import Centres
from miscela.models.mixture import MixtureModel
from miscela.models.model import Grouping
from miscela.tables.table import listing

_MOST_NAMED = 5
_DOMINANT = 0.9  # of the squared distances
_SKEWED, _EVEN = 2.0, 1.0
_MISSING_CODE = re.compile(r"-9+|9{2,}")


def diagnose_mixture(model: MixtureModel, sample: Block) -> Iterator[str]:
    yield from _scaled_weights(weights_of(sample))
    if model.n_components > 1:
        yield from _long_tails(model, sample)


def missing_codes(model: Grouping, sample: Block) -> Iterator[str]:
    """Such as -999: too common to pass for a typo, and sure to be taken for a group."""
    columns: dict[str, list[str]] = {}
    for name, categories, values in zip(
        model.columns, model._schema.categories, sample.rows.T, strict=True
    ):
        if categories is not None or len(distinct := np.unique(values[~np.isnan(values)])) < 4:
            continue
        for end, others in ((distinct[0], distinct[1:]), (distinct[-1], distinct[:-1])):
            is_apart = np.abs(others - end).min() > np.ptp(others) / 2 or end < 0 <= others[0]
            if is_apart and _MISSING_CODE.fullmatch(code := f"{end:.15g}"):
                columns.setdefault(code, []).append(name)
    for code, names in columns.items():
        yield (
            f"The value {code} in {listing(names, _MOST_NAMED)} lies apart from all the others. "
            f"If it stands for a missing value, say so with --missing {code}."
        )


def _scaled_weights(weights: Floats) -> Iterator[str]:
    if (weights != np.floor(weights)).any() and not 0.5 < (mean := weights.mean()) < 2:
        yield (
            f"Weights count as repeats of a row, and these average {mean:.3g}, so BIC takes the "
            f"sample for {'larger' if mean > 1 else 'smaller'} than it is. If they are survey "
            "weights or shares, scale them to average 1."
        )


def _long_tails(model: MixtureModel, sample: Block) -> Iterator[str]:
    """Several bell curves will line up along a long tail, whether or not there are groups."""
    skewed = [
        name
        for name, family, values in zip(model.columns, model._families, sample.rows.T, strict=True)
        if family.domain is REAL and _suits_logarithms(values, weights_of(sample))
    ]
    if skewed:
        yield (
            f"The values of {listing(skewed, _MOST_NAMED)} have a long tail on one side, so the "
            "groups may only be tracing that tail. Their logarithms are more even: try those."
        )


def _suits_logarithms(values: Floats, weights: Floats) -> bool:
    is_seen = ~np.isnan(values)
    values, weights = values[is_seen], weights[is_seen]
    if not len(values) or not 0 < 2 * values.min() < values.max():
        return False

    def skewness(values: Floats) -> float:
        offsets = values - np.average(values, weights=weights)
        second, third = (np.average(offsets**power, weights=weights) for power in (2, 3))
        return float(third / second**1.5)

    return skewness(values / values.max()) > _SKEWED and abs(skewness(np.log(values))) < _EVEN


def dominance(model: Centres) -> Iterator[str]:
    """K-means takes the columns in their own units, so the largest can drown the others."""
    offsets = model.means - model.weights @ model.means
    variances = model.weights @ (model.spreads**2 + offsets**2)
    within = model.weights @ model.spreads**2
    widest = int(variances.argmax())
    # Groups that lie apart along one column are no fault of its units.
    if len(within) > 1 and min(x[widest] / (x.sum() or 1) for x in (variances, within)) > _DOMINANT:
        yield (
            f"Column {model.columns[widest]!r} varies so much more than the others that it decides "
            "the groups nearly alone. Put the columns on one scale, or fit a mixture, for which "
            "units do not matter."
        )
