"""Gaussian discriminant analysis: a Gaussian, or a mixture, for each known class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from miscela import covariance
from miscela.arrays import Array, Floats
from miscela.context import Context
from miscela.covariance.forms import is_factor
from miscela.data import blocks
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.families.gaussian import GaussianFamily
from miscela.fitting.build import structures_to_try
from miscela.fitting.candidates import Candidate, choose, statuses_of
from miscela.fitting.discriminant.classes import Classes
from miscela.fitting.discriminant.scatter import Shrinkage
from miscela.fitting.discriminant.surplus import (
    Surplus,
    constant_columns,
    dependent_columns,
    some_columns,
)
from miscela.fitting.problem import Fit, Problem
from miscela.fitting.selection.select import select
from miscela.fitting.settings import Settings
from miscela.fitting.support import MOST_COVARIANCE_ENTRIES, check_matrix_sizes
from miscela.models.classifier import Classifier
from miscela.models.mixture import MixtureModel, numbers
from miscela.objectives.mixture import MixtureEM, MixtureParams


@dataclass(frozen=True)
class ClassifierFit:
    model: Classifier
    log_likelihood: float
    """Σ log(prior × density) of each row's own class."""
    n_parameters: int
    chosen: list[Candidate]
    """One for all the classes together, or one for each if they have mixtures."""
    selection: list[dict[str, Any]]
    statuses: dict[str, str]
    warnings: list[str]


def fit_classifier(
    data: Rows,
    labels: Sequence[Any] | Array,
    settings: Settings,
    rng: np.random.Generator,
    priors: Any = None,
    shrinkage: Shrinkage = None,
) -> ClassifierFit:
    """Fit a classifier to rows that each carry the position of their class among `labels`.

    With one component for each class, a structure says what the classes share. With more, it says
    what the components within a class share, and each class makes its own choice.
    """
    for name in filter(is_factor, settings.structure_names):
        covariance.structure_named(name, len(data.columns))  # refuses it
    labels, structures = np.asarray(labels), structures_to_try(settings, data.columns)
    check_matrix_sizes(len(labels) * settings.counts[-1], len(data.columns), structures)
    data.check_fittable()
    _check_shrinkage(shrinkage, data, len(labels), settings)
    classes = Classes(data, labels.tolist(), settings, rng, shrinkage)
    if shrinkage or not settings.allows_floor:
        return _fit(classes, labels, structures, priors)

    # A column that tells nothing would still take part in a volume, a shape or a floor.
    def without(surplus: Surplus) -> ClassifierFit:
        fit = fit_classifier(some_columns(data, surplus.kept), labels, settings, rng, priors)
        return replace(
            fit,
            model=surplus.widened(fit.model),
            log_likelihood=fit.log_likelihood + surplus.log_likelihood,
            warnings=[surplus.warning, *fit.warnings],
        )

    if surplus := constant_columns(data):
        return without(surplus)
    fit = _fit(classes, labels, structures, priors)
    is_floored = any(each.run and each.run.is_floored for each in fit.chosen)
    may_follow = is_floored and not any(each.is_diagonal for each in structures)
    return without(surplus) if may_follow and (surplus := dependent_columns(classes)) else fit


def _fit(
    classes: Classes, labels: Array, structures: dict[covariance.Structure, str | None], priors: Any
) -> ClassifierFit:
    data, settings = classes.data, classes.settings
    shares, n_priors = classes.counts / classes.counts.sum(), len(labels) - 1
    if priors is not None:
        shares, n_priors = _checked_priors(priors, len(labels)), 0

    if settings.counts == (1,):
        candidates = [classes.fit(*named, shares, n_priors) for named in structures.items()]
        best = choose(candidates, settings.criterion)
        if best.run is None:
            raise InputError(f"No classifier could be fitted. It {best.status_text}")
        mixture = MixtureModel(best.run.model, best.run.params, data.columns, best.run.counts)
        return ClassifierFit(
            Classifier(mixture, labels, np.arange(len(labels))),
            best.log_likelihood,
            best.n_parameters,
            [best],
            [candidate.as_row() for candidate in candidates],
            statuses_of(candidates),
            [*classes.diagnostics(best.run)],
        )

    fits = _fit_each_class(classes)
    named = list(zip(classes.names, fits, strict=True))
    with np.errstate(divide="ignore"):
        of_priors = float(classes.counts @ np.log(shares))
    return ClassifierFit(
        _joined(fits, shares, labels),
        sum(fit.chosen.log_likelihood for fit in fits) + of_priors,
        sum(fit.chosen.n_parameters for fit in fits) + n_priors,
        [fit.chosen for fit in fits],
        [{"class": name, **each.as_row()} for name, fit in named for each in fit.candidates],
        statuses_of(each for fit in fits for each in fit.candidates),
        [f"In class {name!r}: {text}" for name, fit in named for text in _diagnostics(fit)],
    )


