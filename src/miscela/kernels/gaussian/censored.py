"""Gaussian passes over rows with censored cells.

Given a row's exact cells, its gaps and censored cells are jointly Gaussian. The chance that the
censored ones all lie beyond their limits has no closed form if several are correlated. Expectation
propagation gives it, and their moments, to about two digits, and exactly for one such cell or
for independent columns (Cunningham, Hennig and Lacoste-Julien, 2011).
"""

import math

import numpy as np

from miscela import censoring
from miscela.arrays import Array, Floats, Integers
from miscela.censoring import LEAST_ABOVE
from miscela.kernels import e_step, gaussian, memberships
from miscela.kernels.gaussian.job import LOG_ROOT_TWO_PI
from miscela.kernels.gaussian.shapes import FARTHEST, Moments, Shapes
from miscela.kernels.helpers import helper
from miscela.kernels.jit import jit
from miscela.kernels.linalg import add_multiple, dot
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals, read_only

SWEEPS = 2
"""Over the censored cells of a row. A fixed number lets an export take the same steps."""
LEAST_VARIANCE = 1e-8
"""The share of a variance that a limit leaves. With less, its site could not be taken out."""
_SERIES_FROM = 30.0  # standard deviations short of the limit, where erfc nears underflow
_NEGLIGIBLE = 1e-20


def expect(shapes: Shapes, mixing: Mixing, block: Block) -> tuple[Totals, Moments]:
    totals, responsibilities = e_step.expect(log_densities(shapes, block), mixing, block)
    return totals, moments(shapes, block, responsibilities)


def assign(shapes: Shapes, mixing: Mixing, block: Block, with_memberships: bool) -> Assignment:
    return memberships.assign(log_densities(shapes, block), mixing, block, with_memberships)


def log_densities(shapes: Shapes, block: Block) -> Array:
    """(n, k): the density of the exact cells, times the chance of the others given those."""
    at_limits = block._replace(rows=censoring.at_limits(block.rows))
    logs = gaussian.log_densities(shapes, at_limits)
    _pass(shapes, block, at_limits, logs, logs[:0])
    return logs


def moments(shapes: Shapes, block: Block, responsibilities: Array) -> Moments:
    at_limits, rest = block._replace(rows=censoring.at_limits(block.rows)), responsibilities.copy()
    first, second = _pass(shapes, block, at_limits, rest[:0], rest)
    sums = gaussian.moments(shapes, at_limits, rest)
    second = second.sum(0) if len(sums.second) < len(second) else second
    second = sums.second + second.reshape(sums.second.shape)
    return Moments(responsibilities.sum(0), sums.first + first, second, sums.log_scale)


def _pass(shapes: Shapes, block: Block, at_limits: Block, *tables: Floats) -> tuple[Floats, Floats]:
    means, whiteners, log_scales, _ = shapes
    precisions = whiteners[:, None] ** 2 if whiteners.ndim == 2 else whiteners.mT @ whiteners
    cells, values = (read_only(np.asarray(each.rows, np.float64)) for each in (block, at_limits))
    return sweep_censored_rows(cells, values, means, precisions, log_scales, *tables)


@jit
def sweep_censored_rows(
    cells: Floats,
    values: Floats,
    means: Floats,
    precisions: Floats,
    logs: Floats,
    densities: Floats,
    shares: Floats,
) -> tuple[Floats, Floats]:
    """Fill in those rows' log `densities`, or else take their `shares` and give their moments.

    `precisions` are (k, d, d), or (1, d, d) if shared, or (k, 1, d) if diagonal.
    """
    (n, d), k, depth = values.shape, len(means), precisions.shape[1]
    first, second = np.zeros((k, d)), np.zeros((k, depth, d))
    hidden, offsets, matrix = np.empty(d, np.int64), np.empty(d), np.empty((depth, depth))
    work = np.empty((7, d))
    centres, limits, signs, sites = work[0], work[1], work[2], work[3:]
    for row in range(n):
        m, is_touched = 0, False
        for j in range(d):
            if cells[row, j] != values[row, j]:
                is_censored = not math.isnan(values[row, j])
                hidden[m], signs[m] = j, is_censored * (1 if cells[row, j] >= LEAST_ABOVE else -1)
                m, is_touched = m + 1, is_touched or is_censored
        for c in range(k if is_touched else 0):
            share = 0.0
            if len(shares):
                share, shares[row, c] = shares[row, c], 0.0
                if share < _NEGLIGIBLE:
                    continue
            precision, total = precisions[c % len(precisions)], logs[c] - (d - m) * LOG_ROOT_TWO_PI
            for j in range(d):
                offsets[j] = values[row, j] - means[c, j]
            for a in range(m):
                limits[a], offsets[hidden[a]] = offsets[hidden[a]], 0.0
            if depth < d:
                for j in range(d):
                    total -= precision[0, j] * offsets[j] ** 2 / 2
                for a in range(m):
                    j, variance = hidden[a], 1 / precision[0, hidden[a]]
                    chance, offsets[j], left = truncated(0.0, variance, limits[a], signs[a])
                    total += chance + math.log(variance) / 2
                    second[c, 0, j] += share * left
                for j in range(d):
                    second[c, 0, j] += share * offsets[j] ** 2
            else:
                total += _condition(precision, offsets, hidden[:m], centres, matrix, sites[0])
                total += _propagate(centres[:m], matrix, limits, signs, sites)
                for a in range(m if share else 0):
                    offsets[hidden[a]] = centres[a]
                    for b in range(m):
                        second[c, hidden[a], hidden[b]] += share * matrix[a, b]
                for i in range(d if share else 0):
                    add_multiple(offsets, share * offsets[i], second[c, i])
            add_multiple(offsets, share, first[c])
            if len(densities):
                densities[row, c] = total if total > -FARTHEST else -FARTHEST
    return first, second


