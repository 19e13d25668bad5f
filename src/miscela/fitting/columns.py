"""Which family each column belongs to."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from miscela.data.columns import Categorical, Columns
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.fitting.sample import Sample

FAMILIES = ("gaussian", "categorical", "poisson")
Families: TypeAlias = str | Mapping[Any, str]
"""One of `FAMILIES`, "auto", or a family for some columns by name or position."""

_GLANCE_ROWS = 2_000


def rows_for_families(families: Families, wrap: Callable[[Categorical], Rows]) -> Rows:
    """The rows from `wrap`, with codes in just those columns that are to be categorical."""
    rows = wrap("auto")
    named = _named(families, rows.columns)
    coded = {at for at, categories in enumerate(rows.columns.categories) if categories is not None}
    guessed = coded | _two_valued(rows) if len(named) < len(rows.columns) else set()
    wanted = {at for at, family in named.items() if family == "categorical"}
    wanted |= guessed - set(named)
    return rows if wanted == coded else wrap(sorted(wanted))


def families_of(families: Families, columns: Columns) -> tuple[str, ...]:
    """The family of each column of rows whose categories are already coded."""
    named = _named(families, columns)
    found = tuple(
        "gaussian" if categories is None else "categorical" for categories in columns.categories
    )
    for at, family in named.items():
        if (family == "categorical") != (found[at] == "categorical"):
            holds = "numbers" if family == "categorical" else "categories"
            raise InputError(
                f"The family {family!r} does not suit the {holds} in {columns.describe(at)}."
            )
    return tuple(named.get(at, family) for at, family in enumerate(found))


def _named(families: Families, columns: Columns) -> dict[int, str]:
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
    return {at: family for at, family in named.items() if family != "auto"}


def _two_valued(rows: Rows) -> set[int]:
    """A Gaussian on a yes-or-no column would become two spikes."""
    rows.check_fittable()
    sample = Sample.draw(rows, _GLANCE_ROWS, np.random.default_rng(0))
    values = sample.with_rare_values(rows).block.rows
    counts = [len(np.unique(column[~np.isnan(column)])) for column in values.T]
    return {at for at, count in enumerate(counts) if count == 2}
