"""The best form for one column, if the rows' groups were known."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import product

import numpy as np

from miscela import censoring, policy
from miscela.arrays import Array, Floats
from miscela.families.forms import PLAIN, Form, Warp
from miscela.families.rounding import column_steps, heaping_grain

_FEWEST_VALUES, _FEWEST_WARPED = 4, 7  # distinct ones. Fewer have no shape.
_LEAST_SHARE = 0.005  # of the rows, at a limit or a heap
_HEAP, _END = 2.0, 0.75  # times the rows at the next value, for either to be worth a try
_POWERS, _SHIFTED_POWERS = (0.0, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3), (0.0, 1 / 3)
_SHIFTS = 2.0 ** np.arange(-7, 5)  # of the origin from the end, in distances to the median
_MIDDLES, _WIDTHS = (0.2, 0.35, 0.5, 0.65, 0.8), (0.25, 0.5, 1, 2)  # quantiles; quartile ranges
_STEPS = 20  # of EM, for censored cells


class Column:
    """A column of a sample."""

    def __init__(self, cells: Floats, weights: Floats) -> None:
        self._is_seen = ~np.isnan(cells)
        self._cells, self._weights = cells[self._is_seen], weights[self._is_seen]
        is_exact = ~censoring.is_censored(self._cells)
        self._values, codes = np.unique(self._cells[is_exact] + 0.0, return_inverse=True)
        self._counts: Array = np.bincount(codes, self._weights[is_exact])

    def best_form(
        self, memberships: Floats, charge: float, margin: float, with_heaps: bool
    ) -> Form:
        """Each group has its own mean and variance.

        A parameter costs `charge`, as in BIC, and any warp or heap must gain `margin` besides.
        """
        if len(self._values) < _FEWEST_VALUES:
            return PLAIN
        shares, scores = memberships[self._is_seen] * self._weights[:, None], {}
        for form in self._heaps if with_heaps else self._heaps[:1]:
            has_heap, is_special = form.heap is not None, form.is_limited or form.heap is not None
            for warp, score in self._scores(form, shares, charge):
                own = form._replace(warp=warp)
                n_parameters = own.n_parameters + has_heap * shares.shape[1]
                scores[own] = score - n_parameters * charge / 2 - margin * (is_special + bool(warp))
        best = max(scores, key=scores.__getitem__)
        return self.plainest if best == self._heaps[0] else best

    @cached_property
    def plainest(self) -> Form:
        """Heaps on round numbers are a fact of the record, which no criterion is asked about."""
        has_shape = len(self._values) >= _FEWEST_VALUES
        return Form(grain=heaping_grain(self._values, self._counts)) if has_shape else PLAIN

    def log_widths(self, form: Form) -> float:
        """What makes a density of the chances of the cells that this form takes for inexact."""
        return self._inexact(form) * math.log(form.coarseness or 1.0)

    @property
    def heaped_weight(self) -> float:
        """The most that any form would take for inexact."""
        return max(map(self._inexact, self._heaps)) if len(self._values) >= _FEWEST_VALUES else 0.0

    def _inexact(self, form: Form) -> float:
        values, sides = form.bounded(self._cells)
        return float(self._weights @ (np.isnan(values) | (sides != censoring.sides(self._cells))))

    @cached_property
    def _heaps(self) -> list[Form]:
        """With no warp, and with or without each of a floor, a ceiling and a heap."""
        values, counts = self._values, self._counts
        step = float(column_steps(values[:, None])[0])
        is_next = np.diff(values) < 1.5 * step
        beside = np.maximum(np.append(0, counts[:-1] * is_next), np.append(counts[1:] * is_next, 0))
        is_many = counts > max(policy.HANDFUL, _LEAST_SHARE * counts.sum())
        is_end, top = is_many & (counts > _END * beside), np.argmax(counts / (beside + 1))
        floors = [PLAIN.floor, *values[:1][is_end[:1]].tolist()]
        ceilings = [PLAIN.ceiling, *values[-1:][is_end[-1:]].tolist()]
        heaps = [
            None,
            *[values.item(top)] * int(is_many[top] and counts[top] > _HEAP * beside[top]),
        ]
        return [
            Form(None, floor, ceiling, heap, step, self.plainest.grain)
            for floor, ceiling, heap in product(floors, ceilings, heaps)
            if heap not in (floor, ceiling)
        ]

    def _scores(
        self, form: Form, shares: Floats, charge: float
    ) -> Iterator[tuple[Warp | None, float]]:
        """Log-likelihoods, with each value spread over its rounding cell."""
        values, sides = form.bounded(self._cells)
        is_off = ~np.isnan(values)
        masses = np.array([is_off, ~is_off]) @ shares
        constant = (masses * np.log(masses / (masses.sum(0) + 1e-300) + 1e-300)).sum()
        values, sides, shares = values[is_off], sides[is_off], shares[is_off]
        if len(np.unique(values[sides == 0])) < _FEWEST_VALUES - 1:
            return
        warps = [Warp(values.mean(), values.std(), 1.0)]
        if len(self._values) >= _FEWEST_WARPED and _is_misshapen(values, shares, charge):
            warps += _warps(values)
        every, weights = form._replace(warp=Warp(*np.array(warps).T[..., None])), shares.sum(1)
        latent, logs = every.latent(values)
        blurs = every.blur(values[sides == 0], weights[sides == 0])[:, None]
        scores = _log_likelihoods(latent - latent.mean(1, keepdims=True), blurs, sides, shares)
        scores += logs @ (weights * (sides == 0)) + constant - self.log_widths(form)
        yield from zip([None, *warps[1:]], np.nan_to_num(scores, nan=-np.inf), strict=True)


def _is_misshapen(values: Floats, shares: Floats, charge: float) -> bool:
    """Whether Jarque and Bera's statistic, within the groups, promises a gain worth a search."""
    counts, offsets = shares.sum(0) + 1e-300, values[:, None] - values.mean()
    offsets = offsets - (shares * offsets).sum(0) / counts
    offsets /= np.sqrt((shares * offsets**2).sum(0) / counts) + 1e-6 * values.std()
    cubes = shares * offsets * offsets * offsets / counts.sum()
    skewness, excess = cubes.sum(), max((cubes * offsets).sum() - 3, 0)
    return bool(counts.sum() * (skewness**2 / 6 + excess**2 / 24) > charge / 2)


