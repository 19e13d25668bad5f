"""Fitting a Bayesian Gaussian mixture by variational EM."""
