"""A mixture whose groups follow a Markov chain from row to row."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.context import Context
from miscela.covariance import Structure
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.data.source import block_bounds
from miscela.errors import InputError
from miscela.fitting.conditional.data import ConditionalData
from miscela.fitting.conditional.information import ProfileLikelihood, block_diagonal
from miscela.fitting.conditional.problem import ConditionalProblem
from miscela.fitting.forms.rows import latent_block
from miscela.fitting.inference.design import Design
from miscela.fitting.run import Limits, Run, run_em
from miscela.fitting.sample import weights_of
from miscela.kernels.mixing import Block
from miscela.models.conditional import Observations, TransitionModel
from miscela.models.conditional.clock import Clock, in_time_order
from miscela.models.conditional.model import Conditions
from miscela.models.conditional.population import Population
from miscela.objectives.conditional.chain import ChainFamily, Series
from miscela.objectives.conditional.newton import Curvature
from miscela.objectives.mixture import MixtureEM

_FEWEST_PIECES = 20  # in a sample of long chains
_VALUES_FOR_A_ROW = 10  # about, in its memberships
_MOST_INFORMING = 50_000  # rows, which give the information of more to about a percent


class _ChainRows(MemoryRows):
    """Cut into blocks between chains, and sampled in long pieces."""

    def __init__(self, weights: Floats, firsts: Integers, width: int) -> None:
        numbers = np.arange(len(weights), dtype=np.float64)[:, None]
        super().__init__(numbers, None if (weights == 1).all() else weights)
        self._edges, self._width = np.append(firsts, len(weights)), width

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        if self.n_rows <= size:
            return self.take_all()
        places = np.arange(self.n_rows) - self._edges[:-1].repeat(np.diff(self._edges))
        pieces = np.cumsum(places % max(size // _FEWEST_PIECES, 1) == 0) - 1
        sizes, order = np.bincount(pieces), rng.permutation(pieces[-1] + 1)
        is_taken = np.cumsum(sizes[order])[order.argsort()] <= size
        return self.take(np.flatnonzero(is_taken[pieces]))

    def _cut(self) -> list[slice]:
        starts = [x.start for x in block_bounds(self.n_rows, self._width + _VALUES_FOR_A_ROW)]
        edges = np.unique(self._edges[self._edges.searchsorted([*starts, self.n_rows])])
        return [slice(*each) for each in pairwise(edges.tolist())]


@dataclass(frozen=True, eq=False)
class ChainData(ConditionalData):
    """Its units are rows. One that is left out is still a step of its chain."""

    @cached_property
    def clock(self) -> Clock:
        return Clock.of(self.predictors, self.observations, self._order)

    @cached_property
    def kept(self) -> Integers:
        return self._order[self._counts[self._order]]

    @cached_property
    def series(self) -> Series:
        begins, waits = self.clock.waits(self.predictors, self.observations, self._order)
        steps, chains = np.cumsum(waits + 1) - 1, np.cumsum(begins) - 1
        at = np.flatnonzero(self._counts[self._order])
        is_first = np.diff(chains[at], prepend=-1) > 0
        if is_first.all():
            raise InputError(
                "No subject has two rows, so there are no transitions. Leave out --transitions."
            )
        before = np.where(is_first, steps[begins][chains[at]] - 1, np.roll(steps[at], 1))
        return Series(self.block, is_first, steps[at] - before - 1)

    @cached_property
    def units(self) -> Rows:
        rows, firsts = self.fitted, np.flatnonzero(self.series.begins)
        if self.predictors.subject is None and np.ptp(rows.weights):
            raise InputError("The rows of one series cannot have weights. Leave out --weights.")
        rows.units.constant(rows.weights, "the weight")
        return _ChainRows(rows.weights, firsts, rows.responses.shape[1])

    @cached_property
    def design_of_units(self) -> Design | None:
        """A subject is drawn with all its rows."""
        units = self.fitted.units
        if self.design is None:
            is_sampled = self.units.has_sampling_weights
            return Design(units.of_rows, np.zeros(units.size, np.intp)) if is_sampled else None
        units.constant(self.design.units[self.kept], "the sampling unit or the stratum")
        return self.design.of_rows(self.kept)

    def pictured(self, size: int, rng: np.random.Generator) -> Observations:
        rows = super().pictured(size, rng) if self.predictors.subject else self.fitted
        return rows.of_rows(np.arange(min(size, len(rows.weights))))

    @cached_property
    def _order(self) -> Integers:
        return in_time_order(self.predictors, self.observations)


class ChainProblem(ConditionalProblem):
    """Runs take the rows, and so the criteria count those."""

    table: ChainData

    def fitted_model(self, run: Run, logits: Floats | None = None) -> TransitionModel:
        table, mixture = self.table, self.mixture_of(run.model, run.params, run.counts)
        conditions = Conditions(
            table.predictors, None, Population.of(table.fitted, table.predictors)
        )
        return TransitionModel(mixture, conditions, run.params.components.chances, table.clock)

    def errors(self, run: Run, context: Context) -> Floats:
        """Of the chances, laid out as they are. One on its boundary has an infinite error."""
        data, design, scale = self.data, self.design, 1.0
        if data.census.n_used > _MOST_INFORMING and not design:
            drawn = data.sample(_MOST_INFORMING, context.rng)
            scale = data.total_weight / weights_of(drawn).sum()
            data = MemoryRows(drawn.rows, drawn.weights)
            run = run_em(run.model, run.params, data, Limits())
        covariance = ProfileLikelihood(run, data, [_Chances(run)], design).covariance(context)
        errors = np.sqrt(covariance.diagonal() / scale).reshape(-1, len(run.counts))
        sizes = np.diff(np.flatnonzero(self.table.series.begins), append=self.data.census.n_used)
        if scale > 1 and sizes.max() > _MOST_INFORMING // _FEWEST_PIECES:
            errors[-1] = np.nan  # The sample's first rows are not the subjects' own.
        return errors

    def _on(self, table: Any, structure: Structure) -> MixtureEM:
        series = table.series._replace(block=latent_block(self.forms, table.series.block))
        return MixtureEM(ChainFamily(self._builder.model(1, structure).family, series))


@dataclass(frozen=True)
class _Chances:
    """The vector holds the log odds of each row of chances, against the greatest in the row."""

    run: Run

    @property
    def basis(self) -> Floats:
        return self._spreads(self.run.params.components.chances)[:, self._is_free]

    @property
    def units(self) -> Floats:
        return np.ones(self._is_free.sum())

    def curvature(self, run: Run) -> Curvature:
        chances, moves = run.params.components.chances, run.result.stats.components.moves
        totals, is_free = moves.sum(1, keepdims=True), self._is_free
        information = self._spreads(chances) * totals.repeat(chances.shape[1])
        return Curvature(
            (moves - totals * chances).ravel()[is_free], information[is_free][:, is_free]
        )

    def nudged(self, components: Any, nudge: Floats) -> Any:
        odds = components.chances.copy()
        odds.ravel()[self._is_free] *= np.exp(nudge)
        return components._replace(chances=odds / odds.sum(1, keepdims=True))

    def held(self, family: Any) -> Any:
        return replace(family, holds_chances=True)

    @cached_property
    def _is_free(self) -> Any:
        chances = self.run.params.components.chances
        return (np.arange(chances.shape[1]) != chances.argmax(1)[:, None]).ravel()

    @staticmethod
    def _spreads(chances: Floats) -> Floats:
        return block_diagonal([np.diag(row) - np.outer(row, row) for row in chances])
