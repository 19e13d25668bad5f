"""New rows against those that a model was fitted to.

They are compared with histograms of the fitted rows, and not with the model, so that a rough fit
raises no alarm. A difference must be beyond chance, and also large enough to matter: with enough
rows, any two months differ.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from miscela import censoring
from miscela.analysis.checks.holdout import Scores
from miscela.analysis.predictions import Predictions
from miscela.arrays import Floats
from miscela.data.blocks import weights_of
from miscela.data.rows import Rows
from miscela.models.baseline import Baseline, BinCounts
from miscela.models.model import FittedModel
from miscela.report.drift import Difference, Drift
from miscela.report.traits import Trait, traits_of
from miscela.words import group_label, short

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 10_000, 1_000, 2_000_000
_CHANCE = 0.05  # a bound on false alarms for a whole table, and a loose one
_LEAST_EFFECT = 0.1  # Cohen's h: from 50% to 55%, or from 1% to 2.3%
_MOST_OPTIMISM = 0.5
_OUTLIERS_PULL = 0.5  # standard deviations, on a mean
_RARE = 0.03
_ASSUMED_ROWS = 100  # where a model does not say how many it was fitted to


def baseline_of(model: FittedModel, data: Rows, n_parameters: int | None, seed: int) -> Baseline:
    n_used, k, d = data.census.n_used, len(model.weights), len(model.columns)
    size = min(max(min(_MOST_ROWS, _MOST_CELLS // d), _FEWEST_ROWS), n_used)
    chosen = np.sort(np.random.default_rng(seed).choice(n_used, size, replace=False))
    block = data.take(chosen)
    rows, weights = np.asarray(block.rows, np.float64), weights_of(block)
    weights = weights * _worth(_sums(weights), are_counts=size == n_used)
    columns = [
        BinCounts.of_numbers(x, weights)
        if names is None
        else BinCounts.of_codes(x, weights, len(names))
        for x, names in zip(model._as_modelled(rows).T, model._schema.categories, strict=True)
    ]
    found = model._evaluate(model._coded(rows), with_memberships=False)
    groups = BinCounts.of_codes(found.groups % (k + 1), weights, k)
    if not model._is_scored:
        return Baseline(columns, groups, None, 0.0)
    misfits = -model._score.sign * found.log_density
    n_rows = weights.sum() * n_used / size
    # Akaike's: a nat for each parameter. In k-means a nat is twice the variance of a column.
    nat = 1.0 if model._density else 2 * np.average(misfits, weights=weights) / d
    gain = (n_parameters or k * d) * nat / n_rows
    spread = np.subtract(*np.quantile(misfits, [0.84, 0.16])) / 2
    if gain >= _MOST_OPTIMISM * spread:
        return Baseline(columns, groups, None, _MOST_OPTIMISM)
    return Baseline(columns, groups, BinCounts.of_numbers(misfits, weights), float(gain / spread))


def _sums(weights: Floats) -> Floats:
    """Of the weights, of their squares, and of their fractional parts."""
    return np.array([weights.sum(), weights @ weights, (weights % 1).sum()])


def _worth(sums: Floats, are_counts: bool = True) -> float:
    """The independent rows in a unit of weight: one if weights count rows, and otherwise Kish's."""
    total, squares, fractions = sums
    return 1.0 if are_counts and not fractions else total / squares


