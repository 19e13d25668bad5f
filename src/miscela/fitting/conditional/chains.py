"""A mixture whose groups follow a Markov chain from row to row."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.context import Context
from miscela.covariance import Structure
from miscela.data.blocks import weights_of
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.fitting.conditional.data import ConditionalData, UnitRows
from miscela.fitting.conditional.information import covariance_of
from miscela.fitting.conditional.problem import ConditionalProblem
from miscela.fitting.forms.rows import latent_block
from miscela.fitting.inference.design import Design
from miscela.fitting.run import Limits, Run, run_em
from miscela.kernels.mixing import Block
from miscela.models.conditional import Observations, TransitionModel
from miscela.models.conditional.clock import Clock, Timeline
from miscela.models.conditional.model import Conditions
from miscela.objectives.conditional.chain import ChainFamily, Series
from miscela.objectives.conditional.newton import Curvature
from miscela.objectives.mixture import MixtureEM

_FEWEST_PIECES = 20  # in a sample of long chains
_VALUES_FOR_A_ROW = 10  # about, in its memberships
_MOST_INFORMING = 50_000  # rows, which give the information of more to about a percent


class _ChainRows(UnitRows):
    """Cut into blocks between chains, and sampled in long pieces."""

    def __init__(self, weights: Floats, width: int, edges: Integers) -> None:
        super().__init__(weights, width + _VALUES_FOR_A_ROW)
        self._edges = edges

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        if self.n_rows <= size:
            return self.take_all()
        places = np.arange(self.n_rows) - self._edges[:-1].repeat(np.diff(self._edges))
        pieces = np.cumsum(places % max(size // _FEWEST_PIECES, 1) == 0) - 1
        sizes, order = np.bincount(pieces), rng.permutation(pieces[-1] + 1)
        is_taken = np.cumsum(sizes[order])[order.argsort()] <= size
        return self.take(np.flatnonzero(is_taken[pieces]))

    def _cut(self) -> list[slice]:
        starts = [x.start for x in super()._cut()]
        edges = np.unique(self._edges[self._edges.searchsorted([*starts, self.n_rows])])
        return [slice(*each) for each in pairwise(edges.tolist())]


@dataclass(frozen=True, eq=False)
class ChainData(ConditionalData):
    """Its units are rows. One that is left out is still a step of its chain."""

    @cached_property
    def clock(self) -> Clock:
        return Clock.of(self.predictors, self._timeline)

    @cached_property
    def kept(self) -> Integers:
        order = self._timeline.order
        return order[self._counts[order]]

    @cached_property
    def series(self) -> Series:
        order, _, begins = self._timeline
        steps, chains = np.cumsum(self.clock.waits(self._timeline) + 1) - 1, np.cumsum(begins) - 1
        at = np.flatnonzero(self._counts[order])
        is_first = np.diff(chains[at], prepend=-1) > 0
        if is_first.all():
            raise InputError(
                "No subject has two rows, so there are no transitions. Leave out --transitions."
            )
        before = np.where(is_first, steps[begins][chains[at]] - 1, np.roll(steps[at], 1))
        return Series(self.block, is_first, steps[at] - before - 1)

    @cached_property
    def edges(self) -> Integers:
        """Where each chain begins among the fitted rows, and where the last ends."""
        return np.flatnonzero(np.append(self.series.begins, True))

    @cached_property
    def units(self) -> Rows:
        rows = self.fitted
        if self.predictors.subject is None and np.ptp(rows.weights):
            raise InputError("The rows of one series cannot have weights. Leave out --weights.")
        rows.units.constant(rows.weights, "the weight")
        return _ChainRows(rows.weights, len(self.columns), self.edges)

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
    def _timeline(self) -> Timeline:
        return Timeline.of(self.predictors, self.observations)


class ChainProblem(ConditionalProblem):
    """Runs take the rows, and so the criteria count those."""

    table: ChainData

    def fitted_model(self, run: Run, logits: Floats | None = None) -> TransitionModel:
        table, mixture = self.table, self.mixture_of(run.model, run.params, run.counts)
        conditions = Conditions(table.predictors, None, table.population)
        return TransitionModel(mixture, conditions, run.params.components.chances, table.clock)

    def errors(self, run: Run, context: Context) -> Floats:
        """Of the chances, laid out as they are. One on its boundary has an infinite error."""
        data, design, scale = self.data, self.design, 1.0
        if data.census.n_used > _MOST_INFORMING and not design:
            drawn = data.sample(_MOST_INFORMING, context.rng)
            scale = data.total_weight / weights_of(drawn).sum()
            data = MemoryRows(drawn.rows, drawn.weights)
            run = run_em(run.model, run.params, data, Limits())
        covariance = covariance_of(
            [_Chances(run.params.components.chances)], run, data, design, context
        )
        errors = np.sqrt(covariance.diagonal() / scale).reshape(-1, len(run.counts))
        if scale > 1 and np.diff(self.table.edges).max() > _MOST_INFORMING // _FEWEST_PIECES:
            errors[-1] = np.nan  # The sample's first rows are not the subjects' own.
        return errors

    def _on(self, table: Any, structure: Structure) -> MixtureEM:
        series = table.series._replace(block=latent_block(self.forms, table.series.block))
        return MixtureEM(ChainFamily(self._builder.model(1, structure).family, series))


class _Chances:
    """The logarithms of the chances, of which the greatest in each row stays as it is."""

    def __init__(self, chances: Floats) -> None:
        is_free = np.arange(chances.shape[1]) != chances.argmax(1)[:, None]
        self.basis, self.directions = _spreads(chances), np.eye(chances.size)[:, is_free.ravel()]

    def curvature(self, family: Any, components: Any, sums: Any) -> Curvature:
        chances, totals = components.chances, sums.moves.sum(1, keepdims=True)
        information = _spreads(chances) * totals.repeat(chances.shape[1])
        return Curvature((sums.moves - totals * chances).ravel(), information)

    def held(self, family: Any, components: Any, nudge: Floats) -> tuple[Any, Any]:
        odds = components.chances * np.exp(nudge).reshape(components.chances.shape)
        chances = odds / odds.sum(1, keepdims=True)
        return replace(family, holds_chances=True), components._replace(chances=chances)


def _spreads(chances: Floats) -> Array:
    from scipy.linalg import block_diag

    return block_diag(*(np.diag(row) - np.outer(row, row) for row in chances))
