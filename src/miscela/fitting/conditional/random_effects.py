"""The random effects that a selection tries, as one more way in which structures differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from miscela.covariance import Structure, structure_named
from miscela.covariance.decomposition import Decomposition
from miscela.covariance.forms.diagonal import Diagonal
from miscela.errors import InputError
from miscela.fitting.conditional.data import ConditionalData
from miscela.models.predictors import INTERCEPT
from miscela.words import counted

_MOST_SLOPES = 2
_MOST_PRODUCTS = 200_000_000


@dataclass(frozen=True)
class Residuals(Diagonal):
    """How a subject's rows lie about its group's regressions."""

    random: tuple[str, ...] = ()
    """The terms whose coefficients vary from subject to subject."""

    @property
    def label(self) -> str:
        return f"{self.name} + random {', '.join(self.random)}" if self.random else self.name

    @property
    def details(self) -> dict[str, Any]:
        return {"random_effects": list(self.random)} if self.random else {}

    def contains(self, other: Decomposition) -> bool:
        assert isinstance(other, Residuals)
        return super().contains(other) and {*self.random} >= {*other.random}


def structures_with(
    table: ConditionalData, covariances: Sequence[str], asked: Sequence[str] | None
) -> dict[Structure, str | None]:
    """Each with its variances' name. `asked` are the random terms, or None to choose them.

    Where both are open, the groups' own variances are tried with no effects and with the most.
    """
    width = len(table.columns)
    choices = [_checked(table, asked)] if asked is not None else [(), *_nested(table)]
    shared, own = ("E", "V") if width == 1 else ("EEI", "VVI")
    pairs = [(name, terms) for terms in choices for name in covariances if name != "auto"]
    if "auto" in covariances:
        pairs += [(shared if terms else own, terms) for terms in choices] + [(own, choices[-1])]
    size = table.fitted.units.size * width * (len(table.terms) + 1) ** 2
    if choices[-1] and size > _MOST_PRODUCTS:
        raise InputError(
            f"Random effects need {size:,} cross-products for so many subjects and terms, past the "
            f"limit of {_MOST_PRODUCTS:,}. Use fewer predictors, or --random-effects none."
        )
    plain = {name: structure_named(name, width) for name, _ in pairs}
    return {Residuals(plain[x].name, plain[x].description, terms): x for x, terms in pairs}


def _nested(table: ConditionalData) -> list[tuple[str, ...]]:
    """An intercept, and then the slopes in which the subjects differ most, one more at a time."""
    terms, spreads = table.terms, _slope_spreads(table)
    ranked = sorted((x for x in spreads if x in table.predictors.given), key=lambda x: -spreads[x])
    sizes = range(min(len(ranked), _MOST_SLOPES) + 1)
    choices = (tuple(x for x in terms if x in (INTERCEPT, *ranked[:size])) for size in sizes)
    return [each for each in choices if _is_identified(table, len(each))]


def _checked(table: ConditionalData, asked: Sequence[str]) -> tuple[str, ...]:
    if asked and not _is_identified(table, len(asked)):
        raise InputError(
            f"No subject has more than {counted(len(asked), 'row')}, so "
            f"{counted(len(asked), 'random effect')} cannot be told from the residuals. "
            "Name fewer in --random-effects."
        )
    spreads = _slope_spreads(table)
    for term in asked:
        if term != INTERCEPT and term not in spreads:
            raise InputError(
                f"{term!r} does not change within any subject, so it can have no random effect. "
                "Leave it out of --random-effects."
            )
    return tuple(asked)


def _is_identified(table: ConditionalData, n_effects: int) -> bool:
    rows = table.fitted
    return bool(rows.units.add_up(~np.isnan(rows.responses)).max(0).min() > n_effects)


def _slope_spreads(table: ConditionalData) -> dict[str, float]:
    """For each term that changes within subjects, the residual that their own slopes explain."""
    rows, units = table.fitted, table.fitted.units
    design, sizes = table.predictors.row_design(rows), np.bincount(units.of_rows)[:, None]
    gaps = np.where(np.isnan(rows.responses), np.nanmean(rows.responses, 0), rows.responses)
    x, y = (each - (units.add_up(each) / sizes)[units.of_rows] for each in (design, gaps))
    changes = np.flatnonzero(x.std(0) > 1e-9 * abs(design).max(0))
    x = x[:, changes] / x[:, changes].std(0)
    y = y - x @ np.linalg.lstsq(x, y)[0]
    y /= y.std(0) + 1e-300
    spreads = ((units.add_up(own[:, None] * y) ** 2).sum() for own in x.T)
    return {table.terms[at]: float(own) for at, own in zip(changes, spreads, strict=True)}
