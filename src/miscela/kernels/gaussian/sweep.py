"""The fused pass: densities, memberships and moments of one panel of rows after another."""

import math
from collections.abc import Iterator

from miscela.kernels.gaussian import tiles
from miscela.kernels.gaussian.expansion import Expansion
from miscela.kernels.gaussian.job import (
    ASSIGN,
    COUNT,
    DISTANCES,
    EXPECT,
    IMPUTE,
    LOG_DENSITIES,
    LOG_LIKELIHOOD,
    LOG_SCALE,
    MOMENTS,
    NEEDS_FLOAT64,
    NOISE_COUNT,
    SCALED_COUNT,
)
from miscela.kernels.gaussian.panel import Panel
from miscela.kernels.staging import View, either, loop, scratch, when
from miscela.kernels.strips import exp, lane_bits, log, register_lanes, set_bits, total
from miscela.kernels.values import (
    BOOLEAN,
    FLOAT64,
    INT32,
    INT64,
    Index,
    Value,
    Variable,
    convert,
    count_ones,
    fma,
    maximum,
    minimum,
    vector,
    where,
)


def sweep(panel: Panel) -> None:
    """Do the panel's job for all rows."""
    job, task = panel.job, panel.job.task
    responsibilities = Responsibilities(panel)
    moments = MomentSums(responsibilities)
    wants_moments = task.equals(EXPECT) | task.equals(MOMENTS)
    for start in loop(0, panel.n_rows, panel.capacity):
        with when(job.totals[NEEDS_FLOAT64].equals(0)):
            panel.load(start)
            with when((task < MOMENTS) | task.equals(MOMENTS) & panel.components.is_student):
                responsibilities.score()
            with either(task <= ASSIGN) as (mixed, unmixed):
                with mixed:
                    responsibilities.normalise()
                with unmixed, when(task >= MOMENTS):
                    responsibilities.read_table()
            with when(task < MOMENTS):
                responsibilities.write()
            with when(task.equals(IMPUTE)):
                panel.impute(responsibilities.lines)
            with when(wants_moments):
                moments.add()
    with when(wants_moments):
        if responsibilities.expansion:
            responsibilities.expansion.finish()
        panel.components.finish_moments()


