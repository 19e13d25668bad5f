"""A survey's strata and sampling units, which are taken as drawn with replacement."""

import math
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers, Mask
from miscela.models.predictors import sums_by

_LEVEL = 0.95


class Design(NamedTuple):
    units: Integers
    """(n,) each row's sampling unit."""
    strata: Integers
    """Each sampling unit's stratum. One that has no row here still counts."""

    @property
    def dof(self) -> int:
        return len(self.strata) - int(self.strata.max()) - 1

    def sentence(self) -> str:
        strata = f" in {n:,} strata" if (n := int(self.strata.max()) + 1) > 1 else ""
        return (
            f"Errors and tests allow for {len(self.strata):,} sampling units{strata}, and Wald's "
            f"statistics are referred to t and F on {self.dof:,} degrees of freedom."
        )

    def of_rows(self, rows: Integers | Mask | range) -> "Design":
        return self._replace(units=self.units[rows])

    def deviations(self, terms: Floats) -> Floats:
        """From rows' (n, p) terms, a matrix whose Gram matrix is the covariance of their total."""
        totals, sizes = sums_by(self.units, terms, len(self.strata)), np.bincount(self.strata)
        means = sums_by(self.strata, totals, len(sizes)) / sizes[:, None]
        deviations = totals - means[self.strata]
        return np.asarray(deviations * np.sqrt(sizes / (sizes - 1))[self.strata, None])

    def resample(self, rng: np.random.Generator) -> Floats:
        """(n,) multiples of the weights: one unit fewer from each stratum (Rao and Wu, 1988)."""
        sizes = np.bincount(self.strata)
        strata = np.arange(len(sizes)).repeat(sizes - 1)
        places = (np.cumsum(sizes) - sizes)[strata] + rng.integers(sizes[strata])
        copies = np.bincount(self.strata.argsort()[places], minlength=len(self.strata))
        return np.asarray(copies * (sizes / (sizes - 1))[self.strata])[self.units]


class Wald(NamedTuple):
    """A test that some estimates are all zero."""

    wald: float = math.nan
    df: int = 0
    p_value: float = math.nan

    @classmethod
    def of(cls, estimates: Floats, covariance: Floats, dof: float) -> "Wald":
        """With a design's `dof`, the statistic is referred to F (Korn and Graubard, 1990)."""
        from scipy.special import chdtrc, fdtrc

        if not (len(estimates) and np.isfinite(covariance).all() and covariance.any()):
            return cls()
        scales = np.sqrt(covariance.diagonal().clip(1e-20 * covariance.max()))
        variances, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
        is_tested = variances > 1e-10 * variances[-1]
        statistic = float(
            ((estimates / scales @ axes)[is_tested] ** 2 / variances[is_tested]).sum()
        )
        df = int(is_tested.sum())
        if dof == math.inf:
            return cls(statistic, df, float(chdtrc(df, statistic)))
        if (left := dof - df + 1) < 1:
            return cls()
        return cls(statistic, df, float(fdtrc(df, left, statistic * left / (dof * df))))


def critical_value(dof: float) -> float:
    """The standard errors on each side of an estimate that a 95% interval takes in."""
    from scipy.special import stdtrit

    return float(stdtrit(dof, (1 + _LEVEL) / 2))
