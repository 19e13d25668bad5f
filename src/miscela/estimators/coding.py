"""Which of a table's columns `Mixture` reads as categories, and which as censored numbers."""

from collections.abc import Callable, Collection

import numpy as np

from miscela.data.columns import GUESSED, Coding
from miscela.data.rows import Rows
from miscela.fitting.columns import Families, named_families
from miscela.fitting.sample import Sample

_SAMPLE_ROWS = 2_000
_MOST_BANDS = 10  # values beside "<1" or ">5" that are still answers to choose from


def rows_for_families(families: Families, wrap: Callable[[Coding], Rows]) -> Rows:
    """The rows from `wrap`, with codes in just those columns that are to be categorical."""
    rows = wrap(GUESSED)
    named = named_families(families, rows.columns)
    coded = {at for at, categories in enumerate(rows.columns.categories) if categories is not None}
    wanted = {at for at, family in named.items() if family.domain.is_coded}
    ordered = sorted(at for at in wanted if named[at].domain.is_ordered)
    censored = {
        at for at in coded - wanted if _has_limits(rows.columns.categories[at], at in named)
    }
    if censored := censored | rows.columns.censored:
        coded -= censored
        rows = wrap(Coding(sorted(coded), censored=censored))
    guessed = coded | _two_valued(rows) if len(named) < len(rows.columns) else set()
    wanted |= guessed - set(named) - censored
    if wanted != coded or ordered:
        rows = wrap(Coding(sorted(wanted), ordered, censored or None))
    return rows


def _has_limits(cells: Collection[str] | None, is_numeric: bool) -> bool:
    """Whether these distinct cells of text are measurements, some of them censored."""
    from miscela.data.frames import is_limit

    others = [cell for cell in cells or () if not is_limit(cell)]
    n_numbers = sum(is_limit(f"<{cell}") for cell in others)
    is_measured = is_numeric or n_numbers > max(_MOST_BANDS, len(others) / 2)
    return is_measured and len(others) < len(cells or ())


def _two_valued(rows: Rows) -> set[int]:
    """A Gaussian on a yes-or-no column would become two spikes."""
    rows.check_fittable()
    sample = Sample.draw(rows, _SAMPLE_ROWS, np.random.default_rng(0))
    values = sample.with_rare_values(rows).block.rows
    return {at for at, own in enumerate(values.T) if len(np.unique(own[~np.isnan(own)])) == 2}