class Responsibilities:
    """A line for each component: first of log densities, and then of unnormalised memberships."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.job, self.components = panel, panel.job, panel.components
        self.is_noisy = self.job.log_noise > -math.inf
        self.count = self.components.count + self.is_noisy
        self.lines = panel.lines(self.count)
        self.factors = panel.lines()
        """What turns a share into a membership times the row's weight."""
        n_students = self.job.dofs.shape[0]
        self.scales, self.log_tails = panel.lines(n_students), panel.lines(n_students)
        """Student's u, and log(1 + δ²/ν)."""
        self._labels, self._groups, self._log_densities = (panel.lines() for _ in range(3))
        self._centred = scratch(panel.kind, panel.n_columns, panel.lanes)
        self._whitened = panel.lines(where(self.components.is_shared, panel.n_columns, 0))
        self.expansion = None if panel.has_missing else Expansion(panel, self.job.task <= ASSIGN)

    def is_direct(self, k: Value | None = None) -> Value:
        """Whether component k, or else any, is left to its own whitener and origin."""
        if not self.expansion:
            return convert(1, BOOLEAN)
        return ~(self.expansion.is_complete if k is None else self.expansion.covers(k))

    def score(self) -> None:
        """Set the lines to weighted log densities, less the base."""
        if self.expansion:
            self.expansion.score(self.lines)
        with when(self.is_direct()):
            self._score_directly()

    def _score_directly(self) -> None:
        panel, components = self.panel, self.components
        with when(components.is_shared):
            origin, whitener = components.origins[0], components.whiteners[0]
            for at in panel.strips():
                for j, z in tiles.whiten(panel.columns, at, origin, whitener, None, self._centred):
                    self._whitened[j, at] = z
        farthest = panel.variable()
        for k, at in panel.pairs():
            with when(self.is_direct(k)):
                distance = panel.variable()
                for _, z in self._whiten(k, at):
                    distance.add_product(z, z)
                distance.set(minimum(distance, components.farthest))
                farthest.set(maximum(distance, farthest))
                with either(components.is_student) as (student, gaussian):
                    with student:
                        self.lines[k, at] = self._score_student(k, at, distance)
                    with gaussian:
                        self.lines[k, at] = fma(distance, -0.5, panel.log_factor(k, at))
                with when(self.job.task.equals(DISTANCES)):
                    self.lines[k, at] = distance
        components.refuse_float32(total(farthest) >= components.farthest)

    def _whiten(self, k: Value, at: Value) -> Iterator[tuple[Index, Value]]:
        components = self.components
        columns, origin = self.panel.columns, components.origins[k]
        whitener = components.whiteners[components.slot(k)]
        shift = components.shifts[k] if components.is_rounded else None
        with either(components.is_shared) as (shared, own):
            with shared:
                yield from tiles.shifted(self._whitened, at, components.shifts[k])
            with own, either(components.is_diagonal) as (diagonal, triangular):
                with diagonal:
                    yield from tiles.whiten_diagonal(columns, at, origin, whitener[0], shift)
                with triangular:
                    yield from tiles.whiten(columns, at, origin, whitener, shift, self._centred)

    def _score_student(self, k: Value, at: Value, distance: Value) -> Value:
        dof, n_observed = self.job.dofs[k], self.panel.n_observed(at)
        ratio = distance * (1 / dof)
        tail = ratio + 1
        inverse = 1 / tail
        # The last term puts back what rounding took from 1 + δ²/ν, which matters for large ν.
        log_tail = fma(ratio - (tail - 1), inverse, log(tail))
        self.scales[k, at] = inverse * ((n_observed + dof) * (1 / dof))
        self.log_tails[k, at] = log_tail
        return fma(log_tail, (n_observed + dof) * -0.5, self.panel.log_factor(k, at))

    def normalise(self) -> None:
        """Turn log densities into shares, and add up the log-likelihood."""
        panel, job, lines = self.panel, self.job, self.lines
        with when(self.is_noisy):
            for at in panel.strips():
                lines[self.components.count, at] = panel.log_noise(at)
        with when(job.labels.shape[0] > 0):
            self._apply_labels()
        log_likelihood = Variable(0, FLOAT64, panel.lanes)
        for at in panel.strips():
            peak, counts = panel.variable(-math.inf), panel.variable()
            for k in loop(self.count):
                peak.set(maximum(lines[k, at], peak))
            with when(job.hard | job.task.equals(ASSIGN)):
                self._find_groups(at, peak)
            for k in loop(self.count):
                share = exp(lines[k, at] - peak)
                lines[k, at] = share
                counts += share
            weights, log_density = panel.weights[at], peak + log(counts)
            self.factors[at] = weights / counts
            self._log_densities[at] = log_density
            log_likelihood.add_product(weights, log_density.to(FLOAT64) + self.components.log_base)
        job.totals.add(LOG_LIKELIHOOD, total(log_likelihood))
        with when(self.is_noisy):
            noise_count = panel.variable()
            for at in panel.strips():
                noise_count += self.weighted(self.components.count, at)
            job.totals.add(NOISE_COUNT, total(noise_count))

    def weighted(self, k: Value, at: Value) -> Value:
        """Memberships times the rows' weights."""
        weighted: Value = self.lines[k, at] * self.factors[at]
        return weighted

    def _apply_labels(self) -> None:
        panel = self.panel
        for strip in panel.strips():
            for at in loop(strip, strip + panel.lanes):
                self._labels[at] = self.job.labels[panel.row(at)]
            self._keep_only(self._labels[strip], strip)

    def _find_groups(self, at: Value, peak: Value) -> None:
        groups = self.panel.variable()
        for back in loop(self.count):  # Backwards, so that a tie goes to the first.
            k = self.count - 1 - back
            groups.set(where(self.lines[k, at].equals(peak), k, groups))
        self._groups[at] = groups
        with when(self.job.hard):
            self._keep_only(groups, at)

    def _keep_only(self, groups: Value, at: Value) -> None:
        for k in loop(self.count):
            is_allowed = (groups < 0) | groups.equals(k)
            self.lines[k, at] = where(is_allowed, self.lines[k, at], -math.inf)

    def read_table(self) -> None:
        panel = self.panel
        for strip in panel.strips():
            self.factors[strip] = panel.weights[strip]
            for at in loop(strip, strip + panel.lanes):
                row = self.job.table[panel.row(at)]
                for k in loop(self.count):
                    self.lines[k, at] = row[k]

    def write(self) -> None:
        """Copy out whatever is asked for about each row."""
        panel, job, components = self.panel, self.job, self.components
        is_assigning = job.task.equals(ASSIGN)
        with when(is_assigning):
            for at in panel.outputs():
                row, groups = panel.row(at), self._groups[at]
                job.groups[row] = where(groups < components.count, groups, -1).to(INT32)
                log_densities = self._log_densities[at].to(FLOAT64)
                job.scores[0, row] = log_densities + components.log_base
                # The likeliest component has a share of one.
                job.scores[1, row] = self.factors[at]
        with when(job.table.shape[0] > 0):
            base = where(job.task.equals(LOG_DENSITIES), components.log_base, 0)
            for at in loop(panel.count):
                out, factor = job.table[panel.row(at)], where(is_assigning, self.factors[at], 1)
                for k in loop(self.count):
                    out[k] = fma(self.lines[k, at], factor, base)


