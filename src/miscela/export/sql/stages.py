"""Nested subqueries on one row, which end in a score for each component.

PostgreSQL raises an error where a product overflows or underflows. So a value that is negligible
in its column's units becomes 0, and a row with one beyond all reach gets no score.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import chain

import numpy as np
from sqlglot import column, exp

from miscela.arrays import Floats
from miscela.data.categories import find_codes, spellings
from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.export.forms import latent_cell, log_densities
from miscela.export.rules import BayesRule, GaussianTerm, NearestCentre
from miscela.export.sql.arithmetic import (
    Sql,
    call,
    case,
    cast,
    is_present,
    minus,
    number,
    offset,
    over,
    square,
    times,
    total,
    whole,
)
from miscela.export.sql.dialects import SqlDialect
from miscela.export.sql.formulas import in_stages

ROWS = "miscela_rows"

_NEGLIGIBLE, _REACH = 1e-25, 1e100  # in a column's units
_LARGEST = 1e150  # whose square is still a number
_SEEN = "seen"
"""The column that is above 0 for a row with an answer, and otherwise 0 or null."""


@dataclass(frozen=True)
class SqlStage:
    """A SELECT of named values, each worked out from those of the stage before."""

    dialect: SqlDialect
    values: Mapping[str, Sql]
    before: "SqlStage | None" = None

    def then(self, values: Mapping[str, Sql]) -> "SqlStage":
        return SqlStage(self.dialect, values, self)

    def adding(self, values: Mapping[str, Sql]) -> "SqlStage":
        return self.then({name: column(name) for name in self.values} | dict(values))

    def scalar(self, value: Sql) -> Sql:
        stages: list[SqlStage] = [self]
        source: Sql = None
        while before := stages[-1].before:
            stages.append(before)
        select = exp.Select(expressions=[value])
        for depth, stage in reversed([*enumerate(stages, 1)]):
            own, name = stage._select(source), f"stage_{depth}"
            if len(stages) > self.dialect.deepest:
                select, source = select.with_(name, own, copy=False), exp.table_(name)
            else:
                source = own.subquery(name, copy=False)
        return select.from_(source, copy=False).subquery(copy=False)

    def _select(self, source: Sql) -> Sql:
        if len(self.values) > self.dialect.most_columns:
            raise InputError(
                f"The model needs {len(self.values):,} columns at once, and {self.dialect.title} "
                f"allows {self.dialect.most_columns:,}. Export it to ONNX, or for DuckDB."
            )
        named = [
            value
            if isinstance(value, exp.Column) and value.name == name
            else value.as_(name, copy=False)
            for name, value in self.values.items()
        ]
        select = exp.Select(expressions=named)
        if source:
            select = select.from_(source, copy=False)
        return select.offset(0, copy=False) if self.dialect.inlines_subqueries else select


def centre_scores(rule: NearestCentre, dialect: SqlDialect) -> SqlStage:
    """Minus the squared distances."""
    centres, positions = rule.centres.astype(np.float64), range(len(rule.columns))
    cells = cells_of(rule.columns, dialect)
    if rule.is_cosine:
        unit, stage = 1.0, _directions(cells)
        values = [over(_cell(at), column("radius")) for at in positions]
    else:
        unit = float(np.ptp(centres, axis=0).max()) or 1.0
        stage = _tamed(cells, dict.fromkeys(positions, unit), {})
        values = [*map(_cell, positions)]
    squares = (
        total(or_zero(square(offset(*pair))) for pair in zip(values, centre, strict=True))
        for centre in flushed(centres, unit)
    )
    return _scores(stage, (times(-1, each) for each in squares))


def bayes_scores(rule: BayesRule, dialect: SqlDialect) -> SqlStage:
    """log(weight × density), with that of any noise last."""
    term, mixing = rule.gaussians, rule.mixing
    terms = [[number(log_weight)] for log_weight in mixing.log_weights]
    cells = cells_of(rule.columns, dialect)
    texts = {at: texts_of(rule.columns.categories[at] or (), dialect) for at in rule.log_tables}
    if term is None:
        stage = _tamed(cells, {}, texts)
    else:
        units = 1 / abs(term.whiteners).reshape(-1, len(term.positions)).max(0)
        by_position = dict(zip(term.positions, units, strict=True))
        stage = _tamed(cells, by_position, texts, allows_gaps=term.is_diagonal)
        if rule.forms:
            stage, logs = _behind_forms(stage, rule, term)
            terms = [[*own, logs[k % len(logs)]] for k, own in enumerate(terms)]
        if not rule.has_inexact_cells:
            stage, logs = _gaussians(stage, term._replace(means=flushed(term.means, units)))
            terms = [[*own, log] for own, log in zip(terms, logs, strict=True)]
    for at, table in rule.log_tables.items():
        matches = [_cell(at).isin(*each) for each in texts[at]]
        for own, row in zip(terms, table, strict=True):
            own.append(case(zip(matches, map(number, row), strict=True), number(0)))
    if rule.has_noise:
        ranges = enumerate(mixing.ranges_for_missing())
        gaps = (case([(is_present(_cell(at)), number(0))], number(log)) for at, log in ranges)
        terms.append([number(mixing.log_noise), *gaps])
    return _scores(stage, map(total, terms))


def _cell(position: int) -> Sql:
    return column(f"x{position}")


def cells_of(columns: Columns, dialect: SqlDialect) -> SqlStage:
    """As doubles, or for categories as text."""
    values = {}
    for at, (name, categories) in enumerate(zip(columns.names, columns.categories, strict=True)):
        # Without the table's name, SQLite would take a column that is lacking for text.
        cell = column(dialect.identifier(name), ROWS)
        values[f"x{at}"] = without_codes(
            text_of(cell) if categories else dialect.measurement(cell), columns, at, dialect
        )
    return SqlStage(dialect, values)


def text_of(cell: Sql) -> Sql:
    return call("TRIM", cast(cell, "text"))


def without_codes(value: Sql, columns: Columns, position: int, dialect: SqlDialect) -> Sql:
    """With null for what stood for a gap in the fitted table."""
    codes = [*map(number, columns.codes.get(position, ()))]
    if columns.categories[position]:
        codes = [*chain(*texts_of(columns.missing_in(position), dialect))]
    return case([(value.isin(*codes), exp.Null())], value) if codes else value


def texts_of(categories: tuple[str, ...], dialect: SqlDialect) -> list[list[Sql]]:
    """For each category, the texts that miscela would take for it."""
    others = [*spellings("yes"), *spellings("no"), *"YyNn"] if len(categories) < 4 else []
    others += [x for name in categories if others for x in (name[:1].lower(), name[:1].upper())]
    texts = [*dict.fromkeys(chain(*map(spellings, categories), others))]
    found: list[list[Sql]] = [[] for _ in categories]
    for text in texts:
        if not np.isnan(code := find_codes([text], categories)[0]):
            found[int(code)].append(dialect.text(text))
    return found


def _tamed(
    cells: SqlStage,
    units: Mapping[int, float],
    texts: Mapping[int, list[list[Sql]]],
    allows_gaps: bool = True,
) -> SqlStage:
    """With null for NaN, and a count of the cells.

    Unseen text leaves a row without an answer: it may be a category in the engine's own spelling.
    """
    values, counts = {}, []
    for at, name in enumerate(cells.values):
        cell, size = _cell(at), call("ABS", _cell(at))
        if at in texts:
            values[name] = cell
            counts.append(_count(cell.isin(*chain(*texts[at])), is_present(cell)))
            continue
        is_usable = size <= number(min(_REACH * units[at], _LARGEST))
        is_zero = size <= number(_NEGLIGIBLE * units[at])
        values[name] = case([(is_zero, number(0)), (is_usable, cell)])
        is_value = size <= cells.dialect.infinity()
        counts.append(_count(is_usable, is_value) if allows_gaps else case([(is_usable, whole(1))]))
    return cells.then(values | {_SEEN: total(counts)})


def _count(is_usable: Sql, is_value: Sql) -> Sql:
    """1 for a usable cell, null for any other value, and 0 for a gap."""
    return case([(is_usable, whole(1)), (is_value, exp.Null())], whole(0))


def _directions(cells: SqlStage) -> SqlStage:
    """The row over the sum of its sizes, whose squares are in range, and then its `radius`."""
    sizes = {name: call("ABS", column(name)) for name in cells.values}
    usable = (case([(size <= number(_LARGEST), size)]) for size in sizes.values())
    stage, seen = cells.adding({_SEEN: total(usable)}), column(_SEEN)
    scaled = {}
    for name, size in sizes.items():
        share = case([(times(1 / _NEGLIGIBLE, size) > seen, over(column(name), seen))], number(0))
        scaled[name] = case([(seen > 0, share)])
    radius = call("SQRT", total(square(column(name)) for name in sizes))
    return stage.then(scaled | {_SEEN: seen}).adding({"radius": radius})


def _behind_forms(
    stage: SqlStage, rule: BayesRule, term: GaussianTerm
) -> tuple[SqlStage, list[Sql]]:
    """With latent values for the cells, and what `_gaussians` cannot add to the log densities."""
    cells = [latent_cell(rule, at, term.is_diagonal) for at in term.positions]
    if rule.has_inexact_cells:
        extra, latent = log_densities(cells, term.means, term.covariances), {}
    else:
        extra, latent = (
            sum(x.log_term for x in cells),
            dict(zip(term.positions, cells, strict=True)),
        )
    kept = {name: column(name) for name in stage.values}
    stages, (logs, *values) = in_stages([extra, *(x.value for x in latent.values())], kept)
    for at, (value,) in zip(latent, values, strict=True):
        kept[f"x{at}"] = case([(is_present(_cell(at)), value)])
    own = {f"f{k}": value for k, value in enumerate(logs)}
    return reduce(SqlStage.then, [*stages, kept | own], stage), [*map(column, own)]


def _gaussians(stage: SqlStage, term: GaussianTerm) -> tuple[SqlStage, list[Sql]]:
    """Each component's log density, and the stage that it is worked out from."""
    logs = []
    factor_scores: dict[str, Sql] = {}
    for k, (mean, whitener) in enumerate(zip(term.means, term.whiteners, strict=True)):
        offsets = [offset(_cell(at), own) for at, own in zip(term.positions, mean, strict=True)]
        if whitener.ndim == 2:
            whitened = [*products(flushed(whitener, whitener.diagonal()), offsets)]
        else:
            whitened = [*map(times, whitener, offsets)]
        if term.is_diagonal:
            cells = zip(term.cell_constants[k], whitened, strict=True)
            logs.append(total(or_zero(_fallen(peak, square(z))) for peak, z in cells))
            continue
        if term.loadings is not None and term.scorers is not None:
            scores = products(flushed(term.scorers[k], 1.0), whitened)
            own = {f"z{k}_{factor}": score for factor, score in enumerate(scores)}
            factors = [*map(column, own)]
            explained = products(flushed(term.loadings[k].T, 1.0), factors)
            whitened = [*map(minus, whitened, explained), *factors]
            factor_scores |= own
        peak = term.constants[k] + term.cell_constants[k].sum()
        logs.append(_fallen(peak, total(map(square, whitened))))
    return stage.adding(factor_scores) if factor_scores else stage, logs


def products(matrix: Floats, vector: list[Sql]) -> Iterator[Sql]:
    for row in matrix:
        yield total(times(row[at], vector[at]) for at in np.flatnonzero(row))


def _fallen(peak: float, squares: Sql) -> Sql:
    return minus(number(peak), times(0.5, squares))


def or_zero(value: Sql) -> Sql:
    return call("COALESCE", value, number(0))


def flushed(values: Floats, units: Floats | float) -> Floats:
    return np.where(abs(values) > _NEGLIGIBLE * units, values, 0.0)


def _scores(stage: SqlStage, scores: Iterable[Sql]) -> SqlStage:
    """All of them are null, or none is."""
    values = (cast(case([(column(_SEEN) > 0, score)]), "double") for score in scores)
    return stage.then({f"s{k}": value for k, value in enumerate(values)})
