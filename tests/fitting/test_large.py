"""The short cuts for large data lead where plain EM does."""

import numpy as np
import pytest
from scipy import optimize

from miscela import GaussianMixture, em
from miscela.data.memory import MemoryRows
from miscela.em.scoring import LimitedBFGS, Scoring
from miscela.fitting.sample import Sample
from miscela.fitting.search import samples
from miscela.fitting.search.cuts import best_cuts

MEANS = np.array([[0, 0, 0], [2, 0, 0.5], [0, 2.5, 1]])


def draw(n_rows=12_000, means=MEANS, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(means[rng.integers(len(means), size=n_rows)])


@pytest.fixture
def leaps(monkeypatch):
    """Score on data that is small enough for plain EM, and note which leaps succeed."""
    outcomes, extrapolate = [], Scoring.extrapolate

    def noted(*arguments):
        outcomes.append(extrapolate(*arguments))
        return outcomes[-1]

    monkeypatch.setattr("miscela.em.scoring._LEAST_WORK", 0)
    monkeypatch.setattr("miscela.objectives.mixture.FEWEST_VALUES", 0)
    monkeypatch.setattr("miscela.fitting.finish._POLISH_WORK", 0)
    monkeypatch.setattr(Scoring, "extrapolate", noted)
    return outcomes


def fit(X, start=MEANS, weights=None, labels=None, **settings):
    mixture = GaussianMixture(len(start), means_init=start, random_state=0, **settings)
    return mixture.fit(X, sample_weight=weights, labels=labels)


@pytest.mark.parametrize(
    "twist", ["none", "weights", "labels", "gaps", "single", "far", "tiny", "huge", "collinear"]
)
def test_scoring_ends_where_plain_em_does(twist, leaps):
    X, start, more, rng = draw(), MEANS, {}, np.random.default_rng(1)
    if twist == "weights":
        more["weights"] = rng.integers(1, 4, len(X))
    elif twist == "labels":
        more["labels"] = np.where((X[:, 1] > 4) & (rng.random(len(X)) < 0.1), 2, -1)
    elif twist == "gaps":
        X[rng.random(X.shape) < 0.05] = np.nan
    elif twist == "single":
        X = X.astype(np.float32)
    elif twist != "none":
        change = {
            "far": lambda x: x + 1e9,
            "tiny": lambda x: x * 1e-60,
            "huge": lambda x: x * 1e60,
            "collinear": lambda x: x[:, :1] + x * [0, 0.05, 0.05],
        }[twist]
        X, start = change(X), change(start)
    ours = fit(X, start, **more)
    assert any(leaps)
    plain = fit(X.astype(float), start, accelerate=False, **more)
    assert ours.converged_
    assert ours.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=0.01)
    # Plain EM stops short in the flattest direction, so the parameters need a stricter oracle.
    exact = fit(X.astype(float), start, param_tol=1e-8, **more)
    assert ours.log_likelihood_ == pytest.approx(exact.log_likelihood_, abs=0.01)
    np.testing.assert_allclose(ours.weights_, exact.weights_, atol=2e-3)
    assert np.diff(ours.lower_bounds_).min() > (-1e-5 if twist == "single" else -1e-12)
    assert 3 * ours.n_passes_ < plain.n_passes_


def test_scoring_does_not_depend_on_the_threads(leaps):
    one, three = (fit(draw(50_000), n_jobs=n_jobs) for n_jobs in (1, 3))
    assert any(leaps)
    assert np.array_equal(one.covariances_, three.covariances_)


@pytest.mark.parametrize(
    "settings",
    [
        {"covariance_type": "VEV"},
        {"covariance_type": "tied"},
        {"fixed": "means"},
        {"reg_covar": 1e-3},
        {"prior": "default"},
        {"max_iter": 500},
        {"tol": 1e-6},
    ],
)
def test_scoring_leaves_constrained_and_counted_fits_alone(settings, leaps):
    assert fit(draw(), **settings).converged_
    assert not leaps


def test_scoring_falls_back_on_the_floor_where_rows_are_tied(leaps):
    X = draw()
    X[:3000] = MEANS[1]
    with pytest.warns(match="spike"):
        ours, plain = fit(X), fit(X, accelerate=False)
    assert any(leaps)
    assert ours.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=0.5)


