"""What each group is like, column by column, for any kind of model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from miscela import censoring
from miscela.arrays import Floats, Integers
from miscela.data.categories import scores_of
from miscela.families.family import FamilyType
from miscela.models.model import Grouping
from miscela.words import exact, percent, rounding_for, short

ON_SCORES = "Ratings show the mean score, and answers in words score from 1."

_LEAST_RATE_SPREAD = 0.1  # of the largest


class Trait(NamedTuple):
    """A numeric column, or one category of a categorical column, in each of k groups."""

    position: int
    column: str
    family: FamilyType
    values: Floats
    """(k,) means, rates or probabilities."""
    spreads: Floats
    category: str | None = None

    @property
    def is_count(self) -> bool:
        return self.family.domain.is_discrete and self.category is None

    @property
    def is_score(self) -> bool:
        return self.family.domain.is_ordered and self.category is None

    @property
    def legend(self) -> str:
        return ON_SCORES if self.is_score else self.family.legend

    @property
    def cutoff_format(self) -> Callable[[float], str]:
        return exact if self.is_count else rounding_for(self.spreads)

    def label(self, length: int = 40) -> str:
        if self.category is None:
            return short(self.column, length)
        category = short(self.category, max(length // 2, length - len(self.column) - 3))
        return f"{short(self.column, length - len(category) - 3)} = {category}"

    def shown(self) -> list[str]:
        if self.category is not None:
            return [percent(round(value, 4)) for value in self.values]
        # A rate of next to nothing has next to no spread, but deserves no more digits for it.
        least = _LEAST_RATE_SPREAD * self.spreads.max() if self.is_count else 0
        return list(map(rounding_for(np.maximum(self.spreads, least)), self.values))

    def contrasts(self, weights: Floats) -> Floats:
        """(k,) each group's distance from the overall mean, in overall standard deviations."""
        mean, spread = self.overall(weights)
        return (self.values - mean) / (spread or 1.0)

    def overall(self, weights: Floats) -> tuple[float, float]:
        """The mean and standard deviation of all the groups together."""
        mean = float(np.average(self.values, weights=weights))
        squares = (self.values - mean) ** 2 + self.spreads**2
        return mean, float(np.sqrt(np.average(squares, weights=weights)))

    def power(self, weights: Floats) -> float:
        """The share of the variance that lies between the groups."""
        return float(np.average(self.contrasts(weights) ** 2, weights=weights))


def noise_share(model: Grouping) -> float:
    return model._density.noise.weight if model._density and model._density.noise else 0.0


def traits_of(model: Grouping, both_of_two: bool = False, as_scores: bool = False) -> list[Trait]:
    """With `as_scores`, a column of ordered categories is one trait: its mean score."""
    means, spreads = np.asarray(model.means, np.float64), model._spreads
    tables = model._tables
    traits = []
    for at, (column, family) in enumerate(zip(model.columns, model._families, strict=True)):
        if at not in tables:
            traits.append(Trait(at, column, family, means[:, at], spreads[:, at]))
            continue
        if as_scores and family.domain.is_ordered:
            scores = scores_of(model._schema.categories[at] or ())
            mean, square = tables[at] @ scores, tables[at] @ scores**2
            traits.append(Trait(at, column, family, mean, np.sqrt(np.maximum(square - mean**2, 0))))
            continue
        categories = list(zip(model._schema.categories[at] or (), tables[at].T, strict=True))
        # Of two categories, the first says nothing that the second does not.
        for category, chances in categories[len(categories) == 2 and not both_of_two :]:
            spread = np.sqrt(np.maximum(chances * (1 - chances), 0))
            traits.append(Trait(at, column, family, chances, spread, category))
    return traits


def traits_within(model: Grouping, most: int) -> list[Trait]:
    """With ratings as their mean scores, if their answers would make more than so many."""
    traits = traits_of(model)
    return traits if len(traits) <= most else traits_of(model, as_scores=True)


def most_telling(traits: Sequence[Trait], weights: Floats, most: int) -> list[Trait]:
    """Those in which the groups differ most, in their original order."""
    if len(traits) <= most:
        return list(traits)
    powers = np.round([trait.power(weights) for trait in traits], 9)
    return [traits[at] for at in largest(powers, most)]


def largest(sizes: Floats, most: int) -> Integers:
    """The positions of so many of the greatest, rising."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def cutoffs_within(model: Grouping, values: Floats) -> list[float]:
    """Where the group changes among these values, if the model has just one, numeric, column."""
    values = censoring.at_limits(values[~np.isnan(values)])
    if (cutoffs := model._cutoffs()) is None or not len(values):
        return []
    return [float(cutoff) for cutoff in cutoffs if values.min() < cutoff < values.max()]
