"""The space in which groups are sought: a fitted map from a table's rows to a few coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy import linalg, special

from miscela.arrays import Floats, Integers, Mask
from miscela.clustering.valleys import find_valleys

Distance: TypeAlias = Literal["auto", "euclidean", "cosine"]

_MOST_DIMENSIONS = 20
_MOST_LEVELS = 30
# Fewer columns than this may have like ranges by chance.
_FEWEST_SHARING = 32
# The usual rule of thumb for a highly skewed column.
_SKEWED = 1.0
# In standard deviations. A column is scaled to span this much, too.
_FARTHEST = 4.0
# This many values at each end of a column may be mistakes: they are too few to be a group.
_STRAYS = 2
_MOST_DONORS = 64
_BLOCK = 512
# The chance that an unrelated category is taken for a related one.
_CHANCE = 0.01
# A column's indicators sum to 1, so a regression on them needs at least a little ridge.
_LEAST_RIDGE = 0.01


@dataclass(frozen=True, eq=False)
class Space:
    """Codes each row, fills its missing values, and projects it.

    The coded columns are the `numeric` ones, then an indicator for each of `levels`.
    """

    #: "columns" if each has its own scale, "shared" if they share a unit, or "cosine".
    scaling: str
    #: (p,) positions of the numeric columns that vary.
    numeric: Integers
    #: (l, 2) a categorical column's position, and one of its codes.
    levels: Integers
    #: (m,) positions among `numeric` that become log(x - origin), and (m,) their origins.
    logged: Integers
    origins: Floats
    #: (2, p) where each numeric column is clipped, after any logarithm.
    bounds: Floats
    #: (p + l,) what each coded column is multiplied by.
    scales: Floats
    #: (c, p + l) typical coded rows. The nearest one fills a row's missing values.
    donors: Floats
    #: (p + l,) and (p + l, q): a point is (coded - centre) @ axes.
    centre: Floats
    axes: Floats
    #: The share of the coded columns' variance that the axes keep.
    explained: float

    @property
    def sources(self) -> Integers:
        """(p + l,) the table's column that each coded one comes from."""
        return np.concatenate([self.numeric, self.levels[:, 0]])

    @property
    def weighs_columns(self) -> bool:
        """Whether there are enough columns, on scales of their own, to tell the unrelated ones."""
        return self.scaling == "columns" and len(set(self.sources)) > 3

    def transform(self, rows: Floats) -> Floats:
        """(n, q) points for (n, d) rows. An unseen category matches none of the seen."""
        return self.project(self.code(rows))

    def code(self, rows: Floats) -> Floats:
        """(n, p + l), with NaN for missing values."""
        numbers = self.straighten(rows).clip(*self.bounds)
        codes = rows[:, self.levels[:, 0]]
        flags = np.where(np.isnan(codes), np.nan, codes == self.levels[:, 1])
        coded: Floats = np.hstack([numbers, flags])
        return coded * self.scales

    def straighten(self, rows: Floats) -> Floats:
        """(n, p) the numeric columns after any logarithm or normalisation."""
        numbers: Floats = np.asarray(rows.take(self.numeric, axis=1), float)
        if self.scaling == "cosine":
            lengths = _lengths(numbers)
            return numbers / np.where(lengths > 0, lengths, 1)
        above = numbers[:, self.logged] - self.origins
        numbers[:, self.logged] = np.log(np.maximum(above, np.finfo(float).tiny))
        return numbers

    def fill(self, coded: Floats) -> Floats:
        missing = np.isnan(coded)
        if not missing.any():
            return coded
        coded, partial = coded.copy(), missing.any(1)
        nearest = _nearest(coded[partial] - self.centre, self.donors - self.centre)
        coded[partial] = np.where(missing[partial], self.donors[nearest], coded[partial])
        return coded

    def project(self, coded: Floats) -> Floats:
        return (self.fill(coded) - self.centre) @ self.axes

    def describe(self, names: Sequence[str]) -> list[str]:
        """What was done to the table, a phrase for each step."""
        steps = []
        if logged := [names[at] for at in sorted(self.numeric[self.logged])]:
            named = ", ".join(logged) if len(logged) <= 5 else f"{len(logged)} columns"
            steps.append(f"logarithm of {named}")
        if len(self.numeric):
            steps.append(SCALINGS[self.scaling])
        if len(self.levels):
            steps.append("an indicator for each category")
        # Principal axes are orthogonal unless they include the regressions.
        products = self.axes.T @ self.axes
        if not np.allclose(
            products, products[0, 0] * np.eye(len(products)), 0, 1e-6 * products.max()
        ):
            steps.append("categories counted as far as other columns predict them")
        if self.weighs_columns:
            steps.append("less weight for columns unrelated to the rest")
        if self.explained < 1 - 1e-6:
            kept = f"{self.explained:.0%} of the variance"
            steps.append(f"{self.axes.shape[1]} principal components ({kept})")
        return steps


