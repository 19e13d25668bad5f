"""What each group is like, column by column, for any kind of model."""

from collections.abc import Callable, Sequence
from functools import partial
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
    shares: Floats
    """(k,) the groups' weights."""
    values: Floats
    """(k,) means, rates or probabilities."""
    spreads: Floats
    category: str | None = None
    repeats: tuple[str, ...] = ()
    """The other columns that say the same."""

    @property
    def is_flag(self) -> bool:
        """Whether its numbers are all 0 or 1, which alone have such a spread."""
        rates, spreads = (each[self.shares > 0] for each in (self.values, self.spreads))
        is_binary = np.allclose(spreads**2, rates * (1 - rates), 1e-6, 1e-12)
        return self.category is None and is_binary and bool(rates.any())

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
        if self.category is not None or self.is_flag:
            return [percent(round(value, 4)) for value in self.values]
        # A rate of next to nothing has next to no spread, but deserves no more digits for it.
        least = _LEAST_RATE_SPREAD * self.spreads.max() if self.is_count else 0
        return list(map(rounding_for(np.maximum(self.spreads, least)), self.values))

    @property
    def overall(self) -> tuple[float, float]:
        """The mean and standard deviation of all the groups together."""
        mean = self.averaged(self.values)
        return mean, self.averaged((self.values - mean) ** 2 + self.spreads**2) ** 0.5

    @property
    def contrasts(self) -> Floats:
        """(k,) each group's distance from the overall mean, in overall standard deviations."""
        mean, spread = self.overall
        return (self.values - mean) / (spread or 1.0)

    @property
    def power(self) -> float:
        """The share of the variance that lies between the groups."""
        return self.averaged(self.contrasts**2)

    def averaged(self, figures: Floats) -> float:
        """The mean of a figure for each group, by their shares."""
        return float(np.average(figures, weights=self.shares))


def traits_of(model: Grouping, both_of_two: bool = False, as_scores: bool = False) -> list[Trait]:
    """With `as_scores`, a column of ordered categories is one trait: its mean score."""
    means, spreads, tables = np.asarray(model.means, np.float64), model._spreads, model._tables
    traits = []
    for at, family in enumerate(model._families):
        trait = partial(Trait, at, model._schema.names[at], family, model.weights)
        categories = model._schema.categories[at] or ()
        if (table := tables.get(at)) is None:
            traits.append(trait(means[:, at], spreads[:, at]))
        elif as_scores and family.domain.is_ordered:
            scores = scores_of(categories)
            mean = table @ scores
            traits.append(trait(mean, np.sqrt((table @ scores**2 - mean**2).clip(0))))
        else:
            own = [
                trait(chances, np.sqrt((chances * (1 - chances)).clip(0)), category)
                for category, chances in zip(categories, table.T, strict=True)
            ]
            # Of two categories, the first says nothing that the second does not.
            traits += own[len(own) == 2 and not both_of_two :]
    return traits


def traits_within(model: Grouping, most: int) -> list[Trait]:
    """With ratings as their mean scores, if their answers would make more than so many."""
    traits = traits_of(model)
    return traits if len(traits) <= most else traits_of(model, as_scores=True)


def most_telling(traits: Sequence[Trait], most: int) -> list[Trait]:
    """Those in which the groups differ most, in their original order."""
    powers = np.round([trait.power for trait in traits], 9)
    return [traits[at] for at in largest(powers, most)]


def telling_positions(traits: Sequence[Trait], most: int) -> list[int]:
    """Of the columns that the most telling traits belong to."""
    return sorted({trait.position for trait in most_telling(traits, most)})


def largest(sizes: Floats, most: int) -> Integers:
    """The positions of so many of the greatest, rising."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def cutoffs_within(model: Grouping, values: Floats) -> list[float]:
    """Where the group changes among these values, if the model has just one, numeric, column."""
    values = censoring.at_limits(values[~np.isnan(values)])
    if (cutoffs := model._cutoffs()) is None or not len(values):
        return []
    return [float(cutoff) for cutoff in cutoffs if values.min() < cutoff < values.max()]
