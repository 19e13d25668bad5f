"""`miscela.cluster` as a scikit-learn clusterer."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Literal, Self

from miscela.arrays import Array
from miscela.budget import Budget
from miscela.data.columns import GUESSED
from miscela.data.threads import serial_blas
from miscela.errors import InputError
from miscela.estimators.base import Clusterer, rng_from
from miscela.fitting.clusters import ClusterSearch


@dataclass(eq=False, repr=False)
class Clustering(Clusterer):
    """Find the groups that a person would recognise, of any shape and however many there are.

    The columns are scaled, straightened and reduced as they need. Text and booleans are categories,
    and NaN is a missing value. Groups are numbered from the largest.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        "auto" gives 1 where there is no evidence of groups.
    metric : {"auto", "euclidean", "cosine"}, default="auto"
        "auto" is cosine for many columns whose rows have unit length, as embeddings do.
    random_state : int, RandomState, Generator or None, default=None
        A number gives the groups that `miscela.cluster` finds with that seed.
    n_jobs : int, optional
        Threads for the passes over the rows.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        What `predict` gives for the training rows.
    n_clusters_ : int
    stability_ : ndarray of shape (n_clusters_,)
        Each group's mean Jaccard index with its best match under resampling. Above 0.75 is stable.
    alternatives_ : list of int
        Other numbers of groups that are worth a look, the best first.
    model_ : Clusters
        The fitted model, which can be saved.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> Clustering(random_state=0).fit(make_moons(400, noise=0.05, random_state=0)[0]).n_clusters_
    2
    """

    __module__ = "miscela"
    _takes_text = True

    n_clusters: int | Literal["auto"] = "auto"
    _: KW_ONLY
    metric: Literal["auto", "euclidean", "cosine"] = "auto"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the groups on a sample, and assign all the rows. `y` is ignored."""
        k, seed = self.n_clusters, self.random_state
        if not (int(k) > 0 if isinstance(k, Integral) else str(k) == "auto"):
            raise InputError(f"n_clusters must be a whole number from 1 or 'auto', not {k!r}.")
        drawn = rng_from(seed).integers(2**31)
        data = self._rows(X, sample_weight, reset=True, coding=GUESSED)
        search = ClusterSearch(
            data, self.metric, int(seed if isinstance(seed, Integral) else drawn), Budget()
        )
        with serial_blas:
            level = search.level(None if k == "auto" else int(k))
            self.stability_ = search.groups.stability(level)
            self.alternatives_ = search.groups.others(level)
        self.model_, self.n_clusters_ = search.model(level), level.n_groups
        self._label(data)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Memberships, of shape (n_samples, n_clusters_)."""
        data = self._rows(X)
        return self.model_.predict_proba(data)
