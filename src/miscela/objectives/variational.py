"""A Bayesian mixture, as a model for the EM loop whose objective is the evidence lower bound.

The bound is Σ_n log Σ_k exp(E log π_k + E log f_k(x_n)), which takes the place of the
log-likelihood, less the divergence of the posterior from the prior, which is the penalty.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from scipy.special import digamma, gammaln, softmax

from miscela.arrays import Array, Floats
from miscela.families.variational import Posteriors, VariationalFamily
from miscela.kernels.mixing import Mixing
from miscela.objectives.mixture import MixtureEM, MixtureParams, MixtureStats

_OVERSHOOT = 0.01  # rows


@dataclass(frozen=True)
class WeightPrior(ABC):
    """The weights follow from shares that have Dirichlet distributions."""

    concentration: float

    @abstractmethod
    def posterior(self, counts: Floats) -> Floats:
        """The parameters of those distributions, laid along the first axis."""

    def weights(self, counts: Floats) -> Array:
        """Expected weights, given that a row is in one of the k components."""
        posterior = self.posterior(counts)
        return softmax(self._log_weights(np.log(posterior / posterior.sum(0))))

    def log_weights(self, counts: Floats) -> Floats:
        return self._log_weights(_expected_logs(self.posterior(counts)))

    def divergence(self, counts: Floats) -> float:
        """Kullback and Leibler's, of the posterior from the prior."""
        posterior, prior = self.posterior(counts), self.posterior(0 * counts)
        totals = gammaln(posterior.sum(0)) - gammaln(prior.sum(0))
        each = gammaln(prior) - gammaln(posterior) + (posterior - prior) * _expected_logs(posterior)
        return float(totals.sum() + each.sum())

    def _log_weights(self, log_shares: Floats) -> Floats:
        return log_shares


class Dirichlet(WeightPrior):
    """π ~ Dirichlet(concentration, ..., concentration)."""

    def posterior(self, counts: Floats) -> Floats:
        return self.concentration + counts


class StickBreaking(WeightPrior):
    """A Dirichlet process: π_k = v_k Π_{j<k} (1 - v_j), with v_k ~ Beta(1, concentration).

    Rows go to the first k components only, and the later ones keep their prior.
    """

    def posterior(self, counts: Floats) -> Floats:
        """(2, k) the parameters of each v_k's beta distribution."""
        later = np.append(np.cumsum(counts[:0:-1])[::-1], 0)
        return np.array((1 + counts, self.concentration + later))

    def _log_weights(self, log_shares: Floats) -> Array:
        taken, left = log_shares
        return taken + np.append(0, np.cumsum(left[:-1]))


@dataclass(frozen=True, eq=False)
class VariationalEM(MixtureEM):
    """A mixture of a `VariationalFamily`, whose counts also fix the posterior of the weights."""

    family: VariationalFamily
    weight_prior: WeightPrior = field(kw_only=True)

    def maximize(self, params: MixtureParams, stats: MixtureStats) -> MixtureParams:
        # An extrapolation overshoots a component that is emptying, which its prior can absorb.
        counts = np.where((stats.counts < 0) & (stats.counts > -_OVERSHOOT), 0.0, stats.counts)
        return super().maximize(params, stats._replace(counts=counts))

    def mixing(self, params: MixtureParams) -> Mixing:
        return Mixing(self.weight_prior.log_weights(params.components.counts))

    def penalty(self, params: MixtureParams) -> float:
        return super().penalty(params) - self.weight_prior.divergence(params.components.counts)

    def arranged(self, params: MixtureParams, n_components: int) -> MixtureParams:
        """The components with the largest first, and then as many empty ones as are lacking."""
        order = np.argsort(-params.components.counts, kind="stable")
        places = np.arange(n_components)
        gaussians, counts = self.family.select(params.components, order.take(places, mode="clip"))
        counts = counts * (places < len(order))
        return MixtureParams(counts / counts.sum(), Posteriors(gaussians, counts))

    def predictive(self, params: MixtureParams) -> tuple[MixtureEM, MixtureParams]:
        """The Gaussian mixture whose memberships are the variational ones.

        Each weight is discounted for the uncertainty about its component, and they sum to one.
        """
        family = self.family.without_floor()
        log_weights = self.mixing(params).log_weights + family.discounts(params.components)
        gaussians = params.components.gaussians
        return MixtureEM(family.gaussian), MixtureParams(softmax(log_weights), gaussians)


def _expected_logs(concentrations: Floats) -> Floats:
    """E log π, for Dirichlet distributions laid along the first axis."""
    logs: Floats = digamma(concentrations) - digamma(concentrations.sum(0))
    return logs
