"""The search for many clusters, where ranking every centre for every row is the whole cost.

A round ranks them once, to give each row a shortlist, and then sweeps the rows many times among
those few centres alone. Between rounds, the clusters that would gain most by it are split, and as
many pairs that would lose least are merged.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from miscela.arrays import Array, Floats, Integers
from miscela.data.blocks import is_sparse, join, select
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.data.source import block_bounds
from miscela.data.threads import add_up, for_each
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import ClusterTotals, dense, errors, totals
from miscela.kernels.nearest.transfers import Listed, sweep

_FEWEST_CLUSTERS, _MOST_CLUSTERS = 128, 2**15  # the halves' labels must fit in 16 bits
_FEWEST_COLUMNS = 8  # with fewer, ranking is cheap and breaths find better optima
_MOST_COPIED = 2**27  # bytes
_MOST_HELD = 2**21  # rows, for each of which the search keeps about 30 bytes
_SEEDING_ROWS = 32  # for each cluster
_LISTED = 8
_PROBED_ROWS, _BLUR = 512, 0.1
_CLOSE_SHARES = 0.2, 0.04  # of the rows: the closer a row's call, the more often it is swept
_CLOSE_SWEEPS = 2
_STALE = 0.1  # of the rows that fresh shortlists moved: once fewer move, they are made again
_SEARCH_SWEEPS, _FINISHING_SWEEPS = 4, 24  # of all the rows, at most, in a round
_SPLITTING_SWEEPS = 4
_DEPTH = 1 / 16  # of the clusters: those that are moved on trial, at first
_WORTHWHILE = 1e-3  # of the inertia, in a round
_NOTABLE = 0.05  # of one cluster's share of the inertia
_CHEAP_WORK = 2**28  # rows × columns × clusters: a dearer round has to gain more
_FINISHING_ROUNDS = 50
_FEW_MOVED = 1e-4  # of the rows: Lloyd's algorithm finishes from there in a pass or two


def applies(data: Rows, k: int) -> bool:
    if not _FEWEST_CLUSTERS <= k <= _MOST_CLUSTERS or len(data.columns) < _FEWEST_COLUMNS:
        return False
    return not (data.census.n_missing.any() or is_sparse(data.take(np.arange(0)).rows))


def hold(data: Rows, row_bytes: int) -> list[Block]:
    """All the blocks, if they are in memory and that takes little more of it. Otherwise none."""
    if not isinstance(data, MemoryRows) or data.census.n_used > _MOST_HELD:
        return []
    may_copy = data.census.n_used * row_bytes <= _MOST_COPIED
    held = data.sum(lambda block: [block if may_copy or not block.rows.flags.owndata else None])
    return [] if any(block is None for block in held) else [*filter(None, held)]


def cut(block: Block) -> list[Block]:
    """Weighted rows, in blocks for the threads."""
    assert block.weights is not None
    return [Block(block.rows[at], block.weights[at]) for at in block_bounds(*block.rows.shape)]


def thin(blocks: Sequence[Block], k: int, rng: np.random.Generator) -> tuple[Array, Floats]:
    """Enough rows to draw k seeds from, and their weights."""
    share = _SEEDING_ROWS * k / sum(len(block.rows) for block in blocks)
    rows, weights, _, _ = join(
        [select(block, np.flatnonzero(rng.random(len(block.rows)) < share)) for block in blocks]
    )
    return rows, np.ones(len(rows)) if weights is None else weights


def refine(
    blocks: Sequence[Block],
    centres: Array,
    rng: np.random.Generator,
    threads: int,
    effort: float,
    may_go_on: Callable[[int], bool],
) -> Array:
    """Move clusters for as long as that gains, and then converge.

    A round that fails to gain is followed by fewer moves on trial.
    """
    n_rows = sum(len(block.rows) for block in blocks)
    effort *= min(max(_CHEAP_WORK / (n_rows * centres.size), 1 / 4), 8)
    state = _ListedPartition(blocks, centres, rng, threads)
    best, least, depth, n_rounds = centres, math.inf, _DEPTH * len(centres), 0
    while True:
        state.settle(_SEARCH_SWEEPS, looks_ahead=True)
        has_failed = not state.inertia < least * (1 - _WORTHWHILE / effort)
        # In many columns, a group that was missed is only a sliver of the inertia.
        is_mending = state.n_repaid and state.inertia < least
        if state.inertia < least:
            best, least = state.centres, state.inertia
        n_rounds += 1
        if has_failed and (depth := depth / 4 ** (1 / effort)) < 1 and not is_mending:
            break
        if not (0 < least < math.inf and may_go_on(n_rounds) and state.relocate(int(depth))):
            break
        state.list_again()
    if state.inertia > least:
        state = _ListedPartition(blocks, best, rng, threads)
    for n_later in range(_FINISHING_ROUNDS):
        if not may_go_on(n_rounds + n_later):
            break
        state.list_again()
        if state.settle(_FINISHING_SWEEPS, looks_ahead=False) <= _FEW_MOVED * n_rows:
            break
    return state.centres


class _ListedPartition:
    """A partition of some blocks without gaps, and its means."""

    def __init__(
        self, blocks: Sequence[Block], centres: Array, rng: np.random.Generator, threads: int
    ) -> None:
        self._blocks, self._rng, self._threads = blocks, rng, threads
        self._means, self._dtype = centres.astype(np.float64), centres.dtype
        self.n_repaid = 0
        """The merges of the last relocation that their splits repaid at once."""
        self._ranked_in = _precision_for(centres, blocks[0])
        self._lists = [
            Listed(np.empty(n, np.int32), np.empty((n, _LISTED), np.uint16), np.zeros(n, "f4"))
            for n in (len(block.rows) for block in blocks)
        ]
        self.list_again()
        for listed in self._lists:
            listed.labels[:] = listed.shortlists[:, 0]
        self._recount()

    @property
    def centres(self) -> Array:
        return self._means.astype(self._dtype)

    def list_again(self) -> None:
        # Centres that share a tile hide one another, so they must not share one each time.
        order = self._rng.permutation(len(self._means)).astype(np.uint16)
        centres = self._means[order].astype(self._ranked_in)

        def fill(index: int) -> None:
            found = dense.shortlists(centres, self._blocks[index], _LISTED)
            self._lists[index].shortlists[:] = order.take(found)

        for_each(fill, len(self._blocks), self._threads)

    def settle(self, most_sweeps: int, looks_ahead: bool) -> int:
        """Sweep until the shortlists are stale, and say how many rows the first sweep moved."""

        def sweep_within(limit: float) -> int:
            shared = self._means, self._counts, limit, looks_ahead
            pairs = zip(self._blocks, self._lists, strict=True)
            return sum(sweep(block, listed, *shared) for block, listed in pairs)

        def sweep_close(limits: list[float]) -> None:
            for _ in range(_CLOSE_SWEEPS if limits else 0):
                if not sweep_within(limits[0]):
                    break
                sweep_close(limits[1:])

        n_first = n_moved = sweep_within(math.inf)
        for _ in range(most_sweeps - 1):
            if n_moved <= _STALE * n_first:
                break
            odds = np.concatenate([listed.odds[::16] for listed in self._lists])
            sweep_close(np.quantile(odds, _CLOSE_SHARES, method="lower").tolist())
            n_moved = sweep_within(math.inf)
        self._recount()
        return n_first

    def relocate(self, n_on_trial: int) -> bool:
        """Make each merge that a split repays at once, and some on trial. False if none.

        A trial may cost as much as a cluster's share of the inertia, which sweeps can win back.
        """
        halves, means, counts = self._halve()
        gains = _merging_costs(means[::2], means[1::2], counts[::2], counts[1::2])
        partners, costs = self._partners()
        renamed, taken = np.arange(len(gains), dtype=np.int32).repeat(2), set[int]()
        share, n_made, self.n_repaid = self.inertia / len(gains), 0, 0
        splits = iter(np.argsort(-gains, kind="stable").tolist())
        for freed in np.argsort(costs, kind="stable").tolist():
            if taken.intersection(pair := {freed, int(partners[freed])}):
                continue
            taken |= pair
            split = next((each for each in splits if each not in taken), None)
            least_gain = -share if n_made < n_on_trial else _NOTABLE * share
            if split is None or gains[split] - costs[freed] <= least_gain:
                break
            taken.add(split)
            n_made += 1
            self.n_repaid += gains[split] - costs[freed] > _NOTABLE * share
            renamed[2 * freed : 2 * freed + 2], renamed[2 * split + 1] = partners[freed], freed
            self._means[freed] = means[2 * split + 1]
        for listed, half in zip(self._lists, halves, strict=True):
            listed.labels[:] = renamed[half]
        self._recount()
        return n_made > 0

    def _recount(self) -> None:
        labels = [listed.labels for listed in self._lists]
        self._means, self._counts, self.inertia = self._add_up(self._means, labels)

    def _add_up(self, near: Floats, labels: Sequence[Array]) -> tuple[Floats, Floats, float]:
        """The means, weights and inertia of clusters whose means are near these points."""
        centres, parts = near.astype(self._dtype), list(zip(self._blocks, labels, strict=True))
        found: ClusterTotals = add_up(lambda part: totals(centres, *part), parts, self._threads)
        steps = found.sums / np.where(found.observed > 0, found.observed, 1)
        return centres + steps, found.counts, float((found.squares - steps * found.sums).sum())

    def _halve(self) -> tuple[list[Array], Floats, Floats]:
        """Each cluster c as clusters 2 c and 2 c + 1, by transfers between random halves."""
        halves = [
            2 * listed.labels + self._rng.integers(2, size=len(listed.labels), dtype=np.int32)
            for listed in self._lists
        ]
        means, counts, _ = self._add_up(self._means.repeat(2, 0), halves)
        for _ in range(_SPLITTING_SWEEPS):
            for block, listed, labels in zip(self._blocks, self._lists, halves, strict=True):
                others = (labels[:, None] ^ 1).astype(np.uint16)
                sweep(block, Listed(labels, others, listed.odds), means, counts)
        return halves, means, counts

    def _partners(self) -> tuple[Integers, Floats]:
        """The neighbour with which each cluster would merge at least cost, and that cost."""
        means, counts, centres = self._means, self._counts, self._means.astype(self._ranked_in)
        own, order = np.arange(len(means)), self._rng.permutation(len(means))
        near = order[dense.shortlists(centres[order], Block(centres), _LISTED)]
        costs = np.array([_merging_costs(means, means[at], counts, counts[at]) for at in near.T]).T
        best = np.where(near == own[:, None], math.inf, costs).argmin(1)
        return near[own, best], costs[own, best]


def _precision_for(centres: Array, block: Block) -> DTypeLike:
    """That of the centres, unless rounding or range would blur the distances between neighbours."""
    near = float(np.median(errors(centres, Block(block.rows[:_PROBED_ROWS]))))
    far = float(np.square(np.ptp(centres.astype(np.float64), 0)).sum())
    limits = np.finfo(centres.dtype)
    eps, tiny, most = map(float, (limits.eps, limits.tiny, limits.max))
    is_sharp = max(far * eps, tiny) < _BLUR * near and far < most * eps
    return limits.dtype if is_sharp else np.float64


def _merging_costs(first: Floats, second: Floats, some: Floats, other: Floats) -> Floats:
    """Ward's rise in the inertia when clusters with these means and weights are merged."""
    offsets, both = first - second, some + other
    costs: Floats = np.vecdot(offsets, offsets) * (some / np.where(both > 0, both, 1) * other)
    return costs
