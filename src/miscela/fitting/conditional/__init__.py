"""Fitting mixtures that depend on other columns."""