def _check_shrinkage(shrinkage: Any, data: Rows, n_classes: int, settings: Settings) -> None:
    is_auto = isinstance(shrinkage, str) and shrinkage == "auto"
    is_share = isinstance(shrinkage, Real) and 0 <= float(shrinkage) <= 1
    if isinstance(shrinkage, bool) or not (shrinkage is None or is_auto or is_share):
        raise InputError(
            f"shrinkage must be None, 'auto' or a number from 0 to 1, not {shrinkage!r}."
        )
    if shrinkage and settings.counts != (1,):
        raise InputError(
            "shrinkage cannot be combined with a mixture for each class. Use n_components=1, or "
            "a number for reg_covar."
        )
    if shrinkage and data.census.n_missing.any():
        raise InputError(
            "shrinkage cannot be combined with missing values (NaN). Fill the gaps, or use a "
            "number for reg_covar."
        )
    if is_auto and (entries := n_classes * len(data.columns) ** 2) > MOST_COVARIANCE_ENTRIES:
        raise InputError(
            f"shrinkage='auto' needs a full matrix for each class, which is {entries:,} numbers, "
            f"past the limit of {MOST_COVARIANCE_ENTRIES:,}. Give shrinkage a number."
        )


def _checked_priors(priors: Any, n_classes: int) -> Floats:
    shares = numbers(priors, "priors")
    if shares.shape != (n_classes,) or (shares < 0).any() or not 0 < shares.sum() < np.inf:
        raise InputError(
            f"priors must be {n_classes} numbers, one for each class in sorted order, with none "
            f"negative and some positive, not {priors!r}."
        )
    return shares / float(shares.sum())


def _fit_each_class(classes: Classes) -> list[Fit]:
    data, fits = classes.data, []
    whole = data.take_all()
    for label, name in enumerate(classes.names):
        rows, weights, *_ = blocks.select(whole, np.flatnonzero(whole.labels == label))
        own = MemoryRows(rows, weights, None, data.columns, data.threads)
        try:
            fits.append(select(Problem(own, classes.settings, classes.rng), Context(classes.rng)))
        except InputError as error:
            raise InputError(f"In class {name!r}: {error}") from None
    return fits


def _diagnostics(fit: Fit) -> list[str]:
    result = fit.run.result
    return fit.warnings + [result.stop.advice] * (not result.converged)


def _joined(fits: list[Fit], priors: Floats, labels: Array) -> Classifier:
    """One mixture of all the classes' groups, in a structure that holds any of theirs."""
    mixtures = [fit.model for fit in fits]
    is_diagonal = all(fit.chosen.structure.is_diagonal for fit in fits)
    name, columns = "diag" if is_diagonal else "full", mixtures[0]._schema
    family, components = GaussianFamily.of(
        covariance.structure_named(name, len(columns)),
        np.concatenate([x.means for x in mixtures]),
        np.concatenate([x._density.variances if is_diagonal else x.covariances for x in mixtures]),
    )
    owners = np.repeat(np.arange(len(labels)), [mixture.n_components for mixture in mixtures])
    weights = priors[owners] * np.concatenate([mixture.weights for mixture in mixtures])
    counts = np.concatenate([fit.run.counts for fit in fits])
    mixture = MixtureModel(MixtureEM(family), MixtureParams(weights, components), columns, counts)
    return Classifier(mixture, labels, owners)
