"""Looking for the highest bound, which includes finding how many components should be in use.

Variational EM empties a needless component only slowly, if at all, and never refills one. So
each is also tried as a move, which is kept if it raises the bound and joins no separated sets.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from miscela.arrays import Integers
from miscela.data.blocks import reweighted
from miscela.data.rows import Rows
from miscela.errors import CollapseError
from miscela.fitting.run import Run
from miscela.fitting.search.moves import removals, splits
from miscela.fitting.search.search import SHORT, Plan, Search
from miscela.fitting.search.starts import Start, at, from_groups, partitions
from miscela.fitting.variational.separation import separated_sets
from miscela.objectives.mixture import MixtureParams
from miscela.objectives.variational import VariationalEM

_PLAN = Plan(n_rounds=1, careful=SHORT, n_swaps=3)
_IN_USE = 0.5  # rows
_JOINING = 1e12


def best_start(search: Search, k: int, data: Rows, rng: np.random.Generator) -> MixtureParams:
    """Climb from several numbers of components on the sample, and then on all the rows."""
    views, sample, model = search.views, search.views.sample, search.views.model
    if k == 1 or len(sample) <= k:
        return from_groups(sample, np.arange(len(sample)) % k, k)(model)

    def start(groups: Integers) -> Start:
        return from_groups(sample, groups, int(groups.max()) + 1)

    fine = next(partitions(views, k, rng))
    separated = separated_sets(views, fine)
    resizing = _Resizing(**vars(search), n_components=k, separated=separated)
    coarse = [next(partitions(views, k >> x, rng)) for x in range(1, k.bit_length() - 1)]
    best = resizing.highest(rng, [start(fine)], [*map(start, (separated, *coarse))])
    if (size := len(_in_use(best.params))) > 1:
        explored = search.best_optima(model, size, rng)[:1]
        best = resizing.highest(rng, [at(each.params) for each in (best, *explored)])
    if np.isclose(sample.scale, 1):
        return best.params
    # All the rows can support more components than a sample does.
    sample = replace(sample, block=reweighted(sample.block, sample.scale))
    return replace(resizing, rows=data).highest(rng, [at(best.params), start(fine)]).params


@dataclass(frozen=True, eq=False)
class _Resizing(Search):
    """The search, with moves that empty a component or fill an empty one."""

    n_components: int = field(kw_only=True)
    separated: Integers = field(kw_only=True)

    def highest(self, rng: np.random.Generator, *rounds: list[Start]) -> Run:
        """Where the climb from the best start of some round ends."""
        firsts = (self.runs(self.views.model, [*map(self._padded, x)])[:1] for x in rounds)
        climbed = self.rank(self.climb(self.resume(x), rng, _PLAN) for each in firsts for x in each)
        if not climbed:
            raise CollapseError("Every start collapsed. Give a larger covariance_prior.")
        return climbed[0]

    def score(self, run: Run) -> float:
        """Each separated set that has no component of its own counts far against it."""
        sample, n_sets, k = self.views.sample, int(self.separated.max()) + 1, len(run.counts)
        if n_sets == 1:
            return super().score(run)
        groups = run.model.assign(run.params, False, sample.block).groups
        overlap = np.bincount(self.separated * k + groups, sample.weights, n_sets * k)
        n_joined = n_sets - len(set(overlap.reshape(n_sets, k).argmax(1).tolist()))
        return super().score(run) - _JOINING * n_joined

    def moves(self, run: Run, rng: np.random.Generator, plan: Plan) -> Iterator[Start]:
        """Splits need rows, so only the sample has them."""
        model, sample = run.model, self.views.sample
        params = model.select(run.params, _in_use(run.params))
        if len(params.weights) > 1:
            fewer = islice(removals(sample, model, params), plan.n_swaps)
            yield from map(self._padded, map(at, fewer))
        if self.rows is sample.rows and len(params.weights) < self.n_components:
            yield from map(self._padded, islice(splits(self.views, model, params), plan.n_swaps))

    def _padded(self, start: Start) -> Start:
        model = self.views.model
        assert isinstance(model, VariationalEM)
        return lambda _: model.arranged(start(model), self.n_components)


def _in_use(params: MixtureParams) -> Integers:
    counts = params.components.counts
    return np.flatnonzero(counts >= min(_IN_USE, counts.max()))
