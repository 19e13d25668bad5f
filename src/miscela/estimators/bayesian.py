"""The variational Gaussian mixture as a scikit-learn estimator."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from miscela.arrays import Array
from miscela.covariance.shapes import from_named_shape, shaped, to_named_shape
from miscela.data.rows import Rows
from miscela.estimators.density import MixturePredictor
from miscela.estimators.parameters import show_gaussians
from miscela.fitting.problem import Fit
from miscela.fitting.settings import GivenStart, Settings
from miscela.fitting.variational.fit import VariationalProblem, fit_variational
from miscela.fitting.variational.priors import Priors


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianGaussianMixture(MixturePredictor):
    """A Gaussian mixture with priors, fitted by variational EM, that uses only what it needs.

    Components that the data does not call for are left with weights near zero. They come largest
    first, except after a warm start. NaN is a missing value.

    Parameters
    ----------
    n_components : int, default=1
        The most components that may be used.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    tol : float or "auto", default="auto"
        "auto" stops within about 0.01 of the optimum's bound. A number stops when an iteration
        raises the total bound by less than that. 0 runs exactly `max_iter` iterations.
    param_tol : float, optional
        Stop instead when no parameter moves by more than this, relative to its scale.
    reg_covar : float or "auto", default="auto"
        "auto" adds nothing unless a component has no spread; then it keeps variances above each
        column's rounding, and warns. A number is added to every variance of the data.
    max_iter : int, default=10000
    accelerate : bool, default=True
        False is textbook variational EM, with one pass over the data for each iteration.
    search : bool, default=True
        Try varied starts, and empty or split components while that raises the bound. False runs
        `n_init` plain starts.
    n_init : int, default=1
        The number of plain starts, or the fewest starts in the search.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        The kind of plain start.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
    weight_concentration_prior : float, optional
        Smaller values favour fewer components. By default 1 / `n_components`.
    mean_precision_prior : float, optional
        The number of rows that `mean_prior` is worth. By default 1, or less if groups are far
        apart and `mean_prior` is not given.
    mean_prior : array of shape (n_features,), optional
        By default the mean of the data.
    degrees_of_freedom_prior : float, optional
        Of the Wishart prior; above n_features - 1. By default n_features.
    covariance_prior : array or float, optional
        The scatter that each component starts with: a matrix for "full" and "tied", a vector for
        "diag" and a number for "spherical". By default the covariance of the data, or if that
        would swamp groups that lie far apart, that within the groups.
    random_state : int, RandomState, Generator or None, default=None
    warm_start : bool, default=False
        Start the next `fit` from `means_`, `covariances_` and `mean_precision_`.
    verbose : int, default=0
    verbose_interval : int, default=10
    n_jobs : int, optional
        Threads; all available cores by default. Results do not depend on it.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : ndarray
        Posterior means of the weights, means and precisions, shaped as in scikit-learn.
    weight_concentration_, mean_precision_, degrees_of_freedom_ : ndarray
        The rest of the posterior. The first is a pair of arrays for a Dirichlet process, and the
        last is a number for "tied".
    weight_concentration_prior_, mean_precision_prior_, degrees_of_freedom_prior_ : float
    mean_prior_, covariance_prior_ : ndarray
    model_ : MixtureModel
        The Gaussian mixture that makes all predictions and scores. Its weights are `weights_`,
        discounted for the uncertainty about each component, which makes its memberships the
        variational ones. Its density integrates to 1.
    log_likelihood_ : float
        The total under `model_`.
    lower_bound_ : float
        The total bound on the log evidence, with all constants, at the returned posterior.
    lower_bounds_ : list of float
        The same after each iteration.
    n_components_, n_parameters_, covariance_type_, selection_, converged_, n_iter_
        As in `GaussianMixture`. Components that are not in use count too.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal([0, 0, 0, 10], size=(100, 4)).reshape(-1, 1)
    >>> BayesianGaussianMixture(5).fit(rows).weights_.round(2)
    array([0.75, 0.25, 0.  , 0.  , 0.  ])
    """

    __module__ = "miscela"

    weight_concentration_prior_type: str = "dirichlet_process"
    weight_concentration_prior: float | None = None
    mean_precision_prior: float | None = None
    mean_prior: Any = None
    degrees_of_freedom_prior: float | None = None
    covariance_prior: Any = None
    warm_start: bool = False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the posterior.

        Parameters
        ----------
        X : array, table or stream of shape (n_samples, n_features)
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            Frequencies. Their scale matters: the more they add up to, the less the priors count.
        """
        is_resuming = self.warm_start and hasattr(self, "means_")
        self._fit(self._rows(X, sample_weight, reset=not is_resuming), is_resuming)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return the likeliest component of each row."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def _fit(self, data: Rows, is_resuming: bool) -> None:
        priors, settings = self._arguments(Priors), self._arguments(Settings)
        if is_resuming:
            settings = replace(
                settings, start=self._last_fit(settings.counts[0], len(data.columns))
            )
        context = self._context()
        fit = fit_variational(VariationalProblem(data, settings, priors, context.rng), context)
        result, candidate = fit.run.result, fit.chosen
        self._announce(fit.warnings, result, settings)
        self.model_, self.selection_ = fit.model, [candidate.as_row()]
        self._show_choice(candidate, result)
        self.lower_bound_, self.lower_bounds_ = fit.run.objective, result.trace[1:].tolist()
        self._show_posterior(fit, data)

    def _last_fit(self, k: int, d: int) -> GivenStart:
        precisions = shaped("mean_precision_ of a warm start", self.mean_precision_, (k,))
        return GivenStart(
            np.maximum(precisions - self.mean_precision_prior_, 0),
            shaped("means_ of a warm start", self.means_, (k, d)),
            from_named_shape("covariances_", self.covariances_, self.covariance_type, k, d),
        )

    def _show_posterior(self, fit: Fit, data: Rows) -> None:
        model: Any = fit.floored
        family, weight_prior, name = model.family, model.weight_prior, self.covariance_type_
        posteriors, prior = fit.run.params.components, family.prior
        self.weights_ = weight_prior.weights(posteriors.counts)
        show_gaussians(self, posteriors.gaussians, name, data)
        concentration, dofs = weight_prior.posterior(posteriors.counts), family.dofs(posteriors)
        self.weight_concentration_ = (
            tuple(concentration) if concentration.ndim == 2 else concentration
        )
        self.mean_precision_: Array = prior.mean_precision + posteriors.counts
        self.degrees_of_freedom_ = float(dofs[0]) if name == "tied" else dofs
        self.weight_concentration_prior_ = weight_prior.concentration
        self.mean_precision_prior_: float = prior.mean_precision
        self.mean_prior_, self.degrees_of_freedom_prior_ = prior.mean, prior.dof
        scale = to_named_shape(prior.scale[None], name, 1)
        self.covariance_prior_ = scale if name == "tied" else scale[0]
