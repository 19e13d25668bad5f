"""The families by name. A new family is one file in this folder and one entry here."""

from miscela.families.categorical import CategoricalFamily
from miscela.families.counts.negative_binomial import NegativeBinomialFamily
from miscela.families.counts.zero_inflated import (
    ZeroInflatedNegativeBinomialFamily,
    ZeroInflatedPoissonFamily,
)
from miscela.families.family import FamilyType
from miscela.families.gaussian import GaussianFamily
from miscela.families.measures.censored import CensoredGaussianFamily
from miscela.families.measures.gamma import GammaFamily
from miscela.families.measures.lognormal import LognormalFamily
from miscela.families.ordinal import OrdinalFamily
from miscela.families.poisson import PoissonFamily
from miscela.families.student import StudentFamily
from miscela.families.vmf import VonMisesFisherFamily

FAMILIES: dict[str, FamilyType] = {
    family.name: family
    for family in (
        GaussianFamily,
        StudentFamily,
        CategoricalFamily,
        PoissonFamily,
        VonMisesFisherFamily,
        LognormalFamily,
        GammaFamily,
        NegativeBinomialFamily,
        ZeroInflatedPoissonFamily,
        ZeroInflatedNegativeBinomialFamily,
        OrdinalFamily,
    )
}


def stored_families() -> dict[str, FamilyType]:
    """By their keys in model files, with the one that stands in for another."""
    return FAMILIES | {str(CensoredGaussianFamily.stored_as): CensoredGaussianFamily}


def default_family(is_coded: bool) -> FamilyType:
    """For a column that is given none."""
    return CategoricalFamily if is_coded else GaussianFamily
