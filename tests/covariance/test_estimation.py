import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import minimize

from miscela.covariance import STRUCTURES, centre, estimate, expand, factorize
from miscela.covariance.cholesky import WIDE
from miscela.covariance.estimation import update
from miscela.errors import CollapseError
from miscela.trees import map_leaves

ITERATIVE = ["VEI", "VEE", "VEV", "EVE", "VVE"]
MASS = np.array([12.0, 20.0, 35.0])
either_path = pytest.mark.usefixtures("either_path")
every_structure = pytest.mark.parametrize("name", STRUCTURES)


def scatters(d, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(3, d + 8, d)) @ (np.eye(d) + rng.normal(size=(3, d, d)) / (2 * d**0.5))
    return rows.mT @ rows * np.array([1, 4, 2])[:, None, None]


def in_form(name, scatter):
    if name == "EEE":
        return scatter.sum(0, keepdims=True)
    return STRUCTURES[name].compact(scatter, MASS)


def fit(name, scatter, previous=None):
    return estimate(STRUCTURES[name], in_form(name, scatter), MASS, previous)


def loss(matrices, scatter):
    matrices = expand(matrices, 3)
    return (
        MASS @ np.linalg.slogdet(matrices)[1]
        + np.linalg.solve(matrices, scatter).trace(0, 1, 2).sum()
    )


def assert_has_structure(name, covariances):
    matrices = expand(covariances.matrices, 3)
    d = matrices.shape[-1]
    volumes = np.exp(np.linalg.slogdet(matrices)[1] / d)
    np.testing.assert_allclose(np.exp(-2 * covariances.log_dets / d), volumes, rtol=1e-9)
    whiteners = expand(covariances.whiteners, 3)
    assert np.abs(whiteners @ matrices @ whiteners.mT - np.eye(d)).max() < 1e-9
    unit = matrices / volumes[:, None, None]
    shapes = np.linalg.eigvalsh(unit)
    gaps = [0]
    if name[0] == "E":
        gaps.append(volumes / volumes[0] - 1)
    if name[1] == "I":
        gaps.append(shapes - 1)
    if name[1] == "E":
        gaps.append(shapes - shapes[0] if name[2] == "V" else unit - unit[0])
    if name[2] == "E":
        gaps.append(unit @ unit[0] - unit[0] @ unit)
    assert max(np.abs(gap).max() for gap in gaps) < 1e-9


def from_free_parameters(name, free):
    """Three 3 × 3 matrices of a structure, from (3, 6) unconstrained numbers."""
    volume, shape, angles = (
        {"I": 0 * part, "E": part[[0, 0, 0]], "V": part}[letter]
        for letter, part in zip(name, np.split(free.reshape(3, 6), [1, 3], axis=1), strict=True)
    )
    variances = np.exp(volume + np.column_stack([shape, -shape.sum(1)]))
    axes = expm(np.cross(angles[:, None, :], np.eye(3)))
    return axes * variances[:, None, :] @ axes.mT


@every_structure
@either_path
def test_the_estimate_is_the_numerical_optimum(name):
    scatter = scatters(3)
    starts = np.random.default_rng(1).normal(size=(4 if name in ("EVE", "VVE") else 1, 18)) / 2
    best = min(
        minimize(
            lambda free: loss(from_free_parameters(name, free), scatter) / MASS.sum(),
            start,
            tol=1e-5,
        ).fun
        for start in starts
    )
    covariances = fit(name, scatter)
    assert_has_structure(name, covariances)
    assert loss(covariances.matrices, scatter) / MASS.sum() == pytest.approx(best, abs=1e-7)


@every_structure
@pytest.mark.parametrize("d", [2, WIDE - 1, WIDE])
def test_matrices_that_have_the_structure_are_their_own_estimate(name, d):
    covariances = fit(name, scatters(d))
    assert_has_structure(name, covariances)
    matrices = expand(covariances.matrices, 3)
    again = fit(name, matrices * MASS[:, None, None])
    np.testing.assert_allclose(expand(again.matrices, 3), matrices, atol=1e-7)


@pytest.mark.parametrize("name", ITERATIVE)
@pytest.mark.parametrize(("d", "wide"), [(4, WIDE), (20, WIDE), (20, 20)])
def test_resumed_steps_never_lose_and_end_at_an_optimum(name, d, wide, monkeypatch):
    monkeypatch.setattr("miscela.covariance.cholesky.WIDE", wide)  # LAPACK's way, at less cost
    scatter = scatters(d) + 0.1 * scatters(d, seed=1)
    covariances = fit(name, scatters(d))
    losses = [loss(covariances.matrices, scatter)]
    for _ in range(400 if name in ("EVE", "VVE") else 30):
        covariances = fit(name, scatter, covariances)
        losses.append(loss(covariances.matrices, scatter))
    assert np.diff(losses).max() < 1e-9
    assert losses[1] < losses[0]
    assert losses[-2] - losses[-1] < 1e-6


@pytest.mark.parametrize("name", ITERATIVE)
@either_path
def test_a_start_from_any_nested_structure_never_loses(name):
    scatter = scatters(5)
    for other in filter(STRUCTURES[name].contains, STRUCTURES.values()):
        previous = factorize(fit(other.name, scatter).matrices, 3)
        resumed = fit(name, scatter, previous)
        assert loss(resumed.matrices, scatter) < loss(previous.matrices, scatter) + 1e-9


