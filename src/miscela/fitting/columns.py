"""Which family each column belongs to."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, TypeAlias

from miscela.data.columns import Columns
from miscela.data.ordering import check_ordered
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.families.base import EMFamily
from miscela.families.family import FamilyType
from miscela.families.gaussian import GaussianFamily
from miscela.families.measures.censored import CensoredGaussianFamily
from miscela.families.product import check_cells, check_exact, parts_of
from miscela.families.registry import FAMILIES, default_family
from miscela.fitting.settings import Settings
from miscela.words import listed

Families: TypeAlias = str | Mapping[Any, str]
"""A family's name, "auto", or a family for some columns by name or position."""


def families_of(settings: Settings, columns: Columns) -> list[FamilyType]:
    """The family of each column of rows whose categories are already coded."""
    found = [default_family(categories is not None) for categories in columns.categories]
    for at, family in named_families(settings.families, columns).items():
        if family.domain.is_coded != found[at].domain.is_coded:
            holds = "numbers" if family.domain.is_coded else "categories"
            raise InputError(
                f"The family {family.name!r} does not suit the {holds} in {columns.describe(at)}."
            )
        found[at] = family
    for at in columns.censored if settings.has_factors else ():
        found[at] = CensoredGaussianFamily if found[at] is GaussianFamily else found[at]
    return found


def count_covarying(families: Collection[FamilyType], option: str = "families") -> int:
    """The columns that share a covariance matrix, as they must share a family."""
    names = [name for name, each in FAMILIES.items() if each.has_covariance and each in families]
    if len(names) > 1:
        raise InputError(f"{option} cannot mix {listed(names)} columns. Choose one.")
    return sum(family.has_covariance for family in families)


def count_searched(settings: Settings, columns: Columns) -> int:
    """The columns that each call for more rows in a search. Those of a direction share a spread."""
    return sum(not family.is_directional for family in families_of(settings, columns))


def named_families(families: Families, columns: Columns) -> dict[int, FamilyType]:
    """By position, the family of each column that is not left to "auto"."""
    if isinstance(families, Mapping):
        named = {columns.position(key): family for key, family in families.items()}
    else:
        named = dict.fromkeys(range(len(columns)), families)
    for family in named.values():
        if not isinstance(family, str) or family not in (*FAMILIES, "auto"):
            raise InputError(
                f"Unknown family {family!r}. Use {', '.join(map(repr, FAMILIES))} or 'auto', or a "
                "dict with one of them for each column."
            )
    return {at: FAMILIES[name] for at, name in named.items() if name != "auto"}


def check_orders(settings: Settings, columns: Columns) -> None:
    for at, family in enumerate(families_of(settings, columns)):
        if family.domain.is_ordered:
            check_ordered(columns, at)


def check_domains(family: EMFamily[Any], data: Rows) -> None:
    """A pass, if some column's family does not take every cell that it may hold."""
    parts = parts_of(family, len(data.columns))
    exact = [part for part in parts if not part.family.reads_censored]
    if exact and data.columns.takes_censored:
        data.sum(partial(check_exact, exact, data.columns))
    if any(part.family.domain.rule for part in parts):
        data.sum(partial(check_cells, parts, data.columns))
