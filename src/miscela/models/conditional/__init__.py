"""Fitted mixtures that depend on other columns."""

from miscela.models.conditional.covariates import CovariateModel
from miscela.models.conditional.growth import GrowthModel
from miscela.models.conditional.model import ConditionalModel
from miscela.models.conditional.regression import RegressionModel
from miscela.models.conditional.transitions import TransitionModel
from miscela.models.predictors import Observations, Predictors

__all__ = [
    "ConditionalModel",
    "CovariateModel",
    "GrowthModel",
    "Observations",
    "Predictors",
    "RegressionModel",
    "TransitionModel",
]
