"""Extrapolations save passes, and never cost the right answer."""

import warnings

import numpy as np
import pytest
from em.own_models import NORMALS_START, Normals, Share
from numpy.testing import assert_allclose

from miscela import em


def test_slow_em_takes_a_tenth_of_the_passes():
    model = Share(0.2)
    x = model.simulate(5000)
    quick, plain = (em.fit(model, x, 0.9, accelerate=each) for each in (True, False))
    assert quick.log_likelihood == pytest.approx(model.optimum(x)[1], abs=1e-8)
    assert 10 * quick.n_passes < plain.n_passes


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_do_not_matter(unit):
    x = Share(2.0).simulate(1000)
    weights, means, variances = NORMALS_START
    usual = em.fit(Normals(), x, NORMALS_START)
    scaled = em.fit(Normals(), x * unit, (weights, means * unit, variances * unit**2))
    assert_allclose(scaled.params[1], usual.params[1] * unit, atol=1e-3 * unit)
    assert scaled.n_passes < 1.5 * usual.n_passes


def test_an_optimum_on_the_boundary_is_not_crossed():
    """Below a share of 0 the likelihood is finite, and higher still."""
    x, steps = Share().simulate(500, share=0) + 0.1, []
    result = em.fit(Share(), x, 0.5, callback=steps.append)
    assert Share().expect(-0.01, x)[0] > Share().expect(0, x)[0]
    assert min(step.params for step in steps) >= 0
    assert result.converged
    assert result.log_likelihood == pytest.approx(Share().expect(0, x)[0], abs=1e-6)


def refuse():
    raise np.linalg.LinAlgError


def complain():
    warnings.warn("out of range", UserWarning, stacklevel=1)
    return np.nan


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("invalid", [refuse, complain, lambda: np.log(-1.0), lambda: np.inf])
def test_an_extrapolation_to_invalid_parameters_falls_back_quietly(invalid):
    class OnlyPlainSteps(Share):
        valid, n_refused = (0.9,), 0

        def expect(self, share, x):
            if share not in self.valid:
                self.n_refused += 1
                return invalid(), (1.0, 2)
            outcome = super().expect(share, x)
            self.valid += (self.maximize(share, outcome[1]),)
            return outcome

    x, model = Share().simulate(500), OnlyPlainSteps()
    result, plain = em.fit(model, x, 0.9), em.fit(Share(), x, 0.9, accelerate=False)
    assert result.converged
    assert result.params == plain.params
    assert 0 < model.n_refused < 0.1 * plain.n_passes


def test_an_extrapolation_whose_harm_shows_later_is_undone():
    x, path = Share().simulate(500), []
    plain = em.fit(Share(), x, 0.9, accelerate=False, callback=lambda s: path.append(s.params))

    class Fragile(Share):
        n_strayed = 0

        def maximize(self, share, sums):
            self.n_strayed += share not in (0.9, *path)
            if self.n_strayed > 1 and share not in (0.9, *path):
                raise ZeroDivisionError
            return super().maximize(share, sums)

    model = Fragile()
    result = em.fit(model, x, 0.9)
    assert model.n_strayed > 1
    assert result.trace.tolist() == plain.trace.tolist()


def test_a_models_own_error_is_not_swallowed():
    class Broken(Share):
        def maximize(self, share, sums):
            if share < 0.5:
                raise ZeroDivisionError
            return super().maximize(share, sums)

    with pytest.raises(ZeroDivisionError):
        em.fit(Broken(), Share().simulate(500), 0.9)


def test_parameters_that_cannot_be_extrapolated_still_converge():
    class Named(Share):
        def expect(self, params, x):
            return super().expect(params["share"], x)

        def maximize(self, params, sums):
            return {"share": super().maximize(None, sums)}

    x = Share().simulate(500)
    result = em.fit(Named(), x, {"share": 0.9})
    assert result.params["share"] == pytest.approx(Share().optimum(x)[0], abs=1e-4)
