"""The mixture for categorical, count and mixed columns as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from miscela.data.rows import Rows
from miscela.estimators.coding import rows_for_families
from miscela.estimators.density import MixtureEstimator
from miscela.models.mixture import MixtureModel


@dataclass(eq=False, repr=False, kw_only=True)
class Mixture(MixtureEstimator):
    """A mixture for columns of any kind, straight from a data frame with strings.

    Within a component the Gaussian columns are jointly Gaussian, and every other column is
    independent of the rest. With categories alone, this is latent class analysis. A category
    that the fit has not seen counts as a missing value, with a warning. Text such as "<0.5" or
    ">200" among the numbers of a Gaussian, lognormal or gamma column is a censored value, and
    that column too is independent of the rest.

    The arguments and attributes not listed here are those of `GaussianMixture`. Those about
    covariances apply to the Gaussian columns.

    Parameters
    ----------
    families : "auto", str or dict, default="auto"
        "gaussian", "lognormal", "gamma", "categorical", "ordinal", "poisson",
        "negative_binomial", "zero_inflated_poisson", "zero_inflated_negative_binomial" or "vmf"
        (von Mises-Fisher, on the direction of its columns) for all columns, or
        ``{column: family}`` by name or position.
        "auto", which also covers the columns that a dict leaves out, takes text, booleans and
        numbers with just two values as categorical, and other numbers as Gaussian.

    Attributes
    ----------
    families_ : dict
        The family of each column.
    means_ : ndarray of shape (n_components_, n_features)
        For a categorical column, the position of the likeliest category.
    probabilities_ : dict
        ``probabilities_[column][category]`` has the probability in each component.
    rates_ : dict
        For each Poisson column, the rate in each component.
    directions_, concentrations_ : ndarray or None
        Of the "vmf" columns: each component's mean direction, of length 1, and its κ.
    covariance_type_ : str or None
        None if no column is Gaussian.
    """

    __module__ = "miscela"
    _takes_text = True

    families: str | Mapping[Any, str] = "auto"

    def _training_rows(self, X: Any, sample_weight: Any, labels: Any) -> Rows:
        return rows_for_families(
            self.families,
            lambda coding: self._rows(X, sample_weight, labels, reset=True, coding=coding),
        )

    def _show(self, model: MixtureModel, data: Rows) -> None:
        super()._show(model, data)
        self.families_, self.means_ = model.families, model.means.copy()
        if not model._density.family.is_for_wide_data:
            self.covariances_ = model.covariances.copy()
        self.probabilities_, self.rates_ = model.probabilities, model.rates
        self.directions_, self.concentrations_ = model.directions, model.concentrations
