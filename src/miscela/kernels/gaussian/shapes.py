"""Gaussian and Student-t components as the kernels take them, and the sums that come back."""

from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats

# Squared distances stop here, so that a wild outlier still has memberships.
FARTHEST = 1e300


class Shapes(NamedTuple):
    """k components in d columns. Every array is float64, C-ordered and writable."""

    means: Floats
    """(k, d)."""
    whiteners: Floats
    """Lower triangular W with δ² = |W (x − μ)|²: (k, d, d), or (1, d, d) if all components
    share it, or (k, d) if it is diagonal."""
    log_scales: Floats
    """(k,) log|W|, plus any other constant that belongs in the log density."""
    dofs: Floats | None = None
    """(k,) degrees of freedom ν of multivariate t components; None for Gaussians."""


class Moments(NamedTuple):
    """Sums over rows, about each component's own mean.

    s is a membership times the row's weight, and x̂ the row with conditional means in its gaps.
    u is 1 for a Gaussian, and (ν + p) / (ν + δ²) for a Student-t, with p cells observed.
    """

    scaled_counts: Floats
    """(k,) Σ s u."""
    first: Floats
    """(k, d) Σ s u (x̂ − μ)."""
    second: Floats
    """Σ s [u (x̂ − μ)(x̂ − μ)ᵀ + conditional covariance], in the shape of the whiteners."""
    log_scale: Floats
    """(k,) Σ s (E[log u] − E[u]) for Student-t, and zeros for Gaussians."""


def student_excess(dofs: Floats, n_cells: Floats | int) -> Floats:
    """What a t's log normaliser has beyond a Gaussian's: log Γ((ν+p)/2) / (Γ(ν/2) (ν/2)^(p/2))."""
    from scipy.special import betaln, gammaln

    # A difference of log Γ would cancel for large ν. The beta function needs p > 0.
    half, step = dofs / 2, n_cells / 2 + 1e-30
    excess: Floats = gammaln(step) - betaln(half, step) - step * np.log(half)
    return excess


def student_log_scale(dofs: Floats, n_cells: Floats | int) -> Floats:
    """E[log u] at δ² = 0. Elsewhere it is less by log(1 + δ²/ν)."""
    from scipy.special import digamma

    log_scale: Floats = digamma((dofs + n_cells) / 2) - np.log(dofs / 2)
    return log_scale
