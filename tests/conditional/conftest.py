import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import miscela


@pytest.fixture(scope="session")
def visits():
    """Subjects with 1 to 5 shuffled rows, weights, and three kinds of response with gaps."""
    rng = np.random.default_rng(1)
    m = 150
    age, site = rng.normal(50, 10, m), rng.choice(["north", "south", "west"], m)
    group = (rng.random(m) < expit(-0.8 + 0.06 * (age - 50) + 0.7 * (site == "west"))).astype(int)
    who = rng.permutation(np.repeat(np.arange(m), rng.integers(1, 6, m)))
    dose, own = rng.uniform(0, 4, len(who)), group[who]
    responses = {
        "level": rng.normal(10 + dose * (1 - 2 * own), 1.5 + own),
        "events": rng.poisson(np.exp(0.3 + own * 0.5 + dose * (0.2 - 0.3 * own))),
        "cured": rng.random(len(who)) < expit(-1 + dose * (0.8 - 0.7 * own)),
    }
    gappy = {name: np.where(rng.random(len(who)) < 0.1, np.nan, y) for name, y in responses.items()}
    others = {"dose": dose, "age": age[who], "site": site[who], "patient": who}
    return pl.DataFrame(gappy | others | {"n": rng.integers(1, 4, m)[who]}).fill_nan(None)


@pytest.fixture(scope="session")
def options():
    return {
        "columns": ["level", "events", "cured"],
        "family": {"events": "poisson", "cured": "categorical"},
        "given": ["dose"],
        "covariates": ["age", "site"],
        "subject": "patient",
        "weights": "n",
        "k": 2,
        "effort": "quick",
    }


@pytest.fixture(scope="session")
def everything(visits, options):
    return miscela.fit(visits, **options)


@pytest.fixture(scope="session")
def crossing():
    """Two lines that cross, whose shares depend on z."""
    rng = np.random.default_rng(2)
    x, z = rng.normal(size=(2, 200))
    group = rng.random(200) < expit(z - 0.6)
    y = np.where(group, -2 * x, 2 * x) + rng.normal(0, 0.5, 200)
    return pl.DataFrame({"y": y, "x": x, "z": z, "level": rng.normal(6 * group)})


@pytest.fixture(scope="session")
def profiles(crossing):
    return miscela.fit(crossing, 2, columns="level", covariates="z", covariance="V", effort="quick")
