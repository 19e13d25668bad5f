"""Many components in few columns, as two matrix products.

With u = x − origin, a Gaussian's log density is a sum of coefficients times the monomials 1, uᵢ and
uᵢuⱼ, and its moments are sums of shares times the same monomials. These are formed once for all
components, and the products keep the processor busier than many small triangles do.

The terms of such a sum cancel, the more so the farther a component lies from the origin and the
more its columns are correlated. So it is used only for components in which few digits are lost.
"""

from collections.abc import Iterator

from miscela.kernels.gaussian.panel import Panel
from miscela.kernels.gaussian.tiles import BREADTH, TILE, inner_products
from miscela.kernels.staging import View, loop, scratch, spans, when
from miscela.kernels.strips import exp, tiles, total
from miscela.kernels.values import FLOAT64, INT64, Value, Variable, maximum, minimum, where

_FEWEST_ROWS, _FEWEST_COMPONENTS = 1_024, 6  # to repay the coefficients, and the monomials
_MOST_COLUMNS = 12  # with more, it pays better to skip the rows in which a component has no share
_MOST_GROWTH = {False: 1_024, True: 128}  # of the rounding errors, in double and single precision
_FARTHEST = 1e14  # |u|², within which nothing overflows


class Expansion:
    """Does the work of the components that it `covers`, in each panel that has no wild row."""

    def __init__(self, panel: Panel, is_wanted: Value) -> None:
        self.panel, self.job, self.components = panel, panel.job, panel.components
        components = self.components
        is_possible = (
            is_wanted
            & ~(components.is_diagonal | components.is_student)
            & (self.job.whiteners.shape[0] >= _FEWEST_COMPONENTS)
            & (panel.n_rows >= _FEWEST_ROWS)
            & (panel.n_columns <= _MOST_COLUMNS)
        )
        d, k = (where(is_possible, size, 0) for size in (panel.n_columns, components.count))
        self._n_monomials = (d + 1) * (d + 2) // 2
        padded = where(is_possible, (self._n_monomials + TILE - 1) // TILE * TILE, 0)
        self._monomials = panel.lines(padded)
        """1, then each uᵢ, then uᵢuⱼ for j ≤ i, then zeros."""
        self._frame = scratch(panel.kind, 2, d)
        """The origin, and factors that free u of the columns' units."""
        self._coefficients = scratch(panel.kind, padded, k)
        self._sums = scratch(FLOAT64, k, padded)
        self._members = scratch(INT64, 2, k)
        """The components that are covered; and for every component, whether it is."""
        self._work = scratch(FLOAT64, 2 * d + 1, d)
        self._count, self._is_tame = Variable(0), Variable(is_possible)
        with when(is_possible):
            self._prepare()
        self._is_tame.set(self._count > 0)

    @property
    def is_complete(self) -> Value:
        """Whether it covers every component in this panel."""
        return self._is_tame & self._count.equals(self.components.count)

    def covers(self, k: Value) -> Value:
        is_member = Variable(self._is_tame)
        with when(self._is_tame):
            is_member.set(self._members[1, k] > 0)
        return is_member

    def score(self, lines: View) -> None:
        """Set the members' lines to weighted log densities, less the base."""
        panel = self.panel
        with when(self._count > 0):
            squares = panel.variable()
            for at in panel.strips():
                self._expand(at, squares)
                for first, height in tiles(self._count, TILE):
                    sums = [panel.variable() for _ in range(height)]
                    for place in loop(self._n_monomials):
                        monomial = self._monomials[place, at]
                        for i, each in enumerate(sums):
                            each.add_product(self._coefficients[place, first + i], monomial)
                    for i, each in enumerate(sums):
                        lines[self._members[0, first + i], at] = each
            self._is_tame.set(total(squares) < _FARTHEST)

    def add(self, shares: View) -> None:
        """Add the panel's monomials, times the members' lines of weighted memberships."""
        with when(self._is_tame):
            for top in loop(0, self._n_monomials, TILE):
                monomials = [self._monomials[top + i] for i in range(TILE)]
                for first, breadth in tiles(self._count, BREADTH):
                    own = [shares[self._members[0, first + j]] for j in range(breadth)]
                    for j, sums in enumerate(inner_products(own, monomials, self.panel.count)):
                        self._sums.add((first + j, top), sums)

    def finish(self) -> None:
        """Add the sums to the job's, about each component's own origin and in the data's units."""
        job, factors, offsets = self.job, self._frame[1], self._work[0]
        for member in loop(self._count):
            k, sums = self._members[0, member], self._sums[member]
            for j in loop(self.panel.n_columns):
                offsets[j] = self._from_origin(self.components.origins[k, j], j)
            for i in loop(self.panel.n_columns):
                first = sums[1 + i] - sums[0] * offsets[i]
                job.first.add((k, i), first / factors[i])
                for j, place in self._products_with(i):
                    second = sums[place] - offsets[i] * sums[1 + j] - first * offsets[j]
                    job.second.add((k, i, j), second / factors[i] / factors[j])

    def _expand(self, at: Value, squares: Variable) -> None:
        panel, monomials = self.panel, self._monomials
        for i in loop(panel.n_columns):
            u = (panel.columns[i, at] - self._frame[0, i]) * self._frame[1, i]
            monomials[1 + i, at] = u
            squares.add_product(u, u)
            for j, place in self._products_with(i):
                monomials[place, at] = u * monomials[1 + j, at]

    def _products_with(self, i: Value) -> Iterator[tuple[Value, Value]]:
        """Each j ≤ i, with the place of uᵢuⱼ among the monomials."""
        first = 1 + self.panel.n_columns + (i * (i + 1) >> 1)
        for j in loop(i + 1):
            yield j, first + j

    def _from_origin(self, x: Value, j: Value) -> Value:
        offset: Value = (x.to(FLOAT64) - self._frame[0, j]) * self._frame[1, j]
        return offset

    def _prepare(self) -> None:
        panel = self.panel
        self._choose_frame()
        for k in loop(self.components.count):
            is_member = self._set_coefficients(k) < _MOST_GROWTH[self.components.is_rounded]
            self._members[0, self._count], self._members[1, k] = k, is_member
            self._count += is_member.to(INT64)
        self._count.set(where(self._count < _FEWEST_COMPONENTS, 0, self._count))
        for place in loop(self._monomials.shape[0]):
            for member in loop(self._count):
                self._sums[member, place] = 0
            with when(place.equals(0) | (place >= self._n_monomials)):
                for at in spans(0, panel.capacity, panel.lanes):
                    self._monomials[place, at] = place.equals(0)

    def _choose_frame(self) -> None:
        """The origin is the mixture's mean, which a far component with few rows hardly moves."""
        job = self.job
        for j in loop(self.panel.n_columns):
            moment, weight, factor = Variable(0.0), Variable(0.0), Variable(0.0)
            for k in loop(self.components.count):
                share = exp(minimum(job.log_weights[k], 0))
                moment += share * job.means[k, j]
                weight += share
                factor.set(maximum(job.whiteners[k, j, j], factor))
            self._frame[0, j], self._frame[1, j] = moment / weight, factor

    def _set_coefficients(self, k: Value) -> Value:
        """Make component k the next member, and return the growth of its rounding errors.

        With precision P and mean e, in u's frame, that is Σ Pᵢᵢ (eᵢ² + Σᵢᵢ): the size of the terms
        of δ² for one of its own rows.
        """
        job, d, member = self.job, self.panel.n_columns, self._count
        whitener, factors, mean = job.whiteners[k], self._frame[1], self._work[2 * d]
        for j in loop(d):
            mean[j] = self._from_origin(job.means[k, j], j)
        precision = self._work
        for i in loop(d):
            for j, place in self._products_with(i):
                entry = Variable(0.0)
                for row in loop(i, d):
                    entry += (whitener[row, i] / factors[i]) * (whitener[row, j] / factors[j])
                precision[i, j] = precision[j, i] = entry
                self._coefficients[place, member] = entry * where(j < i, -1.0, -0.5)
        constant, growth = Variable(self.components.log_factors[k], FLOAT64), Variable(0.0)
        for i in loop(d):
            slope = Variable(0.0)
            for j in loop(d):
                slope += precision[i, j] * mean[j]
            self._coefficients[1 + i, member] = slope
            constant += -0.5 * slope * mean[i]
            growth += precision[i, i] * (mean[i] * mean[i] + self._variance(whitener, i))
        self._coefficients[0, member] = constant
        return growth

    def _variance(self, whitener: View, i: Value) -> Value:
        """Of uᵢ: the squared length of a row of W⁻¹. Call it for each i in turn."""
        d, variance = self.panel.n_columns, Variable(0.0)
        for j in loop(i + 1):
            entry = Variable(j.equals(i), FLOAT64)
            for between in loop(j, i):
                entry += -whitener[i, between] * self._work[d + between, j]
            self._work[d + i, j] = root = entry / whitener[i, i]
            variance += (root * self._frame[1, i]) * (root * self._frame[1, i])
        return variance
