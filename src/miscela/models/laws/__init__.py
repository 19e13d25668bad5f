"""The families as distributions. A new family is one file here and one line in the table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from miscela.families import product
from miscela.families.categorical import CategoricalFamily
from miscela.families.family import Family
from miscela.families.gaussian import GaussianFamily
from miscela.families.poisson import PoissonFamily
from miscela.families.student import StudentFamily
from miscela.models.laws.categorical import CategoricalLaw
from miscela.models.laws.gaussian import GaussianLaw
from miscela.models.laws.law import Law, Part
from miscela.models.laws.poisson import PoissonLaw
from miscela.models.laws.student import StudentLaw

_LAWS: dict[type, type[Law]] = {
    GaussianFamily: GaussianLaw,
    StudentFamily: StudentLaw,
    CategoricalFamily: CategoricalLaw,
    PoissonFamily: PoissonLaw,
}
LAWS_BY_NAME = {law.name: law for law in _LAWS.values()}


def split(family: Family[Any], components: Any, positions: Sequence[int]) -> list[Part]:
    """The parts of a fitted family that covers these columns."""
    if isinstance(family, product.ProductFamily):
        return [
            part
            for (factor, columns), own in zip(family.parts, components, strict=True)
            for part in split(factor, own, [positions[column] for column in columns])
        ]
    law = next(_LAWS[kind] for kind in type(family).__mro__ if kind in _LAWS)
    return [Part(np.array(positions), law.of(family, components))]


def join(parts: Sequence[Part]) -> tuple[Family[Any], Any]:
    """One family for all the parts, and its components."""
    positions, law = parts[0]
    if len(parts) == 1 and (np.diff(positions) > 0).all():
        return law.family, law.components
    factors = tuple(product.Part(law.family, tuple(own.tolist())) for own, law in parts)
    return product.ProductFamily(factors), tuple(part.law.components for part in parts)
