"""The spaces that are tried for a table, since none suits every table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from miscela.arrays import Floats, Mask
from miscela.clustering.axes import images, independent_axes, principal_axes, relevance
from miscela.clustering.sampling import unround
from miscela.clustering.space import Space, standard_scores
from miscela.clustering.valleys import valley_excess

Distance: TypeAlias = Literal["auto", "euclidean", "cosine"]

VIEWS = ("related", "standard", "independent", "directions", "raw", "logarithms", "shares")

_MOST_LEVELS = 30
# Fewer columns than this may have rows of unit length for other reasons than being embeddings.
_FEWEST_EMBEDDED = 32
# The usual rule of thumb for a highly skewed column.
_SKEWED = 1.0
# In standard deviations. A column is scaled to span this much, too.
_FARTHEST = 4.0
# This many values at each end of a column may be mistakes: they are too few to be a group.
_STRAYS = 2
# With fewer dimensions, a direction or a row's shares keep too little.
_FEWEST_FOR_DIRECTIONS, _FEWEST_FOR_SHARES = 4, 3


class Kinds(NamedTuple):
    """What the user said of the columns."""

    categorical: Sequence[int] = ()
    periods: Mapping[int, float] = {}
    metric: Distance = "auto"
    #: What the differences in a column are multiplied by, where that is not 1.
    importance: Mapping[int, float] = {}


def fit_views(rows: Floats, kinds: Kinds, rng: np.random.Generator) -> Iterator[tuple[str, Space]]:
    """Those of VIEWS that suit these complete, equally weighted rows. The first always does."""
    bare = _bare_space(rows, kinds)
    numbers, n, width = rows[:, bare.numeric], len(rows), len(bare.scales)
    is_embedded = numbers.shape[1] >= _FEWEST_EMBEDDED and np.allclose((numbers**2).sum(1), 1, 0.02)
    is_cosine = numbers.size and (
        kinds.metric == "cosine" or (kinds.metric == "auto" and is_embedded)
    )

    @cache
    def coding(scaling: str, with_logarithms: bool = False) -> Space:
        how = ("cosine", False) if is_cosine else (scaling, with_logarithms)
        return replace(space := _coding(rows, bare, *how), scales=space.scales * importance)

    importance = np.array([kinds.importance.get(at, 1.0) for at in bare.sources.tolist()])
    yield "related", _related(rows, coding("columns", True), importance > 1, rng)
    if width < 2:
        return
    yield "standard", _reduced(rows, coding("standard"), 50)
    straight = coding("standard", True)
    if not kinds.importance:  # which these axes would undo
        stretched = _reduced(rows, straight, min(20, max(2, n // 10)), independent_axes)
        yield "independent", stretched if is_cosine else replace(stretched, scaling="independent")
    if kinds.metric != "euclidean" and width >= _FEWEST_FOR_DIRECTIONS:
        yield (
            "directions",
            replace(_reduced(rows, straight, min(100, n // 4 + 3)), is_directional=True),
        )
    # In the other spaces, the columns' own units decide how much each counts.
    if is_cosine or numbers.shape[1] < 2 or kinds.importance:
        return
    yield "raw", _reduced(rows, coding("shared"), 20)
    if numbers.min() < 0 or are_two_valued(numbers).all():
        return
    if len(coding("shared", True).logged):
        yield "logarithms", _reduced(rows, coding("shared", True), 20)
    if kinds.metric == "auto" and numbers.shape[1] >= _FEWEST_FOR_SHARES:
        shares = _reduced(rows, coding("shares"), 30)
        # In sparse rows, the length that the axes keep tells how many counts a row has.
        yield "shares", replace(shares, is_directional=shares.explained < 0.8)


def are_two_valued(numbers: Floats) -> Mask:
    """Which columns have no value between their least and their greatest."""
    is_inner = (numbers > np.fmin.reduce(numbers)) & (numbers < np.fmax.reduce(numbers))
    return np.asarray(~is_inner.any(0))


def _bare_space(rows: Floats, kinds: Kinds) -> Space:
    """The columns that vary, unscaled."""
    varying = np.flatnonzero(rows.min(0) < rows.max(0)).tolist()
    cyclic = [at for at in varying if at in kinds.periods]
    numeric = sorted({*varying} - {*kinds.categorical, *cyclic})
    coded = sorted({*varying} & {*kinds.categorical})
    levels = [(at, code) for at in coded for code in _common_codes(rows[:, at])]
    width = len(numeric) + len(levels) + 2 * len(cyclic)
    return Space(
        scaling="shared",
        numeric=np.array(numeric, np.intp),
        levels=np.array(levels, np.intp).reshape(-1, 2),
        cyclic=np.array(cyclic, np.intp),
        periods=np.array([kinds.periods[at] for at in cyclic], float),
        logged=np.empty(0, np.intp),
        origins=np.empty(0),
        bounds=np.repeat([[-np.inf], [np.inf]], len(numeric), axis=1),
        scales=np.ones(width),
        donors=np.zeros((1, width)),
        centre=np.zeros(width),
        axes=np.zeros((width, 1)),
        explained=1.0,
    )


def _common_codes(column: Floats) -> list[int]:
    codes, first, counts = np.unique(column, return_index=True, return_counts=True)
    order = np.lexsort((first, -counts))[:_MOST_LEVELS]
    return [int(codes[i]) for i in order if counts[i] > 1]


def _coding(rows: Floats, bare: Space, scaling: str, with_logarithms: bool) -> Space:
    """A space without its axes, in which a numeric column has a variance of about 1."""
    space, p, n_levels = replace(bare, scaling=scaling), len(bare.numeric), len(bare.levels)
    own_scales = {"columns": _by_range, "standard": _by_deviation}.get(scaling)
    if with_logarithms and p:
        numbers = rows[:, bare.numeric]
        origins = _log_origins(numbers) if own_scales else _log_origins(numbers.reshape(-1, 1))
        origins = np.broadcast_to(origins, p)
        logged = np.flatnonzero(~np.isnan(origins))
        space = replace(space, logged=logged, origins=origins[logged])
    coded, scales = space.code(rows), bare.scales.copy()
    if p:
        bounds, scales[:p] = (own_scales or _by_one_scale)(coded[:, :p])
        space = replace(space, bounds=bounds)
    if own_scales is _by_deviation:
        # As in correspondence analysis, a rare category says more than a common one.
        scales[p : p + n_levels] = 1 / np.sqrt(np.maximum(coded[:, p : p + n_levels].mean(0), 0.1))
    circles = coded[:, p + n_levels :].var(0).reshape(2, -1).sum(0)
    scales[p + n_levels :] = np.tile(np.sqrt(1.5 / np.maximum(circles, 1e-12)), 2)
    return replace(space, scales=scales)


def _by_range(numbers: Floats) -> tuple[Floats, Floats]:
    """Groups inflate a column's deviation, but hardly its range (Milligan and Cooper, 1988)."""
    bounds = _by_deviation(numbers)[0]
    ranges = np.ptp(numbers.clip(*bounds), axis=0)
    # Two values are two categories, whose indicators would lie √2 apart.
    return bounds, np.where(are_two_valued(numbers), np.sqrt(2), _FARTHEST) / ranges


