"""What all the estimators share: scikit-learn's conventions for input and for seeds."""

import warnings
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from miscela import migration
from miscela.arrays import Array
from miscela.data.columns import NUMBERS, Coding, Columns, WidthError
from miscela.data.inputs import as_rows
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.errors import FitWarning, InputError

Record = TypeVar("Record")


class NotConverged(FitWarning, ConvergenceWarning):  # type: ignore[misc]
    """Caught by a filter for either library."""


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that takes its rows from any source, with NaN for a missing value.

    Its fields are its arguments, unchecked until `fit`, as scikit-learn asks. A pickle that was
    made before an argument existed finds the default on the class.
    """

    random_state: Any = None
    n_jobs: int | None = None

    _takes_sparse = _takes_text = False

    def predict(self, X: Any) -> Array:
        """Each row's likeliest component or class, or its cluster, of shape (n_samples,).

        A row that a noise component claims gets -1.
        """
        data = self._rows(X)
        return self._current_model().predict(data)

    def _current_model(self) -> Any:
        """`model_`, unless a subclass lets users edit the attributes that describe it."""
        return self.model_

    @property
    def _columns(self) -> Columns | None:
        return self.model_._schema if "model_" in vars(self) else None

    def _arguments(self, kind: type[Record], **others: Any) -> Record:
        """A dataclass with those of the arguments that it has fields for."""
        names = (field.name for field in fields(kind) if hasattr(self, field.name))  # type: ignore[arg-type]
        return kind(**{name: getattr(self, name) for name in names} | others)

    def _rows(
        self,
        X: Any,
        sample_weight: Any = None,
        labels: Any = None,
        *,
        reset: bool = False,
        coding: Coding = NUMBERS,
    ) -> Rows:
        """Wrap `X`, and note its columns if `reset`, or else hold it to those of the model."""
        if not reset:
            check_is_fitted(self)
        if self._has_names_to_check(X, reset):
            validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)
        try:
            rows = as_rows(
                X,
                sample_weight,
                labels,
                columns=None if reset else self._columns,
                coding=coding,
                n_jobs=self.n_jobs,
                sparse=self._takes_sparse,
            )
        except WidthError as error:
            raise WidthError(error.found, error.expected, type(self).__name__) from None
        if isinstance(rows, MemoryRows) and rows.n_rows == 0:
            raise InputError(
                f"The data is empty: 0 sample(s) (shape=(0, {len(rows.columns)})) while a "
                "minimum of 1 is required."
            )
        if reset:
            self.n_features_in_ = len(rows.columns)
            self.__dict__.pop("feature_names_in_", None)
            if rows.columns.named:
                self.feature_names_in_ = np.array(rows.columns.names, dtype=object)
        return rows

    def _has_names_to_check(self, X: Any, reset: bool) -> bool:
        """scikit-learn's rules on names bind the containers that it knows. Others match by name."""
        if isinstance(X, np.ndarray):
            return not reset and hasattr(self, "feature_names_in_") and not X.dtype.names
        return type(X).__module__.partition(".")[0] in ("pandas", "polars", "pyarrow")

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(migration.upgraded(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan, inputs.sparse, inputs.string = True, self._takes_sparse, self._takes_text
        return tags


class Clusterer(ClusterMixin, Estimator):  # type: ignore[misc]
    """An estimator that keeps the groups of its training rows."""

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def _label(self, data: Rows, stacklevel: int = 3) -> None:
        if (unordered := data.in_any_order()) is not data:
            warnings.warn(
                "The Dask data is shuffled, sorted or merged, so labels_ will not line up with its "
                "rows. Call .persist() on the frame first if they should.",
                FitWarning,
                stacklevel=stacklevel,
            )
        self.labels_ = self.model_.predict(unordered)


def rng_from(random_state: Any) -> np.random.Generator:
    """A generator for a seed. A `RandomState` advances, as NumPy's global one does for None."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return np.random.default_rng(int(random_state))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1, size=4))
    raise InputError(
        "random_state must be None, a whole number from 0, a RandomState or a Generator, "
        f"not {random_state!r}."
    )
