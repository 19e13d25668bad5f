"""Volumes and shapes, once the axes are settled (Celeux and Govaert, 1995).

W_k is a component's scatter, n_k its count and n the total. A function that returns a whole number
returns a component that has collapsed, or -1.
"""

import math

import numpy as np

from miscela.arrays import Floats
from miscela.covariance.cholesky import whiten
from miscela.covariance.decomposition import EQUAL, VARYING
from miscela.kernels.jit import jit

_SETTLED = 1e-12  # relative change in every volume


@jit
def fit_variances(
    volume: int, shape: int, spreads: Floats, counts: Floats, log_dets: Floats, sweeps: int
) -> int:
    """Turn (k, d) sums of squares along each component's axes into variances, in place.

    The shape is A = I, A ∝ Σ_k W_k / λ_k, or A_k ∝ W_k. Given it, λ_k = tr(W_k A_k⁻¹) / (d n_k),
    or the mean of those by count. Only varying volumes with an equal shape have no closed form:
    they alternate, from the volumes that `log_dets` imply, and no sweep lowers the objective.
    """
    k, d = spreads.shape
    volumes = starting_volumes(log_dets, k, d, volume)
    norms, common = np.empty(k), np.empty(d)
    for _ in range(sweeps if volume == VARYING and shape == EQUAL else 1):
        for axis in range(d):
            common[axis] = 1.0
            if shape == EQUAL:
                pooled = total = 0.0
                for component in range(k):
                    pooled += spreads[component, axis] / volumes[component]
                    total += counts[component]
                common[axis] = pooled / total
        settled = True
        pooled = total = 0.0
        for component in range(k):
            norm = 0.0
            for axis in range(d):
                spread = spreads[component, axis]
                norm += math.log(spread) if shape == VARYING else spread / common[axis]
            norm = norms[component] = math.exp(norm / d) if shape == VARYING else norm / d
            if not norm > 0 and (volume == VARYING or shape == VARYING):
                return component
            before, volumes[component] = volumes[component], norm / counts[component]
            settled &= abs(volumes[component] - before) < _SETTLED * before
            pooled += norm
            total += counts[component]
        if settled:
            break
    for component in range(k):
        size = volumes[component] if volume == VARYING else pooled / total
        for axis in range(d):
            own = spreads[component, axis] / norms[component]
            spreads[component, axis] = size * (own if shape == VARYING else common[axis])
    return -1


@jit
def fit_proportional(scatter: Floats, counts: Floats, log_dets: Floats, sweeps: int) -> int:
    """VEE, in place: Σ_k = λ_k C, by C = Σ_k W_k / (n λ_k) and λ_k = tr(W_k C⁻¹) / (d n_k)."""
    k, d, _ = scatter.shape
    volumes = starting_volumes(log_dets, k, d, VARYING)
    common, whitener, inverse = np.empty((d, d)), np.empty((d, d)), np.empty((d, d))
    total = 0.0
    for component in range(k):
        total += counts[component]
    for _ in range(sweeps):
        for row in range(d):
            for column in range(d):
                pooled = 0.0
                for component in range(k):
                    pooled += scatter[component, row, column] / volumes[component]
                common[row, column], inverse[row, column] = pooled / total, 0.0
        if math.isnan(whiten(common, whitener)):
            return 0
        for axis in range(d):
            for row in range(axis + 1):
                for column in range(axis + 1):
                    inverse[row, column] += whitener[axis, row] * whitener[axis, column]
        settled = True
        for component in range(k):
            trace = 0.0
            for row in range(d):
                for column in range(d):
                    trace += scatter[component, row, column] * inverse[row, column]
            if not trace > 0:
                return component
            before, volumes[component] = volumes[component], trace / (d * counts[component])
            settled &= abs(volumes[component] - before) < _SETTLED * before
        if settled:
            break
    for component in range(k):
        for row in range(d):
            for column in range(d):
                scatter[component, row, column] = volumes[component] * common[row, column]
    return -1


@jit
def starting_volumes(log_dets: Floats, k: int, d: int, volume: int) -> Floats:
    """|Σ_k|^(1/d) relative to the first component's; ones if equal, unknown or unusable."""
    volumes = np.empty(k)
    for component in range(k):
        volumes[component] = 1.0
        if volume == VARYING and len(log_dets) == k:
            log_ratio = 2 * (log_dets[0] - log_dets[component]) / d
            if abs(log_ratio) < 300:
                volumes[component] = math.exp(log_ratio)
    return volumes


@jit
def divide_by_counts(scatter: Floats, counts: Floats) -> None:
    """VVV and EEE, in place: Σ_k = W_k / n_k, or W / n for one pooled matrix."""
    slots, d, _ = scatter.shape
    total = 0.0
    for component in range(len(counts)):
        total += counts[component]
    for slot in range(slots):
        divisor = total if slots == 1 else counts[slot]
        for row in range(d):
            for column in range(d):
                scatter[slot, row, column] /= divisor


@jit
def equalize_volumes(matrices: Floats, whiteners: Floats, log_dets: Floats, counts: Floats) -> None:
    """From VVV to EVV, in place: every volume becomes their mean by count."""
    k, d, _ = matrices.shape
    pooled = total = 0.0
    for component in range(k):
        pooled += counts[component] * math.exp(-2 * log_dets[component] / d)
        total += counts[component]
    log_det = -d / 2 * math.log(pooled / total)
    for component in range(k):
        scale = math.exp((log_det - log_dets[component]) / d)
        log_dets[component] = log_det
        for row in range(d):
            for column in range(d):
                matrices[component, row, column] /= scale * scale
                whiteners[component, row, column] *= scale
