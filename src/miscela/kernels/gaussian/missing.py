"""Panels of rows that have gaps.

With precision P = WᵀW and c = x − μ, the missing cells m have conditional mean −P_mm⁻¹ P_mo c_o
and conditional covariance P_mm⁻¹. A row filled with that mean has the δ² of its observed cells,
whose covariance has determinant |Σ| |P_mm|. So each component fills the panel in its own way, and
the loops for complete rows do the rest.

A run of rows with one pattern shares a factorisation. Most runs of a wide table are a single row,
so here the lanes of a vector hold a team of components, not several rows.
"""

# mypy: no-warn-return-any

import operator
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from miscela.kernels.gaussian.job import LOG_ROOT_TWO_PI, LOG_SCALE, Job
from miscela.kernels.gaussian.panel import Panel
from miscela.kernels.gaussian.patterns import PatternSpan, PatternSpans, group_patterns
from miscela.kernels.staging import View, either, loop, scratch, spans, when
from miscela.kernels.strips import lane_numbers, log, register_lanes, total
from miscela.kernels.values import (
    FLOAT64,
    INT64,
    Index,
    Value,
    Variable,
    convert,
    maximum,
    minimum,
    vector,
    where,
)

_TEAM = register_lanes(FLOAT64)


class MissingInputs(NamedTuple):
    """What a `Job` needs besides when rows have gaps. The rows must be float64."""

    precisions: Any
    """In the shape of the job's whiteners. If those are diagonal, they themselves: no squares."""
    excesses: Any
    """(k, d + 1): Student's part of the log normaliser, by the number of cells observed."""
    log_scales: Any
    """(k, d + 1): Student's E[log u] at δ² = 0, likewise. Both are zeros for Gaussians."""
    log_ranges: Any
    """(d,): what each missing cell adds to the noise component's log density."""
    imputed: Any
    """(n, d), with zeros in the gaps, for IMPUTE to add to."""