SCALINGS = {
    "columns": "each column scaled by its range",
    "shared": "one scale for all columns, which seem to share a unit",
    "cosine": "rows scaled to unit length (cosine distance)",
}


def fit_space(
    rows: Floats, categorical: Sequence[int], metric: Distance, rng: np.random.Generator
) -> Space:
    """Choose the transform for a sample of equally weighted rows."""
    varies = np.fmin.reduce(rows) < np.fmax.reduce(rows)
    varying = [i for i in _canonical_order(rows, categorical) if varies[i]]
    numeric = np.array([i for i in varying if i not in categorical], np.intp)
    pairs = [(i, code) for i in varying if i in categorical for code in _common_codes(rows[:, i])]
    levels = np.array(pairs, np.intp).reshape(-1, 2)
    p, width = len(numeric), len(numeric) + len(levels)
    scaling = _choose_scaling(rows[:, numeric], metric)
    logged, origins = _choose_logarithms(rows[:, numeric], scaling)
    space = Space(
        scaling=scaling,
        numeric=numeric,
        levels=levels,
        logged=logged,
        origins=origins,
        bounds=np.zeros((2, p)),
        scales=np.ones(width),
        donors=np.zeros((1, width)),
        centre=np.zeros(width),
        axes=np.zeros((width, 1)),
        explained=1.0,
    )
    if not width:
        return space

    numbers, scales, discrete = space.straighten(rows), np.ones(width), np.arange(width) >= p
    if scaling == "columns":
        bounds = np.reshape([*map(_bounds, numbers.T)], (-1, 2)).T
        # Two groups inflate a column's standard deviation, but hardly its range (Milligan and
        # Cooper, 1988), so this favours the columns that have groups.
        low, high = np.nanmin(numbers, 0), np.nanmax(numbers, 0)
        ranges = high.clip(*bounds) - low.clip(*bounds)
        # Two values are two categories, whose indicators would lie √2 apart.
        binary = are_two_valued(numbers)
        scales[:p] = np.where(binary, np.sqrt(2) / (high - low), _FARTHEST / ranges)
        discrete[:p] = binary
    else:
        low, high = np.nanmin(numbers), np.nanmax(numbers)
        bounds = np.repeat([[2 * low - high], [2 * high - low]], p, axis=1)
        scales[:p] = 1 / (np.sqrt(np.nanvar(numbers, 0).mean()) or 1)
    space = replace(space, bounds=bounds, scales=scales)
    if space.weighs_columns:
        relevance = _relevance(space.code(rows), space.sources)
        relevance[:p][find_valleys(space.straighten(unround(rows, space, rng)))] = 1
        space = replace(space, scales=scales * relevance)

    coded = space.code(rows)
    centre = np.nanmean(coded, 0)
    space = replace(space, centre=centre, donors=centre + _choose_donors(coded - centre, rng))
    centred = space.fill(coded) - centre
    # With more columns than rows, each predicts itself, and the cells are too many to matter.
    if not discrete.any() or width > len(rows):
        axes, explained = _principal_axes(centred)
    else:
        images = _images(centred, space.sources, discrete)
        axes, explained = _principal_axes(centred @ images)
        axes = images @ axes
    return replace(space, axes=axes, explained=explained)


