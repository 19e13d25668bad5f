"""The loop: its trace, its reasons for stopping, and its settings."""

import numpy as np
import pytest
from em.own_models import NORMALS_START, Normals, Share
from numpy.testing import assert_allclose, assert_array_equal

from miscela import InputError, em

X = Share().simulate(2000)
BEST_SHARE, BEST = Share().optimum(X)


@pytest.mark.parametrize("accelerate", [True, False])
def test_the_result_belongs_to_the_returned_parameters(accelerate):
    result = em.fit(Share(), X, 0.9, accelerate=accelerate)
    assert (result.converged, result.stop, result.stop.advice) == (True, "converged", "")
    assert (result.log_likelihood, result.stats) == Share().expect(result.params, X)
    assert result.trace[0] == Share().expect(0.9, X)[0]
    assert result.trace[-1] == result.log_likelihood == pytest.approx(BEST, abs=1e-8)
    assert np.diff(result.trace).min() >= -1e-11
    assert result.params == pytest.approx(BEST_SHARE, abs=1e-5)


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize("shift", [0.1, 0.3, 1.0])
@pytest.mark.parametrize("gap", [0.01, 1e-5])
def test_auto_stops_within_the_gap(gap, shift, accelerate):
    model = Share(shift)
    x = model.simulate(3000)
    result = em.fit(model, x, 0.9, gap=gap, accelerate=accelerate)
    assert result.converged
    assert model.optimum(x)[1] - result.log_likelihood <= gap


def test_a_small_gain_is_not_yet_convergence():
    model = Share(0.1)
    x = model.simulate(20_000)
    hasty = em.fit(model, x, 0.9, tol=1e-3, accelerate=False)
    assert hasty.n_iter == 2
    assert em.fit(model, x, 0.9).log_likelihood > hasty.log_likelihood + 20


def test_a_numeric_tol_stops_one_step_after_a_small_gain():
    gains = np.diff(em.fit(Share(), X, 0.9, tol=1e-5, accelerate=False).trace) / len(X)
    assert gains[-2] < 1e-5 <= gains[:-2].min()


def test_param_tol_stops_at_the_first_small_move():
    steps = []
    result = em.fit(Share(), X, 0.9, param_tol=1e-4, accelerate=False, callback=steps.append)
    shares = np.array([step.params for step in steps])
    moves = abs(np.diff(shares)) / shares[1:]
    assert result.converged
    assert moves[-1] <= 1e-4 < moves[:-1].min()
    assert em.fit(Share(), X, 0.9, param_tol=1e-9).params == pytest.approx(BEST_SHARE, abs=1e-7)


@pytest.mark.parametrize("max_iter", [0, 1, 7])
@pytest.mark.parametrize("tol", ["auto", 0, 1e-12])
def test_the_iteration_limit_is_not_convergence(tol, max_iter):
    result = em.fit(Share(), X, 0.9, tol=tol, max_iter=max_iter)
    assert (result.converged, result.stop, result.n_iter) == (False, "iteration limit", max_iter)
    assert "max_iter" in result.stop.advice


def test_tol_zero_runs_textbook_em_to_the_end():
    share = 0.9
    for _ in range(400):
        share = Share().maximize(share, Share().expect(share, X)[1])
    result = em.fit(Share(), X, 0.9, tol=0, max_iter=400)
    assert (result.params, result.n_passes, result.converged) == (share, 401, False)


def test_a_closed_form_is_recognised_without_a_further_pass():
    start = tuple(np.ones((3, 1)))
    result = em.fit(Normals(), X, start)
    assert (result.converged, result.n_passes) == (True, 2)
    assert_allclose(np.ravel(result.params), [1, X.mean(), X.var()])


class Overshooting(Share):
    def maximize(self, share, sums):
        return 0.9 * super().maximize(share, sums)


@pytest.mark.parametrize("settings", [{}, {"accelerate": False}, {"tol": 0, "max_iter": 30}])
def test_a_falling_objective_is_reported(settings):
    result = em.fit(Overshooting(), X, 0.9, **settings)
    assert (result.converged, result.stop) == (False, "objective fell")
    assert result.trace[-1] < result.trace[-2]
    assert "check_model" in result.stop.advice


def test_a_model_may_say_that_it_is_not_monotone():
    model = Overshooting()
    model.monotone = False
    assert em.fit(model, X, 0.9, accelerate=False).converged


@pytest.mark.parametrize("tol", ["auto", 0])
def test_an_objective_that_is_not_finite_ends_the_fit(tol):
    tied = np.array([0.0, 0.0, 0.0, 3.0, 4.0, 6.0])
    with np.errstate(all="ignore"):
        assert em.fit(Normals(), tied, NORMALS_START, tol=tol).stop == "objective not finite"
        assert em.fit(Share(), X, np.nan, tol=tol).n_passes == 1


def test_a_penalty_is_part_of_the_objective_but_not_of_the_likelihood():
    class BetaPrior(Share):
        def penalty(self, share):
            return 50 * np.log(share)

        def maximize(self, share, sums):
            return (sums[0] + 50) / (sums[1] + 50)

    result = em.fit(BetaPrior(), X, 0.1)
    grid = np.linspace(0.01, 0.99, 981)
    objectives = [Share().expect(share, X)[0] + 50 * np.log(share) for share in grid]
    assert result.params == pytest.approx(grid[np.argmax(objectives)], abs=1e-3)
    assert result.trace[-1] == pytest.approx(result.log_likelihood + 50 * np.log(result.params))


@pytest.mark.parametrize("tol", ["auto", 0])
def test_a_callback_sees_each_step_and_can_end_the_fit(tol):
    steps = []
    result = em.fit(Share(), X, 0.9, tol=tol, callback=lambda s: steps.append(s) or len(steps) == 3)
    assert (result.stop, result.converged) == ("abandoned", False)
    assert [step.iteration for step in steps] == [1, 2, 3]
    assert [step.objective for step in steps] == result.trace[1:].tolist()


def test_the_remaining_gain_is_estimated():
    steps = []
    em.fit(Share(), X, 0.9, accelerate=False, callback=steps.append)
    late = steps[len(steps) // 2]
    assert late.remaining == pytest.approx(BEST - late.objective, rel=0.05)


def test_threads_do_not_change_a_bit():
    x = Share().simulate(200_000)
    one, three = (em.fit(Share(), x, 0.9, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert_array_equal(one.trace, three.trace)


def test_single_precision_converges():
    result = em.fit(Share(), X.astype(np.float32), 0.9)
    assert result.converged
    assert result.params == pytest.approx(BEST_SHARE, abs=5e-3)


@pytest.mark.parametrize(
    ("name", "value"),
    [("tol", -1), ("tol", "small"), ("param_tol", np.nan), ("gap", -1), ("max_iter", 2.5)],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(InputError, match=f"^{name} must be"):
        em.fit(Share(), X, 0.9, **{name: value})


@pytest.mark.parametrize(
    ("outcome", "message"),
    [(1.0, "a pair"), ((X, 1), "one number"), ((1.0, [2.0]), "a list"), ((1, (2, {})), "a dict")],
)
def test_a_malformed_expectation_is_named(outcome, message):
    model = Share()
    model.expect = lambda share, x: outcome
    with pytest.raises(InputError, match=message):
        em.fit(model, [X, X], 0.9)


def test_a_model_needs_both_methods():
    with pytest.raises(InputError, match="needs the methods"):
        em.fit(object(), X, 0.9)
