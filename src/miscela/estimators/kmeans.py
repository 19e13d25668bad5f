"""K-means as a scikit-learn estimator."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from miscela.arrays import Array
from miscela.data.rows import Rows
from miscela.em import Step
from miscela.errors import check_choice
from miscela.estimators.base import Clusterer, NotConverged, rng_from
from miscela.files import AnyPath
from miscela.fitting.kmeans import KMeansSettings, fit_kmeans, online
from miscela.kernels.nearest import ClusterTotals
from miscela.models.centres import Centres, centres_from

_MOST_VALUES = 2**27  # that a callable `init` is shown


@dataclass(eq=False, repr=False)
class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):  # type: ignore[misc]
    """K-means clustering, with a search for the best optimum.

    NaN is a missing value: a row's distances are taken over its observed cells. Clusters come
    largest first, unless `init` gives their order.

    Parameters
    ----------
    n_clusters : int or sequence of int, default=8
        The number of clusters, or several numbers to choose among by the gap statistic.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable
        How to draw a start. Centres that are given, or that come from
        ``init(X, n_clusters, random_state)``, are run as they are, with no search.
    n_init : int or "auto", default="auto"
        The number of starts. "auto" is 10 for a callable, and for "random" without the search;
        otherwise 1.
    max_iter : int, default=300
        The most iterations over all the data for each start.
    tol : float or "auto", default="auto"
        "auto" stops when no centre moves by 0.03% of its cluster's radius. A number stops when the
        squared moves sum to less than `tol` times the mean column variance, as in scikit-learn.
        With 0, only `max_iter` or centres that no longer move end the fit.
    verbose : int, default=0
        Whether to print the inertia after each iteration.
    random_state : int, RandomState, Generator or None, default=None
        Makes the fit repeat exactly.
    copy_x : bool, default=True
        Has no effect: `X` is neither changed nor copied whole.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect: both give the same centres, and one kernel serves for both.
    search : bool, default=True
        Improve each start by moving centres between groups (breathing k-means), on a sample if
        the data is large.
    checkpoint : path, optional
        Save progress here during a long fit, and resume from it if it exists. Several starts or
        numbers of clusters get a file each, beside it.
    n_jobs : int, optional
        Threads; all available cores by default. Results do not depend on it.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means. Rows and centres are scaled to length 1, so a distance is
        √(2 − 2 cos). A row of zeros counts nowhere, and a row with some gaps is refused.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
        In float32 if `X` was.
    labels_ : array of shape (n_samples,)
        The nearest centre of each training row.
    inertia_ : float
        The weighted sum of squared distances from the training rows to their centres.
    n_iter_ : int
        Iterations over all the data.
    converged_ : bool
        False if `max_iter` ended the fit.
    n_clusters_ : int
        The number of clusters that was given or chosen.
    selection_ : list of dict
        For each number tried: ``n_clusters``, ``inertia`` and ``status``; and if there were
        several, ``gap`` and ``gap_error``. The smallest number whose gap is within two errors of
        the largest is chosen.
    model_ : Centres
        The fitted model, which can be saved and which matches columns by name.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> KMeans(2).fit([[0.0], [1.0], [2.0], [10.0], [12.0]]).cluster_centers_.ravel()
    array([ 1., 11.])
    """

    __module__ = "miscela"
    _takes_sparse = True

    n_clusters: int | Sequence[int] = 8
    _: KW_ONLY
    init: Any = "k-means++"
    n_init: int | Literal["auto"] = "auto"
    max_iter: int = 300
    tol: float | Literal["auto"] = "auto"
    verbose: int = 0
    copy_x: bool = True
    algorithm: Literal["lloyd", "elkan"] = "lloyd"
    search: bool = True
    checkpoint: AnyPath | None = None
    metric: Literal["euclidean", "cosine"] = "euclidean"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. Weights are frequencies, and `y` is ignored."""
        data = self._rows(X, sample_weight, reset=True)
        rng = rng_from(self.random_state)
        settings = self._settings(data, rng)
        if settings.has_centres and self.n_init not in ("auto", 1):
            warnings.warn(
                "Explicit initial center position passed: performing only one init in KMeans "
                f"instead of n_init={self.n_init}.",
                RuntimeWarning,
                stacklevel=2,
            )
        fit = fit_kmeans(data, settings, rng, callback=_print_step if self.verbose else None)
        if self.verbose:
            print(f"Stopped at iteration {fit.n_iter}: {fit.stop}.")
        for message in fit.warnings:
            warnings.warn(message, NotConverged, stacklevel=2)
        self._keep(fit.model, fit.totals, data)
        self.inertia_, self.n_iter_, self.converged_ = fit.inertia, fit.n_iter, fit.converged
        self.selection_ = fit.selection
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch, by mini-batch k-means.

        The first batch is fitted in full, unless `init` gives a start. From then on each centre
        is the mean of all the rows it has won. `labels_` and `inertia_` are for the last batch.
        """
        is_first = not hasattr(self, "model_")
        metric = self.metric if is_first else self.model_.metric
        data = self._rows(X, sample_weight, reset=is_first)
        if is_first:
            rng = rng_from(self.random_state)
            state = online.begin(data, self._settings(data, rng), rng)
        else:
            state = online.MiniBatchState(
                self._current_model().means.copy(), ClusterTotals(*self._totals)
            )
            state = online.absorb(state, data, metric == "cosine")
        self._keep(centres_from(*state, data.columns, metric), state.totals, data)
        self.inertia_, self.n_iter_ = self.model_.inertia(data), 1 if is_first else self.n_iter_ + 1
        self.converged_ = False
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return each row's distance to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre, of shape (n_samples, n_clusters_)."""
        data = self._rows(X)
        return self._current_model().distances(data)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of `X`, so that higher is better."""
        data = self._rows(X, sample_weight)
        return -self._current_model().inertia(data)

    def _settings(self, data: Rows, rng: np.random.Generator) -> KMeansSettings:
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        init = self.init
        if callable(init):
            data.check_fittable()
            rows = data.sample(_MOST_VALUES // len(data.columns), rng).rows
            init = partial(init, rows, random_state=np.random.RandomState(rng.integers(2**32)))
        return self._arguments(KMeansSettings, init=init)

    def _keep(self, model: Centres, totals: ClusterTotals, data: Rows) -> None:
        self.model_, self._totals = model, tuple(totals)
        self.cluster_centers_ = model.means.copy()
        self.n_clusters_ = self._n_features_out = len(model.means)
        self._label(data, stacklevel=4)

    def _current_model(self) -> Centres:
        """Users of scikit-learn reorder or replace `cluster_centers_`, and predictions follow."""
        centres = self.cluster_centers_
        model: Centres | None = vars(self).get("model_")  # they also set it with no fit
        if model is not None and np.array_equal(centres, model.means):
            return model
        arrays = np.zeros(len(centres)), centres, np.zeros_like(centres)
        return Centres(*arrays, self._columns, metric=getattr(model, "metric", self.metric))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "cosine"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _print_step(step: Step) -> None:
    print(f"Iteration {step.iteration}, inertia {-step.objective}.")
