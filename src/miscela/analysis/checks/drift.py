"""New rows against those that a model was fitted to.

They are compared with histograms of the fitted rows, and not with the model, so that a rough fit
raises no alarm. A difference must be beyond chance, and also large enough to matter: with enough
rows, any two months differ.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from miscela import censoring
from miscela.analysis.checks.holdout import Scores
from miscela.analysis.predictions import Predictions
from miscela.arrays import Floats
from miscela.data.rows import Rows
from miscela.fitting.sample import weights_of
from miscela.models.baseline import Baseline, BinCounts
from miscela.models.model import FittedModel
from miscela.report.drift import Difference, Drift
from miscela.report.traits import Trait, traits_of
from miscela.words import NOISE, group_label, short

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 10_000, 1_000, 2_000_000
_CHANCE = 0.05  # a bound on false alarms for a whole table, and a loose one
_LEAST_EFFECT = 0.1  # Cohen's h: from 50% to 55%, or from 1% to 2.3%
_MOST_OPTIMISM = 0.5
_OUTLIERS_PULL = 0.5  # standard deviations, on a mean
_RARE = 0.03
_ASSUMED_ROWS = 100  # where a model does not say how many it was fitted to


def baseline_of(model: FittedModel, data: Rows, n_parameters: int | None, seed: int) -> Baseline:
    n_used, (k, d) = data.census.n_used, model.means.shape
    size = min(max(min(_MOST_ROWS, _MOST_CELLS // d), _FEWEST_ROWS), n_used)
    chosen = np.sort(np.random.default_rng(seed).choice(n_used, size, replace=False))
    block = data.take(chosen)
    rows, weights = np.asarray(block.rows, np.float64), weights_of(block)
    weights = weights * _Independent().add(weights).scale(are_counts=size == n_used)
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


class _Independent:
    """How many independent rows some weighted ones are worth."""

    def __init__(self) -> None:
        self._total = self._squares = 0.0
        self._are_whole = True

    def add(self, weights: Floats) -> "_Independent":
        self._total += float(weights.sum())
        self._squares += float(weights @ weights)
        self._are_whole &= not (weights % 1).any()
        return self

    def scale(self, are_counts: bool = True) -> float:
        """For each unit of weight: one if the weights count rows, and otherwise Kish's."""
        return 1.0 if are_counts and self._are_whole else self._total / self._squares


class DriftCheck:
    def __init__(self, model: FittedModel, names: Sequence[str]) -> None:
        self._model, self._names, self._size = model, names, _Independent()
        self._n_rows, self._has_values = 0, np.zeros(len(names), bool)
        if baseline := model._baseline:
            self._histograms = dict(enumerate([*baseline.columns, baseline.groups]))
            self._histograms |= {len(names) + 1: baseline.misfits} if baseline.misfits else {}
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
        self._size.add(weights)
        self._has_values |= weights @ ~np.isnan(values) > 0
        self._n_rows += int(np.count_nonzero(weights))
        groups = predictions.groups % (len(model.weights) + 1)
        every = [*values.T, groups, -model._score.sign * predictions.scores]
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
        allowances = {d: optimism / 2, d + 1: optimism}
        for at, histogram in self._histograms.items():
            counts = self._counts[at] * self._size.scale()
            kind: Literal["column", "groups", "fit"] = "column"
            if at < d:
                events = _of_column(histogram, counts, model._schema.categories[at], bool(baseline))
            elif at == d:
                labels = (group_label(x, model._group_names) for x in range(len(model.weights)))
                words = [*(f"are in group {x}" for x in labels), f"are {group_label(NOISE)}"]
                kind, events = "groups", _each_bin(histogram.counts, counts, words)
            else:
                kind, events = "fit", _upper_tails(histogram, counts, model)
            if plainest := events.plainest(chance, allowances.get(at, 0.0)):
                yield Difference(kind, self._names[at] if at < d else None, *plainest)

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
            share = math.log(2 / chance) * (1 / (new.weight * self._size.scale()) + 1 / n_fitted)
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
            value, spread = trait.overall(weights)
        return _Mean(value, spread, _OUTLIERS_PULL * spares_outliers, n_fitted, Scores())

    return histograms, {x.position: mean_of(x) for x in traits_of(shown) if x.category is None}


