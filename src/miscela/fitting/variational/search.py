"""Looking for the highest bound, which includes finding how many components should be in use.

Variational EM empties a needless component only slowly, if at all, and never refills one. So
each is also tried as a move, which is kept if it raises the bound and joins no separated sets.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from miscela import policy
from miscela.arrays import Integers
from miscela.data.rows import Rows
from miscela.errors import CollapseError
from miscela.fitting.run import Run, iterate
from miscela.fitting.search.climb import explore
from miscela.fitting.search.search import SHORT, Search
from miscela.fitting.variational.separation import separated_sets
from miscela.objectives.mixture import MixtureParams
from miscela.objectives.variational import VariationalEM

_PATIENCE = 3  # failures of each kind of move that end a climb
_IN_USE = 0.5  # rows
_JOINING = 1e12


def best_start(
    search: Search, model: VariationalEM, k: int, data: Rows, rng: np.random.Generator
) -> MixtureParams:
    """Climb from several numbers of components on the sample, and then on all the rows."""
    sample = search.sample
    if k == 1:
        return model.start(sample.block, np.ones((len(sample), 1)))

    def partition(size: int) -> Integers:
        return next(search.starts.varied(size, rng))

    def start(groups: Integers, on: Search = search) -> MixtureParams:
        return on.from_groups(groups, int(groups.max()) + 1)(model)

    fine = partition(k)
    separated = separated_sets(search.starts, fine)
    climber = _Climber(sample, search.embed, search.settings, model, k, separated)
    coarse = [partition(k >> halvings) for halvings in range(1, k.bit_length() - 1)]
    best = climber.highest([start(fine)], [start(groups) for groups in (separated, *coarse)])
    if (size := len(_in_use(best.params))) > 1:
        explored = explore(climber, model, size, rng)
        best = climber.highest([best.params, *(run.params for run in explored[:1])])
    if np.isclose(sample.scale, 1):
        return best.params
    # All the rows can support more components than a sample does.
    block = sample.block._replace(weights=sample.weights * sample.scale)
    crowded = start(fine, replace(search, sample=replace(sample, block=block, scale=1.0)))
    return climber.highest([best.params, crowded], data=data).params


@dataclass(frozen=True, eq=False)
class _Climber(Search):
    model: VariationalEM
    n_components: int
    separated: Integers

    def worth(self, run: Run) -> float:
        return super().worth(run) - _JOINING * self._count_joined(run.params)

    def highest(self, *heats: list[MixtureParams], data: Rows | None = None) -> Run:
        """Climb from the best start of each heat. Splits need rows, so only the sample has them."""
        rows = self.sample.rows if data is None else data
        leaders = filter(None, (self.best(self._runs(starts, rows)) for starts in heats))
        best = self.best(self._climb(run, rows, may_split=data is None) for run in leaders)
        if best is None:
            raise CollapseError("Every start collapsed. Give a larger covariance_prior.")
        return best

    def _climb(self, best: Run, data: Rows, may_split: bool) -> Run:
        while True:
            trials = self._runs(self._moves(best.params, may_split), data)
            # A move must beat what the same iterations would have gained without it.
            best = next(self._runs([best.params], data), best)
            bar = self.worth(best) + policy.BETTER
            better = next((trial for trial in trials if self.worth(trial) > bar), None)
            if better is None:
                return best
            best = better

    def _moves(self, params: MixtureParams, may_split: bool) -> Iterator[MixtureParams]:
        model = self.model
        params = model.select(params, _in_use(params))
        if len(params.weights) > 1:
            yield from islice(self.removals(model, params), _PATIENCE)
        if may_split and len(params.weights) < self.n_components:
            yield from (split(model) for split in islice(self.splits(model, params), _PATIENCE))

    def _runs(self, starts: Iterable[MixtureParams], data: Rows) -> Iterator[Run]:
        model, max_iter = self.model, min(SHORT.max_iter, self.settings.max_iter)
        for params in starts:
            start = model.arranged(params, self.n_components)
            with suppress(CollapseError):
                yield iterate(model, start, data, gap=SHORT.gap, max_iter=max_iter)

    def _count_joined(self, params: MixtureParams) -> int:
        """The separated sets that have no component of their own."""
        n_sets, k = int(self.separated.max()) + 1, len(params.weights)
        if n_sets == 1:
            return 0
        groups = self.model.assign(params, False, self.sample.block).groups
        overlap = np.bincount(self.separated * k + groups, self.sample.weights, n_sets * k)
        return n_sets - len(set(overlap.reshape(n_sets, k).argmax(1).tolist()))


def _in_use(params: MixtureParams) -> Integers:
    counts = params.components.counts
    return np.flatnonzero(counts >= min(_IN_USE, counts.max()))
