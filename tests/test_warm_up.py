"""After `warm_up` nothing compiles. `kernel_calls` holds every other test to that as well."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import miscela
from miscela.families.registry import FAMILIES
from miscela.kernels import e_step
from miscela.kernels.jit import on_compile
from miscela.kernels.mixing import Block, Mixing

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")


@pytest.fixture(scope="module")
def warm():
    miscela.warm_up()


@pytest.fixture
def nothing_compiles(warm):
    compiled = []
    with on_compile(lambda: compiled.append(True)):
        yield
    assert not compiled


@pytest.fixture(params=["float64", "float32", "read-only float64", "read-only float32"])
def given(request):
    """Makes an array one of those that Numba tells apart."""

    def given(values, dtype=None):
        array = np.array(values, dtype or request.param.split()[-1])
        array.flags.writeable = "read-only" not in request.param
        return array

    return given


def counts(gaps=0.0):
    rng, groups = np.random.default_rng(0), np.arange(60) % 2
    X = 1.0 + rng.poisson(2 + 5 * groups[:, None], (60, 3))
    return np.where(rng.random(X.shape) < gaps, np.nan, X), groups


def ask(model, X):
    for name in ("predict", "predict_proba", "log_joint", "distances", "distance", "inertia"):
        if hasattr(model, name):
            getattr(miscela.loads(model.dumps()), name)(X)


@pytest.mark.usefixtures("nothing_compiles")
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family(family, given):
    for gaps, weights in (0.0, None), (0.0 if family == "vmf" else 0.1, given([2] * 60, float)):
        X = given(counts(gaps)[0])
        mixture = miscela.Mixture(2, families=family, max_iter=3, random_state=0)
        ask(mixture.fit(X, sample_weight=weights).model_, X)


@pytest.mark.usefixtures("nothing_compiles")
@pytest.mark.parametrize("gaps", [0.0, 0.1])
def test_the_other_estimators(gaps, given):
    (X, groups), weights = counts(gaps), given([2] * 60, float)
    X, groups = given(X), given(groups, np.int64)
    for estimator in (
        *(miscela.GaussianMixture(2, covariance_type=name) for name in ("VVE", "diag", "factor")),
        miscela.GaussianMixture(2, noise=True),
        miscela.BayesianGaussianMixture(n_components=2),
        miscela.DiscriminantAnalysis(),
        miscela.KMeans(2),
    ):
        brief = {"random_state": 0, "n_init": 1, "max_iter": 3}
        estimator.set_params(**{key: brief[key] for key in brief.keys() & estimator.get_params()})
        for sample_weight in None, weights:
            ask(estimator.fit(X, groups, sample_weight=sample_weight).model_, X)


@pytest.mark.usefixtures("nothing_compiles")
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows(index, metric, given):
    X = sparse.csr_array(counts()[0] - 2)
    X.data, X.indices, X.indptr = given(X.data), given(X.indices, index), given(X.indptr, index)
    ask(miscela.KMeans(2, metric=metric, random_state=0).fit(X).model_, X)


@pytest.mark.usefixtures("warm")
@pytest.mark.parametrize("command", ["warm-up", "fit penguins.csv -k 2", "cluster penguins.csv"])
def test_a_later_process(command, examples):
    arguments = [sys.executable, "-m", "miscela", *command.split()]
    done = subprocess.run(arguments, cwd=examples, capture_output=True, text=True, check=True)
    assert "is compiling" not in done.stderr


def test_a_call_that_is_not_listed_is_noticed(unlisted_calls):
    weights = np.ones(2, np.float32)
    e_step.expect(np.zeros((2, 1)), Mixing(np.zeros(1)), Block(np.zeros((2, 1)), weights))
    arguments = "array(float64, 2), array(float64, 1), const(array(float32, 1))"
    assert unlisted_calls.pop() == f'("kernels.e_step:normalize_rows", {arguments}),'
