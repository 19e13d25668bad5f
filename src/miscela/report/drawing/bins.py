"""Histogram bins that each hold equally many of the values that rounding allows.

Any other bins show a comb of false peaks, which a reader takes for groups.
"""

import math

import numpy as np

from miscela.arrays import Floats

_FEWEST_BINS, _MOST_BINS = 8, 80
_ON_GRID = 0.8
_ROUND_OFF = 1e-6  # of the range, which covers values that were stored in single precision


def aligned_edges(values: Floats, width: float) -> Floats:
    """Edges about `width` apart that cover the values, and fall between their grid's points."""
    low, high = float(values.min()), float(values.max())
    if not (span := high - low):
        reach = max(0.5, abs(low) / 100)
        return np.array([low - reach, high + reach])
    width = min(max(width, span / _MOST_BINS), span / _FEWEST_BINS)
    if not (grid := _grid(values)):
        return np.linspace(low, high, round(span / width) + 1)
    step, origin = grid
    # People favour round values, so each bin gets a round number of steps, about a round value.
    steps = max(_round_number(width / step), _heaping(np.round((values - origin) / step)))
    width, origin = steps * step, origin - (steps // 2 + 0.5) * step
    return origin + width * np.arange((low - origin) // width, (high - origin) // width + 2)


def extended(edges: Floats, low: float, high: float) -> Floats:
    """With more bins of the same width, to cover `low` and `high` if they are not too far."""
    width = edges[1] - edges[0]
    below, above = np.ceil(np.clip([edges[0] - low, high - edges[-1]] / width, 0, _MOST_BINS))
    longer: Floats = edges[0] + width * np.arange(-below, len(edges) + above)
    return longer


def _grid(values: Floats) -> tuple[float, float] | None:
    """The step on which nearly all values lie, and the grid's point nearest to zero."""
    gaps = np.diff(np.unique(values))
    gaps = np.sort(gaps[gaps > _ROUND_OFF * gaps.sum()])
    if not len(gaps):
        return None
    for guess in (gaps[(len(gaps) - 1) // 2], gaps[0], 10 ** np.floor(np.log10(1.01 * gaps[0]))):
        # Values converted from other units and rounded again are only near their grid.
        step = float(gaps.sum() / np.round(gaps / guess).sum())
        phase = np.exp(2j * np.pi * (values - values.min()) / step).mean()
        if abs(phase) > _ON_GRID:
            return step, math.remainder(values.min() + step * np.angle(phase) / (2 * np.pi), step)
    return None


def _heaping(steps: Floats) -> int:
    """10 or 5 if far more values than chance allows are multiples of it, and otherwise 1."""
    for period in (10, 5):
        if np.ptp(steps) >= _FEWEST_BINS * period and np.mean(steps % period == 0) > 2.5 / period:
            return period
    return 1


def _round_number(wanted: float) -> int:
    """The nearest of 1, 2, 5, 10, 20, …"""
    scale = 10 ** max(math.floor(math.log10(wanted)), 0)
    rounds: list[int] = [scale, 2 * scale, 5 * scale, 10 * scale]
    return min(rounds, key=lambda number: abs(math.log(number / wanted)))
