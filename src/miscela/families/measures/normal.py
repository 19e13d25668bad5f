"""Bell curves, one for each column: what the lognormal and the censored Gaussian share."""

# mypy: no-warn-return-any

import math

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.families.measures.base import LARGEST_LOG, Curves, CurveSums, MeasureFamily


class NormalFamily(MeasureFamily):
    def draw(self, components: Curves, groups: Integers, rng: np.random.Generator) -> Floats:
        points = rng.normal(components.centres[groups], np.sqrt(components.variances[groups]))
        return np.exp(points.clip(-LARGEST_LOG, LARGEST_LOG)) if self.is_logged else points

    def _log_densities(self, offsets: Floats, variances: Floats) -> Floats:
        return offsets**2 / (-2 * variances) - np.log(2 * math.pi * variances) / 2

    def _log_tails(self, offsets: Floats, variances: Floats, is_above: Array) -> Floats:
        from scipy.special import log_ndtr

        return log_ndtr(np.where(is_above, -offsets, offsets) / np.sqrt(variances))

    def _terms(self, offsets: Floats) -> tuple[Floats, Floats]:
        return offsets, offsets**2

    def _expected_terms(
        self, offsets: Floats, variances: Floats, is_above: Array
    ) -> tuple[Floats, Floats]:
        """The moments of a truncated normal, by a form of Mills's ratio that cannot underflow."""
        from scipy.special import erfcx

        signs, spreads = np.where(is_above, 1.0, -1.0), np.sqrt(variances)
        first = signs * spreads * math.sqrt(2 / math.pi) / erfcx(signs * offsets / spreads / 2**0.5)
        return first, variances + offsets * first

    def _moved(self, sums: CurveSums, shifts: Floats) -> CurveSums:
        first = sums.first - sums.counts * shifts
        return CurveSums(sums.counts, first, sums.second - shifts * (sums.first + first))

    def _best_shifts(self, mean_first: Floats) -> Floats:
        return mean_first

    def _best_variances(self, mean_second: Floats) -> Floats:
        return mean_second
