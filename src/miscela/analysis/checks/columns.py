"""Ways in which the table, rather than the fit, can make the groups misleading."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress

import numpy as np

from miscela import censoring
from miscela.arrays import Floats, Integers
from miscela.data.blocks import weights_of
from miscela.data.rows import Rows
from miscela.kernels.mixing import Block
from miscela.models.model import Grouping
from miscela.tables.table import listing
from miscela.words import percent

MOST_NAMED = 5
_FEWEST_EXACT = 5  # values, to place a group by


def rows_behind(sample: Block, data: Rows) -> Floats:
    """How many of the table's independent rows each sampled row stands for."""
    weights = weights_of(sample)
    return weights * (data.total_weight / data.row_weight / float(weights.sum()))


def hidden_by_limits(model: Grouping, sample: Block, data: Rows) -> Iterator[str]:
    if not (model._density and censoring.has_censored(sample.rows)):
        return
    shares = model._density.memberships(sample) * rows_behind(sample, data)[:, None]
    censored = shares.T @ censoring.is_censored(sample.rows)
    exact = shares.T @ ~np.isnan(censoring.exact_only(sample.rows))
    for group, own in enumerate(exact < np.minimum(_FEWEST_EXACT, censored / _FEWEST_EXACT)):
        if names := [*compress(model.columns, own)]:
            yield (
                f"Group {group} has next to no exact values in {listing(names, MOST_NAMED)}. It "
                "lies beyond the limit there, but how far is not known: distrust its mean and "
                "spread."
            )


def repeats(rows: Floats, n_rows: int) -> Iterator[str]:
    """Coarse values repeat by chance, and the more so if their columns vary together."""
    found = _multiplicities(rows)
    n_distinct, n_repeats = len(found), len(rows) - len(found)
    if rows.shape[1] < 2 or min(n_repeats, n_distinct) < 10:
        return
    shuffled = _multiplicities(np.random.default_rng(0).permuted(rows, axis=0))
    is_fine = max(len(np.unique(column)) for column in rows.T) > n_distinct / 2
    is_beyond_chance = is_fine and n_repeats > 10 * (len(rows) - len(shuffled) + 1)
    # A sample holds a row's copy only as often as it holds any row.
    is_common = n_repeats / len(rows) * n_rows / len(rows) > 0.1
    # However coarse the values, chance leaves some rows with no twin (Good, 1953).
    all_have_twins = np.mean(found == 1) < 0.05 and np.mean(shuffled == 1) > 0.4
    if (is_beyond_chance and is_common) or all_have_twins:
        amount = percent(1 - n_distinct / len(rows)) if n_rows == len(rows) else "Many"
        yield (
            f"{amount} of the rows repeat another row in every fitted column, far more than chance "
            "explains. Repeats count as further evidence, and so give too many groups. If they "
            "come from a join or a second export, keep one of each."
        )


def _multiplicities(rows: Floats) -> Integers:
    """How often each distinct row occurs."""
    cells = np.nan_to_num(rows, nan=np.inf) + 0.0  # one spelling of a gap, and of zero
    return np.array([*Counter(map(np.ndarray.tobytes, cells)).values()])
