"""Positive columns with gamma distributions, independent within each component."""

# mypy: no-warn-return-any

import math

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.domains import POSITIVE
from miscela.errors import CollapseError
from miscela.families.digamma import LARGE_SHAPE, inverse_shapes, log_less_digamma
from miscela.families.measures.base import LARGEST_LOG, Curves, CurveSums, MeasureFamily

_UNDERFLOW = 1e-280
_STEP = 1e-4  # of the scale on which a tail changes with the shape, for its derivative
_FRACTION_TERMS = 20


class GammaFamily(MeasureFamily):
    """The centre is the logarithm of the mean. The variance is that of x / mean, or 1 / shape."""

    name, title, domain = "gamma", "gamma", POSITIVE

    def draw(self, components: Curves, groups: Integers, rng: np.random.Generator) -> Floats:
        shapes, scales = (each[groups] for each in self.parameters(components).values())
        return np.maximum(rng.gamma(shapes, scales), math.exp(-LARGEST_LOG))

    def expectations(self, components: Curves) -> Floats:
        return np.exp(np.minimum(components.centres, LARGEST_LOG))

    def variances(self, components: Curves) -> Floats:
        return self.expectations(components) ** 2 * components.variances

    def parameters(self, components: Curves) -> dict[str, Floats]:
        scales = self.expectations(components) * components.variances
        return {"shape": 1 / components.variances, "scale": scales}

    def _log_densities(self, offsets: Floats, variances: Floats) -> Floats:
        from scipy.special import gammaln

        shapes = 1 / variances
        peaks = np.where(
            shapes < LARGE_SHAPE,
            shapes * (np.log(shapes) - 1) - gammaln(shapes),
            np.log(shapes / (2 * math.pi)) / 2 - variances / 12 + variances**3 / 360,
        )
        return peaks - self._terms(offsets)[1] * (shapes / 2)

    def _log_tails(self, offsets: Floats, variances: Floats, is_above: Array) -> Floats:
        return _log_gamma_tails(1 / variances, offsets - np.log(variances), is_above)

    def _terms(self, offsets: Floats) -> tuple[Floats, Floats]:
        first = np.expm1(np.minimum(offsets, LARGEST_LOG))
        return first, 2 * (first - offsets)

    def _expected_terms(
        self, offsets: Floats, variances: Floats, is_above: Array
    ) -> tuple[Floats, Floats]:
        """E[log x] is the derivative of the tail in the shape, which has no closed form."""
        # A column has few limits, and incomplete gamma functions are slow.
        keys = offsets[0] + 1j * is_above
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        offsets, is_above = offsets[:, firsts], is_above[firsts]
        shapes, logs = 1 / variances, offsets - np.log(variances)
        log_hazards = self._log_densities(offsets, variances)
        log_hazards -= _log_gamma_tails(shapes, logs, is_above)
        first = np.where(is_above, variances, -variances) * np.exp(log_hazards)
        step = _STEP * np.minimum(shapes, np.sqrt(shapes))
        after, before = (_log_gamma_tails(shapes + x, logs, is_above) for x in (step, -step))
        second = 2 * (first + log_less_digamma(shapes) - (after - before) / (2 * step))
        return first[:, copies], second[:, copies]

    def _moved(self, sums: CurveSums, shifts: Floats) -> CurveSums:
        counts, first, second = sums
        change = (first + counts) * np.expm1(-shifts)
        return CurveSums(counts, first + change, second + 2 * (change + counts * shifts))

    def _best_shifts(self, mean_first: Floats) -> Floats:
        if not mean_first.min() >= -1 - 1e-9:
            raise CollapseError("A component has a negative mean.")
        return np.log1p(np.maximum(mean_first, -1 + 1e-12))

    def _best_variances(self, mean_second: Floats) -> Floats:
        return inverse_shapes(mean_second / 2)


def _log_gamma_tails(shapes: Floats, logs: Floats, is_above: Array) -> Floats:
    """Logarithms of the regularised incomplete gamma functions at exp(logs), however far out."""
    from scipy.special import gammainc, gammaincc, gammaln, hyp1f1

    shapes, logs, is_above = np.broadcast_arrays(shapes, logs, is_above)
    points = np.exp(np.minimum(logs, LARGEST_LOG))
    tails = np.where(is_above, gammaincc(shapes, points), gammainc(shapes, points))
    result = np.log(np.maximum(tails, _UNDERFLOW))
    if (far := (tails < _UNDERFLOW) & ~is_above).any():
        a, x = shapes[far], points[far]
        result[far] = a * logs[far] - x - gammaln(a + 1) + np.log(hyp1f1(1, a + 1, x))
    if (far := (tails < _UNDERFLOW) & is_above).any():
        a, x = shapes[far], points[far]
        fraction = x - a + 2 * _FRACTION_TERMS + 1  # Legendre's continued fraction
        for term in range(_FRACTION_TERMS, 0, -1):
            fraction = x - a + 2 * term - 1 + term * (a - term) / fraction
        result[far] = a * logs[far] - x - gammaln(a) - np.log(fraction)
    return result
