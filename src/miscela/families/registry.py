"""The families by name. A new family is one file in this folder and one entry here."""

from miscela.families.categorical import CategoricalFamily
from miscela.families.family import FamilyType
from miscela.families.gaussian import GaussianFamily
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
    )
}


def default_family(is_coded: bool) -> FamilyType:
    """For a column that is given none."""
    return CategoricalFamily if is_coded else GaussianFamily
