"""What cannot be fitted: the tables of combinations, and the limits on size."""

from collections.abc import Collection, Mapping

import numpy as np

from miscela import censoring
from miscela.arrays import Floats
from miscela.covariance import Structure
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.diagnostics import either, in_plain_words, worded
from miscela.domains import POSITIVE
from miscela.errors import InputError
from miscela.fitting.columns import check_orders, count_covarying, families_of
from miscela.fitting.settings import Settings

MOST_COMPONENTS = 2_000
MOST_COVARIANCE_ENTRIES = 50_000_000
MOST_TESTED_ROWS = 100_000

_NOISE = worded("a noise {component}")
_EXACT_FAMILY = "a student, vmf or count family for their column"


UNSUPPORTED: dict[tuple[str, str], str] = {
    ("a given start", "several values of n_components"): "A start has one number of components.",
    ("a given start", "several values of covariance_type"): "Fit each structure on its own.",
    ("fixed means or covariances", "several values of n_components"): (
        "Fixed values belong to one number of components."
    ),
    ("fixed means or covariances", "several values of covariance_type"): (
        "Fit each structure on its own."
    ),
    ("a given start", "categorical or count columns"): "Give some labels instead.",
    ("fixed means or covariances", "categorical or count columns"): "Only weights can be fixed.",
    (_NOISE, "categorical or count columns"): (
        "Noise is uniform over a box, which only continuous columns have."
    ),
    ("a given start", "several values of n_factors"): "Give n_factors one number.",
    ("fixed means or covariances", "several values of n_factors"): "Give n_factors one number.",
    ("factor covariances", "a prior"): "The prior is on whole matrices. Use fewer factors instead.",
    ("factor covariances", "given precisions"): "Give only means and weights, or use warm_start.",
    ("the vmf family", "missing values"): (
        "A row with a gap has no direction. Fill the gaps, or leave such rows out."
    ),
    ("the vmf family", "a given start"): "Give some labels instead.",
    ("the vmf family", "fixed means or covariances"): "Only weights can be fixed.",
    ("the vmf family", _NOISE): (
        "Allow one more group instead: at a concentration of 0 it is uniform."
    ),
    ("lognormal or gamma columns", "a given start"): "Give some labels instead.",
    ("lognormal or gamma columns", "fixed means or covariances"): "Only weights can be fixed.",
    ("lognormal or gamma columns", _NOISE): "Fit their logarithms as Gaussian columns instead.",
    ("censored cells", _EXACT_FAMILY): "Fit that column as gaussian, lognormal or gamma.",
    ("censored cells", "a given start"): "Give some labels instead.",
    ("censored cells", "fixed means or covariances"): "Only weights can be fixed.",
    ("censored cells", _NOISE): "Noise is uniform over a box, which values beyond a limit lack.",
    ("censored cells", "a prior"): "The prior is made from exact values.",
}


_GIVEN, _DESIGN = ("given", "common"), ("strata", "psu")
_CONDITIONS = (*_GIVEN, "covariates", "subject", "transitions")
_HINTS = ("together", "apart", "ask")

UNSUPPORTED_OPTIONS: dict[tuple[tuple[str, ...], str], str] = {
    (_CONDITIONS, "stream"): "These models need the whole table in memory.",
    (_CONDITIONS, "scheduler"): "These models need the whole table in memory.",
    (_CONDITIONS, "checkpoint"): "Use --time-limit to bound the search.",
    (_CONDITIONS, "noise"): "Allow one more group, to take the outliers.",
    (_CONDITIONS, "labels"): "Make the known groups a column of --covariates or --given.",
    (_GIVEN, "intervals"): "The coefficients have standard errors and intervals without it.",
    (_CONDITIONS, "holdout"): "Save the model, and give other rows to `miscela score`.",
    (_CONDITIONS, "criterion heldout"): "Use bic, aic or icl.",
    (_GIVEN, "unusual"): "Compare each response with its fitted value instead.",
    (("given",), "other families"): "It takes gaussian, poisson and categorical columns.",
    (("given",), "censored responses"): "A regression needs exact values. Leave that column out.",
    (("given",), "more than two categories"): "A logistic regression takes two.",
    (("given",), "correlated responses"): (
        "Responses are independent within a group: use VVI, or EEI for variances that groups share."
    ),
    (("transitions",), "intervals"): "The transitions have standard errors without it.",
    (("transitions",), "lrt"): "Go by the criteria.",
    (("transitions",), "outcomes"): "Fit the outcome as one more column.",
    **{
        (
            ("transitions",),
            name,
        ): "Fit each value on its own with --by, or leave the predictors out."
        for name in (*_GIVEN, "covariates")
    },
    (_DESIGN, "stream"): "The sampling units need the whole table in memory.",
    (_DESIGN, "scheduler"): "The sampling units need the whole table in memory.",
    (_DESIGN, "lrt"): "The test draws independent rows. Go by the criteria.",
    **{(("start",), name): "A refit takes a plain mixture or k-means." for name in _CONDITIONS},
    (("start",), "labels"): "The groups keep the names that the model gives them.",
    **{
        (("start",), name): "A refit keeps the earlier groups. Steer it afterwards, in Python."
        for name in (*_HINTS, "importance", "min_size")
    },
    (_HINTS, "by"): "Steer each part's own analysis, in Python.",
    (("ask",), "scheduler"): "Ask about a sample of the rows.",
    (("start",), "lrt"): "A refit keeps the number of groups.",
    (("start",), "checkpoint"): "Use --time-limit to bound the fit.",
    (("holdout",), "spark"): "Split it with randomSplit, and score the held-out part.",
    (("by",), "stream"): "The parts are cut from a table in memory.",
    (("by",), "scheduler"): "The parts are cut from a table in memory.",
    (("by",), "checkpoint"): "Use --time-limit to bound each part's fit.",
    (("lrt",), "labels"): "Known groups cannot be drawn again from a model with fewer.",
    (("lrt",), "noise"): "Use --family student for outliers.",
    (("lrt",), "fractional weights"): (
        "The test draws whole rows, so weights must be counts. With survey weights, go by the "
        "criteria, or run the test without them."
    ),
    (("lrt",), "very many rows"): (
        f"The test takes at most {MOST_TESTED_ROWS:,}. With more, go by the criteria."
    ),
    (("lrt",), "limits that vary"): (
        "The test censors new values as the real ones were, which takes one limit on each side."
    ),
}
"""For `miscela.fit` and the command line: each of some options, and what it does not take."""


