"""What every combination of features must do, unless the table of the unsupported refuses it."""

import re
from functools import partial
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from miscela import InputError
from miscela.context import Context
from miscela.covariance import STRUCTURES
from miscela.data.blocks import select
from miscela.data.inputs import as_rows
from miscela.estimators.coding import rows_for_families
from miscela.fitting.problem import Problem
from miscela.fitting.selection import select as selection
from miscela.fitting.settings import GivenStart, Settings
from miscela.fitting.support import UNSUPPORTED
from miscela.trees import add, leaves

rng = np.random.default_rng(0)
GROUPS = np.repeat([0, 1], [70, 50])
ROWS = np.column_stack(
    [
        rng.normal(3.0 * GROUPS[:, None], 1 + GROUPS[:, None] / 2, (120, 2)) @ [[1, 0.4], [0, 1]],
        rng.poisson(6 + 6 * GROUPS),
        rng.binomial(2, 0.3 + 0.4 * GROUPS) + rng.binomial(3, 0.5, 120),
    ]
)
REPEATS = rng.integers(0, 4, 120)
GAPS = rng.random(ROWS.shape) < 0.1
LABELS = np.where(rng.random(120) < 0.15, GROUPS, -1)
MEANS = np.array([[0.0, 0, 6, 2], [3, 4, 12, 3]])

EXACT_FAMILY = "a student, vmf or count family for their column"
OPTIONS = {
    "missing values": {"gaps": True},
    "labels": {"labels": LABELS},
    "a prior": {"prior": "default"},
    "hard": {"assignment": "hard"},
    "student": {"dof": "estimate"},
    "fixed weights": {"fixed": "weights"},
    "a noise component": {"noise": 1e-4},
    "categorical or count columns": {"families": {2: "poisson", 3: "categorical"}},
    "fixed means or covariances": {"fixed": "means"},
    "a given start": {"start": GivenStart(means=MEANS)},
    "several values of n_components": {"n_components": [2, 3]},
    "several values of covariance_type": {"covariance_type": ["VVI", "EEE"]},
    "factor covariances": {"covariance_type": "factor", "n_factors": 1},
    "several values of n_factors": {"covariance_type": "factor", "n_factors": "auto"},
    "given precisions": {"start": GivenStart(None, MEANS, np.array([np.diag([1, 1, 9, 2])] * 2))},
    "the vmf family": {"families": "vmf"},
    "lognormal or gamma columns": {"families": {2: "gamma"}},
    "censored cells": {"limit": -0.5},
    EXACT_FAMILY: {"families": {0: "poisson"}},
}
IMPLIED = {"given precisions": "a given start", "several values of n_factors": "factor covariances"}
PAIRS = [pair for pair in combinations(OPTIONS, 2) if EXACT_FAMILY not in pair]
ROW_FEATURES = ("missing values", "labels", "a prior", "hard", "student", "a noise component")


def is_refused(names):
    names = {*names, *map(IMPLIED.get, names)}
    names |= {EXACT_FAMILY} if "the vmf family" in names else set()
    return any({first, second} <= names for first, second in UNSUPPORTED)


def fitted(names, repeated=False, **more):
    options = {"n_components": 2, **more}
    for name in names:
        options |= OPTIONS[name]
    rows = np.where(GAPS, np.nan, ROWS) if options.pop("gaps", False) else ROWS
    if limit := options.pop("limit", None):
        rows = rows.astype(object)
        rows[ROWS[:, 0] < limit, 0] = f"<{limit}"
    labels, weights, settings = options.pop("labels", None), REPEATS, Settings(**options)
    if repeated:
        rows, weights = rows.repeat(REPEATS, 0), None
        labels = None if labels is None else labels.repeat(REPEATS)
    data = rows_for_families(
        settings.families, lambda coded: as_rows(rows, weights, labels, coding=coded)
    )
    rng = np.random.default_rng(0)
    return selection.select(Problem(data, settings, rng), Context(rng)), data


def check_contract(names, **more):
    fit, data = fitted(names, **more)
    run = fit.run
    assert run.result.converged
    assert np.diff(run.result.trace).min(initial=0) > -1e-9

    block = data.take(np.arange(data.census.n_used))
    expect = partial(run.model.expect, run.params)
    pieces = [expect(select(block, rows)) for rows in np.split(np.arange(len(block.rows)), [37])]
    for whole, summed in zip(leaves(expect(block)), leaves(add(*pieces)), strict=True):
        assert whole is summed is None or np.allclose(whole, summed, rtol=1e-9, atol=1e-9)

    repeats, _ = fitted(names, repeated=True, **more)
    assert repeats.chosen.bic == pytest.approx(fit.chosen.bic, abs=1e-3)
    assert_allclose(repeats.model.means, fit.model.means, atol=1e-3)


def test_the_table_is_covered():
    assert {name for pair in UNSUPPORTED for name in pair} <= set(OPTIONS)


@pytest.mark.parametrize("names", [pair for pair in PAIRS if not is_refused(pair)], ids=" + ".join)
def test_each_supported_pair(names):
    check_contract(names)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("names", [(), ("missing values", "a prior"), ROW_FEATURES], ids=len)
def test_each_structure(structure, names):
    check_contract(names, covariance_type=structure)


@pytest.mark.parametrize(("first", "second"), UNSUPPORTED)
def test_an_unsupported_pair_is_refused_by_name(first, second):
    with pytest.raises(InputError, match=re.compile(f"{first}.*{second}", re.IGNORECASE)):
        fitted([first, second])
