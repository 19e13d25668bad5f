"""A rule as one of scikit-learn's own estimators, with the attributes that its fit would set."""

from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler

from miscela.arrays import Array, Floats
from miscela.covariance.fisher import Discriminants
from miscela.errors import InputError
from miscela.export.rules import BayesRule, GaussianTerm, NearestCentre, Rule
from miscela.families.forms import LEAST_POWER, PLAIN, Warp

# scikit-learn multiplies before it subtracts, and so loses digits far from the origin.
_FAR = 1e4  # in spreads: from here on, the rows are centred first
_GAIN = 30  # unless the means lie so far apart that it brings them less than this much nearer
_FAR_FOR_SQUARES = 300  # from here on, its diagonal form would miss nine digits


def to_sklearn(rule: Rule) -> Any:
    if not isinstance(rule, NearestCentre | BayesRule):
        raise InputError(
            "scikit-learn has no such model. Export it to SQL, or use miscela.Clustering."
        )
    steps = _kmeans(rule) if isinstance(rule, NearestCentre) else _bayes(rule)
    for step in steps:
        step.n_features_in_ = len(rule.columns)
    if rule.columns.named:
        steps[0].feature_names_in_ = np.array(rule.columns.names, object)
    return make_pipeline(*steps) if steps[1:] else steps[0]


def _fitted(estimator: Any, **attributes: Any) -> Any:
    for name, value in attributes.items():
        setattr(estimator, name, value.copy() if isinstance(value, np.ndarray) else value)
    return estimator


def _centred(means: Array, spreads: Array) -> tuple[list[Any], Array]:
    """The step that centres rows, if one is needed, and the means as they are after it."""
    origin = means.mean(0)
    if not (abs(origin) > np.maximum(_FAR * spreads, _GAIN * np.ptp(means, axis=0))).any():
        return [], means
    return [_scaler(origin, np.ones(len(origin)))], means - origin


def _scaler(origin: Array, scale: Array) -> Any:
    return _fitted(StandardScaler(), mean_=origin, var_=scale**2, scale_=scale)


def _warps(rule: BayesRule) -> list[Any]:
    """The steps to the latent values. At a power of 1 they leave a column as it is."""
    warps = [rule.forms.get(at, PLAIN).warp for at in range(len(rule.columns))]
    if not any(warps):
        return []
    origins, widths, powers, scales = np.array([x or Warp(0, 1, 1) for x in warps], float).T
    powers, zeros = np.maximum(powers, LEAST_POWER), np.zeros(len(warps))
    inner, outer = _scaler(zeros, 1 / powers), _scaler(zeros, powers / scales)
    bends = FunctionTransformer(np.arcsinh), inner, FunctionTransformer(np.sinh)
    return [_scaler(origins, widths), *bends, outer]


def _kmeans(rule: NearestCentre) -> list[Any]:
    k = len(rule.centres)
    before, centres = _centred(rule.centres, np.ptp(rule.centres, axis=0).max() or np.inf)
    kmeans = _fitted(KMeans(k), cluster_centers_=centres, _n_features_out=k, _n_threads=1)
    return [*[Normalizer()] * rule.is_cosine, *before, kmeans]


def _bayes(rule: BayesRule) -> list[Any]:
    term, weights = rule.only_gaussians("scikit-learn"), np.exp(rule.mixing.log_weights)
    features = {
        "a noise component": rule.has_noise,
        "classes of several groups": rule.classes and rule.classes.are_mixtures,
        "a floor, a ceiling or a heap": rule.has_inexact_cells,
    }
    for feature, is_needed in features.items():
        if is_needed:
            raise InputError(
                f"No scikit-learn estimator has {feature}. Export the model to ONNX or SQL."
            )
    weights = np.maximum(weights, np.finfo(np.float64).tiny)  # it takes their logarithms
    sharpness = term.whiteners if term.whiteners.ndim == 2 else abs(term.whiteners).max(1)
    before, means = _centred(term.means, 1 / sharpness)
    before, term = [*_warps(rule), *before], term._replace(means=means)
    last = (
        _classifier(term, weights, rule.classes.labels) if rule.classes else _mixture(term, weights)
    )
    return [*before, last]


def _mixture(term: GaussianTerm, weights: Floats) -> Any:
    if term.is_diagonal and (abs(term.means) * term.whiteners).max() < _FAR_FOR_SQUARES:
        kind, roots = "diag", term.whiteners
        precisions, covariances = roots**2, roots**-2
    else:
        kind, own = ("tied", 0) if term.is_tied else ("full", slice(None))
        roots, covariances = term.dense_whiteners[own].mT, term.covariances[own]
        precisions = roots @ roots.mT
    return _fitted(
        GaussianMixture(len(weights), covariance_type=kind),
        weights_=weights,
        means_=term.means,
        covariances_=covariances,
        precisions_=precisions,
        precisions_cholesky_=roots,
        converged_=True,
    )


def _classifier(term: GaussianTerm, priors: Floats, labels: Array) -> Any:
    means = term.means
    if term.is_diagonal:
        variances = term.whiteners**-2
        return _fitted(
            GaussianNB(), classes_=labels, class_prior_=priors, theta_=means, var_=variances
        )
    whiteners = term.dense_whiteners
    shared = {"classes_": labels, "priors_": priors, "means_": means}
    if term.is_tied:
        rule = Discriminants(means, priors, whiteners[0])
        (slopes, intercepts), axes = rule.linear_rule(rule.centre), rule.axes()
        return _fitted(
            LinearDiscriminantAnalysis(),
            **shared,
            coef_=slopes,
            intercept_=intercepts,
            covariance_=term.covariances[0],
            xbar_=rule.centre,
            scalings_=axes,
            _max_components=axes.shape[1],
            _n_features_out=axes.shape[1],
        )
    _, roots, axes = np.linalg.svd(whiteners)
    scalings, rotations = list(roots[:, ::-1] ** -2), list(axes[:, ::-1].mT)
    return _fitted(
        QuadraticDiscriminantAnalysis(), **shared, scalings_=scalings, rotations_=rotations
    )