def unround(
    rows: Floats, space: Space, rng: np.random.Generator, widest: Floats | float = np.inf
) -> Floats:
    """Spread each number over the interval that rounds to it, lest each value look like a group."""
    rows, widths = rows.copy(), np.minimum(_steps(rows, space), widest)
    rows[:, space.numeric] += widths * rng.uniform(-0.5, 0.5, (len(rows), len(widths)))
    return rows


def blur(rows: Floats, space: Space, rng: np.random.Generator) -> tuple[Floats, bool]:
    """The rows' points, with numbers and indicators unrounded, and whether that closed every gap.

    The noise is held to half a column's standard deviation, or it would drown sparse columns.
    """
    limits = np.sqrt(3) * np.nanstd(rows[:, space.numeric], 0)
    coded = space.fill(space.code(unround(rows, space, rng, limits)))
    flags = coded[:, len(limits) :]
    flags += np.sqrt(3) * flags.std(0) * rng.uniform(-0.5, 0.5, flags.shape)
    # This settles ties, which rounding errors would otherwise settle by a column's unit.
    points = rng.normal(space.project(coded), 1e-6)
    return points, all(_steps(rows, space) <= limits) and not flags.size


def are_two_valued(numbers: Floats) -> Mask:
    """Which columns have no value between their least and their greatest."""
    is_inner = (numbers > np.nanmin(numbers, 0)) & (numbers < np.nanmax(numbers, 0))
    return np.asarray(~is_inner.any(0))


def skew_signs(points: Floats) -> Integers:
    """What turns each axis towards the longer tail, since a solver may give it either sign."""
    return np.where((points**3).sum(0) < 0, -1, 1)


def _steps(rows: Floats, space: Space) -> Floats:
    steps = np.diff(np.sort(rows.T[space.numeric]))
    return np.asarray(steps.min(1, where=steps > 0, initial=np.inf))


def _canonical_order(rows: Floats, categorical: Sequence[int]) -> list[int]:
    """An order that the columns' places, units and codes do not affect, for the random draws."""

    def pattern(i: int) -> bytes:
        _, first, ranks = np.unique(rows[:, i], return_index=True, return_inverse=True)
        return bytes((first[ranks] if i in categorical else ranks).tobytes())

    return sorted(range(rows.shape[1]), key=pattern)


def _common_codes(column: Floats) -> list[int]:
    codes, first, counts = np.unique(column[~np.isnan(column)], True, return_counts=True)
    order = np.lexsort((first, -counts))[:_MOST_LEVELS]
    return [int(codes[i]) for i in order if counts[i] > 1]


def _lengths(numbers: Floats) -> Floats:
    return np.asarray(np.sqrt(np.nansum(numbers**2, 1, keepdims=True)))


def _choose_scaling(numbers: Floats, metric: Distance) -> str:
    if metric == "cosine" and numbers.size:
        return "cosine"
    if numbers.shape[1] < _FEWEST_SHARING:
        return "columns"
    ranges = np.nanmax(numbers, 0) - np.nanmin(numbers, 0)
    if ranges.max() > 10 * np.quantile(ranges, 0.25):
        return "columns"
    has_unit_rows = np.allclose(_lengths(numbers), 1, atol=0.01)
    return "cosine" if metric == "auto" and has_unit_rows else "shared"


def _choose_logarithms(numbers: Floats, scaling: str) -> tuple[Integers, Floats]:
    if scaling == "columns":
        origins = np.array([_log_origin(column) for column in numbers.T])
    else:
        # Of the tables with one unit, only counts have a spread that grows with their level.
        counts = scaling == "shared" and not np.nan_to_num(numbers % 1).any()
        origins = np.full(numbers.shape[1], _log_origin(numbers.ravel()) if counts else np.nan)
    logged = np.flatnonzero(~np.isnan(origins))
    return logged, origins[logged]


def _log_origin(column: Floats) -> float:
    """Just below a skewed column's least value, wherever its zero is; NaN for any other column."""
    values = column[~np.isnan(column)]
    above, deviations = values - values.min(), values - values.mean()
    if len(np.unique(values)) < 3 or np.mean(deviations**3) < _SKEWED * values.std() ** 3:
        return np.nan
    return float(values.min() - np.quantile(above[above > 0], 0.25))


