"""The three example models, each against an answer that does not come from EM."""

import itertools
import runpy

import hidden_markov
import linkage
import numpy as np
import pytest
import regressions
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from miscela import em

MODELS = {
    "linkage": (linkage.Linkage(), [linkage.COUNTS], 0.5),
    "regressions": (regressions.Regressions(), regressions.simulate(500), regressions.START),
    "chain": (hidden_markov.HiddenMarkov(), hidden_markov.simulate(200, 20), hidden_markov.START),
}


@pytest.mark.parametrize("name", MODELS)
def test_an_example_keeps_the_contract(name):
    assert em.check_model(*MODELS[name]) is None


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("linkage", "theta = 0.62682, converged"),
        ("regressions", "31%: y = 1.01 + 1.98 x"),
        ("hidden_markov", "transitions: [[0.9, 0.1], [0.18, 0.82]]"),
    ],
)
def test_an_example_runs_as_a_script(name, line, examples, capsys):
    runpy.run_path(examples / f"{name}.py", run_name="__main__")
    assert line in capsys.readouterr().out


def test_linkage_follows_the_published_iterates():
    steps = []
    result = em.fit(*MODELS["linkage"], accelerate=False, callback=steps.append)
    published = [0.608247423, 0.624321051, 0.626488879, 0.626777323]
    assert_allclose([step.params for step in steps[:4]], published, atol=1e-9)
    assert result.params == pytest.approx((15 + np.sqrt(53809)) / 394, abs=1e-7)


def test_regressions_reach_the_maximum_of_scipys_density():
    model, (X, y), start = MODELS["regressions"]

    def loss(values):
        weights = special.softmax([0, values[0]])
        lines = stats.norm(X @ values[1:5].reshape(2, 2).T, np.exp(values[5:]))
        return -np.log(lines.pdf(y[:, None]) @ weights).sum()

    best = optimize.minimize(loss, [1, *regressions.TRUTH.coefficients.ravel(), 0, 0])
    result = em.fit(model, (X, y), start)
    assert result.log_likelihood == pytest.approx(-best.fun, abs=1e-7)
    assert_allclose(result.params.coefficients.ravel(), best.x[1:5], atol=1e-4)


def test_the_chain_agrees_with_a_sum_over_all_paths():
    first, transitions, emissions = chain = hidden_markov.TRUTH
    sequence = np.array([0, 2, 2, 1, 0])
    counts = hidden_markov.Chain(*map(np.zeros_like, chain))
    for path in map(np.array, itertools.product(range(2), repeat=5)):
        cells = path[0], (path[:-1], path[1:]), (path, sequence)
        joint = first[cells[0]] * transitions[cells[1]].prod() * emissions[cells[2]].prod()
        for table, at in zip(counts, cells, strict=True):
            np.add.at(table, at, joint)
    evidence = counts.first.sum()
    log_likelihood, found = hidden_markov.HiddenMarkov().expect(chain, sequence[None])
    assert log_likelihood == pytest.approx(np.log(evidence))
    for table, expected in zip(found, counts, strict=True):
        assert_allclose(table, expected / evidence)


@pytest.mark.parametrize(("name", "saving"), [("regressions", 2), ("chain", 4)])
def test_acceleration_needs_no_extra_code(name, saving):
    quick, plain = (em.fit(*MODELS[name], accelerate=each) for each in (True, False))
    assert quick.converged
    assert quick.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-7)
    assert quick.n_passes * saving <= plain.n_passes
    assert np.diff(quick.trace).min() > -1e-10
