"""Fitting a Bayesian Gaussian mixture by variational EM."""

from miscela.fitting.variational.fit import VariationalFit, fit_variational
from miscela.fitting.variational.priors import Priors

__all__ = ["Priors", "VariationalFit", "fit_variational"]
