"""Passes over columns of category codes.

The categories of all columns are laid end to end: those of column j take the places from
`offsets[j]` to `offsets[j + 1]`. A cell that holds no valid code, such as NaN, is missing.
"""

import math
from collections.abc import Iterator

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.kernels.devices import is_on_device, namespace, take_columns, tiles, to_device
from miscela.kernels.jit import jit
from miscela.kernels.mixing import Block

LEAST_PROBABILITY = 1e-12
"""Stands in for zero, so that every row has a density and EM can leave the boundary."""


def log_densities(probabilities: Floats, offsets: Integers, rows: Array) -> Array:
    """(n, k) sums of the log probabilities (k, places) of each row's categories."""
    kernel = plain_log_densities if is_on_device(rows) else _log_densities
    return kernel(probabilities, offsets, rows)


def count(offsets: Integers, rows: Array, responsibilities: Array) -> Array:
    """(places, k) sums of the shares (n, k) of the rows that have each category."""
    return (plain_count if is_on_device(rows) else _count)(offsets, rows, responsibilities)


def plain_log_densities(probabilities: Floats, offsets: Integers, rows: Array) -> Array:
    table = to_device(np.log(np.maximum(probabilities, LEAST_PROBABILITY)).T, rows)
    return namespace(rows).concat([part @ table for _, part in _indicators(offsets, rows)])


def plain_count(offsets: Integers, rows: Array, responsibilities: Array) -> Array:
    return sum(part.T @ responsibilities[at, :] for at, part in _indicators(offsets, rows))


def _indicators(offsets: Integers, rows: Array) -> Iterator[tuple[slice, Array]]:
    """For each tile, (n, places) with 1 at each row's categories."""
    xp, columns = namespace(rows), np.repeat(np.arange(rows.shape[1]), np.diff(offsets))
    codes = to_device(np.arange(offsets[-1]) - offsets[columns], rows)
    for at, tile in tiles(Block(rows), len(columns)):
        yield at, xp.astype(take_columns(tile.rows, columns) == codes, xp.float64)


@jit
def _log_densities(probabilities: Floats, offsets: Integers, rows: Array) -> Floats:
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
                for component in range(k):
                    result[row, component] += table[place, component]
    return result


@jit
def _count(offsets: Integers, rows: Array, responsibilities: Floats) -> Floats:
    k = responsibilities.shape[1]
    counts = np.zeros((offsets[-1], k))
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            if 0 <= rows[row, column] < offsets[column + 1] - offsets[column]:
                place = offsets[column] + int(rows[row, column])
                for component in range(k):
                    counts[place, component] += responsibilities[row, component]
    return counts


@jit
def normalize(
    counts: Floats, offsets: Integers, pseudo_count: float, fallback: Floats
) -> tuple[Floats, float]:
    """(k, places) frequencies within each column, or `fallback` where nothing was counted.

    Negative counts are taken as zero. Also returns the lowest count.
    """
    places, k = counts.shape
    probabilities = np.empty((k, places))
    lowest = 0.0
    for component in range(k):
        for column in range(len(offsets) - 1):
            total = 0.0
            for place in range(offsets[column], offsets[column + 1]):
                lowest = min(lowest, counts[place, component])
                probabilities[component, place] = max(counts[place, component], 0.0) + pseudo_count
                total += probabilities[component, place]
            for place in range(offsets[column], offsets[column + 1]):
                frequency = probabilities[component, place] / total
                probabilities[component, place] = frequency if total else fallback[component, place]
    return probabilities, lowest
