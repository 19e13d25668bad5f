"""Equal rows as one row that has all their weight."""

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.blocks import select
from miscela.kernels.mixing import Block


def merge_equal_rows(block: Block) -> Block:
    """The distinct rows of a weighted block, sorted, with gaps last.

    So neither the order of the rows matters, nor whether weights stand in the place of repeats.
    """
    leading = np.fmin(block.rows[:, 0], np.inf)
    order = leading.argsort()
    repeats = leading[order[1:]] == leading[order[:-1]]
    if not repeats.any():
        return select(block, order)
    # Only ties need the other columns, and sorting by them all costs as much as a pass or two.
    places = np.flatnonzero(np.append(repeats, False) | np.append(False, repeats))
    tied = np.sort(order[places])  # or the processor's sort would decide how weights are summed
    rows, _, labels, _ = select(block, tied)
    keys = _sort_keys(rows if labels is None else np.column_stack((rows, labels)))
    within = keys.argsort(kind="stable")
    order[places], keys = tied[within], keys[within]
    is_first = np.ones(len(order), bool)
    is_first[places[1:]] = keys[1:] != keys[:-1]
    assert block.weights is not None
    weights = np.add.reduceat(block.weights[order], np.flatnonzero(is_first))
    return select(block, order[is_first])._replace(weights=weights)


def _sort_keys(rows: Array) -> Array:
    """(n,) strings of bytes in the rows' own order. On wide rows `lexsort` is ten times as slow."""
    bits = (np.fmin(rows, np.inf) + 0).view(f"i{rows.itemsize}")  # adding 0 turns -0 into 0
    sign = np.iinfo(bits.dtype).min
    rising = np.where(bits < 0, ~bits, bits ^ sign).astype(bits.dtype.newbyteorder(">"))
    return rising.view(f"V{rising[0].nbytes}").ravel()


def positions_of(wanted: Floats, rows: Floats) -> Integers:
    """Of the first row that equals each wanted one, or -1."""
    # So that gaps are equal, and zeros too.
    wanted, rows = (np.fmin(each, np.inf) + 0.0 for each in (wanted, rows))
    alike = np.flatnonzero(np.isin(rows.max(1), wanted.max(1)))[::-1]
    known = {rows[at].tobytes(): at for at in alike.tolist()}
    return np.array([known.get(row.tobytes(), -1) for row in wanted], np.intp)
