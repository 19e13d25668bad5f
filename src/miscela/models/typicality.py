"""How ordinary a row is for its own group.

A row's surprise is a sum over terms that are independent within a group. Continuous columns add
-log p, where p is the tail probability of their Mahalanobis distance, so that term is exponential.
A discrete cell adds log(P(likeliest value) / P(its value)). The answer is the probability that a
row of the group, with the same cells observed, has at least that surprise in all.
"""

from collections.abc import Sequence

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.families.family import Spectrum
from miscela.families.product import Factor
from miscela.kernels.mixing import Block

_STEP = 1 / 32
"""Discrete surprises are rounded to this many nats, which makes their sum a short convolution."""
_GREATEST = 750.0  # exp(-750) is zero in double precision
_PATTERNS_AT_ONCE = 128


def typicality(
    factors: Sequence[Factor], block: Block, groups: Integers, counts: Floats | None
) -> Floats:
    from scipy.special import gammaincc

    def surprises(is_discrete: bool) -> Floats:
        terms = [
            part.family.surprises(own, part.cut(block), groups, counts)
            for part, own in factors
            if part.family.domain.is_discrete == is_discrete
        ]
        return np.column_stack([np.empty((len(groups), 0)), *terms])

    discrete = [(family, own) for (family, _), own in factors if family.domain.is_discrete]
    smooth, lumpy = surprises(is_discrete=False), surprises(is_discrete=True)
    n_smooth, smooth_total = (~np.isnan(smooth)).sum(1), np.nansum(smooth, axis=1)
    if not lumpy.shape[1]:
        return np.where(n_smooth > 0, gammaincc(np.maximum(n_smooth, 1), smooth_total), np.nan)

    totals = _steps(smooth_total) + _steps(np.nan_to_num(lumpy)).sum(1)
    patterns = np.column_stack([n_smooth, ~np.isnan(lumpy)])
    is_possible = ~np.isinf(lumpy).any(1) & (smooth_total < _GREATEST)
    chances = np.zeros(len(groups))
    for group in np.unique(groups):
        spectra = [each for family, own in discrete for each in family.spectra(own, group)]
        members = np.flatnonzero(is_possible & (groups == group))
        kinds, kind = np.unique(patterns[members], axis=0, return_inverse=True)
        for start in range(0, len(kinds), _PATTERNS_AT_ONCE):
            batch = kinds[start : start + _PATTERNS_AT_ONCE]
            inside = (kind >= start) & (kind < start + len(batch))
            wanted = totals[members[inside]]
            grid = np.arange(wanted.max() + 1) * _STEP
            tails = np.where(grid > 0, gammaincc(batch[:, :1], np.maximum(grid, _STEP)), 1.0)
            for is_seen, spectrum in zip(batch[:, 1:].T > 0, spectra, strict=True):
                tails[is_seen] = _add_term(tails[is_seen], spectrum)
            chances[members[inside]] = tails[kind[inside] - start, wanted]
    return np.where(patterns.any(1), np.minimum(chances, 1.0), np.nan)


def _add_term(tails: Floats, spectrum: Spectrum) -> Floats:
    """P(S + T ≥ t) = Σ_v P(T = v) P(S ≥ t - v), for each row of tails P(S ≥ t)."""
    length = tails.shape[1]
    chances = np.bincount(np.minimum(_steps(spectrum.surprises), length), spectrum.chances)
    total = np.zeros_like(tails)
    for shift in np.flatnonzero(chances):
        total[:, :shift] += chances[shift]
        total[:, shift:] += chances[shift] * tails[:, : length - shift]
    return total


def _steps(surprises: Floats) -> Array:
    return np.rint(np.minimum(surprises, _GREATEST) / _STEP).astype(np.intp)