class DriftCheck:
    def __init__(self, model: FittedModel, names: Sequence[str]) -> None:
        self._model, self._names, self._sums = model, names, np.zeros(3)
        self._n_rows, self._has_values = 0, np.zeros(len(names), bool)
        if baseline := model._baseline:
            every = filter(None, [*baseline.columns, baseline.groups, baseline.misfits])
            self._histograms = dict(enumerate(every))
            self._means: dict[int, _Mean] = {}
        else:
            self._histograms, self._means = _expected(model)
        self._counts = {at: np.zeros_like(own.counts) for at, own in self._histograms.items()}

    def add(self, predictions: Predictions) -> None:
        model, batch = self._model, predictions.batch
        values = np.array(model._as_modelled(batch.values))
        for at, known in enumerate(model._schema.categories):
            if known is not None:
                has_cell = batch.table.frame[self._names[at]].is_not_null().to_numpy()
                values[has_cell & np.isnan(values[:, at]), at] = len(known)
        # As in a fit, a row with no value counts for nothing.
        weights = batch.weights * ~np.isnan(values).all(1)
        self._sums += _sums(weights)
        self._has_values |= weights @ ~np.isnan(values) > 0
        self._n_rows += int(np.count_nonzero(weights))
        every = [*values.T, predictions.bins, -model._score.sign * predictions.scores]
        for at, histogram in self._histograms.items():
            self._counts[at] += histogram.bin(every[at], weights)
        for at, mean in list(self._means.items()):
            mean.new.add(values[:, at] - mean.value, weights * ~np.isnan(values[:, at]))
            if censoring.has_censored(batch.values[:, at]):
                del self._means[at]

    def result(self) -> Drift:
        chance = _CHANCE / (len(self._names) + 2)
        found = [*self._of_histograms(chance), *self._of_means(chance), *self._of_empty_columns()]
        found.sort(key=lambda each: (each.column is None, -abs(each.size)))
        return Drift(found, self._n_rows, self._model._baseline is not None)

    def _of_histograms(self, chance: float) -> Iterator[Difference]:
        model, d, baseline = self._model, len(self._names), self._model._baseline
        optimism = baseline.optimism if baseline else 0.0
        for at, histogram in self._histograms.items():
            kind: Literal["column", "groups", "fit"]
            if at < d:
                kind, column, allowance = "column", self._names[at], 0.0
                events = _of_column(histogram, model._schema.categories[at], bool(baseline))
            elif at == d:
                kind, column, allowance, events = "groups", None, optimism / 2, _of_groups(model)
            else:
                kind, column, allowance, events = "fit", None, optimism, _of_fit(histogram, model)
            counts = np.array([histogram.counts, self._counts[at] * _worth(self._sums)])
            if plainest := _plainest(events, counts, chance, allowance):
                yield Difference(kind, column, *plainest)

    def _of_empty_columns(self) -> Iterator[Difference]:
        """Without a baseline, all that is known of the gaps is that each column had values."""
        if self._model._baseline is None and self._n_rows >= _ASSUMED_ROWS:
            for at in np.flatnonzero(~self._has_values).tolist():
                yield Difference("column", self._names[at], "have no value", math.nan, 1.0, math.pi)

    def _of_means(self, chance: float) -> Iterator[Difference]:
        for at, (value, spread, least, n_fitted, new) in self._means.items():
            if not new.weight:
                continue
            # A heavy tail shows in one sample and not in the other.
            wide = max(spread, new.spread) if math.isfinite(spread) else new.spread
            # Bernstein's bound, since the mean of a few skewed values is far from normal.
            share = math.log(2 / chance) * (1 / (new.weight * _worth(self._sums)) + 1 / n_fitted)
            limit = wide * max(math.sqrt(2 * share) + share, least)
            if abs(new.mean) > limit + 1e-6 * abs(value) * (wide == 0):
                size = new.mean / (wide or abs(new.mean))
                yield Difference("mean", self._names[at], "", value, value + new.mean, size)


class _Mean(NamedTuple):
    """What a model expects of a column, and how far the new values lie from that."""

    value: float
    spread: float
    least_shift: float
    n_fitted: float
    new: Scores


def _expected(model: FittedModel) -> tuple[dict[int, BinCounts], dict[int, _Mean]]:
    """Even a rough fit has about the means of its rows, and their shares of each category."""
    shown = model._pictured()[0]._marginal(range(len(model.columns)))
    density, weights = model._density, shown.weights
    n_fitted = float(_ASSUMED_ROWS)
    if density and density.counts is not None:
        n_fitted = min(n_fitted, max(density.counts.sum(), 1))

    def counts_of(shares: Floats) -> BinCounts:
        # A rare category may have had one row, which bounds how many there are sure to have been.
        rarest = shares[shares > 0].min()
        n_rows = min(n_fitted, 1 / rarest) if rarest < _RARE else n_fitted
        return BinCounts(None, np.append(n_rows * shares, [0, 0]))

    histograms = {at: counts_of(weights @ x / weights.sum()) for at, x in shown._tables.items()}

    def mean_of(trait: Trait) -> _Mean:
        spares_outliers = trait.family.is_robust or bool(density and density.noise)
        with np.errstate(invalid="ignore"):
            value, spread = trait.overall
        return _Mean(value, spread, _OUTLIERS_PULL * spares_outliers, n_fitted, Scores())

    return histograms, {x.position: mean_of(x) for x in traits_of(shown) if x.category is None}


