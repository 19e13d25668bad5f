"""Gaussian discriminant analysis as a scikit-learn classifier."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from miscela.arrays import Array
from miscela.covariance.fisher import Discriminants
from miscela.covariance.shapes import to_named_shape
from miscela.data.blocks import one_for_each_row, to_host, weights_of
from miscela.data.categories import factorize, is_missing
from miscela.data.memory import MemoryRows
from miscela.data.source import library_of
from miscela.errors import FitWarning, InputError
from miscela.estimators.base import Estimator, rng_from
from miscela.fitting.discriminant.fit import fit_classifier
from miscela.fitting.settings import Settings
from miscela.kernels.mixing import Block
from miscela.models.classifier import Classifier


@dataclass(eq=False, repr=False)
class DiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    ClassifierMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    Estimator,
):
    """A classifier that models each class as a Gaussian, or as a mixture of them.

    NaN is a missing value, in fitting and in prediction. Estimates are those of maximum
    likelihood, so a covariance is divided by n, not n - 1.

    Parameters
    ----------
    covariance_type : str, list of str or "auto", default="full"
        "full" is quadratic discriminant analysis, "tied" is linear, and "diag" is naive Bayes.
        Also "spherical", or one of the 14 structures "EII" to "VVV". BIC chooses within a list,
        or among all 14 for "auto".
    n_components : int, several ints or "auto", default=1
        Gaussians for each class. With any value but 1, each class is fitted on its own as by
        `GaussianMixture`, so `covariance_type` applies within a class, not across them.
    reg_covar : float or "auto", default="auto"
        "auto" gives the maximum-likelihood fit unless a matrix is singular; then it keeps
        variances above each column's rounding, and warns. A number is added to every variance.
    priors : array of shape (n_classes,), optional
        In the order of `classes_`, and scaled to sum to 1. By default, the classes' shares.
    random_state : int, RandomState, Generator or None, default=None
        For the search within each class, and for the rows from which rounding is judged.
    n_jobs : int, optional
        Threads; all available cores by default. Results do not depend on it.
    shrinkage : "auto" or float, optional
        Steadies the covariances where rows are few for the columns. "auto" shrinks each class's
        correlations by Ledoit and Wolf's rule. A number from 0 to 1 is the share of a sphere of
        the same trace. It needs complete rows and `n_components=1`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted. A class whose rows all have weight zero is left out.
    priors_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)
    covariances_ : ndarray
        Shaped as in `GaussianMixture`. Where classes are mixtures, it is (n_classes, n_features,
        n_features) and describes each class as a whole; `model_.mixture` has the components.
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        Only where the classes share one covariance, as under "tied". The softmax of
        ``X @ coef_.T + intercept_`` is `predict_proba`; for two classes, it is the log odds.
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    model_ : Classifier
        The fitted classifier, which can be saved.
    n_components_ : ndarray of shape (n_classes,)
    covariance_type_ : str, or list of str where classes are mixtures
    log_likelihood_ : float
        The sum over rows of log(prior × density) for each row's own class.
    n_parameters_ : int
    selection_ : list of dict
        As in `GaussianMixture`, with the key ``class`` too where classes are mixtures.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> heights, sexes = [[160], [165], [170], [172], [178], [184]], list("FFFMMM")
    >>> DiscriminantAnalysis("tied").fit(heights, sexes).predict([[168], [175]]).tolist()
    ['F', 'M']
    """

    __module__ = "miscela"
    _is_shrunk = False

    covariance_type: str | Sequence[str] = "full"
    _: KW_ONLY
    n_components: int | Iterable[int] | Literal["auto"] = 1
    reg_covar: float | Literal["auto"] = "auto"
    priors: Any = None
    shrinkage: float | Literal["auto"] | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the classifier.

        Parameters
        ----------
        X : array, table or stream of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            Each row's class: text, whole numbers or booleans.
        sample_weight : array of shape (n_samples,), optional
            Frequencies: a weight of 2 is the same as a row that comes twice.
        """
        settings = self._arguments(Settings)
        if library_of(y) == "dask":
            from miscela.data.dask.classes import gather, positions

            classes, _ = _encode(*gather(y, sample_weight))
            labels = positions(X, y, classes)
        else:
            classes, labels = _encode(y, sample_weight)
        data = self._rows(X, sample_weight, labels, reset=True)
        rng = rng_from(self.random_state)
        fit = fit_classifier(data, classes, settings, rng, self.priors, self.shrinkage)
        for message in fit.warnings:
            warnings.warn(message, FitWarning, stacklevel=2)
        model = self.model_ = fit.model
        self.classes_, self.priors_, self.means_ = classes, model.weights.copy(), model.means.copy()
        self.n_components_ = np.bincount(model.group_classes)
        names = [candidate.covariance_type for candidate in fit.chosen]
        self.covariance_type_ = names[0] if settings.counts == (1,) else names
        self.log_likelihood_, self.n_parameters_ = fit.log_likelihood, fit.n_parameters
        self.selection_, self._statuses = fit.selection, fit.statuses
        self._is_shrunk = self.shrinkage is not None
        return self

    @property
    def covariances_(self) -> Array:
        """Made on request, since it can be far larger than the model."""
        check_is_fitted(self)
        if isinstance(self.covariance_type_, list):
            return self.model_.covariances
        matrices = self.model_.mixture._density.components.covariances.matrices
        if (
            str(self.covariance_type_).lower() == "spherical"
        ):  # A constant column is not in the sphere.
            matrices = matrices[:, [self.means_.var(0).argmax()]]
        return to_named_shape(matrices, self.covariance_type_, len(self.classes_))

    @property
    def coef_(self) -> Array:
        """The slopes of the linear rule."""
        return self._linear_rule()[0]

    @property
    def intercept_(self) -> Array:
        """Its constants."""
        return self._linear_rule()[1]

    def transform(self, X: Any) -> Array:
        """The rows along the discriminant axes, of shape (n_samples, n_axes).

        The axes are Fisher's, for the mean of the classes' covariances, and the first parts the
        classes most. There is one fewer than there are classes, and at most one for each column.
        """
        data = self._rows(X)
        return self.model_.transform(data)

    def predict_proba(self, X: Any) -> Array:
        """Posterior probabilities, of shape (n_samples, n_classes)."""
        data = self._rows(X)
        return self.model_.predict_proba(data)

    def predict_log_proba(self, X: Any) -> Array:
        """Their logarithms, which stay finite where the probabilities underflow."""
        data = self._rows(X)
        return self.model_.predict_log_proba(data)

    def decision_function(self, X: Any) -> Array:
        """log(prior × density) of each class; for two classes, the log odds of the second."""
        data = self._rows(X)
        joint = self.model_.log_joint(data)
        return joint[:, 1] - joint[:, 0] if len(self.classes_) == 2 else joint

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of the rows whose class is predicted rightly."""
        if "dask" not in map(library_of, (X, y, sample_weight)):
            y, sample_weight = (x if x is None else to_host(x) for x in (y, sample_weight))
            return float(super().score(X, y, sample_weight))
        from miscela.data.dask.classes import positions

        check_is_fitted(self)
        data = self._rows(X, sample_weight, positions(X, y, self.classes_))
        return data.sum(partial(_weight_right, self.model_)) / data.total_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not self.shrinkage
        return tags

    @property
    def _n_features_out(self) -> int:
        return min(len(self.classes_) - 1, self.n_features_in_)

    def _linear_rule(self) -> tuple[Array, Array]:
        check_is_fitted(self)
        if not self.model_._is_linear:
            raise AttributeError(
                "coef_ and intercept_ exist only where each class is one Gaussian and all share "
                "a covariance. Fit with covariance_type='tied'."
            )
        # scikit-learn's default solver measures from the mean, and those that shrink from zero.
        is_centred = not self._is_shrunk or len(self.classes_) == 2
        rule: Discriminants = self.model_._discriminants
        return rule.linear_rule(is_centred * rule.centre)


def _weight_right(model: Classifier, block: Block) -> float:
    joint = model.log_joint(MemoryRows(block.rows, columns=model._schema, n_jobs=1))
    return float(weights_of(block) @ (joint.argmax(1) == block.labels))


def _encode(y: Any, sample_weight: Any) -> tuple[Array, Array]:
    """The sorted classes of the rows that count, and each row's position among them."""
    if y is None:
        raise InputError("DiscriminantAnalysis requires y to be passed, but the target y is None.")
    y = to_host(y)
    y = y if y.ndim == 1 else column_or_1d(y, warn=True)
    if sample_weight is None:
        return _factorize(y, range(len(y)))
    counted = np.flatnonzero(one_for_each_row(sample_weight, len(y), "weights"))
    labels = np.full(len(y), -1)
    classes, labels[counted] = _factorize(y[counted], counted)
    return classes, labels


def _factorize(y: Array, rows: Sequence[int] | Array) -> tuple[Array, Array]:
    """Checking every label takes longer than the fit, so they are judged by their classes."""
    if y.dtype.kind in "biufUO" and len(y):
        with suppress(TypeError, ValueError), np.errstate(invalid="ignore"):  # reported below
            classes, labels = factorize(y)
            if 2 * len(classes) <= len(y):  # or scikit-learn warns that they look like numbers
                check_classification_targets(classes.repeat(2))
                return classes, labels
    for row, label in zip(rows, y.tolist(), strict=True):
        if is_missing(label) or label in (np.inf, -np.inf):
            raise InputError(
                f"y is missing, NaN or infinity in row {row}. Leave such rows out, or give the "
                "known classes to GaussianMixture.fit as labels."
            )
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)
