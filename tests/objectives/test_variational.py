import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, multigammaln

from miscela import em
from miscela.covariance import expand, structure_named
from miscela.data.inputs import as_rows
from miscela.families.gaussian import GaussianFamily
from miscela.families.variational import NormalWishart, VariationalFamily
from miscela.kernels.mixing import Block
from miscela.objectives.variational import Dirichlet, StickBreaking, VariationalEM

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(30, 2)) + np.repeat([[0, 0], [3, 1]], 15, axis=0)
MEMBERSHIPS = RNG.dirichlet(np.ones(3), 30)
PRIOR = NormalWishart(np.array([1.0, -1.0]), 0.4, 3.5, np.diag([2.0, 0.7]))
every_type = pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
both_priors = pytest.mark.parametrize("weight_prior", [Dirichlet(0.6), StickBreaking(0.6)])


def model_of(covariance_type, weight_prior, **added):
    structure = structure_named(covariance_type, 2)
    prior = PRIOR._replace(scale=PRIOR.scale.diagonal()) if structure.is_diagonal else PRIOR
    family = VariationalFamily(GaussianFamily(structure, 2, **added), prior)
    return VariationalEM(family, weight_prior=weight_prior)


def test_the_bound_of_one_component_is_the_exact_evidence():
    model, (n, d) = model_of("full", Dirichlet(0.6)), ROWS.shape
    result = em.fit(model, as_rows(ROWS), model.start(Block(ROWS), np.ones((n, 1))))
    shrinkage = PRIOR.mean_precision / (PRIOR.mean_precision + n)
    offset = ROWS.mean(0) - PRIOR.mean
    scale = PRIOR.scale + (n - 1) * np.cov(ROWS.T) + n * shrinkage * np.outer(offset, offset)
    evidence = (
        d / 2 * (np.log(shrinkage) - n * np.log(np.pi))
        + multigammaln((PRIOR.dof + n) / 2, d)
        - multigammaln(PRIOR.dof / 2, d)
        + PRIOR.dof / 2 * np.linalg.slogdet(PRIOR.scale)[1]
        - (PRIOR.dof + n) / 2 * np.linalg.slogdet(scale)[1]
    )
    assert result.trace[-1] == pytest.approx(evidence, abs=1e-9)


def normal_log_density(points, means, precisions):
    squares = np.einsum("...si,sij,...sj->...s", points - means, precisions, points - means)
    return (np.linalg.slogdet(precisions / (2 * np.pi))[1] - squares) / 2


@pytest.mark.parametrize(
    ("covariance_type", "weight_prior"),
    [("tied", Dirichlet(0.6)), ("spherical", StickBreaking(0.6))],
)
def test_the_bound_is_its_monte_carlo_estimate(covariance_type, weight_prior):
    model, rng, n_draws = model_of(covariance_type, weight_prior), np.random.default_rng(1), 4000
    params = model.start(Block(ROWS), MEMBERSHIPS)
    (means, covariances, _), counts = params.components
    posterior = weight_prior.posterior(counts)
    if isinstance(weight_prior, Dirichlet):
        weights = rng.dirichlet(posterior, n_draws).T
        log_ratio = stats.dirichlet.logpdf(weights, [0.6] * 3).mean()
        log_ratio += stats.dirichlet.entropy(posterior)
    else:
        sticks = rng.beta(*posterior, (n_draws, 3)).T
        weights = sticks * np.cumprod(np.vstack([np.ones(n_draws), 1 - sticks[:-1]]), axis=0)
        log_ratio = stats.beta.logpdf(sticks, 1, 0.6).mean(1).sum()
        log_ratio += stats.beta.entropy(*posterior).sum()
    joint = np.empty((len(ROWS), 3))
    for k, dof in enumerate(model.family.dofs(params.components)):
        wishart = stats.wishart(dof, np.linalg.inv(dof * expand(covariances.matrices, 3)[k]))
        precisions, beta = wishart.rvs(n_draws, rng), PRIOR.mean_precision + counts[k]
        roots = np.linalg.cholesky(np.linalg.inv(beta * precisions))
        centres = means[k] + (roots @ rng.normal(size=(n_draws, 2, 1)))[..., 0]
        log_ratio += np.mean(
            stats.wishart.logpdf(precisions.T, PRIOR.dof, np.linalg.inv(PRIOR.scale))
            - wishart.logpdf(precisions.T)
            + normal_log_density(centres, PRIOR.mean, PRIOR.mean_precision * precisions)
            - normal_log_density(centres, means[k], beta * precisions)
        )
        densities = normal_log_density(ROWS[:, None], centres, precisions)
        joint[:, k] = (np.log(weights[k]) + densities).mean(1)
    assert model.penalty(params) == pytest.approx(log_ratio, abs=0.15)
    assert model.expect(params, Block(ROWS))[0] == pytest.approx(logsumexp(joint, 1).sum(), abs=0.3)


@every_type
@both_priors
@pytest.mark.parametrize("added", [{}, {"floor": np.full(2, 0.1), "floored": True}])
def test_the_bound_never_falls_even_with_gaps(covariance_type, weight_prior, added):
    rows = np.where(np.random.default_rng(2).random(ROWS.shape) < 0.15, np.nan, ROWS)
    model = model_of(covariance_type, weight_prior, **added)
    start = model.start(Block(rows, has_missing=True), MEMBERSHIPS)
    result = em.fit(model, as_rows(rows), start, accelerate=False, tol=0, max_iter=100)
    assert len(result.trace) == 101
    assert np.diff(result.trace).min() > -1e-10
