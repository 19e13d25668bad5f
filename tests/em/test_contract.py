"""`check_model` passes sound models, and names each of the usual mistakes."""

import dask.array as da
import linkage
import numpy as np
import pandas as pd
import pytest
from em.own_models import NORMALS_START, Normals, Share

from miscela import InputError, em

X = Share(2.0).simulate(300)


def changed(expect=None, maximize=None):
    """The sound model, with something done to the outcome of either method."""
    model, sound = Share(2.0), Share(2.0)
    if expect:
        model.expect = lambda share, x: expect(*sound.expect(share, x), x)
    if maximize:
        model.maximize = lambda share, sums: maximize(sound.maximize(share, sums))
    return model


class Forgetful(Share):
    def expect(self, share, x):
        log_likelihood, self.sums = super().expect(share, x)
        return log_likelihood, ()

    def maximize(self, share, nothing):
        return super().maximize(share, self.sums)


def shift_in_place(total, sums, x):
    x += 1
    return total, sums


MISTAKES = {
    "log-likelihood does not add": changed(lambda total, sums, x: (total / len(x), sums)),
    "statistics do not add": changed(lambda total, sums, x: (total, (sums[0] / len(x), 1))),
    "grow with the rows": changed(lambda total, sums, x: (total, (*sums, x))),
    "include a list": changed(lambda total, sums, x: (total, [*sums])),
    "expect changes its arguments": changed(shift_in_place),
    "another result": changed(lambda total, sums, x: (np.random.default_rng().random(), sums)),
    "At the start.*NaN or infinite": changed(lambda total, sums, x: (-np.inf, sums)),
    "left behind": Forgetful(2.0),
    r"shapes \[1\], but the start has \[\]": changed(maximize=np.atleast_1d),
    "parameters include a list": changed(maximize=lambda share: [share]),
    "objective fell": changed(maximize=lambda share: 0.8 * share),
    "not at a maximum": changed(maximize=lambda share: 0.1 + 0.9 * share),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    x = X.copy()
    with pytest.raises(InputError, match=message):
        em.check_model(MISTAKES[message], x, 0.9)
    assert (x == X).all()


def test_counts_that_must_stay_whole():
    with pytest.raises(InputError, match=r"give the data as a list: \[array\]"):
        em.check_model(linkage.Linkage(), linkage.COUNTS, 0.5)


@pytest.mark.parametrize(
    "data",
    [X, np.sort(X), X.astype(np.float32), [X[:9], X[9:]], pd.Series(X), da.from_array(X, 200)],
    ids=["array", "sorted", "single", "list", "series", "dask"],
)
def test_a_sound_model_passes(data):
    assert em.check_model(Share(2.0), data, 0.9) is None


def test_a_boundary_or_a_slow_fit_is_no_fault():
    assert em.check_model(Share(), X + 3, 0.5) is None
    assert em.check_model(Normals(), X, NORMALS_START, max_iter=5) is None
