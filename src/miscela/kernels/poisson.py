"""Passes over columns of counts. NaN is a missing cell."""

import math

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels.devices import is_on_device, namespace, to_device
from miscela.kernels.jit import jit

LEAST_RATE = 1e-12
"""Stands in for zero, so that every row has a density and EM can leave the boundary."""

_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(256)])


def log_densities(rates: Floats, rows: Array) -> Array:
    """(n, k) Σ_j x_j log λ_kj - λ_kj - log x_j!."""
    return (plain_log_densities if is_on_device(rows) else _log_densities)(rates, rows)


def totals(rows: Array, responsibilities: Array) -> tuple[Array, Array]:
    """(d, k) sums of (n, k) responsibilities times the counts, and over the observed cells."""
    return (plain_totals if is_on_device(rows) else _totals)(rows, responsibilities)


def plain_log_densities(rates: Floats, rows: Array) -> Array:
    floored, (counts, seen) = np.maximum(rates, LEAST_RATE).T, _observed(rows)
    constants = namespace(rows).sum(_log_factorials(counts), axis=1, keepdims=True)
    return counts @ to_device(np.log(floored), rows) - seen @ to_device(floored, rows) - constants


def plain_totals(rows: Array, responsibilities: Array) -> tuple[Array, Array]:
    counts, seen = _observed(rows)
    return counts.T @ responsibilities, seen.T @ responsibilities


def _observed(rows: Array) -> tuple[Array, Array]:
    """The counts with 0 in their gaps, and 1 for each cell that is observed."""
    xp = namespace(rows)
    seen = ~xp.isnan(rows)
    return xp.where(seen, xp.astype(rows, xp.float64), 0.0), xp.astype(seen, xp.float64)


def _log_factorials(counts: Array) -> Array:
    """The array API has no log Γ. Past the table, Stirling's series is exact to rounding."""
    xp, last = namespace(counts), len(_LOG_FACTORIALS) - 1.0
    is_small = counts <= last
    places = xp.astype(xp.where(is_small & (counts > 0), counts, 0.0), xp.int64)
    small = xp.take(to_device(_LOG_FACTORIALS, counts), xp.reshape(places, (-1,)))
    x = xp.where(is_small, last, counts)
    large = (x + 0.5) * xp.log(x) - x + math.log(2 * math.pi) / 2 + (1 - 1 / x / x / 30) / x / 12
    return xp.where(is_small, xp.reshape(small, counts.shape), large)


@jit
def _log_densities(rates: Floats, rows: Array) -> Floats:
    k, d = rates.shape
    floored, logs, result = np.empty((d, k)), np.empty((d, k)), np.zeros((len(rows), k))
    for column in range(d):
        for component in range(k):
            floored[column, component] = max(rates[component, column], LEAST_RATE)
            logs[column, component] = math.log(floored[column, component])
    for row in range(len(rows)):
        for column in range(d):
            count = float(rows[row, column])
            if math.isnan(count):
                continue
            is_small = 0 <= count < len(_LOG_FACTORIALS)
            constant = _LOG_FACTORIALS[int(count)] if is_small else math.lgamma(count + 1.0)
            for component in range(k):
                term = count * logs[column, component] - floored[column, component]
                result[row, component] += term - constant
    return result


@jit
def _totals(rows: Array, responsibilities: Floats) -> tuple[Floats, Floats]:
    d, k = rows.shape[1], responsibilities.shape[1]
    events, exposure = np.zeros((d, k)), np.zeros((d, k))
    for row in range(len(rows)):
        for column in range(d):
            count = rows[row, column]
            if not math.isnan(count):
                for component in range(k):
                    events[column, component] += responsibilities[row, component] * count
                    exposure[column, component] += responsibilities[row, component]
    return events, exposure
