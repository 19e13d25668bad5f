"""Passes over columns of category codes.

The categories of all columns are laid end to end: those of column j take the places from
`offsets[j]` to `offsets[j + 1]`. A cell that holds no valid code, such as NaN, is missing.
"""

import math

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.kernels.jit import jit
from miscela.kernels.linalg import add_multiple
from miscela.kernels.stand_ins import interpreted, stand_in

LEAST_PROBABILITY = 1e-12
"""Stands in for zero, so that every row has a density and EM can leave the boundary."""


def _indicators(offsets: Integers, rows: Array) -> Floats:
    """(n, places): one where the row has that category."""
    columns = np.repeat(np.arange(rows.shape[1]), np.diff(offsets))
    indicators: Floats = 1.0 * (rows[:, columns] == np.arange(offsets[-1]) - offsets[columns])
    return indicators


def _plain_log_densities(probabilities: Floats, offsets: Integers, rows: Array) -> Floats:
    return _indicators(offsets, rows) @ np.log(np.maximum(probabilities.T, LEAST_PROBABILITY))


def _plain_count(offsets: Integers, rows: Array, responsibilities: Floats) -> Floats:
    return _indicators(offsets, rows).T @ responsibilities


@stand_in(_plain_log_densities)
@jit
def log_densities(probabilities: Floats, offsets: Integers, rows: Array) -> Floats:
    """(n, k) sums of the log probabilities (k, places) of each row's categories."""
    k, places = probabilities.shape
    table, result = np.empty((places, k)), np.zeros((len(rows), k))
    for place in range(places):
        for component in range(k):
            probability = max(probabilities[component, place], LEAST_PROBABILITY)
            table[place, component] = math.log(probability)
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            if 0 <= rows[row, column] < offsets[column + 1] - offsets[column]:
                place = offsets[column] + int(rows[row, column])
                add_multiple(table[place], 1.0, result[row])
    return result


@stand_in(_plain_count)
@jit
def count(offsets: Integers, rows: Array, responsibilities: Floats) -> Floats:
    """(places, k) sums of the shares (n, k) of the rows that have each category."""
    k = responsibilities.shape[1]
    counts = np.zeros((offsets[-1], k))
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            if 0 <= rows[row, column] < offsets[column + 1] - offsets[column]:
                place = offsets[column] + int(rows[row, column])
                for component in range(k):
                    counts[place, component] += responsibilities[row, component]
    return counts


@interpreted
@jit
def normalize(counts: Floats, offsets: Integers, pseudo_count: float, fallback: Floats) -> Floats:
    """(k, places) frequencies within each column, or `fallback` where nothing was counted.

    Negative counts are taken as zero.
    """
    places, k = counts.shape
    probabilities = np.empty((k, places))
    for component in range(k):
        for column in range(len(offsets) - 1):
            total = 0.0
            for place in range(offsets[column], offsets[column + 1]):
                probabilities[component, place] = max(counts[place, component], 0.0) + pseudo_count
                total += probabilities[component, place]
            for place in range(offsets[column], offsets[column + 1]):
                frequency = probabilities[component, place] / total
                probabilities[component, place] = frequency if total else fallback[component, place]
    return probabilities