def _bounds(column: Floats) -> tuple[float, float]:
    values = np.sort(column[~np.isnan(column)])
    strays = min(_STRAYS, len(values) // 20)
    tamed = np.clip(values, values[strays], values[-1 - strays])
    tamed = tamed if tamed[0] < tamed[-1] else values
    centre, reach = tamed.mean(), _FARTHEST * tamed.std()
    return centre - reach, centre + reach


def _relevance(coded: Floats, sources: Integers) -> Floats:
    """The root of each column's strongest correlation with another. Groups correlate columns."""
    centred = np.nan_to_num(coded - np.nanmean(coded, 0))
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    strongest = np.empty(len(sources))
    for start in range(0, len(sources), _BLOCK):
        block = slice(start, start + _BLOCK)
        correlations = np.abs(centred[:, block].T @ centred)
        strongest[block] = (correlations * (sources[block, None] != sources)).max(1)
    # Correlations that chance could give are all alike.
    return np.sqrt(np.maximum(strongest, min(1, 3 / np.sqrt(len(coded)))))


def _images(centred: Floats, sources: Integers, discrete: Mask) -> Floats:
    """The linear map that replaces each discrete column by its regression on the other columns.

    This is the column's *image* (Guttman, 1953). What the column shares with the rest is kept,
    and the remainder, which would only cut the rows into its cells, is not.
    """
    n, d = centred.shape
    lengths = np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    correlations = centred.T @ centred / lengths / lengths[:, None]
    related = ~discrete
    for source in np.unique(sources[discrete]):
        own = sources == source
        pairs = np.abs(correlations[np.ix_(own, ~own)])
        limit = -special.ndtri(_CHANCE / (2 * max(pairs.size, 1))) / np.sqrt(n)
        related[own] = (pairs > limit).any()
    if not related.any():
        return np.eye(d)

    kept = np.flatnonzero(related)
    ridge = max(len(kept) / n, _LEAST_RIDGE) * np.eye(len(kept))
    precision = np.linalg.inv(correlations[np.ix_(kept, kept)] + ridge)
    images = np.diag(1.0 * ~discrete)
    for source in np.unique(sources[discrete & related]):
        own = sources[kept] == source
        slopes = -np.linalg.solve(precision[np.ix_(own, own)], precision[np.ix_(own, ~own)])
        images[np.ix_(kept[~own], kept[own])] = slopes.T
    return np.asarray(images * lengths / lengths[:, None])


def _nearest(centred: Floats, donors: Floats) -> Integers:
    """The nearest donor to each row, over the columns that the row has."""
    squares = ~np.isnan(centred) @ (donors**2).T
    return np.asarray((squares - 2 * np.nan_to_num(centred) @ donors.T).argmin(1))


def _choose_donors(centred: Floats, rng: np.random.Generator) -> Floats:
    """Centres from k-means on the values present. A mean would fill in between the groups."""
    present, values = ~np.isnan(centred), np.nan_to_num(centred)
    donors = values[rng.permutation(len(values))[: max(1, min(_MOST_DONORS, len(values) // 10))]]
    for _ in range(5):
        members = np.eye(len(donors))[_nearest(centred, donors)].T
        counts = members @ present
        donors = np.where(counts > 0, members @ values / np.maximum(counts, 1), donors)
    return donors


def _principal_axes(centred: Floats) -> tuple[Floats, float]:
    """Axes that give the points a mean variance of 1, and the share of the variance kept."""
    n, d = centred.shape
    gram = centred.T @ centred if d <= n else centred @ centred.T
    if np.trace(gram) < 1e-20:
        return np.zeros((d, 1)), 1.0
    wanted = [max(0, len(gram) - _MOST_DIMENSIONS), len(gram) - 1]
    squares, vectors = linalg.eigh(gram, subset_by_index=wanted)
    kept = np.flatnonzero(squares > 1e-9 * squares[-1])[::-1]
    squares, vectors = squares[kept], vectors[:, kept]
    axes = vectors if d <= n else centred.T @ vectors / np.sqrt(squares)
    axes = axes * skew_signs(centred @ axes)
    return axes / np.sqrt(squares.mean() / n), float(squares.sum() / np.trace(gram))
