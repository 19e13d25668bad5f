"""A fitted growth mixture: regressions, about which each subject has its own random effects."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.fields import Fields
from miscela.models import document
from miscela.models.conditional.regression import RegressionModel
from miscela.models.model import frozen
from miscela.models.predictors import Observations
from miscela.words import listed, short


class GrowthModel(RegressionModel):
    """What `miscela.fit` gives with `given` and `subject`, if there are random effects.

    `predict_response` adds the effects that a subject's known rows show.
    """

    _kind, _version = "growth", document.READING_SINCE_FORMAT

    def __init__(self, lines: RegressionModel, random: Sequence[str], covariances: Floats) -> None:
        vars(self).update(vars(lines))
        self._random, self._random_covariances = list(random), covariances

    @property
    def random_effects(self) -> list[str]:
        return list(self._random)

    @property
    def random_covariance(self) -> Array:
        matrices = self._random_covariances
        return frozen(matrices[0] if len(matrices) == 1 else matrices)

    def _of_units(self, rows: Observations) -> Floats:
        return np.sum([log_densities for log_densities, _ in self._solved(rows)], 0)  # type: ignore[no-any-return]

    def _group_means(self, rows: Observations) -> Floats:
        return super()._group_means(rows) + np.dstack([own for _, own in self._solved(rows)])

    def _simulate(self, rows: Observations, rng: np.random.Generator) -> tuple[Floats, Integers]:
        responses, groups = super()._simulate(rows, rng)
        for y, loaded in zip(responses.T, self._loaded(rows), strict=True):
            effects = rng.standard_normal((rows.units.size, len(self._random)))
            y += np.vecdot(loaded, effects[rows.units.of_rows])
        return responses, groups

    def _loaded(self, rows: Observations) -> Floats:
        """(d, n, q) Z L, where L Lᵀ is the covariance of a response's effects."""
        covariances = self._random_covariances
        scales = np.sqrt(np.diagonal(covariances, 0, 1, 2) + 1e-300)[..., None]
        variances, axes = np.linalg.eigh(covariances / scales / scales.swapaxes(1, 2))
        design = self._predictors.row_design(rows)[:, [*map(self._terms.index, self._random)]]
        return np.asarray(design @ (scales * axes * np.sqrt(variances.clip(0))[:, None]))

    def _solved(self, rows: Observations) -> Iterator[tuple[Floats, Floats]]:
        """For each response, the subjects' (m, k) log densities and the rows' (n, k) effects."""
        units, (k, q) = rows.units, (self.n_components, len(self._random))
        residuals = (rows.responses[:, None] - super()._group_means(rows)).transpose(2, 0, 1)
        each = zip(residuals, self._loaded(rows), self._components.variances.T, strict=True)
        for own, loaded, variances in each:
            is_seen = ~np.isnan(own[:, :1])
            own, seen = np.where(is_seen, own, 0), np.where(is_seen, loaded, 0)
            inner = np.stack([units.add_up(seen * column[:, None]) for column in seen.T], 1)
            pulls = np.stack([units.add_up(seen * column[:, None]) for column in own.T], 1)
            matrices = np.eye(q) + inner[:, None] / variances.reshape(k, 1, 1)
            effects = np.linalg.solve(matrices, pulls[..., None])[..., 0] / variances[:, None]
            squares = (units.add_up(own**2) - np.vecdot(pulls, effects)) / variances
            logs = units.add_up(is_seen) * np.log(2 * math.pi * variances)
            log_densities = -(logs + np.linalg.slogdet(matrices)[1] + squares) / 2
            yield log_densities, np.vecdot(effects[units.of_rows], loaded[:, None])

    def _form(self) -> Iterator[str]:
        yield from super()._form()
        yield f"Each subject has its own random {listed(map(short, self._random))}."

    def _encode(self) -> dict[str, Any]:
        own = {"random_effects": self._random, "random_covariances": self._random_covariances}
        return super()._encode() | own

    @classmethod
    def _decode(cls, fields: Fields, columns: Columns) -> Self:
        lines = RegressionModel._decode(fields, columns)
        random = fields.distinct("random_effects", str)
        is_linear = all(link.has_variance for link in lines._family.links)
        if not (is_linear and lines.subject and {*random} <= {*lines._terms}):
            raise fields.complaint(
                "random_effects", "must be terms of a subject's linear regressions"
            )
        matrices = fields.numbers("random_covariances", len(columns), len(random), len(random))
        if (np.linalg.eigvalsh(matrices)[:, 0] < -1e-9 * abs(matrices).max((1, 2))).any():
            raise fields.complaint("random_covariances", "must have no negative variance")
        return cls(lines, random, matrices)
