"""A few hundred rows at a time, transposed, so that all the work on them stays in cache."""

from collections.abc import Iterator

from miscela.kernels.gaussian.job import Components, Job
from miscela.kernels.staging import CACHE_LINE, View, loop, scratch, spans, when
from miscela.kernels.strips import lane_numbers, register_lanes, strip_lanes, transpose
from miscela.kernels.values import Index, Operand, Value, Variable, bits_of, maximum, minimum, where

# A longer line repays the summing of a tile's lanes; a shorter one stays nearer the processor.
_LINE_BYTES = 2048
_COLUMNS_BYTES = 2**19
_SHARES_BYTES = 2**22
_WHITENER_NUMBERS = 2**14 - 1


class Panel:
    """Complete rows, in their own order. A line is an array with a number for each row."""

    has_missing = False

    def __init__(self, job: Job) -> None:
        self.job, self.kind = job, job.rows.kind
        self.components = Components(job, may_share=not self.has_missing)
        self.lanes = strip_lanes(self.kind)
        self.n_rows, self.n_columns = job.rows.shape
        item = bits_of(self.kind) // 8
        # For each row, a component keeps a share, and a value for any cell that is missing.
        n_kept = self.components.count * (self.n_columns if self.has_missing else 1)
        line = minimum(_COLUMNS_BYTES // self.n_columns, _SHARES_BYTES // n_kept)
        wanted = minimum(minimum(line, _LINE_BYTES) // item, self.n_rows + self.lanes - 1)
        self.capacity = maximum(wanted // self.lanes, 1) * self.lanes
        # Lines a power of two apart would compete for the same few places in the cache.
        self._pitch = self.capacity + CACHE_LINE // item
        self.columns, self.weights = self.lines(self.n_columns), self.lines()
        self.start, self.count = Variable(0), Variable(0)

    def lines(self, *shape: Index) -> View:
        return scratch(self.kind, *shape, self._pitch)

    def strips(self) -> Iterator[Value]:
        """The index of each strip. The last is padded with copies of a row, of weight zero."""
        return spans(0, self.count, self.lanes)

    def variable(self, initial: Operand = 0) -> Variable:
        """With a number for each row of a strip."""
        return Variable(initial, self.kind, self.lanes)

    def row(self, at: Index) -> Value:
        """The number of the row at this place in the panel."""
        return self.start + minimum(self.count - 1, at)

    def load(self, start: Value) -> None:
        job, lanes = self.job, register_lanes(self.kind)
        self.start.set(start)
        self.count.set(minimum(self.n_rows - start, self.capacity))
        for strip in self.strips():
            for at in loop(strip, strip + self.lanes, lanes):
                transpose([job.rows[self.row(at + i)] for i in range(lanes)], self.columns, at)
                self.weights[at] = (lane_numbers(self.kind, lanes) < self.count - at).to(self.kind)
        with when(job.weights.shape[0] > 0):
            heaviest = Variable(0.0)
            for at in loop(self.count):
                weight = job.weights[self.row(at)]
                self.weights[at] = weight
                heaviest.set(maximum(weight, heaviest))
            self.components.refuse_float32((heaviest < 1e-8) | (heaviest > 1e12))

    def pairs(self) -> Iterator[tuple[Value, Value]]:
        """Every component with every strip, while the columns are as that component sees them."""
        count, (slots, side, _) = self.components.count, self.job.whiteners.shape
        # As many components at a time as have whiteners that stay in cache from strip to strip.
        step = where(slots > 1, _WHITENER_NUMBERS // (side * self.n_columns) + 1, count)
        for first in loop(0, count, step):
            for at in self.strips():
                for k in loop(first, minimum(first + step, count)):
                    yield k, at

    def outputs(self) -> Iterator[Value]:
        """Indices that cover the rows, such that a vector's lanes hold consecutive rows."""
        lanes = register_lanes(self.kind)
        whole = self.count // lanes * lanes
        yield from spans(0, whole, lanes)
        yield from loop(whole, self.count)

    def log_factor(self, k: Value, at: Value) -> Value:
        """The weighted log density at δ² = 0, less the base."""
        log_factor: Value = self.components.log_factors[k]
        return log_factor

    def log_noise(self, at: Value) -> Value:
        """The noise component's weighted log density, less the base."""
        log_noise: Value = self.job.log_noise - self.components.log_base
        return log_noise

    def n_observed(self, at: Value) -> Value:
        n_columns: Value = self.n_columns
        return n_columns

    def complete(self, k: Value, responsibilities: View) -> None:
        """Get the columns ready for component k's moments, given its weighted shares."""

    def add_conditional_covariances(self) -> None:
        """Add what gaps give to the second moments, after `complete` for every component."""

    def impute(self, responsibilities: View) -> None:
        """Fill the gaps of the rows, given their (k, rows) memberships."""
