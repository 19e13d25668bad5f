"""What the compiled Gaussian pass is given, and the form into which it puts the parameters."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from miscela.kernels.gaussian.shapes import FARTHEST
from miscela.kernels.staging import CACHE_LINE, View, loop, scratch, when
from miscela.kernels.values import FLOAT32, FLOAT64, Value, Variable, maximum, minimum, where

# One compiled pass does all of these, since users wait for each one that is compiled.
EXPECT, ASSIGN, LOG_DENSITIES, DISTANCES, MOMENTS, IMPUTE = range(6)
# The rows of `Job.sums`, and the places in `Job.totals`.
COUNT, SCALED_COUNT, LOG_SCALE = range(3)
LOG_LIKELIHOOD, NOISE_COUNT, NEEDS_FLOAT64 = range(3)

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Job(NamedTuple):
    """Arrays and numbers to the caller; `View`s and `Value`s to the pass.

    An array that does not apply is empty. Sums must start at zero.
    """

    task: Any
    rows: Any
    weights: Any
    labels: Any
    means: Any
    whiteners: Any
    """(k or 1, d, d), or (k, 1, d) if diagonal."""
    log_scales: Any
    dofs: Any
    log_weights: Any
    log_noise: Any
    hard: Any
    table: Any
    """(n, k): read by MOMENTS and IMPUTE, and written by the other tasks."""
    totals: Any
    sums: Any
    first: Any
    second: Any
    groups: Any
    scores: Any
    """(2, n): each row's log density and certainty."""


class Components:
    """The parameters in the rows' precision, as z = W (x − origin) + shift.

    The origin is the mean itself where it can be. In float32 it is the rounded mean, and the shift
    makes up the difference. Components that share W also share an origin, so that rows are whitened
    only once, unless their means lie so far apart that this would cost accuracy.
    """

    def __init__(self, job: Job, may_share: bool) -> None:
        self.job, self.kind = job, job.rows.kind
        self.count: Value = job.means.shape[0]
        self.n_columns: Value = job.means.shape[1]
        self.is_diagonal = job.whiteners.shape[1].equals(1)
        self.is_student = job.dofs.shape[0] > 0
        self.is_rounded = self.kind == FLOAT32
        self.farthest = 1e30 if self.is_rounded else FARTHEST
        self.origins = scratch(self.kind, self.count, self.n_columns)
        self.shifts = scratch(self.kind, self.count, self.n_columns)
        self.log_factors = scratch(self.kind, self.count)
        self.whiteners: View = job.whiteners
        if self.is_rounded:
            self._round_whiteners()
        is_tied = job.whiteners.shape[0].equals(1) & (self.count > 1) & ~self.is_diagonal
        self.is_shared = Variable(is_tied & may_share)
        with when(self.is_shared):
            self._share_origin()
        with when(~self.is_shared):
            for k in loop(self.count):
                for j in loop(self.n_columns):
                    self.origins[k, j] = job.means[k, j]
            if self.is_rounded:
                self._find_shifts()
        self.log_base = self._find_log_factors()

    def slot(self, k: Value) -> Value:
        """Where component k has its whitener and its second moments."""
        return minimum(k, self.job.whiteners.shape[0] - 1)

    def refuse_float32(self, condition: Value) -> None:
        """If the condition holds, ask for the pass to be run again in float64."""
        if self.is_rounded:
            with when(condition):
                self.job.totals[NEEDS_FLOAT64] = 1

    def finish_moments(self) -> None:
        """Move the sums from the origins to the means, and fill in the upper triangles."""
        with when(self.is_shared | self.is_rounded):
            for k in loop(self.count):
                self._recentre(k)
        second, band = self.job.second, CACHE_LINE // 8
        for slot in loop(second.shape[0]):
            for top in loop(0, second.shape[1], band):  # so that a cache line is written at once
                bottom = minimum(top + band, second.shape[1])
                for j in loop(bottom):
                    for i in loop(maximum(j + 1, top), bottom):
                        second[slot, j, i] = second[slot, i, j]

    def _rows(self) -> Iterator[tuple[Value, Value, Iterator[Value]]]:
        """Each i, with where row i of a lower triangle is stored, and the columns that it has."""
        for i in loop(self.n_columns):
            row = where(self.is_diagonal, 0, i)
            yield i, row, loop(i - row, i + 1)

    def _recentre(self, k: Value) -> None:
        """With e = μ − origin, f = Σ s (x − μ) and m = Σ s, take f eᵀ + e fᵀ + m e eᵀ away."""
        first, second = self.job.first[k], self.job.second[self.slot(k)]
        counts = self.job.sums[SCALED_COUNT, k]
        for i, row, columns in self._rows():
            step, about_origin = self._step(k, i), first[i]
            first[i] = about_origin - counts * step
            for j in columns:
                second.add((row, j), -(about_origin * self._step(k, j) + step * first[j]))
            self.refuse_float32(~(abs(second[row, i]) < math.inf))

    def _step(self, k: Value, j: Value) -> Value:
        step: Value = self.job.means[k, j] - self.origins[k, j]
        return step

    def _round_whiteners(self) -> None:
        exact = self.job.whiteners
        self.whiteners = scratch(self.kind, *exact.shape)
        for slot in loop(exact.shape[0]):
            for i, row, columns in self._rows():
                for j in columns:
                    self.whiteners[slot, row, j] = exact[slot, row, j]
                # In such units, squares times small shares would leave float32's range.
                self.refuse_float32((exact[slot, row, i] < 1e-12) | (exact[slot, row, i] > 1e8))

    def _share_origin(self) -> None:
        for j in loop(self.n_columns):
            total = Variable(0.0)
            for k in loop(self.count):
                total += self.job.means[k, j]
            for k in loop(self.count):
                self.origins[k, j] = total / self.count
        # Sums about an origin that is r deviations away lose a factor of r² in accuracy.
        self.is_shared.set(self._find_shifts() < (500 if self.kind == FLOAT64 else 16))
        self.refuse_float32(~self.is_shared)

    def _find_shifts(self) -> Value:
        """Set each shift to W (origin − μ), and return the largest entry of |W| |origin − μ|."""
        reach = Variable(0.0)
        for k in loop(self.count):
            whitener = self.job.whiteners[self.slot(k)]
            for i, row, columns in self._rows():
                total, size = Variable(0.0), Variable(0.0)
                for j in columns:
                    term = whitener[row, j] * self._step(k, j)
                    total += term
                    size += abs(term)
                self.shifts[k, i] = -total
                reach.set(maximum(size, reach))
        return reach

    def _find_log_factors(self) -> Value:
        """Set each weighted log density at δ² = 0, less a common base, which is returned.

        The base depends on the data's units, and would use up float32's digits.
        """
        job = self.job
        base = Variable(job.log_scales[0] if self.is_rounded else 0.0)
        if self.is_rounded:
            for k in loop(self.count):
                base.set(maximum(job.log_scales[k], base))
        for k in loop(self.count):
            log_factor = job.log_scales[k] - base + job.log_weights[k]
            # A finite floor lets a labelled row belong to a component of weight zero.
            self.log_factors[k] = maximum(log_factor, -1e3 * self.farthest)
        return base - self.n_columns * LOG_ROOT_TWO_PI
