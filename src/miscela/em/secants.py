"""A linear model of EM, learned from its own recent steps.

Let f(θ) = M(θ) − θ be the EM step. Near an optimum f(θ + s) ≈ f(θ) − A s, where A is the share
of the complete-data information that is observed (Dempster, Laird and Rubin, 1977). A is
symmetric in the Fisher metric, and EM removes a share λ of the error along an eigenvector with
eigenvalue λ. Each move s, with the fall y ≈ A s in f, shows A in one direction; Rayleigh–Ritz
on the last few gives eigenpairs. Following the flow dθ/dt = f for a time T then moves θ by

    Σ_j (1 − exp(−T |λ_j|)) / |λ_j| · ⟨f, v_j⟩ v_j,

which is about T plain steps, and Newton's step as T grows. With |λ| for λ it leads away from
a saddle point, as EM does, where Newton's step would lead to it.
"""

from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats

_LEAST_DEPTH, _USUAL_DEPTH, _GREATEST_DEPTH = 3, 8, 16
_VALUES_PER_SECANT = 16  # a larger model has more slow directions
_MOST_VALUES = 2**23  # 64 MB of history
# A direction that the moves barely span is given a curvature of 1/2, and so is left to EM.
_RIDGE = 1e-5
_RIDGES = [np.eye(depth) * _RIDGE for depth in range(_GREATEST_DEPTH + 1)]


class Forecast(NamedTuple):
    shift: Floats
    """The change in the packed state."""
    length: float
    """Of the move, in the metric."""
    reach: float
    """The number of plain steps that would be as long."""
    curvature: float
    """The least eigenvalue: small where EM is slow, and negative near a saddle point."""


def depth_for(step_size: int, state_size: int) -> int:
    """How many secants are kept."""
    wanted = min(max(step_size // _VALUES_PER_SECANT, _USUAL_DEPTH), _GREATEST_DEPTH)
    return min(max(_MOST_VALUES // (2 * step_size + state_size), _LEAST_DEPTH), wanted)


class Secants:
    """The last few moves, the falls in f along them, and the matching changes of state."""

    def __init__(self, step: Floats, state: Floats) -> None:
        self.step, self.state = step, state
        self._rows = np.empty((depth_for(len(step), len(state)), 2 * len(step) + len(state)))
        self._count = 0

    def add(self, move: Floats, step: Floats, state: Floats) -> None:
        """Record a move to a point with this EM step and this state."""
        flat, width = self._rows.reshape(-1), self._rows.shape[1]
        flat[width:] = flat[:-width]
        np.concatenate((move, self.step - step, state - self.state), out=flat[:width])
        self.step, self.state = step, state
        self._count = min(self._count + 1, len(self._rows))

    def forecast(self, horizon: float, scales: Floats | None) -> Forecast:
        """The move that `horizon` plain steps would make. `scales` define a diagonal metric."""
        size, rows, ridge = len(self.step), self._rows[: self._count], _RIDGES[self._count]
        moves, falls = rows[:, :size], rows[:, size : 2 * size]
        duals = moves if scales is None else moves / scales
        gram = duals @ moves.T
        ridge = ridge * gram
        # Newest first, so that the triangle that `eigh` reads trusts the newer of two secants.
        basis = np.linalg.inv(np.linalg.cholesky(gram + ridge))
        curvatures, axes = np.linalg.eigh(basis @ (duals @ falls.T + 0.5 * ridge) @ basis.T)
        basis = axes.T @ basis
        slopes = basis @ (duals @ self.step)
        decays = -np.abs(curvatures)
        distances = slopes * np.expm1(horizon * decays) / decays
        squared = float(distances @ distances)
        return Forecast(
            distances @ basis @ rows[:, 2 * size :],
            squared**0.5,
            (squared / float(slopes @ slopes)) ** 0.5,
            float(curvatures[0]),
        )
