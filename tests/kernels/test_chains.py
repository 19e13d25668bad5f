from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

from miscela.kernels.chains import Chains


def every_path(table, chances):
    """Of one chain: each path, and its log joint density."""
    paths = np.array([*product(range(table.shape[1]), repeat=len(table))])
    sources = np.column_stack([np.full(len(paths), -1), paths[:, :-1]])
    return (
        paths,
        sources,
        (np.log(chances[sources, paths]) + table[range(len(table)), paths]).sum(1),
    )


@pytest.mark.parametrize("spread", [1, 60])
def test_the_passes_agree_with_a_sum_over_every_path(spread):
    rng, k = np.random.default_rng(0), 3
    chances, logs = rng.dirichlet(np.ones(k), k + 1), rng.normal(-1e4, spread, (7, k))
    begins, waits = np.array([1, 0, 0, 0, 1, 1, 0], bool), np.array([0, 0, 2, 0, 0, 1, 0])
    weights, chains = np.array([2.0, 2, 2, 2, 1, 0.5, 0.5]), Chains.of(begins, waits)
    found, path = chains.smooth(logs.copy(), chances, weights), chains.likeliest(logs, chances)
    counts = np.zeros((k + 1, k))
    for rows, steps in ([0, 1, 2, 3], [0, 1, 4, 5]), ([4], [0]), ([5, 6], [1, 2]):
        table = np.zeros((steps[-1] + 1, k))
        table[steps] = logs[rows]
        paths, sources, joint = every_path(table, chances)
        masses = np.exp(joint - logsumexp(joint)) * weights[rows[0]]
        np.add.at(counts, (sources, paths), masses[:, None])
        memberships = [np.bincount(paths[:, step], masses, k) for step in steps]
        assert found.log_densities[rows].sum() == pytest.approx(logsumexp(joint), rel=1e-13)
        assert found.memberships[rows] == pytest.approx(np.array(memberships), abs=1e-9)
        assert path[rows].tolist() == paths[joint.argmax(), steps].tolist()
    assert found.counts == pytest.approx(counts, abs=1e-9)


def test_a_long_chain_through_impossible_moves_stays_finite():
    states = np.arange(50_000) // 7 % 2
    logs = np.where(np.eye(2)[states], -700.0, -1e6)
    chains = Chains.of(np.arange(len(states)) == 0, np.zeros(len(states), int))
    found = chains.smooth(logs, np.array([[1.0, 0], [0, 1], [0, 1]]), None)
    assert np.isfinite(found.log_densities).all()
    assert found.memberships == pytest.approx(np.eye(2)[states])


def test_a_walk_has_its_chances():
    chances = np.array([[0.9, 0.1], [0.3, 0.7], [0.2, 0.8]])
    chains = Chains.of(np.arange(40_000) % 2 == 0, np.zeros(40_000, int))
    first, second = chains.draw(chances, np.random.default_rng(0)).reshape(-1, 2).T
    shares = [second[first == 0].mean(), second[first == 1].mean(), first.mean()]
    assert shares == pytest.approx(chances[:, 1], abs=0.015)
