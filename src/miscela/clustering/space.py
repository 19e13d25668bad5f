"""A space in which groups are sought: a fitted map from a table's rows to a few coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.clustering.blocks import by_blocks

_MEASURED = 3000  # rows, as many as the largest sample has


class Scaling(NamedTuple):
    phrase: str
    has_unit_rows: bool = False
    takes_roots: bool = False


SCALINGS = {
    "columns": Scaling("each column scaled by its range"),
    "standard": Scaling("each column standardised"),
    "independent": Scaling(
        "each column standardised, then stretched along the most bimodal directions"
    ),
    "shared": Scaling("one scale for all columns, which seem to share a unit"),
    "cosine": Scaling("rows scaled to unit length (cosine distance)", True),
    "shares": Scaling(
        "the roots of each row's shares of its total (Hellinger distance)", True, True
    ),
}


@dataclass(frozen=True, eq=False)
class Space:
    """Codes each row, fills its missing values, and projects it.

    The coded columns are the `numeric` ones, then an indicator for each of `levels`, then the
    cosines and last the sines of the `cyclic` ones.
    """

    #: One of SCALINGS.
    scaling: str
    #: (p,) positions of the numeric columns that vary.
    numeric: Integers
    #: (l, 2) a categorical column's position, and one of its codes.
    levels: Integers
    #: (c,) positions of the columns that wrap around, and (c,) their periods.
    cyclic: Integers
    periods: Floats
    #: (m,) positions among `numeric` that become log(x - origin), and (m,) their origins.
    logged: Integers
    origins: Floats
    #: (2, p) where each numeric column is clipped, after any logarithm.
    bounds: Floats
    #: (w,) what each coded column is multiplied by.
    scales: Floats
    #: (t, w) means of many coded rows. The nearest one fills a row's missing values.
    donors: Floats
    #: (w,) and (w, q): a point is (coded - centre) @ axes.
    centre: Floats
    axes: Floats
    #: The share of the coded columns' variance that the axes keep.
    explained: float
    #: Whether a point is then moved to the sphere of radius √q, so that only its direction counts.
    is_directional: bool = False

    @property
    def sources(self) -> Integers:
        """(w,) the table's column that each coded one comes from."""
        return np.concatenate([self.numeric, self.levels[:, 0], self.cyclic, self.cyclic])

    @cached_property
    def keeps_columns(self) -> bool:
        """Whether the axes only scale the coded columns, so that no matrix product is needed."""
        w, q = self.axes.shape
        return w == q and np.array_equal(self.axes, np.diag(self.axes.diagonal()))

    def transform(self, rows: Floats) -> Floats:
        """(n, q) points for (n, d) rows. An unseen category matches none of the seen."""
        return by_blocks(lambda own: self.project(self.code(own)), rows, len(self.scales))

    def complete(self, rows: Floats) -> Floats:
        """(n, w) the coded rows, with their gaps filled."""
        return by_blocks(lambda own: self.fill(self.code(own)), rows, len(self.scales))

    def code(self, rows: Floats) -> Floats:
        """(n, w), with NaN for missing values."""
        return self._with_others(self.straighten(rows).clip(*self.bounds), rows)

    def code_unclipped(self, rows: Floats) -> Floats:
        """With far values left far. Below its bound, a logarithm goes on in a straight line."""
        numbers, floors = self.straighten(rows), self.bounds[0, self.logged]
        ratios = (rows[:, self.numeric[self.logged]] - self.origins) / np.exp(floors)
        numbers[:, self.logged] = np.where(ratios < 1, floors + ratios - 1, numbers[:, self.logged])
        return self._with_others(numbers, rows)

    def _with_others(self, coded: Floats, rows: Floats) -> Floats:
        if len(self.levels) or len(self.cyclic):
            codes = rows[:, self.levels[:, 0]]
            flags = np.where(np.isnan(codes), np.nan, codes == self.levels[:, 1])
            angles = 2 * np.pi * rows[:, self.cyclic] / self.periods
            # Rounded, so that the cosines of 1 and 23 o'clock are seen to be tied.
            coded = np.hstack([coded, flags, np.cos(angles).round(12), np.sin(angles).round(12)])
        coded *= self.scales
        return coded

    def straighten(self, rows: Floats) -> Floats:
        """(n, p) the numeric columns after any logarithm or normalisation."""
        numbers: Floats = np.asarray(rows.take(self.numeric, axis=1), float)
        scaling = SCALINGS[self.scaling]
        if scaling.has_unit_rows:
            return unit_rows(np.sqrt(numbers.clip(0)) if scaling.takes_roots else numbers)
        above = numbers[:, self.logged] - self.origins
        numbers[:, self.logged] = np.log(np.maximum(above, np.finfo(float).tiny))
        return numbers

    def fill(self, coded: Floats) -> Floats:
        missing = np.isnan(coded)
        if not missing.any():
            return coded
        coded, partial = coded.copy(), missing.any(1)
        apart = partial_distances(coded[partial] - self.centre, self.donors - self.centre)
        coded[partial] = np.where(missing[partial], self.donors[apart.argmin(1)], coded[partial])
        return coded

    def project(self, coded: Floats) -> Floats:
        return by_blocks(self._projected, coded)

    def _projected(self, coded: Floats) -> Floats:
        centred = self.fill(coded) - self.centre
        points = centred * self.axes.diagonal() if self.keeps_columns else centred @ self.axes
        return unit_rows(points) * np.sqrt(points.shape[1]) if self.is_directional else points

    def along(self, axes: Floats, coded: Floats) -> "Space":
        """With these axes, scaled so that the first of some coded rows get a mean variance of 1."""
        centred = coded[:_MEASURED] - self.centre
        kept = ((centred @ np.linalg.qr(axes)[0]) ** 2).sum() / ((centred**2).sum() or 1)
        axes = axes / (np.sqrt(np.mean((centred @ axes) ** 2)) or 1)
        return replace(self, axes=axes, explained=float(kept or 1))

    def reaching(self, means: Floats) -> "Space":
        """With bounds that take in these coded rows."""
        p = len(self.numeric)
        ends = np.vstack([self.bounds, means[:, :p] / self.scales[:p]])
        return replace(self, bounds=np.array([ends.min(0), ends.max(0)]))

    def describe(self, names: Sequence[str]) -> list[str]:
        """What was done to the table, a phrase for each step."""
        steps = []
        if logged := [names[at] for at in sorted(self.numeric[self.logged])]:
            named = ", ".join(logged) if len(logged) <= 5 else f"{len(logged)} columns"
            steps.append(f"logarithm of {named}")
        if len(self.numeric):
            steps.append(SCALINGS[self.scaling].phrase)
        if len(self.levels):
            steps.append("an indicator for each category")
        if self.scaling == "columns" and len(set(self.sources)) > 3:
            steps.append("less weight for columns unrelated to the rest")
        if len(self.cyclic):
            steps.append(f"{', '.join(names[at] for at in self.cyclic)} on a circle")
        if self.explained < 1 - 1e-6:
            steps.append(f"{self.axes.shape[1]} dimensions ({self.explained:.0%} of the variance)")
        if self.is_directional:
            steps.append("each row's direction from the mean")
        return steps


def standard_scores(columns: Floats) -> Floats:
    """A constant column has scores of 0."""
    return np.asarray((columns - columns.mean(0)) / np.maximum(columns.std(0), 1e-150))


def unit_rows(values: Array) -> Floats:
    lengths = np.sqrt(np.vecdot(values, values))[:, None]
    if (has_gaps := np.isnan(lengths[:, 0])).any():
        lengths[has_gaps, 0] = np.sqrt(np.nansum(values[has_gaps] ** 2, 1))
    return np.asarray(values / np.where(lengths > 0, lengths, 1))


def partial_distances(gappy: Floats, others: Floats) -> Floats:
    """Squared distances over the columns that each row has, less a constant for each row."""
    return ~np.isnan(gappy) @ (others**2).T - 2 * np.nan_to_num(gappy) @ others.T
