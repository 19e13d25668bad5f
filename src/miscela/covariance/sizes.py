"""Volumes and shapes, once the axes are settled (Celeux and Govaert, 1995).

W_k is a component's scatter, n_k its count and n the total. A function that returns a whole number
returns a component that has collapsed, or -1.
"""

import numpy as np

from miscela.arrays import Floats
from miscela.covariance.cholesky import factor
from miscela.covariance.decomposition import EQUAL, VARYING
from miscela.kernels.jit import jit
from miscela.kernels.linalg import add_multiple, dot, products
from miscela.kernels.stand_ins import interpreted

_SETTLED = 1e-12  # relative change in every volume


@interpreted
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
    norms, common, total = np.empty(k), np.ones(d), counts.sum()
    for _ in range(sweeps if volume == VARYING and shape == EQUAL else 1):
        if shape == EQUAL:
            common.fill(0.0)
            for component in range(k):
                add_multiple(spreads[component], 1 / (volumes[component] * total), common)
        settled = True
        for component in range(k):
            norm = 0.0
            for axis in range(d):
                spread = spreads[component, axis]
                norm += np.log(spread) if shape == VARYING else spread / common[axis]
            norm = norms[component] = np.exp(norm / d) if shape == VARYING else norm / d
            if not norm > 0 and (volume == VARYING or shape == VARYING):
                return component
            before, volumes[component] = volumes[component], norm / counts[component]
            settled &= abs(volumes[component] - before) < _SETTLED * before
        if settled:
            break
    pooled = norms.sum()
    for component in range(k):
        size = volumes[component] if volume == VARYING else pooled / total
        for axis in range(d):
            own = spreads[component, axis] / norms[component]
            spreads[component, axis] = size * (own if shape == VARYING else common[axis])
    return -1


@interpreted
@jit
def fit_proportional(scatter: Floats, counts: Floats, log_dets: Floats, sweeps: int) -> int:
    """VEE, in place: Σ_k = λ_k C, by C = Σ_k W_k / (n λ_k) and λ_k = tr(W_k C⁻¹) / (d n_k)."""
    k, d, _ = scatter.shape
    volumes, flat = starting_volumes(log_dets, k, d, VARYING), scatter.reshape(k, d * d)
    total = counts.sum()
    for _sweep in range(sweeps):
        common = np.zeros(d * d)
        for component in range(k):
            add_multiple(flat[component], 1 / volumes[component], common)
        whiteners, _, singular = factor(common.reshape(1, d, d), 1)
        if singular >= 0:
            return 0
        columns = whiteners[0].T.copy()
        inverse, settled = products(columns, columns).ravel(), True
        for component in range(k):
            trace = dot(flat[component], inverse, d * d) * total
            if not trace > 0:
                return component
            before, volumes[component] = volumes[component], trace / (d * counts[component])
            settled &= abs(volumes[component] - before) < _SETTLED * before
        if settled:
            break
    flat.fill(0.0)
    for component in range(k):
        add_multiple(common, volumes[component] / total, flat[component])
    return -1


@interpreted
@jit
def starting_volumes(log_dets: Floats, k: int, d: int, volume: int) -> Floats:
    """|Σ_k|^(1/d) relative to the first component's; ones if equal, unknown or unusable."""
    volumes = np.ones(k)
    for component in range(k if volume == VARYING and len(log_dets) == k else 0):
        log_ratio = 2 * (log_dets[0] - log_dets[component]) / d
        if abs(log_ratio) < 300:
            volumes[component] = np.exp(log_ratio)
    return volumes


@interpreted
@jit
def divide_by_counts(scatter: Floats, counts: Floats) -> None:
    """VVV and EEE, in place: Σ_k = W_k / n_k, or W / n for one pooled matrix."""
    for slot in range(len(scatter)):
        matrix = scatter[slot]
        matrix /= counts.sum() if len(scatter) == 1 else counts[slot]


@interpreted
@jit
def equalize_volumes(matrices: Floats, whiteners: Floats, log_dets: Floats, counts: Floats) -> None:
    """From VVV to EVV, in place: every volume becomes their mean by count."""
    k, d, _ = matrices.shape
    pooled = 0.0
    for component in range(k):
        pooled += counts[component] * np.exp(-2 * log_dets[component] / d)
    log_det = -d / 2 * np.log(pooled / counts.sum())
    for component in range(k):
        scale = np.exp((log_det - log_dets[component]) / d)
        matrix, whitener, log_dets[component] = matrices[component], whiteners[component], log_det
        matrix /= scale * scale
        whitener *= scale
