"""`lloyd.descend` a pass at a time: for large data, and as the compiled descent's stand-in."""

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels import nearest
from miscela.kernels.directions import on_sphere
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import dense
from miscela.kernels.nearest.bench import OVERSHOOT, STEADY, Pace, Workbench
from miscela.kernels.nearest.seeds import largest
from miscela.kernels.nearest.transfers import transfer


def advance(
    centres: Array, totals: nearest.ClusterTotals, earlier: Floats, spherical: bool
) -> tuple[Floats, Floats]:
    """New centres, and the steps to the means. One that goes the `earlier` step's way overshoots.

    It ends nearer to the mean than it began, so the inertia still falls, and a slow drift takes
    about half as many passes.
    """
    steps = totals.sums / np.where(totals.observed > 0, totals.observed, np.inf)
    if spherical:
        steps = on_sphere(centres + steps, centres) - centres
    # Rounding could leave a centre further from the mean than it began, were the step tiny.
    is_safe = (2 - OVERSHOOT) * np.abs(steps) > np.abs(np.spacing(centres))
    is_steady = np.vecdot(steps, earlier - STEADY * steps) > 0
    moved = centres + np.where(is_safe & is_steady[:, None], OVERSHOOT * steps, steps)
    return on_sphere(moved) if spherical else moved, steps


@np.errstate(all="ignore")
def descend(bench: Workbench, centres: Floats, pace: Pace) -> float:
    n = len(bench.rows)
    block = Block(bench.rows, bench.weights[:n], None, bench.has_missing)
    # The compiled descent takes no step that would leave the sphere.
    may_overshoot = not (pace.is_fine or (bench.spherical and bench.is_small))
    steps, labels, n_left = np.zeros(centres.shape), np.full(n, -1), pace.most_steps
    while True:
        placed, before = centres.astype(bench.rows.dtype), labels
        labels = nearest.nearest(placed, block)
        totals = nearest.totals(placed, block, labels)
        bench.tally[:] = totals.inertia, bench.tally[1] + 1
        if not n_left:
            break
        centres[:], steps = advance(placed, totals, steps * may_overshoot, bench.spherical)
        counts, longest = totals.counts, np.square(centres - placed).sum(1).max()
        is_still = not bench.weights[:n] @ (labels != before)
        if not counts.all() and (farthest := _refill(block, placed, labels, centres, counts)):
            longest, is_still = max(longest, farthest), False
        if pace.is_fine and not (bench.has_missing or bench.spherical):
            _measure(bench, block, placed)
            is_still &= not transfer(bench, labels, centres, counts)
        is_settled = not longest * counts.sum() > pace.tolerance * bench.tally[0]
        if is_still and is_settled:
            break
        n_left = 0 if is_settled and not pace.is_fine else n_left - 1
    _measure(bench, block, placed)
    return float(bench.tally[0])


def _measure(bench: Workbench, block: Block, centres: Array) -> None:
    labels, leads = dense.leads(centres, block)
    n, errors = len(labels), nearest.errors(centres, block, labels)
    bench.labels[:n], bench.errors[:n], bench.leads[:n] = labels, errors, leads


def _refill(block: Block, placed: Array, labels: Array, centres: Floats, counts: Floats) -> float:
    """Put empty clusters' centres on the farthest rows, and return the greatest of their errors."""
    errors = nearest.errors(placed, block, labels) * (block.weights != 0)
    empty = np.flatnonzero(counts == 0)
    for cluster, row in zip(empty, largest(errors, len(empty)), strict=False):
        cells = block.rows[row]
        centres[cluster] = np.where(np.isnan(cells), centres[labels[row]], cells)
    return float(errors.max())
