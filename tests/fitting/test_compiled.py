"""The compiled loop beside its oracle, the loop in Python."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from miscela import em
from miscela.covariance import STRUCTURES
from miscela.data.memory import MemoryRows
from miscela.errors import CollapseError
from miscela.families.categorical import CategoricalFamily
from miscela.families.gaussian import GaussianFamily
from miscela.fitting import run
from miscela.fitting.run import Limits, Run, run_em
from miscela.objectives import packed
from miscela.objectives.mixture import MixtureEM
from miscela.trees import leaves


class InPython(MixtureEM):
    """A subclass may change any step, so it is never compiled."""


def iterate(model, start, data, threshold=-np.inf, **limits):
    return run_em(model, start, data, Limits(**limits), threshold)


def gaussian(name, floored=True, d=3, **options):
    return GaussianFamily(STRUCTURES[name], d, np.full(d, 1e-3), floored, **options)


def table(n=400, d=3, k=3, gaps=0.0, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(k, size=n)
    rows = rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) * (1 + groups[:, None] / 3)
    rows += 2 * rng.normal(size=(k, d))[groups]
    rows[:, 1:][rng.random((n, d - 1)) < gaps] = np.nan
    return rows, 0.7 * np.eye(k)[groups] + 0.3 * rng.dirichlet(np.ones(k), n)


def both(family, data, memberships, **options):
    models = MixtureEM(family), InPython(family)
    assert models[0].program(memberships.shape[1], data.only_block)
    starts = [model.start(data.only_block, memberships) for model in models]
    assert_close(*starts, 1e-9)
    return [iterate(model, starts[1], data, **options).result._replace() for model in models]


def assert_close(ours, theirs, tolerance):
    for own, its in zip(leaves(ours), leaves(theirs), strict=True):
        if its is not None:
            np.testing.assert_allclose(own, its, rtol=tolerance, atol=tolerance)


def assert_same(ours, theirs):
    assert (ours.stop, ours.n_iter, ours.n_passes) == (theirs.stop, theirs.n_iter, theirs.n_passes)
    np.testing.assert_allclose(ours.trace, theirs.trace, rtol=1e-9)
    assert_close(ours[:3], theirs[:3], 1e-6)


@pytest.mark.parametrize("name", STRUCTURES)
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_every_structure_takes_the_same_steps(name, gaps):
    rows, memberships = table(gaps=gaps)
    ours, theirs = both(gaussian(name), MemoryRows(rows), memberships, max_iter=40)
    assert ours.n_iter > 5
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"gap": 1e-8},
        {"accelerate": False},
        {"max_iter": 0},
        {"max_iter": 12},
        {"threshold": 0.0},
    ],
    ids=str,
)
@pytest.mark.parametrize("n", [300, 1500])
def test_it_stops_where_the_oracle_does(options, n):
    # The groups overlap. At an exact fixed point, rounding alone would decide the last step.
    rows, memberships = table(n, seed=4)
    assert_same(*both(gaussian("VVV", floored=False), MemoryRows(rows), memberships, **options))


def test_weights_labels_and_a_ridge():
    rows, memberships = table(seed=2)
    labels = np.where(np.arange(len(rows)) % 9, -1, memberships.argmax(1))
    data = MemoryRows(rows, np.random.default_rng(0).uniform(0.1, 1, len(rows)), labels)
    assert_same(*both(gaussian("VVV", ridge=0.05), data, memberships))


@pytest.mark.parametrize("pseudo_count", [0, 0.01])
def test_latent_classes(pseudo_count):
    rows, memberships = table(d=6, gaps=0.1, seed=3)
    codes = np.where(np.isnan(rows), np.nan, np.digitize(rows, [-1, 1]))
    family = CategoricalFamily((3,) * 6, float(pseudo_count))
    assert_same(*both(family, MemoryRows(codes), memberships, max_iter=30))


@pytest.mark.parametrize("kind", [MixtureEM, InPython])
@pytest.mark.parametrize(("narrowest", "message"), [(1e4, "collapsing"), (np.inf, "component 1")])
def test_a_collapse_is_reported_alike(kind, narrowest, message):
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(size=(200, 3)), 3 + rng.normal(size=(20, 3)) * [1, 1, 0]])
    rows[200:, 2] += 1e-5 * rng.normal(size=20) * (narrowest < np.inf)
    data, model = MemoryRows(rows), kind(gaussian("VVV", floored=False))
    start = model.start(data.only_block, 0.98 * np.eye(2)[np.arange(220) // 200] + 0.01)
    with pytest.raises(CollapseError, match=message):
        iterate(model, start, data, narrowest=narrowest, accelerate=False)


def test_a_run_too_long_to_wait_for_is_handed_to_python(monkeypatch):
    rows, memberships = table(seed=1)
    monkeypatch.setattr(run, "_UNSEEN_WORK", 400_000)
    monkeypatch.setattr(run, "_FEWEST_UNSEEN", 1)
    ours, theirs = both(gaussian("VVV"), MemoryRows(rows), memberships)
    assert ours.stop is em.Stop.CONVERGED
    assert ours.trace.tolist() == theirs.trace.tolist()


def test_no_address_is_pickled_or_shared_with_a_changed_family():
    family, block = gaussian("VVV"), MemoryRows(table()[0]).only_block
    program = family.program(2, block)
    assert family.program(2, block) is program
    assert not pickle.loads(pickle.dumps(family))._programs
    assert replace(family, ridge=1.0).program(2, block) is not program


@pytest.mark.parametrize("name", ["VII", "EEI", "VVI", "EEE", "VEE", "VVE", "VEV", "VVV"])
def test_degenerate_components_are_judged_alike(name):
    verdicts = set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        rows, memberships = table(rng.choice([30, 60, 200]), k=rng.integers(2, 7), seed=seed)
        if seed % 4 == 0:
            rows[memberships.argmax(1) == 0, : 1 + seed % 3] = 2.0
        if seed % 5 == 0:
            rows[:, 2] = 1.0
        data, model = (
            MemoryRows(rows),
            MixtureEM(gaussian(name, n_flat_directions=int(seed % 5 == 0))),
        )
        ours = iterate(model, model.start(data.only_block, memberships), data, max_iter=30)
        theirs = Run(model, ours.result._replace())
        assert isinstance(ours.result, packed.PackedResult)
        assert ours.verdict.status is theirs.verdict.status
        assert ours.degeneracies == theirs.degeneracies
        assert ours.penalised_objective == pytest.approx(theirs.penalised_objective, rel=1e-8)
        verdicts.add(ours.is_sound)
    assert verdicts == {False, True}
