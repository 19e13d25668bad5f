"""The answer does not depend on the seed's luck, or on matrices that a model does not have."""

import numpy as np
import pytest
from sklearn.datasets import load_wine

import miscela
from miscela import GaussianMixture

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")

WINE = load_wine().data


def wide(k, rows, d, spread):
    rng = np.random.default_rng(1)
    return np.repeat(rng.normal(size=(k, d)) * spread, rows, 0) + rng.normal(size=(k * rows, d))


@pytest.mark.parametrize("seed", range(3))
def test_every_seed_finds_the_best_known_fit_of_wine(seed):
    found = miscela.fit(WINE, "2-5", seed=seed, family="gaussian").to_dict()
    assert found["bic"] == pytest.approx(6820.6, abs=0.1)


def test_the_runner_up_is_searched_as_well_as_the_winner():
    found, alone = (miscela.fit(WINE, k, seed=3, family="gaussian").to_dict() for k in ("2-5", 4))
    assert found["runner_up"]["bic"] < alone["bic"] + 6


def test_n_init_buys_a_better_search():
    def score(seed, n_init):
        return GaussianMixture(3, n_init=n_init, random_state=seed).fit(WINE).log_likelihood_

    assert score(0, 50) > max(score(seed, 1) for seed in range(5)) - 1


def test_plain_groups_are_not_said_to_rest_on_one_start():
    rng = np.random.default_rng(0)
    table = {"a": rng.normal(8 * rng.integers(0, 4, 2000)), "b": rng.normal(size=2000)}
    assert miscela.fit(table, 4, covariance="tied").to_dict()["starts_agreeing"] > 1


def test_diagonal_groups_need_not_outnumber_their_columns():
    fit = GaussianMixture([2, 5, 6, 7], covariance_type="diag", random_state=0)
    assert fit.fit(wide(6, 100, 100, 0.6)).n_components_ == 6


def test_a_very_wide_table_is_not_refused_for_matrices_that_it_would_not_have():
    assert miscela.fit(wide(2, 35, 3000, 1), [1, 2, 6]).model.n_components == 2
