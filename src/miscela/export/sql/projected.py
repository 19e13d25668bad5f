"""A cluster model as stages: code the row, fill its gaps, project it, and score each Gaussian."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from sqlglot import column, exp

from miscela.arrays import Floats
from miscela.data.columns import Columns
from miscela.export.rules import ProjectedRule
from miscela.export.sql.arithmetic import (
    Sql,
    call,
    case,
    cast,
    exponential,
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
from miscela.export.sql.stages import SqlStage, cells_of, flushed, or_zero, products, texts_of

if TYPE_CHECKING:
    from miscela.clustering.model import GroupModel
    from miscela.clustering.space import Space

_TINY, _NEGLIGIBLE = 1e-300, 1e-120


def projected_stages(rule: ProjectedRule, dialect: SqlDialect) -> tuple[SqlStage, SqlStage]:
    """One that ends in the row's `label`, and one in its memberships, with any in the noise last.

    The label is -1 for a row that has no value, and null for one with an infinite value.
    """
    model, stage = rule.model, _codes(rule.columns, dialect)
    cells, k = [*stage.values], model.root.n_groups
    stage = _memberships(stage, model.root, [], cells * bool(model.divisions), "p0_")
    kept = [f"p0_{at}" for at in range(k + model.root.has_noise)]
    shares: list[Sql] = [*map(column, kept[:k])]
    stage = stage.adding({"leaf": _first_greatest([*range(k), -1], "p0_", len(kept))})
    for turn, (leaves, division) in enumerate(model.divisions, 1):
        stage = _memberships(stage, division, [*kept, "leaf"], cells, prefix := f"p{turn}_")
        own = [f"{prefix}{at}" for at in range(division.n_groups)]
        part = _first_greatest([*range(len(shares), len(shares) + len(own))], prefix, len(own))
        is_divided = column("leaf").isin(*leaves.tolist())
        stage = stage.adding({"leaf": case([(is_divided, part)], column("leaf"))})
        divided = total(shares[at] for at in leaves)
        shares = [number(0) if at in leaves else each for at, each in enumerate(shares)]
        shares += [exp.Mul(this=divided.copy(), expression=column(name)) for name in own]
        kept += own
    groups = ((whole(at), whole(group)) for at, group in enumerate(model.groups.tolist()))
    group = column("leaf") if model.is_plain else case(groups, whole(-1), of=column("leaf"))
    label = case([(column("seen") > 0, group), (column("seen").eq(0), whole(-1))])
    pooled = [
        total(shares[at] for at in np.flatnonzero(model.groups == x)) for x in range(model.n_groups)
    ]
    pooled += [column(f"p0_{k}")] * model.root.has_noise
    memberships = {f"e{at}": case([(column("seen") > 0, each)]) for at, each in enumerate(pooled)}
    return stage.then({"label": label}), stage.then(memberships | {"label": label.copy()})


def _codes(columns: Columns, dialect: SqlDialect) -> SqlStage:
    """Numbers, and the codes of categories. Null is a gap, NaN or a category that was not seen."""
    values, counts = {}, []
    for at, categories in enumerate(columns.categories):
        cell = column(f"x{at}")
        if categories:
            texts = enumerate(texts_of(categories, dialect))
            values[f"x{at}"] = case((cell.isin(*own), whole(code)) for code, own in texts)
        else:
            values[f"x{at}"] = case([(call("ABS", cell) <= dialect.infinity(), cell)])
        is_finite = call("ABS", cell) < dialect.infinity()
        counts.append(case([(is_finite, whole(1)), (is_present(cell), exp.Null())], whole(0)))
    stage = cells_of(columns, dialect).then(values)
    finite = {
        name: case([(call("ABS", column(name)) < dialect.infinity(), column(name))])
        for name in values
    }
    return stage.then(finite | {"seen": total(counts)})


def _memberships(
    stage: SqlStage, model: "GroupModel", kept: list[str], cells: list[str], prefix: str
) -> SqlStage:
    """With a column for each of the model's groups, and last for any noise."""
    carried = {name: column(name) for name in dict.fromkeys(["seen", *kept, *cells])}
    space, parts = model.space, model.components
    stage = _filled(_coded(stage, space, carried), space, carried)
    centred = [*map(column, _names("c", space.centre))]
    stage = stage.then(carried | _named("z", products(flushed(space.axes.T, 1.0), centred)))
    points = [*map(column, _names("z", space.axes.T))]
    if space.is_directional:
        radius = times(len(points) ** -0.5, call("SQRT", total(map(square, points))))
        points = [
            or_zero(over(each, call("NULLIF", column("radius"), number(0)))) for each in points
        ]
        stage = stage.adding({"radius": radius}).then(carried | _named("z", points))
        points = [*map(column, _names("z", points))]
    scores = []
    for peak, mean, whitener in zip(parts.log_peaks, parts.means, parts.whiteners, strict=True):
        offsets = [*map(offset, points, flushed(mean, 1.0))]
        if parts.are_spheres:
            squares = times(whitener**2, total(map(square, offsets)))
        else:
            squares = total(map(square, products(flushed(whitener, 1.0), offsets)))
        scores.append(cast(minus(number(peak), times(0.5, squares)), "double"))
    names = _names("s", scores)
    stage = stage.then(carried | _named("s", scores))
    stage = stage.adding({"best": stage.dialect.greatest([*map(column, names)])})
    width = model.n_groups + model.has_noise
    odds = [
        total(exponential(minus(column(names[at]), column("best"))) for at in own)
        for own in (np.flatnonzero(model.owners % width == group) for group in range(width))
    ]
    stage = stage.then(carried | _named("o", odds))
    odds = [*map(column, _names("o", odds))]
    stage = stage.adding({"mass": total(odds)})
    stage = stage.then(carried | _named(prefix, (over(each, column("mass")) for each in odds)))
    return stage.adding({"top": stage.dialect.greatest([*map(column, _names(prefix, odds))])})