class _Events(NamedTuple):
    """Kinds of row, with how many there are of each and out of how many, before and now."""

    words: Sequence[str]
    before: Floats
    now: Floats
    """(2, kinds)."""
    may_fall: NDArray[np.bool_] | bool = True
    """Whether it counts if there are fewer."""

    def plainest(self, chance: float, allowance: float) -> tuple[str, float, float, float] | None:
        """By the G-test of each, with Chernoff's bound and Bonferroni's.

        A change in a share up to the allowance is to be expected.
        """
        (n, m), tiny = (self.before[1], self.now[1]), np.finfo(float).tiny
        before, now = (np.clip(x / (total + tiny), 0, 1) for x, total in (self.before, self.now))
        allowed = before + np.clip(now - before, -allowance, allowance)
        pooled = (n * allowed + m * now) / (n + m + tiny)
        evidence = n * _divergence(allowed, pooled) + m * _divergence(now, pooled)
        start, limit, end = 2 * np.arcsin(np.sqrt(np.clip([before, allowed, now], 0, 1)))
        is_plain = evidence > math.log(len(self.words) / chance)
        is_plain &= (abs(end - limit) >= _LEAST_EFFECT) & ((now > before) | self.may_fall)
        if not is_plain.any():
            return None
        # A kind and its opposite are equally plain, and the one that grew is easier to read.
        at = int(np.where(is_plain, evidence * (1 + 1e-6 * (now > before)), 0).argmax())
        return self.words[at], float(before[at]), float(now[at]), float(end[at] - start[at])


def _divergence(p: Floats, q: Floats) -> Floats:
    from scipy.special import rel_entr

    q = np.clip(q, 1e-15, 1 - 1e-15)
    return np.asarray(rel_entr(p, q) + rel_entr(1 - p, 1 - q))


def _out_of(counts: Floats, total: float) -> Floats:
    return np.array([counts, np.full(len(counts), total)])


def _each_bin(before: Floats, now: Floats, words: Sequence[str]) -> _Events:
    return _Events(
        words, _out_of(before[:-1], before[:-1].sum()), _out_of(now[:-1], now[:-1].sum())
    )


def _of_column(
    histogram: BinCounts, counts: Floats, categories: Sequence[str] | None, knows_gaps: bool
) -> _Events:
    if categories is None:
        events = _intervals(histogram, counts)
    else:
        words = [*(f"are {short(name)!r}" for name in categories), "are of a new category"]
        events = _each_bin(histogram.counts, counts, words)
        # As many rows are of unseen categories as are of those seen once (Good, 1953).
        known = histogram.counts[:-2]
        events.before[0, -1] = known @ (known < 1.5 * known.min(where=known > 0, initial=1))
        events = events._replace(may_fall=np.arange(len(words)) < len(categories))
    if not knows_gaps:
        return events
    sides = zip((events.before, events.now), (histogram.counts, counts), strict=True)
    before, now = (np.hstack([own, _out_of(x[-1:], x.sum())]) for own, x in sides)
    may_fall = np.append(np.broadcast_to(events.may_fall, len(events.words)), True)
    return _Events([*events.words, "have no value"], before, now, may_fall)


def _intervals(histogram: BinCounts, counts: Floats) -> _Events:
    """Between any two cuts, which shows a change of place, of spread or of one mode."""
    assert histogram.cuts is not None
    cuts, last = ["", *(f"{cut:.12g}" for cut in histogram.cuts), ""], len(histogram.cuts) + 1
    lows, highs = np.triu_indices(last + 1, 1)

    def worded(low: int, high: int) -> str:
        if low and high < last:
            return f"lie between {cuts[low]} and {cuts[high]}"
        return f"lie above {cuts[low]}" if low else f"lie below {cuts[high]}"

    below = (np.append(0, x[:-1].cumsum()) for x in (histogram.counts, counts))
    words = [*map(worded, lows.tolist(), highs.tolist())]
    before, now = (_out_of(x[highs] - x[lows], x[-1]) for x in below)
    return _Events(words, before, now)


def _upper_tails(histogram: BinCounts, counts: Floats, model: FittedModel) -> _Events:
    assert histogram.cuts is not None
    sign, noun = model._score.sign, model._score.noun
    side = "below" if sign > 0 else "above"
    words = [f"fit poorly, with a {noun} {side} {-sign * cut:z.4g}" for cut in histogram.cuts]
    before, now = (
        _out_of(x[:-1].sum() - x[:-2].cumsum(), x[:-1].sum()) for x in (histogram.counts, counts)
    )
    return _Events(words, before, now, may_fall=False)