class IncompletePanel(Panel):
    has_missing = True

    def __init__(self, job: Job, missing: MissingInputs) -> None:
        super().__init__(job)
        self.missing, self._order = missing, group_patterns(job.rows)
        self._runs = PatternSpans(self.capacity, self.n_columns)
        self._log_factors, self._log_noise, self._n_observed = (self.lines() for _ in range(3))
        self._means = _by_teams(job.means)
        self._precisions = _by_teams(missing.precisions)
        width, side = self._means.shape[0] * _TEAM, job.whiteners.shape[1]
        self._fills = scratch(FLOAT64, self.capacity * self.n_columns, width)
        self._log_dets, self._counts = (scratch(FLOAT64, self.capacity, width) for _ in range(2))
        self._factors = _Factors(side)

    def row(self, at: Index) -> Value:
        row: Value = self._order[super().row(at)]
        return row

    def outputs(self) -> Iterator[Value]:
        return loop(self.count)

    def load(self, start: Value) -> None:
        """Also work out what each component would put in each gap."""
        super().load(start)
        padded = (self.count + self.lanes - 1) // self.lanes * self.lanes
        self._runs.find(self.columns, self.count, padded)
        first_cell = Variable(0)
        for run in self._runs:
            log_noise = Variable(super().log_noise(run.first))
            for a in loop(run.n_missing):
                log_noise += self.missing.log_ranges[run.columns[a]]
            self._spread(run, log_noise, self._log_noise)
            self._spread(run, self.n_columns - run.n_missing, self._n_observed)
            for team in loop(self._means.shape[0]):
                self._condition(team, run, first_cell)
                self._counts[run.number, team * _TEAM] = convert(0, FLOAT64, _TEAM)
            first_cell += (run.stop - run.first) * run.n_missing

    def pairs(self) -> Iterator[tuple[Value, Value]]:
        for k in loop(self.components.count):
            self._fill(k)
            for run in self._runs:
                self._spread(run, self._marginal_log_factor(k, run), self._log_factors)
            for at in self.strips():
                yield k, at

    def log_factor(self, k: Value, at: Value) -> Value:
        return self._log_factors[at]

    def log_noise(self, at: Value) -> Value:
        return self._log_noise[at]

    def n_observed(self, at: Value) -> Value:
        return self._n_observed[at]

    def complete(self, k: Value, responsibilities: View) -> None:
        self._fill(k)
        for run in self._runs:
            counts = Variable(0, FLOAT64, _TEAM)
            for at in spans(run.first, run.stop, _TEAM):
                is_inside = lane_numbers(INT64, _TEAM) < run.stop - at
                counts += where(is_inside, responsibilities[at], 0)
            count = self._counts[run.number, k] = total(counts)
            log_scale = self.missing.log_scales[k, self.n_columns - run.n_missing]
            self.job.sums.add((LOG_SCALE, k), count * log_scale)

    def add_conditional_covariances(self) -> None:
        for run in self._runs:
            with when(run.n_missing > 0):
                for team in loop(self._means.shape[0]):
                    self._add_covariances(team, run)

    def impute(self, responsibilities: View) -> None:
        for cell, j, at in self._runs.cells():
            with when(at < self.count):
                for k in loop(self.components.count):
                    self.missing.imputed.add(
                        (self.row(at), j), responsibilities[k, at] * self._fills[cell, k]
                    )

    def _spread(self, run: PatternSpan, value: Value, line: View) -> None:
        """Write a value for each row of the run. What spills over, later runs overwrite."""
        for at in spans(run.first, run.stop, _TEAM):
            line[at] = value

    def _fill(self, k: Value) -> None:
        for cell, j, at in self._runs.cells():
            self.columns[j, at] = self._fills[cell, k]

    def _precisions_of(self, team: Value) -> View:
        precisions: View = self._precisions[minimum(team, self._precisions.shape[0] - 1)]
        return precisions

    def _condition(self, team: Value, run: PatternSpan, first_cell: Value) -> None:
        """Note log |P_mm| / 2 for the run, and the conditional mean of each missing cell."""
        means, precisions, factors = self._means[team], self._precisions_of(team), self._factors
        is_diagonal, log_det = self.components.is_diagonal, Variable(0, FLOAT64, _TEAM)
        with when(run.n_missing > 0):
            with when(~is_diagonal):
                factors.factorise(precisions, run)
            pivots = precisions[0].instead(~is_diagonal, factors.pivots)
            for a in loop(run.n_missing):
                pivot = _lanes(pivots, where(is_diagonal, run.columns[a], a))
                log_det.add_product(log(pivot), where(is_diagonal, 1.0, 0.5))
            for at in loop(run.first, run.stop):
                with when(~is_diagonal):
                    self._pull(means, precisions, run, at)
                    factors.solve(run.n_missing)
                cell = first_cell + (at - run.first) * run.n_missing
                for a in loop(run.n_missing):
                    mean = Variable(_lanes(means, run.columns[a]))
                    with when(~is_diagonal):
                        mean += _lanes(factors.unknowns, a)
                    self._fills[cell + a, team * _TEAM] = mean
        self._log_dets[run.number, team * _TEAM] = log_det

    def _pull(self, means: View, precisions: View, run: PatternSpan, at: Value) -> None:
        """Set the unknowns to −P_mo c_o."""
        for a in loop(run.n_missing):
            pull, row = Variable(0, FLOAT64, _TEAM), precisions[run.columns[a]]
            for b in loop(run.n_missing, self.n_columns):
                j = run.columns[b]
                pull.add_product(_lanes(row, j), _lanes(means, j) - self.columns[j, at])
            self._factors.unknowns[a, 0] = pull

    def _marginal_log_factor(self, k: Value, run: PatternSpan) -> Value:
        components, n_observed = self.components, self.n_columns - run.n_missing
        change = run.n_missing * LOG_ROOT_TWO_PI - self._log_dets[run.number, k]
        change = change + self.missing.excesses[k, n_observed]
        to_nothing = -components.log_base - self.job.log_scales[k]
        log_factor: Value = components.log_factors[k] + where(n_observed > 0, change, to_nothing)
        return log_factor

    def _add_covariances(self, team: Value, run: PatternSpan) -> None:
        precisions, factors = self._precisions_of(team), self._factors
        counts = self._counts.load((run.number, team * _TEAM), _TEAM)
        with either(self.components.is_diagonal) as (diagonal, triangular):
            with diagonal:
                for a in loop(run.n_missing):
                    whitener = _lanes(precisions[0], run.columns[a])
                    factors.unknowns[0, 0] = counts / whitener / whitener
                    self._add_second(team, 0, run.columns[a], factors.unknowns[0])
            with triangular:
                factors.factorise(precisions, run)
                for b in loop(run.n_missing):
                    for a in loop(run.n_missing):
                        factors.unknowns[a, 0] = where(a.equals(b), counts, 0)
                    factors.solve(run.n_missing, b)
                    for a in loop(b, run.n_missing):
                        self._add_second(team, run.columns[a], run.columns[b], factors.unknowns[a])

    def _add_second(self, team: Value, i: Index, j: Value, amounts: View) -> None:
        first = team * _TEAM
        for k in loop(first, minimum(first + _TEAM, self.components.count)):
            self.job.second.add((self.components.slot(k), i, j), amounts[k - first])


