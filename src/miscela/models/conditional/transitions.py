"""A fitted hidden Markov model."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.fields import Fields
from miscela.kernels.chains import Chains
from miscela.kernels.mixing import Assignment
from miscela.models.conditional.clock import Clock, Timeline
from miscela.models.conditional.covariates import CovariateModel
from miscela.models.conditional.model import Conditions
from miscela.models.mixture import MixtureModel
from miscela.models.model import frozen
from miscela.models.predictors import Observations, Units
from miscela.words import short


class TransitionModel(CovariateModel):
    """What `miscela.fit` gives with `transitions`: a row's group depends on that of the last.

    Memberships are given all the rows of the subject, and a log density is given the earlier ones.
    """

    _kind, _places_empty_rows = "transitions", True

    def __init__(
        self, mixture: MixtureModel, conditions: Conditions, chances: Floats, clock: Clock
    ) -> None:
        super().__init__(mixture, conditions)
        self._chances, self._clock = chances, clock

    @property
    def initial(self) -> Array:
        """(k,) the chances of a subject's first row."""
        return frozen(self._chances[-1])

    @property
    def transitions(self) -> Array:
        """(k, k) the chances of moving from each group to each in one step."""
        return frozen(self._chances[:-1])

    def path(self, X: Any) -> Array:
        """(n,) the likeliest sequence of groups, by Viterbi's algorithm."""
        return self._path(self._read(X))

    def _path(self, rows: Observations) -> Integers:
        chains, order = self._chains(rows)
        return chains.likeliest(self._of_rows(rows)[order], self._chances)[_inverse(order)]

    def _assess(self, rows: Observations) -> Assignment:
        chains, order = self._chains(rows)
        found = chains.smooth(self._of_rows(rows)[order], self._chances, None)
        shares = found.memberships[back := _inverse(order)]
        return Assignment(shares.argmax(1), found.log_densities[back], shares.max(1), shares)

    def _outputs(self, assignment: Assignment, rows: Observations) -> dict[str, Array]:
        return super()._outputs(assignment, rows) | {"path": self._path(rows)}

    def _draw_groups(self, rows: Observations, rng: np.random.Generator) -> Integers:
        chains, order = self._chains(rows)
        return chains.draw(self._chances, rng)[_inverse(order)]

    def _draw_table(
        self, n_rows: int, rng: np.random.Generator, n_before: int = 0
    ) -> tuple[Any, Integers]:
        numbers, steps, names = np.arange(n_rows), n_before + np.arange(n_rows), None
        if self.subject is not None:
            size, waves = self._conditions.population.rows_for_a_subject, self._clock.waves
            numbers, steps = np.divmod(numbers, size if waves is None else min(size, len(waves)))
            names = [*map(str, n_before + np.unique(numbers))]
        times = self._clock.times(steps)[:, None]
        rows = Observations(np.empty((n_rows, 0)), times, Units(numbers, names), np.ones(n_rows))
        return self._draw_at(rows, rng)

    def _chains(self, rows: Observations) -> tuple[Chains, Integers]:
        timeline = Timeline.of(self._predictors, rows)
        return Chains.of(timeline.begins, self._clock.waits(timeline)), timeline.order

    def _form(self) -> Iterator[str]:
        yield " ".join(self._mixture._form())
        whose = f" of each {short(self.subject)}" if self.subject else ""
        yield f"The group{whose} follows a Markov chain."
        yield self._clock.sentence(self._predictors.time or "")

    def _record(self) -> dict[str, Any]:
        return super()._record() | {"initial": self.initial, "transitions": self.transitions}

    def _encode(self) -> dict[str, Any]:
        chances = {"initial": self._chances[-1], "transitions": self._chances[:-1]}
        return super()._encode() | chances | {"clock": self._clock._asdict()}

    @classmethod
    def _decode(cls, fields: Fields, columns: Columns) -> Self:
        plain = CovariateModel._decode(fields, columns)
        k, clock = plain.n_components, Clock.decode(fields.record("clock"))
        if plain._predictors.columns.names != (plain._predictors.time,):
            raise fields.complaint("time", "must be the only predictor in this kind of model")
        chances = np.vstack([fields.shares("transitions", k, k), fields.shares("initial", k)])
        return cls(plain.mixture, plain._conditions, chances, clock)

    def _title(self) -> str:
        return f"{self._mixture._title()}; transitions along {short(self._predictors.time or '')}"


def _inverse(order: Integers) -> Integers:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse
