"""A sketch of the fitted rows' predictors, by which a model can make up rows of its own."""

from typing import Any, NamedTuple, Self

import numpy as np

from miscela.arrays import Array, Floats
from miscela.fields import Fields
from miscela.models.predictors import Observations, Predictors, Units

_LEVELS = (np.arange(100) + 0.5) / 100
_CROWD, _MOST_BANDS = 10, 25


class Population(NamedTuple):
    """Each predictor's percentiles, joined by a Gaussian copula."""

    percentiles: Floats
    """(columns, 100)."""
    correlations: Floats
    """Of the normal scores."""
    rows_for_a_subject: int

    @classmethod
    def of(cls, rows: Observations, predictors: Predictors) -> Self:
        """From rows with no gap in a predictor. It keeps only the numbers that many share."""
        from scipy.special import ndtri

        shares, percentiles, scores = rows.weights / rows.weights.sum(), [], []
        for column, levels in zip(rows.predictors.T, predictors.columns.categories, strict=True):
            values, positions = np.unique(column, return_inverse=True)
            masses = np.bincount(positions, shares)
            below = np.cumsum(masses)
            ranks = np.searchsorted(below, _LEVELS)
            pairs = np.unique(positions * rows.units.size + rows.units.of_rows)
            n_units = np.bincount(pairs // rows.units.size)
            is_shared = levels is not None or n_units[ranks].min() >= _CROWD
            n_bands = int(np.clip(rows.units.size // _CROWD, 2, _MOST_BANDS))
            percentiles.append(values[ranks] if is_shared else _smoothed(values, below, n_bands))
            own = ndtri(np.clip(below - masses / 2, 1e-9, 1 - 1e-9))[positions]
            own -= shares @ own
            scores.append(own * np.sqrt(shares / (shares @ own**2 or 1.0)))
        matrix = np.reshape(scores, (-1, len(shares)))
        size = round(len(shares) / rows.units.size)
        return cls(np.reshape(percentiles, (-1, len(_LEVELS))), matrix @ matrix.T, size)

    def draw(
        self, predictors: Predictors, n_rows: int, rng: np.random.Generator, first: int = 0
    ) -> Observations:
        """Rows that have no response yet. Their subjects are numbered from `first`."""
        from scipy.special import ndtr

        variances, axes = np.linalg.eigh(self.correlations)
        scores = rng.standard_normal((n_rows, len(axes))) @ (axes * np.sqrt(abs(variances))).T
        ranks = np.minimum(ndtr(scores) * len(_LEVELS), len(_LEVELS) - 1).astype(np.intp)
        values = np.take_along_axis(self.percentiles.T, ranks, 0)
        numbers = np.arange(n_rows) // self.rows_for_a_subject
        for at in map(predictors.columns.position, predictors.covariates):
            values[:, at] = values[numbers * self.rows_for_a_subject, at]
        names = [*map(str, first + np.unique(numbers))]
        units = Units(numbers, names if predictors.subject else None)
        return Observations(np.empty((n_rows, 0)), values, units, np.ones(n_rows))

    def encode(self) -> dict[str, Any]:
        arrays = self._asdict() if len(self.percentiles) else {}
        return arrays | {"rows_for_a_subject": self.rows_for_a_subject}

    @classmethod
    def decode(cls, fields: Fields, predictors: Predictors) -> Self:
        size, width = float(fields.positive("rows_for_a_subject")), len(predictors.columns)
        if not size.is_integer() or size > (2**40 if predictors.subject else 1):
            raise fields.complaint("rows_for_a_subject", "must be whole, and 1 without a subject")
        if not width:
            return cls(np.empty((0, len(_LEVELS))), np.empty((0, 0)), int(size))
        percentiles = fields.numbers("percentiles", width, len(_LEVELS))
        for values, levels in zip(percentiles, predictors.columns.categories, strict=True):
            if levels is not None and not np.isin(values, np.arange(len(levels))).all():
                raise fields.complaint("percentiles", "must be positions among the categories")
        return cls(percentiles, fields.numbers("correlations", width, width), int(size))


def _smoothed(values: Floats, below: Array, n_bands: int) -> Floats:
    """Percentiles on the lines between the means of equal bands of the rows."""
    edges, sums = np.linspace(0, 1, n_bands + 1), np.cumsum(values * np.diff(below, prepend=0))
    means = np.diff(np.interp(edges, np.append(0, below), np.append(0, sums))) * n_bands
    return np.asarray(np.interp(_LEVELS, (edges[1:] + edges[:-1]) / 2, means))
