"""The 14 covariance structures: from scatter matrices to constrained covariance matrices."""

from miscela.covariance.estimation import centre, estimate, update
from miscela.covariance.matrices import (
    Covariances,
    compact,
    expand,
    factorize,
    is_positive_definite,
)
from miscela.covariance.structures import STRUCTURES, Structure, structure_named

__all__ = [
    "STRUCTURES",
    "Covariances",
    "Structure",
    "centre",
    "compact",
    "estimate",
    "expand",
    "factorize",
    "is_positive_definite",
    "structure_named",
    "update",
]