def _coded(stage: SqlStage, space: "Space", carried: dict[str, Sql]) -> SqlStage:
    """Less the centre, with null for a gap."""
    from miscela.clustering.space import SCALINGS

    scaling, numbers = SCALINGS[space.scaling], [column(f"x{at}") for at in space.numeric]
    if scaling.takes_roots:
        numbers = [call("SQRT", _clipped(each, 0, math.inf)) for each in numbers]
    if scaling.has_unit_rows:
        numbers = [_tamed(each) for each in numbers]
        stage = stage.adding({"radius": call("SQRT", total(or_zero(square(x)) for x in numbers))})
        radius = case([(column("radius") > 0, column("radius"))], number(1))
        numbers = [over(each.copy(), radius.copy()) for each in numbers]
    for at, origin in zip(space.logged, space.origins, strict=True):
        numbers[at] = call("LN", _clipped(offset(numbers[at], origin), _TINY, math.inf))
    flags = [
        case([(cell.eq(code), number(1)), (is_present(cell), number(0))])
        for at, code in space.levels.tolist()
        for cell in [column(f"x{at}")]
    ]
    angles = [
        times(math.tau / x, column(f"x{at}"))
        for at, x in zip(space.cyclic, space.periods, strict=True)
    ]
    others = [*flags, *(call(name, each.copy()) for name in ("COS", "SIN") for each in angles)]
    stage = stage.then(carried | _named("c", [*numbers, *others]))
    coded = [*map(column, _names("c", space.scales))]
    coded[: len(numbers)] = map(_clipped, coded, *space.bounds)
    centred = map(offset, map(times, space.scales, map(_tamed, coded)), space.centre)
    return stage.then(carried | _named("c", centred))


def _filled(stage: SqlStage, space: "Space", carried: dict[str, Sql]) -> SqlStage:
    """From the donor that is nearest in the other columns."""
    names, donors = _names("c", space.centre), flushed(space.donors - space.centre, 1.0)
    if not names:
        return stage
    is_whole = is_present(total(map(column, names)))
    stage = stage.adding({"complete": case([(is_whole, whole(1))], whole(0))})
    nearness = (
        total(
            or_zero(square(offset(column(name), x))) for name, x in zip(names, donor, strict=True)
        )
        for donor in donors
    )
    skipped = (case([(column("complete").eq(1), number(0))], times(-1, x)) for x in nearness)
    stage = stage.adding(_named("d", skipped))
    scores = [*map(column, _names("d", donors))]
    stage = stage.adding({"top": stage.dialect.greatest(scores)})
    kept = {name: column(name) for name in names}
    stage = stage.then(
        {**carried, **kept, "donor": _first_greatest([*range(len(donors))], "d", len(donors))}
    )
    fills = (
        case(zip(map(whole, range(len(own))), map(number, own), strict=True), of=column("donor"))
        for own in donors.T
    )
    return stage.then(
        {
            **carried,
            **{x: call("COALESCE", column(x), y) for x, y in zip(names, fills, strict=True)},
        }
    )


def _first_greatest(labels: list[int], prefix: str, count: int) -> Sql:
    """The label of the first column that equals `top`."""
    branches = ((column(f"{prefix}{at}"), whole(labels[at])) for at in range(count))
    return case(branches, of=column("top"))


def _clipped(value: Sql, low: float, high: float) -> Sql:
    """GREATEST would turn a null into the bound."""
    lows = [(value < number(low), number(low))] if math.isfinite(low) else []
    highs = [(value > number(high), number(high))] if math.isfinite(high) else []
    return case(lows + highs, value.copy()) if lows or highs else value


def _tamed(value: Sql) -> Sql:
    """PostgreSQL raises an error where a product underflows."""
    return case([(call("ABS", value.copy()) < number(_NEGLIGIBLE), number(0))], value)


def _names(prefix: str, values: Floats | list[Sql]) -> list[str]:
    return [f"{prefix}{at}" for at in range(len(values))]


def _named(prefix: str, values: Iterator[Sql] | list[Sql]) -> dict[str, Sql]:
    return {f"{prefix}{at}": value for at, value in enumerate(values)}
