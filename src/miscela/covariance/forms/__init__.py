"""The structures by name. A new form is a file here and a line in the table."""

from collections.abc import Mapping, Sequence

import numpy as np

from miscela import policy
from miscela.arrays import Floats
from miscela.covariance.forms.diagonal import Diagonal
from miscela.covariance.forms.factor import FactorAnalyser
from miscela.covariance.forms.full import Full
from miscela.covariance.forms.tied import Tied
from miscela.covariance.structure import Entrywise, Structure
from miscela.diagnostics import either, worded
from miscela.errors import InputError
from miscela.words import counted

_TABLE = (
    Diagonal("EII", "spherical, equal volume"),
    Diagonal("VII", "spherical, varying volume"),
    Diagonal("EEI", "axis-aligned, equal volume and shape"),
    Diagonal("VEI", "axis-aligned, equal shape"),
    Diagonal("EVI", "axis-aligned, equal volume"),
    Diagonal("VVI", "axis-aligned, varying volume and shape"),
    Tied("EEE", "ellipsoidal, equal volume, shape and orientation"),
    Full("VEE", "ellipsoidal, equal shape and orientation"),
    Full("EVE", "ellipsoidal, equal volume and orientation"),
    Full("VVE", "ellipsoidal, equal orientation"),
    Full("EEV", "ellipsoidal, equal volume and shape"),
    Full("VEV", "ellipsoidal, equal shape"),
    Full("EVV", "ellipsoidal, equal volume"),
    Full("VVV", "ellipsoidal, varying volume, shape and orientation"),
)
STRUCTURES = {structure.name: structure for structure in _TABLE}
FACTOR = FactorAnalyser()
"""It stands for any number of factors, and is not among those that "auto" tries."""
_ONE_COLUMN = {"E": Diagonal("E", "equal variance"), "V": Diagonal("V", "varying variance")}
_ALIASES = {"FULL": "VVV", "TIED": "EEE", "DIAG": "VVI", "SPHERICAL": "VII"}


def structure_named(name: str, n_columns: int) -> Entrywise:
    """Look up a name of mclust's or scikit-learn's. One column has only a volume: E or V."""
    if is_factor(name):
        raise InputError(
            "covariance_type 'factor' is for GaussianMixture, StudentMixture and Mixture. "
            "Use 'diag' or 'tied' here, or fewer columns."
        )
    letters = str(name).upper()
    letters = _ALIASES.get(letters, letters)
    if letters not in STRUCTURES and letters not in _ONE_COLUMN:
        template = (
            "Unknown {covariance_type} {name!r}. Use 'full', 'tied', 'diag', 'spherical', "
            "'factor', or one of {known} (E or V for one column)."
        )
        raise InputError(worded(template, name=name, known=", ".join(STRUCTURES)))
    if n_columns == 1:
        return _ONE_COLUMN[letters[0]]
    if letters in _ONE_COLUMN and not n_columns:
        template = (
            "{covariance_type} {name!r} is for a Gaussian column, and there is none. Omit it."
        )
        raise InputError(worded(template, name=name))
    if letters in _ONE_COLUMN:
        template = (
            "{covariance_type} {name!r} is for one column, but there are {d}. "
            "Use {other!r}, or another name of three letters."
        )
        raise InputError(worded(template, name=name, d=n_columns, other=letters * 3))
    return STRUCTURES[letters]


def structures_named(name: str, n_columns: int, n_factors: Sequence[int] = ()) -> list[Structure]:
    """One structure; or for "factor", one for each number of factors, by default all that suit."""
    if not is_factor(name):
        return [structure_named(name, n_columns)]
    if n_columns <= 1:
        return [structure_named("full", n_columns)]
    if n_factors and min(n_factors) >= n_columns:
        template = "{n_factors} must be less than the {d} continuous columns, not {q}."
        option = either("n_factors", "--n-factors")
        raise InputError(worded(template, n_factors=option, d=n_columns, q=min(n_factors)))
    most = min(FactorAnalyser.most_identified(n_columns), policy.MOST_AUTO_FACTORS)
    return [FactorAnalyser(n_factors=q) for q in n_factors or range(1, most + 1) if q < n_columns]


def is_factor(name: str) -> bool:
    return str(name).lower() == FACTOR.name


def stored_structures(n_columns: int) -> Mapping[str, Structure]:
    """Those that a model file may name."""
    return {**STRUCTURES, FACTOR.name: FACTOR} if n_columns > 1 else _ONE_COLUMN


def narrowed(
    structure: Structure, matrices: Floats, means: Floats, is_part: bool, rescaled: bool
) -> tuple[Structure, Floats]:
    """The structure and form of matrices that are marginal or conditional.

    Over a part of the columns, only proportion between matrices, being diagonal, and factors
    survive. `rescaled` says that volumes now vary.
    """
    name, (k, d) = structure.name, means.shape
    if structure.is_low_rank:
        if d > structure.n_factors:
            return structure, matrices
        name, matrices = "VVV", structure.dense(matrices, k)
    elif is_part and name not in ("EII", "VII", "EEI", "VEI", "EEE", "VEE"):
        name = "VVI" if structure.is_diagonal else "VVV"
    if d == 1:
        matrices = np.broadcast_to(matrices.reshape(-1, 1), (k, 1))
    return structure_named("V" + name[1:] if rescaled else name, d), matrices


def describe_structure(label: str) -> str:
    """A covariance structure's label, and what it means."""
    name, _, n_factors = label.partition("-")
    if is_factor(name):
        return f"{label}: {counted(int(n_factors), 'factor')} {FACTOR.description}"
    return f"{name}: {structure_named(name, len(name)).description}"
