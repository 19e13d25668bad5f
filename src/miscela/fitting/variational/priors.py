"""The priors that a user gives, checked, with the rest taken from the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from miscela import covariance
from miscela.arrays import Floats
from miscela.covariance.shapes import shaped
from miscela.errors import InputError, check_choice, check_number
from miscela.families.gaussian import GaussianFamily
from miscela.families.variational import NormalWishart, VariationalFamily
from miscela.fitting.continuous import Continuous
from miscela.fitting.kmeans import partition
from miscela.fitting.sample import Sample
from miscela.fitting.search.starts import pilot
from miscela.fitting.search.views import Views
from miscela.fitting.variational.separation import FEWEST_ROWS, separated_sets
from miscela.objectives.mixture import MixtureEM
from miscela.objectives.variational import Dirichlet, StickBreaking, VariationalEM

_CELLS, _CELL_ROWS = 8, 15  # of the partition in which separated sets are sought
_RESCALINGS = 3  # Each brings out groups that a farther one had hidden.
_HARMLESS = 20  # times a group's variance
_LEAST_SHARE = 1e-3  # of the pooled variance, so that a heap of one value does not set the scale
_COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
_WEIGHT_PRIORS: dict[str, type[Dirichlet | StickBreaking]] = {
    "dirichlet_process": StickBreaking,
    "dirichlet_distribution": Dirichlet,
}


@dataclass(frozen=True)
class Priors:
    """The arguments of `BayesianGaussianMixture`, under the same names."""

    covariance_type: str = "full"
    weight_concentration_prior_type: str = "dirichlet_process"
    weight_concentration_prior: float | None = None
    mean_precision_prior: float | None = None
    mean_prior: Any = None
    degrees_of_freedom_prior: float | None = None
    covariance_prior: Any = None

    def __post_init__(self) -> None:
        check_choice("covariance_type", self.covariance_type, _COVARIANCE_TYPES)
        kind = self.weight_concentration_prior_type
        check_choice("weight_concentration_prior_type", kind, tuple(_WEIGHT_PRIORS))
        for name in ("weight_concentration", "mean_precision", "degrees_of_freedom"):
            check_number(f"{name}_prior", getattr(self, f"{name}_prior"), None, positive=True)

    def model(self, n_components: int, continuous: Continuous) -> VariationalEM:
        """The model, with the variance floor."""
        d = len(continuous.positions)
        dof = self.degrees_of_freedom_prior or d
        if dof <= d - 1:
            raise InputError(
                f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, but "
                f"got {dof:.3f}. It must exceed the number of columns less one."
            )
        mean, scale = self._mean_and_scale(continuous)
        precision = 1.0
        gaussian = continuous.family(covariance.structure_named(self.covariance_type, d))
        if n_components > 1 and (
            narrow := _for_far_groups(gaussian, continuous.sample, n_components)
        ):
            scale = narrow[0] if self.covariance_prior is None else scale
            precision = narrow[1] if self.mean_prior is None else precision
        prior = NormalWishart(mean, self.mean_precision_prior or precision, dof, scale)
        concentration = self.weight_concentration_prior or 1 / n_components
        weight_prior = _WEIGHT_PRIORS[self.weight_concentration_prior_type](concentration)
        return VariationalEM(VariationalFamily(gaussian, prior), weight_prior=weight_prior)

    def _mean_and_scale(self, continuous: Continuous) -> tuple[Floats, Floats]:
        """Unless given, the mean and the unbiased covariance of all the data."""
        data, d = continuous.data, len(continuous.positions)
        mean = None if self.mean_prior is None else shaped("mean_prior", self.mean_prior, (d,))
        scale = None if self.covariance_prior is None else self._given_scale(d)
        if mean is not None and scale is not None:
            return mean, scale
        means, covariances, _ = continuous.one_group(
            covariance.structure_named(self.covariance_type, d)
        )
        if scale is None:
            count = data.total_weight / data.row_weight
            scale = covariances.matrices[0] * (count / max(count - 1, 1))
        return means[0] if mean is None else mean, scale

    def _given_scale(self, d: int) -> Floats:
        shape = {"diag": (d,), "spherical": ()}.get(self.covariance_type, (d, d))
        scale = shaped("covariance_prior", self.covariance_prior, shape)
        if scale.ndim == 2 and d > 1:
            if not covariance.is_positive_definite(scale[None]):
                raise InputError("covariance_prior must be symmetric and positive definite.")
            return (scale + scale.T) / 2
        if (scale <= 0).any():
            raise InputError("covariance_prior must be positive.")
        return scale.ravel() * np.ones(d)


def _for_far_groups(family: GaussianFamily, sample: Sample, k: int) -> tuple[Floats, float] | None:
    """The groups' own covariance and a mean precision to match, if the usual priors swamp them.

    Each of those adds about the variance of all the data to a component's scatter.
    """
    if (n_cells := min(max(k, _CELLS), len(sample) // _CELL_ROWS)) < 2:
        return None
    views, structure = Views(sample, MixtureEM(family)), family.entrywise
    # With a generator of its own, so that a warm start meets the same prior.
    cells = pilot(views, n_cells, rng := np.random.default_rng(0))
    for _ in range(_RESCALINGS):
        view = views.reduced(views.scaled_within(cells), n_cells)
        cells = partition(view, sample.weights, n_cells, rng, search=False)
    sets = separated_sets(views, cells)
    weights = sample.weights * (np.bincount(cells, sample.weights) >= FEWEST_ROWS)[cells]
    members = (sets[:, None] == np.unique(sets[weights > 0])) * weights[:, None]
    if not members.size:
        return None
    whole, each = (family.start(sample.block, x) for x in (sample.weights[:, None], members))
    counts, variances = members.sum(0), family.variances(each)
    pooled = np.average(variances, 0, counts)
    # A geometric mean, since a prior that is too wide does far more harm than one too narrow.
    shares = np.exp(np.average(np.log(np.maximum(variances / pooled, _LEAST_SHARE)), 0, counts))
    excess = float((family.variances(whole)[0] / (shares * pooled)).max())
    if excess < max(counts.min() / 2, _HARMLESS):
        return None
    roots = np.sqrt(shares)[None]
    matrices = np.broadcast_to(
        each.covariances.matrices, (len(counts), *structure.shape(len(pooled)))
    )
    return np.average(matrices, 0, counts) * structure.outer(roots, roots)[0], 1 / excess