def _by_deviation(numbers: Floats) -> tuple[Floats, Floats]:
    values, strays = np.sort(numbers, 0), min(_STRAYS, len(numbers) // 20)
    tamed = values.clip(values[strays], values[-1 - strays])
    tamed = np.where(tamed[0] < tamed[-1], tamed, values)
    centre, reach = tamed.mean(0), _FARTHEST * tamed.std(0)
    return np.array([centre - reach, centre + reach]), _FARTHEST / reach


def _by_one_scale(numbers: Floats) -> tuple[Floats, Floats]:
    bounds = _by_deviation(numbers[:, numbers.min(0) < numbers.max(0)])[0]
    low, high = np.quantile(numbers, [0.01, 0.99])
    low, high = bounds[0].min(initial=low), bounds[1].max(initial=high)
    spread = np.sqrt(numbers.clip(low, high).var(0).mean()) or 1
    p = numbers.shape[1]
    return np.repeat([[low], [high]], p, axis=1), np.full(p, 1 / spread)


def _log_origins(numbers: Floats) -> Floats:
    """Just below a skewed column's least value, wherever its zero is; NaN for any other column."""
    values = np.sort(numbers, 0)
    scores = standard_scores(values)
    is_skewed = ((scores * scores * scores).mean(0) >= _SKEWED) & ~are_two_valued(values)
    n_least = (values == values[0]).sum(0)
    quartiles = values[n_least + (len(values) - n_least) // 4, np.arange(values.shape[1])]
    return np.where(is_skewed, 2 * values[0] - quartiles, np.nan)


def _reduced(
    rows: Floats, space: Space, most: int, find: Callable[[Floats, int], Floats] = principal_axes
) -> Space:
    """With axes that give the points a mean variance of 1."""
    coded = space.code(rows)
    centre = coded.mean(0)
    return replace(space, centre=centre, donors=centre[None]).along(
        find(coded - centre, most), coded
    )


def _related(rows: Floats, space: Space, is_wanted: Mask, rng: np.random.Generator) -> Space:
    """The view in which a column counts as far as it has a valley, or goes with the others."""
    coded, sources = space.code(rows), space.sources
    if not coded.size:
        return space
    discrete = are_two_valued(coded)
    if len(set(sources)) > 3 and space.scaling == "columns":
        weights = relevance(coded - coded.mean(0), sources)
        weights[is_wanted | (~discrete & (valley_excess(unround(coded, rng)) > 0))] = 1
        space = replace(space, scales=space.scales * weights)

    def find(centred: Floats, most: int) -> Floats:
        # With more columns than rows, each predicts itself, and the cells are too many to matter.
        if not discrete.any() or len(discrete) > len(rows):
            return principal_axes(centred, most)
        shared = images(centred, sources, discrete)
        return shared @ principal_axes(centred @ shared, most)

    return _reduced(rows, space, 20, find)
