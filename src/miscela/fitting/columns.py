"""Which family each column belongs to."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from miscela.data.columns import Categorical, Columns
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.families.base import EMFamily
from miscela.families.family import FamilyType
from miscela.families.product import check_cells, parts_of
from miscela.families.registry import FAMILIES, default_family
from miscela.fitting.sample import Sample
from miscela.words import listed

Families: TypeAlias = str | Mapping[Any, str]
"""A family's name, "auto", or a family for some columns by name or position."""

_GLANCE_ROWS = 2_000


def rows_for_families(families: Families, wrap: Callable[[Categorical], Rows]) -> Rows:
    """The rows from `wrap`, with codes in just those columns that are to be categorical."""
    rows = wrap("auto")
    named = _named(families, rows.columns)
    coded = {at for at, categories in enumerate(rows.columns.categories) if categories is not None}
    guessed = coded | _two_valued(rows) if len(named) < len(rows.columns) else set()
    wanted = {at for at, family in named.items() if family.domain.is_coded}
    wanted |= guessed - set(named)
    return rows if wanted == coded else wrap(sorted(wanted))


def families_of(families: Families, columns: Columns) -> list[FamilyType]:
    """The family of each column of rows whose categories are already coded."""
    found = [default_family(categories is not None) for categories in columns.categories]
    for at, family in _named(families, columns).items():
        if family.domain.is_coded != found[at].domain.is_coded:
            holds = "numbers" if family.domain.is_coded else "categories"
            raise InputError(
                f"The family {family.name!r} does not suit the {holds} in {columns.describe(at)}."
            )
        found[at] = family
    return found


def count_covarying(families: Collection[FamilyType], option: str = "families") -> int:
    """The columns that share a covariance matrix, as they must share a family."""
    names = [name for name, each in FAMILIES.items() if each.has_covariance and each in families]
    if len(names) > 1:
        raise InputError(f"{option} cannot mix {listed(names)} columns. Choose one.")
    return sum(family.has_covariance for family in families)


def count_searched(families: Families, columns: Columns) -> int:
    """The columns that each call for more rows in a search. Those of a direction share a spread."""
    return sum(not family.is_directional for family in families_of(families, columns))


def _named(families: Families, columns: Columns) -> dict[int, FamilyType]:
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


def _two_valued(rows: Rows) -> set[int]:
    """A Gaussian on a yes-or-no column would become two spikes."""
    rows.check_fittable()
    sample = Sample.draw(rows, _GLANCE_ROWS, np.random.default_rng(0))
    values = sample.with_rare_values(rows).block.rows
    counts = [len(np.unique(column[~np.isnan(column)])) for column in values.T]
    return {at for at, count in enumerate(counts) if count == 2}


def check_domains(family: EMFamily[Any], data: Rows) -> None:
    """One pass, if some column's family does not take every number."""
    parts = parts_of(family, len(data.columns))
    if any(part.family.domain.rule for part in parts):
        data.sum(partial(check_cells, parts, data.columns))
