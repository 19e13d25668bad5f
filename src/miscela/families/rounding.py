"""How finely each column was recorded, which is as narrow as a component can honestly be."""

import math

import numpy as np

from miscela import policy
from miscela.arrays import Floats

_RUN = 16  # this many close but distinct values are a tight group, not chance
_RUN_SLACK = 4.0  # by chance alone, the tightest run is about this much finer than the median
_FAVOURED, _LEAST_HEAPED = 1.5, 0.2  # times the next commonest ending; a share of the rows
_CONSTANT_STEP = 1e-3
_ABOVE_LEAST_NOISE = 100  # so that a collapse gets below the floor, and is seen
_ROUND_OFF = 8 * float(np.finfo(np.float64).eps)


def column_steps(rows: Floats) -> Floats:
    """(d,) the typical gap h between neighbouring distinct values of each column."""
    return np.array([_step(values[~np.isnan(values)]) for values in map(np.sort, rows.T)])


def rounding_variance(rows: Floats) -> Floats:
    """(d,) h²/12: the variance of a value that is spread evenly over its rounding cell."""
    return column_steps(rows) ** 2 / 12


def finest_variance(rows: Floats) -> Floats:
    """(d,) as `rounding_variance`, from the least gap: how a column was recorded, at most.

    Among few rows the typical gap is far wider than that, and factors can rightly leave less noise
    than it, as they do in spectra.
    """
    least = _least_gaps(rows)
    variances = np.ma.masked_invalid(rows).var(0).filled(0)
    finest: Floats = np.maximum(least**2 / 12, _ABOVE_LEAST_NOISE * policy.LEAST_NOISE * variances)
    return finest


def least_steps(rows: Floats) -> Floats:
    """(d,) the least gap between distinct values: the last digit, if a column was rounded."""
    return np.minimum(_least_gaps(rows), column_steps(rows))


def heaping_grain(values: Floats, counts: Floats) -> float:
    """The greatest round number whose multiples are favoured over the values between, or 0.

    It takes distinct, rising values. Narrow groups on round numbers differ from such heaps in
    leaving next to nothing halfway between them.
    """
    counts = np.minimum(counts, np.sort(counts)[-2])  # one heap alone is no habit of rounding
    top = math.floor(math.log10(np.ptp(values)))
    for unit in (lead * 10.0**power for power in range(top, top - 3, -1) for lead in (5, 1)):
        residues, codes = np.unique((values / unit % 1).round(5) % 1, return_inverse=True)
        on, *off = np.bincount(codes, counts).tolist()
        if residues[0] or not off:
            continue
        is_favoured = on > max(_FAVOURED * max(off) + 3 * on**0.5, _LEAST_HEAPED * counts.sum())
        halfway = np.sum(off, where=abs(residues[1:] - 0.5) < 0.2)
        n_heaps = np.sum(counts[codes == 0] > max(on / 20, policy.SMALL))
        if is_favoured and halfway > sum(off) / 6 and n_heaps > 1 + (len(off) < 3):
            return unit
    return 0.0


def _least_gaps(rows: Floats) -> Floats:
    ordered = np.sort(rows, axis=0)
    gaps = np.diff(ordered, axis=0)
    least: Floats = np.min(gaps, 0, initial=np.inf, where=gaps > _ROUND_OFF * np.abs(ordered[1:]))
    return least


def _step(ordered: Floats) -> float:
    gaps = np.diff(ordered)
    # 0.1 + 0.2 and 0.3 are one value.
    gaps = gaps[gaps > _ROUND_OFF * np.abs(ordered[1:])]
    if len(gaps) == 0:
        return _CONSTANT_STEP * (float(np.abs(ordered).max(initial=0.0)) or 1.0)
    step = _lower_median(gaps)
    if len(gaps) >= 2 * _RUN:
        runs = gaps[: len(gaps) // _RUN * _RUN].reshape(-1, _RUN)
        step = min(step, _RUN_SLACK * _lower_median(runs).min())
    return float(step)


def _lower_median(values: Floats) -> Floats:
    return np.sort(values)[..., (values.shape[-1] - 1) // 2]