@helper
def _condition(
    precision: Floats,
    offsets: Floats,
    hidden: Integers,
    centres: Floats,
    matrix: Floats,
    pulls: Floats,
) -> float:
    """Find the hidden cells' means and covariances, and give the exact cells' log kernel."""
    m, d = len(hidden), len(offsets)
    for i in range(d):
        pulls[i] = dot(precision[i], offsets, d)
    total: float = -dot(pulls, offsets, d) / 2
    for a in range(m):
        for b in range(m):
            matrix[a, b] = precision[hidden[a], hidden[b]]
    for p in range(m):  # Gauss and Jordan's inverse, in place
        pivot, matrix[p, p] = matrix[p, p], 1.0
        total -= np.log(pivot) / 2
        for b in range(m):
            matrix[p, b] /= pivot
        for a in range(m):
            if a != p:
                factor, matrix[a, p] = matrix[a, p], 0.0
                for b in range(m):
                    matrix[a, b] -= factor * matrix[p, b]
    for a in range(m):
        centres[a] = 0.0
        for b in range(m):
            centres[a] -= matrix[a, b] * pulls[hidden[b]]
        total -= centres[a] * pulls[hidden[a]] / 2
    return total


@helper
def _propagate(
    centres: Floats, matrix: Floats, limits: Floats, signs: Floats, sites: Floats
) -> float:
    """Move the moments beyond the limits, and give the log chance of lying there.

    Each limit is stood in for by a site exp(g + ν x − τ x² / 2), where x is measured from it.
    """
    m, total, n_limits = len(centres), 0.0, 0
    g, nu, tau, column = sites[0], sites[1], sites[2], sites[3]
    for a in range(m):
        g[a] = nu[a] = tau[a] = 0.0
        n_limits += signs[a] != 0
    for sweep in range(SWEEPS if n_limits > 1 else 1):
        for p in range(m):
            if signs[p] == 0:
                continue
            mean, variance = centres[p] - limits[p], matrix[p, p]
            cavity = variance / (1 - variance * tau[p])
            centre = cavity * (mean / variance - nu[p])
            chance, new_mean, new_variance = truncated(centre, cavity, 0.0, signs[p])
            whole = chance + centre**2 / cavity / 2
            if sweep:
                total += whole - g[p] + (np.log(cavity / variance) - mean**2 / variance) / 2
            else:
                total += chance
            if n_limits > 1 and sweep < SWEEPS - 1:
                g[p] = whole + (np.log(cavity / new_variance) - new_mean**2 / new_variance) / 2
                nu[p] = new_mean / new_variance - centre / cavity
                tau[p] = 1 / new_variance - 1 / cavity
            for a in range(m):
                column[a] = matrix[a, p] / variance
            for a in range(m):
                centres[a] += column[a] * (new_mean - mean)
                shrink = column[a] * (variance - new_variance)
                for b in range(m):
                    matrix[a, b] -= shrink * column[b]
    return total


@helper
def truncated(
    mean: float, variance: float, limit: float, side: float
) -> tuple[float, float, float]:
    """The log chance that a normal is on this side of a limit, and its mean and variance there."""
    if side == 0:
        return 0.0, mean, variance
    spread = np.sqrt(variance)
    short = side * (limit - mean) / spread
    if short < _SERIES_FROM:
        chance = np.log(math.erfc(short / math.sqrt(2)) / 2)
        hazard = np.exp(-short * short / 2 - LOG_ROOT_TWO_PI - chance)
        left = 1 - hazard * (hazard - short)
    else:
        small = 1 / (short * short)
        hazard = short * (1 + small * (1 - small * (2 - 10 * small)))
        chance = -short * short / 2 - LOG_ROOT_TWO_PI - np.log(hazard)
        left = max(small * (1 - small * (6 - 50 * small)), LEAST_VARIANCE)
    return chance, mean + side * spread * hazard, variance * left
