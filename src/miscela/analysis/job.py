"""A planned table, with its rows ready to be fitted."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from miscela.analysis.conditions import named, related_numbers
from miscela.analysis.dataset import Dataset
from miscela.analysis.design import design_of
from miscela.analysis.options import CONDITIONS, Options
from miscela.analysis.planning import Plan
from miscela.analysis.predictions import Assigner
from miscela.analysis.typos import Fence, find_fences
from miscela.analysis.weights import size_of_sample
from miscela.arrays import Mask
from miscela.budget import Budget
from miscela.context import Context
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.fitting.inference.design import Design
from miscela.fitting.resumption import Resumption
from miscela.progress import Progress, silent
from miscela.report.findings import Outcome
from miscela.tables import HeldTable, time_order

SPLITTING, FITTING, CHECKING = range(3)
"""The uses of a seed, each of which has a generator of its own."""


@dataclass(frozen=True, eq=False)
class Job(Plan):
    """All that a method is given, and that its outcome is described with."""

    data: Rows
    fences: tuple[Fence, ...]
    """Beyond these lie possible typos, whether or not they were left out of `data`."""
    context: Context
    start: Resumption | None = None
    """In a refit, the groups to go on from."""

    @cached_property
    def design(self) -> Design | None:
        """Of the input rows."""
        return design_of(self.dataset.file, self.options)

    def counts(self) -> list[int] | None:
        """The numbers of groups that were asked for, if the rows allow them. None is "auto"."""
        counts, n_known = self.options.counts(), len(self.data.classes or ())
        check_enough(counts, self.data.census.n_used, "row")
        if counts and counts[-1] < n_known:
            raise InputError(
                f"Column {self.options.labels!r} names {n_known} groups, which is more than -k "
                "allows. Raise -k, or leave it out."
            )
        return counts

    def assigner(self, outcome: Outcome) -> Assigner:
        return Assigner(
            outcome.model, self.dataset, self.options.unusual, self.data.classes, self.choice.text
        )


def check_enough(counts: list[int] | None, n_units: int, unit: str) -> None:
    if counts and counts[0] > n_units:
        raise InputError(
            f"{counts[0]:,} groups need at least as many {unit}s, and there are only "
            f"{n_units:,} to fit. Lower -k."
        )


def generator(seed: int, use: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(use,)))


def context_of(options: Options, progress: Progress = silent) -> Context:
    """The clock of any time limit starts here."""
    budget = Budget(options.effort, options.time_limit)
    return Context(generator(options.seed, FITTING), budget, progress)


def prepare(plan: Plan, context: Context) -> Job:
    """The job, less any held-out rows and typos."""
    options, dataset, families = plan.options, plan.dataset, plan.families.values()
    if options.holdout is not None:
        dataset = replace(dataset, held=_held_out(dataset, options, options.holdout))
    data = dataset.rows()
    data.check_fittable()
    size = size_of_sample(data, options) if dataset.weights else None
    # The inertia of k-means keeps the weights' own scale.
    unit = data.total_weight / size if size and options.verb != "kmeans" else 1.0
    # Among directions, a row pulls no harder for having a large value.
    is_directional = options.metric == "cosine" or all(x.is_directional for x in families)
    fences = () if is_directional else find_fences(data, is_counted=size is None)
    # Noise and heavy tails are there to take far values.
    is_robust = options.noise or any(family.is_robust for family in families)
    left_out, head = () if is_robust else fences, dataset.file.head
    # The head of a stream does not show where the other values lie.
    if isinstance(dataset.file, HeldTable) and (related := related_numbers(head, options)):
        predictors, found = named(head, options, *CONDITIONS), find_fences(related)
        fences += found
        left_out += tuple(x for x in found if x.column in predictors)
    left_out = () if options.keep_typos else left_out
    dataset = replace(dataset, fences=left_out, weight_unit=unit, size_of_sample=size, numbers=None)
    if left_out or unit != 1:
        del data  # or the rows would be held twice
        data = dataset.rows()
    return Job(options, dataset, plan.choice, plan.families, data, fences, context)


def _held_out(dataset: Dataset, options: Options, share: float) -> Mask:
    file = dataset.file
    n_rows = sum(table.frame.height for table in file.batches(dataset.names[:1]))
    n_held = round(share * n_rows)
    if not 0 < n_held < n_rows:
        raise InputError(
            f"--holdout {share:g} of {n_rows:,} rows leaves none to "
            f"{'fit' if n_held else 'test on'}. Choose a share nearer to a half."
        )
    held = np.arange(n_rows) >= n_rows - n_held
    if options.holdout_by == "random":
        generator(options.seed, SPLITTING).shuffle(held)
    elif options.time_column is not None:
        (time,) = file.head.find([options.time_column])
        held[time_order(file.head, time, options.day_first)] = held.copy()
    return held