@pytest.fixture(scope="module")
def problem():
    X = draw(100_000)
    online = fit(X)._online
    return online.model.without_floor(), online.params, MemoryRows(X, n_jobs=1)


def gradient(model, chart, params, data):
    after = em.fit(model, data, params, tol=0, max_iter=1).params
    return chart.step(params, after)


def test_the_em_step_is_the_gradient_in_the_chart(problem):
    model, params, data = problem
    chart, steps = model.chart(params), np.random.default_rng(0).normal(size=(2, 30))
    away = chart.moved(params, 0.02 * steps[0])
    shares = np.sqrt(away.weights)
    steps[1, ::10] -= shares * (shares @ steps[1, ::10])
    step = 1e-5 * steps[1]
    np.testing.assert_allclose(chart.step(away, chart.moved(away, step)), step, atol=1e-13)
    up, down = (
        model.expect(chart.moved(away, x), data.take(np.arange(100_000)))[0] for x in (step, -step)
    )
    assert (up - down) / 2e5 == pytest.approx(step @ gradient(model, chart, away, data), rel=1e-5)


def test_the_information_is_near_the_curvature_at_the_optimum(problem):
    model, params, data = problem
    chart = model.chart(params)
    information = chart.information(params, data)
    shares = np.sqrt(params.weights)
    for step in np.random.default_rng(0).normal(size=(5, 30)) * 1e-3:
        step[::10] -= shares * (shares @ step[::10])
        falls = (step @ gradient(model, chart, chart.moved(params, x), data) for x in (-step, step))
        assert np.subtract(*falls) / 2 == pytest.approx(step @ information @ step, rel=0.15)


def test_curvature_is_the_bfgs_update_of_its_first_guess():
    rng = np.random.default_rng(0)
    guess, hessian = (np.cov(rng.normal(size=(150, 600))) for _ in range(2))
    curvature, steps, slope = LimitedBFGS(), rng.normal(size=(4, 150)), rng.normal(size=150)
    curvature.start_from(guess)
    np.testing.assert_allclose(curvature.solve(slope), np.linalg.solve(guess, slope))
    last = hessian @ steps[-1]
    scale = steps[-1] @ last / (last @ np.linalg.solve(guess, last))
    inverse = scale * np.linalg.inv(guess)
    peer = optimize.BFGS(init_scale=(inverse + inverse.T) / 2)
    peer.initialize(150, "inv_hess")
    for step in steps:
        curvature.learn(step, hessian @ step)
        peer.update(step, hessian @ step)
    np.testing.assert_allclose(curvature.solve(slope), peer.dot(slope))


def test_no_moves_are_tried_on_a_sample_of_gaussian_groups(monkeypatch):
    monkeypatch.setattr(samples, "_FEW_MOVES", None)  # which any move would read
    mixture = GaussianMixture(3, random_state=0).fit(draw(40_000, 8 * MEANS))
    np.testing.assert_allclose(np.sort(mixture.means_, 0), np.sort(8 * MEANS, 0), atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_group_too_small_for_the_first_sample_is_found(seed):
    means = np.array([[0.0] * 6, [9.0] * 6, [-9.0] * 6])
    rare = np.array([[3.0, -3, 3, -3, 0, 0]])
    X = np.vstack([draw(60_000, means, seed), draw(240, rare, seed)])
    found = GaussianMixture(4, random_state=seed).fit(X).means_
    assert abs(found - rare).max(1).min() < 0.3


def test_rare_values_are_added_only_for_columns_that_hardly_vary():
    X = draw(50_000)
    X[:, 1], X[:, 2] = X[:, 1] > 3, 0
    X[[5, 40_000], 2] = 1
    data = MemoryRows(X)
    sample = Sample.of(data.take(np.arange(100, 2100)), data).with_rare_values(data)
    assert (len(sample), sample.block.rows[:, 2].sum()) == (2002, 2)


def test_a_cut_between_two_far_halves_promises_what_two_gaussians_would_gain():
    rows = draw(n := 600, np.array([[-20.0], [20.0]]))
    halves = rows[rows < 0], rows[rows > 0]
    apart = sum(len(x) * (np.log(len(x) / n) - np.log(x.std())) for x in halves)
    (promise,), _ = best_cuts(rows, np.ones(n), np.zeros(n, np.int64), 1)
    assert promise == pytest.approx(2 * (apart + n * np.log(rows.std())), rel=0.02)
