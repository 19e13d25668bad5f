"""Positive columns whose logarithms are Gaussian, and independent within each component."""

# mypy: no-warn-return-any

import numpy as np

from miscela.arrays import Floats
from miscela.domains import POSITIVE
from miscela.families.measures.base import LARGEST_LOG, Curves
from miscela.families.measures.normal import NormalFamily


class LognormalFamily(NormalFamily):
    """log x ~ N(centre, variance). The density is that of x itself."""

    name, title, domain = "lognormal", "lognormal", POSITIVE

    def expectations(self, components: Curves) -> Floats:
        return np.exp(np.minimum(components.centres + components.variances / 2, LARGEST_LOG / 2))

    def variances(self, components: Curves) -> Floats:
        ratios = np.expm1(np.minimum(components.variances, LARGEST_LOG))
        return self.expectations(components) ** 2 * ratios

    def parameters(self, components: Curves) -> dict[str, Floats]:
        return {"meanlog": components.centres, "sdlog": np.sqrt(components.variances)}
