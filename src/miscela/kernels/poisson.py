"""The pass over columns of counts. NaN is a missing cell."""

import math

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels.jit import jit
from miscela.kernels.stand_ins import stand_in

LEAST_RATE = 1e-12
"""Stands in for zero, so that every row has a density and EM can leave the boundary."""

_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(256)])


def _plain_log_densities(rates: Floats, rows: Array) -> Array:
    counts, floored = np.nan_to_num(rows), np.maximum(rates.T, LEAST_RATE)
    values, places = np.unique(counts, return_inverse=True)
    constants = np.array([math.lgamma(value + 1) for value in values.tolist()])[places]
    return counts @ np.log(floored) - ~np.isnan(rows) @ floored - constants.sum(1, keepdims=True)


@stand_in(_plain_log_densities)
@jit
def log_densities(rates: Floats, rows: Array) -> Floats:
    """(n, k) Σ_j x_j log λ_kj - λ_kj - log x_j!."""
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
