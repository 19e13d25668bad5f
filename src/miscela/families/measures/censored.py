"""Gaussian columns with censored cells, beside factors, which cannot take such cells."""

from miscela.arrays import Floats
from miscela.families.gaussian import GaussianFamily
from miscela.families.measures.base import Curves
from miscela.families.measures.normal import NormalFamily


class CensoredGaussianFamily(NormalFamily):
    """N(centre, variance) for each column. Models of format 3 have it for any censored column."""

    name, title = GaussianFamily.name, GaussianFamily.title
    stored_as = "censored_gaussian"
    is_logged = False

    def expectations(self, components: Curves) -> Floats:
        return components.centres

    def variances(self, components: Curves) -> Floats:
        return components.variances
