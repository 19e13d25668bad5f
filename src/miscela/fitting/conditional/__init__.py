"""Fitting mixtures that depend on other columns."""

from miscela.fitting.conditional.fit import ConditionalFit, fit_conditional, replicate
from miscela.fitting.conditional.information import Coefficient, coefficients_of
from miscela.fitting.conditional.study import Study

__all__ = [
    "Coefficient",
    "ConditionalFit",
    "Study",
    "coefficients_of",
    "fit_conditional",
    "replicate",
]
