"""Every proposal for a sample, in every space that suits it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.budget import Budget
from miscela.clustering.measures import Gauges, Measured
from miscela.clustering.partitions import Partition, agreements
from miscela.clustering.proposals import METHODS, Proposal, Proposer
from miscela.clustering.sampling import Sample, blur, fill_gaps
from miscela.clustering.space import Space
from miscela.clustering.views import Kinds, fit_views

_SURVEYING = 0.5  # of a time limit
_FEWEST_SURVEYED = 4


@dataclass(frozen=True, eq=False)
class Pool:
    """Proposals, each of which is one of some distinct partitions."""

    #: (u, n).
    partitions: Integers
    batches: tuple[Measured, ...]
    #: (m, 3) each proposal's partition, its space among the survey's, and its place in METHODS.
    origins: Integers

    @property
    def proposed(self) -> Integers:
        """(m,) each proposal's partition."""
        return self.origins[:, 0]

    def proposal(self, at: int) -> tuple[Partition, int]:
        """Its labels and its space."""
        partition, space, _ = self.origins[at]
        return self.partitions[partition].astype(np.intp), space

    @cached_property
    def measured(self) -> Measured:
        return Measured(*map(np.concatenate, zip(*self.batches, strict=True)))

    @cached_property
    def counts(self) -> Integers:
        """(u,) the numbers of groups."""
        return np.asarray(self.partitions.max(1, initial=0), np.intp) + 1

    @cached_property
    def agreements(self) -> Floats:
        """(u, u) adjusted Rand indices."""
        return agreements(self.partitions)


def fewest_rows(n: int) -> int:
    """In a group of a sample of n rows, unless the user asks for more."""
    return int(np.clip(n // 15, 2, 5))


class Survey:
    """The sample in each space, and the methods that propose groups there.

    Attributes
    ----------
    rows : (n, d) the sample, with its gaps filled.
    observations : the same, without any copies that only stand for weight.
    views, spaces, proposers : for each space, its name, its map and its methods.
    """

    def __init__(
        self,
        sample: Sample,
        kinds: Kinds,
        fewest: int,
        seed: int,
        budget: Budget,
        most_groups: int | None = None,
    ) -> None:
        rng = np.random.default_rng([seed, 1])
        distinct = fill_gaps(sample.distinct, [*kinds.categorical], rng)
        self.sample, self.rows, self.fewest = sample, distinct[sample.positions], fewest
        self.importance = kinds.importance
        self.observations = self.rows if sample.is_coarse else distinct
        self.views: list[str] = []
        self.spaces: list[Space] = []
        self.proposers: list[Proposer] = []
        for view, space in fit_views(self.rows, kinds, rng):
            if self.views and not budget.allows("more ways to compare the rows", _SURVEYING):
                break
            if len(self.rows) < _FEWEST_SURVEYED or not space.axes.any():
                self.spaces = self.spaces or [space]
                break
            self.views.append(view)
            self.spaces.append(space)
            coded = space.code(distinct)
            points = space.project(blur(coded[sample.positions], rng))
            points = sample.spread_copies(points, space.project(coded), rng)
            self.proposers.append(Proposer(points, fewest, most_groups, rng))
            if budget.time_limit:  # Work that was put off would escape it.
                _ = self.proposers[-1].unasked

    @cached_property
    def pool(self) -> Pool:
        """What the methods propose unasked."""
        nothing = Pool(np.empty((0, len(self.rows)), np.int16), (), np.empty((0, 3), np.intp))
        return self._joined(nothing, [each.unasked for each in self.proposers])

    @property
    def plainest(self) -> Space:
        """That of the standardised columns, unless there is only one."""
        return self.spaces[:2][-1]

    @cached_property
    def gauges(self) -> Gauges:
        return Gauges([(each.points, each.shape.near) for each in self.proposers])

    def with_counts(self, counts: Sequence[int]) -> Pool:
        """The pool, with what each method proposes for these numbers of groups as well."""
        return self._joined(self.pool, [each.propose(counts) for each in self.proposers])

    def _joined(self, pool: Pool, found: list[list[Proposal]]) -> Pool:
        known = {labels.tobytes(): at for at, labels in enumerate(pool.partitions)}
        origins = dict.fromkeys(map(tuple, pool.origins.tolist()))
        for space, proposals in enumerate(found):
            for method, labels in proposals:
                at = known.setdefault(labels.astype(np.int16).tobytes(), len(known))
                origins[at, space, METHODS.index(method)] = None
        partitions = np.frombuffer(b"".join(known), np.int16).reshape(-1, len(self.rows))
        new = partitions[len(pool.counts) :]
        batches = (*pool.batches, self.gauges.measure(new)) if len(new) else pool.batches
        return Pool(partitions, batches, np.array([*origins], np.intp).reshape(-1, 3))
