"""How a response depends on its linear predictor η, for each family that can be regressed."""

# mypy: no-warn-return-any

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from miscela.arrays import Floats
from miscela.families.categorical import CategoricalFamily
from miscela.families.family import FamilyType
from miscela.families.gaussian import GaussianFamily
from miscela.families.poisson import PoissonFamily

_GREATEST_LOG_RATE = 300.0  # whose rate can still be squared


class Link(ABC):
    """A canonical link, under which the score is (y - mean) x and the information slope · x xᵀ."""

    family: ClassVar[FamilyType]
    title: ClassVar[str]
    ratio: ClassVar[str | None] = None
    """What exp(coefficient) is called."""

    @property
    def has_variance(self) -> bool:
        return self.family.has_free_spread

    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def slope(self, mean: Floats) -> Floats:
        """Of the mean in η. Times any free variance, it is the response's variance."""

    @abstractmethod
    def log_density(self, y: Floats, eta: Floats, variances: Floats) -> Floats:
        """Without `constant`."""

    @abstractmethod
    def guess(self, y: Floats) -> Floats:
        """An η that nearly gives each value."""

    @abstractmethod
    def draw(self, mean: Floats, variances: Floats, rng: np.random.Generator) -> Floats: ...

    def constant(self, y: Floats) -> Floats:
        """The part of the log density that no parameter changes."""
        return np.zeros_like(y)


class _Identity(Link):
    family, title = GaussianFamily, "linear"

    def mean(self, eta: Floats) -> Floats:
        return eta

    def slope(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def log_density(self, y: Floats, eta: Floats, variances: Floats) -> Floats:
        return (y - eta) ** 2 * (-0.5 / variances) - 0.5 * np.log(2 * math.pi * variances)

    def guess(self, y: Floats) -> Floats:
        return y

    def draw(self, mean: Floats, variances: Floats, rng: np.random.Generator) -> Floats:
        return rng.normal(mean, np.sqrt(variances))


class _Log(Link):
    family, title, ratio = PoissonFamily, "Poisson", "Rate ratio"

    def mean(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, _GREATEST_LOG_RATE))

    def slope(self, mean: Floats) -> Floats:
        return mean

    def log_density(self, y: Floats, eta: Floats, variances: Floats) -> Floats:
        return y * eta - self.mean(eta)

    def guess(self, y: Floats) -> Floats:
        return np.log(y + 0.5)

    def draw(self, mean: Floats, variances: Floats, rng: np.random.Generator) -> Floats:
        return rng.poisson(np.minimum(mean, 1e18)).astype(float)

    def constant(self, y: Floats) -> Floats:
        from scipy.special import gammaln

        return -gammaln(y + 1)


class _Logit(Link):
    """For the second of two categories."""

    family, title, ratio = CategoricalFamily, "logistic", "Odds ratio"

    def mean(self, eta: Floats) -> Floats:
        return 0.5 + 0.5 * np.tanh(eta / 2)

    def slope(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def log_density(self, y: Floats, eta: Floats, variances: Floats) -> Floats:
        return y * eta - np.maximum(eta, 0) - np.log1p(np.exp(-abs(eta)))

    def guess(self, y: Floats) -> Floats:
        return (2 * y - 1) * math.log(3)

    def draw(self, mean: Floats, variances: Floats, rng: np.random.Generator) -> Floats:
        return (rng.random(mean.shape) < mean).astype(float)


LINKS: dict[str, Link] = {link.family.name: link for link in (_Identity(), _Log(), _Logit())}
"""By the name of the family."""
