"""Mixtures that depend on other columns: regressions, covariates on the shares, and subjects."""
