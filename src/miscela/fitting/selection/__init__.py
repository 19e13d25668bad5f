"""Choosing among models: the number of components and the covariance structure."""
