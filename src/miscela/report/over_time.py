"""The tables of models over time: transitions, and random effects."""

import math

import numpy as np

from miscela.arrays import Floats
from miscela.layout import TextTable
from miscela.models.conditional import GrowthModel, TransitionModel
from miscela.words import group_title, rounding_for, short


def transitions(model: TransitionModel, errors: Floats) -> TextTable:
    def cell(chance: float, error: float) -> str:
        return f"{chance:.1%}" + f" ({error:.1%})" * math.isfinite(error)

    groups = [group_title(group, model._group_names) for group in range(model.n_components)]
    each = zip([*groups, "First row"], model._chances, errors, strict=True)
    rows = [[name, *map(cell, chances, own)] for name, chances, own in each]
    note = "Standard errors are in brackets. A chance that is on its boundary has none."
    return TextTable(["From", *(f"To {name[0].lower()}{name[1:]}" for name in groups)], rows, note)


def random_effects(model: GrowthModel) -> TextTable:
    rows, terms = [], [*map(short, model.random_effects)]
    for name, covariance in zip(model.columns, model._random_covariances, strict=True):
        spreads = np.sqrt(covariance.diagonal())
        correlations = covariance / (np.outer(spreads, spreads) + 1e-300)
        for at, term in enumerate(terms):
            others = (f"{x:z.2f}" * (other < at) for other, x in enumerate(correlations[at, :-1]))
            spread = rounding_for([spreads[at] / 10])(spreads[at])
            rows.append(["" if at else short(name), term, spread, *others])
    header = ["Response", "Term", "Std. deviation", *(f"Correlation with {x}" for x in terms[:-1])]
    return TextTable(header, rows, words=(0, 1))