class MomentSums:
    """Adds a panel's moments, about the origins, to the job's float64 sums."""

    def __init__(self, responsibilities: Responsibilities) -> None:
        panel = responsibilities.panel
        self.responsibilities, self.panel = responsibilities, panel
        self.job, self.components = panel.job, panel.components
        self._pooled, self._kept_own = (panel.lines() for _ in range(2))
        self._kept, self._centred = (panel.lines(panel.n_columns) for _ in range(2))
        self._weighted = panel.lines(tiles.TILE)
        self._places = scratch(INT64, panel.capacity + panel.lanes)
        self._unused = scratch(FLOAT64, panel.n_columns)

    def add(self) -> None:
        panel, job, components = self.panel, self.job, self.components
        with when(components.is_shared):
            for at in panel.strips():
                self._pooled[at] = 0
        for k in loop(components.count):
            self._weigh(k)
            with when(self.responsibilities.is_direct(k)):
                self._add_directly(k)
        if self.responsibilities.expansion:
            self.responsibilities.expansion.add(self.responsibilities.lines)
        with when(components.is_shared):
            common = panel.columns, panel.count, self._pooled, components.origins[0]
            tiles.add_triangle(*common, self._unused, job.second[0], self._centred, self._weighted)
        panel.add_conditional_covariances()

    def _add_directly(self, k: Value) -> None:
        panel, job, components = self.panel, self.job, self.components
        shares = self.responsibilities.lines[k]
        columns, origin = panel.columns, components.origins[k]
        count = Variable(panel.count)
        is_thinned = self._thin(k, shares, columns, count)
        columns = columns.instead(is_thinned, self._kept)
        common = columns, count, shares.instead(is_thinned, self._kept_own), origin
        first, second = job.first[k], job.second[components.slot(k)]
        with when(count > 0), either(components.is_shared) as (shared, own):
            with shared:
                tiles.add_diagonal(*common, first, None)
            with own, either(components.is_diagonal) as (diagonal, triangular):
                with diagonal:
                    tiles.add_diagonal(*common, first, second[0])
                with triangular:
                    tiles.add_triangle(*common, first, second, self._centred, self._weighted)

    def _weigh(self, k: Value) -> None:
        """Turn component k's line into s u, and add up the sums that need no columns."""
        panel, responsibilities, sums = self.panel, self.responsibilities, self.job.sums
        shares = responsibilities.lines[k]
        counts, scaled_counts, log_tails = (panel.variable() for _ in range(3))
        for at in panel.strips():
            share = responsibilities.weighted(k, at)
            shares[at] = share
            counts += share
        panel.complete(k, shares)
        sums.add((COUNT, k), total(counts))
        with either(self.components.is_student) as (student, gaussian):
            with student:
                for at in panel.strips():
                    share = shares[at]
                    log_tails.add_product(share, responsibilities.log_tails[k, at])
                    share = share * responsibilities.scales[k, at]
                    shares[at] = share
                    scaled_counts += share
                sums.add((SCALED_COUNT, k), total(scaled_counts))
                sums.add((LOG_SCALE, k), -total(log_tails + scaled_counts))
            with gaussian:
                sums[SCALED_COUNT, k] = sums[COUNT, k]
        with when(self.components.is_shared):
            for at in panel.strips():
                self._pooled.add(at, shares[at])

    def _thin(self, k: Value, shares: View, columns: View, count: Variable) -> Value:
        """Copy out the rows that matter to component k, if they are few enough to repay it.

        All the rows left out of a block hold less than a rounding error of the component's count.
        That says nothing of their moments if tails are heavy or shares are given, so then only
        zeros are left out.
        """
        panel, components = self.panel, self.components
        rounding = 2.0**-53 if panel.kind == FLOAT64 else 2.0**-24
        is_safe = self.job.task.equals(EXPECT) & ~components.is_student
        floor = where(is_safe, self.job.sums[COUNT, k] * rounding / panel.n_rows, 0)
        # Rough cycles for each register of a column: to sum it, and to copy it number by number.
        is_linear = components.is_diagonal | components.is_shared
        summing, copying = where(is_linear, 2, panel.n_columns // 2 + 2), register_lanes(panel.kind)
        n_kept = Variable(count)
        with when(panel.n_columns > tiles.TILE):
            n_kept.set(0)
            for at in panel.strips():
                n_kept += count_ones(lane_bits(shares[at] > floor))
        is_worthwhile = n_kept * (summing + 2 * copying) < count * summing
        with when(is_worthwhile):
            self._copy_above(floor, shares, columns)
            count.set(n_kept)
        return is_worthwhile

    def _copy_above(self, floor: Value, shares: View, columns: View) -> None:
        panel, lanes, count = self.panel, register_lanes(self.panel.kind), Variable(0)
        for at in panel.strips():
            for lane in set_bits(lane_bits(shares[at] > floor)):
                self._places[count], self._kept_own[count] = at + lane, shares[at + lane]
                count += 1
        self._places[count] = convert(0, INT64, lanes)
        self._kept_own[count] = convert(0, panel.kind, lanes)
        for at in loop(0, count, lanes):
            places = [self._places[at + i] for i in range(lanes)]
            for j in loop(panel.n_columns):
                self._kept[j, at] = vector(columns[j, place] for place in places)
