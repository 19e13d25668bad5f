"""Panels of rows that have gaps.

With precision P = WᵀW and c = x − μ, the missing cells m have conditional mean −P_mm⁻¹ P_mo c_o
and conditional covariance P_mm⁻¹. A row filled with that mean has the δ² of its observed cells,
whose covariance has determinant |Σ| |P_mm|. So each component fills the panel in its own way, and
the loops for complete rows do the rest. Rows are grouped so that a run of them with one pattern
shares a factorisation; a run of one row costs no more than it would in scalar code.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from miscela.kernels.gaussian_job import LOG_ROOT_TWO_PI, Job
from miscela.kernels.gaussian_panel import Panel
from miscela.kernels.staging import View, either, loop, scratch, when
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
    where,
)

_GOLDEN_RATIO_BITS = 0x9E3779B97F4A7C15 - 2**64


class Gaps(NamedTuple):
    """What a `Job` needs besides when rows have gaps. The rows must be float64."""

    precisions: Any
    """In the shape of the job's whiteners; empty if those are diagonal."""
    excesses: Any
    """(k, d + 1): Student's part of the log normaliser, by the number of cells observed."""
    log_ranges: Any
    """(d,): what each missing cell adds to the noise component's log density."""
    masses: Any
    """(k, d + 1): sums of the shares, by the number of cells observed."""
    imputed: Any
    """(n, d), with zeros in the gaps, for IMPUTE to add to."""


class _Run(NamedTuple):
    first: Value
    stop: Value
    missing: View
    n_missing: Value


