"""What every mixture estimator does: fit, learn by batches, predict, score and sample."""

import math
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from miscela.arrays import Array
from miscela.context import Context
from miscela.data.rows import Rows
from miscela.em import Result
from miscela.errors import FitWarning, InputError
from miscela.estimators.base import Estimator, NotConverged, rng_from
from miscela.estimators.parameters import DENSE
from miscela.files import AnyPath
from miscela.fitting.candidates import Candidate, assess, statuses_of, total_up
from miscela.fitting.problem import Fit, Problem
from miscela.fitting.selection.select import select
from miscela.fitting.settings import Settings
from miscela.fitting.stepwise import StepwiseState
from miscela.models.mixture import MixtureModel
from miscela.objectives.packed import PackedResult


@dataclass(eq=False, repr=False)
class MixturePredictor(DensityMixin, Estimator):  # type: ignore[misc]
    """The arguments of every mixture, the methods that need only `model_`, and what a fit says."""

    n_components: int | Iterable[int] | Literal["auto"] = 1
    _: KW_ONLY
    covariance_type: str | Sequence[str] = "full"
    tol: float | Literal["auto"] = "auto"
    param_tol: float | None = None
    reg_covar: float | Literal["auto"] = "auto"
    max_iter: int = 10_000
    accelerate: bool = True
    search: bool = True
    n_init: int = 1
    init_params: str = "kmeans"
    verbose: int = 0
    verbose_interval: int = 10

    def predict_proba(self, X: Any) -> Array:
        """Memberships of shape (n_samples, n_components), with one more column for any noise."""
        data = self._rows(X)
        return self._current_model().predict_proba(data)

    def score_samples(self, X: Any) -> Array:
        """The log density of each row's observed cells, of shape (n_samples,)."""
        data = self._rows(X)
        return self._current_model().log_density(data)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows."""
        log_likelihood, _, weight = self._assess(X, sample_weight)
        return log_likelihood / weight

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """New rows and their components, sorted by component as in scikit-learn."""
        check_is_fitted(self)
        if n_samples < 1:
            raise InputError(f"n_samples must be at least 1, not {n_samples}.")
        rows, groups = self._current_model().sample(
            n_samples, rng_from(self.random_state), with_groups=True
        )
        order = np.argsort(groups, kind="stable")
        return rows[order], groups[order]

    def _assess(self, X: Any, sample_weight: Any) -> tuple[float, float, float]:
        data, model = self._rows(X, sample_weight), self._current_model()
        if sample_weight is None and not data.census.n_used:
            return 0.0, 0.0, 1.0  # rows with no value have density 1 under any model
        return *total_up(partial(model._density.assign, False), data), data.total_weight

    def _context(self) -> Context:
        return Context(rng_from(self.random_state), progress=self._report)

    def _report(self, stage: str, done: int, total: int | None) -> None:
        if self.verbose and (total or done % self.verbose_interval == 0):
            print(f"{stage}: {done}" + (f" of {total}" if total else ""))

    def _announce(
        self, diagnostics: list[str], result: Result | PackedResult, settings: Settings
    ) -> None:
        for message in diagnostics:
            warnings.warn(message, FitWarning, stacklevel=4)
        if not result.converged and settings.max_iter > 0:
            message = f"The fit did not converge: {result.stop.advice}"
            warnings.warn(message, NotConverged, stacklevel=4)
        if self.verbose:
            print(f"Stopped after {result.n_iter} iterations: {result.stop}.")

    def _show_choice(self, chosen: Candidate, result: Result | PackedResult) -> None:
        self.n_components_ = chosen.n_components
        self.covariance_type_: Any = chosen.covariance_type
        self.n_parameters_, self.log_likelihood_ = chosen.n_parameters, chosen.log_likelihood
        self.converged_, self.n_iter_ = result.converged, result.n_iter


@dataclass(eq=False, repr=False, kw_only=True)
class MixtureEstimator(MixturePredictor):
    """A mixture fitted by maximum likelihood. Subclasses say how, and show their parameters."""

    criterion: Literal["bic", "icl", "aic", "heldout"] = "bic"
    assignment: Literal["soft", "hard"] = "soft"
    prior: str | Mapping[str, Any] | None = None
    noise: bool | float = False
    fixed: str | Collection[str] | None = None
    checkpoint: AnyPath | None = None
    n_factors: int | Iterable[int] | Literal["auto"] = "auto"

    _dense_names: ClassVar[tuple[str, ...]] = DENSE[:1]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, labels: Any = None) -> Self:
        """Fit the mixture.

        Parameters
        ----------
        X : array, table or stream of shape (n_samples, n_features)
            NaN is a missing value.
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            Frequencies: a weight of 2 is the same as a row that comes twice.
        labels : array of shape (n_samples,), optional
            The known component of each row, or -1 where it is unknown.
        """
        self._fit(self._training_rows(X, sample_weight, labels))
        return self

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, labels: Any = None
    ) -> Array:
        """Fit, and return the likeliest component of each row."""
        return self.fit(X, sample_weight=sample_weight, labels=labels).predict(X)

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, labels: Any = None
    ) -> Self:
        """Learn from one more batch, by stepwise EM. Batches should come in random order.

        The first batch is fitted in full. Until there are about 2,000 rows for each component,
        they are kept and searched again whenever they double, which may renumber the components.
        `log_likelihood_` is that of the last batch.
        """
        if not hasattr(self, "_online"):
            self._fit(self._training_rows(X, sample_weight, labels), by_batches=True)
            return self
        batch = self._rows(X, sample_weight, labels)
        if batch.census.highest_label >= self.n_components_:
            raise InputError(f"Labels must be below the {self.n_components_} components.")
        online: StepwiseState = self._online
        if batch.census.n_used:
            online, fit = online.absorb(batch, partial(rng_from, self.random_state))
            if fit:
                self._show_fit(fit)
            self.log_likelihood_ = assess(online.model, online.params, batch)[0]
        self._online: StepwiseState = online
        counts = online.params.weights * max(online.n_rows, online.weight)
        self._show(MixtureModel(online.model, online.params, batch.columns, counts), batch)
        self.converged_ = False
        return self

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        log_likelihood, _, weight = self._assess(X, sample_weight)
        return self._n_parameters() * math.log(weight) - 2 * log_likelihood

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """BIC plus a charge for rows whose component is uncertain. Lower is better."""
        log_likelihood, icl_penalty, weight = self._assess(X, sample_weight)
        return self._n_parameters() * math.log(weight) - 2 * (log_likelihood - icl_penalty)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion on `X`. Lower is better."""
        return -2 * self._assess(X, sample_weight)[0] + 2 * self._n_parameters()

    def _n_parameters(self) -> int:
        return self.n_parameters_

    def _settings(self, data: Rows) -> Settings:
        return self._arguments(Settings)

    def _training_rows(self, X: Any, sample_weight: Any, labels: Any) -> Rows:
        return self._rows(X, sample_weight, labels, reset=True)

    def _fit(self, data: Rows, by_batches: bool = False) -> None:
        settings = self._settings(data)
        context = self._context()
        fit = select(Problem(data, settings, context.rng), context)
        self._announce(fit.warnings, fit.run.result, settings)
        self._online = StepwiseState.begin(fit, data, settings, warm_up=by_batches)
        self._show_fit(fit)
        self._show(fit.model, data)

    def _show(self, model: MixtureModel, data: Rows) -> None:
        """Set the attributes that hold parameters."""
        self.model_, self.weights_ = model, model.weights.copy()
        self.noise_weight_ = model.noise_weight
        for name in ("loadings_", "noise_variances_", "n_factors_", *DENSE):
            self.__dict__.pop(name, None)
        if (loadings := model.loadings) is not None:
            self.loadings_, self.n_factors_ = loadings.copy(), loadings.shape[2]
            self.noise_variances_ = np.array(model.noise_variances)

    def _dense(self, name: str) -> Array:
        return self.model_.covariances

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """A model for wide data makes its d × d matrices only when they are read."""
            if name in self._dense_names and "model_" in vars(self):
                return self._dense(name)
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        """Arguments, public attributes, the model and plain data: nothing that may be moved."""
        state = dict(vars(self))
        return state | {"_online": self._online.encode()} if "_online" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if saved := vars(self).get("_online"):
            self._online = StepwiseState.decode(saved, self.model_._density)

    def _show_fit(self, fit: Fit) -> None:
        chosen, result = fit.chosen, fit.run.result
        self._show_choice(chosen, result)
        self.selection_ = [candidate.as_row() for candidate in fit.candidates]
        self._statuses = statuses_of(fit.candidates)
        self.n_passes_ = result.n_passes
        self.lower_bounds_ = (result.trace[1:] / chosen.total_weight).tolist()
        self.lower_bound_ = float(result.trace[-1] / chosen.total_weight)
