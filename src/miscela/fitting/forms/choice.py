"""The columns' forms, chosen by the criterion together with the groups.

A skewed population looks like several groups, and unequal groups look like skew, and a fit of
either kind only confirms itself. So forms are proposed both as if there were one group and from
the groups of the plain fit, and each proposal gets a quick selection of its own, on a sample.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from miscela import policy
from miscela.agreement import adjusted_rand
from miscela.arrays import Floats
from miscela.budget import SEARCHING
from miscela.context import Context
from miscela.data.blocks import reweighted
from miscela.data.rows import Rows
from miscela.families.forms import PLAIN, Form
from miscela.fitting.forms.proposals import Column
from miscela.fitting.problem import Problem
from miscela.fitting.sample import Sample
from miscela.fitting.selection.select import sketch
from miscela.fitting.selection.table import Entry
from miscela.fitting.settings import Settings
from miscela.models.forms import Forms

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 4_000, 500, 24_000
_ROWS_FOR_EACH_GROUP = 40
_CLEAR = 0.98  # mean certainty, of groups that cannot be slices of one population
_SAME_GROUPS, _WORTHWHILE = 0.9, 0.2  # a Rand index; a gain in the criterion for each row
_TIME = 0.3  # of a time limit
_MOST_INEXACT = 8  # cells in the average row. The work grows as their cube.


class _Trial(NamedTuple):
    forms: Forms
    cost: float
    groupings: list[Floats]
    """The memberships of the best sound fit, and of a degenerate one that scores better."""

    @property
    def n_groups(self) -> int:
        return int(self.groupings[0].shape[1])


def choose_forms(data: Rows, settings: Settings, free: Collection[int], context: Context) -> Forms:
    """Those of the settings, with any that the columns at the `free` positions call for."""
    if not free:
        return settings.forms
    size = min(max(_MOST_CELLS // len(data.columns), _FEWEST_ROWS), _MOST_ROWS)
    size = max(size, _ROWS_FOR_EACH_GROUP * settings.counts[-1])
    sample = Sample.draw(data, size, np.random.default_rng(0))
    if sample.scale < 1:  # Rows that have sampling weights count for less than one each.
        sample = replace(sample, block=reweighted(sample.block, sample.scale))
    columns = {at: Column(sample.block.rows[:, at], sample.weights) for at in free}
    weight = sample.weights.sum()
    charge = 2.0 if settings.criterion == "aic" else math.log(weight)
    quick, tried = replace(context, budget=context.budget.hastened(_TIME)), list[Forms]()

    def with_given(found: Iterable[Form]) -> Forms:
        own = {at: form for at, form in zip(columns, found, strict=True) if form != PLAIN}
        return Forms({**settings.forms.columns, **own})

    plainest = with_given(column.plainest for column in columns.values())
    with_heaps = sum(x.heaped_weight for x in columns.values()) <= _MOST_INEXACT * weight
    # Each further column is another chance for a form to gain by luck.
    rules = charge, 1 + math.log(len(columns)), with_heaps

    def proposal(memberships: Floats) -> Forms:
        return with_given(x.best_form(memberships, *rules) for x in columns.values())

    def trials(*proposals: Forms) -> list[_Trial]:
        found = []
        for forms in proposals:
            is_new = all(forms.columns != each.columns for each in tried)
            if is_new and context.budget.allows("other forms of the columns", SEARCHING * _TIME):
                tried.append(forms)
                found += _trial(sample, replace(settings, forms=forms), columns, quick)
        return found

    if not (first := trials(plainest)):
        return plainest
    plain = best = first[0]
    groupings = plain.groupings
    if plain.n_groups > 1 and (groupings[1:] or groupings[0].max(1).mean() < _CLEAR):
        groupings = [*groupings, np.ones((len(sample), 1))]
    if rivals := sorted(trials(*map(proposal, groupings)), key=attrgetter("cost")):
        revised = trials(proposal(rivals[0].groupings[0]))
        best = min(plain, rivals[0], *revised, key=attrgetter("cost"))
    margin = 0.0 if best.n_groups < plain.n_groups else policy.DECISIVE
    if best.n_groups == plain.n_groups and _agreement(best, plain) > _SAME_GROUPS:
        margin = max(margin, _WORTHWHILE * weight)  # or the plain model is the handier
    return best.forms if best.cost + margin < plain.cost else plain.forms


def _agreement(first: _Trial, second: _Trial) -> float:
    own, other = (np.eye(x.n_groups)[x.groupings[0].argmax(1)] for x in (first, second))
    return adjusted_rand(own.T @ other) if first.n_groups > 1 else 1.0


def _trial(
    sample: Sample, settings: Settings, columns: dict[int, Column], context: Context
) -> list[_Trial]:
    """None, if nothing can be fitted."""
    criterion = settings.criterion.replace("heldout", "bic")
    problem = Problem(sample.rows, replace(settings, criterion=criterion), context.rng)
    block, table = problem.data.take_all(), sketch(problem, context)

    def memberships(entry: Entry) -> Floats:
        return np.asarray(entry.run.model.assign(entry.run.params, True, block).memberships)

    widths = sum(column.log_widths(settings.forms[at]) for at, column in columns.items())
    return [
        _Trial(settings.forms, x.cost + 2 * widths, [*map(memberships, [x, *table.rivals()[:1]])])
        for x in (table.outlier_fits() or table.ranked())[:1]
    ]
