"""Mixed columns: sets of them, each with its own family, independent within each component."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from miscela import censoring
from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.families.base import Degeneracy, EMFamily
from miscela.families.family import Family
from miscela.kernels import e_step
from miscela.kernels.devices import namespace, rarely, refuse_on_device, take_columns
from miscela.kernels.mixing import Block, Mixing, Totals

Each: TypeAlias = tuple[Any, ...]
"""Components or statistics: one item for each part."""


class Part(NamedTuple):
    """A family, and its positions among all the columns."""

    family: Family[Any]
    columns: tuple[int, ...]

    def cut(self, block: Block) -> Block:
        rows = take_columns(block.rows, self.columns)
        has_missing = block.has_missing and rarely(namespace(rows).isnan(rows))
        return block._replace(rows=rows, has_missing=has_missing)


Factor: TypeAlias = tuple[Part, Any]
"""A part with its components."""


@dataclass(frozen=True)
class ProductFamily(EMFamily[Each]):
    """f(x) = Π_p f_p(x[columns of p]). Every column belongs to one part."""

    parts: tuple[Part, ...]

    def expect(self, components: Each, mixing: Mixing, block: Block) -> tuple[Totals, Each]:
        pieces = self._split(block)
        totals, responsibilities = e_step.expect(
            self._log_densities(components, pieces), mixing, block
        )
        return totals, self._statistics(components, pieces, responsibilities)

    def log_densities(self, components: Each, block: Block) -> Array:
        return self._log_densities(components, self._split(block))

    def statistics(self, components: Each, block: Block, responsibilities: Array) -> Each:
        return self._statistics(components, self._split(block), responsibilities)

    def update(self, components: Each, stats: Each, counts: Floats) -> Each:
        paired = self._pair(components, stats)
        return tuple(family.update(own, sums, counts) for family, own, sums in paired)

    def start(self, block: Block, responsibilities: Floats) -> Each:
        paired = self._pair(self._split(block))
        return tuple(family.start(piece, responsibilities) for family, piece in paired)

    def count_parameters(self, n_components: int) -> int:
        return sum(family.count_parameters(n_components) for family, _ in self.parts)

    def movement(self, before: Each, after: Each) -> Floats:
        paired = self._pair(before, after)
        return np.concatenate([family.movement(old, new) for family, old, new in paired], axis=1)

    def draw(self, components: Each, groups: Integers, rng: np.random.Generator) -> Floats:
        return self._join([family.draw(own, groups, rng) for family, own in self._pair(components)])

    def expectations(self, components: Each) -> Floats:
        return self._join([family.expectations(own) for family, own in self._pair(components)])

    def embed(self, block: Block) -> Floats:
        paired = self._pair(self._split(block))
        return np.hstack([_without_units(family.embed(piece)) for family, piece in paired])

    def select(self, components: Each, order: Integers) -> Each:
        return tuple(family.select(own, order) for family, own in self._pair(components))

    def reorder(self, stats: Each, order: Integers) -> Each:
        return tuple(family.reorder(own, order) for family, own in self._pair(stats))

    def recentre(self, stats: Each, old: Each, new: Each) -> Each:
        return tuple(family.recentre(*own) for family, *own in self._pair(stats, old, new))

    def penalty(self, components: Each) -> float:
        return float(sum(family.penalty(own) for family, own in self._pair(components)))

    @property
    def monotone(self) -> bool:
        return all(family.monotone for family, _ in self.parts)

    @property
    def is_for_wide_data(self) -> bool:
        return any(family.is_for_wide_data for family, _ in self.parts)

    @property
    def n_factors(self) -> int:
        return max(family.n_factors for family, _ in self.parts)

    @property
    def slowness(self) -> int:
        return max(family.slowness for family, _ in self.parts)

    def without_floor(self) -> Self:
        parts = tuple(Part(family.without_floor(), columns) for family, columns in self.parts)
        unchanged = all(new[0] is old[0] for new, old in zip(parts, self.parts, strict=True))
        return self if unchanged else replace(self, parts=parts)

    def narrowness(self, components: Each) -> float:
        return float(max(family.narrowness(own) for family, own in self._pair(components)))

    def degeneracies(self, components: Each, counts: Floats) -> list[Degeneracy]:
        return [
            degeneracy._replace(columns=tuple(columns[index] for index in degeneracy.columns))
            for (family, columns), own in zip(self.parts, components, strict=True)
            for degeneracy in family.degeneracies(own, counts)
        ]

    def _log_densities(self, components: Each, pieces: Each) -> Array:
        paired = self._pair(components, pieces)
        return sum(family.log_densities(own, piece) for family, own, piece in paired)

    def _statistics(self, components: Each, pieces: Each, responsibilities: Array) -> Each:
        paired = self._pair(components, pieces)
        return tuple(
            family.statistics(own, piece, responsibilities) for family, own, piece in paired
        )

    def _pair(self, *items: Each) -> "zip[tuple[Any, ...]]":
        """Each part's family, with its own of these items."""
        return zip([family for family, _ in self.parts], *items, strict=True)

    def _split(self, block: Block) -> tuple[Block, ...]:
        return tuple(part.cut(block) for part in self.parts)

    def _join(self, pieces: list[Floats]) -> Floats:
        order = np.argsort([column for _, columns in self.parts for column in columns])
        return np.hstack(pieces).take(order, axis=1)


def joined(parts: Sequence[Part]) -> EMFamily[Any]:
    """One family for all the parts. A part that is the whole keeps its fused kernel."""
    family, columns = parts[0]
    is_whole = len(parts) == 1 and list(columns) == sorted(columns)
    return family if is_whole else ProductFamily(tuple(parts))


def parts_of(family: EMFamily[Any], n_columns: int) -> tuple[Part, ...]:
    """The inverse of `joined`."""
    if isinstance(family, ProductFamily):
        return family.parts
    assert isinstance(family, Family)
    return (Part(family, tuple(range(n_columns))),)


def check_cells(parts: Sequence[Part], columns: Columns, block: Block) -> int:
    """Refuse a value that its column's family cannot take. Gives 0, for a pass to add up."""
    for family, own in parts:
        if (domain := family.domain).rule:
            refuse_on_device(block, f"Columns of the {family.name} family")
            rows = block.rows.take(own, axis=1)
            rows = censoring.at_limits(rows) if family.takes_censored else rows
            for row, at in np.argwhere(domain.outside(rows))[:1]:
                raise InputError(
                    f"There is {rows[row, at]} in {columns.describe(own[at])}, but {family.title} "
                    f"{domain.plural} must be {domain.rule}. Correct it, or fit the column as "
                    "'gaussian'."
                )
    return 0


def check_exact(parts: Sequence[Part], columns: Columns, block: Block) -> int:
    """Refuse a censored cell in these parts. Gives 0, for a pass to add up."""
    for family, own in parts if censoring.has_censored(block.rows) else ():
        for at in np.flatnonzero(censoring.is_censored(block.rows[:, own]).any(0))[:1]:
            raise InputError(
                f"There is a censored cell in {columns.describe(own[at])}, which the model's "
                f"{family.name} part cannot take here. Fit the column as gaussian, lognormal or "
                "gamma, to rows that include such cells."
            )
    return 0


def _without_units(coordinates: Floats) -> Floats:
    """Standardised, except indicators, which would then make much of rare categories."""
    seen = np.ma.masked_invalid(coordinates)
    is_indicator = ((seen == 0) | (seen == 1)).filled(True).all(0)
    spreads = seen.std(0).filled(0)
    scaled: Floats = coordinates / np.where(is_indicator | (spreads == 0), 1, spreads)
    return scaled