class GappyPanel(Panel):
    has_gaps = True

    def __init__(self, job: Job, gaps: Gaps) -> None:
        super().__init__(job)
        self.gaps, self._register = gaps, register_lanes(FLOAT64)
        self._order = _group_patterns(job.rows)
        self._n_runs, self._run_starts = Variable(0), scratch(INT64, self.capacity + 1)
        self._missing = scratch(INT64, self.capacity, self.n_columns)
        self._n_missing = scratch(INT64, self.capacity)
        self._filled = self.lines(self.n_columns)
        self._log_factors, self._log_noise, self._n_observed = (self.lines() for _ in range(3))
        side = job.whiteners.shape[1]
        self._lower = scratch(FLOAT64, side, side)
        self._pivots, self._inverse_pivots = (scratch(FLOAT64, self.n_columns) for _ in range(2))
        self._unknowns = scratch(FLOAT64, side, self._register)
        self._zeros = scratch(FLOAT64, self.n_columns)
        for j in loop(self.n_columns):
            self._zeros[j] = 0

    def row(self, at: Index) -> Value:
        row: Value = self._order[super().row(at)]
        return row

    def load(self, start: Value) -> None:
        """Also find the runs, of which the last takes in the padding."""
        super().load(start)
        self._n_runs.set(0)
        for at in loop(self.count):
            is_new, before = Variable(at.equals(0)), maximum(at - 1, 0)
            for j in loop(self.n_columns):
                is_same = _is_gap(self.columns[j, at]).equals(_is_gap(self.columns[j, before]))
                is_new.set(is_new | ~is_same)
            with when(is_new):
                self._start_run(at)
        self._run_starts[self._n_runs] = (self.count + self.lanes - 1) // self.lanes * self.lanes
        for run in self._runs():
            log_noise = Variable(super().log_noise(run.first))
            for a in loop(run.n_missing):
                log_noise += self.gaps.log_ranges[run.missing[a]]
            self._spread(run, log_noise, self._log_noise)
            self._spread(run, self.n_columns - run.n_missing, self._n_observed)

    def _start_run(self, at: Value) -> None:
        n_missing = Variable(0)
        for j in loop(self.n_columns):
            self._missing[self._n_runs, n_missing] = j
            n_missing += _is_gap(self.columns[j, at])
        self._n_missing[self._n_runs], self._run_starts[self._n_runs] = n_missing, at
        self._n_runs += 1

    def _runs(self) -> Iterator[_Run]:
        for run in loop(self._n_runs):
            bounds = self._run_starts[run], self._run_starts[run + 1]
            yield _Run(*bounds, self._missing[run], self._n_missing[run])

    def _spread(self, run: _Run, value: Value, line: View) -> None:
        """Write a value for each row of the run. What spills over, later runs overwrite."""
        for at in loop(run.first, run.stop, self._register):
            line[at] = convert(value, FLOAT64, self._register)

    def pairs(self) -> Iterator[tuple[Value, Value]]:
        for k in loop(self.components.count):
            self._centre(k)
            for run in self._runs():
                self._condition(k, run)
                self._spread(run, self._marginal_log_factor(k, run), self._log_factors)
            for at in self.strips():
                yield k, at

    def outputs(self) -> Iterator[tuple[Value, int]]:
        for at in loop(self.count):
            yield at, 0

    def seen_by(self, k: Value) -> tuple[View, View]:
        return self._filled, self._zeros

    def log_factor(self, k: Value, at: Value) -> Value:
        return self.read(self._log_factors, at)

    def log_noise(self, at: Value) -> Value:
        return self.read(self._log_noise, at)

    def n_observed(self, at: Value) -> Value:
        return self.read(self._n_observed, at)

    def complete(self, k: Value, shares: View) -> None:
        """Fill the gaps again, which takes no memory, and add the conditional covariances."""
        self._centre(k)
        for run in self._runs():
            masses = Variable(0, FLOAT64, self._register)
            for at, is_inside in self._registers(run):
                masses += where(is_inside, shares.load(at, self._register), 0)
            mass = total(masses)
            self.gaps.masses.add((k, self.n_columns - run.n_missing), mass)
            with when(mass > 0):
                self._condition(k, run)
                self._add_covariance(k, run, mass)

    def impute(self, shares: View) -> None:
        for k in loop(self.components.count):
            self._centre(k)
            for run in self._runs():
                self._condition(k, run)
                for at in loop(run.first, minimum(run.stop, self.count)):
                    for a in loop(run.n_missing):
                        j = run.missing[a]
                        cell = self.job.means[k, j] + self._filled[j, at]
                        self.gaps.imputed.add((self.row(at), j), shares[k, at] * cell)

    def _registers(self, run: _Run) -> Iterator[tuple[Value, Value]]:
        """The registers that the run touches, and which of their lanes belong to it."""
        for at in loop(run.first & -self._register, run.stop, self._register):
            places = lane_numbers(INT64, self._register) + at
            yield at, (places >= run.first) & (places < run.stop)

    def _centre(self, k: Value) -> None:
        for j in loop(self.n_columns):
            mean = self.job.means[k, j]
            for at in self.strips():
                cells = self.read(self.columns[j], at)
                self._filled[j, at] = where(_is_gap(cells), 0, cells - mean)

    def _condition(self, k: Value, run: _Run) -> None:
        """Put conditional means in the run's gaps, where a diagonal component leaves zeros."""
        with when(~self.components.is_diagonal & (run.n_missing > 0)):
            precision, lanes = self.gaps.precisions[self.components.slot(k)], self._register
            self._factorise(precision, run)
            for at, is_inside in self._registers(run):
                for a in loop(run.n_missing):
                    pull, row = Variable(0, FLOAT64, lanes), precision[run.missing[a]]
                    for j in loop(self.n_columns):
                        pull.add_product(row[j], self._filled.load((j, at), lanes))
                    self._unknowns[a, 0] = -pull
                self._solve(run.n_missing)
                for a in loop(run.n_missing):
                    line, means = self._filled[run.missing[a]], self._unknowns.load((a, 0), lanes)
                    line[at] = where(is_inside, means, line.load(at, lanes))

    def _factorise(self, precision: View, run: _Run) -> None:
        """P_mm = L D Lᵀ, with a unit diagonal in L. D Lᵀ is kept above the diagonal."""
        lower = self._lower
        for a in loop(run.n_missing):
            row = precision[run.missing[a]]
            for b in loop(a + 1):
                rest = Variable(row[run.missing[b]])
                for c in loop(b):
                    rest.add_product(-lower[c, a], lower[b, c])
                with either(b < a) as (below, diagonal):
                    with below:
                        lower[b, a], lower[a, b] = rest, rest * self._inverse_pivots[b]
                    with diagonal:  # Rounding must not leave a pivot at or below zero.
                        pivot = maximum(rest, row[run.missing[a]] * 2.0**-52)
                        self._pivots[a], self._inverse_pivots[a] = pivot, 1 / pivot

    def _solve(self, size: Value) -> None:
        """Multiply each lane of the unknowns by P_mm⁻¹."""
        unknowns, lanes = self._unknowns, self._register
        for a in loop(1, size):
            rest = Variable(unknowns.load((a, 0), lanes))
            for b in loop(a):
                rest.add_product(-self._lower[a, b], unknowns.load((b, 0), lanes))
            unknowns[a, 0] = rest
        for back in loop(size):
            a = size - 1 - back
            rest = Variable(unknowns.load((a, 0), lanes) * self._inverse_pivots[a])
            for b in loop(a + 1, size):
                rest.add_product(-self._lower[b, a], unknowns.load((b, 0), lanes))
            unknowns[a, 0] = rest

    def _marginal_log_factor(self, k: Value, run: _Run) -> Value:
        components, n_observed = self.components, self.n_columns - run.n_missing
        change = Variable(run.n_missing * LOG_ROOT_TWO_PI + self.gaps.excesses[k, n_observed])
        is_diagonal = components.is_diagonal
        factors = self._pivots.instead(is_diagonal, self.job.whiteners[components.slot(k), 0])
        for a in loop(run.n_missing):
            factor = factors[where(is_diagonal, run.missing[a], a)]
            change.add_product(log(factor), where(is_diagonal, -1.0, -0.5))
        to_nothing = -components.log_base - self.job.log_scales[k]
        log_factor: Value = components.log_factors[k] + where(n_observed > 0, change, to_nothing)
        return log_factor

    def _add_covariance(self, k: Value, run: _Run, mass: Value) -> None:
        slot, lanes = self.components.slot(k), self._register
        second = self.job.second[slot]
        with either(self.components.is_diagonal) as (diagonal, triangular):
            with diagonal:
                for a in loop(run.n_missing):
                    j = run.missing[a]
                    whitener = self.job.whiteners[slot, 0, j]
                    second.add((0, j), mass / whitener / whitener)
            with triangular:
                for left in loop(0, run.n_missing, lanes):
                    for a in loop(run.n_missing):
                        is_own = lane_numbers(INT64, lanes).equals(a - left)
                        self._unknowns[a, 0] = where(is_own, mass, 0)
                    self._solve(run.n_missing)
                    for a in loop(left, run.n_missing):
                        for b in loop(left, minimum(a + 1, left + lanes)):
                            cell = run.missing[a], run.missing[b]
                            second.add(cell, self._unknowns[a, b - left])


def _is_gap(cells: Value) -> Value:
    return ~cells.equals(cells)


def _group_patterns(rows: View) -> View:
    """Row numbers, in a counting sort by a hash of where their gaps are.

    Patterns that collide only make shorter runs.
    """
    n_rows, n_buckets = rows.shape[0], 2 * rows.shape[0] + 1
    buckets, order = scratch(INT64, n_rows), scratch(INT64, n_rows)
    places = scratch(INT64, n_buckets)
    for bucket in loop(n_buckets):
        places[bucket] = 0
    for row in loop(n_rows):
        code = Variable(0)
        for j in loop(rows.shape[1]):
            code.set((code + _is_gap(rows[row, j])) * _GOLDEN_RATIO_BITS)
        buckets[row] = ((code >> 32) & (2**31 - 1)) * n_buckets >> 31
        places[buckets[row]] += 1
    taken = Variable(0)
    for bucket in loop(n_buckets):
        size = places[bucket]
        places[bucket] = taken
        taken += size
    for row in loop(n_rows):
        order[places[buckets[row]]] = row
        places[buckets[row]] += 1
    return order