class _Event(NamedTuple):
    """A kind of row: one that falls in the bins of a histogram from `start` up to `stop`."""

    words: str
    start: int
    stop: int
    may_fall: bool = True
    """Whether it counts if there are fewer."""
    n_expected: float = 0.0
    """How many to allow for among the fitted rows, though they had none."""


def _plainest(
    events: Iterable[_Event], counts: Floats, chance: float, allowance: float
) -> tuple[str, float, float, float] | None:
    """By the G-test of each, with Chernoff's bound and Bonferroni's.

    `counts` are (2, bins), before and now. A change in a share up to the allowance is expected.
    """
    words, starts, stops, may_fall, n_expected = zip(*events, strict=True)
    below, tiny = np.insert(counts.cumsum(1), 0, 0, axis=1), np.finfo(float).tiny
    sizes = below[:, stops] - below[:, starts]
    sizes[0] += n_expected
    # Gaps, in the last bin, are a share of all the rows. All else is one of those with a value.
    n, m = totals = below[:, np.maximum(stops, counts.shape[1] - 1)]
    before, now = np.clip(sizes / (totals + tiny), 0, 1)
    allowed = before + np.clip(now - before, -allowance, allowance)
    pooled = (n * allowed + m * now) / (n + m + tiny)
    evidence = n * _divergence(allowed, pooled) + m * _divergence(now, pooled)
    start, limit, end = 2 * np.arcsin(np.sqrt(np.clip([before, allowed, now], 0, 1)))
    is_plain = evidence > math.log(len(words) / chance)
    is_plain &= (abs(end - limit) >= _LEAST_EFFECT) & ((now > before) | may_fall)
    if not is_plain.any():
        return None
    # A kind and its opposite are equally plain, and the one that grew is easier to read.
    at = np.where(is_plain, evidence * (1 + 1e-6 * (now > before)), 0).argmax()
    return words[at], float(before[at]), float(now[at]), float(end[at] - start[at])


def _divergence(p: Floats, q: Floats) -> Floats:
    from scipy.special import rel_entr

    q = np.clip(q, 1e-15, 1 - 1e-15)
    return np.asarray(rel_entr(p, q) + rel_entr(1 - p, 1 - q))


def _of_column(
    histogram: BinCounts, categories: Sequence[str] | None, knows_gaps: bool
) -> Iterator[_Event]:
    last = len(histogram.counts) - 1
    if histogram.cuts is not None:
        # Any two cuts, which shows a change of place, of spread or of one mode.
        cuts = ["", *(f"{cut:.12g}" for cut in histogram.cuts), ""]
        for (start, low), (stop, high) in combinations(enumerate(cuts), 2):
            side = f"between {low} and {high}" if low else f"below {high}"
            yield _Event(f"lie {side}" if high else f"lie above {low}", start, stop)
    if categories is not None:
        for at, name in enumerate(categories):
            yield _Event(f"are {short(name)!r}", at, at + 1)
        # As many rows are of unseen categories as are of those seen once (Good, 1953).
        known = histogram.counts[:-2]
        n_once = known @ (known < 1.5 * known.min(where=known > 0, initial=1))
        yield _Event("are of a new category", last - 1, last, False, n_once)
    if knows_gaps:
        yield _Event("have no value", last, last + 1)


def _of_groups(model: FittedModel) -> Iterator[_Event]:
    for group in range(k := len(model.weights)):
        yield _Event(f"are in group {group_label(group, model._group_names)}", group, group + 1)
    yield _Event("are noise", k, k + 1)


def _of_fit(histogram: BinCounts, model: FittedModel) -> Iterator[_Event]:
    assert histogram.cuts is not None
    sign, last = model._score.sign, len(histogram.counts) - 1
    words = f"fit poorly, with a {model._score.noun} {'below' if sign > 0 else 'above'}"
    for start, cut in enumerate(histogram.cuts, 1):
        yield _Event(f"{words} {-sign * cut:z.4g}", start, last, may_fall=False)
