"""A start that the user gives, checked and made whole."""

from typing import Any

import numpy as np

from miscela import covariance
from miscela.arrays import Floats
from miscela.covariance.shapes import from_named_shape, shaped
from miscela.errors import InputError
from miscela.families.gaussian import GaussianFamily
from miscela.fitting.search.starts import from_groups, nearest, plain
from miscela.fitting.search.views import Views
from miscela.fitting.settings import GivenStart
from miscela.kernels.mixing import Block
from miscela.objectives.mixture import MixtureEM, MixtureParams


def checked_start(
    weights: Any, means: Any, precisions: Any, covariance_type: Any, k: int, d: int
) -> GivenStart | None:
    """From scikit-learn's three arguments, whose shapes depend on the covariance type."""
    if weights is None and means is None and precisions is None:
        return None
    if weights is not None:
        weights = shaped("weights_init", weights, (k,))
        if weights.min() < 0 or weights.max() > 1:
            raise InputError("weights_init must lie in the range [0, 1].")
        if abs(weights.sum() - 1) > 1e-6:
            raise InputError(f"weights_init must be normalized, but sums to {weights.sum():.6g}.")
    if means is not None:
        means = shaped("means_init", means, (k, d))
    if precisions is None:
        return GivenStart(weights, means)
    precisions = from_named_shape("precisions_init", precisions, covariance_type, k, d)
    if not covariance.is_positive_definite(precisions):
        raise InputError("precisions_init must be symmetric and positive definite.")
    whiteners = covariance.factorize(precisions, k).whiteners
    return GivenStart(weights, means, whiteners.mT @ whiteners)


def complete_start(
    given: GivenStart, views: Views, k: int, kind: str, rng: np.random.Generator
) -> MixtureParams:
    """What is not given comes from the rows nearest each given mean, or from a plain start."""
    model, family = views.model, views.model.family
    assert isinstance(family, GaussianFamily)
    weights, means, matrices, dofs, noise_weight, stored = given
    if weights is None or means is None or (matrices is None and stored is None):
        guess = plain(views, kind, k, rng)(model) if means is None else _about(means, views)
        if weights is not None and means is None and matrices is None:
            guess = _paired_by_size(guess, weights, model, views.sample.block)
        weights = guess.weights if weights is None else weights
        means = guess.components.means if means is None else means
        stored = guess.components.covariances.matrices
    if stored is not None and family.is_for_wide_data:
        components = family.from_stored(means, stored)
    else:
        whole = family.structure.dense(stored, k) if matrices is None else matrices  # type: ignore[arg-type]
        components = family.from_arrays(means, _conforming(family, whole), np.ones(k))
    if dofs is not None and components.dofs is not None:
        components = components._replace(dofs=np.array(dofs, np.float64))
    if not (noise_weight and model.noisy):
        noise_weight = model.weighted(weights, components).noise_weight
    return MixtureParams(weights * ((1 - noise_weight) / weights.sum()), components, noise_weight)


def _conforming(family: GaussianFamily, matrices: Floats) -> Floats:
    """EM is monotone only from a start that has the structure."""
    structure, k = family.structure, len(matrices)
    if structure.is_unconstrained or family.fixed_covariances:
        return matrices
    assert isinstance(structure, covariance.Entrywise)
    scatter = structure.compact(matrices, np.ones(k))
    counts = np.full(k, len(scatter) / k)
    return structure.dense(covariance.estimate(structure, scatter, counts, None).matrices, k)


def _about(means: Floats, views: Views) -> MixtureParams:
    model, rows, k = views.model, views.sample.block.rows, len(means)
    groups = nearest(np.where(np.isnan(rows), means.mean(0), rows), means)
    guess = from_groups(views.sample, groups, k)(model)
    # A mean with too few rows near it to show a spread borrows that of the largest group.
    sizes = np.bincount(groups, minlength=k)
    lenders = np.where(sizes > rows.shape[1] + 1, np.arange(k), sizes.argmax())
    return guess._replace(components=model.family.select(guess.components, lenders))


def _paired_by_size(
    guess: MixtureParams, weights: Floats, model: MixtureEM, block: Block
) -> MixtureParams:
    """Give the largest weight to the largest group, unless labels say which is which."""
    if block.labels is not None and block.labels.max() >= 0:
        return guess
    sizes = model.expect(guess, block)[1].counts
    return model.select(guess, np.argsort(sizes)[np.argsort(np.argsort(weights))])
