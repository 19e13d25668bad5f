"""Models with known parameters, each beside its density as SciPy computes it."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from miscela.covariance import expand, factorize, structure_named
from miscela.data.columns import Columns
from miscela.families.categorical import CategoricalFamily, Categoricals
from miscela.families.gaussian import GaussianFamily, Gaussians
from miscela.families.poisson import PoissonFamily, Poissons
from miscela.families.product import Part, ProductFamily
from miscela.families.student import StudentFamily
from miscela.models.mixture import MixtureModel
from miscela.objectives.mixture import MixtureEM, MixtureParams

WEIGHTS = np.array([0.5, 0.3, 0.2])
MEANS = np.array([[0.0, 1.0, -1.0], [2.5, -1.0, 0.5], [-2.0, 3.0, 2.0]])
FULL = np.array(
    [
        [[1.0, 0.5, 0.2], [0.5, 2.0, -0.3], [0.2, -0.3, 0.7]],
        [[0.6, -0.2, 0.0], [-0.2, 0.9, 0.4], [0.0, 0.4, 1.5]],
        [[2.0, 0.9, -0.5], [0.9, 1.0, 0.1], [-0.5, 0.1, 1.2]],
    ]
)
MATRICES = {"VVV": FULL, "EEE": FULL[:1], "VVI": np.einsum("kii->ki", FULL).copy()}
DOFS = np.array([3.0, 7.5, 20.0])
RATES = np.array([[0.5, 12.0], [4.0, 3.0], [9.0, 30.0]])
TABLES = [
    np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.25, 0.05, 0.7]]),
    np.array([[0.9, 0.1], [0.4, 0.6], [0.15, 0.85]]),
]
CATEGORIES = [("blue", "green", "red"), ("no", "yes")]
NOISE_WEIGHT, WIDTHS = 0.1, np.array([12.0, 20.0, 9.0])


@dataclass
class Specimen:
    """`kinds` has a letter for each column: g(aussian), s(tudent), c(ategorical) or p(oisson)."""

    kinds: str
    structure: str = "VVV"
    noisy: bool = False

    def __post_init__(self):
        self.names = [f"{kind}{at}" for at, kind in enumerate(self.kinds)]
        self.weights = WEIGHTS * (1 - NOISE_WEIGHT * self.noisy)
        self.smooth, self.coded, self.counted = (
            [at for at, kind in enumerate(self.kinds) if kind in wanted]
            for wanted in ("gs", "c", "p")
        )
        self.covariances = expand(MATRICES[self.structure], 3)

    @property
    def model(self):
        factors, components = zip(*self._parts(), strict=True)
        family = ProductFamily(factors)
        if len(factors) == 1:
            family, components = factors[0].family, components[0]
        em = MixtureEM(family)
        if self.noisy:
            em = MixtureEM(family, 1 / WIDTHS.prod(), noise_box=(0 * WIDTHS, WIDTHS))
        categories = dict(zip(self.coded, CATEGORIES, strict=False))
        columns = Columns(tuple(self.names), tuple(map(categories.get, range(len(self.kinds)))))
        params = MixtureParams(self.weights, components, NOISE_WEIGHT * self.noisy)
        return MixtureModel(em, params, columns)

    def _parts(self):
        if self.smooth:
            kind, dofs = (StudentFamily, DOFS) if "s" in self.kinds else (GaussianFamily, None)
            family = kind(structure_named(self.structure, 3), 3)
            gaussians = Gaussians(MEANS, factorize(MATRICES[self.structure], 3), dofs)
            yield Part(family, tuple(self.smooth)), gaussians
        if self.coded:
            family = CategoricalFamily((3, 2))
            yield Part(family, tuple(self.coded)), Categoricals(np.hstack(TABLES))
        if self.counted:
            family = PoissonFamily(len(self.counted))
            yield Part(family, tuple(self.counted)), Poissons(RATES)

    def codes(self, n_rows, gaps=0.0):
        """Rows of numbers that owe nothing to the model's own sampler."""
        rng = np.random.default_rng(0)
        rows = rng.normal(0.5, 2.5, (n_rows, len(self.kinds)))
        for at, table in zip(self.coded, TABLES, strict=False):
            rows[:, at] = rng.integers(table.shape[1], size=n_rows)
        rows[:, self.counted] = rng.poisson(6, (n_rows, len(self.counted)))
        rows[rng.random(rows.shape) < gaps] = np.nan
        return rows

    def table(self, codes):
        """A dict of columns, with categories as text and None for their gaps."""
        columns = dict(zip(self.names, codes.T, strict=True))
        for at, names in zip(self.coded, CATEGORIES, strict=False):
            columns[self.names[at]] = [None if np.isnan(x) else names[int(x)] for x in codes[:, at]]
        return columns

    def log_joint(self, codes):
        """(n, k), with a last column for noise."""
        joint = np.array([[self._log_density(row, k) for k in range(3)] for row in codes])
        joint += np.log(self.weights)
        if not self.noisy:
            return joint
        return np.column_stack([joint, np.log(NOISE_WEIGHT) - ~np.isnan(codes) @ np.log(WIDTHS)])

    def log_density(self, codes):
        return logsumexp(self.log_joint(codes), axis=1)

    def _log_density(self, row, k):
        total, seen = 0.0, ~np.isnan(row[self.smooth])
        if seen.any():
            own = MEANS[k, seen], self.covariances[k][np.ix_(seen, seen)]
            is_student = "s" in self.kinds
            law = (
                stats.multivariate_t(*own, DOFS[k])
                if is_student
                else stats.multivariate_normal(*own)
            )
            total += law.logpdf(row[self.smooth][seen])
        for code, table in zip(row[self.coded], TABLES, strict=False):
            total += 0 if np.isnan(code) else np.log(table[k, int(code)])
        if self.counted:
            total += np.nansum(stats.poisson.logpmf(row[self.counted], RATES[k]))
        return total


SPECIMENS = {
    "gaussian": Specimen("ggg"),
    "tied": Specimen("ggg", "EEE"),
    "diagonal": Specimen("ggg", "VVI"),
    "noise": Specimen("ggg", noisy=True),
    "student": Specimen("sss"),
    "student-tied-noise": Specimen("sss", "EEE", noisy=True),
    "student-diagonal": Specimen("sss", "VVI"),
    "categorical": Specimen("cc"),
    "poisson": Specimen("pp"),
    "mixed": Specimen("cgpggcp"),
}
