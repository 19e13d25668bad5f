"""Gaussian columns with censored cells.

Beside correlated columns, a row with several censored cells has no density in closed form. So a
column that is fitted with such cells is independent of the others within a component.
"""

import numpy as np

from miscela import censoring
from miscela.arrays import Array, Floats
from miscela.errors import InputError
from miscela.families.gaussian import GaussianFamily, Gaussians
from miscela.families.measures.base import Curves
from miscela.families.measures.normal import NormalFamily, log_normal_tails
from miscela.kernels.mixing import Block


class CensoredGaussianFamily(NormalFamily):
    """N(centre, variance) for each column. Nobody asks for it: such cells call for it."""

    name, title = GaussianFamily.name, GaussianFamily.title
    stored_as = "censored_gaussian"
    is_logged = False

    def expectations(self, components: Curves) -> Floats:
        return components.centres

    def variances(self, components: Curves) -> Floats:
        return components.variances


def joint_log_densities(family: GaussianFamily, components: Gaussians, block: Block) -> Array:
    """(n, k) for new rows under Gaussians that were fitted to exact values.

    A row has the density of its exact cells, times the chance of the others given those.
    """
    values, is_censored = censoring.exact_only(block.rows), censoring.is_censored(block.rows)
    total = family.log_densities(components, Block(values, has_missing=True))
    limits, is_above = censoring.at_limits(block.rows), censoring.is_above(block.rows)
    touched = np.flatnonzero(is_censored.any(1))
    kinds = (~np.isnan(values[touched])) + 2 * is_censored[touched]
    patterns, pattern_of = np.unique(kinds, axis=0, return_inverse=True)
    for at, pattern in enumerate(patterns):
        rows = touched[pattern_of == at, None]
        given, beyond = np.flatnonzero(pattern == 1), np.flatnonzero(pattern == 2)
        part, own = family.marginal(components, np.append(given, beyond))
        matrices, n = part.covariances(own), len(given)
        slopes = np.linalg.solve(matrices[:, :n, :n], matrices[:, :n, n:])
        means = own.means[:, None, n:] + (values[rows, given] - own.means[:, None, :n]) @ slopes
        left = matrices[:, n:, n:] - matrices[:, n:, :n] @ slopes
        if np.triu(left, 1).any():
            raise InputError(
                "A row has censored cells in several columns that the model takes to be "
                "correlated, and so has no density in closed form. Fit the model to rows with such "
                "cells, or with a diagonal covariance."
            )
        variances = left.diagonal(0, 1, 2)[:, None]
        tails = log_normal_tails(limits[rows, beyond] - means, variances, is_above[rows, beyond])
        total[rows[:, 0]] += tails.sum(2).T
    return total
