"""Histograms of the rows that a model was fitted to, for new rows to be compared with."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.data.columns import Columns
from miscela.fields import Fields

SINCE_FORMAT = 3
_LEVELS = np.array([0.01, *np.linspace(0.05, 0.95, 19), 0.99])
_MARGIN = 0.1  # of the range: how far out the outermost cuts lie


class BinCounts(NamedTuple):
    """The rows in each bin of a column.

    Numbers have a bin on each side of every cut, and categories have one each and one for any
    other. The last bin is for gaps.
    """

    cuts: Floats | None
    counts: Floats

    @classmethod
    def of_numbers(cls, values: Floats, weights: Floats) -> Self:
        is_seen = np.isfinite(values)
        cuts = _cuts(values[is_seen], weights[is_seen]) if is_seen.any() else np.zeros(1)
        return cls(cuts, cls(cuts, np.zeros(len(cuts) + 2)).bin(values, weights))

    @classmethod
    def of_codes(cls, codes: Floats | Integers, weights: Floats, n_categories: int) -> Self:
        return cls(None, cls(None, np.zeros(n_categories + 2)).bin(codes, weights))

    def bin(self, values: Floats | Integers, weights: Floats) -> Floats:
        """Other rows in these bins."""
        bins = values if self.cuts is None else self.cuts.searchsorted(values)
        bins = np.where(np.isnan(values), len(self.counts) - 1, bins).astype(np.intp)
        return np.bincount(bins, weights, len(self.counts)).astype(np.float64)

    @classmethod
    def decode(cls, fields: Fields, n_categories: int | None) -> Self:
        cuts = None
        if n_categories is None:
            cuts = fields.numbers("cuts", None)
            if (cuts[1:] < cuts[:-1]).any():
                raise fields.complaint("cuts", "must rise")
            n_categories = len(cuts)
        elif not fields.is_null("cuts"):
            raise fields.complaint("cuts", "must be null for categories")
        counts = fields.positive("counts", n_categories + 2, or_zero=True)
        if not 0 < counts.max() < 1e100:
            raise fields.complaint("counts", "must count some rows")
        return cls(cuts, counts)


class Baseline(NamedTuple):
    """Counts are in independent rows, so that their sum says how precise the shares are."""

    columns: list[BinCounts]
    groups: BinCounts
    """Noise is in the bin for any other."""
    misfits: BinCounts | None
    """Of minus the log density, or of the squared distance."""
    optimism: float
    """How much better the fitted rows score for having been fitted, in standard deviations."""

    def encode(self) -> dict[str, Any]:
        return {
            "columns": [each._asdict() for each in self.columns],
            "groups": self.groups._asdict(),
            "misfits": self.misfits and self.misfits._asdict(),
            "optimism": self.optimism,
        }

    @classmethod
    def decode(cls, fields: Fields, columns: Columns, n_groups: int) -> Self:
        if len(records := fields.records("columns")) != len(columns):
            raise fields.complaint("columns", f"must have {len(columns)} entries")
        sizes = (None if names is None else len(names) for names in columns.categories)
        return cls(
            [*map(BinCounts.decode, records, sizes)],
            BinCounts.decode(fields.record("groups"), n_groups),
            None if fields.is_null("misfits") else BinCounts.decode(fields.record("misfits"), None),
            float(fields.positive("optimism", or_zero=True)),
        )


def _cuts(values: Floats, weights: Floats) -> Floats:
    """Near quantiles and beyond both ends, and always well between two values."""
    distinct, codes = np.unique(values, return_inverse=True)
    below = np.bincount(codes, weights).cumsum()
    ranks = np.minimum(below.searchsorted(_LEVELS * below[-1]), len(distinct) - 2)
    low, high = distinct[[0, -1]].tolist()
    reach = 2 * _MARGIN * (high - low or 1e-4 * abs(low) or 1e-4)
    inner = (distinct[at : at + 2].tolist() for at in np.unique(ranks[ranks >= 0]))
    return np.array([_between(*gap) for gap in [(low - reach, low), *inner, (high, high + reach)]])


def _between(low: float, high: float) -> float:
    """A round number near the middle."""
    half = (high - low) / 2
    return round(low + half, -math.floor(math.log10(half))) if half > 0 else low
