"""Newton steps that cannot overshoot, for the M-steps that have no closed form.

Designs are whitened, with the intercept first, so one prior and one threshold suit any units.
"""

from typing import NamedTuple, Self

import numpy as np

from miscela.arrays import Floats

RIDGE = 1e-4
"""Prior precision: too weak to shift an estimate, but it keeps a separated one finite."""
_OUTERMOST = 256


class Curvature(NamedTuple):
    """The gradient of EM's bound in some coefficients, and minus its Hessian. Both add up."""

    gradient: Floats
    information: Floats

    def with_prior(self, coefficients: Floats, precision: float) -> "Curvature":
        identity = np.eye(self.information.shape[-1])
        return Curvature(
            self.gradient - precision * coefficients, self.information + precision * identity
        )

    def step(self, n_common: int = 0) -> Floats:
        """Newton's. The last `n_common` coefficients move alike all along the first axis."""
        gradient, information = self.gradient[..., None], self.information
        if not n_common:
            return np.asarray(np.linalg.solve(information, gradient)[..., 0], np.float64)
        # Each group's own coefficients are eliminated, which leaves the Schur complement.
        own, common = slice(-n_common), slice(-n_common, None)
        sides = np.concatenate((information[..., common], gradient), -1)
        solved = np.linalg.solve(information[..., own, own], sides[..., own, :])
        left = (sides[..., common, :] - information[..., common, own] @ solved).sum(0)
        shared = np.linalg.solve(left[..., :-1], left[..., -1:]) + 0 * gradient[..., common, :]
        return np.concatenate((solved[..., -1:] - solved[..., :-1] @ shared, shared), -2)[..., 0]


class Reach(NamedTuple):
    """Bounds what a step does to any row's linear predictor, without a pass over the rows."""

    outermost: Floats
    radius: float
    """Of all the other rows."""

    @classmethod
    def of(cls, design: Floats) -> Self:
        lengths = np.linalg.norm(design, axis=1)
        order = np.argsort(-lengths, kind="stable")
        return cls(design[order[:_OUTERMOST]], lengths[order[_OUTERMOST:]].max(initial=0.0))

    def safe_shares(self, steps: Floats) -> Floats:
        """(m,) how much of each of (m, p) Newton steps is sure to raise the likelihood.

        A change of δ in a log rate or log odds changes the curvature by at most a factor of e^δ,
        so log(1 + δ) / δ of the step gains (Bach, 2010). Near the optimum that is all of it.
        """
        inner = self.radius * np.sqrt((steps * steps).sum(1))
        changes = np.maximum(abs(steps @ self.outermost.T).max(1), inner + 1e-300)
        shares: Floats = np.log1p(changes) / changes
        return shares