def check_combinations(used: Mapping[str, str]) -> None:
    """`used` has what was asked for, each with the words by which a message names it."""
    for (names, other), advice in UNSUPPORTED_OPTIONS.items():
        for name in names:
            if name in used and other in used:
                raise InputError(f"{used[name]} cannot be combined with {used[other]}. {advice}")


def check_support(settings: Settings, data: Rows, structures: Collection[Structure]) -> None:
    """Refuse what cannot work, the sizes before any pass over the data."""
    n_continuous = count_covarying(families_of(settings, data.columns))
    _check_sizes(settings.counts[-1], n_continuous, structures)
    check_orders(settings, data.columns)
    data.check_fittable()
    is_used = _features_of(settings, data)
    for (first, second), advice in UNSUPPORTED.items():
        if is_used[first] and is_used[second]:
            pairs = (first, second), (in_plain_words(first), in_plain_words(second))
            texts = (f"{x.capitalize()} cannot be combined with {y}. {advice}" for x, y in pairs)
            raise InputError(either(*texts))
    census = data.census
    if settings.counts[0] > census.n_used:
        raise InputError(
            f"Expected n_samples >= n_components: {settings.counts[0]} components need at least as "
            f"many rows, but the data has n_samples={census.n_used}. Ask for fewer."
        )
    if census.highest_label >= settings.counts[-1] and not settings.open_ended:
        raise InputError(
            f"Label {census.highest_label} is out of range for {settings.counts[-1]} components. "
            f"Use labels from 0 to {settings.counts[-1] - 1}, and -1 where it is unknown."
        )


def _features_of(settings: Settings, data: Rows) -> dict[str, bool]:
    """Whether a fit has each of those that UNSUPPORTED names."""
    families, censored = families_of(settings, data.columns), data.columns.censored
    directional = [at for at, family in enumerate(families) if family.is_directional]
    start, names = settings.start, settings.structure_names
    return {
        "a given start": start is not None,
        "given precisions": start is not None and start.covariances is not None,
        "fixed means or covariances": bool(settings.held - {"weights"}),
        "several values of n_components": len(settings.counts) > 1,
        "several values of covariance_type": len(names) > 1 or "auto" in names,
        "several values of n_factors": settings.has_factors and len(settings.ranks) != 1,
        "factor covariances": settings.has_factors,
        "a prior": settings.prior is not None,
        _NOISE: bool(settings.noise),
        "categorical or count columns": any(each.domain.is_discrete for each in families),
        "lognormal or gamma columns": any(each.domain is POSITIVE for each in families),
        "censored cells": bool(censored),
        _EXACT_FAMILY: not all(families[at].takes_censored for at in censored),
        "the vmf family": bool(directional),
        # Rows with nothing observed are no obstacle, and leave the same count in every column.
        "missing values": len({*data.census.n_missing[directional].tolist()}) > 1,
    }


def _check_sizes(n_components: int, n_columns: int, structures: Collection[Structure]) -> None:
    if n_components > MOST_COMPONENTS:
        template = (
            "{k:,} {component}s are past the limit of {most:,} for a mixture. "
            "Ask for fewer, or use k-means."
        )
        raise InputError(worded(template, k=n_components, most=MOST_COMPONENTS))
    check_matrix_sizes(n_components, n_columns, structures)


def check_matrix_sizes(
    n_components: int, n_columns: int, structures: Collection[Structure]
) -> None:
    entries = max(each.count_matrices(n_components) for each in structures) * n_columns**2
    if entries > MOST_COVARIANCE_ENTRIES:
        template = (
            "Full covariance matrices for {d:,} columns and {k:,} {component}s hold {entries:,} "
            "numbers, past the limit of {most:,}. Use {simpler}, or fewer columns."
        )
        simpler = either(
            "the 'factor', 'diag' or 'spherical' covariance",
            "--covariance diag or spherical, --covariance factor",
        )
        facts = {"d": n_columns, "k": n_components, "entries": entries, "simpler": simpler}
        raise InputError(worded(template, most=MOST_COVARIANCE_ENTRIES, **facts))


def limits_of(cells: Floats, columns: Columns) -> tuple[Floats, Floats] | None:
    """(d,) lower and upper limits of what can be measured, if any cell is censored.

    Where a column's limit varies, those of the rows that stayed within theirs are unknown, and so
    no rows like them can be drawn.
    """
    if not censoring.has_censored(cells):
        return None
    values, (lows, highs) = censoring.at_limits(cells), censoring.exact_range(cells)
    slack = 1e-9 * abs(values)  # a limit keeps 11 digits
    for at in np.flatnonzero(((values + slack < lows) | (values - slack > highs)).any(0))[:1]:
        named = f"limits that vary, as those of {columns.describe(int(at))} do"
        check_combinations({"lrt": "--lrt", "limits that vary": named})
    return lows, highs
