"""The Gaussian mixture as a scikit-learn estimator."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from miscela.arrays import Array
from miscela.covariance import structure_named
from miscela.data.rows import Rows
from miscela.estimators.density import MixtureEstimator
from miscela.estimators.parameters import DENSE, dense_attribute, model_as_edited, show_gaussians
from miscela.fitting.search.given import checked_start
from miscela.fitting.settings import GivenStart, Settings
from miscela.models.mixture import MixtureModel


@dataclass(eq=False, repr=False, kw_only=True)
class GaussianMixture(MixtureEstimator):
    """A mixture of Gaussians, fitted by EM to the best optimum that a search can find.

    Components are sorted by their means (first column first), unless a start or labels give
    their order.

    Parameters
    ----------
    n_components : int, several ints or "auto", default=1
        "auto" tries 1 to 9, and more (up to 50) while the largest wins.
    covariance_type : str, list of str or "auto", default="full"
        "full", "tied", "diag", "spherical", or one of the 14 structures "EII" to "VVV" ("E" and
        "V" for one column). "auto" tries all 14. "factor", for wide data, is Σ = ΛΛᵀ + Ψ with
        `n_factors` columns in each Λ and a diagonal Ψ.
    criterion : {"bic", "icl", "aic", "heldout"}, default="bic"
        How to choose among several candidates. "heldout" is five-fold cross-validation.
    tol : float or "auto", default="auto"
        "auto" stops within about 0.01 of the optimum's total log-likelihood. A number stops when
        an iteration gains less than that for each row. 0 runs exactly `max_iter` iterations.
    param_tol : float, optional
        Stop instead when no parameter moves by more than this, relative to its scale.
    reg_covar : float or "auto", default="auto"
        "auto" gives the maximum-likelihood fit unless a component collapses; then it keeps
        variances above each column's rounding, and warns. A number is added to every variance.
    max_iter : int, default=10000
    accelerate : bool, default=True
        False is textbook EM, with one pass over the data for each iteration.
    search : bool, default=True
        Try varied starts, and move components between groups. False runs `n_init` plain starts.
    n_init : int, default=1
        The number of plain starts, or the fewest starts in the search.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        The kind of plain start.
    weights_init, means_init, precisions_init : arrays, optional
        A start of your own, which is run once and keeps its order. Precisions are shaped like
        `covariances_`. What is left out comes from the rows nearest to each mean.
    assignment : {"soft", "hard"}, default="soft"
        "hard" gives each row wholly to one component (classification EM).
    prior : None, "default" or dict, default=None
        The conjugate prior of Fraley and Raftery. A dict replaces any of its "shrinkage",
        "mean", "dof" and "scale".
    noise : bool or float, default=False
        Add a uniform component for outliers, over the data's range or with this density.
    fixed : collection of "weights", "means" and "covariances", optional
        Held at their starting values. Weights start equal unless `weights_init` is given.
    random_state : int, RandomState, Generator or None, default=None
    warm_start : bool, default=False
        Start the next `fit` from this one's result.
    checkpoint : path, optional
        Save progress here during a long fit, and resume from it if it exists.
    verbose : int, default=0
    verbose_interval : int, default=10
    n_jobs : int, optional
        Threads; all available cores by default. Results do not depend on it.
    n_factors : int, several ints or "auto", default="auto"
        Used only by ``covariance_type="factor"``. "auto" chooses up to 48 by the criterion.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components_,)
        With noise, they sum to one less `noise_weight_`.
    means_ : ndarray of shape (n_components_, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Shaped as in scikit-learn under its four names, and (n_components_, n_features,
        n_features) under the others. With factors they are made each time that they are read.
    loadings_ : ndarray of shape (n_components_, n_features, n_factors_)
        Only with factors, as are the next two. The strongest factor comes first.
    noise_variances_ : ndarray of shape (n_components_, n_features)
    n_factors_ : int
    noise_weight_ : float
    model_ : MixtureModel
        The fitted distribution, which can be saved, conditioned and sampled.
    log_likelihood_ : float
        The total at the returned parameters, with all constants and no penalty.
    n_parameters_, n_components_ : int
    covariance_type_ : str
    selection_ : list of dict
        For each candidate: ``n_components``, ``covariance_type``, ``log_likelihood``,
        ``n_parameters``, ``bic``, ``icl``, ``aic`` and ``status``, which is "converged" or says why
        the candidate could not be chosen. A candidate with factors also has ``n_factors``.
    converged_ : bool
    n_iter_ : int
        Iterations over all the data, after the search.
    n_passes_ : int
        The passes over the data that those took, with any spent on rejected extrapolations.
    lower_bound_ : float
        The objective for each row at the returned parameters.
    lower_bounds_ : list of float
        The same after each iteration.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> rows = [[1.0], [2.0], [3.0], [21.0], [22.0], [26.0]]
    >>> GaussianMixture(2).fit(rows).means_.ravel()
    array([ 2., 23.])
    """

    __module__ = "miscela"
    _dense_names = DENSE

    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None
    warm_start: bool = False

    def _training_rows(self, X: Any, sample_weight: Any, labels: Any) -> Rows:
        return self._rows(X, sample_weight, labels, reset=not self._is_resuming)

    @property
    def _is_resuming(self) -> bool:
        return self.warm_start and hasattr(self, "model_")

    def _settings(self, data: Rows) -> Settings:
        settings = super()._settings(data)
        if self._is_resuming:
            model = self._current_model()
            k, name = model.n_components, self.covariance_type_
            start = GivenStart(model.weights, model.means, None, model.dofs, model.noise_weight)
            if model.loadings is None:
                start = start._replace(covariances=model.covariances)
            else:
                start = start._replace(stored=model._density.components.covariances.matrices)
                settings = replace(settings, n_factors=model.loadings.shape[2])
            return replace(settings, start=start, n_components=k, covariance_type=name)
        given = self.weights_init, self.means_init, self.precisions_init
        sizes = settings.counts[-1], len(data.columns)
        checked = checked_start(*given, self.covariance_type, *sizes)
        return replace(settings, start=checked) if checked else settings

    def _show(self, model: MixtureModel, data: Rows) -> None:
        super()._show(model, data)
        show_gaussians(self, self._online.params.components, self.covariance_type_, data)

    def _dense(self, name: str) -> Array:
        return dense_attribute(self._current_model(), name).astype(self.means_.dtype, copy=False)

    def _current_model(self) -> MixtureModel:
        return model_as_edited(self)

    # These three are private in scikit-learn, but its users call them for want of public ones.

    def _n_parameters(self) -> int:
        if hasattr(self, "n_parameters_"):
            return self.n_parameters_
        k, d = map(int, np.shape(self.means_))  # set by hand
        return (
            k * (d + 1) - 1 + structure_named(str(self.covariance_type), d).count_parameters(k, d)
        )

    def _estimate_log_prob(self, X: Any) -> Array:
        """(n, k) log densities of the components."""
        return self._rows(X).map(self._current_model()._density.log_densities)

    def _estimate_weighted_log_prob(self, X: Any) -> Array:
        """The same, plus the log weights."""
        return self._rows(X).map(self._current_model()._density.log_joint)