@pytest.mark.parametrize("name", ITERATIVE)
@pytest.mark.parametrize("step", [1.2, -40, 1e200, np.nan])
@either_path
def test_an_extrapolated_start_is_repaired(name, step):
    ends = fit(name, scatters(4)), fit(name, scatters(4) + scatters(4, seed=1) / 5)
    previous = map_leaves(lambda old, new: old + step * (new - old), *ends)
    assert_has_structure(name, fit(name, scatters(4), previous))


@pytest.mark.parametrize("name", ["EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVV", "VVV"])
@either_path
def test_scale_free_structures_follow_the_units(name):
    units = np.outer(*[np.array([1e-8, 1e8, 1, 1e3])] * 2)
    scaled = expand(fit(name, scatters(4) * units).matrices, 3)
    np.testing.assert_allclose(scaled / units, expand(fit(name, scatters(4)).matrices, 3))


@pytest.mark.parametrize("name", ["EVE", "VVE", "EEV", "VEV"])
@pytest.mark.parametrize("d", [5, WIDE])
def test_axes_are_accurate_in_very_different_units(name, d):
    units = np.outer(*[np.random.default_rng(0).permutation(np.logspace(-6, 6, d))] * 2)
    matrices = fit(name, scatters(d) * units).matrices
    # At the optimum no common rescaling helps, which makes the trace term exactly n d.
    traces = np.linalg.solve(matrices / units, scatters(d)).trace(0, 1, 2)
    assert traces.sum() == pytest.approx(MASS.sum() * d, rel=1e-9)
    again = fit(name, matrices * MASS[:, None, None]).matrices
    np.testing.assert_allclose(again / units, matrices / units, atol=1e-7)


@pytest.mark.parametrize("name", [name for name in STRUCTURES if "V" in name[:2]])
@pytest.mark.parametrize("d", [3, WIDE])
@either_path
def test_a_component_without_spread_is_named(name, d):
    scatter = scatters(d)
    scatter[1] = 0
    with pytest.raises(CollapseError) as raised:
        fit(name, scatter)
    assert raised.value.component == 1


@pytest.mark.parametrize("name", list(STRUCTURES)[2:])
@either_path
def test_a_constant_column_collapses(name):
    scatter = scatters(3)
    scatter[:, 1] = scatter[:, :, 1] = 0
    with pytest.raises(CollapseError):
        fit(name, scatter)


def sums_about(name, means, rows, shares):
    offsets = rows - means[:, None]
    weighted = offsets * shares.T[:, :, None]
    return weighted.sum(1), in_form(name, weighted.mT @ offsets)


@every_structure
@either_path
def test_update_is_the_estimate_from_floored_scatter_about_the_new_means(name):
    rng = np.random.default_rng(0)
    rows, means, shares = rng.normal(size=(40, 3)), rng.normal(size=(3, 3)), rng.random((40, 3))
    scaled_counts, floor = shares.sum(0), np.array([0.0, 0.1, 0.2])
    first, second = sums_about(name, means, rows, shares)
    expected_means = shares.T @ rows / scaled_counts[:, None]
    scatter = sums_about(name, expected_means, rows, shares)[1]

    new_means, centred = centre(means, first, second, scaled_counts)
    np.testing.assert_allclose(new_means, expected_means)
    np.testing.assert_allclose(centred, scatter)

    structure = STRUCTURES[name]
    new_means, result = update(
        structure, means, first, second, scaled_counts, MASS, floor, 0.5, None
    )
    scatter += in_form(name, MASS[:, None, None] * np.diag(floor + 0.5))
    np.testing.assert_allclose(new_means, expected_means)
    np.testing.assert_allclose(result.matrices, estimate(structure, scatter, MASS, None).matrices)


@every_structure
@pytest.mark.parametrize("share", [0, 1e-320])
@either_path
def test_an_empty_component_keeps_its_mean_and_stays_valid(name, share):
    rng = np.random.default_rng(0)
    rows, means = rng.normal(size=(40, 3)), rng.normal(size=(3, 3))
    shares = rng.random((40, 3)) * [1, share, 1]
    sums = *sums_about(name, means, rows, shares), shares.sum(0), shares.sum(0)
    new_means, result = update(STRUCTURES[name], means, *sums, np.zeros(3), 1e-6, None)
    assert (new_means[1] == means[1]).all()
    assert_has_structure(name, result)


@pytest.mark.parametrize("name", ["VVI", "EEE", "VVV"])
@either_path
def test_cancellation_cannot_break_a_floored_update(name):
    rows = np.tile([0.1, 0.7, 1.3], (40, 1))
    means, shares = np.full((3, 3), 1e6 / 3), np.random.default_rng(0).random((40, 3))
    sums = *sums_about(name, means, rows, shares), shares.sum(0), shares.sum(0)
    result = update(STRUCTURES[name], means, *sums, np.full(3, 1e-20), 0.0, None)[1]
    assert np.linalg.eigvalsh(expand(result.matrices, 3)).min() > 0
