"""What all the estimators share: scikit-learn's conventions for input and for seeds."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from miscela import migration
from miscela.arrays import Array
from miscela.data.columns import Categorical, Columns, WidthError
from miscela.data.inputs import as_rows
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.errors import FitWarning, InputError
from miscela.models.model import FittedModel


class NotConverged(FitWarning, ConvergenceWarning):  # type: ignore[misc]
    """Caught by a filter for either library."""


class Estimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that takes its rows from any source, with NaN for a missing value."""

    n_jobs: int | None = None
    _columns: Columns | None = None

    def _keep_arguments(self, arguments: dict[str, Any]) -> None:
        """Each as an attribute of its name, unchecked until `fit`, as scikit-learn asks."""
        for name, value in arguments.items():
            if value is not self and name != "__class__":
                setattr(self, name, value)

    def _rows(
        self,
        X: Any,
        sample_weight: Any = None,
        labels: Any = None,
        *,
        reset: bool,
        sparse: bool = False,
        categorical: Categorical = (),
    ) -> Rows:
        """Wrap `X`, and remember its columns if `reset` or else hold it to those remembered."""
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
                categorical=categorical,
                n_jobs=self.n_jobs,
                sparse=sparse,
            )
        except WidthError as error:
            raise WidthError(error.found, error.expected, type(self).__name__) from None
        if isinstance(rows, MemoryRows) and rows.n_rows == 0:
            raise InputError(
                f"The data is empty: 0 sample(s) (shape=(0, {len(rows.columns)})) while a "
                "minimum of 1 is required."
            )
        if reset:
            self._remember(rows.columns)
        return rows

    def _has_names_to_check(self, X: Any, reset: bool) -> bool:
        """scikit-learn's rules on names bind the containers that it knows. Others match by name."""
        if isinstance(X, np.ndarray):
            return not reset and hasattr(self, "feature_names_in_") and not X.dtype.names
        return type(X).__module__.partition(".")[0] in ("pandas", "polars", "pyarrow")

    def _remember(self, columns: Columns) -> None:
        self._columns = columns
        self.n_features_in_ = len(columns)
        if columns.named:
            self.feature_names_in_ = np.array(columns.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def __getstate__(self) -> dict[str, Any]:
        """Arguments, public attributes, the model and plain data: nothing that may be moved."""
        return {name: value for name, value in vars(self).items() if name != "_columns"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(migration.upgraded(state))
        if "model_" in state:
            self._columns = state["model_"]._schema

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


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


_NO_ORDER = (
    "The Dask data is shuffled, sorted or merged, so labels_ will not line up with its rows. "
    "Call .persist() on the frame first if they should."
)


def labels_of(model: FittedModel, data: Rows, stacklevel: int = 3) -> Array:
    """The groups of the training rows."""
    if (unordered := data.in_any_order()) is not data:
        warnings.warn(_NO_ORDER, FitWarning, stacklevel=stacklevel)
    return model.predict(unordered)
