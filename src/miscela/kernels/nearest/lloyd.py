"""The whole of Lloyd's algorithm in one call, for data so small that Python would take longer.

It takes the steps of `objectives.kmeans`, from direct float64 distances. The rows are transposed
once, and after the first pass only those that change cluster touch the sums.
"""

import math

from miscela.arrays import Floats
from miscela.kernels.jit import jit
from miscela.kernels.nearest.bench import LANES, OVERSHOOT, STEADY, Pace, Workbench
from miscela.kernels.nearest.layout import Leaders, chunks
from miscela.kernels.nearest.transfers import Offer
from miscela.kernels.staging import View, either, loop, repeat, scratch, staged, when
from miscela.kernels.strips import lane_bits, set_bits, total
from miscela.kernels.values import (
    FLOAT64,
    INT64,
    Value,
    Variable,
    convert,
    maximum,
    minimum,
    sqrt,
    where,
)

_ROUNDING = 1e-12  # of a cluster's weight


@jit
def descend(bench: Workbench, centres: Floats, pace: Pace) -> float:
    """Move the centres, and give the inertia."""
    _emit_descend(bench, centres, pace.most_steps, pace.tolerance, pace.is_fine)
    return bench.tally[0]  # type: ignore[no-any-return]


@staged
def _emit_descend(
    bench: Workbench, centres: View, most_steps: Value, tolerance: Value, is_fine: Value
) -> None:
    descent = _Descent(bench, centres)
    n_left, is_running = Variable(most_steps), Variable(1)
    with repeat(lambda: is_running > 0):
        descent.assign(n_left > 0)
        is_running.set(n_left)
        with when(n_left > 0):
            longest = descent.move(~is_fine)
            with when(is_fine & ~(bench.has_missing | bench.spherical)):
                descent.transfer()
            is_settled = ~(longest * descent.weight > tolerance * bench.tally[0])
            n_left.set(where(is_settled & ~is_fine, 0, n_left - 1))
            is_running.set(~(is_settled & descent.n_changed.equals(0)))


