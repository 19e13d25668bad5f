"""Memberships from a matrix of log densities, compiled for the commonest case."""

import math

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels import memberships
from miscela.kernels.jit import jit
from miscela.kernels.mixing import Block, Mixing, Totals, read_only
from miscela.kernels.stand_ins import stand_in

_NO_WEIGHTS = np.empty(0)
_NEGLIGIBLE = -500.0  # below this a share would soon be subnormal, and slow


def expect(log_densities: Array, mixing: Mixing, block: Block) -> tuple[Totals, Array]:
    """As `memberships.expect`, but it may overwrite `log_densities`."""
    is_plain = block.labels is None and not mixing.hard and mixing.log_noise == -math.inf
    is_compiled = is_plain and isinstance(log_densities, np.ndarray)
    return (_in_place if is_compiled else memberships.expect)(log_densities, mixing, block)


@stand_in(memberships.expect)
def _in_place(log_densities: Array, mixing: Mixing, block: Block) -> tuple[Totals, Array]:
    weights = read_only(_NO_WEIGHTS if block.weights is None else block.weights)
    log_likelihood, counts = normalize_rows(log_densities, mixing.log_weights, weights)
    return Totals(log_likelihood, counts, 0.0), log_densities


@jit
def normalize_rows(table: Floats, log_weights: Floats, weights: Floats) -> tuple[float, Floats]:
    k = len(log_weights)
    log_likelihood, counts = 0.0, np.zeros(k)
    for row in range(len(table)):
        peak, total = -math.inf, 0.0
        for component in range(k):
            peak = max(peak, table[row, component] + log_weights[component])
        for component in range(k):
            gap = table[row, component] + log_weights[component] - peak
            table[row, component] = 0.0 if gap < _NEGLIGIBLE else math.exp(gap)
            total += table[row, component]
        weight = weights[row] if len(weights) else 1.0
        log_likelihood += weight * (peak + math.log(total))
        for component in range(k):
            table[row, component] *= weight / total
            counts[component] += table[row, component]
    return log_likelihood, counts
