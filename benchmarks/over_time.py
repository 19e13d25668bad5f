"""An iteration of a hidden Markov model beside hmmlearn's, and two steps beside StepMix's.

uv run --group peers python benchmarks/over_time.py
"""

import time
import tracemalloc

import numpy as np
from hmmlearn import hmm
from stepmix import StepMix

import miscela
from miscela.fitting.selection import select

N_STATES = 5


def states_of(rng, n_subjects, n_steps):
    moves = np.where(
        rng.random((n_subjects, n_steps)) < 0.2,
        rng.integers(N_STATES, size=(n_subjects, n_steps)),
        0,
    )
    moves[:, 0] = rng.integers(N_STATES, size=n_subjects)
    return (moves.cumsum(1) % N_STATES).ravel()


def ours(table, **options):
    """The seconds of a whole analysis, and of one iteration on all its rows."""
    fits, concluded = [], select._concluded
    select._concluded = lambda *given: fits.append(concluded(*given)) or fits[-1]
    began = time.perf_counter()
    miscela.fit(table, N_STATES, transitions="step", **options)
    whole, select._concluded = time.perf_counter() - began, concluded
    model, params, data = fits[-1].run.model, fits[-1].run.params, fits[-1].problem.data

    def iterate():
        model.maximize(params, data.sum(lambda block: model.expect(params, block))[1])

    tracemalloc.start()
    iterate()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return whole, min(timed(iterate) for _ in range(5)), peak / data.census.n_used


def theirs(kind, rows, lengths, **options):
    """The seconds of one iteration, by the faster of its two implementations."""
    found = []
    for implementation in "scaling", "log":
        model = kind(N_STATES, n_iter=1, implementation=implementation, **options)
        model.fit(rows[:5_000], lengths and lengths[: 5_000 // lengths[0]])
        model.init_params = ""
        found.append(timed(lambda model=model: model.fit(rows, lengths)))
    return min(found)


def timed(function):
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def show(name, whole, iteration, peak, peer):
    print(
        f"{name}: {iteration * 1e3:.0f} ms against {peer * 1e3:.0f}, {peer / iteration:.1f} times; "
        f"{peak:.0f} bytes a row; the whole analysis {whole:.1f} s"
    )


def series(rng, n_steps):
    rows = rng.normal(rng.normal(0, 1.5, (N_STATES, 4))[states_of(rng, 1, n_steps)])
    table = {f"x{at}": own for at, own in enumerate(rows.T)} | {"step": np.arange(n_steps)}
    peer = theirs(hmm.GaussianHMM, rows, None, covariance_type="full")
    show(f"{n_steps:,} steps", *ours(table, covariance="full"), peer)


def panel(rng):
    """hmmlearn takes one symbol a row, so it gets the pattern of the six answers."""
    subject, step = np.indices((20_000, 5)).reshape(2, -1)
    answers = (
        rng.random((len(step), 6))
        < rng.choice([0.1, 0.9], (N_STATES, 6))[states_of(rng, 20_000, 5)]
    )
    table = {f"q{at}": own for at, own in enumerate(answers.T)} | {"id": subject, "step": step}
    peer = theirs(
        hmm.CategoricalHMM, answers @ 2 ** np.arange(6)[:, None], [5] * 20_000, n_features=64
    )
    show("20,000 subjects", *ours(table, subject="id"), peer)


def two_steps(rng):
    x, chances = rng.normal(size=2000), np.array([[0.8] * 6, [0.8] * 3 + [0.2] * 3, [0.2] * 6])
    groups = (np.outer(x - 0.7, [0, 0.6, 1.2]) + rng.gumbel(size=(2000, 3))).argmax(1)
    answers = (rng.random((2000, 6)) < chances[groups]).astype(int)
    table = {f"q{at}": own for at, own in enumerate(answers.T)} | {"x": x}
    found = miscela.fit(table, 3, covariates="x", steps=2).model.share_coefficients
    structural = {"structural": "covariate", "structural_params": {"method": "newton-raphson"}}
    exact = {
        "abs_tol": 1e-13,
        "max_iter": 20_000,
        "verbose": 0,
        "progress_bar": 0,
        "random_state": 0,
    }
    peer = StepMix(3, n_steps=2, measurement="binary", **structural, **exact).fit(
        answers, x[:, None]
    )
    parameters = peer.get_parameters()
    logits = parameters["structural"]["beta"][np.argsort(-parameters["weights"])]
    difference = abs(logits - logits[0] - np.transpose([*found.values()])).max()
    print(f"Two steps: the coefficients differ from StepMix's by at most {difference:.1g}")


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    series(generator, 100_000)
    series(generator, 1_000_000)
    panel(generator)
    two_steps(generator)
