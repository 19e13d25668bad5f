"""Find the groups in data: k-means, mixture models, discriminant analysis and general EM."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from miscela import machine as _machine  # noqa: F401  It has to see every fork.
from miscela.migration import RetiredModules as _RetiredModules

if TYPE_CHECKING:
    from miscela import em as em
    from miscela import plots as plots
    from miscela.analysis.api import cluster as cluster
    from miscela.analysis.api import fit as fit
    from miscela.analysis.result import Analysis as Analysis
    from miscela.data.streams import stream as stream
    from miscela.errors import FitWarning as FitWarning
    from miscela.errors import InputError as InputError
    from miscela.estimators.bayesian import BayesianGaussianMixture as BayesianGaussianMixture
    from miscela.estimators.clustering import Clustering as Clustering
    from miscela.estimators.discriminant import DiscriminantAnalysis as DiscriminantAnalysis
    from miscela.estimators.gaussian import GaussianMixture as GaussianMixture
    from miscela.estimators.kmeans import KMeans as KMeans
    from miscela.estimators.mixture import Mixture as Mixture
    from miscela.estimators.student import StudentMixture as StudentMixture
    from miscela.models.known import gaussian_mixture as gaussian_mixture
    from miscela.models.loading import load as load
    from miscela.models.loading import loads as loads
    from miscela.warmup import warm_up as warm_up

# Each name is imported on first use: scikit-learn alone takes longer to load than a small fit.
_HOMES = {
    "cluster": "analysis.api",
    "fit": "analysis.api",
    "Analysis": "analysis.result",
    "FitWarning": "errors",
    "InputError": "errors",
    "GaussianMixture": "estimators.gaussian",
    "StudentMixture": "estimators.student",
    "Mixture": "estimators.mixture",
    "BayesianGaussianMixture": "estimators.bayesian",
    "DiscriminantAnalysis": "estimators.discriminant",
    "Clustering": "estimators.clustering",
    "KMeans": "estimators.kmeans",
    "gaussian_mixture": "models.known",
    "load": "models.loading",
    "loads": "models.loading",
    "stream": "data.streams",
    "warm_up": "warmup",
}
_MODULES = ("em", "plots")

__all__ = [*_HOMES, *_MODULES]

sys.meta_path.append(_RetiredModules())


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"miscela.{name}")
    if name in _HOMES:
        return getattr(import_module(f"miscela.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'miscela' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
