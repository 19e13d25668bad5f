"""A score for each centre or component. All of a row's scores are null, or none is."""

from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.export.forms import behind_forms
from miscela.export.formulas import Formula, where
from miscela.export.rules import BayesRule, GaussianTerm, NearestCentre
from miscela.export.sql.cells import read
from miscela.export.sql.dialects import SqlDialect
from miscela.export.sql.formulas import (
    NEGLIGIBLE,
    apart,
    directions,
    filled,
    flushed,
    is_gap,
    offsets,
    picked,
    products,
    squared_length,
    stored,
    total,
)

_REACH = 1e100  # in a column's units
_LARGEST = 1e150  # whose square is still a number


def centre_scores(rule: NearestCentre, dialect: SqlDialect) -> list[Formula]:
    """Minus the squared distances."""
    centres, unit = rule.centres.astype(np.float64), 1.0
    if rule.is_cosine:
        cells, _ = read(rule.columns, dialect, 0, _LARGEST)
        # Over the sum of their sizes, the cells have squares that are in range.
        seen = stored(total(map(abs, cells)))
        cells = directions([where(abs(x) * (1 / NEGLIGIBLE) > seen, x / seen, 0) for x in cells])
    else:
        unit = float(np.ptp(centres, axis=0).max()) or 1.0
        cells, seen = read(rule.columns, dialect, *_sizes(unit))
    squares = squared_length(offsets(cells, centres, unit))
    return apart(where(seen > 0, -1 * squares, None), len(centres))


def bayes_scores(rule: BayesRule, dialect: SqlDialect) -> list[Formula]:
    """log(weight × density), with that of any noise last."""
    term, mixing = rule.gaussians, rule.mixing
    units, required = (
        np.ones(len(rule.columns)),
        term.positions if term and not term.is_diagonal else (),
    )
    if term:
        units.put(term.positions, term.units)
    cells, seen = read(rule.columns, dialect, *_sizes(units), required)
    logs: list[Any] = [mixing.log_weights]
    logs += [filled(picked(cells[at], table.T)) for at, table in rule.log_tables.items()]
    if term:
        latent, extra = behind_forms(rule, term, cells, may_be_missing=term.is_diagonal)
        if rule.forms:
            given = (cells[at] for at in term.positions)
            latent = [
                stored(where(is_gap(x), None, y)) for x, y in zip(given, latent, strict=False)
            ]
        logs += [extra, _log_density(term, latent) if latent else 0]
    scores = apart(where(seen > 0, total(logs), None), len(mixing.log_weights))
    if rule.has_noise:
        ranges = zip(cells, mixing.ranges_for_missing(), strict=True)
        noise = mixing.log_noise + total(where(is_gap(cell), log, 0) for cell, log in ranges)
        scores.append(stored(where(seen > 0, noise, None)))
    return scores


def _sizes(units: Floats | float) -> tuple[Any, Any]:
    """Those below which a cell is 0, and above which its row gets no score."""
    return NEGLIGIBLE * units, np.minimum(_REACH * units, _LARGEST)


def _log_density(term: GaussianTerm, cells: list[Any]) -> Any:
    centred, whiteners = offsets(cells, term.means, term.units), term.whiteners
    if whiteners.ndim == 3:
        whitened = products(flushed(whiteners, whiteners.diagonal(0, 1, 2)[:, None]), centred)
    else:
        whitened = [*map(Formula.__mul__, centred, whiteners.T)]
    if term.is_diagonal:
        each = zip(term.cell_constants.T, whitened, strict=True)
        return total(filled(peak - 0.5 * value**2) for peak, value in each)
    if term.loadings is not None and term.scorers is not None:
        # From the offsets, so that no component needs a column for each of its whitened cells.
        factors = [*map(stored, products(flushed(term.scorers) * whiteners[:, None], centred))]
        explained = products(flushed(term.loadings.mT), factors)
        whitened = [*map(Formula.__sub__, whitened, explained), *factors]
    return term.constants + term.cell_constants.sum(1) - 0.5 * total(x**2 for x in whitened)
