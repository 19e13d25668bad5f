"""What each group is like, column by column, for any kind of model."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from miscela.arrays import Floats
from miscela.models.centres import Centres
from miscela.models.mixture import MixtureModel
from miscela.report.words import percent, rounding_for, short

Grouping: TypeAlias = MixtureModel | Centres

_COLUMNS_AT_ONCE = 32
_LEAST_RATE_SPREAD = 0.1  # of the largest


class Trait(NamedTuple):
    """A numeric column, or one category of a categorical column, in each of k groups."""

    position: int
    column: str
    family: str
    values: Floats
    """(k,) means, rates or probabilities."""
    spreads: Floats
    category: str | None = None

    def label(self, length: int = 40) -> str:
        if self.category is None:
            return short(self.column, length)
        category = short(self.category, length // 2)
        return f"{short(self.column, length - len(category) - 3)} = {category}"

    def shown(self) -> list[str]:
        if self.category is not None:
            return [percent(round(value, 4)) for value in self.values]
        # A rate of next to nothing has next to no spread, but deserves no more digits for it.
        least = _LEAST_RATE_SPREAD * self.spreads.max() if self.family == "poisson" else 0
        return list(map(rounding_for(np.maximum(self.spreads, least)), self.values))

    def contrasts(self, weights: Floats) -> Floats:
        """(k,) each group's distance from the overall mean, in overall standard deviations."""
        offsets: Floats = self.values - np.average(self.values, weights=weights)
        scale = np.sqrt(np.average(offsets**2 + self.spreads**2, weights=weights))
        return offsets / (float(scale) or 1.0)

    def power(self, weights: Floats) -> float:
        """The share of the variance that lies between the groups."""
        return float(np.average(self.contrasts(weights) ** 2, weights=weights))


def families_of(model: Grouping) -> list[str]:
    if isinstance(model, Centres):
        return ["gaussian"] * len(model._schema)
    return list(model.families.values())


def noise_share(model: Grouping) -> float:
    return 0.0 if isinstance(model, Centres) else model.noise_weight


def traits_of(model: Grouping) -> list[Trait]:
    means, spreads = np.asarray(model.means, np.float64), spreads_of(model)
    tables = {} if isinstance(model, Centres) else model.probabilities
    traits = []
    for at, (column, family) in enumerate(zip(model.columns, families_of(model), strict=True)):
        if column not in tables:
            traits.append(Trait(at, column, family, means[:, at], spreads[:, at]))
            continue
        categories = list(tables[column].items())
        # Of two categories, the first says nothing that the second does not.
        for category, chances in categories[len(categories) == 2 :]:
            spread = np.sqrt(np.maximum(chances * (1 - chances), 0))
            traits.append(Trait(at, column, family, chances, spread, category))
    return traits


def most_telling(traits: Sequence[Trait], weights: Floats, most: int) -> list[Trait]:
    """Those in which the groups differ most, in their original order."""
    if len(traits) <= most:
        return list(traits)
    order = np.argsort([-round(trait.power(weights), 9) for trait in traits], kind="stable")
    return [traits[at] for at in np.sort(order[:most])]


def cutoffs_within(model: Grouping, values: Floats) -> list[float]:
    """Where the group changes among these values, if the model has just one, numeric, column."""
    values = values[~np.isnan(values)]
    if len(model._schema) > 1 or model._schema.has_categories or not len(values):
        return []
    if isinstance(model, Centres):
        centres = np.unique(model.means)
        cutoffs = (centres[:-1] + centres[1:]) / 2
    else:
        cutoffs = model.cutoffs()
    return [float(cutoff) for cutoff in cutoffs if values.min() < cutoff < values.max()]


def spreads_of(model: Grouping) -> Floats:
    if isinstance(model, Centres):
        return model.spreads
    # The whole (k, d, d) array need not fit in memory where the covariances are diagonal.
    positions = range(len(model._schema))
    parts = (
        model.marginal(positions[start : start + _COLUMNS_AT_ONCE]).covariances
        for start in positions[::_COLUMNS_AT_ONCE]
    )
    spreads: Floats = np.sqrt(np.hstack([np.einsum("kii->ki", part) for part in parts]))
    return spreads
