"""`miscela.cluster` as a scikit-learn clusterer."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Literal, Self

from miscela.arrays import Array
from miscela.budget import Budget
from miscela.data.columns import GUESSED, WidthError
from miscela.data.matrices import Annotated
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.estimators.base import Clusterer, rng_from
from miscela.fitting.clusters.search import ClusterSearch, Settings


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
    noise : bool, default=False
        Give -1 to the rows that belong to no group.
    min_size : number, optional
        The fewest rows in a group. Below 1, it is a share of the rows.
    cyclic : dict, optional
        The period of each column that wraps around, by its name or position.
    importance : dict, optional
        What the differences in a column are multiplied by, where that is not 1.
    random_state : int, RandomState, Generator or None, default=None
        A number gives the groups that `miscela.cluster` finds with that seed.
    n_jobs : int, optional
        Threads for the passes over the rows.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        What `predict` gives for the training rows.
    n_clusters_ : int
    confidence_ : float
        The adjusted Rand index that the groups are expected to have with the true ones.
    stability_ : ndarray of shape (n_clusters_,)
        Each group's Jaccard index with its best match in the likely groupings.
        Above 0.75 is stable.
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
    _takes_text = _takes_sparse = True

    n_clusters: int | Literal["auto"] = "auto"
    _: KW_ONLY
    metric: Literal["auto", "euclidean", "cosine"] = "auto"
    noise: bool = False
    min_size: float | None = None
    cyclic: Mapping[str | int, float] | None = None
    importance: Mapping[str | int, float] | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the groups on a sample, and assign all the rows. `y` is ignored."""
        k, seed = self.n_clusters, self.random_state
        if not (int(k) > 0 if isinstance(k, Integral) else str(k) == "auto"):
            raise InputError(f"n_clusters must be a whole number from 1 or 'auto', not {k!r}.")
        drawn = rng_from(seed).integers(2**31)
        data = self._rows(X, sample_weight, reset=True, coding=GUESSED)
        seed = int(seed if isinstance(seed, Integral) else drawn)
        search = ClusterSearch(data, self._arguments(Settings), seed, Budget())
        best, *others = search.levels(None if k == "auto" else [int(k)])
        level, self.model_ = search.settle(best)
        self.n_clusters_, self.confidence_ = level.model.n_groups, level.confidence
        self.stability_, counts = level.stability, (each.model.n_groups for each in others)
        self.alternatives_ = [k for k in dict.fromkeys(counts) if k != self.n_clusters_]
        self._label(data)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Memberships, of shape (n_samples, n_clusters_), and one more column for any noise."""
        data = self._rows(X)
        return self.model_.predict_proba(data)

    def _rows(self, X: Any, sample_weight: Any = None, labels: Any = None, **how: Any) -> Rows:
        """Of a wide sparse matrix, the model has only the columns that vary most."""
        matrix, is_new = Annotated.of(X), how.get("reset", False)
        if matrix and is_new:
            rows = super()._rows(matrix.rows(matrix.chosen(), sample_weight), **how)
            self.n_features_in_ = len(matrix.names)
            self.__dict__.pop("feature_names_in_", None)
            return rows
        if (
            not is_new
            and hasattr(self, "model_")
            and (matrix or len(self.model_.columns) < self.n_features_in_)
        ):
            if (width := X.shape[1]) != self.n_features_in_:
                raise WidthError(width, self.n_features_in_, type(self).__name__)
            return self.model_._rows(X)
        return super()._rows(X, sample_weight, labels, **how)
