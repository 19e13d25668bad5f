import numpy as np
import pytest

from miscela.covariance import STRUCTURES, expand, factorize, structure_named
from miscela.errors import CollapseError, InputError


def test_parameter_counts_are_those_of_celeux_and_govaert():
    k, d = 3, 5
    full = d * (d + 1) // 2
    expected = {
        "EII": 1,
        "VII": k,
        "EEI": d,
        "VEI": d + k - 1,
        "EVI": k * d - k + 1,
        "VVI": k * d,
        "EEE": full,
        "VEE": full + k - 1,
        "EVE": full + (k - 1) * (d - 1),
        "VVE": full + (k - 1) * d,
        "EEV": k * full - (k - 1) * d,
        "VEV": k * full - (k - 1) * (d - 1),
        "EVV": k * full - (k - 1),
        "VVV": k * full,
    }
    counts = [(name, structure.count_parameters(k, d)) for name, structure in STRUCTURES.items()]
    assert counts == list(expected.items())


@pytest.mark.parametrize(
    ("given", "n_columns", "name", "form"),
    [
        ("full", 2, "VVV", "full"),
        ("Tied", 2, "EEE", "tied"),
        ("diag", 2, "VVI", "diagonal"),
        ("spherical", 2, "VII", "diagonal"),
        ("eve", 2, "EVE", "full"),
        ("tied", 1, "E", "diagonal"),
        ("VEE", 1, "V", "diagonal"),
        ("v", 1, "V", "diagonal"),
    ],
)
def test_names(given, n_columns, name, form):
    structure = structure_named(given, n_columns)
    assert (structure.name, type(structure).__name__.lower()) == (name, form)


@pytest.mark.parametrize(("name", "advice"), [("V", "'VVV'"), ("round", "'spherical'")])
def test_a_wrong_name_says_what_to_use(name, advice):
    with pytest.raises(InputError, match=advice):
        structure_named(name, 3)


def test_nesting():
    inside = [name for name, other in STRUCTURES.items() if STRUCTURES["EVE"].contains(other)]
    assert inside == ["EII", "EEI", "EVI", "EEE", "EVE"]


@pytest.mark.parametrize("name", ["VVI", "EEE", "VVV"])
@pytest.mark.parametrize("d", [1, 5, 100])
def test_whiteners_are_inverse_cholesky_factors_in_any_units(name, d):
    rows = np.random.default_rng(0).normal(size=(3, 3 * d, d))
    units = np.logspace(-8, 8, d)
    plain = STRUCTURES[name].compact(rows.mT @ rows, np.ones(3))
    scaled = STRUCTURES[name].compact((rows * units).mT @ (rows * units), np.ones(3))
    covariances = factorize(scaled, 3)
    expected = np.linalg.inv(np.linalg.cholesky(expand(plain, 3)))
    np.testing.assert_allclose(expand(covariances.whiteners, 3) * units, expected, atol=1e-12)
    log_dets = np.linalg.slogdet(expected)[1] - np.log(units).sum()
    np.testing.assert_allclose(covariances.log_dets, log_dets)


@pytest.mark.parametrize("d", [3, 100])
@pytest.mark.parametrize("correlation", [1 - 1e-15, 2, np.nan, np.inf])
def test_a_singular_matrix_is_named(d, correlation):
    matrices = np.stack([np.eye(d)] * 3)
    matrices[1, 0, 1] = matrices[1, 1, 0] = correlation
    with pytest.raises(CollapseError, match="component 1") as raised:
        factorize(matrices, 3)
    assert raised.value.component == 1
    with pytest.raises(CollapseError, match="shared"):
        factorize(matrices[1:2], 3)


@pytest.mark.parametrize("variance", [0, -1, np.nan, np.inf])
def test_a_bad_variance_is_named(variance):
    with pytest.raises(CollapseError, match="component 1"):
        factorize(np.array([[1, 1], [1, variance]]), 2)


def test_tied_matrices_are_pooled_by_mass():
    pooled = STRUCTURES["EEE"].compact(np.array([[[1.0]], [[5.0]]]), np.array([3.0, 1.0]))
    assert pooled.tolist() == [[[2.0]]]
