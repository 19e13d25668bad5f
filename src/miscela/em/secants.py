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

import math

import numpy as np

from miscela.arrays import Floats
from miscela.kernels.helpers import shared
from miscela.kernels.linalg import add_multiple, dot, eigenpairs, products, whitener_of

_LEAST_DEPTH, _USUAL_DEPTH, _GREATEST_DEPTH = 3, 8, 16
_VALUES_PER_SECANT = 16  # a larger model has more slow directions
_MOST_VALUES = 2**23  # 64 MB of history
# A direction that the moves barely span is given a curvature of 1/2, and so is left to EM.
_RIDGE = 1e-5


@shared
def follow_flow(
    gram: Floats, cross: Floats, pulls: Floats, horizon: float
) -> tuple[Floats, float, float, float]:
    """The move that `horizon` plain steps would make, from the moves' products in the metric.

    Those are with the moves, with the falls and, in one row, with f. The newest secant comes
    first, so that the triangle that is read trusts the newer of two. Returns each secant's share
    in the move; its length; its reach, or the number of plain steps that would be as long; and the
    least eigenvalue, which is small where EM is slow and negative near a saddle point.
    """
    count = len(gram)
    for at in range(count):
        cross[at, at] += 0.5 * _RIDGE * gram[at, at]
        gram[at, at] += _RIDGE * gram[at, at]
    basis = whitener_of(gram)
    curvatures, axes = eigenpairs(products(basis, products(basis, cross)))
    slopes, move = products(products(pulls, basis), axes)[0], np.zeros(count)
    shares = np.zeros(count)
    for axis in range(count):
        decay = -abs(curvatures[axis])
        add_multiple(axes[axis], slopes[axis] * math.expm1(horizon * decay) / decay, move)
    for row in range(count):
        add_multiple(basis[row], move[row], shares)
    squared = dot(move, move, count)
    return shares, squared**0.5, (squared / dot(slopes, slopes, count)) ** 0.5, curvatures[0]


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

    def forecast(self, horizon: float, scales: Floats | None) -> tuple[Floats, float, float, float]:
        """As `follow_flow`, with the change of state for the shares. `scales` define a metric."""
        size, rows = len(self.step), self._rows[: self._count]
        moves, falls = rows[:, :size], rows[:, size : 2 * size]
        duals = moves if scales is None else moves / scales
        found = follow_flow(duals @ moves.T, duals @ falls.T, self.step[None] @ duals.T, horizon)
        return found[0] @ rows[:, 2 * size :], *found[1:]