class _Factors:
    """P_mm = L D Lᵀ for each of a team, with a unit diagonal in L and D Lᵀ kept above it."""

    def __init__(self, side: Value) -> None:
        self._lower = scratch(FLOAT64, side, side, _TEAM)
        self.pivots, self._inverses, self.unknowns = (
            scratch(FLOAT64, side, _TEAM) for _ in range(3)
        )

    def factorise(self, precisions: View, run: PatternSpan) -> None:
        lower = self._lower
        for a in loop(run.n_missing):
            row = precisions[run.columns[a]]
            for b in loop(a + 1):
                entry = _lanes(row, run.columns[b])
                rest = Variable(entry)
                for c in loop(b):
                    rest.add_product(-_lanes(lower[c], a), _lanes(lower[b], c))
                with either(b < a) as (below, diagonal):
                    with below:
                        lower[b, a, 0], lower[a, b, 0] = rest, rest * _lanes(self._inverses, b)
                    with diagonal:  # Rounding must not leave a pivot at or below zero.
                        pivot = maximum(rest, entry * 2.0**-52)
                        self.pivots[a, 0], self._inverses[a, 0] = pivot, 1 / pivot

    def solve(self, size: Value, first: Index = 0) -> None:
        """Multiply the unknowns by P_mm⁻¹. Those before `first` are zero, and are not wanted."""
        lower, unknowns = self._lower, self.unknowns
        for a in loop(first + 1, size):
            rest = Variable(_lanes(unknowns, a))
            for b in loop(first, a):
                rest.add_product(-_lanes(lower[a], b), _lanes(unknowns, b))
            unknowns[a, 0] = rest
        for back in loop(size - first):
            a = size - 1 - back
            rest = Variable(_lanes(unknowns, a) * _lanes(self._inverses, a))
            for b in loop(a + 1, size):
                rest.add_product(-_lanes(lower[b], a), _lanes(unknowns, b))
            unknowns[a, 0] = rest


def _lanes(array: View, index: Index) -> Value:
    return array.load((index, 0), _TEAM)


def _by_teams(array: View) -> View:
    """(teams, ..., lanes) from (k, ...). The last component fills any lanes that are left."""
    count, *rest = array.shape
    teams = scratch(FLOAT64, (count + _TEAM - 1) // _TEAM, *rest, _TEAM)
    size = reduce(operator.mul, rest)
    for team in loop(teams.shape[0]):
        members = [array[minimum(team * _TEAM + lane, count - 1)] for lane in range(_TEAM)]
        flat = [View(member.pointer, FLOAT64, [size]) for member in members]
        out = View(teams[team].pointer, FLOAT64, [size, _TEAM])
        for j in loop(size):
            out[j, 0] = vector(member[j] for member in flat)
    return teams