def _warps(values: Floats) -> Iterator[Warp]:
    low, lower, middle, upper, high = np.quantile(values, np.linspace(0, 1, 5)).tolist()
    if low > 0:
        yield from (_rounded(0.0, low / 1000, power) for power in _POWERS)
    for end, power, shift in product((low, high), _SHIFTED_POWERS, _SHIFTS.tolist()):
        distance = shift * (end - middle or end - values.mean().item())
        yield _rounded(end + distance, abs(distance), power)
    for origin, width in product(np.quantile(values, _MIDDLES).tolist(), _WIDTHS * (upper > lower)):
        yield _rounded(origin, width * (upper - lower), 0.0)


def _rounded(origin: float, softness: float, power: float) -> Warp:
    """So that a model gives away no row's value."""
    digits = 1 - math.floor(math.log10(softness))
    return Warp(round(origin, digits), round(softness, digits), power)


def _log_likelihoods(latent: Floats, blurs: Floats, sides: Array, shares: Floats) -> Floats:
    """(warps,) the greatest, of (warps, n) values with a Gaussian for each group."""
    exact, counts = shares * (sides == 0)[:, None], shares.sum(0) + 1e-300
    first, second = latent @ exact, (latent**2 + blurs) @ exact
    means = latent @ shares / counts
    variances = np.maximum((latent**2 + blurs) @ shares / counts - means**2, 1e-300)
    tails: Floats | float = 0.0
    if sides.any():
        from scipy.special import log_ndtr

        # A column has few limits.
        keys = np.where(sides, latent[0] + 1j * sides, 0)
        kinds, at, codes = np.unique(keys, return_index=True, return_inverse=True)
        beyond = np.array([np.bincount(codes, own) for own in shares.T]).T[kinds != 0, None]
        at = at[kinds != 0]
        limits, signs = latent.T[at, :, None], sides[at, None, None]
        for step in range(_STEPS + 1):
            spreads = np.sqrt(variances)
            short = signs * (limits - means) / spreads
            tails = (beyond * (logs := log_ndtr(-short))).sum((0, 2))
            if step < _STEPS:
                shifts = signs * spreads * np.exp(-(short**2) / 2 - logs) / np.sqrt(2 * np.pi)
                squares = variances + means**2 + (limits + means) * shifts
                means = (first + (beyond * (means + shifts)).sum(0)) / counts
                variances = (second + (beyond * squares).sum(0)) / counts - means**2
                variances = np.maximum(variances, 1e-300)
    squares = second - 2 * means * first + means**2 * exact.sum(0)
    terms = np.log(2 * np.pi * variances) * exact.sum(0) + squares.clip(0) / variances
    return np.asarray(tails - terms.sum(1) / 2)
