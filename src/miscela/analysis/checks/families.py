"""Counts that plainly call for another family than the one that was asked for."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from miscela.analysis.checks.columns import MOST_NAMED
from miscela.arrays import Floats
from miscela.data.blocks import weights_of
from miscela.data.rows import Rows
from miscela.domains import COUNT, REAL
from miscela.families.counts.negative_binomial import NegativeBinomialFamily
from miscela.families.counts.zero_inflated import (
    ZeroInflatedNegativeBinomialFamily,
    ZeroInflatedPoissonFamily,
)
from miscela.families.family import FamilyType
from miscela.families.poisson import PoissonFamily
from miscela.kernels.mixing import Block
from miscela.models.conditional import ConditionalModel, Observations
from miscela.models.density import Density
from miscela.models.model import Grouping
from miscela.tables.table import listing

OVERDISPERSED = 1.5  # times the model's variance, which would make standard errors a fifth larger

_FEWEST_VALUES = 5  # distinct ones. With fewer, a column is more of a code than a count.
_HEAP = 0.1  # of the rows, at zero
_SURPLUS, _SURPLUS_ERRORS = 0.03, 4.0  # of zeros: as a share of the rows, and in standard errors
_NOTHING = 0.05  # a group's mean count, if it only holds zeros
_INFLATED: dict[FamilyType, FamilyType] = {
    PoissonFamily: ZeroInflatedPoissonFamily,
    NegativeBinomialFamily: ZeroInflatedNegativeBinomialFamily,
}

_Advice = tuple[str, str]
"""What is wrong, with {} for the columns, and the family to try."""


def diagnose_families(model: Grouping, sample: Block, data: Rows) -> Iterator[str]:
    """One sentence for all the columns that call for the same family for the same reason."""
    found: dict[_Advice, list[str]] = defaultdict(list)
    for at, values in enumerate(model._as_modelled(sample.rows).T):
        if advice := _advice(model, at, values, sample, data):
            found[advice].append(model.columns[at])
    for (what, better), names in found.items():
        own = f"{names[0]}=" * (len(names) < len(model.columns))
        option = f"--family {own}{better}" + " and so on" * bool(own and names[1:])
        yield f"{what.format(listing(names, MOST_NAMED))} Try {option}."


def _advice(model: Grouping, at: int, cells: Floats, sample: Block, data: Rows) -> _Advice | None:
    is_seen = ~np.isnan(cells)
    values, weights = cells[is_seen].astype(float), weights_of(sample)[is_seen] / data.row_weight
    family, density, n_distinct = model._families[at], model._density, len(np.unique(values))
    if n_distinct < _FEWEST_VALUES:
        return None
    if density and family in _INFLATED:
        return _excess_zeros(density, at, values, weights)
    is_heaped = np.average(values == 0, weights=weights) > _HEAP and not COUNT.outside(values).any()
    if is_heaped and family.domain is REAL and model._predictors.given:
        return "The values of {} are counts that pile up at zero.", PoissonFamily.name
    return None


def diagnose_responses(model: ConditionalModel, rows: Observations) -> Iterator[str]:
    """Counts that spread more about their regressions than Poisson's do."""
    memberships = np.asarray(model._assess(rows).memberships)
    means = model._means_at(model._predictors.row_design(rows))
    for at, (name, family) in enumerate(zip(model.columns, model._families, strict=True)):
        is_seen = ~np.isnan(rows.responses[:, at])
        values, weights = rows.responses[is_seen, at], rows.weights[is_seen]
        if family.domain is not COUNT or len(np.unique(values)) < _FEWEST_VALUES:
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


def _excess_zeros(density: Density, at: int, values: Floats, weights: Floats) -> _Advice | None:
    better, n_rows = _INFLATED[density.families[at]].name, weights.sum()
    share = float(np.average(values == 0, weights=weights))
    expected = math.exp(density.marginal(np.array([at])).log_density(Block(np.zeros((1, 1))))[0])
    error = math.sqrt(share * (1 - share) / n_rows)
    if share - expected > max(_SURPLUS, _SURPLUS_ERRORS * error):
        return "There are more zeros in {} than the model allows.", better
    is_empty = (density.means[:, at] < _NOTHING) & (density.weights > _SURPLUS)
    if len(density.columns) == 1 and is_empty.any() and not is_empty.all():
        return "One group holds nothing but the zeros of {}, which may be structural.", better
    return None