class _Descent:
    """The clusters' sums, taken about their centres."""

    def __init__(self, bench: Workbench, centres: View) -> None:
        self._bench, self._centres = bench, centres
        k, d = centres.shape
        cells = scratch(FLOAT64, 3, k, d)
        self._sums, self._observed, self._steps = (cells[at] for at in range(3))
        self._counts, self._sizes = scratch(FLOAT64, k), scratch(INT64, k)
        for cluster in loop(k):
            self._sizes[cluster] = 0
            self._clear(cluster)
        for start in loop(0, bench.labels.shape[0], LANES):
            bench.labels[start] = convert(-1, INT64, LANES)
        self.weight, self.n_changed = Variable(0.0), Variable(0)

    def assign(self, keeps_sums: Value) -> None:
        bench, inertia = self._bench, Variable(0, FLOAT64, LANES)
        self.n_changed.set(0)
        for start in loop(0, bench.labels.shape[0], LANES):
            leaders = Leaders(math.inf, FLOAT64, LANES)
            for cluster in loop(self._centres.shape[0]):
                leaders.offer(cluster, self._measure(bench.columns[start // LANES], cluster))
            weights = bench.weights.load(start, LANES)
            inertia.add_product(leaders.best, weights)
            bench.errors[start], bench.leads[start] = leaders.best, leaders.lead
            before = bench.labels.load(start, LANES)
            changed = lane_bits(~before.equals(leaders.label) & (weights > 0))
            with when(keeps_sums):
                for lane in set_bits(changed):
                    with when(bench.labels[start + lane] >= 0):
                        self._add(start + lane, -1)
            bench.labels[start] = leaders.label
            with when(keeps_sums):
                for lane in set_bits(changed):
                    self._add(start + lane, 1)
                    self.n_changed += 1
        bench.tally[0] = total(inertia)
        bench.tally.add(1, Variable(1.0))

    def move(self, may_overshoot: Value) -> Value:
        """Move every centre, and give the greatest squared step."""
        longest = Variable(0.0)
        self.weight.set(0)
        for cluster in loop(self._centres.shape[0]):
            with either(self._sizes[cluster] > 0) as (then, otherwise):
                with then:
                    longest.set(maximum(self._step(cluster, may_overshoot), longest))
                    self.weight += self._counts[cluster]
                with otherwise:
                    longest.set(maximum(self._refill(cluster), longest))
        return longest

    def transfer(self) -> None:
        """Offer to every cluster each row whose lead is slight enough for it to move."""
        bench, k, least = self._bench, self._centres.shape[0], Variable(math.inf)
        for cluster in loop(k):
            least.set(minimum(self._counts[cluster], least))
        for start in loop(0, bench.labels.shape[0], LANES):
            weights, errors, leads = (
                each.load(start, LANES) for each in (bench.weights, bench.errors, bench.leads)
            )
            is_close = (leads * (least - weights) < 2 * weights * errors) & (weights > 0)
            for lane in set_bits(lane_bits(is_close)):
                row, own = start + lane, bench.labels[start + lane]
                offer = Offer(bench.rows[row], bench.weights[row], own, self._centres, self._counts)
                for other in loop(k):
                    offer.consider([other])
                with when(offer.is_gain):
                    bench.labels[row] = offer.accept(bench.weights[row])
                    self._sizes.add(own, Variable(-1))
                    self._sizes.add(bench.labels[row], Variable(1))
                    self.n_changed += 1

    def _measure(self, columns: View, cluster: Value) -> Value:
        squared = Variable(0, FLOAT64, LANES)
        with either(self._bench.has_missing) as branches:
            for branch, has_missing in zip(branches, (True, False), strict=True):
                with branch:
                    for j in loop(columns.shape[0]):
                        offset = columns[j].load(0, LANES) - self._centres[cluster, j]
                        offset = where(offset.equals(offset), offset, 0) if has_missing else offset
                        squared.add_product(offset, offset)
        return squared

    def _add(self, row: Value, sign: int) -> None:
        bench = self._bench
        cluster, weight = bench.labels[row], bench.weights[row] * sign
        self._counts.add(cluster, weight)
        self._sizes.add(cluster, Variable(sign))
        for j, lanes in chunks(bench.rows.shape[1]):
            offset = bench.rows.load((row, j), lanes) - self._centres.load((cluster, j), lanes)
            is_seen = offset.equals(offset)
            self._sums.add((cluster, j), where(is_seen, offset * weight, 0))
            with when(bench.has_missing):
                self._observed.add((cluster, j), where(is_seen, weight, 0))

    def _step(self, cluster: Value, may_overshoot: Value) -> Value:
        centre, sums, steps = self._centres[cluster], self._sums[cluster], self._steps[cluster]
        count, d = self._counts[cluster], centre.shape[0]

        def observed(j: Value) -> Value:
            return where(self._bench.has_missing, self._observed[cluster, j], count)

        def to_mean(j: Value) -> Value:
            return where(observed(j) > _ROUNDING * count, sums[j] / observed(j), 0)

        length, agreement, squared = Variable(0.0), Variable(0.0), Variable(0.0)
        with when(self._bench.spherical):
            for j in loop(d):
                length.add_product(centre[j] + to_mean(j), centre[j] + to_mean(j))
            length.set(sqrt(length))
        for j in loop(d):
            step = Variable(to_mean(j))
            with when(self._bench.spherical):
                step.set(where(length > 0, (centre[j] + step) / length - centre[j], 0))
            agreement.add_product(step, steps[j] - STEADY * step)
            steps[j] = step
        # On the sphere, a longer step would leave it.
        is_steady = may_overshoot & ~self._bench.spherical & (agreement > 0)
        for j in loop(d):
            moved = centre[j] + steps[j] * where(is_steady, OVERSHOOT, 1.0)
            move = moved - centre[j]
            centre[j], sums[j] = moved, sums[j] - observed(j) * move
            squared.add_product(move, move)
        return squared

    def _refill(self, cluster: Value) -> Value:
        """Put an empty cluster's centre on the row that is farthest from its own."""
        bench, farthest, greatest = self._bench, Variable(0), Variable(0.0)
        for row in loop(bench.rows.shape[0]):
            with when((bench.errors[row] > greatest) & (bench.weights[row] > 0)):
                farthest.set(row)
                greatest.set(bench.errors[row])
        self._clear(cluster)
        with when(greatest > 0):
            for j in loop(bench.rows.shape[1]):
                cell, nearest = bench.rows[farthest, j], self._centres[bench.labels[farthest], j]
                self._centres[cluster, j] = where(cell.equals(cell), cell, nearest)
            bench.errors[farthest] = 0
            self.n_changed += 1
        return greatest

    def _clear(self, cluster: Value) -> None:
        self._counts[cluster] = 0
        for j in loop(self._centres.shape[1]):
            for cells in self._sums, self._observed, self._steps:
                cells[cluster, j] = 0
